"""Rating tables in the units that their columns had before a recipe."""

from dataclasses import replace

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.models.tariff.tables import Axis, Tables
from rsmtune.models.training import Training


def in_earlier_units(tables: Tables, prepared: Training, raw: Training) -> Tables | None:
    """The same tables over the `raw` columns of the rows that they were fitted to.

    This needs each of their columns to be a raw one of the same name, with its numbers rescaled
    in order or its levels joined. Otherwise there is None.
    """
    converted = []
    for table in tables.tables:
        sides = [_earlier_axis(axis, prepared, raw) for axis in table.axes]
        known = [side for side in sides if side is not None]
        if len(known) < len(sides):
            return None
        axes, places = [axis for axis, _ in known], np.ix_(*(places for _, places in known))
        converted.append(table.picked(axes, places).counted(raw.x, raw.exposure, raw.claims))
    return replace(tables, tables=converted)


def _earlier_axis(axis: Axis, prepared: Training, raw: Training) -> tuple[Axis, Ints] | None:
    """The axis over the raw column, and for each of its places the one that it had."""
    column = prepared.schema.columns[axis.column]
    if column.name not in raw.schema.names:
        return None
    j = raw.schema.names.index(column.name)
    before, after = raw.x[:, j], prepared.x[:, axis.column]
    values, first, value_of_row = np.unique(before, return_index=True, return_inverse=True)
    is_function = np.array_equal(after[first][value_of_row], after, equal_nan=True)
    levels = raw.schema.columns[j].levels
    if not is_function or (levels is None) != (column.levels is None):
        return None
    places = axis.places(after[first], len(column.levels or ()) + 1)
    if levels is not None:
        # A level without rows, and any new one, keep the place for new levels.
        of_level = np.full(len(levels) + 1, -1)
        of_level[values.astype(np.int64)] = places
        return Axis(j), of_level
    is_present = ~np.isnan(values)
    numbers, scaled, bands = values[is_present], after[first][is_present], places[is_present]
    if not len(numbers) or not (np.diff(scaled) >= 0).all():
        return None
    # Where training had no gap, a missing number counts as the median.
    of_missing = places[-1] if not is_present.all() else bands[len(bands) // 2]
    begins = np.flatnonzero(np.diff(bands)) + 1
    starts = _edges(np.array(axis.starts)[bands[begins]], scaled, numbers, begins)
    is_whole = not (numbers % 1).any()
    starts = np.ceil(starts) if is_whole else starts
    return Axis(j, [numbers[0], *starts], is_whole), np.r_[bands[0], bands[begins], of_missing]


def _edges(starts: Floats, scaled: Floats, numbers: Floats, begins: Ints) -> Floats:
    """The bands' `starts` in raw units. Each lies above the last number of the band before it."""
    below, above = begins - 1, begins
    share = (starts - scaled[below]) / (scaled[above] - scaled[below])
    edges = numbers[below] + share * (numbers[above] - numbers[below])
    rounded = np.array([float(f"{edge:.10g}") for edge in edges])
    is_between = (rounded > numbers[below]) & (rounded <= numbers[above])
    return np.where(is_between, rounded, numbers[above])
