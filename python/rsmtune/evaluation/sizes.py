"""The validation deviance of a tariff at each of several sizes."""

from contextlib import suppress

import numpy as np
import pandas as pd

from rsmtune.errors import InputError
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.models.protocol import Learner, Settings
from rsmtune.models.setup import describe_task


def size_curve(evaluator: Evaluator, learner: Learner, settings: Settings) -> pd.DataFrame | None:
    """A row a size, the largest last; None if the model has no sizes, or time ran out.

    These fits are no runs: they choose nothing, and do not count toward the budget.
    """
    if not (sizes := learner.sizes(settings)):
        return None
    partition, possible = evaluator.fitter.partition, []
    task = describe_task(partition.parts(partition.folds[0])[0], partition.family, partition.roles)
    for each in sizes:
        # The user's own bands may need more cells than a size has.
        with suppress(InputError):
            learner.check(each, task)
            possible.append(each)
    fitted = evaluator.fit_aside(learner, possible)
    if not fitted:
        return None
    curve = pd.DataFrame(
        {
            "max_cells": possible[place]["max_cells"] or np.nan,
            "cells": np.mean([fit.length or 0 for fit in fits]),
            "deviance": np.mean(
                [
                    a.deviance(fit.link_values)
                    for a, fit in zip(evaluator.actuals, fits, strict=True)
                ]
            ),
        }
        for place, fits in sorted(fitted.items())
    )
    # A bound above the tariff's own size changes nothing.
    return curve.drop_duplicates(["cells", "deviance"], keep="last", ignore_index=True)
