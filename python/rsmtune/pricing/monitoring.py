"""A model on later experience: actual against expected, and drift."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from rsmtune.data.bands import band_of
from rsmtune.data.columns import Floats
from rsmtune.data.schema import UNSEEN, Schema
from rsmtune.models.fitted import Model
from rsmtune.models.metrics import METRICS, Actuals
from rsmtune.pricing.experience import Experience
from rsmtune.pricing.segments import (
    Segments,
    actual_expected,
    commonest,
    hidden_columns,
    priced_segments,
)

# With nothing changed, the chance that any total is flagged; and that any column has drifted.
_FALSE_ALARMS, _FALSE_DRIFTS = 0.05, 0.01
_SHIFTED_PSI = 0.1
_SEGMENTS_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How a model's prices met later experience.

    Attributes
    ----------
    overall
        One row: `exposure`, `claims`, `actual`, `expected`, their `ratio` with its 95% interval,
        whether it is `flagged`, `deviance` and `gini`. For a model with a cap, the same totals
        follow for the ``capped_`` cost, which alone is flagged, and for the ``excess_``.
    segments
        The same totals for each band of each audit column and feature.
    drift
        For each feature, the population stability index against the training rows, by exposure
        (under 0.1 is stable, over 0.25 a shift); whether it has `drifted` by more than chance;
        and the rows beyond what training covered.
    """

    overall: pd.DataFrame
    segments: pd.DataFrame
    drift: pd.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        total, table = self.overall.iloc[0], self.segments
        judged = "capped_" if "capped_ratio" in total else ""
        lines = [f"Actual over expected: {_ratio(total, '')}; deviance {total['deviance']:.6g}."]
        if judged:
            lines += [
                f"  With each claim capped: {_ratio(total, judged)}.",
                f"  Beyond the cap: {total['excess_actual']:,.0f} in {total['excess_claims']:,.0f} "
                f"claims, against {total['excess_expected']:,.0f} expected.",
            ]
        if total["flagged"]:
            lines.append("The total is further from its price than chance explains.")
        headings = {
            f"Segments further off than chance explains{', capped' * bool(judged)}:": table[
                table["flagged"]
            ],
            "By the audit columns:": table[table["role"] == "audit"],
        }
        if not table["flagged"].any():
            lines.append(f"None of {len(table):,} segments is further off than chance explains.")
        for heading, rows in headings.items():
            lines += [heading] * bool(len(rows))
            shown = rows.head(_SEGMENTS_SHOWN).iterrows()
            lines += [f"  {row['column']} {row['band']}: {_ratio(row, judged)}" for _, row in shown]
        drifted = self.drift[self.drift["drifted"]]
        lines.append(
            "Drift, as population stability:" if len(drifted) else "No column has drifted."
        )
        lines += [f"  {row.column}: {row.psi:.2f}" for row in drifted.itertuples()]
        return "\n".join([*lines, *self.notes])


def _ratio(totals: pd.Series, prefix: str) -> str:
    ratio, low, high = (totals[prefix + name] for name in ("ratio", "conf_low", "conf_high"))
    claims = "" if pd.isna(totals["claims"]) else f" on {totals['claims']:,.0f} claims"
    return f"{ratio:.3f} ({low:.3f} to {high:.3f}){claims}"


def priced(model: Model, experience: Experience) -> tuple[Floats, Actuals, Floats]:
    """Encode the checked rows. Returns their actuals too, and what adds to link values."""
    rows = experience.rows
    model.check_exposure_unit(rows.exposure)
    x, given = model.encode(experience.table, reads_unused=True)
    actuals = Actuals.of(model.family, replace(rows, offset=None))
    return x[rows.rows], actuals, given[rows.rows] + np.log(model.loading * model.trend)


