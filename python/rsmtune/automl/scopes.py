"""The runs of `auto` by the search that they belong to, and by their worth."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rsmtune.automl.pipeline import Pipeline
from rsmtune.evaluation.racing import BLENDED
from rsmtune.search.trials import Run

# Beside each model's best run, this many others are open to the ensemble.
_MOST_OTHER_CONTENDERS = 8


@dataclass(frozen=True)
class Scope:
    """What all pipelines of one search share, and the label of its runs' stages."""

    features: tuple[str, ...] | None = None
    after: Pipeline | None = None
    label: str = ""

    @property
    def is_main(self) -> bool:
        """Whether this is the search among single models, which alone tries preprocessing."""
        return self.features is None and self.after is None

    def holds(self, run: Run) -> bool:
        """Whether a run belongs to this search."""
        pipeline = pipeline_of(run)
        return (pipeline.features, pipeline.after) == (self.features, self.after)


def pipeline_of(run: Run) -> Pipeline:
    """The pipeline that a run tried."""
    return Pipeline.from_settings(run.trial.settings)


def useful_loss(run: Run) -> float:
    """A run's loss alone or, if that is lower, in its best blend with the default."""
    return min(run.loss, float(np.mean(run.outcome.statistics.get(BLENDED, np.inf))))


def best_of_each_model(runs: Sequence[Run]) -> list[Run]:
    """The best run of each model in each search, the lowest first."""
    best: dict[str, Run] = {}
    for run in sorted((run for run in runs if run.ok), key=lambda run: run.loss):
        bare = replace(pipeline_of(run), settings={}, choices={})
        best.setdefault(json.dumps(bare.to_settings(), sort_keys=True), run)
    return list(best.values())


def contenders(runs: Sequence[Run]) -> list[Run]:
    """The runs that could become part of the final model, the most useful first."""
    leaders = best_of_each_model(runs)
    numbers = {run.trial.number for run in leaders}
    others = [r for r in runs if r.ok and r.trial.number not in numbers and Scope().holds(r)]
    return (
        sorted(leaders, key=useful_loss) + sorted(others, key=useful_loss)[:_MOST_OTHER_CONTENDERS]
    )
