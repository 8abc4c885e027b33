"""Factorial cross-validation: a two-level design on shared folds, and what it says to do next."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.compute.devices import place
from rsmtune.data.columns import Floats
from rsmtune.doe.effects import effect_intervals
from rsmtune.doe.frames import require_count
from rsmtune.errors import InputError, StudyError
from rsmtune.evaluation.clock import Clock
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.final_fit import Ensemble, FinalFit
from rsmtune.evaluation.finishing import Handover, Refit
from rsmtune.evaluation.fitter import Fitter
from rsmtune.evaluation.objective import Measure, Objective, fingerprints, users_measure
from rsmtune.evaluation.preparation import prepare
from rsmtune.models.metrics import METRICS, Actuals
from rsmtune.models.registry import find_learner
from rsmtune.models.setup import describe_task, fixed_settings
from rsmtune.pricing.segments import actual_expected, segments
from rsmtune.search.trials import Run
from rsmtune.spec import FACTORIAL_CV, FactorialOptions, Spec
from rsmtune.study.conclusion import run_table
from rsmtune.study.grids import Grid
from rsmtune.study.result import FactorialResult
from rsmtune.study.session import Procedure, run_study

_QUANTILES = {"min": 0, "first_quartile": 0.25, "median": 0.5, "third_quartile": 0.75, "max": 1}
# Below this many cells of features, a fit takes less time than starting a process.
_SHORT_FIT_CELLS = 200_000


@FACTORIAL_CV.documented
def factorial_cv(table: Any, target: str, grid: Any, **arguments: Any) -> FactorialResult:
    """Cross-validate a two-level factorial design, and refit its best setting for the test rows."""
    began = monotonic()
    spec, options = FACTORIAL_CV.parse({"target": target, "grid": grid, **arguments})
    return run_study(Factorial(table, spec, options), table, spec, began)


class Factorial(Procedure[FactorialResult]):
    """Rounds of two-level designs. A setting that an earlier round ran is not run again."""

    def __init__(self, table: Any, spec: Spec, options: FactorialOptions) -> None:
        partition = prepare(table, spec, glm=options.glm)
        require_count("rounds", options.rounds, 1)
        if len(partition.folds) < 2:
            raise InputError("Intervals need at least two folds.")
        self.options, self.grid = options, Grid.of(options.grid, options.resolution)
        statistics = _statistics(options.metrics or {}, self.grid)
        metric = options.metric or ("rmse" if partition.family.link.is_additive else "deviance")
        if metric not in statistics:
            raise InputError(f"`metric` must be one of {', '.join(statistics)}, not {metric!r}.")
        self.objective = Objective(metric, statistics[metric], statistics=statistics)

        learner, given = (
            find_learner(options.model),
            self.grid.constant | dict(options.params or {}),
        )
        if learner.formula_setting and learner.formula_setting not in self.grid.levels:
            given.setdefault(learner.formula_setting, options.glm)
        rows = partition.parts(partition.folds[0])[0]
        self.task = describe_task(rows, partition.family, partition.roles, options.glm)
        fits_are_short = partition.portfolio.features.size < _SHORT_FIT_CELLS
        learner, placed, workers = place(
            learner, given, spec.execution, fits_are_short=fits_are_short
        )
        fixed = fixed_settings(learner, len(rows), placed, self.grid.levels)
        self.fitter = Fitter(partition, learner, fixed, options.glm, spec.splits.seed, workers)
        self.fitter.check(self.task, self.grid.settings, [*self.grid.levels, *given])
        self.budget = options.rounds * len(self.grid.design)
        self.plan = [f"Plan: {len(self.grid.design)} settings a round."]
        own = {name: statistics[name] for name in options.metrics or ()}
        self.identity = partition.identity() | {
            "model": learner.describe(),
            "glm": options.glm,
            "params": fixed,
            "seed": spec.splits.seed,
            "grid": self.grid.settings,
            "metrics": list(options.metrics or {}),
            "metric_values": fingerprints(own, Actuals.of(partition.family, rows)) or None,
            "metric": metric,
            "maximize": options.maximize,
            "rounds": options.rounds,
            "tolerance": options.tolerance,
        }
        self._runs: dict[int, Run] = {}
        self._fold_effects: list[pd.DataFrame] = []
        self._decisions: list[pd.DataFrame] = []

    def search(self, evaluator: Evaluator, *, has_standby_default: bool) -> Ensemble:  # noqa: ARG002
        grid = self.grid
        for number in range(1, self.options.rounds + 1):
            decision = self._round(evaluator, grid, number)
            if (
                number == self.options.rounds
                or (moved := grid.moved(decision, self._allows)) is grid
            ):
                break
            grid = moved
        pick = max if self.options.maximize else min
        return Ensemble.of(pick(self._runs.values(), key=lambda run: run.loss).trial.settings)

    def _round(self, evaluator: Evaluator, grid: Grid, number: int) -> pd.DataFrame:
        """Run one design, estimate its effects in each fold, and decide which way to move."""
        runs = evaluator.run(f"round {number}", [(settings, 0) for settings in grid.settings])
        for run, settings in zip(runs, grid.settings, strict=True):
            if not run.ok:
                raise StudyError(
                    f"The setting {settings} failed ({run.outcome.status}), and a factorial needs "
                    f"every corner. {run.outcome.message}"
                )
            # The journal holds a setting as JSON, in which a tuple has become a list.
            self._runs[run.trial.number] = Run(replace(run.trial, settings=settings), run.outcome)
        losses = np.array([run.outcome.losses for run in runs])
        per_fold = pd.DataFrame(losses.T) @ grid.contrasts() * 2 / len(losses)
        overlap = np.mean(
            [len(held) / len(training) for training, held in self.fitter.partition.folds]
        )
        self._effects = effect_intervals(per_fold, overlap=float(overlap))
        self._effects["aliases"] = [", ".join(others) for others in grid.aliases().values()]
        usual_share = 0.001 if self.objective.name == "deviance" else 0.01
        tolerance = self.options.tolerance or abs(losses.mean()) * usual_share
        decision = grid.decide(self._effects, tolerance, maximize=self.options.maximize)
        by_fold = per_fold.assign(fold=per_fold.index + 1)
        self._fold_effects.append(
            by_fold.melt("fold", var_name="term", value_name="estimate").assign(round=number)
        )
        self._decisions.append(decision.assign(round=number))
        return decision

    def _allows(self, grid: Grid) -> bool:
        try:
            self.fitter.check(self.task, grid.settings, [])
        except InputError:
            return False
        return True

    def tested(self, evaluator: Evaluator, fit: FinalFit, handover: Handover) -> FactorialResult:  # noqa: ARG002
        partition, rows, final = fit.partition, fit.rows, handover.final
        runs = [run for _, run in sorted(self._runs.items())]
        test: dict[str, float | None] = {}
        audit = None
        if len(final.test):
            rows.refuse_diverged(final.test, "test")
            test = {
                name: f(rows.actuals, final.test) for name, f in self.objective.statistics.items()
            }
        if len(final.test) and partition.roles.audit:
            cuts = segments(
                final.model.schema, rows.x, partition.portfolio.take(partition.final[1]).audit
            )
            audit = actual_expected(
                rows.actuals, final.test, [c for c in cuts if c.role == "audit"]
            )
        assert handover.ensemble is not None
        return FactorialResult(
            best=handover.ensemble.members[0].settings,
            metric=self.objective.name,
            runs=run_table(runs, self.fitter.run_seed),
            scores=self._scores(runs),
            effects=self._effects,
            fold_effects=pd.concat(self._fold_effects, ignore_index=True),
            decision=pd.concat(self._decisions, ignore_index=True),
            audit=audit,
            test=test,
            notes=partition.notes + handover.notes,
            study=self.identity,
            model=final.model,
            journal=runs,
        )

    def _scores(self, runs: list[Run]) -> pd.DataFrame:
        """A row for each run and fold."""
        return pd.DataFrame(
            {
                "round": int(run.trial.stage.removeprefix("round ")),
                "run": run.trial.number,
                **run.trial.settings,
                "fold": fold + 1,
                "seed": self.fitter.fit_seed(fold, 0),
                **{name: values[fold] for name, values in run.outcome.statistics.items()},
            }
            for run in runs
            for fold in range(len(run.outcome.losses))
        )

    def ensemble_of(self, result: FactorialResult) -> Ensemble:
        return Ensemble.of(result.best)

    def refitted(self, result: FactorialResult, refit: Refit, clock: Clock) -> FactorialResult:  # noqa: ARG002
        return replace(result, model=refit.final.model, refitted=True)


def _residual_quantile(share: float, actuals: Actuals, link_values: Floats) -> float:
    residuals = actuals.target - actuals.expected(link_values)
    if np.ptp(actuals.weight):
        return float(np.quantile(residuals, share, weights=actuals.weight, method="inverted_cdf"))
    return float(np.quantile(residuals, share))


def _statistics(metrics: Mapping[str, Callable[..., float]], grid: Grid) -> dict[str, Measure]:
    """The residuals' quartiles, mean and root mean square; the deviance; and the user's metrics."""
    statistics: dict[str, Measure] = {
        n: partial(_residual_quantile, q) for n, q in _QUANTILES.items()
    }
    statistics |= {
        "mean": METRICS["mean_error"],
        "rmse": METRICS["rmse"],
        "deviance": METRICS["deviance"],
    }
    taken = {*statistics, *grid.levels, "round", "run", "fold", "seed"}
    for name, function in metrics.items():
        if name in taken or not callable(function):
            raise InputError(
                f"The metric {name!r} must be a function, under a name not yet in use."
            )
    return statistics | {name: users_measure(function) for name, function in metrics.items()}