def evaluate(model: Model, experience: Experience, rates: Floats | None = None) -> Evaluation:
    """Compare the prices of some rows, less any expenses, with their targets.

    `rates` are the annual prices of the table's rows, where they are not the model's own.
    """
    with warnings.catch_warnings(action="ignore"):  # The table of drift counts the same rows.
        x, actuals, given = priced(model, experience)
    if rates is None:
        link_value = model.predict_link(x) + given
    else:
        link_value = model.family.to_link(rates[experience.rows.rows] / model.expenses)
    whole = Segments("", "", np.zeros(len(x), dtype=np.int64), ["all"])
    cuts = priced_segments(model, experience.table, x, experience.rows.audit)
    totals = _totals(model, experience, actuals, link_value, [whole, *cuts])
    overall = totals[:1].drop(columns=["column", "role", "band"])
    overall = overall.assign(
        **{name: METRICS[name](actuals, link_value) for name in ("deviance", "gini")}
    )
    drift = _drift(model.schema, x, actuals.volume)
    drift = drift[~drift["column"].isin(hidden_columns(model, experience.table))]
    notes = list(experience.notes)
    if model.expenses != 1:
        notes.append(
            f"Expected costs leave out the stated factor of {model.expenses:g} for expenses."
        )
    return Evaluation(overall, totals[1:].reset_index(drop=True), drift, notes)


def _totals(
    model: Model, experience: Experience, actuals: Actuals, link_value: Floats, cuts: list[Segments]
) -> pd.DataFrame:
    """Actual against expected in each segment, with the capped cost and the excess apart."""
    rows = experience.rows

    def sums(**values: Floats) -> pd.DataFrame:
        tables = [cut.table(actuals.volume, **values) for cut in cuts]
        return pd.concat(tables, ignore_index=True)[list(values)]

    if model.cap is None:
        judged, judged_values = actuals, link_value
        totals = actual_expected(actuals, link_value, cuts)
    else:
        capped_cost, large_claims = (
            experience.capped_cost(model.cap),
            experience.claims_over(model.cap),
        )
        # Like the loading, the excess is net of any negative claims.
        excess = rows.target - capped_cost
        judged = Actuals.of(model.family, replace(rows, target=capped_cost, offset=None))
        judged_values = link_value - np.log(model.loading)
        capped = actual_expected(judged, judged_values, cuts)
        # A year may have none of the large claims that the loading is for, so their variance
        # comes from the fitted rows.
        expected_excess = actuals.weight * (
            actuals.expected(link_value) - judged.expected(judged_values)
        )
        claim_size = (model.excess_size or model.cap) + 2 * model.cap
        variance = (
            judged.variance(judged_values) + expected_excess.clip(0) * actuals.weight * claim_size
        )
        totals = actual_expected(actuals, link_value, cuts, variance=variance)
        totals = totals.join(capped.iloc[:, 4:].add_prefix("capped_"))
        totals = totals.join(
            sums(excess_claims=large_claims, excess_actual=actuals.weight * excess)
        )
        totals["excess_expected"] = totals["expected"] - totals["capped_expected"]
    totals.insert(4, "claims", sums(claims=model.family.claim_counts(rows))["claims"])
    # The prices hold the chance of the fitted rows, as these totals hold that of their own.
    widening = 1 + actuals.volume.sum() / (model.fitted_volume or actuals.volume.sum())
    level = 1 - _FALSE_ALARMS / len(totals)
    limits = actual_expected(judged, judged_values, cuts, level=level, widening=widening)
    return totals.assign(flagged=(limits["conf_low"] > 1) | (limits["conf_high"] < 1))


def _drift(schema: Schema, x: Floats, volume: Floats) -> pd.DataFrame:
    outside, results = schema.outside(x), []
    rows = volume.sum() ** 2 / (volume @ volume)
    for column, values in zip(schema.columns, x.T, strict=True):
        then = np.array(column.shares)
        if column.levels is None:
            now = np.bincount(band_of(values, column.starts), volume, len(then)) / volume.sum()
        else:
            now = np.bincount(values.astype(int) + 1, volume, len(then) + 1)[1:] / volume.sum()
            now, then = (np.r_[(s := each[commonest(column)]), 1 - s.sum()] for each in (now, then))
        now, then = now.clip(min=1e-4), then.clip(min=1e-4)
        psi = (now - then) @ np.log(now / then)
        # Between two samples of this size, half the rows times the index is a chi-square.
        by_chance = 2 * special.chdtri(len(then) - 1, _FALSE_DRIFTS / x.shape[1]) / rows
        beyond = outside.get(column.name, (values == UNSEEN).sum())
        results.append((column.name, psi, bool(psi > max(_SHIFTED_PSI, by_chance)), beyond))
    table = pd.DataFrame(results, columns=["column", "psi", "drifted", "beyond_training"])
    return table.astype({"drifted": bool})
