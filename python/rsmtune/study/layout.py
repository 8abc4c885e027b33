"""From a user's table to checked rows with a family, test rows and folds."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rsmtune.data.claims import COUNT, Claims
from rsmtune.data.columns import Floats, Ints, as_numbers, as_table, find_column
from rsmtune.data.exposure import refuse_other_units
from rsmtune.data.features import read_features
from rsmtune.data.identifiers import without_private_levels
from rsmtune.data.leaks import leaking_columns
from rsmtune.data.portfolio import Portfolio, assemble, read_complete, refuse_size
from rsmtune.data.roles import SINGLE_ROLES, Roles
from rsmtune.data.selection import select_features
from rsmtune.data.splits import Split, divided_groups, k_folds, learn_and_test
from rsmtune.doe.frames import require_count
from rsmtune.errors import InputError
from rsmtune.models.families import Family, guess_family
from rsmtune.models.fitted import annual_tariff

Folds = int | Sequence[tuple[ArrayLike, ArrayLike]] | None
#: From the table positions of training rows and of other rows, the features of both.
FoldFeatures = Callable[[Ints, Ints], Sequence[pd.DataFrame]]
_MIN_ROWS = 20


@dataclass(frozen=True)
class Recipe:
    """`FoldFeatures` that can also say whether they depend on a column of the table."""

    features: FoldFeatures
    uses: Callable[[str], bool]

    def __call__(self, training: Ints, others: Ints) -> Sequence[pd.DataFrame]:
        return self.features(training, others)


def join_claims(
    table: pd.DataFrame, roles: Roles, claims: pd.DataFrame, key: str | None, family: str | None
) -> tuple[pd.DataFrame, Roles, Claims]:
    """The policies with their claims' cost as the target, and their number beside it."""
    if key is None:
        raise InputError("`claims` needs `key`, the column that names the policy in both tables.")
    found = Claims.match(table, claims, key, roles.target)
    table = table.assign(
        **{roles.target: found.totals(len(table), 0), COUNT: found.counts(len(table))}
    )
    unused = [key, roles.count, roles.exposure if family == "gamma" else None]
    ignore = [*roles.ignore, *(find_column(table, name, "a role") for name in unused if name)]
    # Severity is the cost of a claim, so the claim count takes the exposure's place.
    counted = {"exposure": COUNT, "count": None} if family == "gamma" else {"count": COUNT}
    return table, replace(roles, ignore=ignore, **counted), found


