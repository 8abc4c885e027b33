"""Finding a column and reading it as numbers, labels or flags, the same way every time."""

import difflib
import re
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rsmtune.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
MISSING_LEVEL = "(missing)"
_YEAR_LAST = r"^(\d\d?)[./-](\d\d?)[./-](\d{4})((?: [\d:]+)?)$"
_DATE = rf"\d{{4}}[/-]\d\d[/-]\d\d(?:[ T][\d:.]+Z?)?|{_YEAR_LAST}"
_ISO: dict[str, Any] = {"utc": True, "format": "ISO8601"}
_TRUE, _FALSE = ("true", "1", "yes", "t", "y"), ("false", "0", "no", "f", "n")


def _folded(name: str) -> str:
    return normalize("NFKC", name).casefold()


def find_column(table: pd.DataFrame, name: str, role: str) -> str:
    """The table's spelling of `name`; letter case matters only where it tells two apart."""
    names = [str(column) for column in table.columns]
    if name in names:
        return name
    alike = [column for column in names if _folded(column) == _folded(name)]
    if len(alike) == 1:
        return alike[0]
    close = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {', '.join(names[:40])}."
    raise InputError(f"The table has no column {name!r} ({role}). {hint}")


def as_table(table: pd.DataFrame, argument: str = "table") -> pd.DataFrame:
    """Check that a table is a data frame with distinct column names, and make those text."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"`{argument}` must be a data frame, not {type(table).__name__}.")
    table = table.rename(columns=str)
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"The table has more than one column named {name!r}.")
    return table


def refuse_rows(bad: Flags, column: pd.Series, rule: str) -> None:
    """Raise an error that names the column and its first offending rows, counted from 1."""
    rows = np.flatnonzero(bad)
    if len(rows):
        shown = ", ".join(f"{row + 1} ({column.iloc[row]})" for row in rows[:5])
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        raise InputError(
            f"Column {column.name!r} {rule}: row{'s' * (len(rows) > 1)} {shown}{more}."
        )


def _written_as(column: pd.Series, pattern: str) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.cat.categories)
    if pd.api.types.infer_dtype(column) != "string":
        return False
    text = column.dropna()
    return bool(len(text) and all(t.str.fullmatch(pattern).all() for t in (text[:9], text)))


def is_date(column: pd.Series) -> bool:
    """Whether a column holds dates, as values or as text."""
    kind = pd.api.types.infer_dtype(column)
    return kind in ("datetime64", "datetime", "date") or _written_as(column, _DATE)


def _moments(column: pd.Series) -> pd.Series:
    """Dates with the year last have the day first if dotted; others must show their order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if not _written_as(column, _YEAR_LAST):
        return pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
    day_first, month_first = (
        pd.to_datetime(column.str.replace(_YEAR_LAST, order, regex=True), errors="coerce", **_ISO)
        for order in (r"\3-\2-\1\4", r"\3-\1-\2\4")
    )
    if column.str.contains(".", regex=False).any() or day_first.count() > month_first.count():
        return day_first
    if day_first.count() == month_first.count():
        rule = "holds dates that could have the day or the month first; write them as 2024-12-31"
        refuse_rows(((day_first - month_first).abs() > pd.Timedelta(0)).to_numpy(), column, rule)
    return month_first


def as_numbers(column: pd.Series) -> Floats:
    """Read a column as floats, dates as days since 1970; missing values become NaN."""
    if is_date(column):
        numbers = (_moments(column) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    elif pd.api.types.is_numeric_dtype(column):
        numbers = column
    else:
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
    values: Floats = numbers.to_numpy(dtype=float, na_value=np.nan)
    refuse_rows(np.isnan(values) & column.notna().to_numpy(), column, "must be numeric")
    refuse_rows(np.isinf(values), column, "must be finite")
    return values


def label(value: object) -> str:
    """A level's name, the same whether it was read as 7, 7.0 or "7", as True or "TRUE"."""
    text = normalize("NFKC", str(value)).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text) or MISSING_LEVEL


def as_labels(column: pd.Series) -> pd.Categorical:
    """Read a column as categories in sorted order; a missing value is a level of its own."""
    codes, distinct = pd.factorize(column)
    names = [label(value) for value in distinct] + [MISSING_LEVEL] * bool((codes < 0).any())
    levels, recode = np.unique(np.array(names, dtype=object), return_inverse=True)
    return pd.Categorical.from_codes(recode[codes], pd.Index(levels, dtype=object))


def as_flags(column: pd.Series) -> Flags:
    """Read a true/false column, also as 1/0 or yes/no."""
    labels = pd.Series(as_labels(column)).str.lower()
    refuse_rows(~labels.isin(_TRUE + _FALSE).to_numpy(), column, "must be true or false")
    return labels.isin(_TRUE).to_numpy()
