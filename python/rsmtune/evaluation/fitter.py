"""What the runs and the final fits of a study share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rsmtune.compute.workers import Workers
from rsmtune.data.splits import Split
from rsmtune.evaluation.folds import Fold, training_seed
from rsmtune.evaluation.partition import Partition
from rsmtune.models.linear.glm import check_formulas
from rsmtune.models.protocol import Learner, Settings, Task
from rsmtune.models.setup import check_settings
from rsmtune.models.training import Training

# From this size on, the folds are worth holding only once.
_MANY_ROWS = 1_000_000


@dataclass(frozen=True)
class Fitter:
    """A learner on a partition. `params` are fixed settings, which a trial's own override."""

    partition: Partition
    learner: Learner
    params: Settings
    glm: str
    seed: int
    workers: Workers

    def check(self, task: Task, candidates: Sequence[Settings], chosen: Sequence[str]) -> None:
        """Refuse, before any fit, what cannot run and any `chosen` setting that does nothing."""
        settings = [self.params | each for each in candidates]
        check_settings(self.learner, settings, task, chosen)
        glms = [{"formula": self.glm}, *(settings if self.learner.formula_setting else ())]
        check_formulas(glms, self._rows_to_check)

    def _rows_to_check(self) -> Training:
        """The test rows too must have a value for each GLM term, where they have its columns."""
        partition = self.partition
        split = partition.final if partition.fold_features else partition.on_all_rows().final
        return Training.prepare(partition.parts(split)[0], partition.family)

    def prepare(self, splits: Sequence[Split]) -> list[Fold]:
        """Encode splits, while the workers start."""
        self.workers.warm_up()
        partition, base = self.partition, self.learner.base(self.params)
        listed = self.learner.listed_levels(self.params, partition.portfolio)
        partition = replace(partition, portfolio=replace(partition.portfolio, listed=listed))
        folds = [
            Fold.prepare(partition.parts(split), partition.family, partition.roles, base, self.glm)
            for split in splits
        ]
        if len(partition.portfolio) < _MANY_ROWS:
            return folds
        shared: list[Fold] = self.workers.as_shared(folds)
        # A base becomes part of the user's model, which must not depend on a temporary file.
        shared[:] = [replace(each, base=own.base) for each, own in zip(shared, folds, strict=True)]
        return shared

    def fit_seed(self, fold: int, replicate: int) -> int:
        """The seed that a fit gets, unless `params` pins the library's own."""
        pinned = self.params.get(str(self.learner.seed_setting))
        return training_seed(self.seed, fold, replicate) if pinned is None else int(pinned)

    def run_seed(self, replicate: int) -> int:
        """The seed that the table of runs shows: that of the first fold."""
        return self.fit_seed(0, replicate)
