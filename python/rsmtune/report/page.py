"""The report: one HTML page that needs nothing else."""

import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.chart import Chart
from rsmtune.findings import FactorialFindings, Findings, SearchFindings
from rsmtune.io.writing import refuse_replacing, replacing
from rsmtune.pricing.tariff import Tariff
from rsmtune.report import summaries
from rsmtune.report.experiment import experiment_charts, main_surface
from rsmtune.report.model import NAMES, largest_departures, model_charts
from rsmtune.report.tariff import ROW, size_chart, tariff_charts

_BY_COLUMN = [kind for place in ROW for kind in place]
_OF_THE_TARIFF = ("sizes", "map", "heat_map")


def all_charts(result: Findings) -> dict[str, Chart]:
    """Every chart of a result."""
    charts = dict(experiment_charts(result))
    if isinstance(result, SearchFindings) and result.review:
        assert result.tariff is not None
        charts |= dict(model_charts(result.review, result.tariff.model.family))
        if result.sizes is not None:
            charts["sizes"] = size_chart(result.sizes)
        coordinates = result.study["roles"].get("coordinates") or ()
        charts |= dict(tariff_charts(result.tariff, result.review, coordinates))
    return charts


@cache
def template(name: str) -> Any:
    """One of this package's page templates."""
    import jinja2

    loader = jinja2.PackageLoader("rsmtune.report", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["cell"] = lambda value: (
        "" if pd.api.types.is_scalar(value) and pd.isna(value) else summaries.number(value, 6)
    )
    return pages.get_template(name)


def _opening(result: Findings) -> dict[str, Any]:
    """The verdict, the chosen settings and the test rows."""
    best = result.best
    settings = pd.DataFrame(
        {"factor": list(best), "chosen": pd.Series(list(best.values()), dtype=object)}
    )
    if isinstance(result, FactorialFindings):
        test = pd.DataFrame(result.test.items(), columns=["statistic", "on the test rows"])
        heading = [f"Factorial cross-validation of {result.metric}."]
        return {
            "headlines": heading,
            "settings": settings,
            "test": test,
            "lines": summaries.factorial_lines(result),
        }
    assert isinstance(result, SearchFindings)
    region = result.region.set_index("factor")
    settings["default"] = pd.Series([result.default.get(name) for name in best], dtype=object)
    settings["as good"] = [
        ""
        if name not in region.index
        else region.at[name, "levels"]
        or " to ".join(map(summaries.number, region.loc[name, ["low", "high"]]))
        for name in best
    ]
    if len(rises := result.sensitivity.set_index("factor")):
        matters = rises["matters"].map({True: "yes", False: "not shown"})
        settings["matters"] = settings["factor"].map(matters)
    gains = summaries.known_gains(result.comparisons)
    lines = summaries.pricing_lines(result) if result.test else []
    if result.ensemble is not None:
        lines.insert(0, summaries.members_line(result))
    if "confirmation" in gains:
        lines.append(f"Gain over the default on fresh seeds: {gains['confirmation']}.")
    return {
        "headlines": summaries.headlines(result),
        "settings": settings,
        "edits": result.edits,
        "test": deviance_table(result.test, gains),
        "lines": lines,
    }


def deviance_table(deviances: Mapping[str, float | None], gains: Mapping[str, str]) -> pd.DataFrame:
    """The test deviance of the model and of each rival, beside the gain over that rival."""
    rows = [(NAMES.get(name, name), loss, gains.get(name)) for name, loss in deviances.items()]
    return pd.DataFrame(rows, columns=["", "test deviance", "the model's gain (95% interval)"])


def write_page(path: str | Path, render: Callable[[], str], *, overwrite: bool) -> None:
    """Write a report. A file that is no earlier one is replaced only with `overwrite`."""
    path = Path(path).expanduser()
    refuse_replacing(path, "a report", _is_report, overwrite=overwrite)
    page = render()
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.search(rb"<title>(Tuning|Tariff) report", file.read(1000)))


def notebook_summary(result: Findings, charts: Mapping[str, Chart]) -> str:
    """The page's opening and two charts, for Jupyter."""
    names = ("sensitivity" if "sensitivity" in charts else "effects", "lift")
    shown = [charts[name]._repr_svg_() for name in names if name in charts]
    opening = template("opening.html").render(
        _opening(result), notes=result.notes, with_settings=True
    )
    return "".join([opening, *shown])


