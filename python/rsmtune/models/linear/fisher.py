"""Penalised Newton steps for a GLM, on a design held as blocks of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from rsmtune.data.columns import Flags, Floats
from rsmtune.errors import DivergedError
from rsmtune.models.families import Family, Response

_MOST_STEPS, _MOST_HALVINGS = 200, 40
# A column whose squared distance from the earlier ones is below this share of its own size
# loses half of its digits in X'WX, and below the second share all of them.
_POORLY_APART, _NOT_APART = 1e-7, 1e-11
_ROUNDING_ERROR = 3e-14


@dataclass(frozen=True)
class Design:
    """A design matrix as blocks of rows."""

    blocks: Sequence[sparse.csr_array]

    def _split(self, by_row: Floats) -> list[Floats]:
        return np.split(by_row, np.cumsum([b.shape[0] for b in self.blocks[:-1]], dtype=int))

    def times(self, beta: Floats) -> Floats:
        """``X beta``."""
        return np.concatenate([block @ beta for block in self.blocks])

    def transposed_times(self, by_row: Floats) -> Floats:
        """``X' v``."""
        parts = zip(self.blocks, self._split(by_row), strict=True)
        return np.sum([part @ block for block, part in parts], axis=0)

    def gram(self, weight: Floats) -> Floats:
        """``X' W X``; a dense product is fastest unless there are many levels."""
        total = np.zeros((self.blocks[0].shape[1],) * 2)
        for block, part in zip(self.blocks, self._split(weight), strict=True):
            if block.shape[1] > 15 * block.nnz / len(part):
                total += (block.T @ (block * part[:, None])).toarray()
            else:
                dense = block.toarray()
                dense *= np.sqrt(part[:, None])
                total += dense.T @ dense
        return total

    def triangle(self, weight: Floats, precision: Floats) -> Floats:
        """The R of a QR decomposition, with ``R' R = X' W X + precision``. Slow, but exact."""
        values, vectors = np.linalg.eigh(precision)
        upper = (vectors * np.sqrt(values.clip(0))).T
        for block, part in zip(self.blocks, self._split(weight), strict=True):
            upper = np.linalg.qr(np.vstack([upper, block.toarray() * np.sqrt(part[:, None])]), "r")
        return upper

    @cached_property
    def holds_numbers(self) -> Flags:
        """Which columns hold values outside 0 to 1, and so are neither levels nor splines."""
        found = np.zeros(self.blocks[0].shape[1], dtype=bool)
        for block in self.blocks:
            found[block.indices[(block.data < 0) | (block.data > 1)]] = True
        return found


@dataclass(frozen=True)
class Solver:
    """Inverts a design's information in the columns that are no combination of earlier ones."""

    design: Design
    kept: list[int]
    needs_qr: bool

    @classmethod
    def of(cls, design: Design, weight: Floats, precision: Floats) -> tuple["Solver", Floats]:
        """Find the independent columns. Returns the solver, and its `root` at these weights.

        Numbers far from zero, such as a year and its square, are nearly parallel. X'WX cannot
        tell those from columns that really repeat, so a QR decomposition is used for them.
        """
        gram = design.gram(weight) + precision
        apart = _distances_from_earlier(gram)
        is_unclear = (apart < _POORLY_APART) & (np.diag(gram) > 0)
        if is_unclear.any() and design.holds_numbers[is_unclear].any():
            solver = cls(design, _independent_columns(design.triangle(weight, precision)), True)
            return solver, solver.root(weight, precision)
        solver = cls(design, np.flatnonzero(apart > _NOT_APART).tolist(), False)
        return solver, solver._root_of_gram(gram)

    def root(self, weight: Floats, precision: Floats) -> Floats:
        """A matrix whose product with its own transpose is the inverse of the information."""
        if not np.isfinite(weight).all():
            raise DivergedError("The GLM's information matrix is not finite.")
        if not self.needs_qr:
            return self._root_of_gram(self.design.gram(weight) + precision)
        return self._inverse(
            np.linalg.qr(self.design.triangle(weight, precision)[:, self.kept], "r")
        )

    def _root_of_gram(self, gram: Floats) -> Floats:
        own = gram[np.ix_(self.kept, self.kept)]
        try:
            return self._inverse(linalg.cholesky(own + 1e-13 * np.diag(np.diag(own))))
        except (linalg.LinAlgError, ValueError) as error:
            raise DivergedError("The GLM's information matrix is singular.") from error

    def _inverse(self, upper: Floats) -> Floats:
        root = np.zeros((self.design.blocks[0].shape[1], len(self.kept)))
        root[self.kept] = linalg.solve_triangular(upper, np.eye(len(upper)))
        return root


