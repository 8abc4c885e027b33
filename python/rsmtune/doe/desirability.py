"""The best compromise among several responses, by Derringer and Suich's desirability."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from rsmtune.doe.factors import Floats
from rsmtune.doe.surface import Surface
from rsmtune.errors import InputError


@dataclass(frozen=True)
class _Goal:
    """The responses at which desirability is 0, and the one at which it is 1."""

    worst: tuple[float, ...]
    best: float

    @classmethod
    def read(cls, given: Any, surface: Surface) -> Self:
        name, observed = surface.response, surface.ols.model.endog
        named = {"minimize": (observed.max(), observed.min())}
        named["maximize"] = named["minimize"][::-1]
        limits = pd.to_numeric(
            np.ravel(named.get(given, ()) if isinstance(given, str) else given), errors="coerce"
        )
        steps = np.diff(limits)
        if np.isfinite(limits).all() and len(limits) == 2 and steps.all():
            return cls((float(limits[0]),), float(limits[1]))
        if np.isfinite(limits).all() and len(limits) == 3 and (steps > 0).all():
            return cls((float(limits[0]), float(limits[2])), float(limits[1]))
        raise InputError(
            f"The goal for {name!r} must be 'minimize' or 'maximize' of a response that varies, "
            f"two different numbers (worst, best), or three rising ones (low, target, high), "
            f"not {given!r}."
        )

    def closeness(self, response: Floats) -> Floats:
        """The desirability, which goes on falling below zero so that a search can climb it."""
        sides = [(response - worst) / (self.best - worst) for worst in self.worst]
        return np.min(sides, axis=0).clip(max=1)


def best_compromise(
    surfaces: Sequence[Surface],
    goals: Mapping[str, Any],
    *,
    weights: Mapping[str, float] | None = None,
    reach: float = 1.0,
) -> pd.Series:
    """The point that serves several responses best, such as a loss and a training time.

    Each response's desirability runs in a straight line from 0 at its worst acceptable value to 1
    at its best. The point has the highest weighted geometric mean of them.

    Parameters
    ----------
    surfaces
        A fit for each response, in the same factors with the same coding.
    goals
        By response: ``"minimize"`` or ``"maximize"``, between its worst and its best run;
        ``(worst, best)``; or ``(low, target, high)``.
    weights
        By response, its importance. The default is 1.
    reach
        The half-width of the region, in coded units. It also ends where the runs do.

    Returns
    -------
    The coded factors and each ``<name>_natural``; each predicted response and its
    ``<response>_desirability``; and the overall ``desirability``.

    Examples
    --------
    >>> from rsmtune import central_composite, fit_surface
    >>> runs = central_composite(["x"]).eval("loss = (x - 1) ** 2").eval("time = 2 + x")
    >>> fits = [fit_surface(runs, response) for response in ("loss", "time")]
    >>> best = best_compromise(fits, {"loss": (4, 0), "time": (3, 1)})
    >>> round(float(best["x"]), 3)
    -0.155
    """
    fits, weights = _by_response(surfaces), weights or {}
    if set(goals) != set(fits) or set(weights) - set(fits):
        raise InputError(
            f"`goals` must name the responses {', '.join(fits)}; `weights` only those."
        )
    shares = pd.to_numeric([weights.get(name, 1.0) for name in fits], errors="coerce")
    if not (np.isfinite(shares) & (shares > 0)).all():
        raise InputError(f"`weights` must be positive numbers, not {weights!r}.")
    aims, first = {name: _Goal.read(goals[name], fit) for name, fit in fits.items()}, surfaces[0]

    def closeness(points: Floats) -> Floats:
        return np.array([aims[name].closeness(fit.quadratic(points)) for name, fit in fits.items()])

    def overall(points: Floats) -> Floats:
        each = closeness(points)
        mean = np.prod(each.clip(0) ** (shares / shares.sum())[:, None], axis=0)
        return mean + each.clip(max=0).sum(axis=0)

    low, high = first.region(reach)
    found = scipy.optimize.differential_evolution(
        lambda columns: -overall(columns.T),
        scipy.optimize.Bounds(low, high),
        strategy="rand1bin",
        tol=1e-12,
        seed=0,
        vectorized=True,
        updating="deferred",
        polish=False,
    )
    point = first.describe(found.x[None]).drop(columns="predicted")
    coded = point[first.factors].to_numpy(float)
    each = dict(zip(fits, closeness(coded)[:, 0], strict=True))
    if missed := [name for name, value in each.items() if value <= 0]:
        raise InputError(
            f"No point in the region meets every goal: the nearest misses that for {missed[0]!r}. "
            "Allow a worse value, or a wider `reach`."
        )
    for name, fit in fits.items():
        point[name], point[f"{name}_desirability"] = fit.quadratic(coded), each[name]
    return point.assign(desirability=overall(coded)).iloc[0]


def _by_response(surfaces: Sequence[Surface]) -> dict[str, Surface]:
    if not (surfaces and all(isinstance(each, Surface) for each in surfaces)):
        raise InputError("`surfaces` must be a list of fits from `fit_surface`.")
    fits, first = {each.response: each for each in surfaces}, surfaces[0]
    if len(fits) < len(surfaces):
        raise InputError("Two of the surfaces are fits of the same response.")
    if any((each.factors, each.space) != (first.factors, first.space) for each in surfaces):
        raise InputError("The surfaces must have the same factors, with the same coding.")
    return fits
