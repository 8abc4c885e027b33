"""The shapes that a rating factor's effect may have, before the data speak.

A shape is a matrix `B` with a row for each cell. The effect is ``size * B @ z``, where `z` is
standard normal. The fit learns which shapes and sizes suit each factor.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from rsmtune.data.columns import Floats
from rsmtune.models.tariff.bins import Bins, Grouping

# For an effect along an order, the shares of its variance that lie in a straight line, a smooth
# curve, a random walk and independent bins.
_MIXTURES = (
    (0.9, 0.1, 0.0, 0.0),
    (0.3, 0.7, 0.0, 0.0),
    (0.3, 0.5, 0.2, 0.0),
    (0.0, 0.0, 1.0, 0.0),
    (0.0, 0.0, 0.9, 0.1),
    (0.0, 0.0, 0.5, 0.5),
)
#: Which of those is mostly a smooth curve.
CURVE = 1
# The same for each side of an interaction, with a fifth share for that side's own main effect.
_PAIR_MIXTURES = ((0.4, 0.4, 0.2, 0.0, 0.0), (0.0, 0.0, 0.45, 0.05, 0.5))
_PAIR_DIRECTIONS = 120
# The distance, in standard deviations of the column, over which a smooth curve bends.
_CURVE_RANGE = 2.0
# The distances, as shares of the map's width, over which risk may stay alike.
_MAP_RANGES, _MAP_WAVES = (0.5, 0.15, 0.05), 20


def _standardised(kernel: Floats, shares: Floats) -> Floats:
    """A covariance matrix whose effects have a weighted mean of 0 and a variance of 1."""
    centred = kernel - kernel @ shares[:, None]
    centred = centred - shares @ centred
    variance = float(shares @ np.diag(centred))
    return centred / variance if variance > 1e-12 * np.abs(kernel).max() else 0 * centred


def _positions(values: Floats | None, shares: Floats) -> list[Floats]:
    """Where bins lie: by their rank and, for a number, also by its value and its logarithm."""
    ranks = np.cumsum(shares) - shares / 2
    scales = [special.ndtri(ranks.clip(1e-4, 1 - 1e-4))]
    if values is None:
        scales.append(np.arange(len(shares), dtype=float))
    else:
        # A few wild values must not squeeze all others into one point.
        low, high = np.interp([0.002, 0.998], ranks, values)
        held = values.clip(low - (high - low) / 4, high + (high - low) / 4)
        held = held / (np.abs(held).max() or 1.0)
        scales += [held, np.log(held)] if held[0] > 0 else [held]
    centred = [scale - shares @ scale for scale in scales]
    return [scale / (np.sqrt(shares @ scale**2) or 1.0) for scale in centred]


def _parts(side: Grouping, bin_weight: Floats) -> list[Floats]:
    """The covariances of a line, a smooth curve, a random walk and independent groups."""
    bins, ordered = side.bins, side.ordered
    weight = side.totals(bin_weight)
    shares = weight / weight.sum()
    parts = [np.eye(side.count) for _ in range(4)]
    if ordered > 1:
        own = bin_weight[: bins.ordered] + 1e-9 * bin_weight.sum()
        groups = side.of_bin[: bins.ordered]
        scales = [
            np.bincount(groups, own * scale) / np.bincount(groups, own)
            for scale in _positions(bins.values, own / own.sum())
        ]
        place = np.mean(scales, axis=0)
        distance = np.abs(place[:, None] - place)
        line = np.mean([np.outer(scale, scale) for scale in scales], axis=0)
        reach = np.sqrt(3) * distance / _CURVE_RANGE
        curve, walk = (1 + reach) * np.exp(-reach), -distance
        for part, kernel in zip(parts, (line, curve, walk), strict=False):
            # A missing value keeps an effect of its own, as large as a typical bin's.
            part[:ordered, :ordered] = _standardised(kernel, np.bincount(groups, own) / own.sum())
    return [_standardised(part, shares) for part in parts]


def _directions(kernel: Floats, shares: Floats) -> Floats:
    """A root of a covariance matrix, with the directions that matter most to the rows first."""
    scale = np.sqrt(shares + 1e-4 / len(shares))
    variances, vectors = np.linalg.eigh(kernel * scale[:, None] * scale)
    kept = np.flatnonzero(variances > 1e-9)[::-1]
    return vectors[:, kept] * np.sqrt(variances[kept]) / scale[:, None]


def main_shapes(bins: Bins, weight: Floats) -> list[Floats]:
    """The shapes of one factor's effect, given the information in each of its bins."""
    shares = weight / weight.sum()
    if bins.is_map:
        return _map_shapes(bins, shares)
    parts = _parts(Grouping.finest(bins), weight)
    if bins.ordered < 3:
        return [_directions(parts[-1], shares)]
    # Categories that have an order need not follow it.
    mixtures = [*_MIXTURES, (0, 0, 0, 1)] if bins.has_levels else _MIXTURES
    return [_directions(np.tensordot(mixture, parts, 1), shares) for mixture in mixtures]


