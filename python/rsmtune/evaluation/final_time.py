"""The time that a search leaves for its final fits, estimated from the runs of their settings."""

from collections.abc import Sequence

from rsmtune.evaluation.clock import Clock
from rsmtune.evaluation.fitter import Fitter
from rsmtune.models.protocol import Settings
from rsmtune.search.strategy import CONFIRMATION
from rsmtune.search.trials import Run

# Until a model is chosen, the further seeds of this many contenders are planned for.
_PLANNED_CONTENDERS = 3


def lowest_run(runs: list[Run]) -> list[Run]:
    """The run with the lowest loss, as a list that is empty if no run has succeeded."""
    return sorted((run for run in runs if run.ok), key=lambda run: run.loss)[:1]


def _favourites(runs: list[Run]) -> list[Run]:
    """The runs of which one is handed over if the search ends now and builds no ensemble."""
    return lowest_run(runs) + [run for run in runs if run.ok and run.trial.stage == CONFIRMATION]


class FinalTime:
    """Estimates are in elapsed seconds. `standby` is the setting that already has a final fit."""

    def __init__(self, fitter: Fitter, clock: Clock, standby: Settings | None) -> None:
        self.fitter, self.clock, self.standby = fitter, clock, standby
        self._finalists: Sequence[Run] = ()

    def keep_for(self, finalists: Sequence[Run]) -> None:
        """From now on, leave time for the final fits of these runs, and not of the contenders."""
        self._finalists = finalists

    def search_end(self, runs: list[Run], contenders: list[Run]) -> float:
        """When a search with these runs so far must stop."""
        models = [self._finalists] if self._finalists else [[run] for run in _favourites(runs)]
        return self.clock.search_end(
            max(map(self.of_first_seeds, models), default=0.0),
            self._of_all_seeds(self._finalists or contenders[:_PLANNED_CONTENDERS]),
        )

    def suffices_for(self, runs: Sequence[Run]) -> bool:
        """Whether a final model of these runs, begun now, is likely to end within the limit."""
        return self.of_first_seeds(runs) <= max(self.clock.longest_round(), 0.0)

    def leads_too_late(self, run: Run, earlier: list[Run]) -> bool:
        """Whether a run would displace the best so far, and then have no time for its final fit."""
        if self.suffices_for([run]):
            return False
        return any(each is run for each in _favourites([*earlier, run]))

    def of_first_seeds(self, runs: Sequence[Run]) -> float:
        """The time until each of these runs has one final fit, without which there is no model."""
        if all(run.trial.settings == self.standby for run in runs):
            return 0.0
        return self.side_by_side([self._one_seed(run) for run in runs])

    def _of_all_seeds(self, runs: Sequence[Run]) -> float:
        """The time until each of these runs has all the seeds that its final model averages."""
        fitter, seconds = self.fitter, list[float]()
        for run in runs:
            seeds = fitter.learner.final_seeds(fitter.params | run.trial.settings)
            seconds += [self._one_seed(run)] * seeds
        return self.side_by_side(seconds)

    def _one_seed(self, run: Run) -> float:
        fitter, partition = self.fitter, self.fitter.partition
        row_ratio = len(partition.final[0]) / sum(len(rows) for rows, _ in partition.folds)
        work = fitter.learner.final_work(fitter.params | run.trial.settings)
        return work * row_ratio * run.outcome.seconds

    def side_by_side(self, seconds: Sequence[float]) -> float:
        """The time that the workers together need for fits of these lengths."""
        return max([sum(seconds) / self.fitter.workers.count, *seconds])
