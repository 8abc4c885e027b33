"""How encoded rows enter the network: scaled numbers, and codes that look up embeddings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rsmtune.data.bands import knots_among
from rsmtune.data.columns import Floats, Ints
from rsmtune.models.training import Training

Singles = NDArray[np.float32]
Codes = NDArray[np.int32]
_TAIL = 0.0005  # the share of rows at each end that is capped before scaling


@dataclass(frozen=True)
class Scaled:
    """A column mapped from ``[low, high]`` to ``[-reach, reach]``."""

    column: int
    low: float
    high: float
    median: float = 0.0
    log: bool = False
    reach: float = 1.0
    flags_missing: bool = False

    def apply(self, x: Floats) -> Floats:
        """The scaled column."""
        values = x[:, self.column]
        if self.flags_missing:
            return np.isnan(values) - 0.5
        values = np.where(np.isnan(values), self.median, values).clip(self.low, self.high)
        values, span = values - self.low, self.high - self.low
        if self.log:
            unit = self.low if self.low > 0 else self.median - self.low or span / 100
            values, span = np.log1p(values / unit), np.log1p(span / unit)
        return self.reach * (2 * values / span - 1) if span else np.zeros(len(x))


@dataclass(frozen=True)
class Embedded:
    """A column that looks up a vector: by its level or, given `edges`, by its bin."""

    column: int
    size: int
    edges: list[float] | None = None
    median: float = 0.0

    def apply(self, x: Floats) -> NDArray[np.int64]:
        """Each row's place in this column's table."""
        return self.places_of(x[:, self.column])

    def places_of(self, values: Floats) -> NDArray[np.int64]:
        """The place of each of this column's values."""
        if self.edges is None:
            return values.astype(np.int64)
        values = np.where(np.isnan(values), self.median, values)
        return np.searchsorted(self.edges, values, side="right")


@dataclass(frozen=True)
class Binnable:
    """A numeric column's distinct values and their counts, and each row's place among them."""

    column: int
    median: float
    distinct: Floats
    counts: Ints
    places: NDArray[np.integer]

    @classmethod
    def all_of(cls, training: Training) -> list[Self]:
        """The columns that can be embedded by bin."""
        found = []
        for j, column in enumerate(training.schema.columns):
            if column.levels is None and column.name not in training.monotone:
                values = np.where(np.isnan(training.x[:, j]), column.median, training.x[:, j])
                places, distinct = pd.factorize(values, sort=True)
                compact = places.astype(np.min_scalar_type(len(distinct)))
                found.append(cls(j, column.median, distinct, np.bincount(places), compact))
        return found

    def embedded(self, bins: int) -> Embedded | None:
        """The column in up to this many bins, if that gives more than two."""
        edges = knots_among(self.distinct, self.counts, bins - 1)[1:]
        # The table's size scales the bins' steps. Rounded up, it is the same for nearby counts.
        size = max(32, 1 << (bins - 1).bit_length())
        return Embedded(self.column, size, edges.tolist(), self.median) if len(edges) > 1 else None


def _skewness(values: Floats) -> float:
    centred = (values - values.mean()) / np.ptp(values)
    squares = centred * centred
    return float(np.mean(squares * centred) / squares.mean() ** 1.5)


@dataclass(frozen=True)
class Inputs:
    """The network's inputs. Binned columns come last among the embedded ones."""

    scaled: list[Scaled]
    embedded: list[Embedded]

    @classmethod
    def learn(cls, training: Training) -> Self:
        """Scale numbers, centre two-level columns, and embed the others.

        A monotone column enters as zeros, so that only the base shapes its effect.
        """
        x, scaled, levels = training.x, [], []
        for j, column in enumerate(training.schema.columns):
            if column.name in training.monotone:
                scaled.append(Scaled(j, 0.0, 0.0))
            elif column.levels is not None and len(column.levels) > 2:
                levels.append(Embedded(j, len(column.levels)))
            elif column.levels is not None:
                scaled.append(Scaled(j, 0.0, len(column.levels) - 1.0, reach=0.5))
            else:
                values = np.where(np.isnan(x[:, j]), column.median, x[:, j])
                low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
                if low == high:
                    low, high = values.min(), values.max()
                skewed = low < high and _skewness(values.clip(low, high)) > 2
                scaled.append(Scaled(j, float(low), float(high), column.median, bool(skewed)))
                if column.has_missing:
                    scaled.append(Scaled(j, 0.0, 1.0, flags_missing=True))
        return cls(scaled, levels)

    def to_stored(self) -> dict[str, Any]:
        """The inputs as the stored formats hold them."""
        scaled = [
            {
                "column": each.column,
                "low": each.low,
                "high": each.high,
                "median": each.median,
                "log": each.log,
                "reach": each.reach,
                "flags_missing": each.flags_missing,
            }
            for each in self.scaled
        ]
        embedded = [
            {"column": each.column, "size": each.size, "edges": each.edges, "median": each.median}
            for each in self.embedded
        ]
        return {"scaled": scaled, "embedded": embedded}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_stored`."""
        scaled = [
            Scaled(
                s["column"],
                s["low"],
                s["high"],
                s["median"],
                s["log"],
                s["reach"],
                s["flags_missing"],
            )
            for s in stored["scaled"]
        ]
        embedded = [
            Embedded(e["column"], e["size"], e["edges"], e["median"]) for e in stored["embedded"]
        ]
        return cls(scaled, embedded)

    @property
    def starts(self) -> NDArray[np.int64]:
        """Where each embedded column's rows begin in the joint table, and where it ends."""
        return np.cumsum([0, *(each.size for each in self.embedded)])

    def apply(self, x: Floats, order: Ints | None = None) -> tuple[Singles, Codes]:
        """Numbers and joint-table codes of the rows in `order`, laid out as inputs by rows."""
        rows, count = (slice(None), len(x)) if order is None else (order, len(order))
        numbers = np.empty((len(self.scaled), count), dtype=np.float32)
        for i, scaled in enumerate(self.scaled):
            numbers[i] = scaled.apply(x)[rows]
        codes = np.empty((len(self.embedded), count), dtype=np.int32)
        for i, embedded in enumerate(self.embedded):
            codes[i] = embedded.apply(x)[rows] + self.starts[i]
        return numbers, codes
