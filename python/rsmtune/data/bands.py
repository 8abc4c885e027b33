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
    return knots_among(distinct, counts, pieces)


def knots_among(distinct: Floats, counts: Ints, pieces: int) -> Floats:
    """`knots`, from a column's distinct values and their counts."""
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
    return _half_open([f"{start:.10g}" for start in starts])


def _half_open(texts: Sequence[str]) -> list[str]:
    if len(texts) < 2:
        return ["all", MISSING_LEVEL]
    inner = [f"{low} to <{high}" for low, high in pairwise(texts[1:])]
    return [f"<{texts[1]}", *inner, f"{texts[-1]}+", MISSING_LEVEL]


def whole_band_names(starts: Sequence[float], *, is_date: bool) -> list[str]:
    """The bands of whole numbers or of days, each named by its first and last: 18-20, 21+."""

    def text(value: float) -> str:
        return str(np.datetime64(int(value), "D")) if is_date else f"{value:.0f}"

    def name(first: float, last: float) -> str:
        joint = " to " if is_date or first < 0 else "-"
        return text(first) if first == last else f"{text(first)}{joint}{text(last)}"

    closed = [name(start, following - 1) for start, following in pairwise(starts)]
    return [*closed, f"{text(starts[-1])}{' on' if is_date else '+'}", MISSING_LEVEL]


def time_band_names(starts: Sequence[float]) -> list[str]:
    """The bands of moments, given in days since 1970, in words."""
    moments = (np.array(starts) * 86_400).round().astype("datetime64[s]")
    return _half_open(np.datetime_as_string(moments, "auto").tolist())