def _map_shapes(bins: Bins, shares: Floats) -> list[Floats]:
    """Sums of waves across the grid, in which short waves are the weaker the longer the range."""
    waves, lengths = [], []
    for size in bins.shape:
        bands = size - 1
        numbers = np.arange(min(bands, _MAP_WAVES))
        waves.append(np.cos(np.pi * np.outer((np.arange(bands) + 0.5) / bands, numbers)))
        lengths.append(numbers)
    frequency = np.hypot(lengths[0][:, None], lengths[1]).ravel()
    kept = (frequency > 0) & (frequency < _MAP_WAVES)
    basis = np.kron(waves[0], waves[1])[:, kept]
    shapes = []
    for reach in _MAP_RANGES:
        shape = np.zeros((bins.count, basis.shape[1] + 1))
        amplitudes = 1 / (1 + (np.pi * reach * frequency[kept]) ** 2)
        shape[: len(basis), :-1] = basis * amplitudes / (np.linalg.norm(amplitudes) / 2 or 1.0)
        shape[len(basis) :, -1] = 1
        shapes.append(shape - shares @ shape)
    return shapes


def pair_shapes(
    sides: Sequence[Grouping],
    bin_weights: Sequence[Floats],
    main_effects: Sequence[Floats],
    weight: Floats,
) -> list[Floats]:
    """The shapes of an interaction: products of a shape along each side.

    One part of a side's shape is its own main effect, since an interaction often strengthens or
    weakens that. `weight` is the information in each cell of the table.
    """
    parts, shares = [], []
    for side, bin_weight, effect in zip(sides, bin_weights, main_effects, strict=True):
        totals = side.totals(bin_weight)
        shares.append(totals / totals.sum())
        means = side.totals(bin_weight * effect) / totals.clip(1e-300)
        own = _parts(side, bin_weight)
        parts.append([*own, _standardised(np.outer(means, means), shares[-1])])
    shapes = []
    for mixture in _PAIR_MIXTURES:
        roots = [
            _directions(np.tensordot(mixture, own, 1), share)
            for own, share in zip(parts, shares, strict=True)
        ]
        sizes = [share @ root**2 for share, root in zip(shares, roots, strict=True)]
        order = np.argsort(-np.outer(*sizes), axis=None, kind="stable")[:_PAIR_DIRECTIONS]
        first, second = np.unravel_index(order, [len(size) for size in sizes])
        products = roots[0][:, None, first] * roots[1][None, :, second]
        shapes.append(without_margins(products, weight)[0].reshape(weight.size, -1))
    return shapes


def without_margins(values: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Split tables into what a sum of row and column effects cannot fit, and those effects.

    `values` has the rows and columns of `weight`, and a table for each index of a third axis.
    """
    # Empty cells count a little, so that the effects are determined even where the data fall apart.
    weight = weight + 1e-3 * np.outer(weight.sum(axis=1), weight.sum(axis=0)) / weight.sum()
    weight = weight + 1e-12 * weight.sum()
    rows = len(weight)
    normal = np.block(
        [[np.diag(weight.sum(axis=1)), weight], [weight.T, np.diag(weight.sum(axis=0))]]
    )
    # The column effects get a weighted mean of zero.
    column_shares = np.r_[np.zeros(rows), weight.sum(axis=0)]
    normal += np.outer(column_shares, column_shares) / weight.sum()
    weighted = values * weight[:, :, None]
    effects = np.linalg.solve(normal, np.vstack([weighted.sum(axis=1), weighted.sum(axis=0)]))
    by_row, by_column = effects[:rows], effects[rows:]
    return values - by_row[:, None] - by_column[None], by_row, by_column
