"""What a finished search says about its factors, read off the posterior of the surface."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from rsmtune.doe.effects import COLUMNS, level_contrasts
from rsmtune.doe.factors import Floats, Settings, Space
from rsmtune.doe.surface import Surface, fit_surface
from rsmtune.errors import InputError
from rsmtune.search.posterior import Posterior
from rsmtune.search.sensitivity import (
    changes,
    profile,
    sensitivity,
)
from rsmtune.search.strategy import Strategy
from rsmtune.search.surrogate import Observations, Prior, Surrogate

_SAVING = 0.15  # in the logarithm of the cost: a smaller one is not worth naming
_CERTAINTY = 0.8  # the chance with which a setting must be within the tolerance of the best
_DRAWS = 6000  # of each effect, from all surfaces together

#: A weighted sum of losses: for each, the coded values that differ from the centre, and its weight.
_Contrast = list[tuple[dict[int, float], float]]


@dataclass(frozen=True)
class Evidence:
    """The fields of a `Result` that come from the surface, and a quadratic for a reviewer."""

    effects: pd.DataFrame
    sensitivity: pd.DataFrame
    changes: pd.DataFrame
    region: pd.DataFrame
    cheapest: Settings
    leading: Surface | None


def gather_evidence(strategy: Strategy, best: Settings, tolerance: float) -> Evidence:
    """The evidence of a finished search. Failed runs have no loss, and so no part in it."""
    space, rng = strategy.space, strategy.rng()
    runs = [run for run in strategy.runs if run.ok]
    posterior = Posterior.of(Observations.of(space, *strategy.observed(runs)), rng)
    effects = strategy.effects()
    if effects is None:
        effects = posterior_effects(space, posterior, rng)
    rises = sensitivity(space, posterior, best, tolerance, rng)
    leading = _leading_surface(space, posterior, best, rises, [run.loss for run in runs])
    region, cheapest = _as_good(strategy, Posterior(posterior.surfaces[::6]), best, tolerance, rng)
    return Evidence(effects, rises, changes(space, posterior, best, rng), region, cheapest, leading)


def _as_good(
    strategy: Strategy,
    posterior: Posterior,
    best: Settings,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, Settings]:
    """How far each factor can move at no loss, and the cheapest setting that is as good."""
    space, runs = strategy.space, [run for run in strategy.runs if run.ok]
    centre = space.code(best)
    profiles = [profile(space, centre, j) for j in range(len(space))]
    nearby = centre + ~space.nominal * rng.normal(0, 0.3, (100, len(space)))
    nearby = space.settle(nearby.clip(np.minimum(centre, -1), np.maximum(centre, 1)))
    points = np.vstack([centre, *profiles, nearby, posterior.runs[-60:]])
    losses = posterior.losses(points, 200, rng)
    as_good = np.quantile(losses - losses[:, :1], _CERTAINTY, axis=0) <= tolerance
    as_good |= np.isclose(points, centre).all(axis=1)
    failed = strategy.observed(run for run in strategy.runs if not run.ok)[0]
    if len(failed):
        to_failure, to_success = (
            np.linalg.norm(points[:, None] - x, axis=2).min(axis=1)
            for x in (failed, posterior.runs)
        )
        as_good[1:] &= (to_success <= to_failure)[1:]

    rows: list[tuple[object, ...]] = []
    start = 1
    for j, ((name, factor), moved) in enumerate(zip(space.items(), profiles, strict=True)):
        good, start = as_good[start : start + len(moved)], start + len(moved)
        if factor.nominal:
            levels = [factor.decode(value) for value in moved[good, j]] or [best[name]]
            rows.append((name, best[name], None, None, ", ".join(map(str, levels))))
        else:
            # The unbroken stretch around the best.
            values, bad = moved[:, j], moved[~good, j]
            low, high = (
                bad[bad < centre[j]].max(initial=-np.inf),
                bad[bad > centre[j]].min(initial=np.inf),
            )
            stretch = np.r_[values[(values > low) & (values < high)], centre[j]]
            rows.append(
                (name, best[name], factor.decode(stretch.min()), factor.decode(stretch.max()), None)
            )
    region = pd.DataFrame(rows, columns=["factor", "best", "low", "high", "levels"], dtype=object)

    costs = np.array([run.outcome.cost or run.outcome.seconds for run in runs])
    price = np.zeros(len(points))
    # Times of a few milliseconds are mostly noise, and nothing worth saving.
    if costs.min() > 0 and np.median(costs) > 0.01:
        price = Surrogate.fit(
            Observations.of(space, posterior.runs, np.log(costs)), Prior()
        ).predict(points)[0]
    pick = int(np.argmin(np.where(as_good, price, np.inf))) if np.ptp(costs) else 0
    pick *= bool(price[0] - price[pick] > _SAVING)
    return region, space.decode(points[pick]) if pick else best


def _leading_surface(
    space: Space,
    posterior: Posterior,
    best: Settings,
    rises: pd.DataFrame,
    losses: list[float],
) -> Surface | None:
    """A textbook quadratic in the two ordered factors that matter most, for a reviewer to read.

    Each run's loss is first moved to where the other factors are at their best. Runs far above
    the rest are left out, since no quadratic follows a wall.
    """
    x, sizes = posterior.runs, rises.set_index("factor")["estimate"]
    centre, surfaces = space.code(best), posterior.surfaces[::12]
    ordered = [n for j, n in enumerate(space) if not space.nominal[j] and len(set(x[:, j])) > 2]
    names = sorted(ordered, key=lambda name: -sizes[name])[:2]
    columns = [space.names.index(name) for name in names]
    moved = np.tile(centre, (len(x), 1))
    moved[:, columns] = x[:, columns]
    shifts = [s.to_loss(s.predict(moved)[0]) - s.to_loss(s.predict(x)[0]) for s in surfaces]
    y = losses + np.mean(shifts, axis=0)
    lower, upper = np.quantile(losses, [0.25, 0.75])
    table = pd.DataFrame(x[:, columns], columns=names).assign(**{"(loss)": y})
    table = table[np.array(losses) <= upper + 3 * (upper - lower)]
    try:
        return fit_surface(table, "(loss)", names) if names and len(table) > 7 else None
    except InputError:
        return None


def posterior_effects(space: Space, posterior: Posterior, rng: np.random.Generator) -> pd.DataFrame:
    """Effects in loss units, with the other factors at their centre (if nominal, their default).

    A main effect is the loss at the high level less that at the low one; an interaction is half
    the change of one factor's effect from the other's low level to its high one. On a quadratic
    both equal the effects of a factorial design. The intervals hold for all main effects at once,
    and for all interactions at once.
    """
    main_effects: dict[str, _Contrast] = {}
    for j, (name, factor) in enumerate(space.items()):
        for term, low, high in level_contrasts(name, factor):
            # A conditional factor is judged where it matters.
            context = {
                space.names.index(parent): space[parent].code(next(iter(values)))
                for parent, values in space.conditions(name).items()
            }
            main_effects[term] = [({**context, j: high}, 1.0), ({**context, j: low}, -1.0)]
    plain = [
        j for j, name in enumerate(space) if space.level_counts[j] <= 2 and not space[name].when
    ]
    interactions = {
        f"{space.names[i]}:{space.names[j]}": [
            ({i: a, j: b}, a * b / 2) for a in (-1.0, 1.0) for b in (-1.0, 1.0)
        ]
        for i, j in combinations(plain, 2)
    }
    tables = []
    # The cautious surfaces add only to each factor's own effect.
    for family, surfaces in ((main_effects, posterior.cautious), (interactions, posterior)):
        if family:
            draws = _contrast_draws(space, surfaces, list(family.values()), rng)
            low, middle, high = _band(draws)
            values = (list(family), middle, draws.clip(low, high).std(axis=0), low, high)
            tables.append(pd.DataFrame(dict(zip(COLUMNS, values, strict=True))))
    return pd.concat(tables, ignore_index=True)


def _contrast_draws(
    space: Space, posterior: Posterior, contrasts: list[_Contrast], rng: np.random.Generator
) -> Floats:
    """Joint draws of some contrasts, with a column for each."""
    centre = np.where(space.nominal, space.code(space.default), 0.0)
    estimates = []
    # Thirty terms at a time keep the joint draws small; across them, draws share only
    # their hyperparameters, which errs toward a wider band.
    for start in range(0, len(contrasts), 30):
        chunk = contrasts[start : start + 30]
        moves = [move for term in chunk for move, _ in term]
        points = np.tile(centre, (len(moves), 1))
        for point, move in zip(points, moves, strict=True):
            point[list(move)] = list(move.values())
        signs = np.array([sign for term in chunk for _, sign in term])
        losses = posterior.losses(space.settle(points), _DRAWS // len(posterior.surfaces), rng)
        estimates.append(
            np.add.reduceat(losses * signs, np.cumsum([0, *map(len, chunk[:-1])]), axis=1)
        )
    return np.hstack(estimates)


def _band(draws: Floats) -> Floats:
    """Each column's lower end, median and upper end.

    The ends are those of the narrowest band of equal tails that holds 95% of the rows whole.
    """
    ordered = np.sort(draws, axis=0)
    tails = [
        np.minimum(np.searchsorted(known, own, "right"), len(own) - np.searchsorted(known, own))
        for known, own in zip(ordered.T, draws.T, strict=True)
    ]
    tail = min(np.quantile(np.min(tails, axis=0) - 1, 0.05) / len(draws), 0.025)
    return np.quantile(ordered, [tail, 0.5, 1 - tail], axis=0)
