"""Where to cut a numeric column."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rsmtune.data.columns import MISSING_LEVEL, Floats, Ints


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


def band_starts(values: Floats, count: int) -> Floats:
    """Where up to `count` bands begin: at each value if there are few, else at round numbers."""
    points = knots(values, count)
    if len(points) <= count and np.isin(values[~np.isnan(values)], points).all():
        return points
    gaps = np.diff(points)
    digits = 1 - np.floor(np.log10(np.minimum(gaps, np.r_[np.inf, gaps[:-1]])))
    return np.unique([round(float(p), int(d)) for p, d in zip(points, digits, strict=False)])


def band_of(values: Floats, starts: Sequence[float]) -> Ints:
    """Each value's band. The first is open below, and one after the last takes the missing."""
    bands = np.searchsorted(starts[1:], values, side="right")
    return np.where(np.isnan(values), len(starts), bands)


def band_names(starts: Sequence[float]) -> list[str]:
    """The bands of `band_of` in words."""
    texts = [f"{start:.10g}" for start in starts]
    if len(texts) < 2:
        return ["all", MISSING_LEVEL]
    inner = [f"{low} to <{high}" for low, high in pairwise(texts[1:])]
    return [f"<{texts[1]}", *inner, f"{texts[-1]}+", MISSING_LEVEL]
