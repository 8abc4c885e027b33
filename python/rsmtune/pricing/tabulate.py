"""A formula GLM as rating tables, with standard errors."""

from dataclasses import replace
from itertools import compress

import numpy as np

from rsmtune.data.bands import band_of, band_starts
from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.models.linear import design
from rsmtune.models.linear.expressions import nodes, steps_of
from rsmtune.models.linear.glm import Linear
from rsmtune.models.tariff.tables import Axis, Table, Tables, entries, experience
from rsmtune.models.training import Training

_FEWEST_BANDS, _MOST_BANDS, _MOST_CELLS, _ROUNDED_BANDS = 20, 300, 2500, 50


def _bands(values: Floats, most: int, cuts: list[float]) -> tuple[Floats, Floats]:
    """Where bands start, and the value at which each is priced.

    Each value gets a band of its own where there are few, which makes the table exact.
    """
    values = values[~np.isnan(values)]
    distinct = np.unique(values) if len(values) else np.zeros(1)
    if not (distinct % 1).any() and distinct[0] >= 0 and np.ptp(distinct) < most:
        distinct = np.arange(distinct[0], distinct[-1] + 1)
    elif len(distinct) > min(most, max(len(values) // 5, 1)):
        # Even steps keep the bands narrow in a thin tail too.
        steps, count = np.linspace(distinct[0], distinct[-1], 1000), min(most // 2, _ROUNDED_BANDS)
        starts = np.unique(np.r_[band_starts(values, count), band_starts(steps, count), cuts])
        bands = band_of(values, starts.tolist())
        counts, sums = (np.bincount(bands, each, len(starts)) for each in (None, values))
        means = np.where(counts, sums / counts.clip(1), starts)
        # A rounded start may lie outside the values for which the formula is finite.
        inside = np.r_[means[0], np.maximum(means, starts)[1:]]
        # Rounding must not carry a band's mean into the next band.
        inside = np.minimum(inside, np.r_[np.nextafter(starts[1:], -np.inf), np.inf])
        return starts, inside.clip(*distinct[[0, -1]])
    return distinct, distinct


def tabulate(glm: Linear, training: Training, dispersion: float) -> Tables:
    """A table for each set of columns that terms share, relative to the cell of most exposure."""
    x, schema, spans = training.x, glm.schema, design.spans(glm.terms)
    assert glm.covariance_root is not None
    branches = [[node for basis in term for node in nodes(basis.tree)] for term in glm.terms]
    uses = [tuple(sorted({n[1] for n in each if n[0] == "column"})) for each in branches]
    root, tables = np.sqrt(dispersion) * glm.covariance_root, []
    reference = np.eye(len(glm.beta))[0]
    for columns in filter(None, dict.fromkeys(uses)):
        own = [used == columns for used in uses]
        level_counts = [len(schema.columns[j].levels or ()) for j in columns]
        room = _MOST_CELLS / np.prod([count for count in level_counts if count])
        most = int(np.clip(room ** (1 / max(level_counts.count(0), 1)), _FEWEST_BANDS, _MOST_BANDS))
        axes, points = [], []
        for j in columns:
            if (levels := schema.columns[j].levels) is not None:
                axes.append(Axis(j))
                points.append(np.r_[np.arange(len(levels)), 0.0])
                continue
            trees = (basis.tree for term in compress(glm.terms, own) for basis in term)
            cuts = [step for tree in trees for step in steps_of(tree, j)]
            starts, values = _bands(x[:, j], most, cuts)
            axes.append(Axis(j, starts.tolist()))
            column = schema.columns[j]
            usual = values[band_of(np.array([column.median]), starts.tolist())[0]]
            points.append(np.r_[values, np.nan if column.has_missing else usual])
        shape = [len(each) for each in points]
        grid = np.zeros((np.prod(shape), x.shape[1]), order="F")
        grid[:, columns] = np.stack(np.meshgrid(*points, indexing="ij"), -1).reshape(len(grid), -1)
        terms, places = list(compress(glm.terms, own)), list(compress(spans, own))
        index = np.r_[tuple(places)]
        effect = sum(
            design.term_effect(term, glm.beta[span], grid, schema)
            for term, span in zip(terms, places, strict=True)
        )
        cells = entries(axes, shape, x)
        exposure, claims = experience(cells, len(grid), training.exposure, training.claims)
        matrix, first = design.design_matrix(terms, grid, schema)[:, 1:], int(exposure.argmax())
        reference[index] = origin = matrix[[first]].toarray()[0]
        own_root = np.linalg.qr(root[index].T, "r").T
        error = np.linalg.norm(matrix @ own_root - origin @ own_root, axis=1)
        error[first] = 0
        arrays = (effect - np.asarray(effect)[first], error, exposure, claims)
        tables.append(
            _merged(_with_neutral(Table(axes, *(a.reshape(shape) for a in arrays)), schema))
        )
    error = float(np.linalg.norm(reference @ root))
    return Tables(float(reference @ glm.beta), error, tables)


def _with_neutral(table: Table, schema: Schema) -> Table:
    """Give new levels the known ones' mean effect, as the model does."""
    effect, error = table.effect.copy(), table.error.copy()
    for i, axis in enumerate(table.axes):
        if axis.starts is None:
            typical = schema.columns[axis.column].typical_codes(0).astype(int)
            np.moveaxis(effect, i, 0)[-1] = effect.take(typical, axis=i).mean(axis=i)
            np.moveaxis(error, i, 0)[-1] = np.nan
    return replace(table, effect=effect, error=error)


def _merged(table: Table) -> Table:
    """Join neighbouring bands that have the same effect, as those of a class have."""
    for i, axis in enumerate(table.axes):
        if axis.starts is not None:
            effects = np.moveaxis(table.effect, i, 0).reshape(len(axis.starts) + 1, -1)
            kept = np.flatnonzero(np.r_[True, np.diff(effects[:-1], axis=0).any(axis=1), True])
            axes = table.axes.copy()
            axes[i] = Axis(axis.column, [axis.starts[k] for k in kept[:-1]])
            effect, error = (each.take(kept, axis=i) for each in (table.effect, table.error))
            sums = (np.add.reduceat(each, kept, axis=i) for each in (table.exposure, table.claims))
            table = Table(axes, effect, error, *sums)
    return table
