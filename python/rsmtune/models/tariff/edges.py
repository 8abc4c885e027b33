"""Round numbers and dates at which a numeric column may be cut."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from rsmtune.data.columns import Flags, Floats, Ints

# Steps of 1, 5 and 10 make rounder numbers than steps of 2 do, so they are tried first.
_STEPS = (10, 5, 2, 1)
# The first and the last bin price all that lies beyond them, so no one policy may decide them.
_FEWEST_ROWS_AT_AN_END = 30


def round_edges(
    values: Floats, most_bins: int, *, is_date: bool = False, narrow_ends: bool = True
) -> list[float]:
    """Edges that cut values, none of them missing, into about `most_bins` bins.

    With `narrow_ends`, bins narrow toward both ends, where a few rows can carry large effects, and
    a column with up to twice that many distinct values gets a bin for each.
    """
    distinct, counts = np.unique(values, return_counts=True)
    are_whole = not (distinct % 1).any()
    if len(distinct) <= most_bins * (2 if narrow_ends else 1):
        firsts = lasts = np.arange(1, len(distinct))
    else:
        firsts, lasts = _windows(counts, most_bins, narrow_ends=narrow_ends)
    edges = {
        _roundest(distinct[first - 1 : last + 1], are_whole=are_whole, is_date=is_date)
        for first, last in zip(firsts, lasts, strict=True)
    }
    return sorted(edge for edge in edges if edge is not None)


def _windows(counts: Ints, bins: int, *, narrow_ends: bool) -> tuple[Ints, Ints]:
    """For each edge, the first and the last of the distinct values that it may come before.

    Each value counts by the root of its rows, so that a heap does not use up the edges.
    """
    mass, rows = np.cumsum(np.sqrt(counts)), np.cumsum(counts)
    at_an_end = min(_FEWEST_ROWS_AT_AN_END, rows[-1] // 10)
    last = np.searchsorted(rows, rows[-1] - at_an_end, "right").clip(1, len(counts) - 1)
    first = min(np.searchsorted(rows, at_an_end) + 1, last)

    def place(positions: Floats) -> Ints:
        shares = (1 - np.cos(np.pi * positions / bins)) / 2 if narrow_ends else positions / bins
        return np.searchsorted(mass, shares * mass[-1]).clip(first, last)

    positions = np.arange(1.0, bins)
    heaps = np.flatnonzero(counts > 2 * counts.sum() / bins)
    around_heaps = np.r_[heaps, heaps + 1].clip(1, len(counts) - 1)
    return np.r_[place(positions - 0.5), around_heaps], np.r_[place(positions + 0.5), around_heaps]


def _roundest(values: Floats, *, are_whole: bool, is_date: bool) -> float | None:
    """The roundest edge above the first of some sorted values, and not above the last.

    It is none of the values, since a value's last digits depend on the file that holds it. Whole
    numbers are exact everywhere, so there the edge is the first number of the upper band.
    """
    low, high = float(values[0]), float(values[-1])
    for candidates in chain(_first_days(low, high) if is_date else (), _multiples(low, high)):
        inside = candidates[(low < candidates) & (candidates <= high)]
        if len(inside):
            inside = inside[inside % 1 == 0] if are_whole else inside[_is_clear_of(values, inside)]
        if len(inside):
            most_central = inside[np.abs(inside - values[len(values) // 2]).argmin()]
            return float(f"{most_central:.14g}")
    return None


def _is_clear_of(values: Floats, edges: Floats) -> Flags:
    """Whether each edge is farther from all values than single precision could move them."""
    above = np.searchsorted(values, edges).clip(1, len(values) - 1)
    distance = np.minimum(values[above] - edges, edges - values[above - 1])
    return distance > np.minimum(2e-7 * np.abs(edges), (values[above] - values[above - 1]) / 5)


def _multiples(low: float, high: float) -> Iterator[Floats]:
    """The multiples of ever smaller round steps between two numbers, in at most 13 digits."""
    power = int(np.floor(np.log10(high - low)))
    smallest = int(np.floor(np.log10(max(abs(low), abs(high))))) - 12
    for exponent in range(power + 2, max(power - 3, smallest - 1), -1):
        for step in _STEPS:
            size = step * 10.0**exponent
            yield np.arange(np.ceil(low / size), np.floor(high / size) + 2) * size


def _first_days(low: float, high: float) -> list[Floats]:
    """The days on which years, quarters and months begin between two days since 1970."""
    first, last = np.array([low, high]).astype("datetime64[D]").astype("datetime64[M]")
    months = np.arange(first.astype(int), last.astype(int) + 1)
    return [
        months[months % every == 0].astype("datetime64[M]").astype("datetime64[D]").astype(float)
        for every in (12, 3, 1)
    ]
