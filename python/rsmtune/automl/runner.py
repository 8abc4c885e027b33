"""Running pipelines within a budget and a time limit, on a journal."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import inf
from typing import Any, Self

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.doe.factors import Settings
from rsmtune.errors import InputError
from rsmtune.models.metrics import METRICS, Book
from rsmtune.search.loop import checked
from rsmtune.search.trials import Run, Trial
from rsmtune.study.driver import Display
from rsmtune.study.experiment import Experiment
from rsmtune.study.folder import Journal
from rsmtune.study.workers import OUT_OF_TIME, Failure

_SIGNS = {"deviance": 1, "auc": -1, "gini": -1, "r2": -1, "rmse": 1, "mae": 1}


class Spent(Exception):
    """The budget or the time for a search is used up."""


@dataclass(frozen=True)
class Objective:
    """What the search minimises: a measure times its sign."""

    name: str
    measure: Callable[[Book, Floats], float]
    sign: int

    @classmethod
    def of(cls, given: Any, book: Book) -> Self:
        """A named measure, or a function of the actual and the predicted values."""
        if callable(given):
            made = cls("custom", lambda b, s: float(given(b.target.copy(), b.expected(s))), 1)
        elif (name := str(given).lower()) in _SIGNS:
            made = cls(name, METRICS[name], _SIGNS[name])
        else:
            raise InputError(
                f"`objective` must be one of {', '.join(_SIGNS)} or a function, not {given!r}."
            )
        flat = np.full(len(book.target), book.family.balance(book.response))
        if not np.isfinite(made.measure(book, flat)):
            raise InputError(f"The objective {made.name} has no value for this target.")
        return made

    def losses(self, books: Sequence[Book], scores: Sequence[Floats]) -> tuple[float, ...]:
        """The loss in each fold."""
        return tuple(self.sign * self.measure(*pair) for pair in zip(books, scores, strict=True))


class Clock:
    """Divides a time limit among the search, `rounds` of final fits, and the review."""

    def __init__(self, began: float, limit: float | None, rows: int, rounds: int) -> None:
        self.limit = inf if limit is None else limit
        self.end, self.rounds = began + self.limit, rounds
        review = min(0.35 * self.limit, 6 + 0.02 * self.limit + 1e-5 * rows)
        self.fits_end = inf if limit is None else self.end - review

    def default_end(self) -> float:
        """When the default's final fit is given up. Under a short limit it outranks the search."""
        soon = min(time.monotonic() + 60, self.share(0.9, self.fits_end))
        return max(soon, self.share(0.4, self.fits_end))

    def search_end(self, final_seconds: float) -> float:
        """When the search must stop, if a round of final fits takes this long."""
        return self.fits_end - min(3 + self.rounds * final_seconds, 0.35 * self.limit)

    @staticmethod
    def share(share: float, end: float) -> float:
        """The moment at which a share of the time until `end` has passed."""
        return (now := time.monotonic()) + share * (end - now)


def _key(settings: Settings, replicate: int) -> str:
    return json.dumps([settings, replicate], sort_keys=True)


def _search_of(settings: Settings) -> str:
    return json.dumps([settings.get("features"), settings.get("after")], sort_keys=True)


