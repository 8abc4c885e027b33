"""From a grid of texts, as a CSV file or a worksheet holds them, to a typed table."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rsmtune.errors import InputError

# These mean "missing" only among numbers: in a column of text, NA may well be a region.
MISSING_NUMBERS = {"na", "n/a", "#n/a", "nan", "null", "?", ".", "-"}
# Leading zeros, or more digits than a float holds, mark a code.
CODE = r"0\d+|\d{16,}"
_GROUPING = {".": ", '\u00a0\u202f\u2019", ",": ". '\u00a0\u202f\u2019"}
_UNIT = "[\u20ac$\u00a3\u00a5%]"


def header_row(filled: Sequence[int]) -> int:
    """Which row is the header, given how many cells each of the first rows fills.

    A title fills a few cells; a header fills all, or all but R's row names.
    """
    fullest = max(filled)
    return next(i for i, count in enumerate(filled) if count >= max(fullest - 1, min(fullest, 2)))


def typed_table(
    cells: pd.DataFrame, name: str, decimal: str | None, usual: str | None
) -> pd.DataFrame:
    """Type the cells under their header. `usual` is the decimal mark where either would fit."""
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    names = [" ".join(text.split()) or f"column_{i + 1}" for i, text in enumerate(cells.iloc[0])]
    repeated = [text for text, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{name} has more than one column named {repeated[0]!r}.")
    cells = cells.iloc[1 : len(cells) - _ends_in_total(cells)]
    columns = {text: pd.factorize(cells.iloc[:, i]) for i, text in enumerate(names)}
    values = {text: pd.Series(distinct, dtype=str) for text, (_, distinct) in columns.items()}
    mark = decimal or decimal_mark(values, name, usual)
    return pd.DataFrame(
        {
            text: _typed(values[text], mark).take(codes).reset_index(drop=True)
            for text, (codes, _) in columns.items()
        }
    )


def _ends_in_total(cells: pd.DataFrame) -> bool:
    """Whether the last row is a spreadsheet's total, which would pass for one huge policy."""
    j, text = next((j, text) for j, text in enumerate(cells.iloc[-1]) if text)
    is_total = re.fullmatch("(grand )?totals?:?|summe|gesamt|totaal|totale", text, re.IGNORECASE)
    return bool(is_total and len(cells) > 2 and (cells.iloc[:, j] == text).sum() == 1)


def _number_pattern(mark: str) -> str:
    whole = rf"[1-9]\d{{0,2}}(?:[{_GROUPING[mark]}]\d{{3}})+|\d+"
    point = re.escape(mark)
    return rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?"


def _present(values: pd.Series) -> pd.Series:
    """The cells that are not missing, without a currency or percent sign that is their only one."""
    present = values[(values != "") & ~values.str.lower().isin(MISSING_NUMBERS)]
    marked = present[present.str.contains(_UNIT)]
    if marked.str.extract(f"({_UNIT})")[0].nunique() == 1:
        return present.str.replace(f"[ \u00a0]*{_UNIT}[ \u00a0]*", "", regex=True)
    return present


def _all_numbers(values: pd.Series, mark: str) -> bool:
    return bool(_present(values).str.fullmatch(_number_pattern(mark)).all())


def decimal_mark(columns: dict[str, pd.Series], name: str, usual: str | None) -> str:
    """The mark that some column of texts requires; 1.234 alone leaves it open."""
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
    if marks or (doubtful and not usual):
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
    if (percent := values.str.endswith("%")).any():
        return numbers.mask(percent, (numbers / 100).round(14))
    is_whole = len(present) == len(values) and plain.str.fullmatch(r"[+-]?\d+").all()
    return numbers.astype(np.int64 if is_whole else float)
