"""Preprocessors. Each is learned on a fold's training rows, and replayed as a step."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from rsmtune.data.bands import band_of
from rsmtune.data.columns import Floats
from rsmtune.data.schema import Column, Schema
from rsmtune.data.splits import k_folds
from rsmtune.models.composites import Filled, Mapped, Step
from rsmtune.models.libraries import import_library
from rsmtune.models.training import Training
from rsmtune.models.trees.lightgbm import REPEATABLE
from rsmtune.pricing.segments import commonest

#: From training rows, a method and a seed, a step and the rows after it.
Preprocessor = Callable[[Training, str, int], tuple[Step, Training]]
_SAMPLE = 20_000


def _after(training: Training, columns: Sequence[Column], x: Floats) -> Training:
    return replace(training, schema=Schema(tuple(columns)), x=x)


def _numeric(name: str, values: Floats) -> Column:
    gaps = np.isnan(values)
    median = 0.0 if gaps.all() else float(np.median(values[~gaps]))
    return Column(name, median=median, has_missing=bool(gaps.any()))


def subset(training: Training, kept: Sequence[int]) -> tuple[Step, Training]:
    """Keep the columns at these positions."""
    step = Mapped([(int(j), [], []) for j in kept])
    return step, _after(
        training, [training.schema.columns[j] for j in kept], step.apply(training.x)
    )


def select(training: Training, method: str, seed: int) -> tuple[Step, Training]:
    """Keep columns that pass a lenient score test alone, or that give 98% of some trees' gain."""
    residual, weight = training.working_residuals()
    schema = training.schema
    if method == "trees":
        lightgbm = import_library("lightgbm")
        rows = lightgbm.Dataset(
            training.x, residual, weight=weight, categorical_feature=schema.categorical
        )
        params = REPEATABLE | {
            "num_leaves": 8,
            "seed": seed,
            "min_data_in_leaf": len(weight) // 200 + 5,
        }
        gain = lightgbm.train(params, rows, 40).feature_importance("gain")
        ranked = np.argsort(-gain, kind="stable")
        return subset(
            training,
            sorted(ranked[: np.searchsorted(gain[ranked].cumsum(), 0.98 * gain.sum()) + 1]),
        )
    dispersion, p_values = np.sum((weight * residual) ** 2) / weight.sum(), []
    for column, values in zip(schema.columns, training.x.T, strict=True):
        bands = values.astype(int) if column.levels else band_of(values, column.starts)
        sums, mass = np.bincount(bands, weight * residual), np.bincount(bands, weight)
        statistic = np.sum(sums[mass > 0] ** 2 / mass[mass > 0]) / dispersion
        p_values.append(special.chdtrc(max(np.count_nonzero(mass) - 1, 1), statistic))
    return subset(training, [j for j, p in enumerate(p_values) if p <= max(0.2, min(p_values))])


