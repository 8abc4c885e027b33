"""Fitting a tariff, in four steps.

1. Each column is cut into fine bins (`bins.py`).
2. A detailed model gives each bin its credible effect, and finds the interactions
   (`detailed.py`, `interactions.py`).
3. Bins are fused into few cells, for as long as the tables stay close to that model (`fusing.py`).
4. The cells are fitted to that model's means, within the constraints (`refitting.py`). Fitting
   them to the claims again would undo the credibility.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.models.families import Response
from rsmtune.models.linear.dispersion import robust_dispersion
from rsmtune.models.tariff.assembly import assemble_tables
from rsmtune.models.tariff.bins import Bins, cell_totals, level_bins, map_bins, number_bins
from rsmtune.models.tariff.cells import CellDesign
from rsmtune.models.tariff.detailed import MANY_LEVELS, DetailedModel, Term
from rsmtune.models.tariff.fusing import Draft, Fusion, in_zones
from rsmtune.models.tariff.interactions import add_interactions
from rsmtune.models.tariff.options import MOST_CELLS, TariffOptions
from rsmtune.models.tariff.refitting import Goal, Refitted
from rsmtune.models.tariff.residuals import Residuals
from rsmtune.models.tariff.tables import Tables
from rsmtune.models.training import Training

# A loss, as a chi-square, that no experience could show. It is allowed however small the gain.
_UNNOTICEABLE_LOSS = 0.5
# In fusing, a policy counts at least this share of an average one.
_LEAST_WEIGHT = 0.2
_MOST_DISTILLED_ROWS = 200_000


def fit_tariff(training: Training, **settings: Any) -> Tables:
    """Rating tables for these rows, with any settings of `TariffOptions`."""
    options = TariffOptions(**settings)
    return TariffFit(training, options).tables(options.max_cells, options.max_loss)


def distil(training: Training, link_value: Floats) -> Tables:
    """Rating tables that are fitted to another model's link values, `training.start` included."""
    family, response = training.family, training.response
    eta = response.offset + link_value
    # Scores have no noise, but detail that is far below the claims' own noise is worth no cell.
    dispersion = robust_dispersion(family, response, eta, 1) / 10
    scores = replace(training, response=replace(response, y=family.mean(eta)))
    sample = scores.take(np.arange(0, len(eta), len(eta) // _MOST_DISTILLED_ROWS + 1))
    options = TariffOptions(max_loss=0.01, max_interactions=12)
    fitted = TariffFit(sample, options, dispersion or None).tables(None, options.max_loss)
    counted = [t.counted(training.x, training.exposure, training.claims) for t in fitted.tables]
    # The scores say nothing of how uncertain the other model is.
    tables = [replace(table, error=np.full(table.effect.shape, np.nan)) for table in counted]
    return Tables(fitted.base, None, tables)


class TariffFit:
    """A detailed model, of which tariffs of any size can be made."""

    def __init__(
        self, training: Training, options: TariffOptions, dispersion: float | None = None
    ) -> None:
        self.training = training
        family, response = training.family, training.response
        residuals = Residuals(family, response, training.start, training.group, dispersion)
        model = DetailedModel(_factors(training, options), residuals, options)
        names = training.schema.names
        by_name = {names[term.bins.axes[0].column]: term for term in model.mains}
        _nest(by_name, training)
        model.fit_main_effects()
        self.least_exposure = _least_exposure(training, residuals, options)
        relations = training.relations
        add_interactions(
            model,
            {name: term for name, term in by_name.items() if name not in relations.uncrossed},
            [*options.forbidden, *map(frozenset, relations.nested.items())],
            training.exposure,
            self.least_exposure,
        )
        asked_for = {*relations.control, *options.bands, *options.groups}
        model.drop_useless([term.bins for name, term in by_name.items() if name in asked_for])
        self.goal = _goal(training, model)
        self.mains = {term.bins: term for term in model.mains}
        self.drafts = [self._draft(term) for term in model.mains + model.pairs]
        self.exposures = {bins: bins.totals(training.exposure) for bins in self.mains}
        self._constrained: dict[float, list[Draft]] = {}
        moved = residuals.link_value - (0 if training.start is None else training.start)
        mean = np.average(moved, weights=self.goal.information)
        #: What the detailed model gains over a flat rate or the tariff in force, as a chi-square.
        self.gain = float(self.goal.information @ (moved - mean) ** 2)

    def _draft(self, term: Term) -> Draft:
        precision, exposure = cell_totals(term.sides, self.goal.information, self.training.exposure)
        # Deviance hardly notices a wrong price for the very best risks, but their holders do.
        precision = np.maximum(
            precision, _LEAST_WEIGHT * precision.sum() * exposure / exposure.sum()
        )
        if len(term.sides) == 2:
            # Where no policy is yet, one may come.
            margins = np.outer(precision.sum(axis=1), precision.sum(axis=0))
            precision += 1e-3 * margins / precision.sum()
        precision += 1e-9 * precision.mean()
        draft = Draft(term.sides, term.effect.reshape(term.shape), precision, term.is_wanted)
        is_zoned = len(term.sides) == 1 and not term.bins.ordered and not term.bins.is_fixed
        return in_zones(draft) if is_zoned and term.bins.count > MANY_LEVELS else draft

    def tables(self, max_cells: int | None, max_loss: float) -> Tables:
        """The smallest tariff that gives up at most `max_loss` of the gain, within `max_cells`."""
        # Where little noise is left, a small share of the gain would be a large share of that.
        scale = min(self.gain, 4 * len(self.training.x))
        allowed = max(max_loss * scale, _UNNOTICEABLE_LOSS if max_loss else 0.0)
        most, drafts = max_cells or MOST_CELLS, self.drafts
        if any(bins.sign for bins in self.mains):
            # Cells go where the constrained prices need them, so those are found first. The last
            # round joins the bands that the constraints have made equal.
            if allowed not in self._constrained:
                self._constrained[allowed] = self._refitted(drafts, allowed / 4, MOST_CELLS).drafts
            drafts = self._refitted(self._constrained[allowed], allowed * 3 / 4, most).drafts
            allowed = 1e-6
        fit = self._refitted(drafts, allowed, most)
        tables = assemble_tables(fit, self.training, self.mains, self.goal)
        training, link_value = self.training, fit.design.times(fit.beta)
        if training.start is not None:
            link_value += training.start
        return replace(
            tables, base=tables.base + training.family.balance(training.response, link_value)
        )

    def _refitted(self, drafts: list[Draft], allowed_loss: float, most_cells: int) -> Refitted:
        fused = Fusion(drafts, self.exposures, self.least_exposure).fused(allowed_loss, most_cells)
        return Refitted.to(
            self.goal, CellDesign(fused, self.training.exposure, self.least_exposure)
        )


def _factors(training: Training, options: TariffOptions) -> list[Bins]:
    """The bins of each feature. The two coordinates make one factor."""
    schema, x, factors = training.schema, training.x, []
    on_map = [schema.names.index(n) for n in training.relations.coordinates if n in schema.names]
    if len(on_map) == 2:
        factors.append(map_bins(on_map, [schema.columns[j] for j in on_map], x))
    for j, (column, sign) in enumerate(zip(schema.columns, training.signs, strict=True)):
        if j in on_map and len(on_map) == 2:
            continue
        if column.levels is None:
            bins = number_bins(j, column, x[:, j], options.bins, options.bands.get(column.name))
        else:
            bins = level_bins(j, column, x[:, j], options.groups.get(column.name))
        factors.append(replace(bins, sign=sign))
    return factors


def _nest(terms: dict[str, Term], training: Training) -> None:
    """Put each nested factor under its parent, and postcodes and the like under the map."""
    nested = training.relations.nested
    for child, parent in nested.items():
        if child in terms and parent in terms:
            terms[parent].adopt(terms[child])
    for the_map in (term for term in terms.values() if term.bins.is_map):
        for name, term in terms.items():
            is_free = term.bins.has_levels and name not in nested
            if is_free and term.bins.count > MANY_LEVELS and the_map.holds(term).mean() > 0.9:
                the_map.adopt(term)


def _least_exposure(training: Training, residuals: Residuals, options: TariffOptions) -> float:
    """A cell's least exposure: the user's, or else the less of one claim's and 0.1% of all."""
    if options.min_exposure is not None:
        return options.min_exposure
    is_additive = training.family.link.is_additive
    claims = len(training.x) if is_additive else residuals.weight.sum() / residuals.dispersion
    return float(training.exposure.sum() / max(claims, 1000)) * (1 - 1e-9)


def _goal(training: Training, model: DetailedModel) -> Goal:
    family, response, residuals = training.family, training.response, model.residuals
    eta = response.offset + residuals.link_value
    offset = response.offset if training.start is None else response.offset + training.start
    weight = response.weight * residuals.discount
    means = Response(family.mean(eta).clip(*_inside(family.link.bounds)), weight, offset)
    information = weight * family.information(eta) / residuals.dispersion + 1e-300
    return Goal(family, means, information, residuals.dispersion, model.unit)


def _inside(bounds: tuple[float, float]) -> tuple[float, float]:
    return bounds[0] + 1e-300, bounds[1] - 1e-12
