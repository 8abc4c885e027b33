"""Rows cut into the few segments of a column that a table or a chart can show."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from rsmtune.data.bands import band_names, band_of
from rsmtune.data.columns import OTHER, Floats, Ints
from rsmtune.data.schema import Column, Schema
from rsmtune.models.families import Family
from rsmtune.models.fitted import Model
from rsmtune.models.metrics import Actuals

MOST_LEVELS = 24


@dataclass(frozen=True)
class Segments:
    """Each row's segment of one column, whose role is ``feature`` or ``audit``."""

    column: str
    role: str
    codes: Ints
    names: list[str]

    def table(self, exposure: Floats, **values: Floats) -> pd.DataFrame:
        """The totals of these values in each segment that has exposure."""
        totals = {
            name: np.bincount(self.codes, each, len(self.names))
            for name, each in ({"exposure": exposure} | values).items()
        }
        table = pd.DataFrame(
            {"column": self.column, "role": self.role, "band": self.names} | totals
        )
        return table[table["exposure"] > 0]


def commonest(column: Column) -> Ints:
    """The codes of the levels that are shown by name."""
    return column.in_reading_order(np.argsort(column.shares, kind="stable")[-MOST_LEVELS:])


def _cut(schema: Schema, x: Floats, role: str) -> Iterator[Segments]:
    for column, values in zip(schema.columns, x.T, strict=True):
        if column.levels is None:
            starts = column.starts
            yield Segments(column.name, role, band_of(values, starts), band_names(starts))
        else:
            shown = commonest(column)
            # The last place also serves new levels, whose code is -1.
            places = np.full(len(column.levels) + 1, len(shown))
            places[shown] = np.arange(len(shown))
            names = [*(column.levels[code] for code in shown), OTHER]
            yield Segments(column.name, role, places[values.astype(int)], names)


def segments(schema: Schema, x: Floats, audit: pd.DataFrame | None) -> list[Segments]:
    """The segments of the audit columns, and of each feature."""
    if audit is None:
        return list(_cut(schema, x, "feature"))
    own = Schema.learn(audit, np.ones(len(audit)))
    return [*_cut(own, own.encode(audit)[0], "audit"), *_cut(schema, x, "feature")]


def hidden_columns(model: Model, table: pd.DataFrame) -> list[str]:
    """The features that a later table is not read for: held ones, and unused ones that it lacks."""
    present = set(map(str.casefold, table.columns))
    return [*model.held, *(name for name in model.unused if name.casefold() not in present)]


def priced_segments(
    model: Model, table: pd.DataFrame, x: Floats, audit: pd.DataFrame | None
) -> list[Segments]:
    """The segments of a later table's encoded rows."""
    hidden = hidden_columns(model, table)
    return [cut for cut in segments(model.schema, x, audit) if cut.column not in hidden]


def deciles(key: Floats, volume: Floats) -> Segments:
    """Tenths of the exposure by a key. Rows that tie stay together."""
    place = np.unique(key, return_inverse=True)[1]
    mass = np.bincount(place, volume)
    tenth = (10 * (mass.cumsum() - mass / 2) / mass.sum()).astype(int).clip(0, 9)
    return Segments("decile", "", tenth[place], [str(i) for i in range(1, 11)])


def actual_expected(
    actuals: Actuals,
    link_value: Floats,
    cuts: list[Segments],
    *,
    variance: Floats | None = None,
    level: float = 0.95,
    widening: float = 1.0,
) -> pd.DataFrame:
    """Actual over expected in each segment, with an interval that takes rows as independent.

    Each row's `variance` is by default what the rows show. `widening` multiplies it.
    """
    variance = actuals.variance(link_value) if variance is None else variance
    actual, expected = (
        actuals.weight * actuals.target,
        actuals.weight * actuals.expected(link_value),
    )
    values = {"actual": actual, "expected": expected, "variance": widening * variance}
    values |= {"actual^2": actual**2, "product": actual * expected, "expected^2": expected**2}
    table = pd.concat([each.table(actuals.volume, **values) for each in cuts], ignore_index=True)
    ratio = table["actual"] / table["expected"]
    scatter = (
        table.pop("actual^2")
        - 2 * ratio * table.pop("product")
        + ratio**2 * table.pop("expected^2")
    )
    totals = (table["actual"], table["expected"], table.pop("variance"), widening * scatter.clip(0))
    low, high = total_interval(actuals.family, *(each.to_numpy() for each in totals), level=level)
    ends = np.array([low, high]) / table["expected"].to_numpy()
    return table.assign(ratio=ratio, conf_low=ends.min(axis=0), conf_high=ends.max(axis=0))


def total_interval(
    family: Family,
    actual: Floats,
    expected: Floats,
    variance: Floats,
    scatter: Floats | float = 0.0,
    *,
    level: float = 0.95,
) -> tuple[Floats, Floats]:
    """The limits of the mean behind each actual total, right also on a few claims.

    `variance` is the total's under the model, and `scatter` the rows' own sum of squares. For
    claim counts these are Garwood's exact Poisson limits. Amounts are counted in units of a
    typical claim, or of the claims that were seen where those are larger (Fay and Feuer).
    """
    tail = (1 - level) / 2
    if family.link.is_additive:
        margin = special.ndtri(1 - tail) * np.sqrt(np.maximum(variance, scatter))
        return actual - margin, actual + margin
    with np.errstate(all="ignore"):
        if family.exposure_is_claim_count:
            # A sum of claims whose number is known has a Gamma distribution.
            shape = np.fmin(expected**2 / variance, actual**2 / scatter).clip(max=1e12)
            high, low = (actual * shape / special.gammaincinv(shape, p) for p in (tail, 1 - tail))
            return low, high
        unit = np.maximum(variance / expected, np.where(actual > 0, scatter / actual, 0))
        claims = (actual / unit).clip(max=1e12)
        low = np.where(actual > 0, unit * special.gammaincinv(claims, tail), 0)
        high = unit * special.gammaincinv(claims + 1, 1 - tail)
    return np.where(unit > 0, low, actual), np.where(unit > 0, high, actual)
