"""From a raw table to a stored pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.automl.candidates import candidates, known_entries, pipeline_choices
from rsmtune.automl.choosing import choose
from rsmtune.automl.ensembles import ENSEMBLES, find_ensembles, single_model_runs
from rsmtune.automl.pipeline import Pipeline, PipelineLearner
from rsmtune.automl.sampling import optuna_sampler
from rsmtune.automl.scopes import pipeline_of
from rsmtune.automl.searching import Searcher, differs_only_in, in_running_order, tries_choices
from rsmtune.compute.devices import place
from rsmtune.doe.factors import Settings
from rsmtune.errors import InputError, StudyError
from rsmtune.evaluation.assessment import TOLERANCE
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.final_fit import Ensemble, Member
from rsmtune.evaluation.finishing import Handover
from rsmtune.evaluation.fitter import Fitter
from rsmtune.evaluation.objective import Objective
from rsmtune.evaluation.preparation import prepare
from rsmtune.evaluation.rematch import keeps_time_for_rematch
from rsmtune.evaluation.sizes import size_curve
from rsmtune.findings import badness
from rsmtune.models.linear.glm import AUTOMATIC_GLM
from rsmtune.models.metrics import Actuals
from rsmtune.models.setup import describe_task
from rsmtune.search.evidence import gather_evidence
from rsmtune.search.loop import require_budget
from rsmtune.search.sequential import Sequential
from rsmtune.search.trials import Run, Status
from rsmtune.spec import AUTO, AutoOptions, Spec
from rsmtune.study.conclusion import run_table, surfaces_of, without_search
from rsmtune.study.result import Result
from rsmtune.study.searches import ModelSearch
from rsmtune.study.session import run_study

DEFAULT_BUDGET = 60
# With a time limit and no budget, the search uses the time, up to this many runs.
_MOST_TIMED_RUNS = 300
# The share of a long limit that is kept for settling a tie on more folds.
_REMATCH_SHARE = 0.3
# The usual models of the studies that were stored in format 1.
_FIRST_MODELS = ("lightgbm", "gam", "glm", "catboost", "cann", "forest")


@AUTO.documented
def auto(table: Any, target: str, **arguments: Any) -> Result:
    """Choose the preprocessing, the model and its settings together, and test the result."""
    began = monotonic()
    spec, options = AUTO.parse({"target": target, **arguments})
    return run_study(Auto(table, spec, options), table, spec, began)


class Auto(ModelSearch):
    """A search among pipelines, and an ensemble of the best."""

    forgives_failure = True
    default: Ensemble
    #: The pipeline whose curve of sizes has been fitted.
    _sized: Pipeline | None = None

    def __init__(self, table: Any, spec: Spec, options: AutoOptions) -> None:
        partition, seed = prepare(table, spec, twins=True).with_test_rows(), spec.splits.seed
        self.budget = DEFAULT_BUDGET if options.budget is None else options.budget
        require_budget(self.budget)
        self.kind, self.strategy = str(options.ensemble).lower(), options.strategy
        if self.kind not in ENSEMBLES:
            raise InputError(
                f"`ensemble` must be one of {', '.join(ENSEMBLES)}, not {options.ensemble!r}."
            )
        optuna_sampler(self.strategy, seed)
        rows, known = partition.parts(partition.folds[0])[0], known_entries()
        is_one = isinstance(options.models, str) or hasattr(options.models, "fit")
        listed = [options.models] if is_one else list(options.models or known)
        task = describe_task(rows, partition.family, partition.roles)
        self.models, self.notes = candidates(listed, len(rows), task)
        self.choices = pipeline_choices(rows, task)
        actuals = Actuals.of(partition.family, rows)
        self.objective = Objective.of(options.objective, actuals)
        first = next(iter(self.models))
        self.default = Ensemble.of(Pipeline(first, self.models[first].default).to_settings())
        learner, _, workers = place(PipelineLearner(self.models), {}, spec.execution)
        self.fitter = Fitter(partition, learner, {}, "auto", seed, workers)
        self.identity = partition.identity() | {
            "command": AUTO.name,
            "models": [
                n if n in known else each.learner.describe() for n, each in self.models.items()
            ],
            **self.objective.identity(actuals),
            "ensemble": self.kind,
            "strategy": self.strategy
            if isinstance(self.strategy, str)
            else type(self.strategy).__name__,
            "budget": self.budget,
            "seed": seed,
        }
        if not options.models:
            self.earlier_defaults = {"models": [n for n in self.models if n in _FIRST_MODELS]}
        if options.budget is None and spec.execution.time_limit is not None:
            # The identity keeps the usual budget, so that the study can go on without a limit.
            self.budget = _MOST_TIMED_RUNS
        self.plan = [*self.notes, self._plan()]

    def _plan(self) -> str:
        runs = single_model_runs(self.kind, self.budget)
        names = in_running_order(list(self.models)[:runs], self.models)
        plan = f"Plan: at most {self.budget} runs of {', '.join(names)}"
        screens = any(each.entry.takes_choices for each in self.models.values())
        if screens and self.choices and tries_choices(self.strategy, runs, len(self.models)):
            plan += f"; stages: {', '.join(self.choices)}"
        return f"{plan}."

    def search(self, evaluator: Evaluator) -> Ensemble | None:
        self.searcher = Searcher(
            evaluator, self.models, self.choices, self.strategy, self.fitter.seed
        )
        if evaluator.clock.is_long:
            # The search will use up the time, and the default's curve is better than none.
            self._draw_sizes(evaluator, [Pipeline.from_settings(self.default.members[0].settings)])
        share = _REMATCH_SHARE if keeps_time_for_rematch(evaluator) else 0.0
        with evaluator.clock.keeping_for_rematch(share):
            single, joined = find_ensembles(self.searcher, self.kind, self.budget)
        self.ensemble = joined.ensemble if joined else None
        failed = [run.outcome for run in evaluator.runs if run.outcome.status is not Status.TIMEOUT]
        if single is None and failed:
            raise StudyError(
                f"Every run failed. The first ({failed[0].status}): {failed[0].message}"
            )
        default_model = self.default.members[0].settings["model"]
        default_has_ended = any(
            pipeline_of(run).model == default_model and run.outcome.status is not Status.TIMEOUT
            for run in evaluator.runs
        )
        if single is None or (evaluator.has_standby_default and not default_has_ended):
            # Nothing shows that the models which did finish are better than the default.
            return None
        if self.ensemble and self.ensemble.loss >= single.loss:
            self.notes.append(
                f"The {self.kind} ensemble did not validate better than the best single model."
            )
        chosen, notes = choose(self.searcher, single, joined)
        evaluator.final_time.keep_for(evaluator.runs_of(chosen))
        self.notes += notes
        if self.searcher.choice_effects is not None:
            self.notes.append(f"The stages' effects were measured on {self.searcher.screened}.")
        members = [Pipeline.from_settings(member.settings) for member in chosen.members]
        self._draw_sizes(evaluator, [*members, *map(pipeline_of, self.searcher.leaders())])
        return chosen

    def _draw_sizes(self, evaluator: Evaluator, pipelines: Sequence[Pipeline]) -> None:
        """Fit the curve of the first of some pipelines that has sizes, if there is time."""
        for pipeline in pipelines:
            candidate = self.models[pipeline.model]
            settings = {**candidate.fixed, **pipeline.settings}
            if pipeline == self._sized:
                return
            if (sizes := size_curve(evaluator, candidate.learner, settings)) is not None:
                self.sizes, self._sized = sizes, pipeline
                return

    def concluded(self, evaluator: Evaluator, handover: Handover, tolerance: float) -> Result:
        runs = evaluator.runs
        members = (
            handover.ensemble.members if handover.ensemble else (Member({"model": AUTOMATIC_GLM}),)
        )
        losses = {run.trial.number: run.loss for run in runs}
        leading = min(members, key=lambda member: losses.get(member.run, np.inf))
        pipeline = Pipeline.from_settings(leading.settings)
        default = self.default.members[0].settings
        result = without_search(
            self._described(members), default, runs, self.identity, tolerance, self.fitter.run_seed
        )
        shown = [
            replace(run, trial=replace(run.trial, settings=pipeline_of(run).described()))
            for run in runs
        ]
        table = run_table(shown, self.fitter.run_seed)
        curve = {
            "run": table["run"],
            "seconds": table["seconds"].cumsum(),
            "loss": table["loss"].cummin().ffill(),
        }
        parts = [(Pipeline.from_settings(m.settings).chain, m.weight, m.run) for m in members]
        result = replace(
            result,
            runs=table,
            notes=self.notes + result.notes,
            leaderboard=self._leaderboard(),
            ensemble=pd.DataFrame(parts, columns=["model", "weight", "run"]),
            curve=pd.DataFrame(curve),
        )
        return self._with_evidence(result, runs, pipeline if leading.run else None)

    def _described(self, members: Sequence[Member]) -> Settings:
        """The settings of all that prices: of one pipeline, or of each member with its weight."""
        pipelines = [Pipeline.from_settings(member.settings) for member in members]
        if len(members) == 1:
            return pipelines[0].described()
        described: Settings = {"model": self.kind}
        for number, (member, pipeline) in enumerate(zip(members, pipelines, strict=True), 1):
            own = {"weight": member.weight} | pipeline.described()
            described |= {f"member_{number}.{name}": value for name, value in own.items()}
        return described

    def _leaderboard(self) -> pd.DataFrame:
        """Each model's best run and the ensemble, by the objective in its own direction."""
        rows: list[tuple[str, float, float]] = [
            (pipeline_of(run).model, run.loss, run.trial.number) for run in self.searcher.leaders()
        ]
        if self.ensemble:
            rows.append((self.kind, self.ensemble.loss, np.nan))
        board = pd.DataFrame(rows, columns=["model", "score", "run"])
        board = board.sort_values("score", kind="stable", ignore_index=True)
        # Turning a loss once more gives the metric back.
        return board.assign(score=badness(board["score"], self.objective.direction))

    def _with_evidence(self, result: Result, runs: list[Run], best: Pipeline | None) -> Result:
        """Add the effects of the choices, from their screening, and of the best model's factors."""
        space = self.models[best.model].space if best else None
        if best and space:
            own = [run for run in runs if run.ok and pipeline_of(run).model == best.model]
            if self.strategy == "sequential":
                own = [run for run in own if differs_only_in(space, run, best)]
            if len(own) > 3:
                strategy = Sequential(space, self.fitter.seed)
                strategy.runs = own
                tolerance = TOLERANCE * abs(self.searcher.leaders()[0].loss)
                evidence = gather_evidence(strategy, space.admit(best.settings), tolerance)
                # Its cheapest setting is left out: measured times would choose it, and a result
                # must not depend on them.
                surfaces = surfaces_of(strategy, evidence)
                result = replace(
                    result,
                    effects=evidence.effects,
                    sensitivity=evidence.sensitivity,
                    region=evidence.region,
                    surfaces=surfaces,
                )
        tables = [
            t for t in (self.searcher.choice_effects, result.effects) if t is not None and len(t)
        ]
        return replace(result, effects=pd.concat(tables, ignore_index=True)) if tables else result

    def ensemble_of(self, result: Result) -> Ensemble | None:
        if result.fallback:
            return self.default if result.fallback == "default" else None
        assert result.ensemble is not None
        settings = {run.trial.number: run.trial.settings for run in result.journal}
        return Ensemble(
            tuple(Member(settings[m.run], m.weight, m.run) for m in result.ensemble.itertuples())
        )
