"""A column's finest division into bins, and coarser groupings of those bins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rsmtune.data.bands import band_of
from rsmtune.data.columns import Floats, Ints
from rsmtune.data.schema import Column
from rsmtune.models.tariff.edges import round_edges
from rsmtune.models.tariff.tables import Axis

#: In `Bins.of_entry`, the mark of a new level, which is in no bin.
NO_BIN = -1
_MAP_BANDS = 32
_BLOCK = 32_768


@dataclass(frozen=True, eq=False)
class Bins:
    """The finest division of one rating factor: a column, or the two coordinates of a map.

    Attributes
    ----------
    axes, shape, of_entry
        The table that the bins come from, and the bin of each of its entries.
    entries
        Each training row's entry in that table.
    ordered
        How many bins, counted from the first, lie in an order. Missing values come after them.
    values
        For a number, the mean value in each of those bins.
    sign
        1 if the price may only rise along that order, -1 if it may only fall, and else 0.
    is_fixed
        Whether the user gave these bins, so that they are not fused.
    """

    axes: tuple[Axis, ...]
    shape: tuple[int, ...]
    of_entry: Ints
    entries: NDArray[np.integer]
    count: int
    ordered: int = 0
    values: Floats | None = None
    sign: int = 0
    is_fixed: bool = False

    @property
    def is_map(self) -> bool:
        """Whether the bins are the squares of a map."""
        return len(self.axes) == 2

    @property
    def has_levels(self) -> bool:
        """Whether the bins hold a category's levels, so that new ones may appear."""
        return self.axes[0].starts is None

    @cached_property
    def codes(self) -> NDArray[np.integer]:
        """Each training row's bin."""
        return compact(self.of_entry.take(self.entries))

    def totals(self, by_row: Floats) -> Floats:
        """The sum of some values in each bin."""
        return totals_by_code(self.codes, self.count, by_row)[0]


def row_blocks(rows: int, cells: int = 0) -> Iterator[slice]:
    """Runs of rows that fit the processor's cache, and yet are many more than a table's cells."""
    size = max(_BLOCK, 8 * cells)
    return (slice(start, start + size) for start in range(0, rows, size))


def totals_by_code(codes: NDArray[np.integer], count: int, *by_row: Floats) -> Floats:
    """For each array of values, a row with its sum at each of `count` codes."""
    totals = np.zeros((len(by_row), count))
    for rows in row_blocks(len(codes), count):
        own = codes[rows].astype(np.intp)
        for total, values in zip(totals, by_row, strict=True):
            total += np.bincount(own, values[rows], count)
    return totals


def compact(codes: Ints) -> NDArray[np.integer]:
    """Codes in as few bytes as hold them."""
    return codes.astype(np.min_scalar_type(codes.max()))


def number_bins(
    position: int, column: Column, x: Floats, most: int, edges: Sequence[float] | None = None
) -> Bins:
    """A numeric column's bins, at the user's `edges` or else at round numbers."""
    present, is_fixed = x[~np.isnan(x)], edges is not None
    if edges is None:
        edges = round_edges(present, most, is_date=column.is_date)
    # The first band is open below. Its start only has to lie below the first edge.
    lowest = float(present.min()) if len(present) else 0.0
    if edges and lowest >= edges[0]:
        lowest = edges[0] - 1
    is_whole = not (np.r_[present, edges] % 1).any()
    axis = Axis(position, [lowest, *edges], is_whole)
    assert axis.starts is not None
    ordered = len(axis.starts)
    codes = band_of(x, axis.starts)
    usual = band_of(np.array([column.median]), axis.starts)[0]
    of_entry = np.r_[np.arange(ordered), ordered if column.has_missing else usual]
    rows, sums = (np.bincount(codes, each, ordered + 1)[:-1] for each in (None, x))
    values = np.where(rows > 0, sums / rows.clip(1), axis.starts)
    count = ordered + column.has_missing
    return Bins(
        (axis,), (ordered + 1,), of_entry, compact(codes), count, ordered, values, is_fixed=is_fixed
    )


