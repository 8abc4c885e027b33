"""Frequency times severity as one tariff."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rsmtune.data.bands import band_of
from rsmtune.data.columns import Floats, Ints
from rsmtune.data.schema import Column, Schema
from rsmtune.errors import InputError
from rsmtune.models.families import find_family
from rsmtune.models.fitted import Model
from rsmtune.models.tariff.tables import Axis, Table, Tables
from rsmtune.pricing.reading import as_listed
from rsmtune.pricing.tariff import Tariff

#: A table, and the schema in which its axes name their columns.
_Source = tuple[Table, Schema]


def product_of(frequency: Tariff, severity: Tariff) -> Tariff:
    """The tariff of the annual cost. Tables of the same columns become one, with all bands."""
    model = _product_model(frequency.model, severity.model)
    parts = [as_listed(frequency), as_listed(severity)]
    schema = _joined_schema(
        [frequency.model, severity.model], [part.model.schema for part in parts]
    )
    by_columns: dict[frozenset[str], list[_Source]] = {}
    for part in parts:
        own = part.model.schema
        for table in part.tables.tables:
            # A severity's exposure is a number of claims, and so none of the product's.
            exposure = table.exposure if part is parts[0] else table.exposure * np.nan
            names = frozenset(own.names[axis.column] for axis in table.axes)
            by_columns.setdefault(names, []).append((replace(table, exposure=exposure), own))
    tables = [_merged(sources, schema) for sources in by_columns.values()]
    errors = [part.tables.base_error for part in parts]
    whole = Tables(
        base=sum(part.tables.base for part in parts),
        base_error=None if None in errors else float(np.hypot(*np.array(errors))),
        tables=sorted(tables, key=lambda table: len(table.axes)),
    )
    return Tariff(replace(model, schema=schema, members=(whole,)), whole)


def with_experience(tariff: Tariff, x: Floats, exposure: Floats, claims: Floats) -> Tariff:
    """The tariff with each row's exposure and claims counted on these encoded policies."""
    tables = [table.counted(x, exposure, claims) for table in tariff.tables.tables]
    return replace(tariff, tables=replace(tariff.tables, tables=tables))


def _product_model(frequency: Model, severity: Model) -> Model:
    """All that the product needs beside its columns and tables."""
    if not frequency.family.is_of_counts:
        raise InputError(
            f"`frequency` must be a model of claim counts, but its family is {frequency.family}."
        )
    if not severity.family.exposure_is_claim_count:
        raise InputError(
            "`severity` must be a model of the cost of one claim, in the gamma family, but its "
            f"family is {severity.family}."
        )
    for role in ("offset", "baseline"):
        if getattr(frequency, role) and getattr(severity, role):
            raise InputError(f"Both models build on a column as their {role}; a tariff has one.")
    if severity.baseline and severity.baseline_is_amount:
        raise InputError("The severity builds on amounts for a row's claims, which no price has.")
    # Only a policy's whole cost, beside its exposure, can be set against the product.
    has_cost = severity.exposure and not (frequency.weight and not frequency.exposure)
    return Model(
        family=find_family("tweedie", has_exposure=frequency.exposure is not None),
        schema=Schema(()),
        members=(),
        exposure=frequency.exposure,
        offset=frequency.offset or severity.offset,
        baseline=frequency.baseline or severity.baseline,
        baseline_is_amount=bool(frequency.baseline and frequency.baseline_is_amount),
        loading=frequency.loading * severity.loading,
        trend=frequency.trend * severity.trend,
        expenses=frequency.expenses * severity.expenses,
        longest_exposure=frequency.longest_exposure,
        target=severity.target if has_cost else None,
        weight=frequency.weight,
        key=severity.key,
        cap=severity.cap,
        excess_size=severity.excess_size,
        fitted_volume=frequency.fitted_volume,
    )


def _joined_schema(models: Sequence[Model], listed: Sequence[Schema]) -> Schema:
    """The frequency's columns and any others that the `listed` tables read, with all levels."""
    frequency = models[0]
    columns = {c.name: c for c in frequency.schema.columns if c.name not in frequency.held}
    is_read: set[str] = set()
    for model, schema in zip(models, listed, strict=True):
        for name in schema.names:
            theirs = model.schema.columns[model.schema.names.index(name)]
            ours = columns.setdefault(name, theirs)
            if _kind(ours) != _kind(theirs) and name in is_read:
                raise InputError(
                    f"The frequency takes {name!r} as {_kind(ours)}, and the severity as "
                    f"{_kind(theirs)}. Run both studies with it in `categorical`, or with neither."
                )
            columns[name] = _with_levels_of(
                ours if _kind(ours) == _kind(theirs) else theirs, theirs
            )
            is_read.add(name)
    return Schema(tuple(columns.values()))


def _kind(column: Column) -> str:
    return "a category" if column.levels is not None else "dates" if column.is_date else "numbers"


def _with_levels_of(column: Column, other: Column) -> Column:
    if column.levels is None:
        return replace(column, has_missing=True)
    added = pd.Index(other.levels or (), dtype=object).difference(column.levels, sort=False)
    shares = (*column.shares, *[0.0] * len(added))
    return replace(column, levels=(*column.levels, *added), shares=shares)


def _merged(sources: Sequence[_Source], schema: Schema) -> Table:
    """One table whose effects are the sums of these tables', which all read the same columns."""
    first, first_schema = sources[0]
    names = [first_schema.names[axis.column] for axis in first.axes]
    own_axes = [{own.names[axis.column]: axis for axis in table.axes} for table, own in sources]
    axes = [_joined_axis(schema.names.index(n), [each[n] for each in own_axes]) for n in names]
    spread = [_on_axes(source, axes, schema) for source in sources]
    return Table(
        axes,
        effect=np.sum([table.effect for table in spread], axis=0),
        error=np.linalg.norm([table.error for table in spread], axis=0),
        exposure=spread[0].exposure,
        claims=np.fmax.reduce([table.claims for table in spread]),
    )


def _joined_axis(column: int, axes: Sequence[Axis]) -> Axis:
    starts = [axis.starts for axis in axes if axis.starts is not None]
    if not starts:
        return Axis(column)
    # A first band is open below, so its start is no edge.
    edges = sorted({edge for own in starts for edge in own[1:]})
    lowest = min(own[0] for own in starts)
    return Axis(column, [lowest, *edges], all(axis.is_whole for axis in axes))


def _on_axes(source: _Source, axes: list[Axis], schema: Schema) -> Table:
    """A table on finer axes. The experience of a row that they divide is no longer known."""
    table, own = source
    own_names = [own.names[axis.column] for axis in table.axes]
    order = [own_names.index(schema.names[axis.column]) for axis in axes]
    places = [
        _places(table.axes[k], own.columns[table.axes[k].column], axis, schema.columns[axis.column])
        for k, axis in zip(order, axes, strict=True)
    ]
    is_undivided = np.prod(
        np.meshgrid(*(np.bincount(each)[each] == 1 for each in places), indexing="ij"), axis=0
    )
    effect, error, exposure, claims = (
        array.transpose(order)[np.ix_(*places)]
        for array in (table.effect, table.error, table.exposure, table.claims)
    )
    exposure, claims = (
        np.where(is_undivided | (each == 0), each, np.nan) for each in (exposure, claims)
    )
    return Table(axes, effect, error, exposure, claims)


def _places(axis: Axis, column: Column, finer: Axis, finer_column: Column) -> Ints:
    """For each place on a finer axis, the place on this one that prices it."""
    if axis.starts is not None:
        return band_of(np.r_[finer.starts, np.nan], axis.starts)
    return column.places_of(finer_column)
