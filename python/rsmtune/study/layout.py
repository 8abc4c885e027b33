"""From a user's table to checked rows with a family, test rows and folds."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rsmtune.data.columns import Ints, as_table
from rsmtune.data.roles import Portfolio, Roles, assemble, read_features
from rsmtune.data.splits import Split, k_folds, learn_and_test, refuse_divided_groups
from rsmtune.doe.frames import require_count
from rsmtune.errors import InputError
from rsmtune.models.families import Family, guess_family
from rsmtune.models.fitted import check_tariff

Folds = int | Sequence[tuple[ArrayLike, ArrayLike]] | None
#: From the table positions of training rows and of other rows, the features of both.
FoldFeatures = Callable[[Ints, Ints], Sequence[pd.DataFrame]]
Names = str | Sequence[str]
_MIN_ROWS = 20


def make_roles(arguments: Mapping[str, Any]) -> Roles:
    """Column roles from the arguments of those names."""
    given = {name: arguments[name] for name in Roles.__dataclass_fields__}
    for name in ("ignore", "categorical"):
        given[name] = [given[name]] if isinstance(given[name], str) else list(given[name] or ())
    signs = {"+": 1, "-": -1, 1: 1, -1: -1}
    monotone = given["monotone"] or {}
    if not isinstance(monotone, Mapping) or any(sign not in signs for sign in monotone.values()):
        raise InputError(f"`monotone` must map columns to '+' or '-', not {monotone!r}.")
    given["monotone"] = {name: signs[sign] for name, sign in monotone.items()}
    return Roles(**given)


@dataclass(frozen=True)
class Layout:
    """A portfolio and its splits, as positions in it. Test rows are in no fold."""

    portfolio: Portfolio
    roles: Roles
    family: Family
    final: Split  # the learning rows and the test rows
    folds: list[Split]
    notes: list[str]
    fold_features: FoldFeatures | None = None

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        roles: Roles,
        *,
        family: str | None,
        tweedie_power: float,
        folds: Folds,
        test_share: float,
        seed: int,
        fold_features: FoldFeatures | None,
    ) -> Self:
        """Check a table and split it."""
        require_count("seed", seed, 0)
        if not 0 < test_share < 1:
            raise InputError(f"`test_share` must lie between 0 and 1, not {test_share!r}.")
        table = as_table(table)
        roles = roles.resolve(table)
        portfolio, notes = assemble(table, roles)
        target = table[roles.target]
        chosen = Family.named(
            family or guess_family(portfolio, target),
            has_exposure=roles.exposure is not None,
            tweedie_power=tweedie_power,
        )
        chosen.check_target(portfolio, target)
        if roles.baseline:
            check_tariff(chosen, pd.to_numeric(table[roles.baseline]))
        if len(portfolio) < _MIN_ROWS:
            raise InputError(f"A study needs {_MIN_ROWS} rows or more, not {len(portfolio)}.")
        if folds is None or isinstance(folds, int | float | np.integer):
            learning, _ = final = learn_and_test(portfolio, test_share, seed)
            if folds is None:
                folds = 1 if len(learning) >= 200_000 else 3 if len(learning) >= 20_000 else 5
            require_count("folds", folds, 1)
            rows = portfolio.take(learning)
            drawn = k_folds(rows.target, rows.group, int(folds), seed + 1)
            splits = [(learning[train], learning[score]) for train, score in drawn]
        else:
            final, splits = _given_folds(portfolio, len(table), folds)
        for train, _ in splits:
            if np.ptp(portfolio.target[train]) == 0:
                raise InputError(f"Column {roles.target!r} has one value in all training rows.")
        return cls(portfolio, roles, chosen, final, splits, notes, fold_features)

    def parts(self, split: Split) -> tuple[Portfolio, Portfolio]:
        """The two sides of a split, with their features prepared on the first where asked."""
        first, second = map(self.portfolio.take, split)
        if self.fold_features is None:
            return first, second
        frames = map(as_table, self.fold_features(first.rows, second.rows))
        features = [read_features(frame, self.roles.categorical) for frame in frames]
        return replace(first, features=features[0]), replace(second, features=features[1])

    def identity(self) -> dict[str, Any]:
        """What must be equal for a stored study to be this one."""
        splits = hashlib.sha256()
        for split in (self.final, *self.folds):
            splits.update(split[0].tobytes() + b"/" + split[1].tobytes())
        prepared = self.parts(self.final)[0].fingerprint() if self.fold_features else None
        return {
            "roles": asdict(self.roles),
            "family": asdict(self.family),
            "data": self.portfolio.fingerprint(),
            "splits": splits.hexdigest(),
            "prepared": prepared,
        }

    def describe(self) -> str:
        """The rows, the family and the folds, in a line."""
        learning, test = map(len, self.final)
        folds = f"{len(self.folds)} folds" if len(self.folds) > 1 else "one validation split"
        return (
            f"{self.roles.target}: {self.family.name} family; {self.portfolio.features.shape[1]} "
            f"features; {learning:,} learning rows in {folds}; {test:,} test rows."
        )


def _given_folds(
    portfolio: Portfolio, table_rows: int, folds: Sequence[tuple[ArrayLike, ArrayLike]]
) -> tuple[Split, list[Split]]:
    """Use exactly the user's rows. Unless marked, the test rows are those in no fold."""
    place = np.full(table_rows, -1)
    place[portfolio.rows] = np.arange(len(portfolio))
    splits, used = [], np.zeros(len(portfolio), dtype=bool)
    for number, fold in enumerate(folds, 1):
        sides = [np.atleast_1d(side) for side in fold]
        valid = (
            s.dtype.kind == "i" and len(s) and 0 <= s.min() <= s.max() < table_rows for s in sides
        )
        if len(sides) != 2 or not all(valid):
            raise InputError(f"Fold {number} must be two lists of row positions in the table.")
        train, score = (place[side][place[side] >= 0] for side in sides)
        if len(np.intersect1d(train, score)):
            raise InputError(f"Fold {number} scores rows that it also trains on.")
        refuse_divided_groups(portfolio, (train, score), f"Fold {number}")
        used[train] = used[score] = True
        splits.append((train, score))
    if not splits:
        raise InputError("`folds` is empty.")
    held = ~used if portfolio.is_test is None else portfolio.is_test
    if (held & used).any():
        raise InputError(
            f"The folds use {(held & used).sum():,} test rows, which must choose nothing."
        )
    final = np.flatnonzero(~held), np.flatnonzero(held)
    if portfolio.time is None:
        refuse_divided_groups(portfolio, final, "The choice of test rows")
    return final, splits
