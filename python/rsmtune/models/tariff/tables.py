"""Rating tables as a model holds them: an effect for each band or level, on the link scale."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from rsmtune.data.bands import band_names, band_of, time_band_names, whole_band_names
from rsmtune.data.columns import OTHER, Floats, Ints
from rsmtune.data.schema import Column, Schema
from rsmtune.models.component import Component, Summand


@dataclass(frozen=True)
class Axis:
    """A column's levels or, given their `starts`, bands; and a last place for new or missing.

    The bands of a column whose numbers are all whole are named by their first and last number.
    """

    column: int
    starts: list[float] | None = None
    is_whole: bool = False

    def __post_init__(self) -> None:
        # A spreadsheet keeps 15 digits. An edge that it rounded up would push the very value
        # that starts the band into the band before, so edges are rounded down here.
        if self.starts is not None:
            digits = Context(prec=14, rounding=ROUND_FLOOR)
            starts = [float(digits.create_decimal(repr(float(start)))) for start in self.starts]
            object.__setattr__(self, "starts", starts)

    def names(self, column: Column, new_level: str) -> list[str]:
        """Each place in words."""
        if self.starts is None:
            return [*(column.levels or ()), new_level]
        if self.is_whole and len(self.starts) > 1:
            return whole_band_names(self.starts, is_date=column.is_date)
        return time_band_names(self.starts) if column.is_date else band_names(self.starts)

    def places(self, values: Floats, size: int) -> Ints:
        """The place of each of this column's encoded values, among `size` places."""
        if self.starts is None:
            return values.astype(np.int64) % size
        return band_of(values, self.starts)


def entries(axes: Sequence[Axis], shape: Sequence[int], x: Floats) -> Ints:
    """Each encoded row's position in the flattened table with these axes and this shape."""
    places = [axis.places(x[:, axis.column], size) for axis, size in zip(axes, shape, strict=True)]
    return np.asarray(np.ravel_multi_index(places, tuple(shape)))


def experience(cells: Ints, count: int, exposure: Floats, claims: Floats) -> tuple[Floats, Floats]:
    """The exposure and the claims in each of `count` cells, given those of each row in them."""
    exposure, claims = (np.bincount(cells, each, count) for each in (exposure, claims))
    # A family without claims has none to count, even in an empty cell.
    return exposure, np.full(count, np.nan) if np.isnan(claims).any() else claims


@dataclass(frozen=True)
class Table:
    """Link-scale effects over one or more axes, with their standard errors and experience."""

    axes: list[Axis]
    effect: Floats
    error: Floats
    exposure: Floats
    claims: Floats

    @property
    def cells(self) -> int:
        """How many distinct effects it has."""
        return len(np.unique(self.effect))

    def predict_link(self, x: Floats) -> Floats:
        """What it adds to each encoded row."""
        return self.effect.ravel()[entries(self.axes, self.effect.shape, x)]

    def picked(self, axes: Sequence[Axis], index: Any) -> "Table":
        """A table on other axes, whose entries are those of this one at a NumPy `index`."""
        arrays = (self.effect, self.error, self.exposure, self.claims)
        return Table(list(axes), *(np.asarray(array[index]) for array in arrays))

    def counted(self, x: Floats, exposure: Floats, claims: Floats) -> Self:
        """The table with the exposure and the claims of these encoded rows."""
        shape = self.effect.shape
        totals = experience(entries(self.axes, shape, x), self.effect.size, exposure, claims)
        return replace(self, exposure=totals[0].reshape(shape), claims=totals[1].reshape(shape))

    def to_stored(self) -> dict[str, Any]:
        """The table as the stored formats hold it."""
        axes = [
            {"column": axis.column, "starts": axis.starts, "is_whole": axis.is_whole}
            for axis in self.axes
        ]
        arrays = {
            "effect": self.effect,
            "error": self.error,
            "exposure": self.exposure,
            "claims": self.claims,
        }
        listed = {
            name: np.where(np.isnan(array), None, array.astype(object)).tolist()  # type: ignore[call-overload]
            for name, array in arrays.items()
        }
        return {"axes": axes, **listed}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_stored`. The first format counted no claims."""
        effect = np.array(stored["effect"], float)
        return cls(
            axes=[
                Axis(axis["column"], axis["starts"], axis.get("is_whole", False))
                for axis in stored["axes"]
            ],
            effect=effect,
            error=np.array(stored["error"], float),
            exposure=np.array(stored["exposure"], float),
            claims=np.array(stored.get("claims", effect * np.nan), float),
        )


@dataclass
class Tables(Component):
    """A base and tables of effects, whose sum is the link value."""

    kind: ClassVar[str] = "tariff"
    base: float
    base_error: float | None
    tables: list[Table]

    def __post_init__(self) -> None:
        self.length = 1 + sum(table.cells for table in self.tables)

    def prices_new_levels(self) -> bool:
        return True

    def summands(self) -> list[Summand]:
        return [
            Summand(sorted({axis.column for axis in table.axes}), table.predict_link)
            for table in self.tables
        ]

    def coefficients(self, schema: Schema) -> pd.Series:
        """The base and each effect by name, as a GLM's coefficients are given."""
        named = {"(Intercept)": self.base}
        for table in self.tables:
            columns = [schema.columns[axis.column] for axis in table.axes]
            sides = [
                [f"{column.name}[{name}]" for name in axis.names(column, OTHER)]
                for axis, column in zip(table.axes, columns, strict=True)
            ]
            rows = zip(product(*sides), table.effect.flat, table.exposure.flat, strict=True)
            named |= {":".join(names): effect for names, effect, exposure in rows if exposure}
        return pd.Series(named)

    def predict_link(self, x: Floats) -> Floats:
        # The effects are summed first: a fit makes that sum exact, and so its constraints.
        return sum((table.predict_link(x) for table in self.tables), np.zeros(len(x))) + self.base

    def to_stored(self) -> dict[str, Any]:
        """The tables as the stored formats hold them."""
        tables = [table.to_stored() for table in self.tables]
        return {"base": self.base, "base_error": self.base_error, "tables": tables}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_stored`."""
        tables = [Table.from_stored(table) for table in stored["tables"]]
        return cls(stored["base"], stored["base_error"], tables)

    def save(self, stem: Path) -> None:
        stem.with_suffix(".json").write_text(json.dumps(self.to_stored()))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:  # noqa: ARG003
        return cls.from_stored(json.loads(stem.with_suffix(".json").read_text()))
