"""A model on later experience: actual against expected, and drift."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rsmtune.data.bands import band_of
from rsmtune.data.columns import Floats
from rsmtune.data.portfolio import Portfolio
from rsmtune.data.schema import UNSEEN, Schema
from rsmtune.models.fitted import Model
from rsmtune.models.metrics import METRICS, Actuals
from rsmtune.pricing.segments import Segments, actual_expected, commonest, segments


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How a model's prices met later experience.

    Attributes
    ----------
    overall
        One row: exposure, actual, expected, their ratio with its 95% interval, deviance and Gini.
    segments
        The same totals for each band of each audit column and feature.
    drift
        For each feature, the population stability index against the training rows, by exposure
        (under 0.1 is stable, over 0.25 a shift), and the rows beyond what training covered.
    """

    overall: pd.DataFrame
    segments: pd.DataFrame
    drift: pd.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        total, table = self.overall.iloc[0], self.segments
        # Among many segments, one in twenty misses its own interval by chance.
        nearer_end = table["conf_low"].where(table["ratio"] > 1, table["conf_high"])
        clear = (table["ratio"] - 1).abs() > 1.5 * (nearer_end - table["ratio"]).abs()
        shown = table[clear | (table["role"] == "audit")].head(20)
        drifted = self.drift[self.drift["psi"] > 0.1]
        return "\n".join(
            [
                f"Actual over expected: {total['ratio']:.3f} ({total['conf_low']:.3f} to "
                f"{total['conf_high']:.3f}); deviance {total['deviance']:.6g}.",
                *(f"  {row.column} {row.band}: {row.ratio:.3f}" for row in shown.itertuples()),
                "Drift, as population stability:" if len(drifted) else "No column has drifted.",
                *(f"  {row.column}: {row.psi:.2f}" for row in drifted.itertuples()),
                *self.notes,
            ]
        )


def priced(model: Model, table: pd.DataFrame, rows: Portfolio) -> tuple[Floats, Actuals, Floats]:
    """Encode a table's checked `rows`. Returns their actuals too, and what adds to link values."""
    model.check_exposure_unit(rows.exposure)
    x, given = model.encode(table, reads_unused=True)
    actuals = Actuals.of(model.family, replace(rows, offset=None))
    return x[rows.rows], actuals, given[rows.rows] + np.log(model.loading)


def evaluate(model: Model, table: pd.DataFrame, rows: Portfolio, notes: list[str]) -> Evaluation:
    """Compare the prices of a table's checked `rows` with their real, uncapped targets."""
    with warnings.catch_warnings(action="ignore"):  # The table of drift counts the same rows.
        x, actuals, given = priced(model, table, rows)
    link_value = model.predict_link(x) + given
    whole = Segments("", "", np.zeros(len(x), dtype=np.int64), ["all"])
    overall = actual_expected(actuals, link_value, [whole]).drop(columns=["column", "role", "band"])
    overall = overall.assign(
        **{name: METRICS[name](actuals, link_value) for name in ("deviance", "gini")}
    )
    drift = _drift(model.schema, x, actuals.volume)
    present = set(map(str.casefold, table.columns))
    hidden = [*model.held, *(name for name in model.unused if name.casefold() not in present)]
    cuts = [cut for cut in segments(model.schema, x, rows.audit) if cut.column not in hidden]
    fitted = ~drift["column"].isin(hidden)
    return Evaluation(overall, actual_expected(actuals, link_value, cuts), drift[fitted], notes)


def _drift(schema: Schema, x: Floats, volume: Floats) -> pd.DataFrame:
    outside, results = schema.outside(x), []
    for column, values in zip(schema.columns, x.T, strict=True):
        then = np.array(column.shares)
        if column.levels is None:
            now = np.bincount(band_of(values, column.starts), volume, len(then)) / volume.sum()
        else:
            now = np.bincount(values.astype(int) + 1, volume, len(then) + 1)[1:] / volume.sum()
            now, then = (np.r_[(s := each[commonest(column)]), 1 - s.sum()] for each in (now, then))
        now, then = now.clip(min=1e-4), then.clip(min=1e-4)
        beyond = outside.get(column.name, (values == UNSEEN).sum())
        results.append((column.name, (now - then) @ np.log(now / then), beyond))
    return pd.DataFrame(results, columns=["column", "psi", "beyond_training"])
