"""A tariff: a base rate and tables of relativities, as a rating engine loads them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.io.writing import (
    headings,
    refuse_replacing,
    require_ending,
    write_table,
    write_workbook,
)
from rsmtune.models.fitted import Model
from rsmtune.models.tariff.tables import Tables
from rsmtune.pricing.listing import list_cells, list_rows


@dataclass(frozen=True, repr=False)
class Tariff:
    """Rating tables. `model` lends them its columns, its held controls and its loading.

    Tables that stand for a recipe and the model behind it read the columns that go into that
    recipe, and say so in `precedes_recipe`.
    """

    model: Model
    tables: Tables
    precedes_recipe: bool = False

    @classmethod
    def before_recipe(cls, model: Model, schema: Schema, tables: Tables) -> Self:
        """Tables in the columns of `schema`, for a model that reads a recipe's output."""
        return cls(replace(model, schema=schema, members=(tables,), base=None), tables, True)

    def __repr__(self) -> str:
        return f"A tariff of {self.size}: {self.rule}"

    @property
    def size(self) -> str:
        """How many tables and cells it has, in words."""
        cells = self.cells
        if len(cells) == 1:
            return "one flat rate"
        tables = cells["table"].nunique() - 1
        return f"{len(cells):,} cells in {tables} table{'s' * (tables > 1)} and a base rate"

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

    def predict(self, table: pd.DataFrame, *, rate: bool = False) -> Floats:
        """The tariff's price for each row's exposure or, with `rate`, for one unit of it."""
        model = self.model
        x, given = model.encode(table)
        eta = self.tables.predict_link(x) + given + np.log(model.loading)
        return model.family.expected(eta, model.exposures(table, rate=rate))

    @property
    def table(self) -> pd.DataFrame:
        """All tables in one, the base first, with a row a band or level; see docs/tariff.md."""
        return list_rows(self.model, self.tables, self.rule)

    @property
    def cells(self) -> pd.DataFrame:
        """The same for reading, with one row for all the bands or levels of one relativity."""
        return list_cells(self.table)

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
        return replace(self, tables=replace(self.tables, base=self.tables.base + shift))


def own_tariff(model: Model) -> Tariff | None:
    """The tariff that a model is, if it is one."""
    only = model.only_component
    return Tariff(model, only).shifted(model.shift) if isinstance(only, Tables) else None


def _holds_rating_tables(path: Path) -> bool:
    return all(
        names[:1] == ["table"] and {"relativity", "addition"} & set(names)
        for names in headings(path)
    )
