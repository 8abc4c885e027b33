"""A model on the test rows, in the tables by which actuaries judge one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.models.metrics import METRICS, Actuals
from rsmtune.pricing.dislocation import price_changes
from rsmtune.pricing.segments import Segments, actual_expected, deciles

_MOST_PERIODS = 8


def review(
    actuals: Actuals, link_values: Mapping[str, Floats], cuts: list[Segments]
) -> dict[str, pd.DataFrame]:
    """Tables by name.

    The model's rival is the tariff in force where there is one, and else the GLM. That of a
    product is its frequency times one flat cost.
    """
    rivals = [name for name in ("baseline", "glm", "frequency") if name in link_values]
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
        "one_way": _one_way(actuals, link_values, cuts),
        "actual_expected": actual_expected(actuals, link_values["model"], cuts),
    }
    exact, tabled = (actuals.rate(link_values[name]) for name in ("model", "rating_tables"))
    if exact.min() > 0:
        apart = np.abs(tabled / exact - 1)
        sizes = {"median": np.median(apart), "over_10": np.mean(apart > 0.1), "most": apart.max()}
        tables["tables_apart"] = pd.DataFrame([sizes])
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


def _one_way(
    actuals: Actuals, link_values: Mapping[str, Floats], cuts: list[Segments]
) -> pd.DataFrame:
    """In each segment, the observed rate, the model's, and that of any tariff in force."""
    names = [name for name in ("model", "baseline") if name in link_values]
    totals = {"actual": actuals.target} | {n: actuals.expected(link_values[n]) for n in names}
    tables = [_rates(actuals, cut, **totals).assign(column=cut.column) for cut in cuts]
    return pd.concat(tables, ignore_index=True)[["column", "band", "exposure", *totals]]


def stability(
    actuals: Actuals, link_value: Floats, cuts: list[Segments], time: Floats
) -> pd.DataFrame:
    """Actual over expected in each segment and period, over that of the period's total."""
    moments, places = np.unique(time, return_inverse=True)
    names = [f"{moment:g}" for moment in moments]
    if len(moments) > _MOST_PERIODS or np.abs(moments).max() > 9999:
        places = deciles(time, actuals.volume).codes * 3 // 10
        names = ["first third", "second third", "last third"]
    actual = actuals.weight * actuals.target
    expected = actuals.weight * actuals.expected(link_value)
    tables = []
    for place, name in enumerate(names):
        is_in = places == place
        if not (actual[is_in].sum() and expected[is_in].sum()):
            continue
        level = actual[is_in].sum() / expected[is_in].sum()
        totals = {"actual": actual * is_in, "expected": level * expected * is_in}
        tables += [cut.table(actuals.volume * is_in, **totals).assign(period=name) for cut in cuts]
    table = pd.concat(tables, ignore_index=True)
    return table.assign(ratio=table["actual"] / table["expected"]).drop(columns="role")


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
