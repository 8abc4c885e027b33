"""Test rows, folds and early-stopping rows: stratified, and keeping each group whole."""

from dataclasses import replace

import numpy as np

from rsmtune.data.columns import Flags, Floats, Ints
from rsmtune.data.portfolio import Portfolio
from rsmtune.errors import InputError

Split = tuple[Ints, Ints]


def _dealing_order(target: Floats, group: Ints | None, seed: int) -> tuple[Ints, int]:
    """Each row's unit's place when units are sorted by stratum and shuffled within it.

    Dealing units out in this order gives every part its share of each stratum. Strata are
    the target's quartiles among units with claims, and the units without.
    """
    unit = np.arange(len(target)) if group is None else np.unique(group, return_inverse=True)[1]
    totals = np.bincount(unit, target)
    nonzero = totals[totals != 0]
    edges = np.quantile(nonzero, [0.25, 0.5, 0.75]) if len(nonzero) else nonzero
    strata = np.where(totals == 0, -1, np.searchsorted(edges, totals))
    order = np.lexsort((np.random.default_rng(seed).random(len(totals)), strata))
    place = np.empty(len(order), dtype=np.int64)
    place[order] = np.arange(len(order))
    return place[unit], len(order)


def _parts(held: Flags) -> Split:
    return np.flatnonzero(~held), np.flatnonzero(held)


def holdout(target: Floats, group: Ints | None, share: float, seed: int) -> Split:
    """Positions of the rows kept, and of the `share` held out."""
    place, units = _dealing_order(target, group, seed)
    if units < 2:
        raise InputError("At least two rows or groups are needed to hold some out.")
    count = int(np.clip(round(share * units), 1, units - 1))
    return _parts((place + 1) * count // units > place * count // units)


def k_folds(target: Floats, group: Ints | None, folds: int, seed: int) -> list[Split]:
    """Training and scoring positions of each fold; one fold means a 20% holdout."""
    if folds == 1:
        return [holdout(target, group, 0.2, seed)]
    place, units = _dealing_order(target, group, seed)
    if units < 2 * folds:
        what = "rows" if group is None else "groups"
        raise InputError(f"`folds` is {folds}, but there are only {units} {what} to learn from.")
    return [_parts(place % folds == fold) for fold in range(folds)]


def learn_and_test(portfolio: Portfolio, share: float, seed: int) -> Split:
    """Hold out the marked rows, else the latest period, else a stratified share."""
    if portfolio.is_test is not None:
        held = portfolio.is_test
        if held.all() or not held.any():
            raise InputError("`test_column` must mark some rows as test rows, but not all.")
        return _parts(held)
    if portfolio.time is not None:
        periods, counts = np.unique(portfolio.time, return_counts=True)
        if len(periods) < 2:
            raise InputError("`time` needs at least two periods, to test on the latest.")
        # Years give the last year; dates give the last days that come nearest to the share.
        later = 1 - np.cumsum(counts)[:-1] / counts.sum()
        first = len(periods) - 1 if later[-1] >= share / 4 else np.abs(later - share).argmin() + 1
        return _parts(portfolio.time >= periods[first])
    return holdout(portfolio.target, portfolio.group, share, seed)


def learn_and_test_as_severity(
    portfolio: Portfolio, cost: Floats, share: float, seed: int
) -> Split:
    """Split the rows that have a `cost` as a study of them alone does, and the others to match."""
    paid = np.flatnonzero(cost > 0)
    if portfolio.is_test is not None or len(paid) < 2:
        return learn_and_test(portfolio, share, seed)
    claims = replace(portfolio.without_features(), target=cost).take(paid)
    tested = paid[learn_and_test(claims, share, seed)[1]]
    if portfolio.time is not None:
        return _parts(portfolio.time >= portfolio.time[tested].min())
    unit = np.arange(len(portfolio)) if portfolio.group is None else portfolio.group
    held, free = np.isin(unit, unit[tested]), np.flatnonzero(~np.isin(unit, unit[paid]))
    if len(np.unique(unit[free])) > 1:
        held[free[holdout(cost[free], unit[free], share, seed)[1]]] = True
    return _parts(held)


def divided_groups(portfolio: Portfolio, split: Split) -> int:
    """How many groups have rows on both sides of a split."""
    if portfolio.group is None:
        return 0
    return len(np.intersect1d(portfolio.group[split[0]], portfolio.group[split[1]]))
