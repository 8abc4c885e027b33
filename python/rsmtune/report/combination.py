"""A combination of studies in a few lines, and as a page for those who sign it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rsmtune.pricing.combined import Peril
from rsmtune.report import summaries
from rsmtune.report.model import model_charts
from rsmtune.report.page import deviance_table, drawn_charts, tariff_parts, template
from rsmtune.report.tariff import tariff_charts

_OF_THE_RIVAL = ("double_lift:frequency", "dislocation", "departures")


def _headline(perils: Mapping[str, Peril]) -> str:
    if "" in perils:
        return "The annual price is frequency times severity."
    if len(perils) == 1:
        return f"The annual price is that of one peril, {next(iter(perils))}."
    return f"The annual price is the sum of {len(perils)} perils: {', '.join(perils)}."


def _lines(peril: Peril) -> list[str]:
    """How a peril did on the test rows, what it is made of, and what its base rate holds."""
    lines = []
    if peril.comparisons is not None:
        gains = peril.comparisons.set_index("against")
        lift = peril.review["lift"]
        ratio = (lift["exposure"] @ lift["actual"]) / (lift["exposure"] @ lift["model"])
        capped = "capped " * (peril.model.cap is not None)
        lines += [
            summaries.ranking(gains, "product"),
            f"There the {capped}cost is {ratio:.3f} of what the product expects.",
        ]
    elif len(peril.models) > 1:
        lines.append("As a whole, the product was not tested.")
    lines += peril.findings
    size, base = peril.tariff.size, peril.tariff.table["relativity"].iloc[0]
    lines.append(
        f"The price is its rating tables: {size}."
        if peril.is_its_tables
        else f"Its rating tables, {size}, come near the price; each part's study says how near."
    )
    model = peril.model
    markups = {
        "a loading of {:.4f} for the cost that was not fitted": model.loading,
        "a stated factor of {:g} for trend": model.trend,
        "a stated factor of {:g} for expenses": model.expenses,
    }
    held = [words.format(factor) for words, factor in markups.items() if factor != 1]
    includes = f", which includes {summaries.listed(held)}" if held else ""
    return [*lines, f"The base rate is {base:,.6g}{includes}."]


def describe_combination(perils: Mapping[str, Peril]) -> str:
    """The summary of `combine`."""
    lines = [_headline(perils)]
    for name, peril in perils.items():
        own = [*_lines(peril), *peril.notes]
        lines += [f"{name}:", *(f"  {line}" for line in own)] if name else own
    return "\n".join(lines)


def _test_table(peril: Peril) -> pd.DataFrame | None:
    if peril.comparisons is None:
        return None
    losses = peril.review["metrics"].set_index("of")["deviance"].drop("rating_tables")
    return deviance_table(dict(losses), summaries.known_gains(peril.comparisons))


def _section(name: str, peril: Peril) -> dict[str, Any]:
    charts = dict(tariff_charts(peril.tariff, peril.review, peril.coordinates))
    if peril.comparisons is not None:
        charts |= dict(model_charts(peril.review, peril.model.family))
        if peril.comparisons.set_index("against")["gain"]["frequency"] == 0:
            # With one flat severity, the product is its frequency alone.
            charts = {name: chart for name, chart in charts.items() if name not in _OF_THE_RIVAL}
    parts = tariff_parts(peril.tariff, charts)
    return parts | {
        "name": name,
        "lines": _lines(peril),
        "notes": peril.notes,
        "test": _test_table(peril),
        "drawn": drawn_charts(charts, parts["shown"]),
    }


def render_combination(perils: Mapping[str, Peril]) -> str:
    """The whole page: first all that was decided, and then each peril's tariff."""
    sections = [_section(name, peril) for name, peril in perils.items()]
    page: str = template("combination.html").render(headline=_headline(perils), perils=sections)
    return page
