"""Shapes with a few sudden steps, which a curve or a random walk would smear over several bins."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from rsmtune.data.columns import Floats

_MOST_JUMPS = 5
# The share of the variance that the steps have beside a smooth curve.
_SHARE_OF_STEPS = 0.7


def jump_shapes(
    observed: Floats, precision: Floats, ordered: int, curve: Floats
) -> Iterator[tuple[Floats, float]]:
    """Shapes that step where the bins' `observed` effects do, alone and on top of a `curve`.

    Each comes with its log prior probability, which pays for the choice among all places.
    """
    bins, shares = np.arange(len(observed)), precision / precision.sum()
    is_missing = (bins >= ordered)[:, None].astype(float)
    steps = (bins[:, None] >= np.arange(1, ordered)) * (1 - is_missing)
    for smooth in (curve[:, :0], curve):
        known = np.hstack([np.ones((len(bins), 1)), is_missing, smooth[:, :2]])
        for places, log_prior in _best_places(observed, precision, steps, known):
            shape = np.hstack([steps[:, places], is_missing])
            shape = shape - shares @ shape
            shape *= np.sqrt(_SHARE_OF_STEPS / (shares @ shape**2).sum())
            yield np.hstack([shape, np.sqrt(1 - _SHARE_OF_STEPS) * smooth]), log_prior


def _best_places(
    observed: Floats, precision: Floats, steps: Floats, known: Floats
) -> Iterator[tuple[list[int], float]]:
    """Add the step that explains most beside the `known` columns, while it pays for its place."""
    root = np.sqrt(precision)[:, None]
    columns, known = np.hstack([steps, observed[:, None]]) * root, known * root
    columns -= known @ np.linalg.lstsq(known, columns)[0]
    places, count = list[int](), steps.shape[1]
    for jumps in range(1, min(_MOST_JUMPS, count) + 1):
        sizes = (columns[:, :-1] ** 2).sum(axis=0) + 1e-9 * precision.sum()
        gains = (columns[:, -1] @ columns[:, :-1]) ** 2 / sizes / 2
        best = int(gains.argmax())
        if gains[best] < np.log(count):
            return
        places.append(best)
        columns -= np.outer(columns[:, best], columns[:, best] @ columns) / sizes[best]
        yield places.copy(), -float(np.log(special.comb(count, jumps)))
