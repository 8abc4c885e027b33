"""What passes between a strategy and whatever runs its trials."""

from dataclasses import dataclass, field

import numpy as np

from rsmtune.doe.factors import Settings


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
    status
        ``"ok"``, ``"diverged"``, ``"error"``, ``"crashed"`` or ``"timeout"``.
    rows, length
        The rows trained on, and the epochs or trees kept, as means over the folds.
    checkpoints
        Pairs of a smaller number of epochs or trees and the mean loss there.
    cost
        Counted work, which unlike `seconds` is the same on every machine.
    """

    losses: tuple[float, ...] = ()
    seconds: float = 0.0
    status: str = "ok"
    message: str = ""
    rows: float | None = None
    length: float | None = None
    checkpoints: list[tuple[int, float]] = field(default_factory=list)
    cost: float | None = None


@dataclass(frozen=True)
class Run:
    """A trial with its outcome."""

    trial: Trial
    outcome: Outcome

    @property
    def ok(self) -> bool:
        """Whether the run gave a loss."""
        return self.outcome.status == "ok"

    @property
    def loss(self) -> float:
        """The mean loss over the folds, or NaN."""
        return float(np.mean(self.outcome.losses)) if self.ok else np.nan
