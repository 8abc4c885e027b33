"""The R expressions inside a formula, as plain data: neither fitting nor loading runs any code."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Column, Schema
from rsmtune.errors import InputError

# A tree is ["column", position], ["number", value] or [function, argument, ...].
Tree = list[Any]

# R's strings, quoted names, ranges such as 1:3, numbers, names and operators.
_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*')|(?P<quoted>`[^`]*`)|(?P<range>\d+ *: *\d+)"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)L?"
    r"|(?:\w+::)?(?P<name>(?:[^\W\d]|\.)[\w.]*)|(?P<operator>%in%|!=|&&?|\|\|?|[!^@])"
)
_IN_PYTHON = {"%in%": "@", "!=": "!=", "!": " not ", "^": "**", "@": "?"}
_IN_PYTHON |= dict.fromkeys(("&", "&&"), " and ") | dict.fromkeys(("|", "||"), " or ")
_CONSTANTS = {"TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0, "Inf": np.inf, "pi": np.pi}
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "^",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "&",
    ast.Or: "|",
}
_ALIASES = {"as.factor": "factor", "is.na": "is_missing", "ceiling": "ceil"}
#: The functions whose value is true or false.
LOGICAL = ("<", "<=", ">", ">=", "==", "!=", "&", "|", "!", "%in%")


def _interval(x: Floats, *breaks: float, right: bool, closed: bool) -> Floats:
    """The number of each value's interval, as R's `cut` gives it; NaN outside the breaks."""
    place = np.searchsorted(breaks, x, side="left" if right else "right").astype(float)
    if closed:
        place = np.where(x == breaks[0 if right else -1], 1 if right else len(breaks) - 1, place)
    return np.where((place > 0) & (place < len(breaks)), place, np.nan)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "!": np.logical_not,
    "%in%": lambda x, *values: np.isin(x, values),
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "ifelse": np.where,
    "is_missing": np.isnan,
    "I": lambda x: x,
    "C": lambda x: x,
    "factor": lambda x: x,
    "spline": lambda x, *_: x,
    "code": lambda x: x + 1,
    "cut": lambda x, *edges: np.searchsorted(edges, x, side="right"),
    "interval": lambda x, right, closed, *breaks: _interval(x, *breaks, right=right, closed=closed),
}
_OF_ONE_NUMBER = ("log1p", "log2", "log10", "exp", "sqrt", "abs", "floor", "ceil", "is_missing")
_ALLOWED = (
    "arithmetic, comparisons, & | ! %in%, I, log, log1p, log2, log10, exp, sqrt, abs, floor, "
    "ceiling, pmin, pmax, ifelse, is.na, factor, code, as.numeric and cut; and, outermost, "
    "relevel, poly, ns, bs, scale and spline"
)


def nodes(tree: Tree) -> Iterator[Tree]:
    """A tree and all its branches."""
    yield tree
    for branch in tree[1:]:
        if isinstance(branch, list):
            yield from nodes(branch)


def evaluate(tree: Tree, x: Floats, schema: Schema) -> Any:
    """A tree's value in each encoded row. A missing number counts as its column's median."""
    head, *arguments = tree
    if head == "number":
        # JSON has no infinity, so that is stored as text.
        return float(arguments[0])
    if head == "is_missing" and arguments[0][0] == "column":
        return np.isnan(x[:, arguments[0][1]]).astype(float)
    if head == "column":
        column, values = schema.columns[arguments[0]], x[:, arguments[0]]
        return np.where(np.isnan(values), column.median, values) if column.has_missing else values
    with np.errstate(all="ignore"):
        values = _FUNCTIONS[head](*(evaluate(argument, x, schema) for argument in arguments))
    return np.asarray(values, dtype=float)


def steps_of(tree: Tree, column: int) -> list[float]:
    """The values of a column at which a tree steps: the first of each new class."""
    steps: list[float] = []
    for head, *arguments in nodes(tree):
        if head in (*LOGICAL, "cut", "interval") and ["column", column] in arguments:
            others = [float(each[1]) for each in arguments if each[0] == "number"]
            edges = np.array(others[2:] if head == "interval" else others)
            # A step may come at a number or just after it, so both are given.
            after = [] if head == "cut" else edges + 1e-13 * np.abs(edges).clip(1e-3)
            steps += [edge for edge in (*edges, *after) if np.isfinite(edge)]
    return steps


def _number(value: float) -> Tree:
    return ["number", float(value) if np.isfinite(value) else str(value)]


def _feature(name: str, schema: Schema) -> Tree:
    if name not in schema.names:
        raise InputError(
            f"The GLM formula names {name!r}, which is not a feature. The features are "
            f"{', '.join(schema.names)}."
        )
    return ["column", schema.names.index(name)]


@dataclass(frozen=True)
class Expression:
    """One factor of a formula's term, as Python's parser reads its translation from R."""

    text: str
    schema: Schema
    root: ast.expr
    names: Mapping[str, str]  # by the placeholder that stands for each

    @classmethod
    def read(cls, text: str, schema: Schema) -> "Expression":
        """Parse a text. Nothing in it is evaluated."""
        names: dict[str, str] = {}

        def translated(token: re.Match[str]) -> str:
            if token["range"]:
                first, last = map(int, token["range"].split(":"))
                return f"{placeholder('seq')}({first}, {last})"
            if token["operator"]:
                return _IN_PYTHON[token["operator"]]
            if token["number"]:
                return repr(float(token["number"]))
            if token["text"]:
                return repr(token["text"][1:-1])
            return placeholder(token["name"] or token["quoted"][1:-1])

        def placeholder(name: str) -> str:
            names[key := f"name{len(names)}"] = name
            return key

        try:
            root = ast.parse(_TOKEN.sub(translated, text).strip(), mode="eval").body
        except SyntaxError as error:
            raise InputError(
                f"Cannot read {text!r} in the formula. It may use {_ALLOWED}."
            ) from error
        return cls(text, schema, root, names)

    @classmethod
    def of_column(cls, name: str, schema: Schema) -> "Expression":
        """The expression that is one column, whatever its name."""
        _feature(name, schema)
        return cls(name, schema, ast.Name("name"), {"name": name})

    def refuse(self, problem: str) -> InputError:
        """An error about this expression."""
        return InputError(f"In {self.text!r}, {problem}.")

    def function(self, node: ast.expr) -> str | None:
        """The name of the function that a node calls, if it is a call."""
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            return _ALIASES.get(name := self.names[node.func.id], name)
        return None

    def arguments(self, node: ast.expr, required: int, *names: str) -> dict[str, ast.expr]:
        """A call's arguments by name. As in R, unnamed ones take the names that are left."""
        assert isinstance(node, ast.Call)
        given = {self.names.get(str(each.arg), ""): each.value for each in node.keywords}
        free = [name for name in names if name not in given]
        given |= dict(zip(free, node.args, strict=False))
        if len(node.args) > len(free) or not {*names[:required]} <= given.keys() <= {*names}:
            raise self.refuse(f"{self.function(node)}() takes the arguments {', '.join(names)}")
        return given

    def constants(self, node: ast.expr) -> list[Any]:
        """The numbers or texts of a constant, of ``c(...)`` or of ``seq(...)``."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return [node.value]
        if isinstance(node, ast.Call) and self.function(node) == "c":
            items = [*node.args, *(each.value for each in node.keywords)]
            return [value for item in items for value in self.constants(item)]
        if self.function(node) == "seq":
            given = {
                n: self.number(v) for n, v in self.arguments(node, 2, "from", "to", "by").items()
            }
            span = given["to"] - given["from"]
            step = given.get("by", 1.0 if span >= 0 else -1.0)
            if not (step and 0 <= span / step <= 1000):
                raise self.refuse("seq() must reach its end in at most 1,000 steps")
            return (given["from"] + step * np.arange(int(span / step + 1e-10) + 1)).tolist()
        tree = self.tree(node)
        if any(each[0] == "column" for each in nodes(tree)):
            raise self.refuse("the edges, knots and options must be numbers, and not columns")
        return [float(evaluate(tree, np.zeros((0, 0)), self.schema))]

    def numbers(self, node: ast.expr) -> list[float]:
        """Constants that must be numbers."""
        values = self.constants(node)
        if any(isinstance(value, str) or np.isnan(value) for value in values):
            raise self.refuse("a number is needed in place of a text")
        return values

    def number(self, node: ast.expr) -> float:
        """A constant that must be one number."""
        if len(values := self.numbers(node)) != 1:
            raise self.refuse("one number is needed in place of several")
        return values[0]

    def category(self, tree: Tree) -> Column | None:
        """The categorical column that a tree is, if it is one."""
        inner = tree[1] if tree[0] in ("C", "factor") else tree
        is_category = inner[0] == "column" and inner[1] in self.schema.categorical
        return self.schema.columns[inner[1]] if is_category else None

    def codes(self, tree: Tree, levels: ast.expr) -> list[float]:
        """The values that a tree takes at some levels."""
        values = pd.Series(self.constants(levels), dtype=object)
        if (column := self.category(tree)) is None:
            codes = pd.to_numeric(values, errors="coerce").to_numpy(float)
        else:
            codes = column.codes(values).astype(float)
            codes[codes < 0] = np.nan
        if np.isnan(codes).any():
            raise self.refuse(f"{values[np.isnan(codes)].iloc[0]!r} is no level of the column")
        return codes.tolist()

    def tree(self, node: ast.expr, *, as_levels: bool = False) -> Tree:
        """A node as a tree. Only `as_levels` may it be a category."""
        tree = self._tree(node)
        if not as_levels and (column := self.category(tree)):
            raise self.refuse(f"{column.name!r} is not numeric")
        return tree

    def _tree(self, node: ast.expr) -> Tree:
        match node:
            case ast.Name(id=key):
                name = self.names[key]
                is_constant = name in _CONSTANTS and name not in self.schema.names
                return _number(_CONSTANTS[name]) if is_constant else _feature(name, self.schema)
            case ast.Constant(value=float() | int() as value):
                return _number(value)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return ["-", _number(0), self.tree(operand)]
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.tree(operand)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ["!", self.tree(operand)]
            case ast.BinOp(left=left, op=ast.MatMult(), right=right):
                return self._among(left, right)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return [_OPERATORS[type(op)], self.tree(left), self.tree(right)]
            case ast.BoolOp(op=op, values=values):
                return reduce(lambda a, b: [_OPERATORS[type(op)], a, b], map(self.tree, values))
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _OPERATORS:
                return self._compared(left, _OPERATORS[type(op)], right)
            case ast.Call():
                return self._called(node)
        raise self._unknown()

    def _unknown(self) -> InputError:
        return InputError(
            f"A formula cannot hold {self.text!r}. It may use {_ALLOWED}. Exposures and offsets "
            "are named as column roles."
        )

    def _among(self, left: ast.expr, levels: ast.expr) -> Tree:
        if isinstance(left, ast.BinOp) and isinstance(left.op, ast.Mult | ast.Div):
            raise self.refuse("the product before %in% needs an I() around it")
        tree = self.tree(left, as_levels=True)
        return ["%in%", tree, *map(_number, self.codes(tree, levels))]

    def _compared(self, left: ast.expr, operator: str, right: ast.expr) -> Tree:
        if operator in ("==", "!="):
            left, right = (right, left) if isinstance(left, ast.Constant) else (left, right)
            tree = self.tree(left, as_levels=True)
            if self.category(tree) and len(codes := self.codes(tree, right)) == 1:
                return [operator, tree, _number(codes[0])]
        return [operator, self.tree(left), self.tree(right)]

    def _called(self, node: ast.Call) -> Tree:
        name = self.function(node)
        if name in _OF_ONE_NUMBER:
            return [name, self.tree(self.arguments(node, 1, "x")["x"])]
        if name in ("C", "factor", "I"):
            inner = self.tree(self.arguments(node, 1, "x")["x"], as_levels=True)
            return inner if name == "I" and self.category(inner) else [name, inner]
        if name in ("code", "as.numeric"):
            return self._as_number(name, self.arguments(node, 1, "x")["x"])
        if name == "log":
            logs = [["log", self.tree(each)] for each in self._in_order(node, 1, "x", "base")]
            return logs[0] if len(logs) == 1 else ["/", *logs]
        if name == "ifelse":
            return [name, *map(self.tree, self._in_order(node, 3, "test", "yes", "no"))]
        if name in ("pmin", "pmax") and len(node.args) > 1 and not node.keywords:
            return [name, *map(self.tree, node.args)]
        if name == "cut":
            return self._cut(node)
        raise self._unknown()

    def _in_order(self, node: ast.expr, required: int, *names: str) -> list[ast.expr]:
        given = self.arguments(node, required, *names)
        return [given[name] for name in names if name in given]

    def _as_number(self, name: str, argument: ast.expr) -> Tree:
        inner = self.tree(argument, as_levels=True)
        if name == "as.numeric" and (self.category(inner) or inner[0] in ("factor", "cut")):
            raise self.refuse("R would number the levels; `code()` does that here")
        return ["code", inner] if name == "code" else ["+", _number(0), inner]

    def _cut(self, node: ast.Call) -> Tree:
        is_listed = len(node.args) > 2 and self.function(node.args[1]) not in ("c", "seq")
        if is_listed and not node.keywords:
            edges = {self.number(each) for each in node.args[1:]}
            return ["cut", self.tree(node.args[0]), *map(_number, sorted(edges))]
        given = self.arguments(node, 2, "x", "breaks", "labels", "include.lowest", "right")
        x, breaks = self.tree(given["x"]), sorted(set(self.numbers(given["breaks"])))
        if len(breaks) == 1 and (breaks[0] >= 2 or len(given) > 2):
            raise self.refuse(
                f"R would make {breaks[0]:g} classes of equal width, and this package two classes "
                f"that meet at {breaks[0]:g}. For the first, list the breaks in c(); for the "
                f"second, write I(x >= {breaks[0]:g})"
            )
        if len(breaks) == 1:
            return ["cut", x, _number(breaks[0])]
        right, closed = (
            self.number(given[name]) if name in given else usual
            for name, usual in (("right", 1.0), ("include.lowest", 0.0))
        )
        classes = ["interval", x, *map(_number, (right, closed, *breaks))]
        # Without labels, R gives each class's number, which is then a quantity.
        labels = self.constants(given["labels"]) if "labels" in given else []
        if len(labels) > len(set(labels)):
            raise self.refuse("the labels must differ; join classes by leaving a break out")
        return ["+", _number(0), classes] if labels == [0.0] else classes
