"""Charts of the tariff: a row for each rating factor, and the tables of two columns."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from rsmtune.chart import Chart, marks
from rsmtune.pricing.segments import MOST_LEVELS
from rsmtune.pricing.tariff import Tariff
from rsmtune.report.experiment import Named
from rsmtune.report.model import MOST_COLUMNS

#: The places in a factor's row. Each shows the first of its kinds of chart that the factor has.
ROW = (("one_way",), ("relativities", "partial_dependence"), ("stability", "actual_expected"))
_MOST_HEAT_MAPS, _MOST_HEAT_LINES = 12, 40
# The tallest bar of exposure reaches this share of the highest rate.
_BAR_HEIGHT = 0.5
# What a row counts as where its exposure is not known.
_SOME_EXPOSURE = 1e-9


def size_chart(sizes: pd.DataFrame) -> Chart:
    """The curve of accuracy against cells."""
    cells, deviance = sizes["cells"], sizes["deviance"]
    labels = ("Accuracy against size", "Cells in the tariff", "Validation deviance")
    caption = "Choose a size with max_cells. The last point is the size without a bound."
    layers = [marks("line", cells, deviance), marks("point", cells, deviance)]
    return Chart.of(labels, layers, caption=caption)


def tariff_charts(
    tariff: Tariff, review: dict[str, pd.DataFrame], coordinates: Collection[str]
) -> Named:
    """The heat maps, and each column's charts, named ``kind:column``. A `review` may be empty."""
    rows = tariff.table
    measure = "addition" if "addition" in rows else "relativity"
    columns = rows.filter(regex=r"^column_\d+$").notna().sum(axis=1)
    one_way = (
        dict(list(rows[columns == 1].groupby("column_1", sort=False))) if columns.any() else {}
    )
    audits, features = [], list(one_way)
    if review:
        ratios = review["actual_expected"]
        audits = list(ratios.loc[ratios["role"] == "audit", "column"].unique())
        # By chance a rating factor may seem less important than a feature without any effect.
        ranked = review["importance"].sort_values("std_error", key=lambda e: e == 0, kind="stable")
        features = list(ranked["column"])
    for column in (*audits, *features[:MOST_COLUMNS]):
        if review:
            yield from _experience(review, column, is_audit=column in audits)
            yield from _dependence(review["partial_dependence"], column, measure)
        if column in one_way:
            yield from _relativities(one_way[column], measure)
    pairs = [own for _, own in rows[columns == 2].groupby("table", sort=False)]
    # A map comes first, and then the interactions that move prices most.
    pairs.sort(key=lambda own: (own["column_1"].iloc[0] not in coordinates, -_spread(own, measure)))
    for own in pairs[:_MOST_HEAT_MAPS]:
        yield from _heat_map(own, measure, is_map=own["column_1"].iloc[0] in coordinates)


def _neutral(measure: str) -> float:
    return 0.0 if measure == "addition" else 1.0


def _experience(review: dict[str, pd.DataFrame], column: str, *, is_audit: bool) -> Named:
    """What happened in each band of a column. Results of format 1 have only the first chart."""
    own = {
        name: review[name][review[name]["column"] == column]
        for name in ("actual_expected", "one_way", "stability")
        if name in review
    }
    ratios = own["actual_expected"]
    span = {"low": ratios["conf_low"], "high": ratios["conf_high"]}
    points = marks("point", ratios["band"], ratios["ratio"], **span)
    labels = ("Actual over expected" + " (audit)" * is_audit, column, "Ratio")
    yield f"actual_expected:{column}", Chart.of(labels, [points], reference=1.0)
    if (rates := own.get("one_way")) is not None:
        names = {"model": "fitted", "baseline": "in force"}
        layers = [marks("point", rates["band"], rates["actual"], "observed")]
        layers += [marks("line", rates["band"], rates[n], names[n]) for n in names if n in rates]
        highest = max(layer["y"].abs().max() for layer in layers)
        bars = _BAR_HEIGHT * highest * rates["exposure"] / rates["exposure"].max()
        layers.append(marks("backdrop", rates["band"], bars, "observed"))
        yield f"one_way:{column}", Chart.of(("Rates and exposure", column, "Rate"), layers)
    if (periods := own.get("stability")) is not None and len(periods):
        order = {band: place for place, band in enumerate(ratios["band"])}
        periods = periods[periods["band"].isin(list(order))]
        periods = periods.sort_values("band", key=lambda bands: bands.map(order), kind="stable")
        lines = marks("line", periods["band"], periods["ratio"], periods["period"])
        labels = ("Stability over time", column, "Actual over expected")
        yield f"stability:{column}", Chart.of(labels, [lines], reference=1.0)


def _dependence(dependence: pd.DataFrame, column: str, measure: str) -> Named:
    if (table := dependence[dependence["column"] == column]).empty:
        return
    effect = table["effect"] if measure == "addition" else np.exp(table["effect"])
    if table["value"].notna().all():
        layer = marks("line", table["value"], effect)
    else:
        layer = marks("point", table["level"], effect)
    labels = ("Partial dependence", column, measure.capitalize())
    yield f"partial_dependence:{column}", Chart.of(labels, [layer], reference=_neutral(measure))


def _relativities(rows: pd.DataFrame, measure: str) -> Named:
    # A row whose exposure is not known is shown.
    if (rows := rows[rows["exposure"] != 0].fillna({"exposure": 0})).empty:
        return
    column, has_bands = rows["column_1"].iloc[0], rows["from_1"].notna().any()
    if not has_bands:
        rows = rows.nlargest(MOST_LEVELS, "exposure").sort_index()
    span = {"low": rows["conf_low"], "high": rows["conf_high"]}
    layers = [marks("point", rows["band_1"], rows[measure], **span)]
    if has_bands:
        bands = rows.dropna(subset="from_1")
        layers.append(marks("line", bands["band_1"], bands[measure]))
    labels = ("Rating table", column, measure.capitalize())
    yield f"relativities:{column}", Chart.of(labels, layers, reference=_neutral(measure))


def _spread(rows: pd.DataFrame, measure: str) -> float:
    return float(rows["exposure"].fillna(0) @ (rows[measure] - _neutral(measure)) ** 2)


def _heat_map(rows: pd.DataFrame, measure: str, *, is_map: bool) -> Named:
    """A table of two columns. Where no policy is, it is left blank."""
    first, second = rows["column_1"].iloc[0], rows["column_2"].iloc[0]
    rows = rows.fillna({"exposure": _SOME_EXPOSURE})
    for band in ("band_1", "band_2"):
        exposure = rows.groupby(band)["exposure"].sum().nlargest(_MOST_HEAT_LINES)
        rows = rows[rows[band].isin(exposure.index[exposure > 0])]
    if rows.empty:
        return
    tiles = marks(
        "tile", rows["band_1"], rows["band_2"], z=rows[measure].where(rows["exposure"] > 0)
    )
    labels = ("Map" if is_map else "Interaction", first, second)
    more = {"kind": "heat", "z_label": measure.capitalize(), "reference": _neutral(measure)}
    yield "map" if is_map else f"heat_map:{first} x {second}", Chart.of(labels, [tiles], **more)
