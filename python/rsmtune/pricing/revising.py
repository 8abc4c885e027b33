"""Fitting the cells of an edited tariff that the user left free."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from rsmtune.data.columns import Floats, Ints
from rsmtune.errors import InputError
from rsmtune.models.tariff.tables import Tables, entries
from rsmtune.models.training import Training
from rsmtune.pricing.edits import FIXED, Edits

_MOST_STEPS, _MOST_HALVINGS = 50, 20
# Each cell is drawn toward its edited value with this share of one row's information, which
# settles the cells that the rows do not determine.
_ANCHOR = 1e-3
_ROWS_CHECKED = 2000


def refitted_tables(edits: Edits, training: Training, goal: Floats) -> Tables:
    """The edited tables, with their free cells brought as near as they can be to the `goal`.

    That is a model's link values, `training.start` included. Fitting the claims themselves would
    undo the credibility. A table of a monotone column stays as it was edited.
    """
    tables = [each.table for each in edits.tables] + edits.controls
    _refuse_broken_constraints(Tables(0.0, None, tables), training)
    numbers = [each.coefficients() for each in edits.tables]
    numbers += [np.full(table.effect.shape, FIXED) for table in edits.controls]
    for table, own in zip(tables, numbers, strict=True):
        if any(training.signs[axis.column] for axis in table.axes):
            own[...] = FIXED
    cells = [entries(table.axes, table.effect.shape, training.x) for table in tables]
    start = np.zeros(len(goal)) if training.start is None else training.start
    link_value = start + Tables(0.0, None, tables).predict_link(training.x)
    moves = _moves(_design(numbers, cells, len(goal)), link_value, training, goal)
    sizes = np.cumsum([1, *(own.max() + 1 for own in numbers)])
    fitted = []
    for table, own, first, end in zip(tables, numbers, sizes, sizes[1:], strict=False):
        moved = replace(table, effect=table.effect + np.r_[moves[first:end], 0.0][own])
        fitted.append(moved.counted(training.x, training.exposure, training.claims))
    # A relativity that was set by hand, or whose band is new, has no standard error.
    for place, each in enumerate(edits.tables):
        error = np.where(each.is_held | each.has_new_bands, np.nan, each.table.error)
        fitted[place] = replace(fitted[place], error=error)
    link_value = start + Tables(0.0, None, fitted).predict_link(training.x)
    base = training.family.balance(training.response, link_value)
    return Tables(base if edits.base is None else edits.base, None, fitted)


def _design(numbers: Sequence[Ints], cells: Sequence[Ints], rows: int) -> sparse.csr_array:
    """A column of ones, and a column of flags for each free cell."""
    blocks = [sparse.csr_array(np.ones((rows, 1)))]
    for own, at in zip(numbers, cells, strict=True):
        columns = own.ravel()[at]
        free = np.flatnonzero(columns != FIXED)
        flags = (np.ones(len(free)), (free, columns[free]))
        blocks.append(sparse.csr_array(flags, shape=(rows, own.max() + 1)))
    return sparse.hstack(blocks, format="csr")


def _moves(
    design: sparse.csr_array, link_value: Floats, training: Training, goal: Floats
) -> Floats:
    """How far each coefficient moves, by Newton steps with the information at the goal."""
    family, response = training.family, training.response
    means = replace(response, y=family.mean(response.offset + goal))
    information = response.weight * family.information(response.offset + goal)
    anchor = np.r_[0.0, np.full(design.shape[1] - 1, _ANCHOR * information.mean())]
    gram = (design.T @ (design * information[:, None])).toarray()
    factor = linalg.cho_factor(gram + np.diag(anchor))

    def loss(moves: Floats) -> float:
        eta = response.offset + link_value + design @ moves
        return float(
            response.weight @ family.unit_deviance(means.y, family.mean(eta)) + anchor @ moves**2
        )

    moves = np.r_[family.balance(means, link_value), np.zeros(design.shape[1] - 1)]
    lowest = loss(moves)
    for _ in range(_MOST_STEPS):
        eta = response.offset + link_value + design @ moves
        slope = design.T @ (response.weight * family.slope(means.y, eta)) + anchor * moves
        step = linalg.cho_solve(factor, slope)
        candidates = (moves - step / 2**halving for halving in range(_MOST_HALVINGS))
        measured = ((loss(each), each) for each in candidates)
        new_loss, moves = next((pair for pair in measured if pair[0] <= lowest), (lowest, moves))
        gain, lowest = lowest - new_loss, new_loss
        if gain <= 1e-9 * (lowest + information.mean()):
            break
    return moves


def _refuse_broken_constraints(tables: Tables, training: Training) -> None:
    """Move each monotone column across its bands, for a sample of the policies."""
    sample = training.x[:: len(training.x) // _ROWS_CHECKED + 1]
    constrained: Mapping[int, int] = {j: sign for j, sign in enumerate(training.signs) if sign}
    for j, sign in constrained.items():
        column, rows, prices = training.schema.columns[j], sample.copy(), []
        axes = [axis for table in tables.tables for axis in table.axes if axis.column == j]
        in_order = [
            code for code in np.argsort(column.ranks) if column.ranks[code] < len(column.order)
        ]
        starts = sorted({start for axis in axes for start in axis.starts or ()})
        for value in starts if column.levels is None else in_order:
            rows[:, j] = value
            prices.append(tables.predict_link(rows))
        if len(prices) > 1 and (sign * np.diff(prices, axis=0) < -1e-8).any():
            raise InputError(
                f"The study holds the price monotone in {column.name!r}, and the edits make it "
                f"{'fall' if sign > 0 else 'rise'} there. Mend them, or run a study without that."
            )
