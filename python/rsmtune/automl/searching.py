"""The search over models, preprocessing and settings, and how it spends its runs and its time."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.automl.candidates import Candidate
from rsmtune.automl.pipeline import Pipeline
from rsmtune.automl.sampling import Sampling, optuna_sampler
from rsmtune.automl.scopes import Scope, best_of_each_model, contenders, pipeline_of, useful_loss
from rsmtune.automl.screening import most_screening_runs, screen
from rsmtune.automl.starts import STARTS
from rsmtune.doe.factors import Choice
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.run_loop import Spent
from rsmtune.search.loop import Search
from rsmtune.search.sequential import Sequential
from rsmtune.search.trials import Run

_BATCH = 4
_ROUND = 24  # runs of refinement, after which the models to refine are chosen again
_MOST_MODELS_REFINED = 3
# A model that has gained nothing so far is given time as if it had this share of the best gain.
_LEAST_GAIN = 0.2
# Under a time limit, a model's first run may take this share of the time that is left.
_MOST_TIME_FOR_A_RUN = 0.5


def in_running_order(names: Sequence[str], models: Mapping[str, Candidate]) -> list[str]:
    """The default to beat, and then the quick models, so that a short time limit finds those."""
    return [*names[:1], *sorted(names[1:], key=lambda name: not models[name].entry.is_quick)]


def tries_choices(strategy: Any, budget: int, models: int) -> bool:
    """Whether a search of this budget gets as far as the choices beside the model."""
    runs_left = budget - models
    return most_screening_runs(runs_left) > 0 if strategy == "sequential" else runs_left > 0


class Searcher:
    """Runs each model's default, and then spends the rest of a budget by one strategy.

    Its decisions rest on the runs that it has asked for so far, never on later ones in the
    journal, so that a resumed study takes the same path.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        models: Mapping[str, Candidate],
        choices: Mapping[str, Choice],
        strategy: Any,
        seed: int,
    ) -> None:
        self.evaluator, self.models, self.choices = evaluator, models, choices
        self.strategy, self.seed = strategy, seed
        #: The effects of the choices, and the model on which they were screened.
        self.choice_effects: pd.DataFrame | None = None
        self.screened: str | None = None
        #: The run of the first model's default, which all others are measured against.
        self.default: Run | None = None
        self._seen: dict[int, Run] = {}
        evaluator.contenders = contenders

    def leaders(self, scope: Scope | None = None) -> list[Run]:
        """The best run of each model in one search, by default the main one; the lowest first."""
        return [
            run for run in best_of_each_model(self.evaluator.runs) if (scope or Scope()).holds(run)
        ]

    def search(self, budget: int, names: Sequence[str], scope: Scope) -> Run | None:
        """The best run of the named models within a scope."""
        with suppress(Spent):
            self._search(budget, names[:budget], scope)
        return next(iter(self.leaders(scope)), None)

    def _search(self, budget: int, names: Sequence[str], scope: Scope) -> None:
        evaluator, is_designed = self.evaluator, self.strategy == "sequential"
        end, spare = evaluator.used + budget, budget - len(names)
        defaults = {
            name: Pipeline(name, self.models[name].default, {}, scope.features, scope.after)
            for name in names
        }
        if scope.is_main:
            self._start(defaults, spare, spare // 4 * is_designed)
        else:
            self._run(f"{scope.label}defaults", list(defaults.values()))
        if not is_designed:
            self._sample(end - evaluator.used, scope)
            return
        if screening := most_screening_runs(spare) * bool(scope.is_main and self.choices):
            self._refine(min((end - evaluator.used - screening) // 2, _ROUND), scope)
            self._screen(min(screening, end - evaluator.used))
        while (left := end - evaluator.used) > 0:
            self._refine(min(left, _ROUND), scope)
            if end - evaluator.used == left:
                break

    def _run(self, stage: str | list[str], pipelines: Sequence[Pipeline]) -> list[Run]:
        runs = self.evaluator.run(stage, [(pipeline.to_settings(), 0) for pipeline in pipelines])
        self._seen |= {run.trial.number: run for run in runs}
        return runs

    def _start(self, defaults: Mapping[str, Pipeline], spare: int, most_starts: int) -> None:
        """The defaults, frequency times severity, and the starts; what is likely to pay first."""
        first, *others = defaults.values()
        starts = [
            Pipeline(start.model, start.settings(self.models[start.model]))
            for start in STARTS
            if start.model in defaults
        ][:most_starts]
        # A start of the same model takes about as long, and so fills the other cores meanwhile.
        beside = [each for each in starts[:1] if each.model == first.model]
        default, *_ = self._run(["defaults", "starts"], [first, *beside])
        if default.ok:
            self.default = default
            self.evaluator.measure_against(default, racing_stages=("starts", "refinement"))
        quick = [each for each in others if self.models[each.model].entry.is_quick]
        products = [replace(each, choices={"structure": "product"}) for each in (first, *quick[:1])]
        for stage, pipelines in (
            ("defaults", products[: spare * ("structure" in self.choices)]),
            ("starts", starts[len(beside) : _BATCH]),
            ("defaults", quick),
            ("starts", starts[_BATCH:]),
            ("defaults", [each for each in others if each not in quick]),
        ):
            self._run(stage, list(filter(self._has_time_for, pipelines)))

    def _has_time_for(self, pipeline: Pipeline) -> bool:
        """Whether a run is likely to leave time for others, going by the runs so far."""
        paces = [
            run.outcome.seconds / self.models[pipeline_of(run).model].entry.slowness
            for run in self._good_runs(Scope())
        ]
        seconds = np.median(paces or [0]) * self.models[pipeline.model].entry.slowness
        left = self.evaluator.search_end() - time.monotonic()
        has_time = seconds / self.evaluator.fitter.workers.count < _MOST_TIME_FOR_A_RUN * left
        self.evaluator.was_cut_short |= not has_time
        return bool(has_time)

    def _good_runs(self, scope: Scope) -> list[Run]:
        return [run for run in self._seen.values() if run.ok and scope.holds(run)]

    def _most_useful(self, scope: Scope) -> dict[str, Run]:
        """By model, the run that does best alone or beside the default; the best model first."""
        best: dict[str, Run] = {}
        for run in sorted(self._good_runs(scope), key=useful_loss):
            best.setdefault(pipeline_of(run).model, run)
        return best

    def _gain_a_second(self, names: Sequence[str], scope: Scope) -> dict[str, float]:
        """What each model has gained on the default, over the time that it has been given.

        Without a time limit that time is counted, not measured, so that no clock moves the result.
        """
        losses = {name: useful_loss(run) for name, run in self._most_useful(scope).items()}
        start = self.default.loss if self.default and scope.is_main else max(losses.values())
        best_gain = start - min(losses.values()) or 1.0
        spent = dict.fromkeys(self.models, 1e-3)
        for run in filter(scope.holds, self._seen.values()):
            name, is_timed = pipeline_of(run).model, self.evaluator.clock.limit < inf
            spent[name] += run.outcome.seconds if is_timed else self.models[name].entry.slowness
        return {n: max((start - losses[n]) / best_gain, _LEAST_GAIN) / spent[n] for n in names}

    def _screen(self, most_runs: int) -> None:
        """Screen the choices on the faster gainer of the two best models that take them."""
        leaders = self._most_useful(Scope())
        if names := [name for name in leaders if self.models[name].entry.takes_choices][:2]:
            rates = self._gain_a_second(names, Scope())
            leader, run = (
                leaders[max(names, key=rates.__getitem__)],
                partial(self._run, "screening"),
            )
            self.screened = pipeline_of(leader).model
            self.choice_effects = screen(leader, self.choices, most_runs, run, self.seed)

    def _refine(self, budget: int, scope: Scope) -> None:
        """The default strategy on the best models, each batch on the one that gains fastest."""
        end, leaders = self.evaluator.used + budget, self._most_useful(scope)
        names = [name for name in leaders if self.models[name].space]
        names = names[: int(np.clip(budget // 8, 1, _MOST_MODELS_REFINED))]
        starts = {name: pipeline_of(leaders[name]) for name in names}
        searches = {name: self._search_from(start, budget) for name, start in starts.items()}
        while searches and (left := end - self.evaluator.used) > 0:
            rates = self._gain_a_second(list(searches), scope)
            name = max(searches, key=rates.__getitem__)
            start, search = starts[name], searches[name]
            if not (trials := search.ask()[: min(left, _BATCH)]):
                del searches[name]
            wanted = [replace(start, settings={**start.settings, **t.settings}) for t in trials]
            runs = self._run(f"{scope.label}refinement", wanted)
            for trial, run in zip(trials, runs, strict=True):
                search.tell(trial.number, run.outcome)

    def _search_from(self, start: Pipeline, budget: int) -> Search:
        """A search of a model's factors, which knows the runs that differ only in those."""
        space = self.models[start.model].space
        assert space is not None
        known = [run for run in self._seen.values() if differs_only_in(space, run, start)]
        options: dict[str, Any] = {"batch_size": _BATCH, "confirmation": False, "distinct": True}
        search = Search(Sequential(space, self.seed, len(known) + budget, **options))
        for run in known:
            search.add(run.trial.settings, run.outcome)
        return search

    def _sample(self, count: int, scope: Scope) -> None:
        usable = self._most_useful(scope)
        if models := {name: each for name, each in self.models.items() if name in usable}:
            rng = np.random.default_rng([self.seed, self.evaluator.used])
            sampler = optuna_sampler(self.strategy, self.seed)
            sampling = Sampling(models, self.choices, scope, sampler, rng)
            sampling.sample(count, partial(self._run, f"{scope.label}sampling"))


def differs_only_in(factors: Mapping[str, Any], run: Run, pipeline: Pipeline) -> bool:
    """Whether a run is of this pipeline, but for the values of some factors."""
    blanks = dict.fromkeys(factors)
    return run.trial.settings | blanks == pipeline.to_settings() | blanks
