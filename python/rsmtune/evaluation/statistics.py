"""The statistics of a factorial cross-validation, and which way each of them is better."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.errors import InputError
from rsmtune.evaluation.objective import DIRECTIONS, Measure, Metric, require_value, users_measure
from rsmtune.findings import Direction
from rsmtune.models.metrics import METRICS, Actuals

_QUANTILES = {"min": 0, "first_quartile": 0.25, "median": 0.5, "third_quartile": 0.75, "max": 1}


def _residual_quantile(share: float, actuals: Actuals, link_values: Floats) -> float:
    residuals = actuals.target - actuals.expected(link_values)
    if np.ptp(actuals.weight):
        return float(np.quantile(residuals, share, weights=actuals.weight, method="inverted_cdf"))
    return float(np.quantile(residuals, share))


def fold_statistics(
    metrics: Mapping[str, Any], metric: str, factors: Collection[str], actuals: Actuals
) -> tuple[dict[str, Measure], dict[str, Direction]]:
    """The statistics by name, and their directions.

    They are the residuals' quartiles, mean and root mean square; the deviance; the user's
    `metrics`; and the `metric` to analyse, where that is another built-in one.
    """
    measures: dict[str, Measure] = {
        name: partial(_residual_quantile, share) for name, share in _QUANTILES.items()
    }
    measures["mean"] = METRICS["mean_error"]
    directions: dict[str, Direction] = dict.fromkeys(measures, "zero")
    for name in ("rmse", "deviance", *({metric} & DIRECTIONS.keys() - metrics.keys())):
        measures[name], directions[name] = METRICS[name], DIRECTIONS[name]
    taken = {*measures, *factors, "round", "run", "fold", "seed", "learning_rate"}
    for name, function in metrics.items():
        if isinstance(function, Metric) and name == "rmse":
            continue
        if name in taken or not (callable(function) or isinstance(function, Metric)):
            raise InputError(
                f"The metric {name!r} must be a function, under a name not yet in use."
            )
        measures[name], directions[name] = users_measure(function), _direction(function, actuals)
    if metric not in measures:
        known = ", ".join({**measures, **DIRECTIONS})
        raise InputError(f"`metric` must be one of {known}, not {metric!r}.")
    require_value(metric, measures[metric], actuals)
    return measures, directions


def _direction(function: Any, actuals: Actuals) -> Direction:
    """A function is maximised if it scores good predictions above the same ones shuffled."""
    if isinstance(function, Metric):
        return function.direction
    actual = actuals.target
    good = 0.8 * actual + 0.2 * actual.mean()
    shuffled = np.random.default_rng(0).permutation(good)
    better, worse = (float(function(actual.copy(), each)) for each in (good, shuffled))
    is_higher = better - worse > 1e-9 * (abs(better) + abs(worse) + np.abs(actual).mean())
    return "maximize" if is_higher else "minimize"
