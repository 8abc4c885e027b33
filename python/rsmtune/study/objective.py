"""Searching over any objective: `minimize`, and `Study` for runs made elsewhere."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.compute.workers import Failure
from rsmtune.doe.factors import Settings, Space
from rsmtune.errors import InputError, StudyError
from rsmtune.evaluation.folds import training_seed
from rsmtune.evaluation.progress import Display, describe_plan
from rsmtune.evaluation.run_loop import RunLoop
from rsmtune.search.loop import Search, make_strategy
from rsmtune.search.trials import Outcome, Status, Trial
from rsmtune.store.folder import open_folder
from rsmtune.store.journal import Journal
from rsmtune.study.conclusion import conclude, run_table, search_identity
from rsmtune.study.result import Result
from rsmtune.study.sheet import sync_sheet, trial_table

Loss = float | Sequence[float] | None


def _outcome(loss: Loss, seconds: float) -> Outcome:
    if loss is None:
        return Outcome(seconds=seconds, status=Status.ERROR, message="No loss was given.")
    losses = np.atleast_1d(loss)
    if losses.dtype.kind not in "iuf" or losses.ndim > 1 or not losses.size:
        raise InputError(f"A loss must be a number, or one number a fold, not {loss!r}.")
    return Outcome(tuple(losses.astype(float).tolist()), seconds)


class Study:
    """A search whose runs the caller makes: `ask` for trials, then `tell` each one's loss.

    The arguments are those of `minimize`.

    Examples
    --------
    >>> from rsmtune import Real
    >>> study = Study({"x": Real(-1, 1)}, budget=12)
    >>> while trials := study.ask():
    ...     for trial in trials:
    ...         study.tell(trial, (trial.settings["x"] - 0.5) ** 2)
    >>> round(study.result().best["x"], 1)
    0.5
    """

    def __init__(
        self,
        space: Mapping[str, Any],
        *,
        budget: int | None = None,
        seed: int = 0,
        strategy: str = "sequential",
        options: Mapping[str, Any] | None = None,
        tolerance: float | None = None,
    ) -> None:
        chosen = make_strategy(
            strategy, Space(space), budget=budget, seed=seed, tolerance=tolerance, options=options
        )
        self.search, self._tolerance = Search(chosen), tolerance
        self.identity = search_identity(chosen, tolerance, options)

    @property
    def plan(self) -> dict[str, int]:
        """The number of runs planned for each stage."""
        return self.search.strategy.plan()

    @property
    def done(self) -> bool:
        """Whether the search is over."""
        return not self.ask()

    @property
    def runs(self) -> pd.DataFrame:
        """The runs told so far."""
        return run_table(self.search.runs, self.training_seed)

    @property
    def waiting(self) -> pd.DataFrame:
        """The trials of `ask` as a table."""
        return trial_table(self.search, self.training_seed)

    def training_seed(self, replicate: int) -> int:
        """A seed for the runs of a replicate number, for objectives that take one."""
        return training_seed(self.search.strategy.seed, 0, replicate)

    def ask(self) -> list[Trial]:
        """The current batch's trials that await a loss; an empty list when the search is over."""
        return [Trial(t.number, dict(t.settings), t.stage, t.replicate) for t in self.search.ask()]

    def tell(
        self,
        trial: Trial | int | Sequence[Trial | int],
        loss: Any,
        *,
        seconds: float = 0.0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Give the loss of a trial or its number, or the losses of a list of them.

        A loss is a number or one number a fold; None or NaN marks a failed run. Give `settings`
        if the run was made at other settings than those asked for.
        """
        if isinstance(trial, Sequence):
            if np.ndim(loss) == 0 or len(loss) != len(trial):
                raise InputError(f"{len(trial)} trials need as many losses, not {loss!r}.")
            for each, its_loss in zip(trial, loss, strict=True):
                self.tell(each, its_loss, seconds=seconds)
        else:
            number = trial.number if isinstance(trial, Trial) else trial
            self.search.tell(number, _outcome(loss, seconds), settings)

    def add(self, settings: Mapping[str, Any], loss: Loss) -> None:
        """Start from a run made earlier. It counts in the budget."""
        self.search.add(settings, _outcome(loss, 0.0))

    def sync_sheet(self, path: str | Path) -> int:
        """Read the losses filled into a CSV run sheet, and add the next batch to it.

        The sheet is the whole state: a new `Study` with the same arguments goes on from it.
        Write ``failed`` as the loss of a run that gave none. Returns how many runs await a loss.
        """
        return sync_sheet(self.search, Path(path).expanduser(), self.training_seed)

    def result(self) -> Result:
        """The result of the finished search."""
        if waiting := self.ask():
            raise StudyError(f"The study is unfinished: run {waiting[0].number} awaits its loss.")
        return conclude(self.search, self.identity, self._tolerance, self.training_seed)


class _Calls(RunLoop):
    """Measures trials by calling the user's function in this process."""

    def __init__(
        self, objective: Callable[[Settings], Loss], budget: int, journal: Journal, display: Display
    ) -> None:
        super().__init__(budget, journal, display)
        self.objective = objective

    def measure(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        for trial in trials:
            began = time.perf_counter()
            try:
                loss = self.objective(dict(trial.settings))
            except Exception as error:  # noqa: BLE001 - a failed run is a recorded outcome
                failure, seconds = Failure.of(error), time.perf_counter() - began
                yield trial, Outcome((), seconds, failure.status, failure.message)
            else:
                yield trial, _outcome(loss, time.perf_counter() - began)


def minimize(
    objective: Callable[[Settings], Loss],
    space: Mapping[str, Any],
    *,
    budget: int | None = None,
    seed: int = 0,
    strategy: str = "sequential",
    options: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> Result:
    """Minimise a noisy function by designed experiments.

    Parameters
    ----------
    objective
        Called in this process with a dict of settings; returns a loss, or one a fold. An
        exception or a NaN is recorded as a failed run. For the verdict to mean anything, its
        noise must differ from call to call.
    space
        A `Real`, `Integer` or `Choice` by name.
    budget
        The most calls, confirmation included: 40 by default, or the full designs for the
        classical strategy.
    seed
        Decides the design.
    strategy, options
        ``"sequential"`` or ``"classical"``, and that strategy's own settings.
    tolerance
        A gain too small to matter. If given, the search stops once no larger one is plausible.
    out
        A folder for the journal and the result. The same call resumes there.
    progress
        Show the plan and the progress on standard error.

    Examples
    --------
    >>> from rsmtune import Real
    >>> space = {"x": Real(-1, 1)}
    >>> result = minimize(lambda s: (s["x"] - 0.5) ** 2, space, budget=12, progress=False)
    >>> result.verdict, round(result.best["x"], 1)
    ('improved', 0.5)
    """
    if not callable(objective):
        raise InputError(f"`objective` must be a function, not {objective!r}.")
    study = Study(
        space, budget=budget, seed=seed, strategy=strategy, options=options, tolerance=tolerance
    )

    with open_folder(out, study.identity) as folder, Display(shown=progress) as display:
        display.say(describe_plan(study.search.strategy))
        _Calls(objective, study.search.strategy.budget, Journal(folder), display).drive(
            study.search
        )
        result = study.result()
        if folder:
            result.write(folder)
    return result
