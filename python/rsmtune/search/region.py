"""The box in which the default strategy searches. It grows where the best lies on a soft edge."""

import numpy as np

from rsmtune.doe.factors import Floats, Real, Settings, Space
from rsmtune.search.surrogate import Surrogate

_STEP = 0.5  # in coded units, of which a range has two
_FARTHEST = 3.0


class Region:
    """Coded ends of each factor: at first -1 and +1, and never beyond its hard bounds."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.low, self.high = -np.ones(len(space)), np.ones(len(space))

    def extend(self, model: Surrogate) -> None:
        """Move out each edge on which the best run lies, if the loss clearly falls toward it."""
        best = model.data.x[np.argmin(model.predict(model.data.x)[0])]
        for j, factor in enumerate(self.space.values()):
            if not isinstance(factor, Real) or factor.bounds is None:
                continue
            for ends, side in ((self.low, -1), (self.high, 1)):
                if side * (ends[j] - best[j]) < 0.05 and _falls_toward(model, best, j, side):
                    wider = np.clip(ends[j] + side * _STEP, -_FARTHEST, _FARTHEST)
                    ends[j] = factor.settle(np.array(wider))

    def notes(self, candidate: Settings) -> list[str]:
        """A note on each factor whose best value lies beyond its range."""
        return [
            f"The loss fell toward an end of the range of `{name}`, so the search went beyond it."
            for name, coded in zip(self.space, self.space.code(candidate), strict=True)
            if abs(coded) > 1 + 1e-9
        ]


def _falls_toward(model: Surrogate, best: Floats, j: int, side: int) -> bool:
    """Whether the loss is lower at `best` than further in, by two standard deviations."""
    inward = best.copy()
    inward[j] -= side * _STEP
    mean, covariance = model.joint(np.array([best, inward]))
    variance = covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]
    return bool(mean[1] - mean[0] > 2 * np.sqrt(max(variance, 0.0)))
