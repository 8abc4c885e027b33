"""A model on the test rows, in the tables by which actuaries judge one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.models.metrics import METRICS, Actuals
from rsmtune.pricing.dislocation import price_changes
from rsmtune.pricing.segments import Segments, actual_expected, deciles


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
        by_size, by_segment = price_changes(actuals.volume, ours, theirs, cuts)
        tables["changes"] = by_size.assign(against=rivals[0])
        tables["dislocation"] = by_segment.assign(against=rivals[0])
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
