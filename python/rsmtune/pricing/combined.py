"""One peril's price, from the models of one or two studies."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.models.fitted import Model
from rsmtune.pricing.experience import Experience
from rsmtune.pricing.monitoring import Evaluation, evaluate
from rsmtune.pricing.tariff import Tariff, own_tariff


@dataclass(frozen=True, repr=False)
class Peril:
    """A price that is the product of some models' rates, and the same as rating tables.

    Attributes
    ----------
    findings, notes
        How each part did on its own test rows, in words; and what a reader should know of it.
    comparisons, review
        Where the product was tested: its `gain` against each rival, and the tables of a
        `Result.review`.
    coordinates
        The columns of a map, if the tables may hold one.
    """

    models: tuple[Model, ...]
    tariff: Tariff
    findings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    comparisons: pd.DataFrame | None = None
    review: dict[str, pd.DataFrame] = field(default_factory=dict)
    coordinates: tuple[str, ...] = ()

    @property
    def model(self) -> Model:
        """The rating tables as a model, which has the price's family, columns and markup."""
        return self.tariff.as_model

    @property
    def is_its_tables(self) -> bool:
        """Whether the rating tables give exactly the models' price."""
        return all(map(own_tariff, self.models))

    def scaled(self, trend: float, expenses: float) -> Self:
        """The peril with further stated factors on its price."""
        first, *others = self.models
        tariff = replace(self.tariff, model=self.tariff.model.scaled(trend, expenses))
        return replace(self, models=(first.scaled(trend, expenses), *others), tariff=tariff)

    def predict(self, table: pd.DataFrame, *, rate: bool = False) -> Floats:
        """The price for each row's exposure or, with `rate`, for one unit of it."""
        first, *others = self.models
        rates = [model.predict(table, rate=True) for model in others]
        prices: Floats = np.prod([first.predict(table, rate=rate), *rates], axis=0)
        return prices

    def explain(self, table: pd.DataFrame) -> pd.DataFrame:
        """For each row the `base`, a factor from each table, and the annual price."""
        explained = self.tariff.explain(table)
        if not self.is_its_tables:
            rates = self.predict(table, rate=True)
            explained["factor (beyond the tables)"] = rates / explained.pop("annual_rate")
            explained["annual_rate"] = rates
        return explained

    def evaluate(self, table: pd.DataFrame, *, claims: pd.DataFrame | None = None) -> Evaluation:
        """Actual against expected, and drift, on later experience; with its `claims` if apart."""
        experience = Experience.of(self.model, table, claims)
        return evaluate(self.model, experience, self.predict(table, rate=True))
