"""Factorial cross-validation: a two-level design on shared folds, and what it says to do next."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.data.roles import Names
from rsmtune.doe.effects import effect_intervals
from rsmtune.doe.frames import require_count
from rsmtune.errors import InputError, StudyError
from rsmtune.models.boosting import Boosting
from rsmtune.models.catalogue import find_learner
from rsmtune.models.metrics import Book
from rsmtune.search.loop import one_thread
from rsmtune.search.trials import Outcome, Run, Trial
from rsmtune.study.conclusion import run_table
from rsmtune.study.devices import place
from rsmtune.study.driver import Display
from rsmtune.study.experiment import Experiment
from rsmtune.study.grids import Grid
from rsmtune.study.layout import FoldFeatures, Folds, Layout
from rsmtune.study.result import FactorialResult
from rsmtune.study.spaces import study_params
from rsmtune.study.workers import Failure, Threads
from rsmtune.termination import unwinding_on_termination

Metrics = Mapping[str, Callable[[Floats, Floats], float]]
_QUANTILES = {"min": 0, "first_quartile": 0.25, "median": 0.5, "third_quartile": 0.75, "max": 1}
_BUILT_IN = (*_QUANTILES, "mean", "rmse", "deviance")
_SHORT_FIT_CELLS = 200_000


def factorial_cv(
    table: pd.DataFrame,
    target: str,
    grid: Mapping[str, Sequence[Any]] | pd.DataFrame,
    *,
    exposure: str | None = None,
    weight: str | None = None,
    offset: str | None = None,
    ignore: Names = (),
    categorical: Names = (),
    keep: Names = (),
    group: str | None = None,
    time: str | None = None,
    baseline: str | None = None,
    monotone: Mapping[str, str | int] | None = None,
    test_column: str | None = None,
    test_share: float = 0.2,
    folds: Folds = 5,
    family: str | None = None,
    tweedie_power: float = 1.5,
    model: Any = "catboost",
    glm: str = "auto",
    params: Mapping[str, Any] | None = None,
    resolution: int | None = None,
    metrics: Metrics | None = None,
    metric: str | None = None,
    maximize: bool = False,
    rounds: int = 1,
    seed: int = 0,
    tolerance: float | None = None,
    workers: int | None = None,
    run_timeout: float = 3600,
    progress: bool = True,
    fold_features: FoldFeatures | None = None,
) -> FactorialResult:
    """Cross-validate a two-level factorial design, and refit its best setting for the test rows.

    Arguments not listed here are those of `tune`.

    Parameters
    ----------
    grid
        Two levels by setting, or a table of settings that is a factorial or a regular fraction.
    resolution
        Run the smallest fraction of at least this resolution.
    metrics
        Further statistics by name, each a function of the actual and the predicted values.
    metric, maximize
        The statistic to analyse, by default ``rmse`` for the Gaussian family and otherwise
        ``deviance``; and whether higher is better.
    rounds
        The most designs to run, each moved in the direction that the last one showed.
    tolerance
        An effect too small to matter: by default 1% of the metric, or 0.1% of a deviance.
    """
    layout = Layout.of(locals())
    require_count("rounds", rounds, 1)
    if len(layout.folds) < 2:
        raise InputError("Intervals need at least two folds.")
    current, learner, metrics = Grid.of(grid, resolution), find_learner(model), metrics or {}
    metric = metric or ("rmse" if layout.family.name == "gaussian" else "deviance")
    _check_metrics(metrics, metric, current)
    given = current.constant | dict(params or {})
    if learner.name == "glm" and "formula" not in current.levels:
        given.setdefault("formula", glm)
    fixed = study_params(learner, len(layout.folds[0][0]), given, current.levels)
    is_short = isinstance(learner, Boosting) and layout.portfolio.features.size < _SHORT_FIT_CELLS
    learner, fixed, pool = place(learner, fixed, workers=workers, run_timeout=run_timeout)
    if is_short and not pool.gpus:
        pool = Threads(workers, learner.library, run_timeout)
    experiment = Experiment(layout, learner, fixed, glm, seed, pool)
    experiment.check(current.settings, [*current.levels, *given])
    study = layout.identity() | {
        "model": learner.describe(),
        "glm": glm,
        "params": fixed,
        "seed": seed,
    }
    study |= {
        "grid": current.settings,
        "metrics": list(metrics),
        "metric": metric,
        "maximize": maximize,
    }
    study |= {"rounds": rounds, "tolerance": tolerance}

    def allowed(candidate: Grid) -> bool:
        try:
            experiment.check(candidate.settings, [])
        except InputError:
            return False
        return True

    overlap = float(np.mean([len(score) / len(train) for train, score in layout.folds]))
    fold_effects, decisions = [], []
    with (
        unwinding_on_termination(),
        closing(pool),
        Display(shown=progress) as display,
        one_thread(),
    ):
        display.say(*layout.describe(), f"Plan: {len(current.design)} settings a round.")
        sheet = _Scores(experiment, metrics, metric, display)
        for number in range(1, rounds + 1):
            values = sheet.measure(current, number)
            per_fold = pd.DataFrame(values.T) @ current.contrasts() * 2 / len(values)
            effects = effect_intervals(per_fold, overlap=overlap)
            effects["aliases"] = [", ".join(others) for others in current.aliases().values()]
            small = tolerance or abs(values.mean()) * (0.001 if metric == "deviance" else 0.01)
            decision = current.decide(effects, small, maximize=maximize)
            long = per_fold.assign(fold=per_fold.index + 1).melt(
                "fold", var_name="term", value_name="estimate"
            )
            fold_effects.append(long.assign(round=number))
            decisions.append(decision.assign(round=number))
            if number == rounds or (following := current.moved(decision, allowed)) is current:
                break
            current = following
        best = (max if maximize else min)(sheet.runs, key=lambda run: run.loss).trial.settings
        fitted = experiment.fitted(best)
    if isinstance(fitted, Failure):
        raise StudyError(f"The final fit of {best} failed ({fitted.status}): {fitted.message}")
    if layout.fold_features:
        layout.parts(layout.final)  # The last call is on the rows of the final model.
    test = _statistics(experiment.final.book, fitted.test, metrics) if len(fitted.test) else {}
    return FactorialResult(
        best=best,
        metric=metric,
        runs=run_table(sheet.runs, lambda replicate: experiment.fit_seed(0, replicate)),
        scores=pd.DataFrame(sheet.rows),
        effects=effects,
        fold_effects=pd.concat(fold_effects, ignore_index=True),
        decision=pd.concat(decisions, ignore_index=True),
        test=dict(test),
        notes=layout.notes,
        study=study,
        model=fitted.model,
        journal=sheet.runs,
    )


def _check_metrics(metrics: Metrics, metric: str, grid: Grid) -> None:
    for name, function in metrics.items():
        if name in (*_BUILT_IN, *grid.levels, "round", "run", "fold", "seed") or not callable(
            function
        ):
            raise InputError(
                f"The metric {name!r} must be a function, under a name not yet in use."
            )
    if metric not in (*_BUILT_IN, *metrics):
        raise InputError(
            f"`metric` must be one of {', '.join((*_BUILT_IN, *metrics))}, not {metric!r}."
        )


def _statistics(book: Book, score: Floats, metrics: Metrics) -> dict[str, float]:
    """The residuals' quartiles, mean and root mean square; the deviance; the user's metrics."""
    actual, predicted = book.target, book.expected(score)
    residuals = actual - predicted
    values = dict(
        zip(_QUANTILES, np.quantile(residuals, list(_QUANTILES.values())).tolist(), strict=True)
    )
    values |= {"mean": float(residuals.mean()), "rmse": float(np.sqrt(np.mean(residuals**2)))}
    return (
        values
        | {"deviance": book.deviance(score)}
        | {n: float(f(actual.copy(), predicted.copy())) for n, f in metrics.items()}
    )


class _Scores:
    """The runs of all rounds. A setting that an earlier round ran is not run again."""

    def __init__(
        self, experiment: Experiment, metrics: Metrics, metric: str, display: Display
    ) -> None:
        self.experiment, self.metrics, self.metric, self.display = (
            experiment,
            metrics,
            metric,
            display,
        )
        self.runs: list[Run] = []
        self.rows: list[dict[str, Any]] = []

    def measure(self, grid: Grid, number: int) -> Floats:
        """The metric for each of a grid's settings (rows) in each fold (columns)."""
        experiment, known = self.experiment, [run.trial.settings for run in self.runs]
        new = [settings for settings in grid.settings if settings not in known]
        measured = {}
        for i, scores in experiment.score([(each, 0) for each in new], keep_scores=True):
            if isinstance(scores, Failure):
                raise StudyError(
                    f"The setting {new[i]} failed ({scores.status}), and a factorial needs "
                    f"every corner. {scores.message}"
                )
            statistics = [
                _statistics(fold.book, np.asarray(score.score), self.metrics)
                for fold, score in zip(experiment.folds, scores, strict=True)
            ]
            measured[i] = statistics, sum(score.seconds for score in scores)
            lowest = min(
                np.mean([row[self.metric] for row in rows]) for rows, _ in measured.values()
            )
            self.display.update(
                f"round {number}", len(known) + len(measured), len(known) + len(new), lowest
            )
        for i, (statistics, seconds) in sorted(measured.items()):
            trial = Trial(len(self.runs) + 1, new[i], f"round {number}")
            losses = tuple(row[self.metric] for row in statistics)
            if not np.isfinite(losses).all():
                raise StudyError(f"The {self.metric} of the setting {new[i]} is not finite.")
            self.runs.append(Run(trial, Outcome(losses, seconds)))
            for fold, row in enumerate(statistics):
                where = {"fold": fold + 1, "seed": experiment.fit_seed(fold, 0)}
                self.rows.append(
                    {"round": number, "run": trial.number, **trial.settings, **where, **row}
                )
        known += new
        return np.array([self.runs[known.index(each)].outcome.losses for each in grid.settings])
