"""What every strategy is: a generator of batches, which ends by naming its candidate."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from typing import ClassVar

import numpy as np
import pandas as pd

from rsmtune.doe.factors import Floats, Settings, Space
from rsmtune.doe.surface import Surface
from rsmtune.search.trials import Run

#: A stage's name, and settings to run in it.
Batch = tuple[str, list[Settings]]
CONFIRMATION = "confirmation"


def most_replicates(budget: int) -> int:
    """How many runs each of the candidate and the default a budget can spare for the verdict."""
    return 0 if budget < 6 else int(np.clip(budget // 5, 2, 4 if budget < 50 else 5))


class Strategy(ABC):
    """A strategy's choices depend on its seed and on `runs` alone, never on the clock.

    When its generator resumes, the batch that it yielded has been added to `runs`.
    """

    name: ClassVar[str]
    budget: int

    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.seed = space, seed
        self.runs: list[Run] = []
        self.surfaces: dict[str, Surface] = {}
        self.notes: list[str] = []

    @abstractmethod
    def plan(self) -> dict[str, int]:
        """The number of runs in each stage."""

    @abstractmethod
    def batches(self) -> Generator[Batch, None, Settings]:
        """Yield batches, the confirmation last, and return the confirmed candidate."""

    def effects(self) -> pd.DataFrame | None:
        """Effects from a design made to estimate them, where the strategy has one."""
        return None

    @property
    def remaining(self) -> int:
        """The runs left in the budget."""
        return self.budget - len(self.runs)

    def rng(self) -> np.random.Generator:
        """Random numbers for the next decision."""
        return np.random.default_rng([self.seed, len(self.runs)])

    def observed(self, runs: Iterable[Run] | None = None) -> tuple[Floats, Floats]:
        """The coded settings that really ran, and their losses, NaN where a run failed."""
        chosen = list(self.runs if runs is None else runs)
        coded = np.array([self.space.code(run.trial.settings) for run in chosen])
        return coded.reshape(-1, len(self.space)), np.array([run.loss for run in chosen])

    def best_seen(self) -> Settings:
        """The setting of the lowest run; the default if no other run is lower."""
        finished = [run for run in self.runs if run.ok]
        lowest = min(finished, key=lambda r: (r.loss, r.trial.settings != self.space.default))
        return lowest.trial.settings

    def confirmation_cost(self, replicates: int) -> int:
        """The runs that `confirm` needs. The default was never selected, so all its runs count."""
        done = sum(run.trial.settings == self.space.default for run in self.runs)
        return replicates + max(replicates - done, 0)

    def confirm(self, candidate: Settings, replicates: int) -> Generator[Batch, None, Settings]:
        """Run the candidate on fresh seeds, and the default until it has as many runs."""
        if candidate != self.space.default:
            defaults = self.confirmation_cost(replicates) - replicates
            yield CONFIRMATION, [candidate] * replicates + [self.space.default] * defaults
        return candidate
