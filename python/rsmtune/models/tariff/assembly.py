"""From fitted cells to rating tables, with a row for each band and level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.models.tariff.bins import NO_BIN, Bins, Grouping
from rsmtune.models.tariff.detailed import Term
from rsmtune.models.tariff.intervals import cell_errors, spread_in_groups
from rsmtune.models.tariff.monotone import made_exact
from rsmtune.models.tariff.refitting import TOLERANCE, Goal, Refitted
from rsmtune.models.tariff.tables import Axis, Table, Tables, experience
from rsmtune.models.training import Training


@dataclass(frozen=True)
class _Listing:
    """One side of a table as it is listed: a line for each level, band or square of a map.

    Attributes
    ----------
    groups, bins
        Each line's group, and its bin or a band's first. Both are `NO_BIN` for new levels.
    lines
        Each training row's line.
    """

    axes: Sequence[Axis]
    shape: Sequence[int]
    groups: Ints
    bins: Ints
    lines: Ints


def _listing(side: Grouping) -> _Listing:
    bins = side.bins
    groups = np.r_[side.of_bin, NO_BIN][bins.of_entry]
    if bins.has_levels or bins.is_map:
        return _Listing(bins.axes, bins.shape, groups, bins.of_entry, bins.entries.astype(np.int64))
    # A band begins wherever the group changes, and the last line is for missing values.
    begins = np.r_[True, np.diff(groups[:-1]) != 0, True]
    (axis,) = bins.axes
    fused = replace(axis, starts=np.array(axis.starts)[begins[:-1]].tolist())
    lines = (np.cumsum(begins) - 1).take(bins.entries)
    return _Listing([fused], [int(begins.sum())], groups[begins], bins.of_entry[begins], lines)


def assemble_tables(
    fit: Refitted, training: Training, detailed: Mapping[Bins, Term], goal: Goal
) -> Tables:
    """The rating tables of a fit. `detailed` has each factor's term in the detailed model."""
    design = fit.design
    effects = _exact_effects(fit, training, goal.unit)
    errors = cell_errors(fit, detailed)
    tables = []
    for draft, effect, error in zip(design.drafts, effects, design.effects(errors), strict=True):
        listings = [_listing(side) for side in draft.sides]
        sizes = [len(listing.groups) for listing in listings]
        listed = np.ix_(*(listing.groups for listing in listings))
        error = np.pad(error, (0, 1), constant_values=np.nan)[listed]
        # A band is listed whole, but each level of a group is listed with an interval of its own.
        if len(listings) == 1 and draft.sides[0].bins.values is None:
            spread = spread_in_groups(
                draft.sides[0], detailed[draft.sides[0].bins], goal.dispersion
            )
            error = np.sqrt(error**2 + np.r_[spread, np.nan][listings[0].bins])
        entries = np.ravel_multi_index([listing.lines for listing in listings], sizes)
        exposure, claims = experience(
            entries, int(np.prod(sizes)), training.exposure, training.claims
        )
        shape = [size for listing in listings for size in listing.shape]
        arrays = (each.reshape(shape) for each in (effect[listed], error, exposure, claims))
        tables.append(Table([axis for listing in listings for axis in listing.axes], *arrays))
    tables.sort(key=lambda table: (len(table.axes), [axis.column for axis in table.axes]))
    return Tables(float(fit.beta[0]), float(errors[0]), tables)


def _exact_effects(fit: Refitted, training: Training, unit: float) -> list[Floats]:
    """Each table's effects, with one more line on each side of levels for the new ones.

    Effects are multiples of one power of two. Their sums then have no rounding error, which
    could otherwise move a price against its constraint in the last digit.
    """
    grain = 2.0 ** (np.ceil(np.log2(unit)) - 36)

    def rounded(effect: Floats) -> Floats:
        return np.round(effect / grain) * grain + 0.0

    def with_new_levels(effect: Floats, sides: Sequence[Grouping]) -> Floats:
        for axis, side in enumerate(sides):
            if side.bins.has_levels:
                shares = side.totals(side.bins.totals(training.exposure))
                mean = np.average(effect, axis, shares, keepdims=True)
                effect = np.concatenate([effect, rounded(mean)], axis)
        return effect

    drafts = fit.design.drafts
    effects = [
        with_new_levels(rounded(effect), draft.sides)
        for draft, effect in zip(drafts, fit.design.effects(fit.beta), strict=True)
    ]
    return made_exact(drafts, effects, TOLERANCE * unit)
