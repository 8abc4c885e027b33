"""Measuring runs against a reference run, so that hopeless ones end after their first fold."""

from collections.abc import Sequence
from dataclasses import dataclass

from rsmtune.data.columns import Floats
from rsmtune.evaluation.comparison import paired_gain
from rsmtune.evaluation.objective import Objective
from rsmtune.models.metrics import Actuals

#: The statistic that holds a run's loss in its best blend with the reference.
BLENDED = "blended"
_SHARES = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Reference:
    """A run's out-of-fold link values, with what was observed in each fold."""

    link_values: Sequence[Floats]
    actuals: Sequence[Actuals]
    objective: Objective

    def blended_losses(self, link_values: Sequence[Floats]) -> list[float]:
        """Each fold's loss at the best of a few blends of another run with this one."""
        pairs = list(zip(self.link_values, link_values, strict=True))
        blends = ([ours + share * (theirs - ours) for ours, theirs in pairs] for share in _SHARES)
        losses = [list(self.objective.losses(self.actuals, each)) for each in blends]
        return min(losses, key=sum)

    def is_far_ahead_of(self, first_fold: Floats) -> bool:
        """Whether a run's first fold is clearly worse than this one's, and no help in a blend."""
        actuals, ours = self.actuals[0], self.link_values[0]
        if self.objective.name != "deviance":
            return False
        helps = actuals.deviance(ours + _SHARES[0] * (first_fold - ours)) < actuals.deviance(ours)
        return not helps and paired_gain(actuals, ours, first_fold).conf_low > 0
