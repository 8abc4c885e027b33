"""Where to cut a numeric column."""

import numpy as np

from rsmtune.data.columns import Floats


def knots(values: Floats, pieces: int) -> Floats:
    """Up to ``pieces + 1`` distinct values of a column, from its least to its greatest.

    They are quantiles with each distinct value weighted by the root of its count, so that a
    heap (most drivers have the best bonus-malus) does not use up the knots.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= pieces + 1:
        return distinct if len(distinct) else np.zeros(1)
    mass = np.cumsum(np.sqrt(counts))
    inner = np.searchsorted(mass, np.linspace(0, mass[-1], pieces + 1)[1:-1])
    return np.unique(distinct[[0, *inner, -1]])
