"""Monotone constraints on the sum of a tariff's tables.

From one band of a constrained factor to the next, the price changes by the main table's step plus
a step in each of its interactions. Those depend on the other factors, so the worst of each counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import linalg

from rsmtune.data.columns import Floats, Ints
from rsmtune.models.tariff.cells import CellDesign
from rsmtune.models.tariff.fusing import Draft

_MOST_ROUNDS = 300


@dataclass(frozen=True)
class _Constraint:
    """One factor's direction, and the place, axis and ordered rows of each table that has it."""

    sign: int
    tables: list[tuple[int, int, Ints]]

    def lines(self, by_table: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Each table's values with a row for each of the main table's ordered groups."""
        for place, axis, rows in self.tables:
            yield by_table[place].swapaxes(0, axis)[rows].reshape(len(rows), -1)

    def steps(self, effects: Sequence[Floats]) -> list[Floats]:
        """Each table's steps in the required direction."""
        return [self.sign * np.diff(lines, axis=0) for lines in self.lines(effects)]

    def slack(self, effects: Sequence[Floats]) -> Floats:
        """The least step of the sum between each two neighbouring groups."""
        return np.sum([steps.min(axis=1) for steps in self.steps(effects)], axis=0)


def _constraints(drafts: Sequence[Draft]) -> list[_Constraint]:
    found = []
    for main in (draft.sides[0] for draft in drafts if len(draft.sides) == 1):
        if main.bins.sign and main.ordered > 1:
            tables = [
                (place, axis, main.within(side)[: main.ordered])
                for place, draft in enumerate(drafts)
                for axis, side in enumerate(draft.sides)
                if side.bins is main.bins
            ]
            found.append(_Constraint(main.bins.sign, tables))
    return found


class Projector:
    """Finds the nearest coefficients that meet the constraints, by a metric's Cholesky factor."""

    def __init__(self, design: CellDesign, lower: Floats, tolerance: float) -> None:
        self.design, self.lower, self.tolerance = design, lower, tolerance
        self.constraints = _constraints(design.drafts)
        # The combinations of bands that have bound so far, each as a column `c` for which
        # ``c @ lower.T @ beta`` is the step. There are too many to list them all.
        self._binding = np.zeros((design.size, 0))

    def nearest(self, beta: Floats) -> Floats:
        """Add the worst combinations as constraints, until none is broken."""
        if not self.constraints:
            return beta
        whitened = self.lower.T @ beta
        for _ in range(_MOST_ROUNDS):
            nearest = beta
            if self._binding.size:
                pushes = _pushes(self._binding, whitened)
                moved = whitened + self._binding @ pushes
                nearest = linalg.solve_triangular(self.lower.T, moved, check_finite=False)
                self._binding = self._binding[:, pushes > 0]
            broken = self._broken(nearest)
            if not broken.size:
                break
            columns = linalg.solve_triangular(self.lower, broken.T, lower=True, check_finite=False)
            self._binding = np.hstack([self._binding, columns / np.linalg.norm(columns, axis=0)])
        return nearest

    def _broken(self, beta: Floats) -> Floats:
        """For each step that goes the wrong way, its worst combination as a row of weights."""
        design, rows = self.design, []
        effects = design.effects(beta)
        for constraint in self.constraints:
            wrong = np.flatnonzero(constraint.slack(effects) < -self.tolerance)
            weights, each = np.zeros((len(wrong), design.size + 1)), np.arange(len(wrong))
            tables = zip(
                constraint.steps(effects), constraint.lines(design.coefficients), strict=True
            )
            for steps, numbers in tables:
                worst = steps[wrong].argmin(axis=1)
                weights[each, numbers[wrong + 1, worst]] += constraint.sign
                weights[each, numbers[wrong, worst]] -= constraint.sign
            rows.append(weights[:, :-1])
        return np.vstack(rows)


def _pushes(normals: Floats, point: Floats) -> Floats:
    """How far to move along each normal to reach the nearest point of their cone's dual."""
    overlap = normals.T @ normals
    upper = linalg.cholesky(overlap + 1e-10 * np.eye(len(overlap)))
    wanted = -linalg.solve_triangular(upper, normals.T @ point, trans="T")
    return np.asarray(scipy.optimize.nnls(upper, wanted, maxiter=100 * len(overlap))[0])


def made_exact(
    drafts: Sequence[Draft], effects: Sequence[Floats], tolerance: float
) -> list[Floats]:
    """Effects whose main tables make up for the little by which the constraints are still missed.

    A step that is within the tolerance of zero becomes zero.
    """
    exact = [effect.copy() for effect in effects]
    for constraint in _constraints(drafts):
        slack = constraint.slack(effects)
        place, _, rows = constraint.tables[0]
        lift = np.r_[0.0, np.cumsum(np.where(slack < tolerance, -constraint.sign * slack, 0.0))]
        # The reference stays at zero.
        exact[place][rows] += lift - np.r_[lift[effects[place][rows] == 0], 0.0][0]
    return exact
