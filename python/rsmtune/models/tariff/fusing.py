"""Making tables small, by joining again and again the two bands or groups that differ least."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rsmtune.data.columns import Flags, Floats
from rsmtune.models.tariff.bins import Bins, Grouping
from rsmtune.models.tariff.merging import joinable, joined_rows, joining_losses
from rsmtune.models.tariff.priors import without_margins


@dataclass(frozen=True, eq=False)
class Draft:
    """A table on its way into the tariff: the effect and the precision of each of its cells.

    An interaction's groups are always made of whole groups of the two main tables.
    """

    sides: tuple[Grouping, ...]
    effect: Floats
    precision: Floats
    is_wanted: bool = False

    @property
    def is_empty(self) -> bool:
        """Whether it has nothing left to say."""
        return min(self.effect.shape) == 1

    @property
    def cells(self) -> int:
        """The most distinct relativities that it can have."""
        return _cells(self.sides, self.effect.shape)

    def joined(self, axis: int, first: int, second: int) -> Self:
        """The table in which two groups of one side are one."""
        sides = list(self.sides)
        sides[axis] = sides[axis].joined(first, second)
        effect, precision = (each.swapaxes(0, axis) for each in (self.effect, self.precision))
        effect, precision = (
            e.swapaxes(0, axis) for e in joined_rows(effect, precision, first, second)
        )
        return replace(self, sides=tuple(sides), effect=effect, precision=precision)


def _cells(sides: Sequence[Grouping], shape: Sequence[int]) -> int:
    """The reference row and column share one cell. New levels have a row of their own."""
    if min(shape) == 1:
        return 0
    others = [count - 1 + side.bins.has_levels for side, count in zip(sides, shape, strict=True)]
    return 1 + int(np.prod(others))


def count_cells(drafts: Sequence[Draft]) -> int:
    """The most cells of the tariff that these tables make, its base rate included."""
    return 1 + sum(draft.cells for draft in drafts)


def with_margins_moved(
    drafts: Sequence[Draft], references: dict[Bins, int] | None = None
) -> list[Draft]:
    """The same sum of tables, with the row and column effects of interactions in the main tables.

    Those are the effects that fit an interaction best or, given each factor's reference bin, the
    ones that leave it zero in that bin's row and column.
    """
    mains = {draft.sides[0].bins: draft for draft in drafts if len(draft.sides) == 1}
    pairs = []
    for draft in (each for each in drafts if len(each.sides) == 2):
        if references is None:
            parts = without_margins(draft.effect[:, :, None], draft.precision)
            margins = [parts[1][:, 0], parts[2][:, 0]]
        else:
            row, column = (side.of_bin[references[side.bins]] for side in draft.sides)
            margins = [draft.effect[:, column], draft.effect[row] - draft.effect[row, column]]
        pairs.append(replace(draft, effect=draft.effect - margins[0][:, None] - margins[1]))
        for side, margin in zip(draft.sides, margins, strict=True):
            main = mains[side.bins]
            mains[side.bins] = replace(
                main, effect=main.effect + margin[main.sides[0].within(side)]
            )
    return [*mains.values(), *pairs]


def in_zones(draft: Draft, zones: int = 48) -> Draft:
    """A table of very many cells, with those of nearly the same effect joined at one stroke."""
    order, steps = np.argsort(draft.effect), np.linspace(0, 1, zones + 1)[1:-1]
    shares = np.cumsum(draft.precision[order]) / draft.precision.sum()
    of_even_size = draft.effect[order[np.searchsorted(shares, steps)]]
    of_even_width = draft.effect.min() + steps * np.ptp(draft.effect)
    edges = np.unique(np.r_[of_even_size, of_even_width])
    zone = np.unique(np.searchsorted(edges, draft.effect), return_inverse=True)[1]
    precision = np.bincount(zone, draft.precision)
    effect = np.bincount(zone, draft.precision * draft.effect) / precision
    return Draft((Grouping(draft.sides[0].bins, zone, 0),), effect, precision)


@dataclass(frozen=True)
class _Join:
    """Two groups of one side to join, the loss as a chi-square, and that loss for a cell saved."""

    axis: int = 0
    first: int = 0
    second: int = 0
    loss: float = np.inf
    price: float = np.inf


class Fusion:
    """Tables that are made smaller, one join at a time."""

    def __init__(
        self, drafts: Sequence[Draft], exposures: dict[Bins, Floats], least: float
    ) -> None:
        self._drafts, self._exposures, self._least = list(drafts), exposures, least
        self._tables_of: dict[Bins, list[int]] = {}
        for place, draft in enumerate(drafts):
            for side in draft.sides:
                self._tables_of.setdefault(side.bins, []).append(place)
        self._joins = [self._cheapest(draft) for draft in drafts]
        self._prices = np.array([join.price for join in self._joins])

    def fused(self, allowed_loss: float, most_cells: int) -> list[Draft]:
        """Join thin cells, then others while the loss allows it or the cells are too many."""
        cells = count_cells(self._drafts)
        while np.any(self._prices < np.inf):
            place = int(self._prices.argmin())
            join, draft = self._joins[place], self._drafts[place]
            if join.price >= 0:
                if join.loss > allowed_loss and cells <= most_cells:
                    break
                allowed_loss -= join.loss
            self._drafts[place] = draft.joined(join.axis, join.first, join.second)
            cells -= draft.cells - self._drafts[place].cells
            # Fewer groups in an interaction let its main tables join more of theirs.
            mains = [self._tables_of[side.bins][0] for side in draft.sides]
            for changed in {place, *mains}:
                self._joins[changed] = self._cheapest(self._drafts[changed])
                self._prices[changed] = self._joins[changed].price
        return [draft for draft in self._drafts if not draft.is_empty]

    def _cheapest(self, draft: Draft) -> _Join:
        if draft.is_empty:
            return _Join()
        if len(draft.sides) == 1:
            return self._cheapest_in_main_table(draft)
        return min(
            (_cheapest_in_interaction(draft, axis) for axis in (0, 1)), key=lambda j: j.price
        )

    def _cheapest_in_main_table(self, draft: Draft) -> _Join:
        (side,) = draft.sides
        if side.bins.is_fixed:
            return _Join()
        first, second = joinable(side.count, side.ordered)
        losses = joining_losses(draft.effect[:, None], draft.precision[:, None], first, second)
        for place in self._tables_of[side.bins][1:]:
            if not (pair := self._drafts[place]).is_empty:
                holders = side.within(next(each for each in pair.sides if each.bins is side.bins))
                losses[holders[first] != holders[second]] = np.inf
        is_thin = side.totals(self._exposures[side.bins]) < self._least
        mends: Flags = (is_thin[first] | is_thin[second]) & np.isfinite(losses)
        best = int(np.where(mends, losses, np.inf).argmin() if mends.any() else losses.argmin())
        saved = draft.cells - _cells(draft.sides, [side.count - 1])
        price = -1.0 if mends.any() else losses[best] / saved
        return _Join(0, first[best], second[best], losses[best], price)


def _cheapest_in_interaction(draft: Draft, axis: int) -> _Join:
    side, shape = draft.sides[axis], list(draft.effect.shape)
    if (side.bins.is_fixed and draft.is_wanted) or (draft.is_wanted and side.count == 2):
        return _Join()
    first, second = joinable(side.count, side.ordered)
    effect, precision = draft.effect.swapaxes(0, axis), draft.precision.swapaxes(0, axis)
    # The main table can still tell the two groups apart.
    losses = joining_losses(effect, precision, first, second, up_to_constant=True)
    best = int(losses.argmin())
    shape[axis] -= 1
    saved = draft.cells - _cells(draft.sides, shape)
    return _Join(axis, first[best], second[best], losses[best], losses[best] / saved)
