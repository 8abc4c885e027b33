"""Which columns are features, and whether each is a number or a category."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rsmtune.data.cells import CODE
from rsmtune.data.columns import Floats, as_labels, as_numbers, is_date, refuse_rows
from rsmtune.data.roles import Roles
from rsmtune.errors import InputError

MAX_FEATURES, MAX_LEVELS = 1000, 100_000
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key)($|[\W_])|policy.?(no|nr|num|number|id)$|^column_1$|^idpol$)"
    r"|^ID|[a-z](ID|Id)$"
)


def choose_features(table: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, list[str]]:
    """The columns without a role, less identifiers; and a note on each of those."""
    withheld, vouched = roles.withheld, roles.vouched | set(roles.categorical)
    names = [name for name in table.columns if name not in withheld]
    if len(names) > MAX_FEATURES:
        raise InputError(f"The table has {len(names):,} features; the limit is {MAX_FEATURES:,}.")
    identifiers = [n for n in names if n not in vouched and _is_identifier(table[n])]
    notes = [f"Left out {name!r}, which is an identifier." for name in identifiers]
    features = read_features(table[[n for n in names if n not in identifiers]], roles.categorical)
    if features.columns.empty:
        raise InputError("No feature is left: every column has a role or is ignored.")
    for name in roles.monotone:
        if features[name].dtype == "category":
            raise InputError(f"`monotone` needs a numeric feature, and {name!r} is not one.")
    return features, notes


def read_features(table: pd.DataFrame, categorical: Sequence[str]) -> pd.DataFrame:
    """Make each column floats (numbers, dates) or categories (all else, and as declared)."""
    features: dict[str, Floats | pd.Categorical] = {}
    for name in table.columns:
        column = table[name]
        kind = pd.api.types.infer_dtype(column)
        numeric = kind in ("integer", "floating", "mixed-integer-float", "decimal")
        if name not in categorical and (numeric or is_date(column) or column.isna().all()):
            features[name] = as_numbers(column)
            continue
        features[name] = labels = _in_one_case(as_labels(column))
        if (levels := len(labels.categories)) > MAX_LEVELS:
            raise InputError(f"Column {name!r} has {levels:,} levels; the limit is {MAX_LEVELS:,}.")
        if name not in categorical and kind != "categorical":
            _refuse_spoilt_numbers(column, labels)
    return pd.DataFrame(features, index=pd.RangeIndex(len(table)))


def _in_one_case(labels: pd.Categorical) -> pd.Categorical:
    """Give a word its commonest spelling. Codes, in which case may matter, stay as they are."""
    counts = pd.Series(labels).value_counts()
    usual: dict[str, str] = {}
    for level in counts.index:
        if len(level) > 2 and re.sub("[ -]", "", level).isalpha():
            usual.setdefault(level.casefold(), level)
    names = np.array([usual.get(level.casefold(), level) for level in labels.categories], object)
    levels, recode = np.unique(names, return_inverse=True)
    return pd.Categorical.from_codes(recode[labels.codes], pd.Index(levels, dtype=object))


def _refuse_spoilt_numbers(column: pd.Series, labels: pd.Categorical) -> None:
    """A typo must not turn a numeric column into hundreds of levels unnoticed."""
    levels = pd.Series(labels.categories, dtype=str)
    text = pd.to_numeric(levels, errors="coerce").isna().to_numpy()
    if len(levels) > 20 and text.mean() < 0.1 and not levels.str.fullmatch(CODE).any():
        rule = "holds numbers and text; mend the text, or list the column in `categorical`"
        refuse_rows(text[labels.codes] & column.notna().to_numpy(), column, rule)


def _is_identifier(column: pd.Series) -> bool:
    """Text that never repeats; or, under a name like an identifier's, codes that seldom do."""
    named, numeric = _ID_NAME.search(str(column.name)), pd.api.types.is_numeric_dtype(column)
    if len(column) < 50 or (not named and (numeric or not column.iloc[:1000].is_unique)):
        return False
    distinct = column.nunique()
    if distinct < (min(max(200, len(column) // 10), len(column)) if named else len(column)):
        return False
    numbers = pd.to_numeric(column.iloc[:1000].astype(object), errors="coerce")
    return not is_date(column) and not (numbers % 1 > 0).any()
