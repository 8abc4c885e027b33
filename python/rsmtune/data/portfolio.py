"""The checked portfolio that column roles make of a table."""

import hashlib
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
    as_numbers,
    find_column,
    refuse_rows,
)
from rsmtune.data.selection import Selection, select_features
from rsmtune.errors import InputError
from rsmtune.spec import Roles

MAX_ROWS = 50_000_000
#: The column that joining a table of claims adds: each row's number of claims with a cost.
COUNT = "(claims)"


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
    cap: float | None = None  # the amount at which each claim is capped
    excess_size: float | None = None  # the learning claims' excess over it, weighted by itself
    audit: pd.DataFrame | None = None
    dates: tuple[str, ...] = ()  # the features whose numbers are days since 1970
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of ordered categories
    #: By category, levels whose price follows from what the user said, even if they have no rows.
    listed: Mapping[str, Sequence[str]] = field(default_factory=dict)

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

    def without_features(self) -> Self:
        """The roles alone, of which rows are quick to take."""
        return replace(self, features=self.features[[]], audit=None)

    def fingerprint(self) -> str:
        """A hash of everything that a fit can see, the same from any file format."""
        digest = hashlib.sha256(repr(list(self.features)).encode())
        digest.update(pd.util.hash_pandas_object(self.features, index=False).to_numpy().tobytes())
        for name, values in self._arrays().items():
            digest.update(name.encode() + values.tobytes())
        return digest.hexdigest()


def assemble(
    table: pd.DataFrame, roles: Roles, selection: Selection | None = None
) -> tuple[Portfolio, list[str]]:
    """Check a table against resolved roles. Returns the portfolio and notes for the user.

    The features are those of `select_features`, unless a `selection` is given.
    """
    refuse_size(table)
    exposure, weight = (read_volume(table, name) for name in (roles.exposure, roles.weight))
    claims = table[roles.target]
    target = as_numbers(claims)
    empty = np.zeros(len(table), dtype=bool)
    if roles.exposure and exposure is not None:
        rule = f"is zero although {roles.target!r} is not"
        refuse_rows((exposure == 0) & (np.nan_to_num(target) != 0), table[roles.exposure], rule)
        _refuse_total(exposure, target, table[roles.exposure])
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
    selection = selection or select_features(table, roles)
    notes = list(selection.notes)
    if empty.any():
        reason = "no claim to cost" if roles.exposure == COUNT else "zero exposure or weight"
        notes.append(f"Set aside {empty.sum():,} rows with {reason}.")
    portfolio = Portfolio(
        selection.features,
        target,
        np.arange(len(table)),
        exposure,
        weight,
        offset=read_complete(table, roles.offset),
        group=selection.group,
        time=read_complete(table, roles.time),
        baseline=read_complete(table, roles.baseline),
        is_test=as_flags(table[roles.test_column]) if roles.test_column else None,
        count=count,
        audit=selection.audit,
        dates=selection.dates,
        orders=selection.orders,
    )
    return portfolio.take(np.flatnonzero(~empty)) if empty.any() else portfolio, notes


def refuse_size(table: pd.DataFrame) -> None:
    """Refuse a table without rows, or with more than the limit."""
    if table.empty:
        raise InputError("The table has no rows.")
    if len(table) > MAX_ROWS:
        raise InputError(f"The table has {len(table):,} rows; the limit is {MAX_ROWS:,}.")


def _refuse_total(exposure: Floats, target: Floats, column: pd.Series) -> None:
    """`read_table` skips totals, but a table that was read or built otherwise may hold one."""
    if np.count_nonzero(exposure) > 20:
        is_half = [np.isclose(2 * each, np.nansum(each), rtol=1e-3) for each in (exposure, target)]
        rule = "holds the sum of all the other rows, so this row is a total; delete it"
        refuse_rows(is_half[0] & is_half[1], column, rule)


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
