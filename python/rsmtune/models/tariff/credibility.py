"""Learned credibility: a table's effect, averaged over how large and how smooth it may be.

The experience of each cell is taken as normal about its effect. Each shape and size then has a
marginal likelihood, and the estimate is the posterior mean over all of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from rsmtune.data.columns import Floats

#: The standard deviations on the link scale that an effect may have.
SIZES = np.geomspace(0.004, 8, 23)
# Levels may all vary alike, or some or a very few may stand out. For each case, the share of the
# levels whose size lies this many steps of `SIZES` from the factor's own.
_KINDS_OF_LEVELS = ({0: 1.0}, {-2: 0.92, 3: 0.08}, {-6: 0.985, 6: 0.015})


@dataclass(frozen=True)
class SizePrior:
    """How large an effect may be.

    Attributes
    ----------
    unit, typical
        What counts as one on the link scale, and the median size in that unit.
    shrinkage
        A multiplier of the learned credibility constant.
    """

    unit: float
    typical: float
    shrinkage: float

    @property
    def log_probabilities(self) -> Floats:
        """Those of `SIZES`, whose logarithm has a t distribution on four degrees of freedom."""
        log_density = -2.5 * np.log1p(np.log(SIZES / self.typical) ** 2 / 4)
        return log_density - _log_sum(log_density)


def _log_sum(logs: Floats) -> float:
    """SciPy's `logsumexp`, without the checks that on these small arrays take most of its time."""
    highest = logs.max()
    return float(highest + np.log(np.exp(logs - highest).sum()))


@dataclass(frozen=True)
class Estimate:
    """A table's effect if it has one, and the evidence that it has.

    Attributes
    ----------
    effect, variance
        The posterior mean and variance in each cell.
    evidence
        The log Bayes factor against no effect.
    freedom
        The effective number of parameters.
    """

    effect: Floats
    variance: Floats
    evidence: float
    freedom: float

    def credibility(self, precision: Floats) -> Floats:
        """The weight that each cell gives to its own experience, which has this precision."""
        return (self.variance * precision).clip(max=1)


class Credibility(ABC):
    """Estimates one table's effect."""

    def __init__(self, prior: SizePrior) -> None:
        self.variances, self.prior = (prior.unit * SIZES) ** 2, prior.log_probabilities
        self.shrinkage = max(prior.shrinkage, 1e-6)

    @abstractmethod
    def estimate(self, effect: Floats, pull: Floats, weight: Floats, dispersion: float) -> Estimate:
        """The estimate, from each cell's residual `pull` and information about its `effect`."""


class Shaped(Credibility):
    """For a table whose effect has one of several shapes."""

    def __init__(self, shapes: Sequence[Floats], prior: SizePrior) -> None:
        super().__init__(prior)
        self.shapes, self._log_priors = list[Floats](), list[float]()
        for shape in shapes:
            self.add(shape, -float(np.log(len(shapes))))

    def add(self, shape: Floats, log_prior: float) -> None:
        """Allow one more shape."""
        self.shapes.append(shape)
        self._log_priors.append(log_prior)
        self._weight = np.full(len(shape), -1.0)  # This calls for a new decomposition.

    def _decompose(self, weight: Floats) -> None:
        """Turn each shape into directions that these weights estimate independently.

        This takes most of the time, and slightly outdated weights lead to the same fit.
        """
        if (np.abs(weight - self._weight) <= 0.15 * weight + 1e-4 * weight.mean()).all():
            return
        self._weight, directions, information = weight, [], []
        for shape in self.shapes:
            centred = shape - weight @ shape / weight.sum()
            values, vectors = np.linalg.eigh(centred.T @ (centred * weight[:, None]))
            directions.append(centred @ vectors)
            information.append(values.clip(0))
        self._directions, self._information = np.hstack(directions), np.concatenate(information)
        self._shape_of = np.repeat(np.arange(len(self.shapes)), [len(each) for each in information])
        self._is_of_shape = self._shape_of == np.arange(len(self.shapes))[:, None]

    def estimate(self, effect: Floats, pull: Floats, weight: Floats, dispersion: float) -> Estimate:
        self._decompose(weight)
        information = self._information[:, None] / dispersion
        score = ((self._weight * effect + pull) @ self._directions / dispersion)[:, None]
        # A row a direction, and a column a size.
        signal = information * self.variances
        by_direction = score**2 * self.variances / (1 + signal) - np.log1p(signal)
        logs = self._is_of_shape @ by_direction / 2 + self.prior + np.c_[self._log_priors]
        evidence = _log_sum(logs)
        probability = np.exp(logs - evidence)
        self._mean_variances = probability @ self.variances
        spread = (probability[self._shape_of] * self.variances / (self.shrinkage + signal)).sum(1)
        return Estimate(
            effect=self._directions @ (spread * score[:, 0]),
            variance=self._directions**2 @ spread,
            evidence=evidence,
            freedom=float(spread @ information[:, 0]),
        )

    def learned_covariance(self) -> Floats:
        """The cells' prior covariance, as the last estimate weighed the shapes and sizes."""
        parts = zip(self._mean_variances, self.shapes, strict=True)
        return np.sum([variance * shape @ shape.T for variance, shape in parts], axis=0)


