"""The experiments behind R's `tune_rsm()` and `tune_factorial()`.

R asks for a batch of settings, scores them with `tune::tune_grid()`, and tells their metric in
each resample. Every batch is fitted with the same seed, so no setting is scored twice.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.doe.factors import Settings, Space
from rsmtune.errors import InputError
from rsmtune.evaluation.comparison import gain_table
from rsmtune.findings import Direction
from rsmtune.search.loop import Search, checked, make_strategy
from rsmtune.search.trials import Outcome, Run, Status, Trial
from rsmtune.search.verdict import Gain, gain_of_choosing
from rsmtune.study.conclusion import conclude, search_identity
from rsmtune.study.grids import Grid
from rsmtune.study.result import FactorialResult, Result
from rsmtune.study.rounds import Rounds


class _Experiment(ABC):
    """Keeps what each setting scored, so that only new ones are asked for."""

    def __init__(self, metric: str, direction: Direction, overlap: float, seed: int) -> None:
        self.metric, self.direction, self.overlap, self.seed = metric, direction, overlap, seed
        self._scored: dict[str, Outcome] = {}
        self._asked: list[Settings] = []
        self.notes: list[str] = []

    @abstractmethod
    def _wanted(self) -> list[Settings]:
        """The settings of the current batch; none when the experiment is over."""

    @abstractmethod
    def _record_batch(self) -> None:
        """Go on from the current batch, all of whose settings have been scored."""

    @abstractmethod
    def result(self) -> Result | FactorialResult:
        """What the runs so far show."""

    def ask(self) -> list[Settings]:
        """The settings to score next; none when the experiment is over."""
        while wanted := self._wanted():
            new = {_key(each): each for each in wanted if _key(each) not in self._scored}
            if new:
                self._asked = list(new.values())
                return self._asked
            self._record_batch()
        return []

    def tell(self, values: pd.DataFrame, message: str) -> None:
        """Take a row of values for each setting that was asked for, and why any are missing."""
        self.know(self._asked, values, message)

    def know(self, settings: Sequence[Settings], values: pd.DataFrame, message: str = "") -> None:
        """Take a row of values for each of any settings, so that those are not asked for."""
        for each, row in zip(settings, values.to_numpy(float), strict=True):
            self._scored[_key(each)] = self._outcome(row, message)

    def _outcome(self, values: np.ndarray, message: str) -> Outcome:
        if np.isnan(values).any():
            reason = message or f"Its {self.metric} has no value in some resample."
            return Outcome(status=Status.ERROR, message=reason)
        return checked(Outcome(tuple(values.tolist()), statistics={self.metric: values.tolist()}))


def _key(settings: Settings) -> str:
    """The same for settings that differ only by rounding error."""
    return repr(
        [
            (name, f"{value:.11g}" if isinstance(value, int | float) else value)
            for name, value in sorted(settings.items())
        ]
    )


class WorkflowSearch(_Experiment):
    """A strategy's search. The `earlier` settings and values come on top of the budget."""

    def __init__(
        self,
        space: Mapping[str, Any],
        earlier: Sequence[Settings],
        earlier_values: pd.DataFrame,
        *,
        budget: int,
        strategy: str,
        options: Mapping[str, Any] | None = None,
        tolerance: float | None = None,
        metric: str,
        direction: Direction,
        overlap: float,
        seed: int,
    ) -> None:
        super().__init__(metric, direction, overlap, seed)
        # Repeated runs would all give the same value, so the runs go to the search instead.
        hints = {"confirmation": False, "distinct": True, "center": 1}
        chosen = make_strategy(
            strategy,
            Space(space),
            budget=budget,
            seed=self.seed,
            tolerance=tolerance,
            options=options,
            hints=hints,
        )
        self.search, self.tolerance = Search(chosen), tolerance
        self.identity = search_identity(chosen, tolerance, options)
        admitted = list(map(chosen.space.admit, earlier))
        self.know(admitted, earlier_values)
        for settings in admitted:
            self.search.add(settings, self._scored[_key(settings)])
        chosen.budget += len(earlier)

    def _outcome(self, values: np.ndarray, message: str) -> Outcome:
        signs = {"minimize": 1, "maximize": -1, "zero": np.sign(values.mean())}
        return super()._outcome(signs[self.direction] * values, message)

    def _wanted(self) -> list[Settings]:
        return [trial.settings for trial in self.search.ask()]

    def _record_batch(self) -> None:
        for trial in self.search.ask():
            self.search.tell(trial.number, self._scored[_key(trial.settings)])

    def result(self) -> Result:
        search, default = self.search, self.search.space.default
        search.stop()
        # A setting that the strategy repeated was scored once, and is no evidence of noise.
        distinct = list({_key(run.trial.settings): run for run in search.runs if run.ok}.values())
        best = min(distinct, key=lambda run: run.loss)
        keys = [_key(run.trial.settings) for run in distinct]
        gain = Gain()
        if _key(default) in keys:
            losses = np.array([run.outcome.losses for run in distinct])
            gain = gain_of_choosing(losses, keys.index(_key(default)), self.overlap)
        tolerance = self.tolerance or 0.005 * abs(best.loss) or 1e-12
        result = conclude(
            search, self.identity, tolerance, lambda _: self.seed, (best.trial.settings, gain)
        )
        loss = {"minimize": "", "maximize": "minus ", "zero": "the size of "}[self.direction]
        note = f"The loss is {loss}{self.metric}, and the default is the middle of each range."
        return replace(
            result,
            noise=None,
            comparisons=gain_table({"resamples": gain}),
            notes=[note, *self.notes, *result.notes],
        )


class WorkflowFactorial(_Experiment):
    """Rounds of two-level designs, which never move beyond the parameters' `ranges`."""

    def __init__(
        self,
        grid: Any,
        ranges: Mapping[str, Sequence[float]],
        *,
        rounds: int = 1,
        resolution: int | None = None,
        tolerance: float | None = None,
        metric: str,
        direction: Direction,
        overlap: float,
        seed: int,
    ) -> None:
        super().__init__(metric, direction, overlap, seed)
        first = Grid.of(grid, resolution)

        def allows(moved: Grid) -> bool:
            return all(
                level in first.levels[name]
                or (name in ranges and ranges[name][0] <= level <= ranges[name][1])
                for name, levels in moved.levels.items()
                for level in levels
            )

        self.rounds = Rounds(
            first, rounds, allows, self.overlap, self.metric, self.direction, tolerance
        )
        self._runs: dict[str, Run] = {}
        self.identity = {"grid": first.settings, "metric": self.metric, "seed": self.seed}

    def _wanted(self) -> list[Settings]:
        grid = self.rounds.grid
        return [] if self.rounds.is_finished else [each | grid.constant for each in grid.settings]

    def _record_batch(self) -> None:
        runs = []
        for settings in self._wanted():
            trial = Trial(len(self._runs) + 1, settings, self.rounds.stage)
            runs.append(
                self._runs.setdefault(_key(settings), Run(trial, self._scored[_key(settings)]))
            )
        failed = [run.outcome.message for run in runs if not run.ok]
        if failed and self.rounds.runs:
            self.notes.append(
                f"A setting of {self.rounds.stage} failed, which ended the rounds. {failed[0]}"
            )
            self.rounds.is_finished = True
        else:
            self.rounds.record(runs)

    def result(self) -> FactorialResult:
        if not self.rounds.runs:
            raise InputError("The factorial was stopped before its first round was complete.")
        return FactorialResult(
            **self.rounds.findings(lambda _: self.seed),
            directions={self.metric: self.direction},
            notes=self.rounds.notes + self.notes,
            study=self.identity,
        )
