"""A GPU fit beside a CPU fit: CatBoost has open reports of wrong Poisson and Tweedie fits."""

from collections.abc import Callable

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.errors import SetupError
from rsmtune.models.families import Family
from rsmtune.models.trees.boosting import Problem

_ROWS = 50_000
# The devices grow different trees, so only a gross difference is a fault.
_LEAST_SHARE_OF_GAIN = 0.5


def refuse_wrong_gpu_fit(
    family: Family, problem: Problem, fitted: Callable[[str, Problem], Floats]
) -> None:
    """Refuse a GPU that learns far less from some rows than the CPU does.

    `fitted` makes a short fit on a device, and gives what its trees add to those rows.
    """
    count = len(problem.x)
    rows = problem.take(np.random.default_rng(0).choice(count, min(count, _ROWS), replace=False))
    start = np.zeros(len(rows.x)) if rows.start is None else rows.start

    def gain(device: str) -> float:
        with np.errstate(all="ignore"):
            after = family.loss(rows.label, start + fitted(device, rows))
        return float(np.average(family.loss(rows.label, start) - after, weights=rows.weight))

    on_gpu, on_cpu = gain("GPU"), gain("CPU")
    if not on_gpu >= on_cpu - _LEAST_SHARE_OF_GAIN * abs(on_cpu):
        raise SetupError(
            f"CatBoost does not fit the {family.name} family properly on this GPU: a trial fit "
            f"lowers the loss by {on_gpu:.3g} there, and by {on_cpu:.3g} on the CPU. Use the "
            "`device` cpu."
        )
