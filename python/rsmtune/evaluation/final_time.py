"""How long final fits will take, going by the runs of their settings."""

from collections.abc import Sequence
from dataclasses import dataclass

from rsmtune.evaluation.fitter import Fitter
from rsmtune.models.protocol import Settings
from rsmtune.search.trials import Run


@dataclass(frozen=True)
class FinalTime:
    """Estimates, in seconds on the wall. `standby` is the setting that already has a final fit."""

    fitter: Fitter
    standby: Settings | None = None

    def of_first_seeds(self, runs: Sequence[Run]) -> float:
        """The time until each of these runs has one final fit, without which there is no model."""
        if all(run.trial.settings == self.standby for run in runs):
            return 0.0
        return self._side_by_side([self._one_seed(run) for run in runs])

    def of_all_seeds(self, runs: Sequence[Run]) -> float:
        """The time until each of these runs has all the seeds that its final model averages."""
        fitter, seconds = self.fitter, list[float]()
        for run in runs:
            seeds = fitter.learner.final_seeds(fitter.params | run.trial.settings)
            seconds += [self._one_seed(run)] * seeds
        return self._side_by_side(seconds)

    def _one_seed(self, run: Run) -> float:
        fitter, partition = self.fitter, self.fitter.partition
        row_ratio = len(partition.final[0]) / sum(len(rows) for rows, _ in partition.folds)
        work = fitter.learner.final_work(fitter.params | run.trial.settings)
        return work * row_ratio * run.outcome.seconds

    def _side_by_side(self, seconds: Sequence[float]) -> float:
        return max([sum(seconds) / self.fitter.workers.count, *seconds])
