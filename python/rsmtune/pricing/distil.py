"""Any model as a banded tariff, fitted to the model's own link values."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import isotonic_regression

from rsmtune.data.bands import band_of, band_starts
from rsmtune.data.columns import Floats, Ints
from rsmtune.models.fitted import Model
from rsmtune.models.protocol import Training
from rsmtune.pricing.tabulate import with_neutral
from rsmtune.pricing.tariff import Axis, Table, Tariff, cells

_SAMPLE, _BANDS, _CROSSED_BANDS, _CROSSED_LEVELS = 200_000, 40, 8, 30
# At most this many interactions, each with at least this share of the link values' variance.
_INTERACTIONS, _WORTH = 3, 0.005


@dataclass
class _Part:
    """A table being fitted: each row's cell, and each cell's weight and effect."""

    axes: list[Axis]
    cells: Ints
    weight: Floats
    effect: Floats
    sign: int = 0

    def refit(self, residual: Floats, weight: Floats) -> Floats:
        """The effects that best fit what the other tables leave. Thin cells shrink to none."""
        totals = np.bincount(self.cells, weight * residual, len(self.effect))
        effect = (totals + self.weight * self.effect) / (self.weight + 1)
        if self.sign:
            rising = isotonic_regression(self.sign * effect[:-1], weights=self.weight[:-1] + 1e-9)
            effect[:-1] = self.sign * rising.x
        return effect


def distil(model: Model, training: Training, link_value: Floats, volume: Floats) -> Tariff:
    """Backfit a table for each column, and then one for each of the few pairs that matter."""
    schema, signs, rows = (
        model.schema,
        training.signs,
        slice(None, None, len(link_value) // _SAMPLE + 1),
    )
    x, response = training.x[rows], training.response
    weight = response.weight[rows] * model.family.information(
        response.offset[rows] + link_value[rows]
    )
    weight /= weight.mean()
    base = float(np.average(link_value[rows], weights=weight))
    residual = link_value[rows] - base
    variance = float(weight @ residual**2)

    def part(columns: tuple[int, ...], bands: int) -> _Part:
        axes = [
            Axis(j, None if schema.columns[j].levels else band_starts(x[:, j], bands).tolist())
            for j in columns
        ]
        size, places = np.prod([axis.size(schema) for axis in axes]), cells(axes, x, schema)
        mass = np.bincount(places, weight, size).astype(float)
        return _Part(axes, places, mass, np.zeros(size), signs[columns[0]])

    def backfit(rounds: int) -> None:
        for each in parts * rounds:
            effect = each.refit(residual, weight)
            residual[:] -= (effect - each.effect)[each.cells]
            each.effect = effect

    parts = [part((j,), _BANDS) for j in range(x.shape[1])]
    backfit(8)
    free = [
        j
        for j, column in enumerate(schema.columns)
        if not signs[j]
        and column.name not in model.held
        and len(column.levels or ()) <= _CROSSED_LEVELS
    ]
    leading = sorted(free, key=lambda j: -parts[j].weight @ parts[j].effect ** 2)[:10]
    pairs = [part(pair, _CROSSED_BANDS) for pair in combinations(sorted(leading), 2)]
    for _ in range(min(_INTERACTIONS, len(pairs))):
        gains = [each.weight @ each.refit(residual, weight) ** 2 for each in pairs]
        if max(gains) <= _WORTH * variance + 1e-12:
            break
        parts.append(pairs.pop(int(np.argmax(gains))))
        backfit(4)

    tables = []
    for each in parts:
        shape = [axis.size(schema) for axis in each.axes]
        exposure = np.bincount(cells(each.axes, training.x, schema), volume, len(each.effect))
        base += (origin := each.effect[exposure.argmax()])
        effect = (each.effect - origin).reshape(shape)
        for i, axis in enumerate(each.axes):
            if axis.starts and not (column := schema.columns[axis.column]).has_missing:
                usual = band_of(np.array([column.median]), axis.starts)[0]
                np.moveaxis(effect, i, 0)[-1] = effect.take(usual, axis=i)
        table = Table(each.axes, effect, np.full(shape, np.nan), exposure.reshape(shape))
        tables.append(with_neutral(table, model))
    return Tariff(model, float(base), None, tables)