def _distances_from_earlier(gram: Floats) -> Floats:
    """The share of each column's squared size that earlier ones leave, by a Cholesky sweep."""
    factor, shares = np.zeros_like(gram), np.zeros(len(gram))
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > _NOT_APART * gram[j, j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
            shares[j] = rest[0] / gram[j, j]
    return shares


def _independent_columns(matrix: Floats) -> list[int]:
    """The columns that differ from any sum of earlier ones by more than that sum's rounding."""
    sizes, kept = np.linalg.norm(matrix, axis=0), list[int]()
    basis, upper = np.zeros_like(matrix), np.zeros_like(matrix)
    for j, column in enumerate(matrix.T):
        count = len(kept)
        along = basis[:, :count].T @ column
        along += basis[:, :count].T @ (column - basis[:, :count] @ along)
        rest = column - basis[:, :count] @ along
        terms = linalg.solve_triangular(upper[:count, :count], along) if count else along
        if (distance := np.linalg.norm(rest)) > _ROUNDING_ERROR * (
            sizes[j] + np.abs(terms) @ sizes[kept]
        ):
            basis[:, count], upper[: count + 1, count] = rest / distance, np.r_[along, distance]
            kept.append(j)
    return kept


@dataclass(frozen=True)
class Maximum:
    """A fit's coefficients and linear predictor.

    Attributes
    ----------
    root
        Its product with its own transpose is the inverse of the last step's information.
    runaway
        The rows whose linear predictor was still on its way to infinity, as in a level
        without claims.
    """

    beta: Floats
    eta: Floats
    solver: Solver
    root: Floats
    runaway: Flags


def maximise(
    design: Design,
    family: Family,
    response: Response,
    precision: Floats,
    start: Floats,
    tolerance: float = 1e-13,
) -> Maximum:
    """Maximise the penalised likelihood, or raise `DivergedError`.

    The fit ends when a step would gain less than `tolerance` times the deviance at the `start`.
    """
    y, weight = response.y, response.weight

    def evaluate(beta: Floats) -> tuple[float, Floats]:
        link_value = design.times(beta)
        value = family.deviance(response, link_value) * weight.sum() + beta @ precision @ beta
        return float(value), link_value + response.offset

    beta, (current, eta) = start, evaluate(start)
    # A perfect fit has no deviance to measure its rounding error by.
    scale = current + 1e-3 * float(weight @ family.information(eta) * np.mean(eta**2))
    curvature = weight * family.curvature(y, eta)
    solver, root = Solver.of(design, curvature, precision)
    inverted_at, moved_by = eta, np.zeros(len(eta))
    for _ in range(_MOST_STEPS):
        # The information takes most of a step's time, and near the end it hardly changes.
        if np.abs(eta - inverted_at).max() > 0.02 and not family.link.is_additive:
            root, inverted_at = solver.root(weight * family.curvature(y, eta), precision), eta
        slope = design.transposed_times(weight * family.slope(y, eta)) + precision @ beta
        goal = beta - root @ (slope @ root)
        promised = float(slope @ (beta - goal))
        for halving in range(_MOST_HALVINGS):
            candidate = beta + (goal - beta) / 2**halving
            value, moved = evaluate(candidate)
            if value <= current:
                break
        else:
            if not promised <= 1e-6 * scale:
                raise DivergedError("The GLM did not converge: no step improves its fit.")
            break
        gain, moved_by = current - value, moved - eta
        beta, eta, current = candidate, moved, value
        if promised <= tolerance * scale or (
            gain <= tolerance * scale and promised <= 1e-6 * scale
        ):
            break
    else:
        raise DivergedError(f"The GLM did not converge in {_MOST_STEPS} steps.")
    return Maximum(beta, eta, solver, root, family.is_extreme(y) & (np.abs(moved_by) > 0.1))