@dataclass(frozen=True)
class Layout:
    """A portfolio and its splits, as positions in it. Test rows are in no fold."""

    portfolio: Portfolio
    roles: Roles
    family: Family
    final: Split  # the learning rows and the test rows
    folds: list[Split]
    notes: list[str]
    arguments: dict[str, Any]  # those that decide the above, as a study file has them
    fold_features: FoldFeatures | None = None
    unfit: Sequence[str] = ()  # what `fold_features` gives that is an identifier or a leak

    @classmethod
    def of(cls, given: Mapping[str, Any], *, twins: bool = False) -> Self:
        """Check and split a table, given the arguments of `tune`. `twins` is for the leak check."""
        seed, share, folds = given["seed"], given["test_share"], given["folds"]
        require_count("seed", seed, 0)
        if not 0 < share < 1:
            raise InputError(f"`test_share` must lie between 0 and 1, not {share!r}.")
        table, roles, claims = as_table(given["table"]), Roles.of(given), None
        key, cap, recipe = (given.get(name) for name in ("key", "cap", "fold_features"))
        arguments = asdict(roles) | {"key": key, "cap": cap, "test_share": share}
        if given.get("claims") is not None:
            table, roles, claims = join_claims(table, roles, given["claims"], key, given["family"])
        elif key is not None:
            raise InputError("`key` joins a table of `claims`, and none is given.")
        roles = roles.resolve(table)
        if recipe and roles.control:
            raise InputError("A recipe hides its columns, so no `control` can be held.")
        refuse_size(table)
        selection = select_features(table, roles)
        portfolio, notes = assemble(table, roles, selection)
        if len(portfolio) < _MIN_ROWS:
            raise InputError(f"A study needs {_MIN_ROWS} rows or more, not {len(portfolio)}.")
        if folds is None or isinstance(folds, int | float | np.integer):
            final, splits = _drawn_folds(portfolio, folds, share, seed)
            arguments["folds"] = len(splits)
        else:
            final, splits = _given_folds(portfolio, len(table), folds)
        notes += _check_groups(portfolio, roles, final, splits)
        for train, _ in splits:
            if np.ptp(portfolio.target[train]) == 0:
                raise InputError(f"Column {roles.target!r} has one value in all training rows.")
        family = _family(
            table[roles.target], portfolio, final[0], given["family"], given["tweedie_power"]
        )
        if portfolio.exposure is not None and not family.exposure_is_claim_count:
            refuse_other_units(portfolio.exposure, str(roles.exposure))
        suspects = _LeakCheck.of(table, roles, portfolio, final[0], family, claims, twins=twins)
        portfolio = _with_annual_tariff(portfolio, len(table), roles, family)
        if family.name != "tweedie":
            portfolio = replace(portfolio, count=None)
        if claims or cap is not None:
            if family.link != "log":
                raise InputError("`claims` and `cap` need the tweedie, gamma or poisson family.")
            claims = claims or Claims.of_rows(portfolio)
            portfolio, capping = claims.capped(portfolio, final[0], cap)
            notes += claims.notes + capping
        leaks = suspects.among(selection.features.iloc[suspects.rows])
        layout = cls(portfolio, roles, family, final, splits, notes, arguments, recipe)
        if recipe:
            return layout._with_recipe_checked(table, leaks, suspects)
        if len(leaks) == portfolio.features.shape[1]:
            raise InputError(f"No feature is left. {_leak_notes(leaks, roles)[0]}")
        portfolio = replace(portfolio, features=portfolio.features.drop(columns=leaks))
        return replace(layout, portfolio=portfolio, notes=notes + _leak_notes(leaks, roles))

    def _with_recipe_checked(
        self, table: pd.DataFrame, leaks: list[str], check: "_LeakCheck"
    ) -> Self:
        """Hold a recipe's output to the rules of any other features. `leaks` are in its input."""
        learning = self.parts(self.final)[0]
        baked, roles = learning.features, self.roles
        uses = getattr(self.fold_features, "uses", lambda _: False)
        if hidden := [name for name in leaks if name not in baked and uses(name)]:
            raise InputError(
                f"The recipe uses {hidden[0]!r}, which gives {roles.target!r} away. Remove it in "
                "the recipe or, if it is known when a policy is priced, list it in `keep`."
            )
        own = replace(check, rows=learning.rows).among(baked)
        leaks = [name for name in baked if name in (*leaks, *own)]
        identifiers = [
            n
            for n in baked
            if n in table and n not in roles.withheld and n not in self.portfolio.features
        ]
        if len({*leaks, *identifiers}) == baked.shape[1]:
            raise InputError("No feature is left: the recipe gives only identifiers and leaks.")
        notes = self.notes + _leak_notes(leaks, roles)
        return replace(self, notes=notes, unfit=[*leaks, *identifiers])

    def with_test_rows(self) -> Self:
        """This layout, which must have some."""
        if not len(self.final[1]):
            raise InputError("The folds use every row, which leaves none to test on.")
        return self

    def parts(self, split: Split) -> tuple[Portfolio, Portfolio]:
        """The two sides of a split, with their features prepared on the first where asked."""
        first, second = map(self.portfolio.take, split)
        if self.fold_features is None:
            return first, second
        frames = map(as_table, self.fold_features(first.rows, second.rows))
        kept = (frame.drop(columns=list(self.unfit), errors="ignore") for frame in frames)
        features = [read_features(frame, self.roles.categorical) for frame in kept]
        features[0] = without_private_levels(features[0], first.group)[0]
        return replace(first, features=features[0]), replace(second, features=features[1])

    def identity(self) -> dict[str, Any]:
        """What must be equal for a stored study to be this one."""
        splits = hashlib.sha256()
        for split in (self.final, *self.folds):
            splits.update(split[0].tobytes() + b"/" + split[1].tobytes())
        prepared = self.parts(self.final)[0].fingerprint() if self.fold_features else None
        return {
            "roles": asdict(self.roles),
            "arguments": self.arguments,
            "family": asdict(self.family),
            "data": self.portfolio.fingerprint(),
            "splits": splits.hexdigest(),
            "prepared": prepared,
        }

    def describe(self) -> list[str]:
        """The rows, the family and the folds; how each column was read; and the notes."""
        learning, test = map(len, self.final)
        folds = f"{len(self.folds)} folds" if len(self.folds) > 1 else "one validation split"
        heading = (
            f"{self.roles.target}: {self.family.name} family; {self.portfolio.features.shape[1]} "
            f"features; {learning:,} learning rows in {folds}; {test:,} test rows."
        )
        roles = [
            f"  {name}: {role}" for role in SINGLE_ROLES if (name := getattr(self.roles, role))
        ]
        columns = [
            f"  {name}: {_reading(column)}" for name, column in self.portfolio.features.items()
        ]
        return [heading, *roles, *columns, *self.notes]


def _reading(column: pd.Series) -> str:
    if column.dtype == "category":
        levels = column.cat.categories
        return f"{len(levels):,} levels ({', '.join(levels[:4])}{', ...' * (len(levels) > 4)})"
    missing = f", {gaps:,} missing" if (gaps := column.isna().sum()) else ""
    return f"numbers from {column.min():.6g} to {column.max():.6g}{missing}"