def _factor_rows(charts: Mapping[str, Chart]) -> dict[str, list[str | None]]:
    """By column, the name of the chart in each place of its row."""
    parts = (name.partition(":") for name in charts)
    columns = dict.fromkeys(column for kind, _, column in parts if kind in _BY_COLUMN)
    return {
        column: [
            next((name for kind in place if (name := f"{kind}:{column}") in charts), None)
            for place in ROW
        ]
        for column in columns
    }


def tariff_parts(tariff: Tariff, charts: Mapping[str, Chart]) -> dict[str, Any]:
    """What the page says of a tariff, and where each chart of it or of its model goes."""
    rows, kinds = _factor_rows(charts), {name: name.partition(":")[0] for name in charts}
    of_tariff = [name for name, kind in kinds.items() if kind in _OF_THE_TARIFF]
    of_model = [n for n, kind in kinds.items() if kind not in (*_OF_THE_TARIFF, *_BY_COLUMN)]
    unused = [rows.pop(column)[0] for column in _unused(tariff, rows, charts)]
    of_unused = [name for name in unused if name]
    in_rows = [name for names in rows.values() for name in names if name]
    return {
        "tariff": tariff,
        "tables_in_brief": _tables_in_brief(tariff),
        "rows": rows,
        "has_experience": "actual_expected" in kinds.values(),
        "of_tariff": of_tariff,
        "of_model": of_model,
        "of_unused": of_unused,
        "shown": [*in_rows, *of_tariff, *of_model, *of_unused],
    }


def _unused(tariff: Tariff, columns: Collection[str], charts: Mapping[str, Chart]) -> list[str]:
    """Those of some columns that are in no rating table, and have no effect in the model."""
    names, flat = tariff.model.schema.names, []
    used = {names[axis.column] for table in tariff.tables.tables for axis in table.axes}
    for column in columns:
        dependence = charts.get(f"partial_dependence:{column}")
        if column not in used and dependence and np.ptp(dependence.data["y"]) == 0:
            flat.append(column)
    return flat


def drawn_charts(
    charts: Mapping[str, Chart], names: Sequence[str], deadline: float = inf
) -> dict[str, tuple[str, str]]:
    """The SVG and the caption of each named chart that can be drawn by the `deadline`."""
    return {
        name: (charts[name]._repr_svg_(), charts[name].caption)
        for name in names
        if time.monotonic() < deadline
    }


def _tables_in_brief(tariff: Tariff) -> pd.DataFrame:
    cells = tariff.cells
    values = cells.groupby("table", sort=False)["addition" if "addition" in cells else "relativity"]
    return values.agg(cells="size", lowest="min", highest="max").round(4).reset_index()


def render_page(
    result: Findings, charts: Mapping[str, Chart], study_file: str, deadline: float
) -> str:
    """The whole page. Charts that are not drawn by `deadline` are counted and left out."""
    search = result if isinstance(result, SearchFindings) else None
    experiment = [name for name, _ in experiment_charts(result)]
    others = {name: chart for name, chart in charts.items() if name not in experiment}
    parts = tariff_parts(search.tariff, others) if search and search.tariff else {}
    shown = [*parts.get("shown", ()), *experiment]
    drawn = drawn_charts(charts, shown, deadline)
    review, surface, study = search and search.review, main_surface(result), result.study
    facts = {"data (SHA-256)": study.get("data"), "splits (SHA-256)": study.get("splits")}
    facts |= {"seed": study["seed"], **result.versions}
    target = study.get("roles", {}).get("target")
    if surface:
        shape = surface.canonical()
        axes = {"eigenvalue": shape.eigenvalues, **dict(shape.eigenvectors.iterrows())}
        point = shape.stationary_point.map("{:.3g}".format)
    return template("page.html").render(
        _opening(result),
        result=result,
        leaderboard=search and search.leaderboard,
        decision=result.decision if isinstance(result, FactorialFindings) else None,
        notes=result.notes,
        title=f"Tuning report: {target}" if target else "Tuning report",
        parts=parts,
        experiment=experiment,
        drawn=drawn,
        undrawn=len(shown) - len(drawn),
        surface=surface
        and {"shape": shape, "axes": pd.DataFrame(axes), "point": point, "fit": surface},
        metrics=review["metrics"].replace({"of": NAMES}).dropna(axis=1, how="all")
        if review
        else None,
        departures=largest_departures(review) if review and "dislocation" in review else None,
        facts=pd.DataFrame([(k, v) for k, v in facts.items() if v is not None], columns=["", " "]),
        study_file=study_file,
    )
