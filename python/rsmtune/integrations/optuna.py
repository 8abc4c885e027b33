"""The default strategy as an Optuna sampler."""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from rsmtune.doe.factors import Choice, Factor, Integer, Real, Settings
from rsmtune.errors import InputError, SetupError
from rsmtune.integrations.names import as_factors, as_parameters, with_parameter_names
from rsmtune.search.trials import Trial
from rsmtune.study.objective import Study
from rsmtune.study.result import Result

try:
    import optuna
except ImportError as error:
    raise SetupError("RSMSampler needs Optuna: pip install optuna") from error

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState


def _factor(distribution: Any) -> Factor:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(distribution.choices)
    low, high, step = distribution.low, distribution.high, distribution.step
    if isinstance(distribution, IntDistribution) and step == 1:
        return Integer(low, high, log=distribution.log)
    if step is None:
        return Real(low, high, log=distribution.log)
    return Choice(
        [min(low + i * step, high) for i in range(round((high - low) / step) + 1)], ordered=True
    )


class RSMSampler(optuna.samplers.BaseSampler):
    """Samples Optuna's trials by designed experiments.

    The first trial runs at the centre and shows the search space. Parameters that only later
    trials suggest are drawn at random, as are trials begun while a whole batch is still out.
    After the budget, every trial repeats the recommended setting.

    Parameters
    ----------
    budget
        The number of trials that will be run, so that confirmation can be planned.
    seed, batch_size
        As in `minimize`; make the batch at least as large as Optuna's `n_jobs`.

    Examples
    --------
    >>> study = optuna.create_study(sampler=RSMSampler(budget=12))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", -1, 1) - 0.5) ** 2, n_trials=12)
    >>> round(study.sampler.result().best["x"], 1)
    0.5
    """

    def __init__(self, budget: int = 40, *, seed: int = 0, batch_size: int = 2) -> None:
        self.budget, self.seed, self.batch_size = budget, seed, batch_size
        self._random = optuna.samplers.RandomSampler(seed)
        self._space: dict[str, BaseDistribution] = {}
        self._out: dict[int, Trial] = {}
        # All that the search was given, from which it is made again after unpickling.
        self._search_budget = budget
        self._earlier: list[tuple[Settings, float]] = []
        self._told: dict[int, tuple[Settings, float | None]] = {}
        self._live: Study | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_live": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    @property
    def _study(self) -> Study | None:
        """The search, told every loss so far; None until a trial has shown the search space."""
        if self._live is None and self._space:
            space = as_factors({name: _factor(each) for name, each in self._space.items()})
            options = {"batch_size": self.batch_size}
            self._live = Study(space, budget=self._search_budget, seed=self.seed, options=options)
            for settings, loss in self._earlier:
                self._live.add(settings, loss)
        while self._live and (known := [t for t in self._live.ask() if t.number in self._told]):
            for trial in known:
                settings, told_loss = self._told[trial.number]
                self._live.tell(trial, told_loss, settings=settings)
        return self._live

    def result(self) -> Result:
        """The verdict, effects and recommended setting; losses are negated if maximising."""
        if self._study is None:
            raise InputError("The sampler has run no trials yet.")
        return with_parameter_names(self._study.result())

    def infer_relative_search_space(self, study: Any, trial: FrozenTrial) -> dict[str, Any]:  # noqa: ARG002
        if len(study.directions) > 1:
            raise InputError("RSMSampler takes one objective.")
        with self._lock:
            if self._study is None and (done := study.get_trials(False, (TrialState.COMPLETE,))):
                self._begin(study, done)
        return self._space

    def _begin(self, study: Any, done: Sequence[FrozenTrial]) -> None:
        shared = optuna.search_space.intersection_search_space(list(done))
        self._space = {name: each for name, each in shared.items() if not each.single()}
        self._search_budget = max(self.budget - (len(study.trials) - 1 - len(done)), 1)
        self._earlier = [(as_factors(trial.params), _loss(study, trial.values)) for trial in done]

    def sample_relative(
        self,
        study: Any,  # noqa: ARG002
        trial: FrozenTrial,
        search_space: Mapping[str, Any],
    ) -> dict[str, Any]:
        with self._lock:
            if self._study is None or not search_space:
                return {}
            if self._study.done:
                return as_parameters(self._study.search.candidate or {})
            taken = {each.number for each in self._out.values()}
            for asked in self._study.ask():
                if asked.number not in taken:
                    self._out[trial.number] = asked
                    return as_parameters(asked.settings)
            return {}

    def sample_independent(
        self, study: Any, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        if trial.number == 0:
            return _factor(param_distribution).default
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Any, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with self._lock:
            if asked := self._out.pop(trial.number, None):
                loss = _loss(study, values) if state == TrialState.COMPLETE else None
                ran = as_factors(trial.params)
                settings = {name: ran.get(name, value) for name, value in asked.settings.items()}
                self._told[asked.number] = settings, loss


def _loss(study: Any, values: Sequence[float] | None) -> float:
    sign = -1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else 1
    return sign * values[0] if values else math.nan
