"""Column roles, and the checked portfolio that they make of a table."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import (
    Flags,
    Floats,
    Ints,
    as_flags,
    as_labels,
    as_numbers,
    find_column,
    is_date,
    refuse_rows,
)
from rsmtune.data.delimited import CODE
from rsmtune.errors import InputError

SINGLE_ROLES = (
    "target",
    "exposure",
    "weight",
    "offset",
    "group",
    "time",
    "baseline",
    "test_column",
)
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key)($|[\W_])|policy.?(n|id)|^column_1$|^idpol$)|^ID|[a-z](ID|Id)$"
)


@dataclass(frozen=True)
class Roles:
    """What each column is for. Columns without a role are features."""

    target: str
    exposure: str | None = None
    weight: str | None = None
    offset: str | None = None
    group: str | None = None
    time: str | None = None
    baseline: str | None = None
    test_column: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    monotone: Mapping[str, int] = field(default_factory=dict)

    def resolve(self, table: pd.DataFrame) -> Self:
        """The same roles in the table's spelling; refuses missing and twice-used columns."""
        named: dict[str, Any] = {}
        for role in SINGLE_ROLES:
            if (name := getattr(self, role)) is not None:
                name = find_column(table, name, role)
                twin = next((other for other, used in named.items() if used == name), None)
                if twin:
                    raise InputError(f"Column {name!r} cannot be both `{twin}` and `{role}`.")
                named[role] = name
        return replace(
            self,
            **named,
            ignore=[find_column(table, name, "ignore") for name in self.ignore],
            categorical=[find_column(table, name, "categorical") for name in self.categorical],
            monotone={find_column(table, c, "monotone"): s for c, s in self.monotone.items()},
        )


@dataclass(frozen=True)
class Portfolio:
    """Checked rows: features as floats or categories, and an array for each role in use."""

    features: pd.DataFrame
    target: Floats
    rows: Ints  # positions in the user's table
    exposure: Floats | None = None
    weight: Floats | None = None
    offset: Floats | None = None
    group: Ints | None = None
    time: Floats | None = None
    baseline: Floats | None = None
    is_test: Flags | None = None

    def __len__(self) -> int:
        return len(self.target)

    def _arrays(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def take(self, positions: Ints) -> Self:
        """The rows at these positions."""
        arrays = {name: values[positions] for name, values in self._arrays().items()}
        features = self.features.iloc[positions].reset_index(drop=True)
        return replace(self, features=features, **arrays)

    def fingerprint(self) -> str:
        """A hash of everything that a fit can see, the same from any file format."""
        digest = hashlib.sha256(repr(list(self.features)).encode())
        digest.update(pd.util.hash_pandas_object(self.features, index=False).to_numpy().tobytes())
        for name, values in self._arrays().items():
            digest.update(name.encode() + values.tobytes())
        return digest.hexdigest()


def assemble(table: pd.DataFrame, roles: Roles) -> tuple[Portfolio, list[str]]:
    """Check a table against resolved roles. Returns the portfolio and notes for the user."""
    if table.empty:
        raise InputError("The table has no rows.")
    exposure, weight = (read_volume(table, name) for name in (roles.exposure, roles.weight))
    claims = table[roles.target]
    target = as_numbers(claims)
    empty = np.zeros(len(table), dtype=bool)
    if roles.exposure and exposure is not None:
        rule = f"is zero although {roles.target!r} is not"
        refuse_rows((exposure == 0) & (np.nan_to_num(target) != 0), table[roles.exposure], rule)
        empty |= exposure == 0
    if weight is not None:
        empty |= weight == 0
    refuse_rows(np.isnan(target) & ~empty, claims, "is the target and must not be missing")
    if empty.all():
        raise InputError("Every row has zero exposure or weight.")
    features, notes = _features(table, roles)
    if empty.any():
        notes.append(f"Set aside {empty.sum():,} rows with zero exposure or weight.")
    portfolio = Portfolio(
        features,
        target,
        np.arange(len(table)),
        exposure,
        weight,
        offset=read_complete(table, roles.offset),
        group=_groups(table[roles.group]) if roles.group else None,
        time=read_complete(table, roles.time),
        baseline=read_complete(table, roles.baseline),
        is_test=as_flags(table[roles.test_column]) if roles.test_column else None,
    )
    return portfolio.take(np.flatnonzero(~empty)), notes


def read_complete(table: pd.DataFrame, name: str | None) -> Floats | None:
    """A numeric column without gaps, or None where the role is not in use."""
    if name is None:
        return None
    column = table[find_column(table, name, "the model needs it")]
    values = as_numbers(column)
    refuse_rows(np.isnan(values), column, "must not be missing")
    return values


def read_volume(table: pd.DataFrame, name: str | None) -> Floats | None:
    """An exposure or weight column."""
    values = read_complete(table, name)
    if values is not None:
        refuse_rows(values < 0, pd.Series(values, name=name), "must not be negative")
    return values


def _groups(column: pd.Series) -> Ints:
    refuse_rows(column.isna().to_numpy(), column, "is the group and must not be missing")
    return as_labels(column).codes.astype(np.int64)


def _features(table: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, list[str]]:
    taken = {getattr(roles, role) for role in SINGLE_ROLES} | set(roles.ignore)
    names = [name for name in table.columns if name not in taken]
    identifiers = [n for n in names if n not in roles.categorical and _is_identifier(table[n])]
    notes = [f"Left out {name!r}, which identifies rows." for name in identifiers]
    features = read_features(table[[n for n in names if n not in identifiers]], roles.categorical)
    if features.columns.empty:
        raise InputError("No feature is left: every column has a role or is ignored.")
    for name in roles.monotone:
        if name not in features or features[name].dtype == "category":
            raise InputError(f"`monotone` needs a numeric feature, and {name!r} is not one.")
    return features, notes


def read_features(table: pd.DataFrame, categorical: Sequence[str]) -> pd.DataFrame:
    """Make each column floats (numbers, dates) or categories (all else, and as declared)."""
    features: dict[str, Floats | pd.Categorical] = {}
    for name in table.columns:
        column = table[name]
        kind = pd.api.types.infer_dtype(column)
        numeric = kind in ("integer", "floating", "mixed-integer-float", "decimal")
        if name not in categorical and (numeric or is_date(column)):
            features[name] = as_numbers(column)
            continue
        features[name] = labels = as_labels(column)
        if name not in categorical and kind != "categorical":
            _refuse_spoilt_numbers(column, labels)
    return pd.DataFrame(features, index=pd.RangeIndex(len(table)))


def _refuse_spoilt_numbers(column: pd.Series, labels: pd.Categorical) -> None:
    """A typo must not turn a numeric column into hundreds of levels unnoticed."""
    levels = pd.Series(labels.categories, dtype=str)
    text = pd.to_numeric(levels, errors="coerce").isna().to_numpy()
    if len(levels) > 20 and text.mean() < 0.1 and not levels.str.fullmatch(CODE).any():
        rule = "holds numbers and text; mend the text, or list the column in `categorical`"
        refuse_rows(text[labels.codes] & column.notna().to_numpy(), column, rule)


def _is_identifier(column: pd.Series) -> bool:
    """All values differ, and they are text, or whole numbers named like an identifier."""
    if len(column) < 50 or not column.iloc[:1000].is_unique or not column.is_unique:
        return False
    if pd.api.types.is_numeric_dtype(column):
        return bool(_ID_NAME.search(str(column.name)) and (column % 1 == 0).all())
    numbers = pd.to_numeric(column.iloc[:1000].astype(object), errors="coerce")
    return not is_date(column) and not (numbers % 1 > 0).any()
