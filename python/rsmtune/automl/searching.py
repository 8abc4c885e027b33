"""The search over models, preprocessing and settings."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.automl.candidates import Candidate
from rsmtune.automl.pipeline import Pipeline
from rsmtune.doe.effects import screening_effects
from rsmtune.doe.factors import Choice, Settings, Space
from rsmtune.doe.optimal import exchange, main_effects_matrix
from rsmtune.errors import InputError, MissingPackageError
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.run_loop import Spent
from rsmtune.search.loop import Search
from rsmtune.search.sequential import Sequential
from rsmtune.search.trials import Run

_SHARES = (0.45, 0.3, 0.25)  # of the refinement, for the best three models
_FEWEST_SCREENING_RUNS = 3


def optuna_sampler(strategy: Any, seed: int) -> Any:
    """The Optuna sampler that a strategy stands for; None for rsmtune's own two."""
    name = strategy if isinstance(strategy, str) else None
    if name in ("sequential", "random"):
        return None
    if name != "optuna" and not hasattr(strategy, "sample_independent"):
        raise InputError(
            f"`strategy` must be sequential, random, optuna or a sampler, not {strategy!r}."
        )
    try:
        import optuna
    except ImportError as error:
        raise MissingPackageError("optuna") from error
    return optuna.samplers.TPESampler(seed=seed) if strategy == "optuna" else strategy


@dataclass(frozen=True)
class Scope:
    """What all pipelines of one search share, and the label of its runs' stages."""

    features: tuple[str, ...] | None = None
    after: Pipeline | None = None
    label: str = ""

    @property
    def is_main(self) -> bool:
        """Whether this is the search among single models, which alone tries preprocessing."""
        return self.features is None and self.after is None

    def holds(self, run: Run) -> bool:
        """Whether a run belongs to this search."""
        pipeline = pipeline_of(run)
        return (pipeline.features, pipeline.after) == (self.features, self.after)


def pipeline_of(run: Run) -> Pipeline:
    """The pipeline that a run tried."""
    return Pipeline.from_settings(run.trial.settings)


def best_of_each_model(runs: Sequence[Run]) -> list[Run]:
    """The best run of each model in each search, the lowest first."""
    best: dict[str, Run] = {}
    for run in sorted((run for run in runs if run.ok), key=lambda run: run.loss):
        bare = replace(pipeline_of(run), settings={}, choices={})
        best.setdefault(json.dumps(bare.to_settings(), sort_keys=True), run)
    return list(best.values())


def in_running_order(names: Sequence[str], models: Mapping[str, Candidate]) -> list[str]:
    """The quick models first, so that a short time limit still finds a good one."""
    return sorted(names, key=lambda name: not models[name].entry.is_quick)


