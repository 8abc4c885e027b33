"""What a user changed in a tariff, and which of its cells are still free to be fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import OTHER, RARE_LEVEL, Flags, Floats, Ints
from rsmtune.data.schema import UNSEEN, Schema
from rsmtune.errors import InputError
from rsmtune.models.tariff.tables import Table
from rsmtune.pricing.tariff import Tariff

EDIT_COLUMNS = ["table", "band", "change", "before", "after"]
#: The number of a cell that is not fitted.
FIXED = -1
_MOST_DIGITS = 6


@dataclass(frozen=True)
class EditedTable:
    """A table as the user left it, beside what the original gave at the start of each entry.

    Attributes
    ----------
    is_held
        The entries whose relativity the user set, and those that share it.
    parts
        For each entry, a number that is not zero if it lies in a band that was split off.
    """

    name: str
    table: Table
    before: Floats
    is_held: Flags
    parts: Ints
    has_new_bands: bool

    def coefficients(self) -> Ints:
        """Number the free cells from 0. The reference cell, whose effect is zero, stays fixed.

        If that cell was itself edited, the largest other one stays fixed. The base and the free
        cells could otherwise undo the edit between them, and no price would move.
        """
        effect, is_whole = self.table.effect, ~self.is_held & (self.parts == 0)
        reference = 0.0
        if not ((effect == 0) & (self.parts == 0) & (self.table.exposure != 0)).any():
            sizes = np.where(is_whole, np.nan_to_num(self.table.exposure), -1)
            reference = effect.flat[sizes.argmax()]
        is_free = ~self.is_held & ((effect != reference) | (self.parts != 0))
        cells = np.column_stack([effect[is_free], self.parts[is_free]])
        numbers = np.full(effect.shape, FIXED)
        numbers[is_free] = np.unique(cells, axis=0, return_inverse=True)[1]
        return numbers


@dataclass(frozen=True)
class Edits:
    """An edited tariff in the columns of the original, which gain any levels that were added.

    Attributes
    ----------
    controls
        The original's tables of controls, which no file lists, with no effect at the held values.
    base
        On the link scale and without the markup, the base if the user set it.
    """

    schema: Schema
    tables: list[EditedTable]
    controls: list[Table]
    removed: list[str]
    base: float | None

    @classmethod
    def between(cls, original: Tariff, edited: Tariff, held_before: Collection[Any]) -> Self:
        """Compare a study's tariff with one that was read from its edited rows.

        `held_before` has the table and the band of each earlier edit.
        """
        model, is_additive = original.model, original.model.family.link.is_additive
        if edited.model.family.link != model.family.link:
            raise InputError("The edited tariff has another `rule` than the study's.")
        schema = _with_added_levels(model.schema, edited.model.schema, model.held)
        ours = [_in_schema(table, model.schema, schema) for table in original.tables.tables]
        held = Schema(tuple(c for c in schema.columns if c.name in model.held))
        values = dict(zip(held.names, held.encode(pd.DataFrame([model.held]))[0].T, strict=True))
        at_held = [_at_values(table, schema, values) for table in ours]
        earlier = {_name(table, schema): table for table in at_held if table.axes}
        theirs = [_in_schema(table, edited.model.schema, schema) for table in edited.tables.tables]
        digits = _rounding(theirs, earlier, schema, is_additive)
        tables = [
            _compared(table, earlier.get(_name(table, schema)), schema, digits, is_additive)
            for table in theirs
        ]
        bases = [tariff.base_effect for tariff in (original, edited)]
        is_base_edited = not np.isclose(bases[0], bases[1], rtol=1e-8, atol=1e-8)
        return cls(
            schema,
            [_holding(table, schema, held_before) for table in tables],
            [
                _beside(w, part)
                for w, part in zip(ours, at_held, strict=True)
                if w.axes != part.axes
            ],
            [name for name in earlier if name not in {table.name for table in tables}],
            bases[1] - np.log(model.markup) if is_base_edited else None,
        )

    def listed(self, *, is_additive: bool) -> pd.DataFrame:
        """A row for each held relativity, each table with other bands, and each removed table."""
        shown = (lambda effect: effect) if is_additive else np.exp
        rows: list[tuple[Any, ...]] = []
        for each in self.tables:
            if each.has_new_bands:
                rows.append((each.name, None, "bands", np.nan, np.nan))
            names = entry_names(each.table, self.schema)
            for at in map(tuple, np.argwhere(each.is_held)):
                values = shown(each.before[at]), shown(each.table.effect[at])
                rows.append((each.name, names[at], "held", *values))
        rows += [(name, None, "removed", np.nan, np.nan) for name in self.removed]
        return pd.DataFrame(rows, columns=EDIT_COLUMNS).astype({"before": float, "after": float})


def entry_names(table: Table, schema: Schema) -> np.ndarray:
    """Each entry of a table in words."""
    sides = [axis.names(schema.columns[axis.column], OTHER) for axis in table.axes]
    return np.array(list(map(" x ".join, product(*sides))), object).reshape(table.effect.shape)


def _name(table: Table, schema: Schema) -> str:
    return " x ".join(schema.names[axis.column] for axis in table.axes)


def _with_added_levels(schema: Schema, edited: Schema, controls: Collection[str]) -> Schema:
    columns = dict(zip(schema.names, schema.columns, strict=True))
    for theirs in edited.columns:
        if theirs.name in controls:
            raise InputError(f"{theirs.name!r} is a control, and so can have no rating table.")
        ours = columns.get(theirs.name)
        if ours is None or (ours.levels is None) != (theirs.levels is None):
            kind = "numeric" if theirs.levels is None else "categorical"
            raise InputError(
                f"The edited tariff rates by {theirs.name!r}, which is no {kind} feature of the "
                "study."
            )
        if ours.levels and theirs.levels:
            codes = ours.codes(pd.Series(theirs.levels))
            added = [
                level
                for level, code in zip(theirs.levels, codes, strict=True)
                if code == UNSEEN or (ours.levels[code] == RARE_LEVEL != level)
            ]
            shares = (*ours.shares, *[0.0] * len(added))
            columns[ours.name] = replace(ours, levels=(*ours.levels, *added), shares=shares)
    return Schema(tuple(columns.values()))


def _in_schema(table: Table, own: Schema, schema: Schema) -> Table:
    """The same prices from the columns and levels of another schema."""
    axes, places = [], []
    for axis, size in zip(table.axes, table.effect.shape, strict=True):
        column = own.columns[axis.column]
        axes.append(replace(axis, column=schema.names.index(column.name)))
        if axis.starts is None:
            places.append(column.places_of(schema.columns[axes[-1].column]))
        else:
            places.append(np.arange(size))
    return table.picked(axes, np.ix_(*places))


def _at_values(table: Table, schema: Schema, values: dict[str, Floats]) -> Table:
    """A table with some of its columns held at these encoded values, and so without their axes."""
    index = tuple(
        axis.places(values[name], size)[0]
        if (name := schema.names[axis.column]) in values
        else slice(None)
        for axis, size in zip(table.axes, table.effect.shape, strict=True)
    )
    axes = [axis for axis, at in zip(table.axes, index, strict=True) if isinstance(at, slice)]
    return table.picked(axes, index)


def _beside(whole: Table, part: Table) -> Table:
    """What a table adds to its own `part` at the held values."""
    held = tuple(place for place, axis in enumerate(whole.axes) if axis not in part.axes)
    return replace(whole, effect=whole.effect - np.expand_dims(part.effect, held))


def _corners(table: Table, original: Table | None) -> list[Floats]:
    """What the original gives at each corner of each entry, where its bands start or end."""
    if original is None:
        return [np.zeros(table.effect.shape)]
    sides = []
    for ours, theirs, size in zip(table.axes, original.axes, table.effect.shape, strict=True):
        if ours.starts is None or theirs.starts is None:
            sides.append([np.arange(size)])
            continue
        ends = np.nextafter(np.r_[ours.starts[1:], np.inf], -np.inf)
        points = (np.r_[-np.inf, ours.starts[1:], np.nan], np.r_[ends, np.nan])
        sides.append([theirs.places(each, size) for each in points])
    return [original.effect[np.ix_(*places)] for places in product(*sides)]


def _is_same(effect: Floats, original: Floats, digits: int | None, is_additive: bool) -> Flags:
    ours, theirs = (each if is_additive else np.exp(each) for each in (effect, original))
    # A spreadsheet may save a CSV file with only nine or ten digits.
    return np.isclose(ours, theirs if digits is None else theirs.round(digits), 1e-8, 1e-9)


def _rounding(
    tables: Sequence[Table], earlier: dict[str, Table], schema: Schema, is_additive: bool
) -> int | None:
    """The decimals to which the file was rounded, if that explains more entries than none does."""
    pairs = [(t.effect, _corners(t, earlier.get(_name(t, schema)))[0]) for t in tables]
    return max(
        [None, *range(1, _MOST_DIGITS + 1)],
        key=lambda digits: sum(_is_same(*pair, digits, is_additive).sum() for pair in pairs),
    )


def _compared(
    table: Table, original: Table | None, schema: Schema, digits: int | None, is_additive: bool
) -> EditedTable:
    corners, effect = _corners(table, original), table.effect
    is_kept = np.any([_is_same(effect, each, digits, is_additive) for each in corners], axis=0)
    parts, has_new_bands = np.zeros(effect.shape, dtype=np.int64), False
    for place, axis in enumerate(table.axes):
        known = (original.axes[place].starts if original else None) or []
        has_new_bands |= axis.starts is not None and axis.starts[1:] != known[1:]
        lines, own_parts = np.moveaxis(effect, place, 0), np.moveaxis(parts, place, 0)
        for band, start in enumerate((axis.starts or [])[1:], 1):
            if start not in known and np.array_equal(lines[band], lines[band - 1]):
                own_parts[band] = own_parts[band] * len(lines) + band
    is_held = np.isin(effect, effect[~is_kept])
    return EditedTable(_name(table, schema), table, corners[0], is_held, parts, has_new_bands)


def _holding(edited: EditedTable, schema: Schema, earlier: Collection[Any]) -> EditedTable:
    """A table in which the relativities of earlier edits are held too."""
    bands = [band for name, band in earlier if name == edited.name]
    effect = edited.table.effect
    values = effect[np.isin(entry_names(edited.table, schema), bands)] if bands else np.zeros(0)
    return replace(edited, is_held=edited.is_held | np.isin(effect, values))
