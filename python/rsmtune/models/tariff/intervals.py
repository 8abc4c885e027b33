"""How uncertain a tariff's relativities are."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.models.tariff.bins import Bins, Grouping
from rsmtune.models.tariff.cells import REFERENCE
from rsmtune.models.tariff.credibility import Shaped
from rsmtune.models.tariff.detailed import Term
from rsmtune.models.tariff.refitting import Refitted

# The learned priors are themselves uncertain, so errors are taken under wider ones.
_WIDENING = 4


def cell_errors(fit: Refitted, detailed: Mapping[Bins, Term]) -> Floats:
    """The standard error of each coefficient, jointly over all tables.

    Bands borrow from their neighbours, unless they enter an interaction. Other cells are taken as
    independent, with a prior that mainly keeps the errors of two like factors finite.
    """
    design, variances = fit.design, []
    for draft in design.drafts:
        terms = [detailed[side.bins] for side in draft.sides]
        sizes = [(t.strength + t.weight @ t.estimate.variance) / t.weight.sum() for t in terms]
        variances.append(draft.effect**2 + _WIDENING * (max(sizes) + np.mean(draft.effect**2)))
    # The base rate has no prior.
    precision = np.diag(np.r_[0.0, 1 / design.mean_of_cells(variances)[1:].clip(1e-100)])
    tables_of = Counter(side.bins for draft in design.drafts for side in draft.sides)
    for draft, numbers in zip(design.drafts, design.coefficients, strict=True):
        side = draft.sides[0]
        term = detailed[side.bins]
        if tables_of[side.bins] == 1 and side.ordered and isinstance(term.credibility, Shaped):
            own = numbers[numbers != REFERENCE]
            contrasts = _contrasts(side, term.weight, numbers)
            covariance = _WIDENING * contrasts @ term.credibility.learned_covariance() @ contrasts.T
            covariance += (1e-3 * np.diag(covariance).mean() + 1e-100) * np.eye(len(own))
            precision[np.ix_(own, own)] = np.linalg.inv(covariance)
    return fit.errors(precision)


def _contrasts(side: Grouping, weight: Floats, numbers: Ints) -> Floats:
    """The weights on the bins that give each group's mean less the reference group's."""
    means = (side.of_bin == np.arange(side.count)[:, None]) * (weight + 1e-12 * weight.mean())
    means /= means.sum(axis=1, keepdims=True)
    return means[numbers != REFERENCE] - means[numbers == REFERENCE]


def spread_in_groups(side: Grouping, term: Term, dispersion: float) -> Floats:
    """For each bin, the expected square of its true effect's distance from its group's."""
    weight = term.weight + 1e-12 * term.weight.mean()
    shares = weight / side.totals(weight)[side.of_bin]
    effect, variance = term.estimate.effect, term.estimate.variance
    credibility = term.estimate.credibility(weight / dispersion)
    variance = variance / (credibility + (1 - credibility) / np.sqrt(_WIDENING))
    squares = (effect - side.totals(shares * effect)[side.of_bin]) ** 2
    of_group = side.totals(shares**2 * variance)[side.of_bin]
    return squares + (variance * (1 - 2 * shares) + of_group).clip(0)
