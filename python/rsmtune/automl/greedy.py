"""Ensembles by greedy selection (Caruana and others, 2004), on the link scale."""

from collections.abc import Callable, Sequence

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.models.metrics import Actuals

#: The members that are picked, repeats included. It bounds the final fits.
_PICKS = 8


def greedy_weights(
    folds: Sequence[Actuals],
    link_values: Sequence[Floats],
    is_allowed: Callable[[Ints], bool] = lambda _: True,
) -> Floats:
    """Weights of sum one for models whose link values have, in each fold, a row a model.

    Each step adds the model, picked before or not, that gives the mean of all picks the least
    deviance. The best mean on the way is kept. `is_allowed` says whether the models at some places
    may be members together, and must allow at least one model alone.
    """
    models = len(link_values[0])
    counts, totals = np.zeros(models), [np.zeros(values.shape[1]) for values in link_values]
    lowest, weights = np.inf, counts
    for picks in range(1, _PICKS + 1):
        losses = np.zeros(models)
        for fold, values, total in zip(folds, link_values, totals, strict=True):
            losses += [_loss(fold, (total + own) / picks) for own in values]
        allowed = [m for m in range(models) if is_allowed(np.union1d(counts.nonzero(), [m]))]
        best = min(allowed, key=losses.__getitem__)
        counts = counts + (np.arange(models) == best)
        totals = [total + values[best] for total, values in zip(totals, link_values, strict=True)]
        if losses[best] < lowest:
            lowest, weights = losses[best], counts / picks
    return weights


def _loss(fold: Actuals, link_value: Floats) -> float:
    """Half the deviance less a constant, which takes a fraction of the time."""
    response = fold.response
    rows = fold.family.loss(response.y, response.offset + link_value)
    return float(response.weight @ rows / response.weight.sum())
