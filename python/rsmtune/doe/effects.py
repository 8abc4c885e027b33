"""Factorial effects (high minus low) and their intervals."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from rsmtune.doe.factors import Choice, Factor, Floats, Space
from rsmtune.doe.optimal import main_effects_matrix
from rsmtune.errors import InputError
from rsmtune.frames import to_pandas

COLUMNS = ["term", "estimate", "std_error", "conf_low", "conf_high"]


def require_level(level: float) -> None:
    """Refuse a confidence level that is no probability."""
    if not 0 < level < 1:
        raise InputError(f"`level` must lie between 0 and 1, not {level!r}.")


def effect_table(
    terms: Sequence[str], estimate: Floats, error: Floats, df: Floats | int, level: float = 0.95
) -> pd.DataFrame:
    """Effects with t intervals that hold for all of them at once, by Bonferroni's bound."""
    margin = error * special.stdtrit(df, 1 - (1 - level) / (2 * max(len(terms), 1)))
    values = (list(terms), estimate, error, estimate - margin, estimate + margin)
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))


def effect_intervals(
    per_fold: pd.DataFrame, *, overlap: float | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Intervals for effects that were estimated once in each cross-validation fold.

    Folds share training rows, so the variance of the mean over ``k`` folds is taken as
    ``s^2 (1 / k + overlap)`` (Nadeau and Bengio), with t on ``k - 1`` degrees of freedom.
    ``conf_low`` and ``conf_high`` hold for all effects at once; ``unadjusted_low`` and
    ``unadjusted_high`` for one effect chosen beforehand.

    Parameters
    ----------
    per_fold
        A row a fold and a column an effect.
    overlap
        Scoring rows over training rows; by default ``1 / (k - 1)``.
    level
        The confidence level.
    """
    per_fold = to_pandas(per_fold, "per_fold")
    k = len(per_fold)
    if k < 2:
        raise InputError(f"Intervals need at least two folds, not {k}.")
    require_level(level)
    estimate = per_fold.mean().to_numpy()
    error = per_fold.std().to_numpy() * np.sqrt(
        1 / k + (1 / (k - 1) if overlap is None else overlap)
    )
    margin = error * special.stdtrit(k - 1, (1 + level) / 2)
    table = effect_table(list(per_fold.columns), estimate, error, k - 1, level)
    return table.assign(unadjusted_low=estimate - margin, unadjusted_high=estimate + margin)


def level_contrasts(name: str, factor: Factor) -> list[tuple[str, float, float]]:
    """A factor's main effects as (term, coded low, coded high).

    There is one, unless the factor is nominal with several levels: then each meets the default.
    """
    if not isinstance(factor, Choice) or factor.ordered or len(factor.levels) == 2:
        return [(name, -1.0, 1.0)]
    others = [level for level in factor.levels if level != factor.default]
    return [
        (f"{name}[{level}]", factor.code(factor.default), factor.code(level)) for level in others
    ]


def screening_effects(space: Space, coded: Floats, y: Floats, shared: str | None) -> pd.DataFrame:
    """Main effects, and the interactions that a screening design can tell apart.

    Runs that differ only in the factor `shared` were read off one fit, and their errors are
    correlated. As in a split plot, effects that do not involve it are judged on the fits' means.
    """
    counts = space.level_counts
    main = main_effects_matrix(coded, counts)
    terms, contrasts = [], []
    for j, (name, factor) in enumerate(space.items()):
        for term, low, high in level_contrasts(name, factor):
            ends = np.zeros((2, len(space)))
            ends[:, j] = low, high
            terms.append((term, name == shared))
            contrasts.append(np.diff(main_effects_matrix(ends, counts), axis=0)[0])
    pairs = [
        (i, j) for i, j in combinations(range(len(space)), 2) if max(counts[i], counts[j]) <= 2
    ]
    matrix = np.column_stack([main, *(coded[:, i] * coded[:, j] for i, j in pairs)])
    if np.linalg.matrix_rank(matrix) < matrix.shape[1] or len(y) < matrix.shape[1] + 2:
        matrix, pairs = main, []
    weights = np.zeros((len(terms) + len(pairs), matrix.shape[1]))
    weights[: len(terms), : main.shape[1]] = contrasts
    weights[len(terms) :, main.shape[1] :] = 2 * np.eye(len(pairs))
    named = [(space.names[i], space.names[j]) for i, j in pairs]
    terms += [(":".join(pair), shared in pair) for pair in named]
    # Centre points lie off the plane wherever there is curvature, which is not error.
    centre = (np.abs(coded[:, ~space.nominal]) < 0.999).any(axis=1)
    matrix, weights = np.column_stack([matrix, centre]), np.pad(weights, ((0, 0), (0, 1)))
    estimate, error, df = _contrasts(matrix, y - y[0], weights)
    if shared is not None:
        others = np.delete(coded, space.names.index(shared), axis=1)
        fit = np.unique(
            np.column_stack([others, centre * np.arange(len(y))]), axis=0, return_inverse=True
        )[1]
        means = np.eye(fit.max() + 1)[fit].T / np.bincount(fit)[:, None]
        _, whole_error, whole_df = _contrasts(means @ matrix, means @ (y - y[0]), weights)
        whole = np.array([not within for _, within in terms])
        error, df = np.where(whole, whole_error, error), np.where(whole, whole_df, df)
    return effect_table([term for term, _ in terms], estimate, error, df)


def _contrasts(matrix: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Least-squares contrasts, their standard errors and degrees of freedom; NaN if unknown."""
    inverse = np.linalg.pinv(matrix)
    df = len(y) - np.linalg.matrix_rank(matrix)
    residuals = y - matrix @ inverse @ y
    spread = np.sqrt(residuals @ residuals / df) if df else np.nan
    estimable = np.where(np.isclose(weights @ inverse @ matrix, weights).all(axis=1), 1.0, np.nan)
    error = spread * np.linalg.norm(weights @ inverse, axis=1)
    return estimable * (weights @ inverse @ y), estimable * error, np.full(len(weights), df)
