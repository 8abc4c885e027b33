"""Surfaces drawn from the posterior, in which a factor may have no effect at all.

A posterior does not depend on why each run was chosen, so adaptive sampling does not bias it,
as long as the prior allows for the true surface. The hyperparameters are therefore drawn, from
priors wider than those that steer the search, and not fixed at their mode. Each factor is in or
out of the surface with even prior odds, which lets an effect be exactly zero.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rsmtune.doe.factors import Floats
from rsmtune.search.surrogate import (
    FIRST_RELEVANCE,
    CautiousSurrogate,
    Observations,
    Prior,
    Surrogate,
    prior_moments,
)

_PRIOR = Prior(
    linear=(1.5, 2.0),
    square=(2.0, 2.0),
    interaction=(1.0, 2.5),
    curve=(-3.0, 3.0),
    remainder=(-3.0, 3.0),
    noise=(-3.0, 3.0),
    shift=(3.0, 2.5),
    relevance=(0.0, 1.5),
)
_SURFACES, _WARM_UP_STEPS = 60, 10


@dataclass(frozen=True)
class Posterior:
    """Surfaces through the same runs, each at one draw of the hyperparameters."""

    surfaces: list[Surrogate]

    @classmethod
    def of(cls, data: Observations, rng: np.random.Generator) -> Self:
        """Draw the surfaces by a Markov chain that starts at the most probable one."""
        current = Surrogate.fit(replace(data, bowl=0.0), _PRIOR)
        # The chain moves freely on few runs, and on many the hyperparameters are well known.
        thinning = int(np.clip(min(len(data.x) // 10, 200 // len(data.x)), 1, 4))
        chain = []
        for _ in range(_WARM_UP_STEPS + _SURFACES * thinning):
            current = _slice_step(_switch_factors(current, rng), rng)
            chain.append(current.theta)
        return cls([Surrogate(current.data, theta) for theta in chain[_WARM_UP_STEPS::thinning]])

    @property
    def runs(self) -> Floats:
        """The coded runs."""
        return self.surfaces[0].data.x

    @cached_property
    def cautious(self) -> "Posterior":
        """Half of the surfaces, with room for the weak effects and walls that they leave out."""
        return Posterior([CautiousSurrogate(s.data, s.theta) for s in self.surfaces[::2]])

    def losses(self, points: Floats, draws: int, rng: np.random.Generator) -> Floats:
        """Joint draws of the true loss at coded points: this many rows from each surface."""
        drawn = []
        for surface in self.surfaces:
            # Points that differ only in factors without an effect have the very same loss.
            effective = np.where(surface.has_effect, points, 0.0)
            distinct, places = np.unique(effective, axis=0, return_inverse=True)
            drawn.append(surface.draw_losses(distinct, draws, rng)[:, places])
        return np.vstack(drawn)


def _switch_factors(current: Surrogate, rng: np.random.Generator) -> Surrogate:
    """Propose to take each factor out, or to put it in at a relevance drawn from the prior."""
    factors = len(current.data.space)
    # With many runs a proposal is slow, and a few of them a step are enough.
    count = factors if len(current.data.x) <= 100 else min(factors, 3)
    for j in FIRST_RELEVANCE + rng.permutation(factors)[:count]:
        theta = current.theta.copy()
        theta[j] = -np.inf if np.isfinite(theta[j]) else rng.normal(*_PRIOR.relevance)
        proposal = Surrogate(current.data, theta)
        if proposal.misfit < current.misfit + rng.exponential():
            current = proposal
    return current


def _slice_step(current: Surrogate, rng: np.random.Generator) -> Surrogate:
    """One step of elliptical slice sampling, in which the factors that are out stay out."""
    mean, spread = prior_moments(_PRIOR, len(current.data.space))
    is_out = np.isinf(current.theta)
    here = np.where(is_out, 0.0, current.theta - mean)
    other, level = spread * rng.standard_normal(len(mean)), current.misfit + rng.exponential()
    angle = rng.uniform(0, 2 * np.pi)
    low, high = angle - 2 * np.pi, angle
    while high - low > 1e-6:
        theta = np.where(is_out, -np.inf, mean + here * np.cos(angle) + other * np.sin(angle))
        if (proposal := Surrogate(current.data, theta)).misfit < level:
            return proposal
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = rng.uniform(low, high)
    return current
