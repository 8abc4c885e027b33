"""What a model learned about its columns, replayed on any later table."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, as_labels, as_numbers, find_column

UNSEEN = -1.0
_NEUTRAL_DRAWS = 32


@dataclass(frozen=True)
class Column:
    """One feature. A categorical one has levels and their shares of the exposure."""

    name: str
    levels: tuple[str, ...] | None = None
    shares: tuple[float, ...] = ()
    median: float = 0.0
    has_missing: bool = False

    def typical_codes(self, seed: int) -> Floats:
        """Level codes in proportion to their shares: their mean effect is the neutral one."""
        points = (np.arange(_NEUTRAL_DRAWS) + 0.5) / _NEUTRAL_DRAWS
        codes = np.searchsorted(np.cumsum(self.shares), points).astype(float)
        return np.random.default_rng(seed).permutation(codes)


@dataclass(frozen=True)
class Schema:
    """The features of a model, in order."""

    columns: tuple[Column, ...]

    @classmethod
    def learn(cls, features: pd.DataFrame, volume: Floats) -> Self:
        """Record the levels and medians of the training rows."""
        columns = []
        for name, values in features.items():
            if values.dtype == "category":
                totals = np.bincount(values.cat.codes, volume)
                seen = np.flatnonzero(totals)
                shares = tuple((totals[seen] / totals.sum()).tolist())
                columns.append(Column(str(name), tuple(values.cat.categories[seen]), shares))
            else:
                median = float(values.median()) if values.notna().any() else 0.0
                columns.append(Column(str(name), None, (), median, bool(values.isna().any())))
        return cls(tuple(columns))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        columns = []
        for each in stored["columns"]:
            levels = None if each["levels"] is None else tuple(each["levels"])
            columns.append(Column(**each | {"levels": levels, "shares": tuple(each["shares"])}))
        return cls(tuple(columns))

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [column.name for column in self.columns]

    @property
    def categorical(self) -> list[int]:
        """The positions of the categorical features."""
        return [j for j, column in enumerate(self.columns) if column.levels is not None]

    def encode(self, table: pd.DataFrame) -> tuple[Floats, list[str]]:
        """A matrix of numbers and level codes, and a note on each kind of value not met before.

        A new level gets the code `UNSEEN`. A gap in a column that had none in training gets
        the median; other gaps stay NaN, for the model to treat as it learned to.
        """
        x = np.empty((len(table), len(self.columns)), order="F")
        notes = []
        for j, column in enumerate(self.columns):
            values = table[find_column(table, column.name, "a feature of the model")]
            if column.levels is not None:
                labels = as_labels(values)
                x[:, j] = pd.Index(column.levels).get_indexer(labels.categories)[labels.codes]
                new, what = x[:, j] == UNSEEN, "a level not met in training"
            else:
                x[:, j] = as_numbers(values)
                new, what = np.isnan(x[:, j]) & (not column.has_missing), "no value"
                x[new, j] = column.median
            if new.any():
                notes.append(
                    f"{new.sum():,} rows have {what} in {column.name!r} "
                    "and get that column's neutral value."
                )
        return x, notes
