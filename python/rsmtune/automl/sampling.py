"""Drawing whole pipelines, at random or from an Optuna sampler."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from rsmtune.automl.candidates import Candidate, departures
from rsmtune.automl.pipeline import Pipeline
from rsmtune.automl.scopes import Scope
from rsmtune.doe.factors import Choice
from rsmtune.errors import InputError, MissingPackageError
from rsmtune.search.trials import Run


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


class Sampling:
    """Pipelines of some models and choices within a scope. Without a `sampler`, they are random."""

    def __init__(
        self,
        models: Mapping[str, Candidate],
        choices: Mapping[str, Choice],
        scope: Scope,
        sampler: Any,
        rng: np.random.Generator,
    ) -> None:
        self.models, self.choices, self.scope, self.rng = models, choices, scope, rng
        self._study = _quiet_study(sampler) if sampler else None

    def sample(self, count: int, run: Callable[[Sequence[Pipeline]], list[Run]]) -> None:
        """Have this many pipelines run, two at a time."""
        for left in range(count, 0, -2):
            trials = [self._study.ask() if self._study else None for _ in range(min(left, 2))]
            runs = run([self._drawn(trial) for trial in trials])
            for trial, made in zip(trials, runs, strict=True):
                if self._study:
                    self._study.tell(trial, made.loss if made.ok else np.inf)

    def _drawn(self, trial: Any) -> Pipeline:
        if trial is None:
            rng = self.rng
            return self._draw(lambda _, v: v[rng.integers(len(v))], lambda _: rng.uniform(-1, 1))
        return self._draw(trial.suggest_categorical, partial(trial.suggest_float, low=-1, high=1))

    def _draw(self, pick: Callable[..., Any], number: Callable[[str], float]) -> Pipeline:
        """A pipeline from `pick`, which takes one of some levels, and `number`, a coded value."""
        model, choices = pick("model", list(self.models)), {}
        if self.scope.is_main and self.models[model].entry.takes_choices:
            picked = {name: pick(name, choice.levels) for name, choice in self.choices.items()}
            choices = departures(picked, self.choices)
        space = self.models[model].space
        own = space.decode(np.array([number(f"{model}.{n}") for n in space])) if space else {}
        return Pipeline(model, own, choices, self.scope.features, self.scope.after)


def _quiet_study(sampler: Any) -> Any:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    return study
