"""Finding a column and reading it as numbers, labels or flags, the same way every time."""

import difflib
import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rsmtune.data import dates
from rsmtune.data.texts import Texts
from rsmtune.errors import InputError
from rsmtune.frames import to_pandas

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
MISSING_LEVEL = "(missing)"
#: The one level that stands for all the rare ones of a column that is nearly unique.
RARE_LEVEL = "(rare)"
#: In a listing, this stands for all levels that have no line of their own.
OTHER = "(other)"
#: The ways to write true and false, in lower case.
TRUTH_WORDS = dict.fromkeys(("true", "1", "yes", "t", "y"), True) | dict.fromkeys(
    ("false", "0", "no", "f", "n"), False
)
_MICROSECONDS_A_DAY = 86_400e6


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


def as_table(table: Any, argument: str = "table") -> pd.DataFrame:
    """Return a table as a pandas frame whose column names are distinct texts."""
    frame = to_pandas(table, argument).rename(columns=str)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The table has more than one column named {name!r}.")
    return with_dates_settled(frame)


def with_dates_settled(table: pd.DataFrame) -> pd.DataFrame:
    """Read dates that could have the day or the month first as the table's other dates are."""
    candidates = [
        column
        for _, column in table.select_dtypes(exclude=["number", "bool", "datetime"]).items()
        if any(map(dates.has_year_last, column.dropna().iloc[:20]))
    ]
    if len(candidates) < 2:
        return table
    columns = [Texts.of(column) for column in candidates]
    orders = [dates.day_comes_first(texts.distinct) for texts in columns]
    shown = set(orders) - {None}
    if len(shown) != 1:
        return table
    day_first, settled = shown.pop(), {}
    for texts, order in zip(columns, orders, strict=True):
        if order is None:
            days = texts.days(day_first)
            moments = (days * _MICROSECONDS_A_DAY).round().astype("datetime64[us]")
            # Text that is no date stays as it is, to be refused where the column is used.
            written = np.where(np.isnan(days), texts.distinct, moments.astype(str))
            settled[texts.name] = written[texts.places]
    return table.assign(**settled)


def refuse_rows(bad: Flags, column: pd.Series, rule: str, remedy: str = "") -> None:
    """Raise an error that names the column and its first offending rows, counted from 1."""
    rows = np.flatnonzero(bad)
    if len(rows):
        shown = ", ".join(f"{row + 1} ({column.iloc[row]})" for row in rows[:5])
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        where = f"row{'s' * (len(rows) > 1)} {shown}{more}"
        raise InputError(f"Column {column.name!r} {rule}: {where}. {remedy}".rstrip())


def holds_times(column: pd.Series) -> bool:
    """Whether a column's type is one of dates, periods or durations."""
    return column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)


def holds_dates(column: pd.Series) -> bool:
    """Whether a column holds dates or periods, by its type or as text. Durations are none."""
    if pd.api.types.is_numeric_dtype(column) or holds_times(column):
        return holds_times(column) and column.dtype.kind != "m"
    return any(dates.is_date(str(value).strip()) for value in column.dropna().iloc[:20])


def _days(column: pd.Series) -> Floats:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif column.dtype.kind == "M" and getattr(column.dt, "tz", None) is not None:
        column = column.dt.tz_convert("UTC").dt.tz_localize(None)
    # Microseconds, unlike nanoseconds, reach the year 9999 of open-ended contracts.
    microseconds = column.astype(
        "datetime64[us]" if column.dtype.kind == "M" else "timedelta64[us]"
    )
    days = microseconds.to_numpy().astype(np.int64) / _MICROSECONDS_A_DAY
    return np.where(column.isna(), np.nan, days)


def as_numbers(column: pd.Series) -> Floats:
    """Read a column as floats, with NaN for missing values.

    Dates become days since 1970, durations days, and words for true and false 1 and 0.
    """
    values: Floats
    if holds_times(column):
        values = _days(column)
    elif pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        texts = Texts.of(column)
        truths = texts.distinct.str.lower().map(TRUTH_WORDS).to_numpy(float, na_value=np.nan)
        quantities = truths if np.isfinite(truths[texts.present]).all() else texts.quantities
        unreadable = np.isnan(quantities) & texts.present
        rule = "must hold dates" if texts.spell_times else "must be numeric"
        refuse_rows(unreadable[texts.places], column, rule)
        values = quantities[texts.places]
    refuse_rows(np.isinf(values), column, "must be finite")
    return values


def label(value: object) -> str:
    """A level's name, the same whether it was read as 7, 7.0 or "7", as True or "TRUE"."""
    text = normalize("NFKC", str(value)).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    return re.sub(r"^(-?\d+)\.0$", r"\1", text) or MISSING_LEVEL


def with_levels_renamed(codes: NDArray[np.integer], names: Sequence[str]) -> pd.Categorical:
    """Categories in sorted order, from each row's place in `names`. Equal names are one level."""
    levels, new_codes = np.unique(np.array(names, dtype=object), return_inverse=True)
    return pd.Categorical.from_codes(new_codes[codes], pd.Index(levels, dtype=object))


def as_labels(column: pd.Series) -> pd.Categorical:
    """Read a column as categories in sorted order; a missing value is a level of its own."""
    codes, distinct = pd.factorize(column)
    names = [label(value) for value in distinct] + [MISSING_LEVEL] * bool((codes < 0).any())
    return with_levels_renamed(codes, names)


def as_flags(column: pd.Series) -> Flags:
    """Read a true/false column, also as 1/0 or yes/no."""
    labels = as_labels(column)
    truths = [TRUTH_WORDS.get(level.lower(), np.nan) for level in labels.categories]
    flags = np.array(truths, dtype=float)[labels.codes]
    refuse_rows(np.isnan(flags), column, "must be true or false")
    return flags.astype(bool)
