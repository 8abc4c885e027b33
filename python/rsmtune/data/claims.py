"""A table of single claims, joined to the policies, and the cap on large ones."""

from dataclasses import dataclass, replace
from numbers import Real as Number
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, Ints, as_labels, as_table, find_column, refuse_rows
from rsmtune.data.portfolio import Portfolio, read_complete
from rsmtune.errors import InputError
from rsmtune.spec import Roles

COUNT = "(claims)"


@dataclass(frozen=True)
class Claims:
    """Single claims: each one's amount, and its policy's position in the user's table."""

    row: Ints
    amount: Floats
    notes: list[str]

    @classmethod
    def match(cls, policies: pd.DataFrame, claims: pd.DataFrame, key: str, target: str) -> Self:
        """Find each claim's policy by the column `key`, which both tables have."""
        claims = as_table(claims, "claims")
        if target.casefold() in map(str.casefold, policies.columns):
            raise InputError(f"With `claims`, only that table may have the column {target!r}.")
        amount = read_complete(claims, find_column(claims, target, "target, in `claims`"))
        assert amount is not None
        ours, theirs = (t[find_column(t, key, "key")] for t in (policies, claims))
        # Numbers are matched as numbers, since a spreadsheet drops a key's leading zeros.
        if any(map(pd.api.types.is_numeric_dtype, (ours, theirs))):
            keys = [pd.to_numeric(each.astype(object), errors="coerce") for each in (ours, theirs)]
        else:
            keys = [pd.Series(as_labels(each), dtype=object) for each in (ours, theirs)]
        rule = "is the key, and must be present and differ from policy to policy"
        refuse_rows((keys[0].duplicated() | keys[0].isna()).to_numpy(), ours, rule)
        row = pd.Index(keys[0]).get_indexer(keys[1])
        found = row >= 0
        if not found.any():
            raise InputError(f"No claim's {key!r} is that of a policy.")
        kinds = {
            "match no policy, and are left out": ~found,
            "are nil, and are not counted": found & (amount == 0),
            "are negative: they are not fitted, but come off the loading": found & (amount < 0),
        }
        notes = [
            f"{rows.sum():,} claims, of {amount[rows].sum():,.0f} in all, {what}."
            for what, rows in kinds.items()
            if rows.any()
        ]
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
        size = int(portfolio.rows[-1]) + 1
        capped = replace(
            portfolio,
            target=self.totals(size, 0, limit)[portfolio.rows],
            uncapped=self.totals(size)[portfolio.rows],
        )
        note = (
            f"Capped {(learned > limit).sum():,} learning claims at {limit:,.6g}. Deviances and "
            "charts are of capped amounts."
        )
        return capped, [note] * (cap is not None)


def loading(rows: Portfolio) -> float:
    """The factor that brings the capped cost of these rows back to the real one."""
    if rows.uncapped is None:
        return 1.0
    real, capped = (np.average(cost, weights=rows.weight) for cost in (rows.uncapped, rows.target))
    if real <= 0:
        raise InputError("The negative claims outweigh the others: there is no cost to price.")
    return float(real / capped)


def join_claims(
    table: pd.DataFrame, roles: Roles, claims: Any, key: str | None, *, per_claim: bool
) -> tuple[pd.DataFrame, Roles, Claims]:
    """The policies with their claims' cost as the target, and their number beside it.

    For a model of the cost `per_claim`, that number takes the exposure's place.
    """
    if key is None:
        raise InputError("`claims` needs `key`, the column that names the policy in both tables.")
    found = Claims.match(table, claims, key, roles.target)
    table = table.assign(
        **{roles.target: found.totals(len(table), 0), COUNT: found.counts(len(table))}
    )
    unused = [key, roles.count, roles.exposure if per_claim else None]
    ignore = [*roles.ignore, *(find_column(table, name, "a role") for name in unused if name)]
    if per_claim:
        return table, replace(roles, ignore=ignore, exposure=COUNT, count=None), found
    return table, replace(roles, ignore=ignore, count=COUNT), found
