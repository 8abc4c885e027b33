"""The search over models, stages and settings."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.automl.pipeline import Candidate
from rsmtune.automl.runner import Runner, Spent
from rsmtune.doe.effects import screening_effects
from rsmtune.doe.factors import Choice, Settings, Space
from rsmtune.doe.optimal import exchange, main_effects_matrix
from rsmtune.errors import InputError, SetupError
from rsmtune.search.loop import Search
from rsmtune.search.sequential import Sequential
from rsmtune.search.trials import Run

_QUICK = ("lightgbm", "gam", "glm")
_SHARES = (0.45, 0.3, 0.25)  # of the refinement, for the best three models


def optuna_sampler(strategy: Any, seed: int) -> Any:
    """The Optuna sampler that a strategy stands for; None for rsmtune's own two."""
    if strategy in ("sequential", "random"):
        return None
    if strategy != "optuna" and not hasattr(strategy, "sample_independent"):
        raise InputError(
            f"`strategy` must be sequential, random, optuna or a sampler, not {strategy!r}."
        )
    try:
        import optuna
    except ImportError as error:
        raise SetupError("This strategy needs Optuna: pip install optuna") from error
    return optuna.samplers.TPESampler(seed=seed) if strategy == "optuna" else strategy


class Searcher:
    """Runs each model's default, and then spends the rest of a budget by one strategy."""

    def __init__(
        self,
        runner: Runner,
        models: Mapping[str, Candidate],
        stages: Mapping[str, Choice],
        strategy: Any,
        seed: int,
    ) -> None:
        self.runner, self.models, self.stages = runner, models, stages
        self.strategy, self.seed = strategy, seed
        self.stage_effects: pd.DataFrame | None = None

    def search(
        self, budget: int, names: Sequence[str], given: Settings, label: str = ""
    ) -> Run | None:
        """The best run of the named models with the `given` features or earlier stage."""
        end = self.runner.used + budget
        with suppress(Spent):
            # The quick models go first, so that a short time limit still finds a good one.
            names, runs = list(names)[:budget], []
            for group in ([n for n in names if n in _QUICK], [n for n in names if n not in _QUICK]):
                defaults = [({"model": n} | given | self.models[n].default, 0) for n in group]
                runs += self.runner.run(f"{label}defaults", defaults)
            ranked = sorted((run for run in runs if run.ok), key=lambda run: run.loss)
            if self.strategy != "sequential":
                self._sample(end, runs, given, label)
            elif ranked:
                kept = ranked[: int(np.clip((end - self.runner.used) // 12, 1, len(_SHARES)))]
                if not given:
                    kept = self._screen(kept, (end - self.runner.used) // 3)
                self._refine(kept, end - self.runner.used, label)
        return next(iter(self.runner.leaders(given)), None)

    def _screen(self, leaders: list[Run], most: int) -> list[Run]:
        """Try stages and models in a D-optimal design; a model adopts stages that then help."""
        by_name = {run.trial.settings["model"]: run.trial.settings for run in leaders}
        factors = dict(self.stages) | ({"model": Choice(list(by_name))} if len(by_name) > 1 else {})
        if not self.stages or (most := most - len(leaders)) < 3:
            return leaders
        space = Space(factors)
        counts = space.level_counts
        size = min(sum(counts) - len(counts) + 3, most)
        options = {j: np.linspace(-1, 1, n).tolist() for j, n in enumerate(counts)}
        matrix = partial(main_effects_matrix, level_counts=counts)
        design = exchange(
            np.zeros((size, len(space))), options, matrix, np.random.default_rng(self.seed)
        )

        def setting(choices: Settings) -> tuple[Settings, int]:
            changed = {name: v for name, v in choices.items() if v != space.default[name]}
            return by_name[choices.get("model", next(iter(by_name)))] | changed, 0

        runs = [*leaders, *self.runner.run("screening", [setting(space.decode(p)) for p in design])]
        coded = np.array([space.code(space.default | run.trial.settings) for run in runs])
        loss = np.array([run.loss for run in runs])
        loss = np.nan_to_num(loss - loss[0], nan=np.nanmax(loss) - loss[0])
        self.stage_effects = screening_effects(space, coded, loss, None)
        beta, best = np.linalg.lstsq(matrix(coded), loss)[0], {}
        for j, name in enumerate(self.stages):
            points = np.tile(space.code(space.default), (counts[j], 1))
            points[:, j] = options[j]
            best[name] = space[name].decode(options[j][int(np.argmin(matrix(points) @ beta))])
        trials = [
            (by_name[n] | {k: v for k, v in best.items() if v != space.default[k]}, 0)
            for n in by_name
        ]
        runs += self.runner.run("screening", trials)
        ranked = sorted((run for run in runs if run.ok), key=lambda run: run.loss)
        chosen = [next(r for r in ranked if r.trial.settings["model"] == name) for name in by_name]
        return sorted(chosen, key=lambda run: run.loss)

    def _refine(self, leaders: list[Run], budget: int, label: str) -> None:
        """The default strategy on each model, a batch each in turn, to keep workers busy."""
        starts = [r.trial.settings for r in leaders if self.models[r.trial.settings["model"]].space]
        shares = np.array(_SHARES[: len(starts)])
        sizes = np.diff(np.r_[0, (shares.cumsum() / shares.sum() * budget).round()]).astype(int)
        searches = [
            (start, Search(Sequential(space, self.seed, int(size) + 1, confirmation=False)))
            for start, size in zip(starts, sizes, strict=True)
            if size > 0 and (space := self.models[start["model"]].space)
        ]
        while asked := [(start, search, t) for start, search in searches for t in search.ask()]:
            trials = [(start | trial.settings, trial.replicate) for start, _, trial in asked]
            runs = self.runner.run(f"{label}refinement", trials)
            for (_, search, trial), run in zip(asked, runs, strict=True):
                search.tell(trial.number, run.outcome)

    def _draw(
        self,
        names: list[str],
        given: Settings,
        pick: Callable[..., Any],
        number: Callable[[str], float],
    ) -> Settings:
        name = pick("model", names)
        stages = {stage: pick(stage, f.levels) for stage, f in self.stages.items() if not given}
        stages = {stage: v for stage, v in stages.items() if v != self.stages[stage].default}
        space = self.models[name].space
        own = space.decode(np.array([number(f"{name}.{n}") for n in space])) if space else {}
        return {"model": name} | given | own | stages

    def _sample(self, end: int, defaults: list[Run], given: Settings, label: str) -> None:
        """Draw whole pipelines, at random or from an Optuna sampler."""
        names = [run.trial.settings["model"] for run in defaults if run.ok]
        rng = np.random.default_rng([self.seed, self.runner.used])
        study = None
        if sampler := optuna_sampler(self.strategy, self.seed):
            import optuna

            verbosity = optuna.logging.get_verbosity()
            optuna.logging.set_verbosity(optuna.logging.WARNING)
            study = optuna.create_study(sampler=sampler)
            optuna.logging.set_verbosity(verbosity)
        for left in range(end - self.runner.used if names else 0, 0, -2):
            trials = [study.ask() if study else None for _ in range(min(left, 2))]
            drawn = [
                self._draw(
                    names, given, t.suggest_categorical, partial(t.suggest_float, low=-1, high=1)
                )
                if t
                else self._draw(
                    names, given, lambda _, v: v[rng.integers(len(v))], lambda _: rng.uniform(-1, 1)
                )
                for t in trials
            ]
            runs = self.runner.run(f"{label}sampling", [(each, 0) for each in drawn])
            for trial, run in zip(trials, runs, strict=True):
                if study and trial:
                    study.tell(trial, run.loss if run.ok else np.inf)
