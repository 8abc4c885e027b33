"""Screening the stages beside the model in a D-optimal design."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from rsmtune.automl.candidates import departures
from rsmtune.automl.pipeline import Pipeline
from rsmtune.automl.scopes import pipeline_of
from rsmtune.doe.effects import screening_effects
from rsmtune.doe.factors import Choice, Settings, Space
from rsmtune.doe.optimal import exchange, main_effects_matrix
from rsmtune.search.trials import Run

_FEWEST_RUNS = 4


def most_screening_runs(runs_left: int) -> int:
    """The runs that the screening may take of these, with the one that tries its best levels."""
    return runs_left // 3 if runs_left // 3 >= _FEWEST_RUNS else 0


def screen(
    leader: Run,
    choices: Mapping[str, Choice],
    most_runs: int,
    run: Callable[[Sequence[Pipeline]], list[Run]],
    seed: int,
) -> pd.DataFrame:
    """Try the choices on one run's model, and then their best levels. Returns their effects."""
    space = Space(choices)
    counts = space.level_counts
    size = min(sum(counts) - len(counts) + 3, most_runs - 1)
    levels = {j: np.linspace(-1, 1, n).tolist() for j, n in enumerate(counts)}
    matrix = partial(main_effects_matrix, level_counts=counts)
    design = exchange(np.zeros((size, len(space))), levels, matrix, np.random.default_rng(seed))

    def pipeline(chosen: Settings) -> Pipeline:
        return replace(pipeline_of(leader), choices=departures(chosen, choices))

    runs = [leader, *run([pipeline(space.decode(point)) for point in design])]
    coded = np.array([space.code(space.default | each.trial.settings) for each in runs])
    loss = np.array([each.loss for each in runs])
    # A failed run counts as the worst one.
    excess = np.nan_to_num(loss - loss[0], nan=np.nanmax(loss) - loss[0])
    beta, best = np.linalg.lstsq(matrix(coded), excess)[0], {}
    for j, name in enumerate(space):
        points = np.tile(space.code(space.default), (counts[j], 1))
        points[:, j] = levels[j]
        best[name] = space[name].decode(levels[j][int(np.argmin(matrix(points) @ beta))])
    run([pipeline(best)])
    return screening_effects(space, coded, excess, None)