class Runner:
    """Runs are found in the journal by their setting, since a time limit can change their order."""

    def __init__(
        self,
        experiment: Experiment,
        objective: Objective,
        budget: int,
        clock: Clock,
        journal: Journal,
        display: Display,
    ) -> None:
        self.experiment, self.objective, self.budget, self.clock = (
            experiment,
            objective,
            budget,
            clock,
        )
        self.journal, self.display, self.until = journal, display, inf
        self._runs = {_key(r.trial.settings, r.trial.replicate): r for r in journal.read().values()}
        self._asked: set[str] = set()
        self._scores: dict[int, list[Floats]] = {}

    @property
    def runs(self) -> list[Run]:
        """Every finished run, by number."""
        return sorted(self._runs.values(), key=lambda run: run.trial.number)

    @property
    def used(self) -> int:
        """The runs asked for so far, which on resuming is fewer than the journal holds."""
        return len(self._asked)

    @property
    def books(self) -> list[Book]:
        """The folds' scoring rows."""
        return [fold.book for fold in self.experiment.folds]

    def _lowest(self) -> dict[tuple[str, str], Run]:
        """The best run of each model in each search, the lowest first."""
        best: dict[tuple[str, str], Run] = {}
        for run in sorted((run for run in self.runs if run.ok), key=lambda run: run.loss):
            best.setdefault((_search_of(run.trial.settings), run.trial.settings["model"]), run)
        return best

    def leaders(self, given: Settings | None = None) -> list[Run]:
        """The best run of each model on these `features` and `after`, the lowest first."""
        wanted = _search_of(given or {})
        return [run for (search, _), run in self._lowest().items() if search == wanted]

    def search_end(self) -> float:
        """Final fits take about three times a run's, and each member should get two seeds."""
        layout, workers = self.experiment.layout, self.experiment.workers.count
        growth = 3 * len(layout.final[0]) / sum(len(train) for train, _ in layout.folds)
        fits = [growth * run.outcome.seconds for run in self.leaders()[:3]]
        return self.clock.search_end(max([2 * sum(fits) / workers, *fits]))

    def run(self, stage: str, trials: Sequence[tuple[Settings, int]]) -> list[Run]:
        """The runs of some (setting, replicate) pairs; raises `Spent` if not all could be made."""
        experiment, keys = self.experiment, [_key(*trial) for trial in trials]
        self._asked.update(keys)
        taken = {run.trial.number for run in self._runs.values()}
        numbers = (number for number in count(1) if number not in taken)
        wanted = {k: t for k, t in zip(keys, trials, strict=True) if k not in self._runs}
        room = list(wanted.values())[: self.budget - len(taken)]
        new = [Trial(next(numbers), settings, stage, replicate) for settings, replicate in room]
        experiment.workers.deadline = min(self.until, self.search_end())
        for place, scored in experiment.score(room, keep_scores=True) if room else ():
            if scored is OUT_OF_TIME:
                continue
            trial = new[place]
            outcome = experiment.outcome(trial, scored)
            if not isinstance(scored, Failure):
                scores = self._scores[trial.number] = [np.asarray(each.score) for each in scored]
                outcome = replace(
                    outcome, losses=self.objective.losses(self.books, scores), cost=None
                )
            run = self._runs[_key(trial.settings, trial.replicate)] = Run(trial, checked(outcome))
            self.journal.append(run)
            self._after(run)
        if not all(key in self._runs for key in keys):
            raise Spent
        return [self._runs[key] for key in keys]

    def _after(self, run: Run) -> None:
        """Keep only the scores that an ensemble may need, and show the progress."""
        needed = {best.trial.number for best in self._lowest().values()}
        self._scores = {number: s for number, s in self._scores.items() if number in needed}
        self.experiment.workers.deadline = min(self.until, self.search_end())
        lowest = min((each.loss for each in self.runs if each.ok), default=None)
        self.display.update(run.trial.stage, len(self._runs), self.budget, lowest, self.clock.end)

    def scores(self, runs: Sequence[Run]) -> list[list[Floats]]:
        """Runs' out-of-fold scores. The journal holds none, so after resuming they are refitted."""
        lost = [run.trial for run in runs if run.trial.number not in self._scores]
        self.experiment.workers.deadline = Clock.share(0.3, self.clock.fits_end)
        again = [(trial.settings, trial.replicate) for trial in lost]
        for place, scored in self.experiment.score(again, keep_scores=True) if lost else ():
            if not isinstance(scored, Failure):
                self._scores[lost[place].number] = [np.asarray(each.score) for each in scored]
        if not all(run.trial.number in self._scores for run in runs):
            raise Spent
        return [self._scores[run.trial.number] for run in runs]
