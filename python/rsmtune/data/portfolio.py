"""The checked portfolio that column roles make of a table."""

import hashlib
from dataclasses import dataclass, fields, replace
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
    refuse_rows,
)
from rsmtune.data.features import choose_features, read_features
from rsmtune.data.roles import Roles
from rsmtune.errors import InputError

MAX_ROWS = 50_000_000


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
    count: Floats | None = None  # of the claims behind an amount
    uncapped: Floats | None = None  # the real cost, where the target is capped
    audit: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.target)

    @property
    def volume(self) -> Floats:
        """Each row's exposure times its weight."""
        given = [each for each in (self.exposure, self.weight) if each is not None]
        return np.prod([np.ones(len(self)), *given], axis=0)

    def _arrays(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def take(self, positions: Ints) -> Self:
        """The rows at these positions."""
        arrays = {name: values[positions] for name, values in self._arrays().items()}
        features = self.features.iloc[positions].reset_index(drop=True)
        audit = None if self.audit is None else self.audit.iloc[positions].reset_index(drop=True)
        return replace(self, features=features, audit=audit, **arrays)

    def fingerprint(self) -> str:
        """A hash of everything that a fit can see, the same from any file format."""
        digest = hashlib.sha256(repr(list(self.features)).encode())
        digest.update(pd.util.hash_pandas_object(self.features, index=False).to_numpy().tobytes())
        for name, values in self._arrays().items():
            digest.update(name.encode() + values.tobytes())
        return digest.hexdigest()


def assemble(
    table: pd.DataFrame, roles: Roles, *, with_features: bool = True
) -> tuple[Portfolio, list[str]]:
    """Check a table against resolved roles. Returns the portfolio and notes for the user."""
    if table.empty:
        raise InputError("The table has no rows.")
    if len(table) > MAX_ROWS:
        raise InputError(f"The table has {len(table):,} rows; the limit is {MAX_ROWS:,}.")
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
    count = read_volume(table, roles.count)
    if roles.count and count is not None:
        rule = f"is zero although {roles.target!r} is not"
        refuse_rows((count == 0) & (np.nan_to_num(target) != 0), table[roles.count], rule)
    features, notes = choose_features(table, roles) if with_features else (table[[]], [])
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
        count=count,
        audit=read_features(table[list(roles.audit)], roles.categorical) if roles.audit else None,
    )
    return portfolio.take(np.flatnonzero(~empty)) if empty.any() else portfolio, notes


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
