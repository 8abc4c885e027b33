"""The surface that steers the default strategy: a shrunken quadratic with a smooth remainder.

It is one Gaussian process, whose covariance is the sum of five parts: linear terms, squares,
two-factor interactions, a smooth curve in each factor, and a smooth joint remainder. Each factor
has one relevance, shared by all five, so an interaction is large only where both its factors
matter (effect heredity). The response is a shifted logarithm of the loss, whose shift, like all
else, is chosen by the posterior: it straightens a steep valley and tames a diverged run.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy import linalg

from rsmtune.doe.factors import Floats, Space


class Prior(NamedTuple):
    """Normal priors, as (mean, standard deviation), on the logarithms of the hyperparameters."""

    linear: tuple[float, float] = (-0.7, 1.5)
    square: tuple[float, float] = (0.0, 1.5)
    interaction: tuple[float, float] = (-1.0, 1.5)
    curve: tuple[float, float] = (-1.0, 1.5)
    remainder: tuple[float, float] = (-0.7, 1.5)
    roughness: tuple[float, float] = (0.7, 1.0)
    noise: tuple[float, float] = (-4.0, 2.5)
    shift: tuple[float, float] = (0.5, 0.7)
    relevance: tuple[float, float] = (0.0, 1.0)


_CAP = 1000.0  # losses are capped this many typical excesses above the best
_CURVE_LENGTH = 1.0
_JITTER = 1e-8
# The variance of a slope that is all but unshrunken, as a multiple of the response's own.
_FREE_SLOPE = 10.0
#: The factors' relevances come last among the hyperparameters.
FIRST_RELEVANCE = len(Prior._fields) - 1


def _matern(squared: Floats) -> tuple[Floats, Floats]:
    """The Matérn 5/2 correlation at squared distances, and its derivative in them."""
    r = np.sqrt(5 * squared)
    decay = np.exp(-r)
    return (1 + r + r * r / 3) * decay, -5 / 6 * (1 + r) * decay


class _Pairs(NamedTuple):
    """For each factor, how alike two sets of points are in it."""

    linear: Floats
    square: Floats
    curve: Floats
    distance: Floats

    @classmethod
    def of(cls, space: Space, a: Floats, b: Floats) -> "_Pairs":
        """Compare points `a` and `b`, which broadcast, with factors along the first axis."""
        linear, square, distance = a * b, (a * a - 0.5) * (b * b - 0.5), (a - b) ** 2
        for j, count in enumerate(space.level_counts):
            if count:
                differ = distance[j] > 1e-9
                linear[j], square[j], distance[j] = 1 - 1 / count - differ, 0.0, 2.0 * differ
        return cls(linear, square, _matern(distance / _CURVE_LENGTH**2)[0], distance)


def _weighted_sum(weights: Floats, by_factor: Floats) -> Floats:
    """The sum along the first axis. On arrays this small, `tensordot` takes three times as long."""
    return (weights @ by_factor.reshape(len(weights), -1)).reshape(by_factor.shape[1:])


def _parts(pairs: _Pairs, theta: Floats) -> tuple[list[Floats], Floats, Floats]:
    """The five unscaled parts of the covariance, the joint distance and its Matérn slope."""
    weights = np.exp(theta[FIRST_RELEVANCE:]) / len(theta[FIRST_RELEVANCE:])
    linear, square, curve, distance = (_weighted_sum(weights, each) for each in pairs)
    interaction = linear * linear - _weighted_sum(weights**2, pairs.linear**2)
    remainder, slope = _matern(np.exp(theta[5]) * distance)
    return [linear, square, interaction, curve, remainder], distance, slope


def _covariance(parts: list[Floats], theta: Floats) -> Floats:
    scales = np.exp(theta[:5])
    # The squares are centred on the whole region, so large ones need a large constant too.
    return 1.0 + scales[1] + sum(s * part for s, part in zip(scales, parts, strict=True))


@dataclass(frozen=True)
class Observations:
    """Coded runs, and their excess over the lowest loss in units of a typical excess."""

    space: Space
    x: Floats
    excess: Floats
    lowest: float
    unit: float
    #: The prior mean rises by this many standard deviations from the centre to a corner.
    bowl: float = 2.0

    @classmethod
    def of(cls, space: Space, x: Floats, loss: Floats) -> Self:
        """A failed run (NaN) counts as the worst one, so that the search leaves its region."""
        lowest = float(np.nanmin(loss))
        excess = loss - lowest
        # The first runs span the region; later ones crowd the optimum and would shrink the unit.
        typical = excess[excess > 0][: 2 * len(space) + 4]
        unit = float(np.median(typical)) if len(typical) else 0.0
        excess = np.minimum(excess / (unit or 1.0), _CAP)
        excess = np.where(np.isnan(excess), max(np.nanmax(excess), 1.0), excess)
        # Rounding makes the search take the same path at any scale of loss.
        return cls(space, x, excess.round(7), lowest, unit)

    @cached_property
    def pairs(self) -> _Pairs:
        """The runs compared with one another."""
        return _Pairs.of(self.space, self.x.T[:, :, None], self.x.T[:, None, :])

    def trend(self, x: Floats) -> Floats:
        """The prior mean: a shallow bowl, since ranges are drawn around plausible settings."""
        squares = np.minimum(x * x, 1) * ~self.space.nominal
        return np.asarray(self.bowl * (squares - 0.5).mean(axis=1))

    def warp(self, log_shift: float) -> tuple[Floats, float, float, float]:
        """The standardised response less the trend; its mean, spread and log Jacobian."""
        logs = np.log(self.excess + np.exp(log_shift))
        mean, spread = float(logs.mean()), float(logs.std()) or 1.0
        jacobian = -float(logs.sum() + len(logs) * np.log(spread))
        return (logs - mean) / spread - self.trend(self.x), mean, spread, jacobian


class Surrogate:
    """The posterior of the surface at given hyperparameters `theta`, in the order of `Prior`."""

    def __init__(self, data: Observations, theta: Floats) -> None:
        self.data, self.theta = data, theta
        self._parts, self._distance, self._slope = _parts(data.pairs, theta)
        self.noise = float(np.exp(theta[6])) + _JITTER
        covariance = _covariance(self._parts, theta) + self._added(data.pairs)
        covariance[np.diag_indices_from(covariance)] += self.noise + 1e-11 * covariance.max()
        self._root = linalg.cholesky(covariance, lower=True, check_finite=False)
        z, self._mean, self._spread, jacobian = data.warp(theta[7])
        self._alpha = linalg.cho_solve((self._root, True), z, check_finite=False)
        self.misfit = float(z @ self._alpha / 2 + np.log(np.diag(self._root)).sum() - jacobian)

    @classmethod
    def fit(cls, data: Observations, prior: Prior, start: Floats | None = None) -> Self:
        """The most probable hyperparameters, sought from the prior mean and from `start`."""
        mean, spread = prior_moments(prior, len(data.space))

        def objective(u: Floats) -> tuple[float, Floats]:
            model = cls(data, mean + spread * u)
            return model.misfit + float(u @ u) / 2, model._gradient() * spread + u

        starts = [np.zeros(len(mean))]
        if start is not None and data.unit:
            # With many runs the mode moves little, and one start is enough.
            starts = [(start - mean) / (spread + 1e-12)] + starts * (len(data.x) < 60)
        options = {"maxiter": 40, "ftol": 1e-5}
        bounds = scipy.optimize.Bounds(-7, 5)
        found = [
            scipy.optimize.minimize(
                objective, u, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )
            for u in starts
        ]
        return cls(data, mean + spread * min(found, key=lambda result: result.fun).x)

    def _gradient(self) -> Floats:
        """The derivative of `misfit` in `theta`."""
        pairs, theta = self.data.pairs, self.theta
        inverse = linalg.cho_solve((self._root, True), np.eye(len(self._alpha)), check_finite=False)
        g = (inverse - np.outer(self._alpha, self._alpha)) / 2
        scales, weights = (
            np.exp(theta[:5]),
            np.exp(theta[FIRST_RELEVANCE:]) / len(theta[FIRST_RELEVANCE:]),
        )
        stretch = g * self._slope * scales[4] * np.exp(theta[5])
        relevance = (
            np.tensordot(pairs.linear, g * (scales[0] + 2 * scales[2] * self._parts[0]))
            - 2 * scales[2] * weights * np.tensordot(pairs.linear**2, g)
            + scales[1] * np.tensordot(pairs.square, g)
            + scales[3] * np.tensordot(pairs.curve, g)
            + np.tensordot(pairs.distance, stretch)
        )
        sizes = np.array([np.vdot(g, part) for part in self._parts])
        sizes[1] += g.sum()
        up, down = self.data.warp(theta[7] + 1e-4), self.data.warp(theta[7] - 1e-4)
        shift = (self._alpha @ (up[0] - down[0]) - up[3] + down[3]) / 2e-4
        others = [np.vdot(stretch, self._distance), np.exp(theta[6]) * np.trace(g), shift]
        return np.r_[scales * sizes, others, weights * relevance]

    def _between(self, a: Floats, b: Floats) -> Floats:
        pairs = _Pairs.of(self.data.space, a, b)
        return _covariance(_parts(pairs, self.theta)[0], self.theta) + self._added(pairs)

    def _added(self, _pairs: _Pairs) -> Floats | float:
        """The part of the covariance that no hyperparameter scales."""
        return 0.0

    @property
    def has_effect(self) -> np.ndarray:
        """For each factor, whether the surface can change with it."""
        return np.isfinite(self.theta[FIRST_RELEVANCE:])

    def _cross(self, a: Floats, b: Floats) -> Floats:
        """The prior covariance of two sets of points, in pieces that stay in the cache."""
        pieces = np.array_split(b, min(len(b), 1 + len(b) * a.size // 15_000))
        return np.hstack([self._between(a.T[:, :, None], each.T[:, None, :]) for each in pieces])

    def _project(self, x: Floats) -> tuple[Floats, Floats]:
        """The posterior mean, and the whitened covariance with the runs."""
        cross = self._cross(self.data.x, x)
        whitened = linalg.solve_triangular(self._root, cross, lower=True, check_finite=False)
        return self.data.trend(x) + self._alpha @ cross, whitened

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean and standard deviation of the surface at coded points, on the warped scale."""
        mean, whitened = self._project(x)
        variance = self._between(x.T, x.T) - (whitened**2).sum(axis=0)
        return mean, np.sqrt(variance.clip(min=1e-14))

    def joint(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean and covariance of the surface at coded points, on the warped scale."""
        mean, whitened = self._project(x)
        return mean, self._cross(x, x) - whitened.T @ whitened

    def to_loss(self, z: Floats) -> Floats:
        """Values on the warped scale as losses."""
        logs = np.minimum(self._mean + self._spread * z, 50)
        return self.data.lowest + self.data.unit * (np.exp(logs) - np.exp(self.theta[7]))

    def draw_losses(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Joint posterior draws of the true loss at coded points, a row a draw."""
        mean, covariance = self.joint(x)
        values, vectors = np.linalg.eigh(covariance)
        root = vectors * np.sqrt(values.clip(min=0)) @ vectors.T
        return self.to_loss(mean + rng.standard_normal((count, len(x))) @ root)


class CautiousSurrogate(Surrogate):
    """A surface in which each factor also has a free slope and a curve of its own.

    Hyperparameters that suit the runs take a weak factor for an idle one, and expect no wall
    where no run has gone. That is a good guess, but it gives intervals that are too narrow.
    """

    def _added(self, pairs: _Pairs) -> Floats | float:
        return np.asarray(_FREE_SLOPE * pairs.linear.sum(axis=0) + pairs.curve.sum(axis=0))

    @property
    def has_effect(self) -> np.ndarray:
        return np.ones(len(self.data.space), dtype=bool)


def prior_moments(prior: Prior, factors: int) -> tuple[Floats, Floats]:
    """The prior means and standard deviations of all hyperparameters."""
    mean, spread = np.array([*prior[:-1], *[prior.relevance] * factors]).T
    return mean, spread