def _family(
    target: pd.Series, portfolio: Portfolio, learning: Ints, name: str | None, tweedie_power: float
) -> Family:
    """The named family, or the one that the learning rows suggest. Every target must fit it."""
    exposure = None if portfolio.exposure is None else portfolio.exposure[learning]
    is_flag = pd.api.types.is_bool_dtype(target) or not pd.api.types.is_numeric_dtype(target)
    name = name or guess_family(portfolio.target[learning], exposure, is_flag=is_flag)
    family = Family.named(name, has_exposure=exposure is not None, tweedie_power=tweedie_power)
    family.check_target(portfolio, target)
    return family


def _with_annual_tariff(
    portfolio: Portfolio, table_rows: int, roles: Roles, family: Family
) -> Portfolio:
    if portfolio.baseline is None:
        return portfolio
    # Rows that were set aside get harmless values, so that errors count the table's rows.
    tariff, exposure = np.full(table_rows, 0.5), np.ones(table_rows)
    tariff[portfolio.rows] = portfolio.baseline
    if roles.baseline_is_amount:
        exposure[portfolio.rows] = portfolio.exposure
    column = pd.Series(tariff, name=roles.baseline)
    rates = annual_tariff(family, column, exposure if roles.baseline_is_amount else None)
    return replace(portfolio, baseline=rates[portfolio.rows])


@dataclass(frozen=True)
class _LeakCheck:
    """What a leak would give away, for each row of the user's table; and the rows to look at."""

    rows: Ints
    outcomes: list[Floats]
    exposure: Floats | None
    trusted: set[str]
    twins: bool

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        roles: Roles,
        portfolio: Portfolio,
        learning: Ints,
        family: Family,
        claims: Claims | None,
        *,
        twins: bool,
    ) -> Self:
        outcomes = [np.nan_to_num(as_numbers(table[n])) for n in (roles.target, roles.count) if n]
        outcomes += [claims.records(len(table))] if claims else []
        rows, exposure = portfolio.rows[learning], read_complete(table, roles.exposure)
        if family.exposure_is_claim_count and exposure is not None:
            # A severity model sets the claim-free policies aside, but only they can show a leak.
            rows, exposure = np.union1d(rows, np.flatnonzero(exposure == 0)), None
        return cls(rows, outcomes, exposure, roles.vouched, twins or family.link != "identity")

    def among(self, features: pd.DataFrame) -> list[str]:
        """The leaks among the features of `rows`."""
        suspects = features.drop(columns=list(self.trusted), errors="ignore")
        exposure = None if self.exposure is None else self.exposure[self.rows]
        outcomes = [outcome[self.rows] for outcome in self.outcomes]
        return leaking_columns(suspects, outcomes, exposure, twins=self.twins)


def _leak_notes(leaks: list[str], roles: Roles) -> list[str]:
    return [
        f"Left out {name!r}, which gives {roles.target!r} away. "
        "If it is known when a policy is priced, list it in `keep`."
        for name in leaks
    ]


def _check_groups(
    portfolio: Portfolio, roles: Roles, final: Split, folds: list[Split]
) -> list[str]:
    """Refuse the user's own splits where they divide a declared group; note it for a found one."""
    sources = {f"Fold {number}": fold for number, fold in enumerate(folds, 1)}
    if portfolio.time is None:
        sources = {
            "`test_column`" if roles.test_column else "The choice of test rows": final
        } | sources
    for source, split in sources.items():
        if divided := divided_groups(portfolio, split):
            finding = f"{source} puts rows of {divided:,} groups on both sides of a split."
            if roles.group:
                raise InputError(f"{finding} Split by group, or leave `group` out.")
            return [f"{finding} It is used as given, so gains may be overstated for new policies."]
    return []


def _drawn_folds(
    portfolio: Portfolio, folds: Any, test_share: float, seed: int
) -> tuple[Split, list[Split]]:
    learning, _ = final = learn_and_test(portfolio, test_share, seed)
    if folds is None:
        folds = 1 if len(learning) >= 200_000 else 3 if len(learning) >= 20_000 else 5
    require_count("folds", folds, 1)
    group = None if portfolio.group is None else portfolio.group[learning]
    drawn = k_folds(portfolio.target[learning], group, int(folds), seed + 1)
    return final, [(learning[train], learning[score]) for train, score in drawn]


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
        used[train] = used[score] = True
        splits.append((train, score))
    if not splits:
        raise InputError("`folds` is empty.")
    held = ~used if portfolio.is_test is None else portfolio.is_test
    if (held & used).any():
        raise InputError(
            f"The folds use {(held & used).sum():,} test rows, which must choose nothing."
        )
    return (np.flatnonzero(~held), np.flatnonzero(held)), splits
