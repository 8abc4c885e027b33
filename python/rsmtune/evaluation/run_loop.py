"""The one loop that turns trials into runs, within a budget and on a journal."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from math import inf

from rsmtune.doe.factors import Settings
from rsmtune.errors import StudyError
from rsmtune.evaluation.progress import Display
from rsmtune.search.loop import Search, checked
from rsmtune.search.trials import Outcome, Run, Status, Trial
from rsmtune.store.journal import Journal
from rsmtune.store.json_files import plain


class Spent(Exception):
    """The budget or the time for a search is used up."""


def _key(settings: Settings, replicate: int) -> str:
    return json.dumps([plain(settings), replicate], sort_keys=True)


class RunLoop(ABC):
    """Makes the runs that the journal lacks. A subclass says how trials are measured."""

    #: The monotonic time by which the whole study must end, for the progress display.
    end = inf

    def __init__(self, budget: int, journal: Journal, display: Display) -> None:
        self.budget, self.journal, self.display = budget, journal, display
        #: Whether time ran out before some trial was measured.
        self.was_cut_short = False
        self._runs = {
            n: run for n, run in journal.read().items() if not self.is_worth_repeating(run)
        }
        self._asked: set[str] = set()
        if self._runs:
            display.say(f"Resuming: {len(self._runs)} runs are in the journal.")

    @abstractmethod
    def measure(self, trials: Sequence[Trial]) -> Iterable[tuple[Trial, Outcome]]:
        """Outcomes as they come. A trial for which no time is left gets none."""

    def is_worth_repeating(self, run: Run) -> bool:  # noqa: ARG002
        """Whether a run in the journal failed for a reason that may no longer hold."""
        return False

    def after_run(self) -> None:  # noqa: B027
        """Called whenever a run has been recorded."""

    @property
    def runs(self) -> list[Run]:
        """Every finished run, by number."""
        return [run for _, run in sorted(self._runs.items())]

    @property
    def used(self) -> int:
        """The runs that `run` was asked for so far. On resuming, the journal holds more."""
        return len(self._asked)

    def _make(self, trials: Sequence[Trial]) -> None:
        for trial, outcome in self.measure(trials) if trials else ():
            run = self._runs[trial.number] = Run(trial, checked(outcome))
            self.journal.append(run)
            self.after_run()
            lowest = min((each.loss for each in self._runs.values() if each.ok), default=None)
            self.display.update(trial.stage, len(self._runs), self.budget, lowest, self.end)
        self.was_cut_short |= any(trial.number not in self._runs for trial in trials)

    def drive(self, search: Search) -> None:
        """Run a strategy, which numbers its own trials, to its end or to that of the time."""
        while trials := search.ask():
            self._make([trial for trial in trials if trial.number not in self._runs])
            made = [self._runs[trial.number] for trial in trials if trial.number in self._runs]
            for run in made:
                search.tell(run.trial.number, run.outcome, run.trial.settings)
            if len(made) < len(trials):
                search.stop()
                return

    def run(self, stage: str | list[str], wanted: Sequence[tuple[Settings, int]]) -> list[Run]:
        """The runs of some (setting, replicate) pairs, or `Spent` if not all could be made.

        A list gives each pair its own `stage`. Runs are found in the journal by their setting,
        since a time limit can change their order.
        """
        keys = [_key(*pair) for pair in wanted]
        self._asked.update(keys)
        known = self._by_setting()
        stages = [stage] * len(wanted) if isinstance(stage, str) else stage
        missing = {
            key: (settings, own_stage, replicate)
            for key, (settings, replicate), own_stage in zip(keys, wanted, stages, strict=False)
            if key not in known
        }
        affordable = list(missing.values())[: max(self.budget - len(self._runs), 0)]
        free_numbers = (number for number in count(1) if number not in self._runs)
        self._make([Trial(next(free_numbers), *each) for each in affordable])
        known = self._by_setting()
        if not all(key in known for key in keys):
            raise Spent
        return [known[key] for key in keys]

    def validate_once(self, settings: Settings) -> None:
        """Make one run of a setting, if there is time. Its failure is the study's."""
        with suppress(Spent):
            outcome = self.run("validation", [(settings, 0)])[0].outcome
            if outcome.status not in (Status.OK, Status.TIMEOUT):
                raise StudyError(f"The model's run failed ({outcome.status}): {outcome.message}")

    def _by_setting(self) -> dict[str, Run]:
        return {_key(run.trial.settings, run.trial.replicate): run for run in self._runs.values()}
