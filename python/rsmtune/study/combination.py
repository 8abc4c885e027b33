"""Prices that are made of several studies, and what can be done with them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rsmtune.pricing.combined import Peril
from rsmtune.pricing.perils import PerilTariffs, Summed
from rsmtune.pricing.tariff import Tariff
from rsmtune.report.combination import describe_combination, render_combination
from rsmtune.report.page import write_page
from rsmtune.store.combinations import COMBINE, write_combination
from rsmtune.store.folder import open_folder


@dataclass(frozen=True, repr=False)
class Combination(Summed):
    """The result of `combine`: frequency times severity, or a sum of perils.

    It has `predict`, `by_peril`, `explain`, `evaluate` and `dislocation`, which price with the
    studies' own models, and a `tariff`.

    Attributes
    ----------
    perils
        Each peril by name, with its own `tariff` and, where it was tested, its `review`. A
        lone product is the one peril, and has an empty name.
    """

    perils: Mapping[str, Peril]

    def __repr__(self) -> str:
        return describe_combination(self.perils)

    @property
    def tariff(self) -> Tariff | PerilTariffs:
        """The price as rating tables, with `table`, `cells`, `predict` and `export`."""
        tariffs = {name: peril.tariff for name, peril in self.perils.items()}
        return tariffs[""] if "" in tariffs else PerilTariffs(tariffs)

    @property
    def comparisons(self) -> pd.DataFrame:
        """For each tested product, its `gain` in test deviance `against` each rival."""
        rows = [
            (name, *row)
            for name, peril in self.perils.items()
            if peril.comparisons is not None
            for row in peril.comparisons.itertuples(index=False)
        ]
        return pd.DataFrame(rows, columns=["peril", "against", "gain", "conf_low", "conf_high"])

    def save_report(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the HTML report. Any other file is replaced only with `overwrite`."""
        write_page(path, lambda: render_combination(self.perils), overwrite=overwrite)

    def save(self, folder: str | Path, *, report: bool = True) -> None:
        """Write the combination to a folder that is new, or that has these very prices."""
        prices = self.tariff.table.drop(columns=["exposure", "claims"]).to_csv(float_format="%.9g")
        identity = {"command": COMBINE, "prices": hashlib.sha256(prices.encode()).hexdigest()}
        with open_folder(folder, identity) as path:
            assert path is not None
            page = render_combination(self.perils) if report else None
            write_combination(path, self.perils, page)
