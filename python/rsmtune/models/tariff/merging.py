"""Joining the two groups of a table whose effects differ least."""

from functools import cache

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.models.tariff.bins import Grouping


@cache
def joinable(count: int, ordered: int) -> tuple[Ints, Ints]:
    """The pairs of groups that may be joined: neighbours in the order, and the rest with any."""
    first, second = np.triu_indices(count, 1)
    allowed = (second == first + 1) | (second >= ordered)
    return first[allowed], second[allowed]


def joining_losses(
    values: Floats, weight: Floats, first: Ints, second: Ints, *, up_to_constant: bool = False
) -> Floats:
    """The weighted squared error of giving two rows of a table their mean, for each such pair.

    With `up_to_constant`, a difference that is the same in every column costs nothing.
    """
    harmonic = weight[first] * weight[second] / (weight[first] + weight[second])
    difference = values[first] - values[second]
    if up_to_constant:
        difference -= np.average(difference, axis=1, weights=harmonic, keepdims=True)
    return (harmonic * difference**2).sum(axis=1)


def joined_rows(values: Floats, weight: Floats, first: int, second: int) -> tuple[Floats, Floats]:
    """A table and its weights, with the later of two rows averaged into the earlier."""
    kept = np.arange(len(values)) != second
    new_values, new_weight = values[kept], weight[kept]
    new_weight[first] += weight[second]
    new_values[first] += (values[second] - values[first]) * weight[second] / new_weight[first]
    return new_values, new_weight


def coarsened(
    side: Grouping, values: Floats, weight: Floats, exposure: Floats, most: int, least: float
) -> Grouping:
    """At most `most` groups of at least `least` exposure, by Ward's method on rows of `values`."""
    weight = np.broadcast_to(weight[:, None], values.shape)
    while side.count > 1 and (
        (is_thin := side.totals(exposure) < least).any() or side.count > most
    ):
        first, second = joinable(side.count, side.ordered)
        losses = joining_losses(values, weight, first, second)
        if is_thin.any():
            losses[~(is_thin[first] | is_thin[second])] = np.inf
        best = int(losses.argmin())
        values, weight = joined_rows(values, weight, first[best], second[best])
        side = side.joined(first[best], second[best])
    return side
