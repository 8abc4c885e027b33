"""What a tariff's base row says beside its rate, so that the tables alone are a whole model."""

import json
from collections.abc import Callable
from typing import Any

from rsmtune.models.families import KINDS, Family
from rsmtune.models.fitted import Model


def _truth(text: str) -> bool:
    # A spreadsheet writes a truth value in capitals.
    return bool(json.loads(text.lower()))


#: By heading in the base row: the field of `Model`, how its text is read, and its name in words.
_FACTS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "target": ("target", str, "Target"),
    "exposure_in": ("exposure", str, "Exposure column"),
    "weight_in": ("weight", str, "Weight column"),
    "offset_in": ("offset", str, "Offset column"),
    "baseline_in": ("baseline", str, "Column of the tariff that these tables correct"),
    "baseline_is_amount": ("baseline_is_amount", _truth, "That column is for the exposure"),
    "key": ("key", lambda text: tuple(json.loads(text)), "Columns that join claims to policies"),
    "counts_claims": ("counts_claims", _truth, "The target is the number of those claims"),
    "cap": ("cap", float, "Each claim was capped at"),
    "loading": ("loading", float, "Loading for the cost beyond that, in the base rate"),
    "trend_in_base": ("trend", float, "Stated factor for trend, in the base rate"),
    "expenses_in_base": ("expenses", float, "Stated factor for expenses, in the base rate"),
    "excess_size": ("excess_size", float, "Typical excess over the cap, weighted by its size"),
    "held": ("held", json.loads, "Values at which controls are held"),
    "fitted_exposure": ("fitted_volume", float, "Exposure of the fitted rows"),
}
#: The facts that are numbers, which a file may write with a decimal comma.
NUMERIC_FACTS = ["parameter", *(heading for heading, fact in _FACTS.items() if fact[1] is float)]


def facts_of(model: Model) -> dict[str, Any]:
    """The facts that apply to a model, by heading. Lists and truth values are JSON text."""
    family = model.family
    facts: dict[str, Any] = {"family": family.name, "parameter": family.parameter}
    facts |= {heading: getattr(model, field) for heading, (field, *_) in _FACTS.items()}
    for heading in ("loading", "trend_in_base", "expenses_in_base"):
        facts[heading] = facts[heading] != 1 and facts[heading]
    facts["dates"] = [column.name for column in model.schema.columns if column.is_date]
    return {
        heading: value if isinstance(value, str | float) else json.dumps(value, ensure_ascii=False)
        for heading, value in facts.items()
        if value
    }


def facts_in_words(model: Model) -> dict[str, Any]:
    """The facts that a reader of the workbook needs."""
    facts = facts_of(model)
    named = {words: facts[key] for key, (_, _, words) in _FACTS.items() if key in facts}
    return {"Family": str(model.family), **named}


def read_fact(heading: str, text: str) -> dict[str, Any]:
    """The field of `Model` that a cell of the base row gives, if any; or `ValueError`."""
    if heading not in _FACTS:
        return {}
    field, read, _ = _FACTS[heading]
    value = read(text)
    if read is float and not value > 0:
        raise ValueError(text)
    return {field: value}


def family_of(rule: str, name: str | None, parameter: float | None) -> Family | None:
    """The family that prices by this rule. Without its name, it is the first that does."""
    rule = rule.replace("cost of a claim", "annual rate")
    for kind in KINDS:
        if rule.startswith(kind.link.rule) and name in (None, kind.name):
            return kind.with_parameter(parameter) if parameter else kind()
    return None
