"""Fused tables as a design with a coefficient for each cell, the base rate first."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from rsmtune.data.columns import Flags, Floats, Ints
from rsmtune.models.tariff.bins import Bins, cell_codes, cell_totals, row_blocks, totals_by_code
from rsmtune.models.tariff.fusing import Draft, with_margins_moved

#: The number of the cell that is held at zero.
REFERENCE = -1


class CellDesign:
    """Tables in which the band or group of most exposure is zero, in interactions too.

    Attributes
    ----------
    drafts
        The tables in that form.
    coefficients
        For each table, the number of each cell's coefficient, or `REFERENCE`.
    """

    def __init__(self, drafts: Sequence[Draft], exposure: Floats, least_exposure: float) -> None:
        exposures = [cell_totals(draft.sides, exposure)[0] for draft in drafts]
        references: dict[Bins, int] = {
            draft.sides[0].bins: int((draft.sides[0].of_bin == totals.argmax()).argmax())
            for draft, totals in zip(drafts, exposures, strict=True)
            if len(draft.sides) == 1
        }
        self.drafts, self.coefficients, self.size = [], list[Ints](), 1
        for draft, totals in zip(with_margins_moved(drafts, references), exposures, strict=True):
            reference = [side.of_bin[references[side.bins]] for side in draft.sides]
            numbers = _numbered(draft, reference, totals < least_exposure)
            self.drafts.append(replace(draft, effect=draft.effect - draft.effect[tuple(reference)]))
            self.coefficients.append(np.where(numbers == REFERENCE, REFERENCE, numbers + self.size))
            self.size += int(numbers.max()) + 1
        self._rows = len(exposure)
        # The base rate is a table of one cell.
        self._numbers = [np.zeros(1, dtype=np.int64), *(each.ravel() for each in self.coefficients)]
        self._codes: list[NDArray[np.integer]] = [np.zeros(self._rows, dtype=np.uint8)]
        self._codes += [cell_codes(draft.sides) for draft in self.drafts]

    def effects(self, beta: Floats) -> list[Floats]:
        """Each table's effects under these coefficients."""
        return [np.r_[beta, 0.0][numbers] for numbers in self.coefficients]

    def mean_of_cells(self, by_table: Sequence[Floats]) -> Floats:
        """For each coefficient, the mean of some values of its cells; zero for the base rate."""
        sums, weights = np.zeros(self.size + 1), np.full(self.size + 1, 1e-300)
        for draft, numbers, values in zip(self.drafts, self.coefficients, by_table, strict=True):
            np.add.at(sums, numbers, draft.precision * values)
            np.add.at(weights, numbers, draft.precision)
        return (sums / weights)[:-1]

    def times(self, beta: Floats) -> Floats:
        """``X beta``."""
        padded, link_value = np.r_[beta, 0.0], np.zeros(self._rows)
        for numbers, codes in zip(self._numbers, self._codes, strict=True):
            effect = padded[numbers]
            for rows in row_blocks(self._rows):
                link_value[rows] += effect.take(codes[rows])
        return link_value

    def transposed_times(self, by_row: Floats) -> Floats:
        """``X' v``."""
        totals = np.zeros(self.size + 1)
        for numbers, codes in zip(self._numbers, self._codes, strict=True):
            np.add.at(totals, numbers, totals_by_code(codes, len(numbers), by_row)[0])
        return totals[:-1]

    def gram(self, weight: Floats) -> Floats:
        """``X' W X``, each of whose blocks is a cross table of two tables' cells."""
        gram = np.zeros((self.size + 1, self.size + 1))
        for one, other in combinations_with_replacement(range(len(self._codes)), 2):
            rows, columns = self._numbers[one], self._numbers[other]
            cells = len(rows) * len(columns)
            codes = self._codes[one].astype(np.min_scalar_type(cells)) * len(columns)
            block = totals_by_code(codes + self._codes[other], cells, weight).reshape(len(rows), -1)
            np.add.at(gram, (rows[:, None], columns), block / 2 if one == other else block)
        return (gram + gram.T)[:-1, :-1]


def _numbered(draft: Draft, reference: Sequence[int], is_thin: Flags) -> Ints:
    """Number a table's cells from 0, but for those in a reference row or column.

    An interaction's thin cell is joined to its most similar neighbour on the way to the reference,
    along a side that has an order; or else to the reference itself.
    """
    indices = np.indices(draft.effect.shape)
    is_free = np.all([index != at for index, at in zip(indices, reference, strict=True)], axis=0)
    is_joined = is_free & is_thin & (len(draft.sides) == 2)
    numbers = np.full(draft.effect.shape, REFERENCE)
    numbers[is_free & ~is_joined] = np.arange(np.count_nonzero(is_free & ~is_joined))
    for cell in sorted(np.argwhere(is_joined), key=lambda at: np.abs(at - reference).sum()):
        toward_reference = np.diag(np.sign(reference - cell))
        neighbours = [
            tuple(cell + toward_reference[axis])
            for axis, side in enumerate(draft.sides)
            if max(cell[axis], reference[axis]) < side.ordered
        ]
        if neighbours:
            distances = [abs(draft.effect[at] - draft.effect[tuple(cell)]) for at in neighbours]
            numbers[tuple(cell)] = numbers[neighbours[int(np.argmin(distances))]]
    return numbers
