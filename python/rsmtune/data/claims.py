"""A table of single claims, joined to the policies, and the cap on large ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real as Number
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, Ints, as_labels, as_table, find_column, refuse_rows
from rsmtune.data.portfolio import COUNT, Portfolio, read_complete
from rsmtune.errors import InputError
from rsmtune.spec import Roles


@dataclass(frozen=True)
class Claims:
    """Single claims: each one's amount, and its policy's position in the user's table."""

    row: Ints
    amount: Floats
    notes: list[str]

    @classmethod
    def match(
        cls, policies: pd.DataFrame, claims: pd.DataFrame, key: Sequence[str], target: str
    ) -> Self:
        """Find each claim's policy by the columns of `key`, which both tables have."""
        claims = as_table(claims, "claims")
        if target.casefold() in map(str.casefold, policies.columns):
            raise InputError(f"With `claims`, only that table may have the column {target!r}.")
        amount = read_complete(claims, find_column(claims, target, "target, in `claims`"))
        assert amount is not None
        row = _policy_rows(policies, claims, key)
        found, paid = row >= 0, amount.clip(0).sum() or 1.0
        lost, nil, negative = ~found, found & (amount == 0), found & (amount < 0)
        notes = []
        if lost.any():
            notes.append(
                f"{lost.sum():,} of the {len(row):,} claims match no policy, and are left out. "
                f"They cost {amount[lost].sum():,.0f}, which is "
                f"{amount[lost].sum() / paid:.1%} of all that was paid, and is in no price."
            )
        if nil.any():
            notes.append(f"{nil.sum():,} claims have no cost and are not counted.")
        if negative.any():
            notes.append(
                f"{negative.sum():,} claims are negative, {amount[negative].sum():,.0f} in "
                f"all, or {-amount[negative].sum() / paid:.1%} of all that was paid. They are "
                "not counted or fitted, but lower each price of their cost through its loading."
            )
        return cls(row[found], amount[found], notes)

    @classmethod
    def of_rows(cls, portfolio: Portfolio) -> Self:
        """Without a table of claims, each row's target counts as one."""
        return cls(portfolio.rows, portfolio.target, [])

    def totals(self, rows: int, low: float = -np.inf, high: float = np.inf) -> Floats:
        """Each policy's cost, with each claim cut to these limits."""
        return np.bincount(self.row, self.amount.clip(low, high), rows).astype(float)

    def counts(self, rows: int) -> Floats:
        """Each policy's number of claims with a cost."""
        return np.bincount(self.row, self.amount > 0, rows).astype(float)

    def records(self, rows: int) -> Floats:
        """Each policy's number of claims, with or without a cost."""
        return np.bincount(self.row, minlength=rows).astype(float)

    def capped(
        self, portfolio: Portfolio, learning: Ints, cap: float | None
    ) -> tuple[Portfolio, list[str]]:
        """Cut each claim at `cap`: an amount or, below 1, a quantile of the learning claims."""
        if cap is not None and not (isinstance(cap, Number) and cap > 0):
            raise InputError(f"`cap` must be a positive amount or a quantile, not {cap!r}.")
        learned = self.amount[np.isin(self.row, portfolio.rows[learning]) & (self.amount > 0)]
        limit = np.inf if cap is None else cap if cap >= 1 else float(np.quantile(learned, cap))
        size, excess = int(portfolio.rows[-1]) + 1, learned[learned > limit] - limit
        capped = replace(
            portfolio,
            target=self.totals(size, 0, limit)[portfolio.rows],
            uncapped=self.totals(size)[portfolio.rows],
            cap=None if cap is None else float(limit),
            excess_size=float(excess @ excess / excess.sum()) if len(excess) else None,
        )
        note = (
            f"Capped {len(excess):,} learning claims at {limit:,.6g}, which cuts off "
            f"{excess.sum() / (learned.sum() or 1.0):.1%} of the cost. Deviances and charts are "
            "of capped amounts, and the loading puts that cost back into the prices."
        )
        return capped, [note] * (cap is not None)


def key_columns(key: str | Sequence[str] | None) -> tuple[str, ...]:
    """The columns that name a policy, of which there may be one or several."""
    return (key,) if isinstance(key, str) else tuple(key or ())


def _policy_rows(policies: pd.DataFrame, claims: pd.DataFrame, key: Sequence[str]) -> Ints:
    """The position of each claim's policy, or -1."""
    sides: list[list[pd.Series]] = [[], []]
    for name in key:
        columns = [table[find_column(table, name, "key")] for table in (policies, claims)]
        # Numbers are matched as numbers, since a spreadsheet drops a key's leading zeros.
        are_numbers = any(map(pd.api.types.is_numeric_dtype, columns))
        for side, column in zip(sides, columns, strict=True):
            values = column.astype(object) if are_numbers else as_labels(column)
            side.append(pd.to_numeric(values, errors="coerce") if are_numbers else values)
        refuse_rows(np.asarray(pd.isna(sides[0][-1])), columns[0], "is a key, and must be present")
    ours, theirs = map(pd.MultiIndex.from_arrays, sides)
    others = "".join(f"with {name!r} " for name in key[1:])
    refuse_rows(
        ours.duplicated(),
        policies[find_column(policies, key[0], "key")],
        f"{others}is the key, and must differ from row to row",
        "Drop the repeats or, if a policy has a row for each year, name the year in `key` too.",
    )
    row = ours.get_indexer(theirs)
    if not (row >= 0).any():
        raise InputError(f"No claim's {' and '.join(map(repr, key))} is that of a policy.")
    return row


def loading(rows: Portfolio) -> float:
    """The factor that brings the capped cost of these rows back to the real one."""
    if rows.uncapped is None:
        return 1.0
    real, capped = (np.average(cost, weights=rows.weight) for cost in (rows.uncapped, rows.target))
    if real <= 0:
        raise InputError("The negative claims outweigh the others: there is no cost to price.")
    return float(real / capped)


def join_claims(
    table: pd.DataFrame,
    roles: Roles,
    claims: Any,
    key: str | Sequence[str] | None,
    *,
    per_claim: bool,
    counted: bool = False,
) -> tuple[pd.DataFrame, Roles, Claims]:
    """The policies with their claims' cost as the target, and their number beside it.

    For a model of the cost `per_claim`, that number takes the exposure's place; where claims are
    `counted`, it is the target. The key's first column names the policy and is no feature; any
    others, such as the year, keep their roles.
    """
    if not (names := key_columns(key)):
        raise InputError("`claims` needs `key`, the column that names the policy in both tables.")
    found = Claims.match(table, claims, names, roles.target)
    cost, counts = found.totals(len(table), 0), found.counts(len(table))
    table = table.assign(
        **({roles.target: counts} if counted else {roles.target: cost, COUNT: counts})
    )
    policy = find_column(table, names[0], "key")
    if roles.group is None and table[policy].duplicated().any():
        roles = replace(roles, group=policy)
    is_group = str(roles.group).casefold() == policy.casefold()
    unused = [None if is_group else policy, roles.count, roles.exposure if per_claim else None]
    ignore = [*roles.ignore, *(find_column(table, name, "a role") for name in unused if name)]
    if per_claim:
        return table, replace(roles, ignore=ignore, exposure=COUNT, count=None), found
    return table, replace(roles, ignore=ignore, count=None if counted else COUNT), found
