"""A tariff: a base rate and tables of relativities, as a rating engine loads them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, as_table
from rsmtune.data.schema import Schema
from rsmtune.doe.frames import require_count
from rsmtune.errors import InputError
from rsmtune.models.fitted import Model
from rsmtune.models.tariff.tables import Tables
from rsmtune.pricing.dislocation import Dislocation, dislocation
from rsmtune.pricing.experience import Experience
from rsmtune.pricing.explanation import as_factors, by_table
from rsmtune.pricing.exporting import export_rows
from rsmtune.pricing.listing import list_cells, list_rows, table_columns
from rsmtune.pricing.monitoring import Evaluation, evaluate


@dataclass(frozen=True, repr=False)
class Tariff:
    """Rating tables. `model` lends them its columns, its held controls and its markup.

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
        eta = self.tables.predict_link(x) + given + np.log(model.markup)
        return model.family.expected(eta, model.exposures(table, rate=rate))

    @property
    def table(self) -> pd.DataFrame:
        """All tables in one, the base first, with a row a band or level; see docs/tariff.md."""
        return list_rows(self.model, self.tables, self.rule)

    @property
    def cells(self) -> pd.DataFrame:
        """The same for reading, with one row for all the bands or levels of one relativity."""
        return list_cells(self.table)

    def explain(self, table: pd.DataFrame) -> pd.DataFrame:
        """For each row the `base`, a factor from each table, and the price that they make."""
        table = as_table(table)
        return as_factors(self.model, by_table(self.model, self.tables, table))

    def evaluate(self, table: pd.DataFrame, *, claims: pd.DataFrame | None = None) -> Evaluation:
        """Actual against expected, and drift, on later experience; with its `claims` if apart."""
        return evaluate(self.as_model, Experience.of(self.model, table, claims))

    def dislocation(
        self, table: pd.DataFrame, premium: str, *, premium_is_amount: bool = False
    ) -> Dislocation:
        """These prices against a column of annual premiums, or of amounts for the exposure."""
        return dislocation(self.as_model, table, premium, is_amount=premium_is_amount)

    @property
    def as_model(self) -> Model:
        """The model that is just these tables."""
        return replace(self.model, members=(self.tables,), base=None, shift=0.0)

    @property
    def base_effect(self) -> float:
        """The listed base on the link scale, with the markup and any held controls."""
        first = self.table.iloc[0]
        return float(first["addition"] if "addition" in first else np.log(first["relativity"]))

    def rounded(self, digits: int) -> Self:
        """The tariff with its relativities rounded to this many decimals. The base rate stays."""
        require_count("digits", digits, 0)
        is_additive, tables = self.model.family.link.is_additive, []
        for table in self.tables.tables:
            values = (table.effect if is_additive else np.exp(table.effect)).round(digits)
            if not (is_additive or values.all()):
                raise InputError(f"With {digits} `digits`, a relativity would be rounded to zero.")
            is_in_base = not table_columns(self.model, table)
            effect = table.effect if is_in_base else values if is_additive else np.log(values)
            tables.append(replace(table, effect=effect))
        return replace(self, tables=replace(self.tables, tables=tables))

    def export(
        self, path: str | Path, *, overwrite: bool = False, digits: int | None = None
    ) -> None:
        """Write the tables as an ``.xlsx`` workbook, one ``.csv`` file, or an ``.sql`` query.

        With `digits`, the relativities are `rounded` first. A file that holds anything but unedited
        rating tables is replaced only with `overwrite`.
        """
        rows = (self if digits is None else self.rounded(digits)).table
        export_rows(rows, {"": self.model}, path, overwrite=overwrite, digits=digits)

    def shifted(self, shift: float) -> Self:
        """The same tariff with its base moved on the link scale."""
        return replace(self, tables=replace(self.tables, base=self.tables.base + shift))


def own_tariff(model: Model) -> Tariff | None:
    """The tariff that a model is, if it is one."""
    only = model.only_component
    return Tariff(model, only).shifted(model.shift) if isinstance(only, Tables) else None
