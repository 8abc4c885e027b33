"""Resampling toward the rows with claims, undone by weights so that prices stay unbiased."""

from dataclasses import replace

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.models.training import Training

BALANCERS = ("over", "under", "smote")
_COPIES, _KEPT, _NEIGHBOURS = 3, 0.3, 5


def balance(training: Training, method: str, seed: int) -> Training:
    """Training rows in which claims are commoner, but carry the weight that they had."""
    rng, response = np.random.default_rng(seed), training.response
    claims, free = np.flatnonzero(response.y != 0), np.flatnonzero(response.y == 0)
    weight = response.weight.copy()
    if method == "under":
        count = min(max(round(_KEPT * len(free)), len(claims)), len(free))
        kept = rng.choice(free, count, replace=False)
        weight[kept] *= weight[free].sum() / weight[kept].sum()
        rows = np.sort(np.r_[claims, kept])
    else:
        weight[claims] /= _COPIES
        rows = np.r_[np.arange(len(weight)), np.tile(claims, _COPIES - 1)]
    # A row and its copies are one group, so that early stopping never link values a row's own twin.
    group = np.arange(len(weight)) if training.group is None else training.group
    balanced = replace(training, response=replace(response, weight=weight), group=group).take(rows)
    if method == "smote":
        _interpolate(balanced.x[len(weight) :], training, claims, rng)
    return balanced


def _interpolate(
    copies: Floats, training: Training, claims: Ints, rng: np.random.Generator
) -> None:
    """Move each copy's numbers part of the way to a near row with a claim (SMOTE)."""
    from sklearn.neighbors import NearestNeighbors

    numeric = [j for j, column in enumerate(training.schema.columns) if column.levels is None]
    if not numeric or len(claims) <= _NEIGHBOURS:
        return
    x = training.x[np.ix_(claims, numeric)]
    whole = np.where(np.isnan(x), [training.schema.columns[j].median for j in numeric], x)
    search = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(whole / (whole.std(axis=0) + 1e-12))
    near = np.tile(search.kneighbors(return_distance=False), (_COPIES - 1, 1))
    goal = x[near[np.arange(len(near)), rng.integers(_NEIGHBOURS, size=len(near))]]
    copies[:, numeric] += rng.random((len(near), 1)) * np.nan_to_num(goal - copies[:, numeric])
