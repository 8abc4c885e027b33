"""Which factors matter at the best setting, and which changes from the default made the gain."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from rsmtune.doe.factors import Choice, Floats, Settings, Space
from rsmtune.search.posterior import Posterior
from rsmtune.search.surrogate import Surrogate

SENSITIVITY_COLUMNS = ["factor", "estimate", "conf_low", "conf_high", "matters"]
CHANGE_COLUMNS = ["factor", "gain", "conf_low", "conf_high"]
_DRAWS = 50
# A rise of this many standard deviations needs no further run to show it.
_CLEAR = 4.0


def profile(space: Space, centre: Floats, j: int) -> Floats:
    """A coded setting with its factor `j` moved across its range."""
    factor = space[space.names[j]]
    grid = np.linspace(-1, 1, len(factor.levels) if isinstance(factor, Choice) else 17)
    values = np.unique(np.r_[factor.settle(grid), centre[j]])
    points = np.tile(centre, (len(values), 1))
    points[:, j] = values
    return points if space.active(centre)[j] else points[values == centre[j]]


def probes(model: Surrogate, centre: Floats) -> list[Floats]:
    """Runs that would settle whether a factor matters, the most telling first.

    Each moves one factor from `centre` to where the loss may rise most. A search does not go
    there by itself, since it expects nothing to gain.
    """
    space, found = model.data.space, []
    for j in range(len(space)):
        points = space.settle(np.vstack([centre, profile(space, centre, j)]))
        mean, covariance = model.joint(points)
        variance = np.diag(covariance) + covariance[0, 0] - 2 * covariance[0]
        rise, spread = mean - mean[0], np.sqrt(variance.clip(min=1e-12))
        worst = int(np.argmax(rise + spread))
        has_run = np.isclose(model.data.x, points[worst]).all(axis=1).any()
        if (rise / spread).max() < _CLEAR and points[worst, j] != centre[j] and not has_run:
            found.append((round(rise[worst] + spread[worst], 9), points[worst]))
    return [point for _, point in sorted(found, key=lambda probe: -probe[0])]


def sensitivity(
    space: Space, posterior: Posterior, best: Settings, tolerance: float, rng: np.random.Generator
) -> pd.DataFrame:
    """For each factor, the most that the loss rises as it alone moves across its range.

    A factor matters if the interval lies above zero, and the estimate above the `tolerance`.
    """
    centre, rows = space.code(best), []
    for j, name in enumerate(space):
        points = space.settle(np.vstack([centre, profile(space, centre, j)]))
        estimate, low, high = _interval(posterior, points, _greatest_rise, rng)
        rows.append((name, estimate, low, high, low > 0 and estimate > tolerance))
    return pd.DataFrame(rows, columns=SENSITIVITY_COLUMNS)


def changes(
    space: Space, posterior: Posterior, best: Settings, rng: np.random.Generator
) -> pd.DataFrame:
    """Each changed factor's share of the gain of `best` over the default, the largest first.

    A share is the mean of two gains: of making that change first, and of making it last. On a
    quadratic surface these are Shapley values, and add up to the whole gain.
    """
    start, end, rows = space.code(space.default), space.code(best), []
    for j in np.flatnonzero(start != end):
        is_own = np.arange(len(space)) == j
        points = [start, np.where(is_own, end, start), np.where(is_own, start, end), end]
        share = _interval(posterior, space.settle(np.array(points)), _mean_gain, rng)
        rows.append((space.names[j], *share))
    table = pd.DataFrame(rows, columns=CHANGE_COLUMNS)
    return table.sort_values("gain", ascending=False, kind="stable", ignore_index=True)


def _greatest_rise(losses: Floats) -> Floats:
    """In each draw, how far the highest loss lies above that of the first point."""
    return np.asarray(losses.max(axis=1) - losses[:, 0])


def _mean_gain(losses: Floats) -> Floats:
    """In each draw, the mean fall from the first point to the second and the third to the last."""
    return (losses[:, 0] - losses[:, 1] + losses[:, 2] - losses[:, 3]) / 2


def _interval(
    posterior: Posterior,
    points: Floats,
    measure: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> tuple[float, float, float]:
    """The median of a measure of the losses at some points, and the ends of its 95% interval.

    The interval covers the central 95% both of the posterior and of its cautious form.
    """
    usual, cautious = (
        measure(each.losses(points, _DRAWS, rng)) for each in (posterior, posterior.cautious)
    )
    ends = np.array([np.quantile(draws, [0.025, 0.975]) for draws in (usual, cautious)])
    return float(np.median(usual)), float(ends.min()), float(ends.max())