def _models_to_refine(runs_left: int) -> int:
    return int(np.clip(runs_left // 12, 1, len(_SHARES)))


def _screening_runs(runs_left: int, models: int) -> int:
    """The most runs for a design in the choices. Each model then needs one to try the best."""
    most = runs_left // 3 - models
    return most if most >= _FEWEST_SCREENING_RUNS else 0


def tries_choices(strategy: Any, budget: int, models: int) -> bool:
    """Whether a search of this budget gets as far as the choices beside the model."""
    runs_left = budget - models
    if strategy != "sequential":
        return runs_left > 0
    return _screening_runs(runs_left, min(_models_to_refine(runs_left), models)) > 0


class Searcher:
    """Runs each model's default, and then spends the rest of a budget by one strategy."""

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
        self.choice_effects: pd.DataFrame | None = None
        evaluator.contenders = best_of_each_model

    def leaders(self, scope: Scope | None = None) -> list[Run]:
        """The best run of each model in one search, by default the main one; the lowest first."""
        return [
            run for run in best_of_each_model(self.evaluator.runs) if (scope or Scope()).holds(run)
        ]

    def search(self, budget: int, names: Sequence[str], scope: Scope) -> Run | None:
        """The best run of the named models within a scope."""
        evaluator, names = self.evaluator, names[:budget]
        end = evaluator.used + budget
        with suppress(Spent):
            runs = []
            in_order = in_running_order(names, self.models)
            for _, group in groupby(in_order, lambda name: self.models[name].entry.is_quick):
                defaults = [
                    Pipeline(n, self.models[n].default, {}, scope.features, scope.after)
                    for n in group
                ]
                runs += self._run(f"{scope.label}defaults", defaults)
            ranked = sorted((run for run in runs if run.ok), key=lambda run: run.loss)
            if self.strategy != "sequential":
                self._sample(end, [pipeline_of(run).model for run in runs if run.ok], scope)
            elif ranked:
                kept = ranked[: _models_to_refine(end - evaluator.used)]
                if scope.is_main:
                    kept = self._screen(kept, _screening_runs(end - evaluator.used, len(kept)))
                self._refine(kept, end - evaluator.used, scope)
        return next(iter(self.leaders(scope)), None)

    def _run(self, stage: str, pipelines: Sequence[Pipeline]) -> list[Run]:
        return self.evaluator.run(stage, [(pipeline.to_settings(), 0) for pipeline in pipelines])

    def _departures(self, chosen: Mapping[str, Any]) -> dict[str, str]:
        """The choices that are not at their default."""
        return {n: chosen[n] for n, choice in self.choices.items() if chosen[n] != choice.default}

    def _screen(self, leaders: list[Run], most_runs: int) -> list[Run]:
        """Try choices and models in a D-optimal design. A model adopts choices that then help."""
        as_they_are = [
            r for r in leaders if not self.models[pipeline_of(r).model].entry.takes_choices
        ]
        if not (self.choices and most_runs) or as_they_are == leaders:
            return leaders
        leaders = [run for run in leaders if run not in as_they_are]
        by_model = {pipeline_of(run).model: pipeline_of(run) for run in leaders}
        space = Space(
            {**self.choices, **({"model": Choice(list(by_model))} if len(by_model) > 1 else {})}
        )
        counts = space.level_counts
        size = min(sum(counts) - len(counts) + 3, most_runs)
        levels = {j: np.linspace(-1, 1, n).tolist() for j, n in enumerate(counts)}
        matrix = partial(main_effects_matrix, level_counts=counts)
        design = exchange(
            np.zeros((size, len(space))), levels, matrix, np.random.default_rng(self.seed)
        )

        def pipeline(chosen: Settings) -> Pipeline:
            model = chosen.get("model", next(iter(by_model)))
            return replace(by_model[model], choices=self._departures(chosen))

        runs = [
            *leaders,
            *self._run("screening", [pipeline(space.decode(point)) for point in design]),
        ]
        coded = np.array([space.code(space.default | run.trial.settings) for run in runs])
        loss = np.array([run.loss for run in runs])
        # A failed run counts as the worst one.
        excess = np.nan_to_num(loss - loss[0], nan=np.nanmax(loss) - loss[0])
        self.choice_effects = screening_effects(space, coded, excess, None)
        beta, best = np.linalg.lstsq(matrix(coded), excess)[0], {}
        for j, name in enumerate(self.choices):
            points = np.tile(space.code(space.default), (counts[j], 1))
            points[:, j] = levels[j]
            best[name] = space[name].decode(levels[j][int(np.argmin(matrix(points) @ beta))])
        runs += self._run("screening", [pipeline(best | {"model": model}) for model in by_model])
        return best_of_each_model([*as_they_are, *runs])

    def _refine(self, leaders: list[Run], budget: int, scope: Scope) -> None:
        """The default strategy on each model, a batch each in turn, to keep workers busy."""
        starts = [each for each in map(pipeline_of, leaders) if self.models[each.model].space]
        shares = np.array(_SHARES[: len(starts)])
        sizes = np.diff(np.r_[0, (shares.cumsum() / shares.sum() * budget).round()]).astype(int)
        searches = [
            (start, Search(Sequential(space, self.seed, int(size) + 1, confirmation=False)))
            for start, size in zip(starts, sizes, strict=True)
            if size > 0 and (space := self.models[start.model].space)
        ]
        while asked := [(start, search, t) for start, search in searches for t in search.ask()]:
            wanted = [
                (replace(start, settings=t.settings).to_settings(), t.replicate)
                for start, _, t in asked
            ]
            runs = self.evaluator.run(f"{scope.label}refinement", wanted)
            for (_, search, trial), run in zip(asked, runs, strict=True):
                search.tell(trial.number, run.outcome)

    def _draw(
        self,
        names: list[str],
        scope: Scope,
        pick: Callable[..., Any],
        number: Callable[[str], float],
    ) -> Pipeline:
        """A pipeline from `pick`, which takes one of some levels, and `number`, a coded value."""
        model, choices = pick("model", names), {}
        if scope.is_main and self.models[model].entry.takes_choices:
            choices = self._departures(
                {name: pick(name, c.levels) for name, c in self.choices.items()}
            )
        space = self.models[model].space
        own = space.decode(np.array([number(f"{model}.{n}") for n in space])) if space else {}
        return Pipeline(model, own, choices, scope.features, scope.after)

    def _sample(self, end: int, names: list[str], scope: Scope) -> None:
        """Draw whole pipelines, at random or from an Optuna sampler."""
        rng = np.random.default_rng([self.seed, self.evaluator.used])
        study = None
        if sampler := optuna_sampler(self.strategy, self.seed):
            import optuna

            verbosity = optuna.logging.get_verbosity()
            optuna.logging.set_verbosity(optuna.logging.WARNING)
            study = optuna.create_study(sampler=sampler)
            optuna.logging.set_verbosity(verbosity)

        def drawn(trial: Any) -> Pipeline:
            if trial is None:
                return self._draw(
                    names, scope, lambda _, v: v[rng.integers(len(v))], lambda _: rng.uniform(-1, 1)
                )
            return self._draw(
                names,
                scope,
                trial.suggest_categorical,
                partial(trial.suggest_float, low=-1, high=1),
            )

        for left in range(end - self.evaluator.used if names else 0, 0, -2):
            trials = [study.ask() if study else None for _ in range(min(left, 2))]
            runs = self._run(f"{scope.label}sampling", [drawn(trial) for trial in trials])
            for trial, run in zip(trials, runs, strict=True):
                if study and trial:
                    study.tell(trial, run.loss if run.ok else np.inf)