def level_bins(
    position: int, column: Column, x: Floats, groups: Sequence[Sequence[str]] | None = None
) -> Bins:
    """A bin for each level or for each of the user's `groups`, and one for levels in no group."""
    levels, ranks = column.levels or (), column.ranks
    group_of = {level: n for n, group in enumerate(groups or ()) for level in group}
    numbers = np.array([group_of.get(n, -1) for n in levels] if groups else range(len(levels)))
    # Bins are numbered as their first levels come in the order, if there is one.
    by_rank = np.argsort(ranks, kind="stable")
    of_level = np.empty(len(levels), dtype=np.int64)
    of_level[by_rank] = pd.factorize(numbers[by_rank])[0]
    along_order = of_level[by_rank][ranks[by_rank] < len(column.order)]
    keeps_order = len(along_order) and (np.diff(along_order) >= 0).all()
    count, ordered = int(of_level.max()) + 1, int(along_order[-1]) + 1 if keeps_order else 0
    return Bins(
        (Axis(position),),
        (len(levels) + 1,),
        np.r_[of_level, NO_BIN],
        compact(x.astype(np.int64)),
        count,
        ordered,
        is_fixed=groups is not None,
    )


def map_bins(positions: Sequence[int], columns: Sequence[Column], x: Floats) -> Bins:
    """The squares of a grid over two coordinates, and one more bin for rows that lack either."""
    sides = []
    for position, column in zip(positions, columns, strict=True):
        values = x[:, position]
        edges = round_edges(values[~np.isnan(values)], _MAP_BANDS, narrow_ends=False)
        side = number_bins(position, column, values, _MAP_BANDS, edges)
        sides.append(side)
    across, up = sides
    squares = across.ordered * up.ordered

    def square(first: Ints, second: Ints) -> Ints:
        is_missing = (first >= across.ordered) | (second >= up.ordered)
        return np.where(is_missing, squares, first * up.ordered + second)

    count = squares + any(column.has_missing for column in columns)
    return Bins(
        (*across.axes, *up.axes),
        (*across.shape, *up.shape),
        square(across.of_entry[:, None], up.of_entry[None, :]).ravel(),
        compact(across.entries.astype(np.int64) * up.shape[0] + up.entries),
        count,
    )


@dataclass(frozen=True, eq=False)
class Grouping:
    """Bins gathered into groups, of which the first `ordered` lie in an order."""

    bins: Bins
    of_bin: Ints
    ordered: int

    @classmethod
    def finest(cls, bins: Bins) -> Self:
        """A group for each bin."""
        return cls(bins, np.arange(bins.count), bins.ordered)

    @cached_property
    def count(self) -> int:
        """The number of groups."""
        return int(self.of_bin.max()) + 1

    def totals(self, by_bin: Floats) -> Floats:
        """The sum of some values in each group."""
        return np.bincount(self.of_bin, by_bin)

    def within(self, coarser: "Grouping") -> Ints:
        """For each group, the group that holds it in a coarser grouping of the same bins."""
        holders = np.empty(self.count, dtype=np.int64)
        holders[self.of_bin] = coarser.of_bin
        return holders

    def joined(self, first: int, second: int) -> Self:
        """The grouping in which the later of two groups has become part of the earlier."""
        of_bin = np.where(self.of_bin == second, first, self.of_bin)
        return replace(
            self, of_bin=of_bin - (of_bin > second), ordered=self.ordered - (second < self.ordered)
        )


def cell_codes(sides: Sequence[Grouping]) -> NDArray[np.integer]:
    """Each training row's cell in the flattened table that has these one or two sides."""
    cells = int(np.prod([side.count for side in sides]))
    codes = np.zeros(len(sides[0].bins.codes), np.min_scalar_type(cells))
    for side in sides:
        groups = side.of_bin.astype(codes.dtype)
        for rows in row_blocks(len(codes)):
            codes[rows] = codes[rows] * side.count + groups.take(side.bins.codes[rows])
    return codes


def cell_totals(sides: Sequence[Grouping], *by_row: Floats) -> Floats:
    """For each array of values, its sum in each cell of the table that has these sides."""
    shape = [side.count for side in sides]
    return totals_by_code(cell_codes(sides), int(np.prod(shape)), *by_row).reshape(-1, *shape)
