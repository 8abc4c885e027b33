"""GLM formulas in R's notation: their terms, and the named recipes."""

import re
from collections.abc import Iterator
from typing import Any

from rsmtune.data.schema import Schema
from rsmtune.errors import InputError
from rsmtune.models.linear.expressions import Expression

# Text in quotes, a name with the parenthesis that calls it, or any other parenthesis.
_BRACKETS = re.compile(r"""("[^"]*"|'[^']*'|`[^`]*`)|((?:\w+::)?[\w.]+ *\()|([()])""")

_COMMON = "code(Area) + pmin(BonusMalus, 150) + VehBrand + VehGas + log(Density) + Region"
_AGE_CLASSES = "cut(DrivAge, 21, 26, 31, 41, 51, 71)"
_AGE_CURVE = "DrivAge + log(DrivAge) + I(DrivAge^2) + I(DrivAge^3) + I(DrivAge^4)"
_POWER = "factor(pmin(VehPower, 9))"
_GLM2 = f"{_COMMON} + {_POWER} + cut(VehAge, 6, 13) + {_AGE_CURVE}"

#: The literature's GLMs for freMTPL2freq.
RECIPES = {
    "glm1": f"{_COMMON} + {_POWER} + cut(VehAge, 6, 13) + {_AGE_CLASSES}",
    "glm2": _GLM2,
    "glm3": f"{_GLM2} + pmin(BonusMalus, 150):DrivAge + pmin(BonusMalus, 150):I(DrivAge^2)",
    "glm2_raw": f"{_COMMON} + {_POWER} + cut(VehAge, 1, 11) + {_AGE_CURVE}",
    "paper": f"{_COMMON} + I(VehPower >= 10) + cut(VehAge, 1, 11) + {_AGE_CLASSES} + {_AGE_CURVE}",
}


def parse_formula(formula: str, schema: Schema) -> list[list[Expression]]:
    """The terms of a formula or named recipe, the main effects first, each as its factors."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    text = RECIPES.get(formula, formula)
    if re.fullmatch(r"\w+", text) and text not in (*schema.names, "1"):
        raise InputError(
            f"The GLM formula names {text!r}, which is not a feature. The features are "
            f"{', '.join(schema.names)}; the named recipes are {', '.join(RECIPES)}."
        )
    # The parser of terms would take a call for Python code, so each call is hidden under a name.
    calls: dict[str, str] = {}
    for start, end in reversed(list(_calls(text))):
        call = text[start:end]
        name = "call " + re.sub(r"[\s`]", "", call).encode().hex()
        calls[name], text = call, f"{text[:start]}`{name}`{text[end:]}"
    try:
        parsed: Any = DefaultFormulaParser().get_terms(
            text, context={"__formulaic_variables_available__": schema.names}
        )
        terms = list(parsed.rhs if hasattr(parsed, "rhs") else parsed.root)
        factors = [[factor.expr for factor in term.factors] for term in terms]
    except (FormulaicError, SyntaxError, AttributeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot read the formula {formula!r}: {reason}") from error
    if ["1"] not in factors:
        raise InputError("The formula must keep its intercept, which makes the totals match.")

    def read(name: str) -> Expression:
        if name in calls:
            return Expression.read(calls[name], schema)
        return Expression.of_column(name, schema)

    return [list(map(read, term)) for term in sorted(factors, key=len) if term != ["1"]]


def _calls(text: str) -> Iterator[tuple[int, int]]:
    """Where each outermost call of a function starts and ends."""
    start, depth = 0, 0
    for token in _BRACKETS.finditer(text):
        if token[2] or (depth and token[3] == "("):
            start, depth = start if depth else token.start(), depth + 1
        elif depth and token[3] == ")":
            depth -= 1
            if not depth:
                yield start, token.end()
    if depth:
        raise InputError(f"Cannot read the formula {text!r}: a parenthesis is not closed.")
