"""A tariff: a base rate and tables of relativities, as a rating engine loads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.bands import band_names, band_of
from rsmtune.data.columns import Floats, Ints
from rsmtune.data.schema import Schema
from rsmtune.io.writing import (
    headings,
    refuse_replacing,
    require_ending,
    write_table,
    write_workbook,
)
from rsmtune.models.fitted import Model
from rsmtune.pricing.segments import OTHER


@dataclass(frozen=True)
class Axis:
    """A column's levels or, given their `starts`, bands; and a last place for new or missing."""

    column: int
    starts: list[float] | None = None

    def __post_init__(self) -> None:
        # A spreadsheet keeps 15 digits. An edge that it rounded up would push the very value
        # that starts the band into the band before, so edges are rounded down here.
        if self.starts is not None:
            digits = Context(prec=14, rounding=ROUND_FLOOR)
            starts = [float(digits.create_decimal(repr(float(start)))) for start in self.starts]
            object.__setattr__(self, "starts", starts)

    def size(self, schema: Schema) -> int:
        """The number of places."""
        return len(self.starts or schema.columns[self.column].levels or ()) + 1

    def places(self, values: Floats, schema: Schema) -> Ints:
        """The place of each of this column's encoded values."""
        if self.starts is None:
            return values.astype(np.int64) % self.size(schema)
        return band_of(values, self.starts)


def cells(axes: Sequence[Axis], x: Floats, schema: Schema) -> Ints:
    """Each encoded row's cell in the flattened table with these axes."""
    places = [axis.places(x[:, axis.column], schema) for axis in axes]
    return np.asarray(np.ravel_multi_index(places, [axis.size(schema) for axis in axes]))


@dataclass(frozen=True)
class Table:
    """Link-scale effects, with their standard errors and exposure, over one or more axes."""

    axes: list[Axis]
    effect: Floats
    error: Floats
    exposure: Floats


@dataclass(frozen=True, repr=False)
class Tariff:
    """Rating tables. `model` lends them its columns, its held controls and its loading."""

    model: Model
    base: float
    base_error: float | None
    tables: list[Table]

    def __repr__(self) -> str:
        return f"A tariff of {len(self.tables)} tables: {self.rule}"

    @property
    def rule(self) -> str:
        """How the tables make a price."""
        family = self.model.family
        rule = family.link.rule
        return (
            rule.replace("annual rate", "cost of a claim")
            if family.exposure_is_claim_count
            else rule
        )

    def predict_link(self, x: Floats) -> Floats:
        """Link values of encoded rows."""
        effects = (t.effect.ravel()[cells(t.axes, x, self.model.schema)] for t in self.tables)
        return sum(effects, np.full(len(x), self.base))

    def predict(self, table: pd.DataFrame, *, rate: bool = False) -> Floats:
        """The tariff's price for each row's exposure or, with `rate`, for one unit of it."""
        model = self.model
        x, given = model.encode(table)
        eta = self.predict_link(x) + given + np.log(model.loading)
        return model.family.expected(eta, model.exposures(table, rate=rate))

    @property
    def table(self) -> pd.DataFrame:
        """All tables in one, the base first. A row is a cell; see docs/pricing.md."""
        model, base = self.model, self.base + np.log(self.model.loading)
        parts: list[pd.DataFrame] = []
        for table in self.tables:
            index, keys = np.indices(table.effect.shape).reshape(len(table.axes), -1), []
            kept = np.ones(index.shape[1], dtype=bool)
            for axis, places in zip(table.axes, index, strict=True):
                column = model.schema.columns[axis.column]
                if column.name in model.held:
                    code = Schema((column,)).encode(pd.DataFrame([model.held]))[0][0]
                    kept &= places == axis.places(code, model.schema)
                    continue
                names = band_names(axis.starts) if axis.starts else [*(column.levels or ()), OTHER]
                starts = np.r_[axis.starts or [np.nan] * (len(names) - 1), np.nan]
                keys.append((column.name, np.array(names, dtype=object)[places], starts[places]))
            if not keys:
                base += table.effect.ravel()[kept][0]
                continue
            part: dict[str, Any] = {"table": f"{len(parts) + 1}: {' x '.join(k[0] for k in keys)}"}
            for n, key in enumerate(keys, 1):
                part |= dict(zip((f"column_{n}", f"band_{n}", f"from_{n}"), key, strict=True))
            values = {"effect": table.effect, "std_error": table.error, "exposure": table.exposure}
            parts.append(pd.DataFrame(part | {k: v.ravel() for k, v in values.items()})[kept])
        also = [f"; with the column {name}" for name in (model.baseline, model.offset) if name]
        first = {
            "table": ["base"],
            "effect": base,
            "std_error": np.nan if model.held or self.base_error is None else self.base_error,
            "exposure": np.nan,
            "rule": self.rule + "".join(also),
        }
        whole = pd.concat([pd.DataFrame(first), *parts], ignore_index=True)
        effect, adds = whole.pop("effect"), model.family.link.is_additive
        last = {"addition": effect} if adds else {"relativity": np.exp(effect)}
        return whole.assign(**last | {n: whole.pop(n) for n in ("std_error", "exposure", "rule")})

    def export(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the tables to one ``.csv`` file, or to the sheets of an ``.xlsx`` workbook.

        A file that holds anything but rating tables is replaced only with `overwrite`.
        """
        path, table = Path(path).expanduser(), self.table
        require_ending(path, "rating tables", (".csv", ".xlsx"))
        refuse_replacing(path, "rating tables", _holds_rating_tables, overwrite=overwrite)
        if path.suffix.lower() == ".csv":
            write_table(table, path)
            return
        sheets = {}
        for name, rows in table.groupby("table", sort=False):
            title = "".join(c if c.isalnum() else " " for c in str(name).replace(":", ""))
            used = [n for n in rows if rows[n.replace("from_", "column_")].notna().any()]
            sheets[title[:31]] = rows[used]
        write_workbook(sheets, path)

    def shifted(self, shift: float) -> Self:
        """The same tariff with its base moved on the link scale."""
        return replace(self, base=self.base + shift)


def _holds_rating_tables(path: Path) -> bool:
    return all(
        names[:1] == ["table"] and {"relativity", "addition"} & set(names)
        for names in headings(path)
    )
