"""Tuning a model on a table."""

from functools import partial
from itertools import combinations, product
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from rsmtune.compute.devices import place
from rsmtune.doe.factors import Choice, Settings, Space
from rsmtune.errors import InputError
from rsmtune.evaluation.assessment import TOLERANCE
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.final_fit import Ensemble
from rsmtune.evaluation.finishing import Handover
from rsmtune.evaluation.fitter import Fitter
from rsmtune.evaluation.objective import Objective
from rsmtune.evaluation.preparation import prepare
from rsmtune.evaluation.progress import describe_plan
from rsmtune.evaluation.sizes import size_curve
from rsmtune.models.metrics import Actuals
from rsmtune.models.registry import find_learner
from rsmtune.models.setup import default_space, describe_task, fixed_settings, with_implied_family
from rsmtune.search.loop import Search, make_strategy
from rsmtune.search.verdict import confirmed
from rsmtune.spec import TUNE, Spec, TuneOptions
from rsmtune.study.conclusion import conclude, search_identity, without_search
from rsmtune.study.result import Result
from rsmtune.study.searches import ModelSearch
from rsmtune.study.session import run_study


@TUNE.documented
def tune(table: Any, target: str, **arguments: Any) -> Result:
    """Tune a model by designed experiments, and test it on rows that chose nothing."""
    began = monotonic()
    spec, options = TUNE.parse({"target": target, **arguments})
    return run_study(Tuning(table, spec, options), table, spec, began)


class Tuning(ModelSearch):
    """One strategy over one model's factors. With no factors, the model is validated as it is."""

    def __init__(self, table: Any, spec: Spec, options: TuneOptions) -> None:
        learner, given = find_learner(options.model), dict(options.params or {})
        first = Space(options.space).default if options.space else {}
        spec = with_implied_family(spec, learner, given | first)
        partition, seed = prepare(table, spec, glm=options.glm).with_test_rows(), spec.splits.seed
        if learner.formula_setting:
            given.setdefault(learner.formula_setting, options.glm)
        rows = partition.parts(partition.folds[0])[0]
        task = describe_task(rows, partition.family, partition.roles, options.glm)
        cells, is_one_run = partition.portfolio.features.size, options.space == {}
        learner, placed, workers = place(
            learner, given, spec.execution, cells=cells, is_one_run=is_one_run
        )
        factors = (
            default_space(learner, len(rows), placed, task)
            if options.space is None
            else options.space
        )
        space = None if factors == {} else Space(factors)
        fixed = fixed_settings(learner, len(rows), placed, factors)
        if learner.seed_setting in set(map(learner.own_name, (*fixed, *factors))) and space:
            raise InputError(
                f"Replicates need seeds of their own: leave `{learner.seed_setting}` out."
            )
        self.options, self.default_settings = options, space.default if space else {}
        self.default = Ensemble.of(self.default_settings)
        actuals = Actuals.of(partition.family, rows)
        self.objective = Objective.of(options.objective, actuals)
        self.fitter = Fitter(partition, learner, fixed, options.glm, seed, workers)
        self.length_factor = next(
            (n for n in factors if learner.own_name(n) == learner.length_setting), None
        )
        self.identity = partition.identity() | {
            "model": learner.describe(),
            "glm": options.glm,
            "params": dict(sorted(fixed.items())),
            **self.objective.identity(actuals),
        }
        self.strategy: Search | None = None
        if space is None:
            self.budget, self.plan = 1, ["Plan: nothing is varied, so the model is validated once."]
            self.identity |= {"space": {}, "seed": seed}
        else:
            hints = {
                "batch_size": 4 if len(partition.folds) == 1 else 2,
                "shared": self.length_factor,
                "confirmation": "brief" if learner.has_seed_noise else False,
                "distinct": not learner.has_seed_noise,
            }
            strategy = make_strategy(
                options.strategy,
                space,
                budget=options.budget,
                seed=seed,
                tolerance=options.tolerance,
                options=options.options,
                hints=hints,
            )
            self.strategy, self.budget, self.plan = (
                Search(strategy),
                strategy.budget,
                [describe_plan(strategy)],
            )
            self.identity |= search_identity(strategy, options.tolerance, options.options)
        self.fitter.check(task, _extremes(space) if space else [{}], [*factors, *given])

    def search(self, evaluator: Evaluator) -> Ensemble | None:
        curve_at = partial(size_curve, evaluator, self.fitter.learner)
        if self.strategy and evaluator.clock.limit < inf:
            # The search may use up the time, and the default's curve is better than none.
            self.sizes = curve_at(self.fitter.params | self.default_settings)
        chosen = self._best_settings(evaluator)
        if chosen is None:
            return None
        if (sizes := curve_at(self.fitter.params | chosen)) is not None:
            self.sizes = sizes
        return Ensemble.of(chosen)

    def _best_settings(self, evaluator: Evaluator) -> Settings | None:
        if self.strategy is None:
            evaluator.validate_once(self.default_settings)
            return self.default_settings
        evaluator.checkpoint_factor = self.length_factor
        evaluator.drive(self.strategy)
        runs, candidate = self.strategy.runs, self.strategy.candidate
        default_ran = any(run.trial.settings == self.default_settings for run in runs)
        # Without the default's own run, nothing shows that another setting is better.
        if candidate is None or (evaluator.has_standby_default and not default_ran):
            return None
        return confirmed(runs, candidate, self.default_settings)[0]

    def concluded(self, evaluator: Evaluator, handover: Handover, tolerance: float) -> Result:
        if self.strategy is None or handover.fallback:
            default = self.default_settings
            return without_search(
                default, default, evaluator.runs, self.identity, tolerance, self.fitter.run_seed
            )
        lowest = min(run.loss for run in self.strategy.runs if run.ok)
        tolerance = self.options.tolerance or TOLERANCE * abs(lowest)
        return conclude(self.strategy, self.identity, tolerance, self.fitter.run_seed)

    def ensemble_of(self, result: Result) -> Ensemble | None:
        if result.fallback == "glm":
            return None
        return Ensemble.of(self.strategy.space.admit(result.best) if self.strategy else {})


def _extremes(space: Space) -> list[Settings]:
    """The default; each factor alone at each end or level; each pair of choices; both corners."""
    settings = [space.default]
    choices = [
        [{n: level} for level in f.levels] for n, f in space.items() if isinstance(f, Choice)
    ]
    for name, factor in space.items():
        levels = factor.levels if isinstance(factor, Choice) else map(factor.decode, (-1, 0.123, 1))
        settings += [space.default | {name: level} for level in levels]
    for pair in combinations(choices, 2):
        settings += [space.default | first | second for first, second in product(*pair)]
    return settings + [space.decode(np.full(len(space), end)) for end in (-1.0, 1.0)]
