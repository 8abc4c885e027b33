"""A model on the test rows, in the tables by which actuaries judge one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.models.metrics import METRICS, Actuals
from rsmtune.pricing.segments import Segments, actual_expected, deciles

_CHANGES = [-0.25, -0.1, -0.02, 0.02, 0.1, 0.25]


def review(
    actuals: Actuals, link_values: Mapping[str, Floats], cuts: list[Segments]
) -> dict[str, pd.DataFrame]:
    """Tables by name. The model's rival is the tariff in force where there is one, else the GLM."""
    rivals = [name for name in ("baseline", "glm") if name in link_values]
    metrics = [
        {"of": n} | {m: f(actuals, s) for m, f in METRICS.items()} for n, s in link_values.items()
    ]
    tables = {
        "metrics": pd.DataFrame(metrics),
        "lift": _lift(actuals, link_values, rivals),
        "double_lift": pd.concat(
            [_double_lift(actuals, link_values, r) for r in rivals], ignore_index=True
        ),
        "lorenz": _lorenz(actuals, {name: link_values[name] for name in ("model", *rivals)}),
        "actual_expected": actual_expected(actuals, link_values["model"], cuts),
    }
    ours, theirs = actuals.rate(link_values["model"]), actuals.rate(link_values[rivals[0]])
    if min(ours.min(), theirs.min()) > 0:
        moved = _dislocation(actuals, ours, theirs, cuts)
        tables |= {name: table.assign(against=rivals[0]) for name, table in moved.items()}
    return tables


def _rates(actuals: Actuals, cut: Segments, **totals: Floats) -> pd.DataFrame:
    table = cut.table(
        actuals.volume, **{name: actuals.weight * each for name, each in totals.items()}
    )
    table[list(totals)] = table[list(totals)].div(table["exposure"], axis=0)
    return table.drop(columns=["column", "role"]).reset_index(drop=True)


def _lift(actuals: Actuals, link_values: Mapping[str, Floats], rivals: list[str]) -> pd.DataFrame:
    """Rates in each tenth of the exposure, ranked by the model."""
    cut = deciles(actuals.rate(link_values["model"]), actuals.volume)
    expected = {name: actuals.expected(link_values[name]) for name in ("model", *rivals)}
    table = _rates(actuals, cut, actual=actuals.target, **expected)
    spread = cut.table(actuals.volume, variance=actuals.variance(link_values["model"]))["variance"]
    return table.assign(std_error=np.sqrt(spread.to_numpy()) / table["exposure"])


def _double_lift(actuals: Actuals, link_values: Mapping[str, Floats], rival: str) -> pd.DataFrame:
    """Rates in each tenth of the exposure, ranked by how far the model is above its rival."""
    ours, theirs = link_values["model"], link_values[rival]
    cut = deciles((ours - theirs).round(9), actuals.volume)
    rates = _rates(
        actuals,
        cut,
        actual=actuals.target,
        model=actuals.expected(ours),
        rival=actuals.expected(theirs),
    )
    return rates.assign(against=rival)


def _lorenz(actuals: Actuals, link_values: Mapping[str, Floats]) -> pd.DataFrame:
    shares = np.linspace(0, 1, 51)
    curves = {
        name: np.interp(shares, *actuals.lorenz(link_value))
        for name, link_value in link_values.items()
    }
    return pd.DataFrame({"exposure": shares} | curves)


def _dislocation(
    actuals: Actuals, ours: Floats, theirs: Floats, cuts: list[Segments]
) -> dict[str, pd.DataFrame]:
    """Who would pay how much more or less: by size of change, and by segment."""
    change, volume = ours / theirs - 1, actuals.volume
    edges = [f"{edge:+.0%}" for edge in _CHANGES]
    names = [f"below {edges[0]}", *map("{} to {}".format, edges, edges[1:]), f"above {edges[-1]}"]
    sizes = Segments("change", "", np.searchsorted(_CHANGES, change), names)
    totals = {"new": volume * ours, "old": volume * theirs}
    totals |= {"up_10": volume * (change > 0.1), "down_10": volume * (change < -0.1)}

    def table(cut: Segments) -> pd.DataFrame:
        sums = cut.table(volume, **totals)
        return sums.assign(
            share=sums["exposure"] / volume.sum(),
            change=sums["new"] / sums["old"] - 1,
            up_10=sums["up_10"] / sums["exposure"],
            down_10=sums["down_10"] / sums["exposure"],
        ).drop(columns=["new", "old"])

    return {
        "changes": table(sizes)[["band", "share", "change"]].reset_index(drop=True),
        "dislocation": pd.concat(map(table, cuts), ignore_index=True),
    }
