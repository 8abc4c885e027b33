"""The D criterion, and designs that optimise it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rsmtune.doe.coding import coded_values
from rsmtune.doe.factors import Choice, Floats, Space
from rsmtune.errors import InputError
from rsmtune.frames import to_pandas


def d_criterion(matrix: ArrayLike) -> float:
    """``det((X'X)^-1)`` of a model matrix `X`, taken as it is. Smaller is more precise.

    Examples
    --------
    >>> round(d_criterion([[-1, -1], [1, -1], [-1, 1], [1, 1]]), 6)
    0.0625
    """
    table = pd.DataFrame(matrix)
    x = coded_values(table, list(table))
    if np.linalg.matrix_rank(x) < x.shape[1]:
        return np.inf
    return float(np.exp(-np.linalg.slogdet(x.T @ x)[1]))


def coded_half_widths(
    space: Space, center: Mapping[str, Any], half_width: Mapping[str, float]
) -> dict[str, float]:
    """Natural half-widths about a centre in coded units; ordered levels count in places."""
    return {
        name: 2 * width / (len(factor.levels) - 1)
        if isinstance(factor := space[name], Choice)
        else factor.code(center[name] + width) - factor.code(center[name])
        for name, width in half_width.items()
    }


def compare_out_of_range(
    design: pd.DataFrame,
    space: Mapping[str, Any],
    center: Mapping[str, Any],
    half_width: Mapping[str, float],
) -> dict[str, float]:
    """The D criterion of a design's linear columns with out-of-range points clipped or wrapped.

    Parameters
    ----------
    design
        Coded runs, a column a factor.
    space
        The factors whose hard bounds apply. Only ordered choices can wrap; others are clipped
        either way. Entries in range, and columns not named here, stay as they are.
    center, half_width
        Where the design's 0 lies, and how far its 1 is from there, in natural units.
    """
    factors, design = Space(space), to_pandas(design, "design")
    for argument, given in (("design", design), ("center", center), ("half_width", half_width)):
        if lacking := [name for name in factors if name not in given]:
            raise InputError(f"`{argument}` lacks the factor {lacking[0]!r}.")
    widths = coded_half_widths(factors, center, {name: half_width[name] for name in factors})
    criteria = {}
    for rule in ("clip", "wrap"):
        moved = design.drop(columns="block", errors="ignore").astype(float)
        for name, factor in factors.items():
            middle = factor.code(center[name])
            coded = middle + widths[name] * moved[name].to_numpy()
            clipped = ruled = factor
            if isinstance(factor, Choice) and factor.ordered:
                clipped = replace(factor, out_of_range="clip")
                ruled = replace(factor, out_of_range="wrap" if rule == "wrap" else "clip")
            least, most = clipped.settle(np.array([-1e3, 1e3]))
            coded = np.where((coded < least) | (coded > most), ruled.settle(coded), coded)
            moved[name] = (coded - middle) / widths[name]
        criteria[rule] = d_criterion(moved)
    return criteria


def main_effects_matrix(coded: Floats, level_counts: Sequence[int]) -> Floats:
    """An intercept, each ordered factor, and sum-to-zero contrasts of each nominal one."""
    columns = [np.ones((len(coded), 1))]
    for values, count in zip(coded.T, level_counts, strict=True):
        if count:
            contrasts = np.vstack([-np.ones(count - 1), np.eye(count - 1)])
            columns.append(contrasts[np.rint((values + 1) / 2 * (count - 1)).astype(int)])
        else:
            columns.append(values[:, None])
    return np.hstack(columns)


def exchange(
    start: Floats,
    options: Mapping[int, Sequence[float]],
    model_matrix: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> Floats:
    """Make a design D-optimal in some columns by coordinate exchange from a random start.

    `options` gives the values open to each such column; the others keep those of `start`.
    """
    design = start.copy()
    for j, values in options.items():
        design[:, j] = rng.permutation(np.resize(values, len(design)))
    matrix = model_matrix(design)
    # The slight ridge lets a design with fewer runs than terms be improved too.
    information = matrix.T @ matrix + 1e-3 * np.eye(matrix.shape[1])
    for _ in range(10):
        before = design.copy()
        for i in range(len(design)):
            for j, values in options.items():
                rows = np.tile(design[i], (len(values), 1))
                rows[:, j] = values
                terms = model_matrix(rows)
                others = information - np.outer(matrix[i], matrix[i])
                gains = (terms * np.linalg.solve(others, terms.T).T).sum(axis=1)
                best = int(np.argmax(gains * (1 + 1e-6 * (rows[:, j] == design[i, j]))))
                design[i], matrix[i] = rows[best], terms[best]
                information = others + np.outer(terms[best], terms[best])
        if (design == before).all():
            break
    return design
