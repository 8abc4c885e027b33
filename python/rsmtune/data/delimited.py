"""CSV and TSV files as people save them: any usual separator, a title, decimal commas."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from rsmtune.errors import InputError

# These mean "missing" only among numbers: in a column of text, NA may well be a region.
MISSING_NUMBERS = {"na", "n/a", "#n/a", "nan", "null", "?", ".", "-"}
# Leading zeros, or more digits than a float holds, mark a code.
CODE = r"0\d+|\d{16,}"
_GROUPING = {".": ", '\u00a0\u202f", ",": ". '\u00a0\u202f"}
_SAMPLE_RECORDS = 200


def read_delimited(
    path: Path, encoding: str, decimal: str | None, words: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read a text table and give each column its type. `words` stand for other cell texts."""
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path.name} is not {encoding} text ({error}). Save it as UTF-8, or name its "
            "`encoding`: cp1252 for Excel on Western Windows, utf-16 for Excel's Unicode text."
        ) from error
    try:
        separator, header_line = _layout(text, path.name)
        cells = pd.read_csv(
            io.StringIO(text.split("\n", header_line)[-1]),
            sep=separator,
            header=None,
            dtype=str,
            keep_default_na=False,
        )
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(f"{path.name} has rows of unequal length: {error}") from error
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    for word, meaning in (words or {}).items():
        cells = cells.replace(f"(?i)^{word}$", meaning, regex=True)
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    names = [name or f"column_{i + 1}" for i, name in enumerate(cells.iloc[0])]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{path.name} has more than one column named {repeated[0]!r}.")
    columns = {name: pd.factorize(cells.iloc[1:, i]) for i, name in enumerate(names)}
    values = {name: pd.Series(distinct, dtype=str) for name, (_, distinct) in columns.items()}
    mark = decimal or _decimal_mark(values, separator, path.name)
    return pd.DataFrame(
        {
            name: _typed(values[name], mark).take(codes).reset_index(drop=True)
            for name, (codes, _) in columns.items()
        }
    )


def _layout(text: str, name: str) -> tuple[str, int]:
    """Find the separator that cuts most records equally, and the line of the header."""
    layouts = []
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
        width, count = Counter(size for _, size, _ in reversed(records)).most_common(1)[0]
        fullest = max(filled for _, size, filled in records if size == width)
        # A title fills one or two cells; a header fills all, or all but R's row names.
        header = next(
            start
            for start, size, filled in records
            if size >= width - 1 and filled >= max(fullest - 1, min(fullest, 2))
        )
        layouts.append((count if width > 1 else 0, separator, header))
    _, separator, header = max(layouts, key=lambda layout: layout[0])
    return separator, header


def _number_pattern(mark: str) -> str:
    whole = rf"[1-9]\d{{0,2}}(?:[{_GROUPING[mark]}]\d{{3}})+|\d+"
    point = re.escape(mark)
    return rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?"


def _present(values: pd.Series) -> pd.Series:
    return values[(values != "") & ~values.str.lower().isin(MISSING_NUMBERS)]


def _all_numbers(values: pd.Series, mark: str) -> bool:
    return bool(_present(values).str.fullmatch(_number_pattern(mark)).all())


def _decimal_mark(columns: dict[str, pd.Series], separator: str, name: str) -> str:
    """The mark that some column requires; 1.234 alone, outside a comma file, is ambiguous."""
    marks, doubtful = set(), None
    for column, values in columns.items():
        marked = _present(values[values.str.contains("[.,]")])
        fitting = [mark for mark in ".," if _all_numbers(values, mark)] if len(marked) else []
        if len(fitting) == 1:
            marks.add(fitting[0])
        elif fitting:
            doubtful = f"{marked.iloc[0]!r} in column {column!r}"
    if len(marks) == 1:
        return marks.pop()
    if marks or (doubtful and separator != ","):
        found = "both decimal points and decimal commas" if marks else doubtful
        raise InputError(
            f"{name} holds {found}, so its decimal mark is unclear. Name it with `decimal`."
        )
    return "."


def _typed(values: pd.Series, mark: str) -> pd.Series:
    """Turn a column's distinct texts into numbers, truth values or text."""
    present = _present(values)
    if len(present) and present.str.lower().isin(["true", "false"]).all():
        flags = values.str.lower().map({"true": True, "false": False})
        return flags.astype(bool if len(present) == len(values) else "boolean")
    is_code = present.str.fullmatch(CODE).any()
    if present.empty or is_code or not _all_numbers(values, mark):
        return values.mask(values == "")
    plain = present.str.replace(f"[{_GROUPING[mark]}]", "", regex=True).str.replace(",", ".")
    numbers = plain.map(float).reindex(values.index)
    is_whole = len(present) == len(values) and plain.str.fullmatch(r"[+-]?\d+").all()
    return numbers.astype(np.int64 if is_whole else float)
