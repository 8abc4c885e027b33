"""Rounds of two-level designs on shared folds, whatever scores their settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.doe.effects import COLUMNS, effect_intervals
from rsmtune.doe.frames import require_count
from rsmtune.errors import StudyError
from rsmtune.findings import Direction, badness
from rsmtune.search.loop import require_tolerance
from rsmtune.search.trials import Run
from rsmtune.study.conclusion import run_table
from rsmtune.study.grids import Grid


@dataclass
class Rounds:
    """Each design's effects decide where the next one lies.

    Attributes
    ----------
    grid
        The design to run next.
    most
        The most rounds.
    allows
        Whether the settings of a moved design can be run.
    overlap
        The folds' scoring rows over their training rows.
    tolerance
        An effect too small to matter, if the user gave one.
    """

    grid: Grid
    most: int
    allows: Callable[[Grid], bool]
    overlap: float
    metric: str
    direction: Direction
    tolerance: float | None
    is_finished: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        require_count("rounds", self.most, 1)
        require_tolerance(self.tolerance)
        self._runs: dict[int, Run] = {}
        self._fold_effects: list[pd.DataFrame] = []
        self._decisions: list[pd.DataFrame] = []

    @property
    def stage(self) -> str:
        """The name of the round that is to be run."""
        return f"round {len(self._decisions) + 1}"

    @property
    def runs(self) -> list[Run]:
        """The runs of the recorded rounds, each once."""
        return [run for _, run in sorted(self._runs.items())]

    @property
    def best(self) -> dict[str, Any]:
        """The setting with the best mean."""
        return min(self.runs, key=lambda run: badness(run.loss, self.direction)).trial.settings

    def record(self, runs: Sequence[Run]) -> None:
        """Take the design's runs, estimate its effects in each fold, and decide where to move."""
        grid, number = self.grid, len(self._decisions) + 1
        for run, settings in zip(runs, grid.settings, strict=True):
            if not run.ok:
                raise StudyError(
                    f"The setting {settings} failed ({run.outcome.status}), and a factorial needs "
                    f"every corner. {run.outcome.message}"
                )
        for run, settings in zip(runs, grid.settings, strict=True):
            # The journal holds a setting as JSON, in which a tuple has become a list.
            self._runs[run.trial.number] = Run(replace(run.trial, settings=settings), run.outcome)
        values = np.array([run.outcome.losses for run in runs])
        if self.direction == "zero":
            values = values * np.sign(values.mean(axis=1, keepdims=True))
        per_fold = pd.DataFrame(values.T) @ grid.contrasts() * 2 / len(values)
        self._effects = self._intervals(per_fold)
        self._effects["aliases"] = [", ".join(others) for others in grid.aliases().values()]
        usual_share = 0.001 if self.metric == "deviance" else 0.01
        tolerance = self.tolerance or abs(values.mean()) * usual_share
        decision = grid.decide(self._effects, tolerance, maximize=self.direction == "maximize")
        by_fold = per_fold.assign(fold=per_fold.index + 1)
        self._fold_effects.append(
            by_fold.melt("fold", var_name="term", value_name="estimate").assign(round=number)
        )
        self._decisions.append(decision.assign(round=number))
        self.grid = grid if number == self.most else grid.moved(decision, self.allows)
        self.is_finished = self.grid is grid

    def _intervals(self, per_fold: pd.DataFrame) -> pd.DataFrame:
        if len(per_fold) > 1:
            return effect_intervals(per_fold, overlap=self.overlap)
        known = pd.DataFrame({"term": per_fold.columns, "estimate": per_fold.to_numpy()[0]})
        return known.reindex(columns=[*COLUMNS, "unadjusted_low", "unadjusted_high"])

    @property
    def notes(self) -> list[str]:
        """What the reader of the effects should know."""
        notes = []
        if len(self.runs[0].outcome.losses) == 1:
            notes.append("One validation split gives no intervals, and so no direction to move in.")
        if self.direction == "zero":
            notes.append(f"The effects are on the distance of {self.metric} from zero.")
        return notes

    def findings(self, seed_of: Callable[[int], int]) -> dict[str, Any]:
        """The fields of a `FactorialResult` that the runs give. `seed_of` has each fold's seed."""
        scores = pd.DataFrame(
            {
                "round": int(run.trial.stage.removeprefix("round ")),
                "run": run.trial.number,
                **run.trial.settings,
                "fold": fold + 1,
                "seed": seed_of(fold),
                **{name: values[fold] for name, values in run.outcome.statistics.items()},
            }
            for run in self.runs
            for fold in range(len(run.outcome.losses))
        )
        return {
            "best": self.best,
            "metric": self.metric,
            "runs": run_table(self.runs, lambda _: seed_of(0)),
            "scores": scores,
            "effects": self._effects,
            "fold_effects": pd.concat(self._fold_effects, ignore_index=True),
            "decision": pd.concat(self._decisions, ignore_index=True),
            "journal": self.runs,
        }
