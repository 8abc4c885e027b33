"""Ask and tell around a strategy: numbering, replicate numbers and the budget."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from numbers import Real as Number
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from rsmtune.doe.factors import Settings, Space
from rsmtune.doe.frames import MAX_FACTORS, require_count
from rsmtune.errors import InputError, StudyError
from rsmtune.search.classical import Classical
from rsmtune.search.sequential import Sequential
from rsmtune.search.strategy import CONFIRMATION, Strategy
from rsmtune.search.trials import Outcome, Run, Status, Trial

STRATEGIES: dict[str, Any] = {"sequential": Sequential, "classical": Classical}
MAX_BUDGET = 2000
# Columns of the table of runs, which a factor's name would overwrite.
RESERVED = ("run", "stage", "replicate", "seed", "loss", "seconds", "status", "message", "trained")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> Any:
    """A context in which linear algebra gives the same digits however many cores there are."""
    return _thread_pools().limit(limits=1)


def require_budget(budget: int) -> None:
    """Refuse a budget that is no count of runs within the limit."""
    require_count("budget", budget, 1)
    if budget > MAX_BUDGET:
        raise InputError(f"`budget` is {budget:,}; the limit is {MAX_BUDGET:,} runs.")


def require_tolerance(tolerance: float | None) -> None:
    """Refuse a tolerance that is no positive number."""
    if tolerance is not None and not (isinstance(tolerance, Number) and tolerance > 0):
        raise InputError(f"`tolerance` must be a positive number, not {tolerance!r}.")


def make_strategy(
    name: str,
    space: Space,
    *,
    budget: int | None,
    seed: int,
    tolerance: float | None,
    options: Mapping[str, Any] | None,
    hints: Mapping[str, Any] | None = None,
) -> Strategy:
    """A strategy by name. `options` are the user's; `hints` apply where the strategy has them."""
    if name not in STRATEGIES:
        raise InputError(f"`strategy` must be one of {', '.join(STRATEGIES)}, not {name!r}.")
    require_count("seed", seed, 0)
    if budget is not None:
        require_budget(budget)
    if len(space) > MAX_FACTORS:
        raise InputError(f"The space has {len(space)} factors; the limit is {MAX_FACTORS}.")
    if clash := [factor for factor in space if factor in RESERVED]:
        raise InputError(
            f"A factor cannot be named {clash[0]!r}: the table of runs uses that name."
        )
    require_tolerance(tolerance)
    parameters = inspect.signature(STRATEGIES[name]).parameters.values()
    known = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    if unknown := [option for option in options or {} if option not in known]:
        raise InputError(
            f"The {name} strategy has no option {unknown[0]!r}; it has {', '.join(known)}."
        )
    given = {k: v for k, v in (hints or {}).items() if k in known} | dict(options or {})
    strategy: Strategy = STRATEGIES[name](space, seed, budget, tolerance, **given)
    return strategy


class Search:
    """Drives a strategy. A batch counts in the order asked, whatever the order told."""

    def __init__(self, strategy: Strategy) -> None:
        self.strategy, self.space = strategy, strategy.space
        self.candidate: Settings | None = None
        self._batches = strategy.batches()
        self._asked: dict[int, Trial] = {}
        self._told: dict[int, Run] = {}

    @property
    def runs(self) -> list[Run]:
        """Every run told so far, by number."""
        return self.strategy.runs + [self._told[number] for number in sorted(self._told)]

    def ask(self) -> list[Trial]:
        """The trials of the current batch that await an outcome; none once the search is over."""
        while len(self._told) == len(self._asked) and self.candidate is None:
            self._advance()
        return [trial for number, trial in self._asked.items() if number not in self._told]

    def tell(self, number: int, outcome: Outcome, settings: Mapping[str, Any] | None = None) -> Run:
        """Record a trial's outcome and, if they differ, the settings at which it really ran."""
        if number not in self._asked or number in self._told:
            waiting = [n for n in self._asked if n not in self._told]
            raise InputError(f"Run {number} awaits no outcome; those that do are {waiting}.")
        trial = self._asked[number]
        if settings is not None:
            trial = replace(trial, settings=self.space.admit(settings))
        self._told[number] = Run(trial, checked(outcome))
        return self._told[number]

    def add(self, settings: Mapping[str, Any], outcome: Outcome) -> None:
        """Give the search a run made earlier, before the first `ask`. It counts in the budget."""
        if self._asked or self.candidate is not None:
            raise InputError("Earlier runs can be added only before the first `ask`.")
        trial = Trial(len(self.strategy.runs) + 1, self.space.admit(settings), "given")
        self.strategy.runs.append(Run(trial, checked(outcome)))

    def stop(self) -> None:
        """End the search before its batch is complete. With no good run, it has no candidate."""
        confirming = [t.settings for t in self._asked.values() if t.stage == CONFIRMATION]
        self.strategy.runs = self.runs
        self._asked, self._told = {}, {}
        if any(run.ok for run in self.runs):
            self.candidate = confirming[0] if confirming else self.strategy.best_seen()

    def _advance(self) -> None:
        runs = self.strategy.runs = self.runs
        self._asked, self._told = {}, {}
        if runs and not any(run.ok for run in runs):
            first = runs[0].outcome
            raise StudyError(
                f"All {len(runs)} runs failed. The first ({first.status}): {first.message}"
            )
        try:
            with one_thread():
                stage, batch = next(self._batches)
        except StopIteration as end:
            self.candidate = end.value
            return
        trials = [run.trial for run in runs]
        # Settings share replicate numbers, and so seeds, which sharpens their comparison;
        # confirmation takes numbers that the search has not used.
        least = 1 + max((t.replicate for t in trials), default=0) if stage == CONFIRMATION else 0
        for settings in batch[: max(self.strategy.remaining, 0)]:
            earlier = [trial.replicate + 1 for trial in trials if trial.settings == settings]
            trials.append(Trial(len(trials) + 1, dict(settings), stage, max([least, *earlier])))
            self._asked[len(trials)] = trials[-1]


def checked(outcome: Outcome) -> Outcome:
    """An outcome, as diverged if its loss is not finite."""
    if outcome.status is Status.OK and not np.isfinite(outcome.losses).all():
        return replace(
            outcome, losses=(), status=Status.DIVERGED, message="The loss is not finite."
        )
    return outcome
