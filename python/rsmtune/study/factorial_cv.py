"""Factorial cross-validation: a two-level design on shared folds, and what it says to do next."""

from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np

from rsmtune.compute.devices import place
from rsmtune.errors import InputError
from rsmtune.evaluation.clock import Clock
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.final_fit import Ensemble, FinalFit
from rsmtune.evaluation.finishing import Handover, Refit
from rsmtune.evaluation.fitter import Fitter
from rsmtune.evaluation.objective import Objective, fingerprints
from rsmtune.evaluation.preparation import prepare
from rsmtune.evaluation.statistics import fold_statistics
from rsmtune.models.metrics import Actuals
from rsmtune.models.registry import find_learner
from rsmtune.models.setup import describe_task, fixed_settings, with_implied_family
from rsmtune.pricing.segments import actual_expected, segments
from rsmtune.spec import FACTORIAL_CV, FactorialOptions, Spec
from rsmtune.study.grids import Grid
from rsmtune.study.result import FactorialResult
from rsmtune.study.rounds import Rounds
from rsmtune.study.session import Procedure, run_study


@FACTORIAL_CV.documented
def factorial_cv(table: Any, target: str, grid: Any, **arguments: Any) -> FactorialResult:
    """Cross-validate a two-level factorial design, and refit its best setting for the test rows."""
    began = monotonic()
    spec, options = FACTORIAL_CV.parse({"target": target, "grid": grid, **arguments})
    return run_study(Factorial(table, spec, options), table, spec, began)


class Factorial(Procedure[FactorialResult]):
    """Rounds of two-level designs. A setting that an earlier round ran is not run again."""

    def __init__(self, table: Any, spec: Spec, options: FactorialOptions) -> None:
        grid, learner = Grid.of(options.grid, options.resolution), find_learner(options.model)
        given = grid.constant | dict(options.params or {})
        spec = with_implied_family(spec, learner, given | grid.settings[0])
        partition = prepare(table, spec, glm=options.glm)
        if partition.arguments.get("folds") == 1:
            raise InputError("Intervals need at least two folds.")
        rows = partition.parts(partition.folds[0])[0]
        actuals = Actuals.of(partition.family, rows)
        metric = options.metric or ("rmse" if partition.family.link.is_additive else "deviance")
        statistics, self.directions = fold_statistics(
            options.metrics or {}, metric, grid.levels, actuals
        )
        if options.maximize is not None:
            self.directions[metric] = "maximize" if options.maximize else "minimize"
        # The runs keep the metric as it is, and the rounds know which way it is better.
        self.objective = Objective(metric, statistics[metric], statistics=statistics)
        overlap = float(np.mean([len(held) / len(training) for training, held in partition.folds]))
        direction = self.directions[metric]
        self.rounds = Rounds(
            grid, options.rounds, self._allows, overlap, metric, direction, options.tolerance
        )

        if learner.formula_setting and learner.formula_setting not in grid.levels:
            given.setdefault(learner.formula_setting, options.glm)
        self.task = describe_task(rows, partition.family, partition.roles, options.glm)
        cells = partition.portfolio.features.size
        learner, placed, workers = place(learner, given, spec.execution, cells=cells)
        fixed = fixed_settings(learner, len(rows), placed, grid.levels)
        self.fitter = Fitter(partition, learner, fixed, options.glm, spec.splits.seed, workers)
        self.fitter.check(self.task, grid.settings, [*grid.levels, *given])
        self.budget = options.rounds * len(grid.design)
        self.plan = [f"Plan: {len(grid.design)} settings a round."]
        own = {name: statistics[name] for name in options.metrics or ()}
        self.identity = partition.identity() | {
            "model": learner.describe(),
            "glm": options.glm,
            "params": fixed,
            "seed": spec.splits.seed,
            "grid": grid.settings,
            "metrics": list(options.metrics or {}),
            "metric_values": fingerprints(own, actuals) or None,
            "metric": metric,
            "maximize": direction == "maximize",
            "rounds": options.rounds,
            "tolerance": options.tolerance,
        }

    def search(self, evaluator: Evaluator) -> Ensemble:
        rounds = self.rounds
        while not rounds.is_finished:
            rounds.record(evaluator.run(rounds.stage, [(each, 0) for each in rounds.grid.settings]))
        return Ensemble.of(rounds.best)

    def _allows(self, grid: Grid) -> bool:
        try:
            self.fitter.check(self.task, grid.settings, [])
        except InputError:
            return False
        return True

    def tested(self, evaluator: Evaluator, fit: FinalFit, handover: Handover) -> FactorialResult:  # noqa: ARG002
        partition, rows, final = fit.partition, fit.rows, handover.final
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
        return FactorialResult(
            **self.rounds.findings(lambda fold: self.fitter.fit_seed(fold, 0)),
            directions=self.directions,
            audit=audit,
            test=test,
            notes=partition.notes + self.rounds.notes + handover.notes + final.model.notes,
            study=self.identity,
            model=final.model,
        )

    def ensemble_of(self, result: FactorialResult) -> Ensemble:
        return Ensemble.of(result.best)

    def refitted(self, result: FactorialResult, refit: Refit, clock: Clock) -> FactorialResult:  # noqa: ARG002
        return replace(result, model=refit.final.model, refitted=True)
