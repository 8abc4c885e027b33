"""CSV and TSV files as people save them: any usual separator, a title, decimal commas."""

import csv
import io
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from rsmtune.errors import InputError
from rsmtune.io.cells import Contents, Typing, header_row, typed_table

_SAMPLE_RECORDS = 200
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


@dataclass(frozen=True)
class _Shape:
    """A text table's separator, its number of columns, and how many lines precede its header."""

    separator: str
    width: int
    title_lines: int


def read_delimited(path: Path, encoding: str | None, typing: Typing) -> Contents:
    """Read a text table and give each column its type."""
    grid, separator = read_grid(path, encoding)
    usual_decimal = "." if separator == "," else None
    return typed_table(grid, path.name, replace(typing, usual_decimal=usual_decimal))


def read_grid(path: Path, encoding: str | None) -> tuple[pd.DataFrame, str]:
    """A file's cells from its header on, as text; and its separator."""
    text = _decoded(path, encoding)
    try:
        shape = _shape(text, path.name)
    except csv.Error as error:
        raise InputError(f"{path.name} has a quote that is never closed: {error}") from error
    grid = _split(text.split("\n", shape.title_lines)[-1], shape, path.name)
    if '"' in text:
        _refuse_swallowed_rows(grid, shape, path.name)
    return grid, shape.separator


def read_records(path: Path, encoding: str | None) -> list[list[str]]:
    """Every line's cells as text, titles and empty lines too, so that each has its address."""
    text = _decoded(path, encoding)
    try:
        return list(csv.reader(io.StringIO(text), delimiter=_shape(text, path.name).separator))
    except csv.Error as error:
        raise InputError(f"{path.name} has a quote that is never closed: {error}") from error


def _decoded(path: Path, encoding: str | None) -> str:
    """The file's text, with plain line ends."""
    allowed = [encoding.lower().removesuffix("-sig")] if encoding else _USUAL_ENCODINGS
    # The library ranks readings by how much they look like prose, which a table does not. So
    # take the first encoding in which the bytes are valid.
    readings = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=allowed, threshold=100, preemptive_behaviour=False
    )
    decoded = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError(f"{path.name} is not {encoding or 'UTF-8'} text. Name its `encoding`.")
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def _shape(text: str, name: str) -> _Shape:
    """Find the separator that cuts most records equally, and the line of the header."""
    shapes = []
    # A tie goes to the earlier separator, since commas also occur inside numbers.
    for separator in "\t;|,":
        reader = csv.reader(io.StringIO(text[:2_000_000]), delimiter=separator)
        records, line = [], 0
        for record in islice(reader, _SAMPLE_RECORDS):
            filled = sum(bool(cell.strip()) for cell in record)
            if filled:
                records.append((line, len(record), filled))
            line = reader.line_num
        if not records:
            raise InputError(f"{name} is empty.")
        widths = Counter(size for _, size, _ in reversed(records))
        width = max(widths, key=lambda size: (widths[size], size))
        wide = [(start, filled) for start, size, filled in records if abs(size - width) <= 1]
        header = wide[header_row([filled for _, filled in wide])][0]
        shapes.append((widths[width] if width > 1 else 0, _Shape(separator, width, header)))
    return max(shapes, key=lambda counted: counted[0])[1]


def _split(text: str, shape: _Shape, name: str) -> pd.DataFrame:
    """Cut the text into cells. A row with too few or too many is refused, and never padded."""
    separator, uneven = shape.separator, []
    header, _, body = text.partition("\n")
    if len(next(csv.reader([header], delimiter=separator))) == shape.width - 1 and body.strip():
        # Either each row ends in a separator, or R wrote row names without a heading.
        first_rows = body.strip("\n").split("\n", 20)[:20]
        ends_empty = all(row.rstrip(" ").endswith(separator) for row in first_rows)
        if ends_empty or header.startswith('"'):
            text = f"{header}{separator}\n{body}" if ends_empty else separator + text
    last_lines = text[-2000:].split("\n")

    def skip_or_refuse(row: pyarrow.csv.InvalidRow) -> str:
        is_footnote = row.actual_columns == 1 and " " in row.text and row.text in last_lines[-6:]
        if is_footnote or not row.text.strip(f" \t\x1a{separator}"):
            return "skip"
        uneven.append(row)
        return "error"

    names = [str(position) for position in range(shape.width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=2**26),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_or_refuse
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise InputError(
                f"{name} cannot be cut into rows; check its quotes. {error}"
            ) from error
        row = uneven[0]
        line = (
            shape.title_lines + f"\n{text}\n".partition(f"\n{row.text.rstrip()}")[0].count("\n") + 1
        )
        cause = (
            "a quote that is not closed" if "\n" in row.text.strip() else "rows of unequal length"
        )
        raise InputError(
            f"{name} has {cause}: line {line:,} has {row.actual_columns} cells, where most have "
            f"{shape.width}."
        ) from error
    return cells.to_pandas()


def _refuse_swallowed_rows(grid: pd.DataFrame, shape: _Shape, name: str) -> None:
    """Two stray quotes make one cell of all the rows between them."""
    for _, column in grid.items():
        for row, cell in column[column.str.contains("\n", regex=False)].items():
            if cell.count(shape.separator) >= max(shape.width - 1, 1):
                raise InputError(
                    f"{name} has a stray quote in row {row:,}, which makes one cell of "
                    f"{cell.count(chr(10)) + 1:,} lines. Remove the quote, or double it."
                )
