"""CSV and TSV files as people save them: any usual separator, a title, decimal commas."""

import csv
import io
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from rsmtune.data.cells import header_row, typed_table
from rsmtune.errors import InputError

_SAMPLE_RECORDS = 200


def read_delimited(
    path: Path, encoding: str | None, decimal: str | None, words: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read a text table and give each column its type. `words` stand for other cell texts."""
    wanted = [encoding] if encoding else []
    decoded = UnicodeDammit(path.read_bytes(), wanted, user_encodings=["utf-8", "windows-1252"])
    text = io.StringIO(decoded.unicode_markup, newline=None).read()
    if "\0" in text or (encoding and decoded.original_encoding != encoding.lower()):
        raise InputError(f"{path.name} is not {encoding or 'UTF-8'} text. Name its `encoding`.")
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
    for word, meaning in (words or {}).items():
        cells = cells.replace(rf"(?i)^\s*{word}\s*$", meaning, regex=True)
    return typed_table(cells, path.name, decimal, "." if separator == "," else None)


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
        wide = [(start, filled) for start, size, filled in records if width - 1 <= size <= width]
        header = wide[header_row([filled for _, filled in wide])][0]
        layouts.append((count if width > 1 else 0, separator, header))
    _, separator, header = max(layouts, key=lambda layout: layout[0])
    return separator, header
