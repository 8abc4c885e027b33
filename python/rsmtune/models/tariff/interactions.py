"""The search for pairs of factors that interact."""

from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.errors import InputError
from rsmtune.models.tariff.bins import Grouping, cell_codes, totals_by_code
from rsmtune.models.tariff.credibility import Shaped, SizePrior
from rsmtune.models.tariff.detailed import DetailedModel, Term
from rsmtune.models.tariff.merging import coarsened
from rsmtune.models.tariff.options import MOST_CROSSED_LEVELS, Pair
from rsmtune.models.tariff.priors import pair_shapes

_MOST_BANDS, _MOST_GROUPS = 20, 24
# All pairs of this many factors are looked at once, and the most promising are followed up.
_MOST_FACTORS, _SHORTLIST, _ADDED_AT_ONCE = 24, 48, 6
_TYPICAL_INTERACTION = 0.04


def add_interactions(
    model: DetailedModel,
    crossable: Mapping[str, Term],
    forbidden: Collection[Pair],
    exposure: Floats,
    least_exposure: float,
) -> None:
    """Add the interactions that are forced, and then those for which there is evidence.

    `crossable` has the main effects that may interact, by their columns' names.
    """
    options = model.options
    few_levels = [
        name
        for name, term in crossable.items()
        if not term.bins.has_levels or term.bins.count <= MOST_CROSSED_LEVELS
    ]
    searched = sorted(few_levels, key=lambda name: -crossable[name].strength)[:_MOST_FACTORS]
    if options.max_interactions <= len(options.interactions):
        searched = []
    named = {*searched, *(name for pair in options.interactions for name in pair)}
    sides = {
        name: side
        for name in named & crossable.keys()
        if (side := _side(crossable[name], exposure, least_exposure)).count > 1
    }

    def term_of(pair: Pair) -> Term:
        names = sorted(pair, key=lambda name: crossable[name].bins.axes[0].column)
        return _pair(model, [crossable[n] for n in names], tuple(sides[n] for n in names))

    for pair in options.interactions:
        if lacking := sorted(pair - sides.keys()):
            raise InputError(
                f"{lacking[0]!r} cannot interact, since it has only one band or level "
                "of enough exposure in the training rows."
            )
        model.pairs.append(term_of(pair))
        model.pairs[-1].is_wanted = True
    if model.pairs:
        model.settle()
    pairs = map(frozenset, combinations([name for name in searched if name in sides], 2))
    candidates = [pair for pair in pairs if pair not in {*forbidden, *options.interactions}]
    shortlist: list[tuple[float, Term]] = []
    for pair in candidates:
        term = term_of(pair)
        shortlist.append((model.estimate(term).evidence, term))
        shortlist = sorted(shortlist, key=lambda each: -each[0])[:_SHORTLIST]
    _admit(model, shortlist, len(candidates))


def _admit(model: DetailedModel, shortlist: list[tuple[float, Term]], candidates: int) -> None:
    """Add a few terms at a time, the best first, for as long as their evidence suffices."""
    options, found = model.options, 0

    def needed() -> float:
        # The more pairs are looked at and the fewer are found, the less likely is the next one.
        return options.evidence + max(np.log(max(candidates - found, 1) / (found + 1)) - 2, 0)

    while True:
        added: list[Term] = []
        for evidence, term in sorted(shortlist, key=lambda each: -each[0]):
            has_room = len(added) < _ADDED_AT_ONCE and len(model.pairs) < options.max_interactions
            if has_room and evidence > needed() and _robust_evidence(model, term) > needed():
                model.pairs.append(term)
                model.update(term)
                added.append(term)
                found += 1
        if not added:
            break
        model.settle(roughly=True)
        shortlist = [(model.estimate(t).evidence, t) for _, t in shortlist if t not in added]
    if found:
        model.settle()


def _robust_evidence(model: DetailedModel, term: Term) -> float:
    """The evidence, less what a few large claims in the cells that make it would explain."""
    residuals, squared_effect = model.residuals, model.estimate(term).effect ** 2
    squared_pulls = np.bincount(term.codes, residuals.pull**2, len(squared_effect))
    own_dispersion = squared_effect @ squared_pulls / (squared_effect @ term.weight + 1e-300)
    excess = max(float(own_dispersion) / residuals.row_dispersion, 1)
    return model.estimate(term, residuals.dispersion * excess).evidence


def _side(main: Term, exposure: Floats, least_exposure: float) -> Grouping:
    """A factor's bins in few enough groups for an interaction, cut where its main effect moves."""
    bins, weight = main.bins, main.bins.totals(exposure) / exposure.sum() + 1e-12
    information = main.weight / main.weight.sum() + 1e-12
    effect = main.effect / (np.sqrt(main.strength / main.weight.sum()) or 1.0)
    # The rank keeps groups of even size where the main effect is flat.
    rank = 2.5 * (np.cumsum(information) - information / 2) * (bins.ordered > 0)
    most = _MOST_BANDS if bins.ordered else _MOST_GROUPS
    values, least = np.column_stack([effect, rank]), least_exposure / exposure.sum()
    return coarsened(main.sides[0], values, information, weight, most, least)


def _pair(model: DetailedModel, mains: list[Term], sides: tuple[Grouping, ...]) -> Term:
    codes, shape = cell_codes(sides), [side.count for side in sides]
    weight = totals_by_code(codes, shape[0] * shape[1], model.residuals.weight).reshape(shape)
    shapes = pair_shapes(sides, [t.weight for t in mains], [t.effect for t in mains], weight)
    prior = SizePrior(model.unit, _TYPICAL_INTERACTION, model.options.shrinkage)
    return Term(sides, Shaped(shapes, prior), codes)