class Independent(Credibility):
    """For many levels without an order. Either all vary alike, or a few stand out from the rest.

    Experience that `is_skewed`, as claims are, is weighed as counts with a Gamma prior. Taken as
    normal, three claims in a thin level would seem far more telling than they are.
    """

    def __init__(self, prior: SizePrior, *, is_skewed: bool) -> None:
        super().__init__(prior)
        self._is_skewed = is_skewed
        steps = np.arange(len(SIZES))
        apart = steps[:, None] - steps
        # For each hypothesis, a column with the share of the levels that has each size.
        kinds = [
            sum(share * (apart == offset) for offset, share in kind.items()) + 1e-9
            for kind in _KINDS_OF_LEVELS
        ]
        self._mixtures = np.hstack([kind / np.sum(kind, axis=0) for kind in kinds])
        self._credibility: Floats | float = 0.0

    def estimate(self, effect: Floats, pull: Floats, weight: Floats, dispersion: float) -> Estimate:
        total, precision = (weight * effect + pull) / dispersion, weight / dispersion
        # The mean toward which levels shrink, to which a level adds less the more credible it is.
        doubt = np.clip(1 - self._credibility, 1e-9, 1)
        mean = float(np.sum(total * doubt) / np.sum(precision * doubt))
        score = total - mean * precision
        # A row a level, and a column a size.
        signal = precision[:, None] * self.variances
        if self._is_skewed:
            actual = (precision + pull / dispersion).clip(0)
            by_level, of_flat_rate = self._as_counts(actual, precision * np.exp(mean - effect))
        else:
            by_level = (score[:, None] ** 2 * self.variances / (1 + signal) - np.log1p(signal)) / 2
            of_flat_rate = score.sum() ** 2 / precision.sum() / 2
        highest = by_level.max(axis=1, keepdims=True)
        likelihood = np.exp((by_level - highest).clip(-300))
        mixed = likelihood @ self._mixtures
        logs = np.log(mixed).sum(axis=0) + highest.sum() - of_flat_rate
        logs += np.tile(self.prior, len(_KINDS_OF_LEVELS)) - np.log(len(_KINDS_OF_LEVELS))
        evidence = _log_sum(logs)
        by_size = likelihood * ((np.exp(logs - evidence) / mixed) @ self._mixtures.T)
        variance = (by_size * self.variances / (self.shrinkage + signal)).sum(axis=1)
        estimate = Estimate(
            mean + variance * score, variance, evidence, float(variance @ precision)
        )
        self._credibility = estimate.credibility(precision)
        return estimate

    def _as_counts(self, actual: Floats, expected: Floats) -> tuple[Floats, float]:
        """The log likelihood ratios of each level and size, and of the best flat rate."""
        rate = 1 / self.variances
        shape = rate + 0.5  # With this, the logarithm has nearly the mean 0 and the variance given.
        by_level = -shape * np.log1p(expected[:, None] / rate) + expected[:, None]
        rows = np.flatnonzero(actual > 1e-9 * expected)
        claims = actual[rows, None]
        by_level[rows] += special.gammaln(claims + shape) - special.gammaln(shape)
        by_level[rows] -= claims * np.log(expected[rows, None] + rate)
        return by_level, float(special.kl_div(actual.sum(), expected.sum()))
