"""A checked portfolio, divided into test rows and folds."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Ints, as_table
from rsmtune.data.features import level_orders, read_features
from rsmtune.data.identifiers import without_private_levels
from rsmtune.data.portfolio import Portfolio
from rsmtune.data.selection import check_features
from rsmtune.data.splits import Split
from rsmtune.errors import InputError
from rsmtune.models.families import Family
from rsmtune.spec import SINGLE_ROLES, Roles, role_columns

#: From the table positions of training rows and of other rows, the features of both.
FoldFeatures = Callable[[Ints, Ints], Sequence[pd.DataFrame]]


@dataclass(frozen=True)
class Recipe:
    """`FoldFeatures` that can also say whether they depend on a column of the table."""

    features: FoldFeatures
    uses: Callable[[str], bool]

    def __call__(self, training: Ints, others: Ints) -> Sequence[pd.DataFrame]:
        return self.features(training, others)


@dataclass(frozen=True)
class Partition:
    """A portfolio and its splits, as positions in it. Test rows are in no fold.

    Attributes
    ----------
    final
        The learning rows and the test rows.
    arguments
        Those that decided all this, as a study file has them.
    left_out
        What `fold_features` gives that is an identifier or a leak.
    """

    portfolio: Portfolio
    roles: Roles
    family: Family
    final: Split
    folds: list[Split]
    notes: list[str]
    arguments: dict[str, Any]
    fold_features: FoldFeatures | None = None
    left_out: Sequence[str] = ()

    def with_test_rows(self) -> Self:
        """Return this partition, or refuse it if it has no test rows."""
        if not len(self.final[1]):
            raise InputError("The folds use every row, which leaves none to test on.")
        return self

    def on_all_rows(self) -> Self:
        """The partition whose final models learn from the test rows too."""
        return replace(self, final=(np.arange(len(self.portfolio)), np.arange(0)))

    def without_constraints(self) -> Self:
        """The partition in which no column is monotone."""
        return replace(self, roles=replace(self.roles, monotone={}))

    def parts(self, split: Split) -> tuple[Portfolio, Portfolio]:
        """The two sides of a split, with their features prepared on the first where asked."""
        first, second = map(self.portfolio.take, split)
        if self.fold_features is None:
            return first, second
        frames = map(as_table, self.fold_features(first.rows, second.rows))
        kept = [frame.drop(columns=list(self.left_out), errors="ignore") for frame in frames]
        learned, applied = (read_features(frame, self.roles.categorical) for frame in kept)
        learned = without_private_levels(learned, first.group)[0]
        orders = level_orders(kept[0], learned, self.roles.ordered)
        check_features(learned, self.roles, orders)
        return replace(first, features=learned, orders=orders), replace(second, features=applied)

    def recipe_inputs(self, prepared: pd.DataFrame) -> list[str] | None:
        """The columns behind the `prepared` learning rows, if a recipe changed any."""
        if not isinstance(self.fold_features, Recipe):
            return None
        raw = self.portfolio.features.iloc[self.final[0]].reset_index(drop=True)
        if all(
            n in raw and raw[n].astype(object).equals(prepared[n].astype(object)) for n in prepared
        ):
            return None
        return [name for name in raw if self.fold_features.uses(name)]

    def identity(self) -> dict[str, Any]:
        """What must be equal for a stored study to be on these rows."""
        splits = hashlib.sha256()
        for split in (self.final, *self.folds):
            splits.update(split[0].tobytes() + b"/" + split[1].tobytes())
        prepared = self.parts(self.final)[0].fingerprint() if self.fold_features else None
        return {
            "roles": role_columns(self.roles),
            "arguments": self.arguments,
            "family": self.family.to_stored(),
            "data": self.portfolio.fingerprint(),
            "orders": dict(self.portfolio.orders) or None,
            "splits": splits.hexdigest(),
            "prepared": prepared,
        }

    def claim_rows(self) -> dict[str, str]:
        """Fingerprints of the rows that have claims: of their counts, and of which are tested.

        A study of frequency and one of severity share these if they share their test rows, also
        where the second was given only the rows with claims.
        """
        counts = self.family.claim_counts(self.portfolio)
        is_test = np.isin(np.arange(len(counts)), self.final[1])
        parts = {"counts": counts[counts > 0].astype(float), "test": is_test[counts > 0]}
        return {name: hashlib.sha256(each.tobytes()).hexdigest() for name, each in parts.items()}

    def describe(self) -> list[str]:
        """The rows, the family and the folds; how each column was read; and the notes."""
        learning, test = map(len, self.final)
        rows = self.parts(self.final)[0] if self.fold_features else self.portfolio
        features = rows.features
        folds = f"{len(self.folds)} folds" if len(self.folds) > 1 else "one validation split"
        heading = (
            f"{self.roles.target}: {self.family} family; {features.shape[1]} features; "
            f"{learning:,} learning rows in {folds}; {test:,} test rows."
        )
        roles = [
            f"  {name}: {role}" for role in SINGLE_ROLES if (name := getattr(self.roles, role))
        ]
        columns = [
            f"  {name}: {_reading(column, is_date=name in rows.dates)}"
            for name, column in features.items()
        ]
        return [heading, *roles, *columns, *self.notes]


def _reading(column: pd.Series, *, is_date: bool) -> str:
    if column.dtype == "category":
        levels = column.cat.categories
        return f"{len(levels):,} levels ({', '.join(levels[:4])}{', ...' * (len(levels) > 4)})"
    missing = f", {gaps:,} missing" if (gaps := column.isna().sum()) else ""
    if is_date:
        first, last = np.array([column.min(), column.max()]).astype("datetime64[D]")
        return f"dates from {first} to {last}{missing}"
    return f"numbers from {column.min():.6g} to {column.max():.6g}{missing}"
