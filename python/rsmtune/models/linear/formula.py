"""GLM formulas, compiled to plain data so that neither fitting nor loading evaluates code."""

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.errors import InputError

# A tree is ["column", position], ["number", value] or [function, argument, ...].
Tree = list[Any]

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "log": np.log,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "is_missing": np.isnan,
    "I": lambda x: x,
    "C": lambda x: x,
    "factor": lambda x: x,
    "spline": lambda x, *_: x,
    "code": lambda x: x + 1,
    "cut": lambda x, *edges: np.searchsorted(edges, x, side="right"),
}
_ARGUMENTS = {"pmin": (2, 2), "pmax": (2, 2), "spline": (1, 2), "cut": (2, 1000)}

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
    "paper": f"{_COMMON} + cut(VehPower, 10) + cut(VehAge, 1, 11) + {_AGE_CLASSES} + {_AGE_CURVE}",
}


def parse_formula(formula: str, schema: Schema) -> list[dict[str, Tree]]:
    """The terms of a formula or named recipe; each maps its factors' texts to their trees."""
    text = RECIPES.get(formula, formula)
    try:
        parsed: Any = DefaultFormulaParser().get_terms(
            text, context={"__formulaic_variables_available__": schema.names}
        )
    except (FormulaicError, SyntaxError) as error:
        raise InputError(f"Cannot read the formula {formula!r}: {error}") from error
    terms = list(parsed.rhs if hasattr(parsed, "rhs") else parsed.root)
    if "1" not in map(str, terms):
        raise InputError("The formula must keep its intercept, which makes the totals match.")
    return [
        {
            factor.expr: _column(factor.expr, schema)
            if factor.eval_method.name == "LOOKUP"
            else _compile(factor.expr, schema)
            for factor in term.factors
        }
        for term in sorted(terms, key=lambda term: len(term.factors))
        if str(term) != "1"
    ]


def _column(name: str, schema: Schema) -> Tree:
    if name not in schema.names:
        raise InputError(
            f"The GLM formula names {name!r}, which is not a feature. The features are "
            f"{', '.join(schema.names)}; the named recipes are {', '.join(RECIPES)}."
        )
    return ["column", schema.names.index(name)]


def _compile(text: str, schema: Schema) -> Tree:
    quoted = {f"_quoted_{i}": name for i, name in enumerate(re.findall("`([^`]*)`", text))}
    placeholders = iter(quoted)
    plain = re.sub("`[^`]*`", lambda _: next(placeholders), text).replace("^", "**")

    def walk(node: ast.expr, parent: str) -> Tree:
        match node:
            case ast.Name(id=name):
                tree = _column(quoted.get(name, name), schema)
                if tree[1] in schema.categorical and parent not in ("C", "factor", "code"):
                    raise InputError(f"In {text!r}, {schema.names[tree[1]]!r} is not numeric.")
                return tree
            case ast.Constant(value=int() | float() as value):
                return ["number", float(value)]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return ["-", ["number", 0.0], walk(operand, "-")]
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return [_OPERATORS[type(op)], walk(left, "+"), walk(right, "+")]
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _FUNCTIONS:
                fewest, most = _ARGUMENTS.get(name, (1, 1))
                if fewest <= len(args) <= most:
                    first, *rest = (walk(argument, name) for argument in args)
                    return [name, first, *(_edges(rest, text) if name == "cut" else rest)]
        allowed = ", ".join(name for name in _FUNCTIONS if name.isidentifier())
        raise InputError(
            f"A formula cannot hold {text!r}. It may use arithmetic and {allowed}; "
            "exposures and offsets are named as column roles."
        )

    return walk(ast.parse(plain, mode="eval").body, "")


def nodes(tree: Tree) -> Iterator[Tree]:
    """A tree and all its branches."""
    yield tree
    for branch in tree[1:]:
        if isinstance(branch, list):
            yield from nodes(branch)


def _edges(trees: list[Tree], text: str) -> list[Tree]:
    """The edges of `cut` as numbers in rising order, whatever order they were given in."""
    if any(node[0] == "column" for tree in trees for node in nodes(tree)):
        raise InputError(f"In {text!r}, the edges must be numbers, and not columns.")
    edges = {float(evaluate(tree, np.zeros((0, 0)), Schema(()))) for tree in trees}
    return [["number", edge] for edge in sorted(edges)]


def evaluate(tree: Tree, x: Floats, schema: Schema) -> Any:
    """A tree's value in each encoded row. A missing number counts as its column's median."""
    head, *arguments = tree
    if head == "number":
        return arguments[0]
    if head == "is_missing" and arguments[0][0] == "column":
        return np.isnan(x[:, arguments[0][1]]).astype(float)
    if head == "column":
        column, values = schema.columns[arguments[0]], x[:, arguments[0]]
        return np.where(np.isnan(values), column.median, values) if column.has_missing else values
    with np.errstate(all="ignore"):
        return _FUNCTIONS[head](*(evaluate(argument, x, schema) for argument in arguments))
