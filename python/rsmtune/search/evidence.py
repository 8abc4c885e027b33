"""What a finished search says about its factors, read off the posterior of the surface.

A posterior does not depend on why each run was chosen, so adaptive sampling does not bias it,
as long as the prior allows for the true surface. Hyperparameters are therefore drawn, from
priors wider than those that steer the search, and not fixed at their mode.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from rsmtune.doe.effects import COLUMNS, level_contrasts
from rsmtune.doe.factors import Choice, Floats, Settings, Space
from rsmtune.doe.surface import Surface, fit_surface
from rsmtune.errors import InputError
from rsmtune.search.strategy import Strategy
from rsmtune.search.surrogate import Observations, Prior, Surrogate, sample_surrogates

_PRIOR = Prior(
    linear=(2.0, 2.0),
    square=(2.5, 2.0),
    interaction=(1.5, 2.5),
    curve=(-3.0, 3.0),
    remainder=(-3.0, 3.0),
    noise=(-3.0, 3.0),
    shift=(3.0, 2.5),
    relevance=(0.0, 1.2),
)
_SURFACES, _DRAWS = 30, 200
_SAVING = 0.15  # in the logarithm of the cost: a smaller one is not worth naming
_CERTAINTY = 0.8  # the chance with which a setting must be within the tolerance of the best


@dataclass(frozen=True)
class Evidence:
    """Effects; how far each factor can move at no loss; the cheapest such setting; a surface."""

    effects: pd.DataFrame
    region: pd.DataFrame
    cheapest: Settings
    leading: Surface | None


def gather_evidence(strategy: Strategy, best: Settings, tolerance: float) -> Evidence:
    """The evidence of a finished search. Failed runs have no loss, and so no part in it."""
    space, rng = strategy.space, strategy.rng()
    runs = [run for run in strategy.runs if run.ok]
    surfaces = sample_surrogates(
        Observations.of(space, *strategy.observed(runs)), _PRIOR, _SURFACES, rng
    )
    effects = strategy.effects()
    if effects is None:
        effects = posterior_effects(space, surfaces, rng)

    centre = space.code(best)
    leading = _leading_surface(space, surfaces[::6], centre, effects, [run.loss for run in runs])
    profiles = [_profile(space, centre, j) for j in range(len(space))]
    nearby = centre + ~space.nominal * rng.normal(0, 0.3, (100, len(space)))
    points = np.vstack(
        [centre, *profiles, space.settle(nearby.clip(-1, 1)), surfaces[0].data.x[-60:]]
    )
    losses = np.vstack([surface.draw_losses(points, _DRAWS, rng) for surface in surfaces[::3]])
    as_good = np.quantile(losses - losses[:, :1], _CERTAINTY, axis=0) <= tolerance
    as_good |= np.isclose(points, centre).all(axis=1)
    failed = strategy.observed(run for run in strategy.runs if not run.ok)[0]
    if len(failed):
        to_failure, to_success = (
            np.linalg.norm(points[:, None] - x, axis=2).min(axis=1)
            for x in (failed, surfaces[0].data.x)
        )
        as_good[1:] &= (to_success <= to_failure)[1:]

    rows: list[tuple[object, ...]] = []
    start = 1
    for j, ((name, factor), profile) in enumerate(zip(space.items(), profiles, strict=True)):
        good, start = as_good[start : start + len(profile)], start + len(profile)
        if factor.nominal:
            levels = [factor.decode(value) for value in profile[good, j]] or [best[name]]
            rows.append((name, best[name], None, None, ", ".join(map(str, levels))))
        else:
            # The unbroken stretch around the best.
            values, bad = profile[:, j], profile[~good, j]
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
            Observations.of(space, surfaces[0].data.x, np.log(costs)), Prior()
        ).predict(points)[0]
    pick = int(np.argmin(np.where(as_good, price, np.inf))) if np.ptp(costs) else 0
    pick *= bool(price[0] - price[pick] > _SAVING)
    return Evidence(effects, region, space.decode(points[pick]) if pick else best, leading)


def _leading_surface(
    space: Space,
    surfaces: list[Surrogate],
    centre: Floats,
    effects: pd.DataFrame,
    losses: list[float],
) -> Surface | None:
    """A textbook quadratic in the two ordered factors of largest effect, for a reviewer to read.

    Each run's loss is first moved to where the other factors are at their best. Runs far above
    the rest are left out, since no quadratic follows a wall.
    """
    x, sizes = surfaces[0].data.x, effects.set_index("term")["estimate"].abs()
    ordered = [n for j, n in enumerate(space) if not space.nominal[j] and len(set(x[:, j])) > 2]
    names = sorted(ordered, key=lambda name: -sizes.get(name, 0))[:2]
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


def _profile(space: Space, centre: Floats, j: int) -> Floats:
    """The best setting with one factor moved across its range."""
    factor = space[space.names[j]]
    grid = np.linspace(-1, 1, len(factor.levels) if isinstance(factor, Choice) else 17)
    values = np.unique(np.r_[factor.settle(grid), centre[j]])
    points = np.tile(centre, (len(values), 1))
    points[:, j] = values
    return points if space.active(centre)[j] else points[values == centre[j]]


def posterior_effects(
    space: Space, surfaces: list[Surrogate], rng: np.random.Generator
) -> pd.DataFrame:
    """Effects in loss units, with the other factors at their centre (if nominal, their default).

    A main effect is the loss at the high level less that at the low one; an interaction is half
    the change of one factor's effect from the other's low level to its high one. On a quadratic
    both equal the effects of a factorial design. Intervals hold for all effects at once.
    """
    centre = np.where(space.nominal, space.code(space.default), 0.0)
    contrasts: dict[str, list[tuple[dict[int, float], float]]] = {}
    for j, (name, factor) in enumerate(space.items()):
        for term, low, high in level_contrasts(name, factor):
            # A conditional factor is judged where it matters.
            context = {
                space.names.index(parent): space[parent].code(next(iter(values)))
                for parent, values in space.conditions(name).items()
            }
            contrasts[term] = [({**context, j: high}, 1.0), ({**context, j: low}, -1.0)]
    plain = [
        j for j, name in enumerate(space) if space.level_counts[j] <= 2 and not space[name].when
    ]
    for i, j in combinations(plain, 2):
        corners = [({i: a, j: b}, a * b / 2) for a in (-1.0, 1.0) for b in (-1.0, 1.0)]
        contrasts[f"{space.names[i]}:{space.names[j]}"] = corners
    estimates = []
    # Thirty terms at a time keep the joint draws small; across them, draws share only
    # their hyperparameters, which errs toward a wider band.
    terms = list(contrasts.values())
    for start in range(0, len(terms), 30):
        chunk = terms[start : start + 30]
        changes = [change for term in chunk for change, _ in term]
        points = np.tile(centre, (len(changes), 1))
        for point, change in zip(points, changes, strict=True):
            point[list(change)] = list(change.values())
        signs = np.array([sign for term in chunk for _, sign in term])
        losses = np.vstack([s.draw_losses(space.settle(points), _DRAWS, rng) for s in surfaces])
        estimates.append(
            np.add.reduceat(losses * signs, np.cumsum([0, *map(len, chunk[:-1])]), axis=1)
        )
    draws = np.hstack(estimates)
    # The narrowest band of equal tails that holds 95% of the draws whole.
    ranks = draws.argsort(axis=0).argsort(axis=0) / len(draws)
    tail = np.quantile(np.minimum(ranks, 1 - ranks).min(axis=1), 0.05)
    low, lower, middle, upper, high = np.quantile(
        draws, [tail, 0.1587, 0.5, 0.8413, 1 - tail], axis=0
    )
    return pd.DataFrame(
        dict(zip(COLUMNS, (list(contrasts), middle, (upper - lower) / 2, low, high), strict=True))
    )
