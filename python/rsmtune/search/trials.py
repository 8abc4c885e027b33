"""What passes between a strategy and whatever runs its trials."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from rsmtune.doe.factors import Settings


class Status(StrEnum):
    """How a run ended."""

    OK = "ok"
    DIVERGED = "diverged"
    ERROR = "error"
    CRASHED = "crashed"  # its worker died twice
    TIMEOUT = "timeout"
    DROPPED = "dropped"  # it was clearly behind after its first fold


@dataclass(frozen=True)
class Trial:
    """A run to be made. Replicates of a setting differ in their training seed."""

    number: int
    settings: Settings
    stage: str
    replicate: int = 0


@dataclass(frozen=True)
class Outcome:
    """What came of a trial.

    Attributes
    ----------
    losses
        One a fold; none if the run failed.
    rows, length
        The rows trained on, and the epochs or trees kept, as means over the folds.
    checkpoints
        Pairs of a smaller number of epochs or trees and the mean loss there.
    cost
        Counted work, which unlike `seconds` is the same on every machine.
    statistics
        Further measures by name, each with a value a fold.
    """

    losses: tuple[float, ...] = ()
    seconds: float = 0.0
    status: Status = Status.OK
    message: str = ""
    rows: float | None = None
    length: float | None = None
    checkpoints: list[tuple[int, float]] = field(default_factory=list)
    cost: float | None = None
    statistics: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """A trial with its outcome."""

    trial: Trial
    outcome: Outcome

    @property
    def ok(self) -> bool:
        """Whether the run gave a loss."""
        return self.outcome.status is Status.OK

    @property
    def loss(self) -> float:
        """The mean loss over the folds, or NaN."""
        return float(np.mean(self.outcome.losses)) if self.ok else np.nan
