"""Learning a formula's terms from the training rows: their levels, knots and polynomials."""

import ast
from dataclasses import dataclass

import numpy as np

from rsmtune.data.bands import knots
from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.errors import InputError
from rsmtune.models.linear import curves
from rsmtune.models.linear.design import Basis, Term, finite_values, width
from rsmtune.models.linear.expressions import LOGICAL, Expression, Tree
from rsmtune.models.linear.formula import parse_formula

MAX_COEFFICIENTS = 5000
_MOST_DEGREE, _MOST_KNOTS = 20, 200


def formula_terms(
    formula: str, x: Floats, schema: Schema, pieces: int, volume: Floats
) -> list[Term]:
    """Terms with treatment contrasts, the first level as the reference, as in R."""
    parsed = parse_formula(formula, schema)
    texts = [frozenset(factor.text for factor in term) for term in parsed]
    margins = {*texts, frozenset()}
    terms = [
        [
            _Factor(factor, x, volume, own - {factor.text} in margins).basis(pieces)
            for factor in term
        ]
        for term, own in zip(parsed, texts, strict=True)
    ]
    if (count := sum(map(width, terms))) > MAX_COEFFICIENTS:
        raise InputError(
            f"The GLM would have {count:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
            "Ignore some columns, or give a smaller formula."
        )
    return [term for term in terms if width(term)]


