"""Penalised Fisher scoring, on a design held as blocks of rows."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize, sparse

from rsmtune.data.columns import Floats
from rsmtune.errors import DivergedError
from rsmtune.models.families import Family, Response

Blocks = Sequence[sparse.csr_array]
_MAX_STEPS = 100


def _gram(block: sparse.csr_array, weight: Floats) -> Floats:
    """``X' W X``; a dense product is fastest unless there are many levels."""
    if block.shape[1] > 15 * block.nnz / len(weight):
        return (block.T @ (block * weight[:, None])).toarray()
    dense = block.toarray()
    dense *= np.sqrt(weight[:, None])
    return dense.T @ dense


def _independent_columns(gram: Floats) -> list[int]:
    """The columns that are no combination of earlier ones, by a Cholesky sweep."""
    factor, kept = np.zeros_like(gram), []
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > 1e-11 * gram[j, j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
            kept.append(j)
    return kept


def _inverse(curvature: Floats, kept: list[int]) -> Floats:
    """The inverse in the kept columns, and zero in the others."""
    if not np.isfinite(curvature).all():
        raise DivergedError("The GLM's information matrix is not finite.")
    cells, inverse = np.ix_(kept, kept), np.zeros_like(curvature)
    scale = np.sqrt(np.outer(*[np.diag(curvature)[kept]] * 2))
    inverse[cells] = np.linalg.inv(curvature[cells] / scale + 1e-14 * np.eye(len(kept))) / scale
    return inverse


def _project(beta: Floats, inverse: Floats, rises: Floats) -> Floats:
    """The nearest point, by the information, with ``rises @ beta >= 0``; from the dual problem."""
    dual = rises @ inverse @ rises.T
    root = linalg.cholesky(dual + 1e-12 * np.trace(dual) * np.eye(len(dual)))
    pull = -linalg.solve_triangular(root, rises @ beta, trans="T")
    return beta + inverse @ rises.T @ optimize.nnls(root, pull, maxiter=100 * len(dual))[0]


def maximise(
    blocks: Blocks,
    family: Family,
    response: Response,
    precision: Floats,
    ordered: Sequence[tuple[slice, int]],
) -> tuple[Floats, Floats]:
    """The coefficients, and the inverse of their penalised information.

    `ordered` lists runs of coefficients, each with 1 if they must rise, -1 if fall, else 0.
    """
    y, weight, size = response.y, response.weight, len(precision)
    cuts = np.cumsum([block.shape[0] for block in blocks[:-1]], dtype=int)
    ordered = [(span, sign) for span, sign in ordered if sign]
    rises = [sign * np.diff(np.eye(size)[span], axis=0) for span, sign in ordered]

    def evaluate(beta: Floats) -> tuple[float, Floats]:
        score = np.concatenate([block @ beta for block in blocks])
        value = family.deviance(response, score) * weight.sum() + beta @ precision @ beta
        return float(value), score + response.offset

    def information(eta: Floats) -> Floats:
        weights = np.split(weight * family.information(eta), cuts)
        return sum(map(_gram, blocks, weights), precision)

    beta = np.zeros(size)
    beta[0] = family.balance(response)
    null, eta = evaluate(beta)
    curvature = information(eta)
    kept, current = _independent_columns(curvature), null
    inverse, inverted_at = _inverse(curvature, kept), eta
    for _ in range(_MAX_STEPS):
        # The information takes most of a step's time, and near the end it hardly changes.
        if np.abs(eta - inverted_at).max() > 0.02 and family.name not in ("gaussian", "gamma"):
            inverse, inverted_at = _inverse(information(eta), kept), eta
        slopes = zip(blocks, np.split(weight * family.slope(y, eta), cuts), strict=True)
        goal = beta - inverse @ sum((part @ block for block, part in slopes), precision @ beta)
        if rises:
            goal = _project(goal, inverse, np.vstack(rises))
        for halving in range(30):
            candidate = beta + (goal - beta) / 2**halving
            value, moved = evaluate(candidate)
            if value <= current:
                break
        else:
            break
        beta, eta, gain, current = candidate, moved, current - value, value
        if gain <= 1e-13 * null:
            break
    for span, sign in ordered:
        # The projection holds to rounding error, and the constraint must hold exactly.
        beta[span] = sign * np.maximum.accumulate(sign * beta[span])
    return beta, inverse