def impute(training: Training, method: str, seed: int) -> tuple[Step, Training]:
    """Fill numeric gaps with the median, the nearest cluster's centre, or chained regressions.

    A monotone column takes no part, or moving it would move the others' filled values.
    """
    columns = training.schema.columns
    free = [
        j for j, c in enumerate(columns) if c.levels is None and c.name not in training.monotone
    ]
    if not free:
        return subset(training, range(len(columns)))
    x, medians = (
        training.x[:: len(training.x) // _SAMPLE + 1, free],
        [columns[j].median for j in free],
    )
    whole = np.where(np.isnan(x), medians, x)
    scales, centres, regressions = (
        np.where(whole.std(axis=0) > 0, whole.std(axis=0), 1.0),
        [medians],
        [],
    )
    # Too few distinct rows for the clusters, or rounds too few to converge, do no harm here.
    with warnings.catch_warnings(action="ignore"):
        from sklearn.cluster import KMeans
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer

        if method == "cluster":
            clusters = KMeans(min(8, len(x)), random_state=seed).fit(whole / scales)
            centres = (clusters.cluster_centers_ * scales).tolist()
        elif method == "iterative":
            options = {
                "initial_strategy": "median",
                "keep_empty_features": True,
                "skip_complete": True,
            }
            imputer = IterativeImputer(
                max_iter=3, n_nearest_features=20, random_state=seed, **options
            )
            for place, others, fit in imputer.fit(x / scales).imputation_sequence_:
                slopes = np.zeros(len(free))
                slopes[others] = fit.coef_ * scales[place] / scales[others]
                regressions.append(
                    (int(place), float(fit.intercept_ * scales[place]), slopes.tolist())
                )
    step = Filled(free, centres, scales.tolist(), regressions)
    filled = [replace(c, has_missing=False) if j in free else c for j, c in enumerate(columns)]
    return step, _after(training, filled, step.apply(training.x))


def _credible_means(codes: Floats, residual: Floats, weight: Floats, levels: int) -> Floats:
    """Each level's mean residual, shrunk by Bühlmann and Straub's credibility."""
    sums, mass = (
        np.bincount(codes.astype(int), each, levels) for each in (weight * residual, weight)
    )
    within = np.sum((weight * residual) ** 2) / weight.sum()
    between = np.sum(sums[mass > 0] ** 2 / mass[mass > 0] - within) / weight.sum()
    return sums / (mass + within / max(between, 1e-4 * within) + 1e-12)


def encode(training: Training, method: str, seed: int) -> tuple[Step, Training]:
    """Make categories numbers: flags of the commonest levels, ranks, or the levels' experience.

    A training row's experience comes from the other four fifths of the rows, never from itself.
    """
    residual, weight = training.working_residuals()
    maps: list[tuple[int, list[float], list[float]]] = []
    names: list[Column | str] = []
    for j, column in enumerate(training.schema.columns):
        codes = np.arange(len(column.levels or ()), dtype=float)
        tables = {column.name: codes}
        if column.levels and method == "onehot":
            tables = {
                f"{column.name}[{column.levels[c]}]": 1.0 * (codes == c)
                for c in sorted(commonest(column))
            }
        elif column.levels and method == "target":
            tables = {column.name: _credible_means(training.x[:, j], residual, weight, len(codes))}
        maps += [(j, codes.tolist(), table.tolist()) for table in tables.values()]
        names += list(tables) if column.levels else [column]
    step = Mapped(maps)
    x = step.apply(training.x)
    for train, held in (
        k_folds(training.response.y, training.group, 5, seed) if method == "target" else ()
    ):
        for j in training.schema.categorical:
            means = _credible_means(
                training.x[train, j], residual[train], weight[train], len(maps[j][1])
            )
            x[held, j] = means[training.x[held, j].astype(int)]
    columns = [_numeric(n, v) if isinstance(n, str) else n for n, v in zip(names, x.T, strict=True)]
    return step, _after(training, columns, x)


def scale(training: Training, method: str, seed: int) -> tuple[Step, Training]:
    """Map numbers to their quantiles or, capped at the outer 1%, to robust standard scores.

    Neither map ever falls, so monotone columns keep their direction.
    """
    from sklearn.preprocessing import QuantileTransformer

    maps: list[tuple[int, list[float], list[float]]] = []
    for j, column in enumerate(training.schema.columns):
        values = training.x[~np.isnan(training.x[:, j]), j, None]
        points = scaled = np.zeros(0)
        if column.levels is None and len(values) > 100:
            ranks = QuantileTransformer(n_quantiles=101, random_state=seed).fit(values)
            quantiles = ranks.quantiles_[:, 0]
            points = np.unique(quantiles if method == "quantile" else quantiles[[1, -2]])
            spread = quantiles[75] - quantiles[25] or 1.0
            robust = (points - quantiles[50]) / spread
            scaled = ranks.transform(points[:, None])[:, 0] if method == "quantile" else robust
        maps.append((j, points.tolist(), scaled.tolist()) if len(points) > 1 else (j, [], []))
    step = Mapped(maps)
    x, before = step.apply(training.x), training.schema.columns
    columns = [
        _numeric(c.name, v) if m[1] else c for c, v, m in zip(before, x.T, maps, strict=True)
    ]
    return step, _after(training, columns, x)


#: In their order, each with its methods beside "none".
PREPROCESSORS: dict[str, tuple[Preprocessor, tuple[str, ...]]] = {
    "selection": (select, ("univariate", "trees")),
    "imputation": (impute, ("simple", "cluster", "iterative")),
    "encoding": (encode, ("onehot", "ordinal", "target")),
    "scaling": (scale, ("robust", "quantile")),
}