@dataclass(frozen=True)
class _Factor:
    """One factor of a term. It `drops_first` level where the rest of its term is in the model."""

    expression: Expression
    x: Floats
    volume: Floats
    drops_first: bool

    def basis(self, pieces: int) -> Basis:
        expression, root = self.expression, self.expression.root
        function = expression.function(root)
        if function in ("poly", "scale"):
            return self._polynomials(function)
        if function in ("ns", "bs"):
            return self._splines(function)
        if function == "spline":
            given = expression.arguments(root, 1, "x", "pieces")
            return self._linear_spline(
                given["x"], self._count(given, "pieces", pieces, _MOST_KNOTS)
            )
        if function == "relevel":
            given = expression.arguments(root, 2, "x", "ref")
            return self._levels(expression.tree(given["x"], as_levels=True), given["ref"])
        tree = expression.tree(root, as_levels=True)
        if expression.category(tree) or _core(tree)[0] in (
            *LOGICAL,
            "C",
            "factor",
            "cut",
            "interval",
        ):
            return self._levels(tree)
        return Basis("linear", tree, [], [expression.text])

    def _values(self, tree: Tree) -> Floats:
        return finite_values(tree, self.x, self.expression.schema, self.expression.text)

    def _count(self, given: dict[str, ast.expr], name: str, usual: int, most: int) -> int:
        count = self.expression.number(given[name]) if name in given else usual
        if count not in range(1, most + 1):
            raise self.expression.refuse(f"`{name}` must be a whole number from 1 to {most}")
        return int(count)

    def _levels(self, tree: Tree, reference: ast.expr | None = None) -> Basis:
        expression = self.expression
        points, places = np.unique(self._values(tree), return_inverse=True)
        totals = np.bincount(places.ravel(), self.volume)
        labels = [_label(expression, tree, point) for point in points]
        order = np.arange(len(points))
        if reference is not None:
            first = self._reference(tree, reference, points, labels)
            order = np.r_[first, np.delete(order, first)]
        names = [f"{expression.text}[{labels[place]}]" for place in order[self.drops_first :]]
        shares = (totals / totals.sum())[order].tolist()
        return Basis("levels", tree, points[order].tolist(), names, self.drops_first, shares)

    def _reference(self, tree: Tree, node: ast.expr, points: Floats, labels: list[str]) -> int:
        """The place of the level that `relevel` names: by its label or, as in R, by its rank."""
        wanted = self.expression.constants(node)[0]
        if not isinstance(wanted, str) and wanted in range(1, len(points) + 1):
            return int(wanted) - 1
        if wanted in labels:
            return labels.index(wanted)
        if isinstance(wanted, str) and (code := self.expression.codes(tree, node)[0]) in points:
            return points.tolist().index(code)
        raise self.expression.refuse(f"`ref` is none of the levels {', '.join(labels[:20])}")

    def _linear_spline(self, node: ast.expr, pieces: int) -> Basis:
        tree = ["spline", self.expression.tree(node)]
        points = knots(self._values(tree), pieces)
        names = [f"{self.expression.text}[{point:g}]" for point in points[self.drops_first :]]
        kind = "spline" if len(points) > 1 else "levels"
        return Basis(kind, tree, points.tolist(), names, self.drops_first)  # type: ignore[arg-type]

    def _polynomials(self, function: str) -> Basis:
        expression = self.expression
        names = ("x", "degree", "raw") if function == "poly" else ("x",)
        given = expression.arguments(expression.root, 1, *names)
        tree, degree = expression.tree(given["x"]), self._count(given, "degree", 1, _MOST_DEGREE)
        values = self._values(tree)
        if len(np.unique(values)) <= degree:
            raise expression.refuse(f"the column needs more than {degree} distinct values")
        raw = "raw" in given and bool(expression.number(given["raw"]))
        length = 1.0 if function == "poly" else np.sqrt(len(values) - 1)
        return self._curves(tree, curves.polynomials(values, degree, raw=raw, length=length))

    def _splines(self, function: str) -> Basis:
        expression, is_natural = self.expression, function == "ns"
        names = ["x", "df", "knots", *["degree"] * (not is_natural), "Boundary.knots"]
        given = expression.arguments(expression.root, 1, *names)
        tree, degree = expression.tree(given["x"]), self._count(given, "degree", 3, _MOST_DEGREE)
        values, ends = self._values(tree), None
        if "Boundary.knots" in given:
            ends = sorted(expression.numbers(given["Boundary.knots"]))
            values = values[(values >= ends[0]) & (values <= ends[-1])]
        ends = ends or [float(values.min()), float(values.max())]
        if len(ends) != 2 or not len(values) or not -np.inf < ends[0] < ends[1] < np.inf:
            raise expression.refuse("the boundary knots must be two numbers with values between")
        fewest = 1 if is_natural else degree
        count = max(self._count(given, "df", fewest, _MOST_KNOTS) - fewest, 0)
        inner = np.quantile(values, np.arange(1, count + 1) / (count + 1)).tolist()
        inner = expression.numbers(given["knots"]) if "knots" in given else inner
        if not all(ends[0] < knot < ends[1] for knot in inner):
            raise expression.refuse(
                f"a knot does not lie strictly between {ends[0]:g} and {ends[1]:g}. Give `knots` "
                "that do, or a smaller `df`"
            )
        if is_natural:
            return self._curves(tree, curves.natural_splines(inner, ends))
        return self._curves(tree, curves.b_splines(inner, ends, degree))

    def _curves(self, tree: Tree, made: curves.Curves) -> Basis:
        names = [f"{self.expression.text}[{number + 1}]" for number in range(len(made))]
        return Basis("curves", tree, [], names, curves=made)


def _core(tree: Tree) -> Tree:
    """A tree without the calls around it that change no value."""
    return _core(tree[1]) if tree[0] == "I" else tree


def _label(expression: Expression, tree: Tree, point: float) -> str:
    """The name of a factor's level."""
    if column := expression.category(tree):
        return (column.levels or ())[int(point)]
    head, *arguments = _core(tree)
    if head in LOGICAL:
        return "TRUE" if point else "FALSE"
    if head != "interval":
        return format(point, "g")
    right, closed, *breaks = (float(each[1]) for each in arguments[1:])
    number = int(point)
    opening = "[" if not right or (closed and number == 1) else "("
    closing = "]" if right or (closed and number == len(breaks) - 1) else ")"
    return f"{opening}{breaks[number - 1]:g},{breaks[number]:g}{closing}".replace("inf", "Inf")
