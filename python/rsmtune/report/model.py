"""Charts of the model, as actuaries judge one."""

from collections.abc import Mapping

import pandas as pd

from rsmtune.chart import Chart, marks
from rsmtune.models.families import Family
from rsmtune.pricing.segments import total_interval
from rsmtune.report.experiment import Named

NAMES = {
    "glm": "GLM",
    "baseline": "tariff in force",
    "frequency": "frequency alone",
    "null": "flat rate",
    "rating_tables": "rating tables",
    "unedited": "before the edits",
}
MOST_COLUMNS = 30


def _lines(table: pd.DataFrame, x: str, series: Mapping[str, str]) -> list[pd.DataFrame]:
    return [marks("line", table[x], table[column], name) for column, name in series.items()]


def model_charts(review: Mapping[str, pd.DataFrame], family: Family) -> Named:
    """The charts of the whole model, on the test rows, with their names."""
    lift, lorenz = review["lift"], review["lorenz"]
    shown = {
        name: NAMES.get(name, name)
        for name in ("model", "glm", "baseline", "frequency")
        if name in lift
    }
    rates = (lift["actual"], lift["model"], lift["std_error"] ** 2)
    low, high = total_interval(family, *(each.to_numpy() for each in rates))
    span = {"low": low, "high": high}
    layers = [
        *_lines(lift, "band", shown),
        marks("point", lift["band"], lift["actual"], "actual", **span),
    ]
    yield "lift", Chart.of(("Lift", "Tenth of the exposure, by the model's rate", "Rate"), layers)
    for rival, table in review["double_lift"].groupby("against", sort=False):
        name = NAMES[str(rival)]
        layers = _lines(table, "band", {"model": "model", "rival": name})
        layers.append(marks("point", table["band"], table["actual"], "actual"))
        labels = (f"Double lift against the {name}", f"Tenth, by the model over the {name}", "Rate")
        caption = "Where the two disagree, the better one follows the actual rates."
        yield f"double_lift:{rival}", Chart.of(labels, layers, caption=caption)
    gini = review["metrics"].set_index("of")["gini"]
    layers = _lines(
        lorenz, "exposure", {k: f"{name}, Gini {gini[k]:.3f}" for k, name in shown.items()}
    )
    layers.append(marks("line", [0.0, 1.0], [0.0, 1.0], "one flat rate"))
    labels = (
        "Lorenz curve",
        "Share of exposure, from the lowest annual rate",
        "Share of the target",
    )
    yield "lorenz", Chart.of(labels, layers)
    layers = [
        marks("point", lift["model"], lift["actual"], **span),
        marks("line", lift["model"], lift["model"]),
    ]
    caption = "Tenths of the exposure, with 95% intervals."
    yield (
        "calibration",
        Chart.of(("Calibration", "Predicted rate", "Actual rate"), layers, caption=caption),
    )
    table = review["importance"].head(MOST_COLUMNS)
    size, margin = table["importance"], 1.96 * table["std_error"]
    bars = marks("bar", table["column"], size, low=size - margin, high=size + margin)
    labels = ("Importance", "", "Rise in test deviance when shuffled")
    yield "importance", Chart.of(labels, [bars], kind="sideways", reference=0.0)
    if "changes" in review:
        table, name = review["changes"], NAMES[review["changes"]["against"][0]]
        labels = (f"Price changes from the {name}", "", "Share of exposure, %")
        yield (
            "dislocation",
            Chart.of(labels, [marks("bar", table["band"], 100 * table["share"])], kind="sideways"),
        )
        table = largest_departures(review)
        bars = marks("bar", table["column"] + ": " + table["band"], 100 * table["change"])
        labels = (f"Largest departures from the {name}", "", "Mean change in price, %")
        caption = "Segments with at least 1% of the exposure."
        yield (
            "departures",
            Chart.of(labels, [bars], caption=caption, kind="sideways", reference=0.0),
        )


def largest_departures(review: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The sizeable segments whose price moves most."""
    table = review["dislocation"].query("share >= 0.01")
    return table.sort_values("change", key=abs, ascending=False, kind="stable").head(12)
