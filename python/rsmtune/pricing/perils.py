"""Prices that are a sum over perils."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, as_table
from rsmtune.data.schema import Column, Schema
from rsmtune.errors import InputError
from rsmtune.models.fitted import Model
from rsmtune.models.tariff.tables import Tables
from rsmtune.pricing.dislocation import Dislocation, dislocation
from rsmtune.pricing.explanation import rate_name
from rsmtune.pricing.exporting import export_rows
from rsmtune.pricing.listing import PERIL
from rsmtune.pricing.monitoring import Evaluation
from rsmtune.pricing.tariff import Tariff

_LONGEST = "(longest exposure)"


class Priced(Protocol):
    """What prices one peril."""

    @property
    def model(self) -> Model:
        """Its family, its columns and their roles."""

    def predict(self, table: pd.DataFrame, *, rate: bool = False) -> Floats:
        """Each row's price."""

    def explain(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each row's base, factors and price."""

    def evaluate(self, table: pd.DataFrame, *, claims: pd.DataFrame | None = None) -> Evaluation:
        """Actual against expected."""


class Summed:
    """What can be done with the prices of some perils. A lone price has an empty name."""

    perils: Mapping[str, Priced]

    @property
    def model(self) -> Model:
        """A flat model that knows all the perils' columns, and the first one's exposure."""
        models = [each.model for each in self.perils.values()]
        columns: dict[str, Column] = {}
        for model in models:
            for column in model.schema.columns:
                if column.name not in model.held:
                    columns.setdefault(column.name, column)
        first, flat = models[0], Tables(0.0, None, [])
        bare = Model(first.family, Schema(tuple(columns.values())), (flat,))
        return replace(bare, exposure=first.exposure, longest_exposure=first.longest_exposure)

    def by_peril(self, table: pd.DataFrame, *, rate: bool = False) -> pd.DataFrame:
        """Each peril's price, for each row's exposure or, with `rate`, for one unit of it."""
        table = as_table(table)
        prices = {name: each.predict(table, rate=rate) for name, each in self.perils.items()}
        return pd.DataFrame(prices, index=table.index)

    def predict(self, table: pd.DataFrame, *, rate: bool = False) -> Floats:
        """The price of all perils, for each row's exposure or, with `rate`, for one unit of it."""
        prices: Floats = self.by_peril(table, rate=rate).to_numpy().sum(axis=1)
        return prices

    def explain(self, table: pd.DataFrame) -> pd.DataFrame:
        """For each row, each peril's `base`, factors and price; and last their sum."""
        explained = {name: each.explain(table) for name, each in self.perils.items()}
        if "" in explained:
            return explained[""]
        named = [frame.add_prefix(f"{name}: ") for name, frame in explained.items()]
        total = sum(frame.iloc[:, -1] for frame in named)
        return pd.concat(named, axis=1).assign(**{rate_name(self.model): total})

    def evaluate(
        self, table: pd.DataFrame, *, claims: pd.DataFrame | None = None, peril: str | None = None
    ) -> Evaluation:
        """Actual against expected, and drift, for one `peril`; with its own `claims` if apart."""
        known = {name.casefold(): each for name, each in self.perils.items()}
        if peril is None and len(known) == 1:
            peril = next(iter(known))
        if peril is None or peril.casefold() not in known:
            names = ", ".join(map(repr, self.perils))
            raise InputError(
                "This price has no perils, so leave `peril` out."
                if "" in known
                else f"Each peril has claims of its own, so `peril` must be one of {names}."
            )
        return known[peril.casefold()].evaluate(table, claims=claims)

    def dislocation(
        self, table: pd.DataFrame, premium: str, *, premium_is_amount: bool = False
    ) -> Dislocation:
        """The price of all perils against a column of annual premiums, or of amounts.

        Where perils have different exposure columns, each counts for its share of the longest.
        """
        table, model = as_table(table), self.model
        rates = self.by_peril(table, rate=True).to_numpy()
        if len({each.model.exposure for each in self.perils.values()}) > 1:
            given = [each.model.exposures(table, rate=False) for each in self.perils.values()]
            years = np.column_stack([np.ones(len(table)) if e is None else e for e in given])
            longest = years.max(axis=1, keepdims=True)
            rates = rates * np.divide(years, longest, out=np.ones_like(years), where=longest > 0)
            table = table.assign(**{_LONGEST: longest[:, 0]})
            model = replace(model, exposure=_LONGEST, longest_exposure=None)
        total = rates.sum(axis=1)
        return dislocation(model, table, premium, is_amount=premium_is_amount, rates=total)


@dataclass(frozen=True, repr=False)
class PerilTariffs(Summed):
    """A tariff for each of some `perils`, whose prices add up."""

    perils: Mapping[str, Tariff]

    def __post_init__(self) -> None:
        for name, tariff in self.perils.items():
            family = tariff.model.family
            if family.exposure_is_claim_count or not family.link.is_multiplicative:
                raise InputError(
                    f"The peril {name!r} is priced in the {family.name} family, whose prices are "
                    "no annual costs or counts, and so do not add up."
                )
        if len({tariff.model.family.is_of_counts for tariff in self.perils.values()}) > 1:
            raise InputError(
                "Some of these perils are claim counts and others costs. Combine each frequency "
                "with its severity first."
            )

    def __repr__(self) -> str:
        sizes = "; ".join(f"{name}, {tariff.size}" for name, tariff in self.perils.items())
        return f"A tariff that adds up its perils: {sizes}"

    @property
    def table(self) -> pd.DataFrame:
        """Each peril's `Tariff.table` in turn, with its name in the column `peril`."""
        return _stacked({name: tariff.table for name, tariff in self.perils.items()})

    @property
    def cells(self) -> pd.DataFrame:
        """Each peril's `Tariff.cells` in turn."""
        return _stacked({name: tariff.cells for name, tariff in self.perils.items()})

    def rounded(self, digits: int) -> Self:
        """The tariffs with their relativities rounded to this many decimals."""
        return replace(self, perils={n: each.rounded(digits) for n, each in self.perils.items()})

    def export(
        self, path: str | Path, *, overwrite: bool = False, digits: int | None = None
    ) -> None:
        """Write all perils' tables to one file, as `Tariff.export` does."""
        rows = (self if digits is None else self.rounded(digits)).table
        models = {name: tariff.model for name, tariff in self.perils.items()}
        export_rows(rows, models, path, overwrite=overwrite, digits=digits)


def _stacked(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat([each.assign(**{PERIL: name}) for name, each in frames.items()])
    keys = [PERIL, *rows.filter(regex=r"^(table|(column|band|from)_\d+)$")]
    return rows[[*keys, *rows.columns.drop(keys)]].reset_index(drop=True)
