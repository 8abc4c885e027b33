"""The GLM's design matrix: terms learned on training rows and replayed on any others."""

from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from rsmtune.data.bands import knots
from rsmtune.data.columns import Floats, Ints
from rsmtune.data.schema import Schema
from rsmtune.errors import InputError
from rsmtune.models.linear.formula import Tree, evaluate, parse_formula

MAX_COEFFICIENTS = 5000
# For each row, the columns that it touches and its values in them.
Entries = tuple[Ints, Floats]


@dataclass(frozen=True)
class Basis:
    """The columns that one factor of a term expands to."""

    kind: Literal["linear", "levels", "spline"]
    tree: Tree
    points: list[float]  # the levels that have a column, or the knots
    names: list[str]
    drops_first: bool = False
    # Each level's share of the exposure. A value that is no level is a mixture in these shares.
    shares: list[float] = field(default_factory=list)

    def to_stored(self) -> dict[str, Any]:
        """The basis as the stored formats hold it."""
        return {
            "kind": self.kind,
            "tree": self.tree,
            "points": self.points,
            "names": self.names,
            "drops_first": self.drops_first,
            "shares": self.shares,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_stored`."""
        parts = (stored[name] for name in ("kind", "tree", "points", "names", "drops_first"))
        kind, tree, points, names, drops_first = parts
        return cls(kind, tree, points, names, drops_first, stored.get("shares", []))

    def values(self, x: Floats, schema: Schema) -> Floats:
        """This factor's value in each row."""
        values = np.broadcast_to(evaluate(self.tree, x, schema), len(x)).astype(float)
        if not np.isfinite(values).all():
            raise InputError(f"The GLM term {self.names[0]} is not finite in some rows.")
        return values

    def count_unseen(self, x: Floats, schema: Schema) -> int:
        """How many rows have a number that is none of this factor's levels."""
        if not self.shares or self.tree[0] == "column":
            return 0
        inner = self.tree[1]
        if inner[0] == "column" and inner[1] in schema.categorical:
            return 0
        return int(np.count_nonzero(~np.isin(self.values(x, schema), self.points)))

    def entries(self, x: Floats, schema: Schema) -> Entries:
        """This factor's part of each row."""
        values = self.values(x, schema)
        if self.kind == "linear":
            return np.zeros((len(x), 1), dtype=np.int64), values[:, None]
        points = np.array(self.points)
        if self.kind == "levels":
            index = np.searchsorted(points, values).clip(max=len(points) - 1)[:, None]
            weights = (points[index] == values[:, None]).astype(float)
            if self.shares and not weights.all():
                is_level = points == values[:, None]
                weights = np.where(weights > 0, is_level, self.shares)
                index = np.broadcast_to(np.arange(len(points)), weights.shape)
        else:
            # Linear between knots, and flat beyond the training range.
            place = np.interp(values, points, np.arange(len(points)))
            left = place.astype(np.int64).clip(max=len(points) - 2)
            index = np.column_stack([left, left + 1])
            weights = np.column_stack([left + 1 - place, place - left])
        if self.drops_first:
            return (index - 1).clip(min=0), weights * (index > 0)
        return index, weights


Term = list[Basis]


def formula_terms(
    formula: str, x: Floats, schema: Schema, pieces: int, volume: Floats
) -> list[Term]:
    """Terms with treatment contrasts, the first level as the reference, as in R."""
    parsed = parse_formula(formula, schema)
    margins: set[frozenset[str]] = {frozenset(term) for term in parsed} | {frozenset()}
    terms = [
        [
            _basis(text, tree, x, schema, pieces, volume, drop=frozenset(term) - {text} in margins)
            for text, tree in term.items()
        ]
        for term in parsed
    ]
    return _within_limit(terms)


def _basis(
    text: str,
    tree: Tree,
    x: Floats,
    schema: Schema,
    pieces: int,
    volume: Floats,
    *,
    drop: bool,
) -> Basis:
    inner = tree[1] if tree[0] in ("C", "factor") else tree
    levels = schema.columns[inner[1]].levels if inner[0] == "column" else None
    values = np.asarray(evaluate(tree, x, schema), dtype=float)
    kind: Literal["levels", "spline"] = "levels"
    shares: list[float] = []
    if tree[0] == "spline":
        points = knots(values, int(evaluate(tree[2], x, schema)) if len(tree) > 2 else pieces)
        kind = "spline" if len(points) > 1 else "levels"
    elif levels is not None or tree[0] in ("C", "factor", "cut"):
        points, places = np.unique(values, return_inverse=True)
        totals = np.bincount(places.ravel(), volume)
        shares = (totals / totals.sum()).tolist()
    else:
        return Basis("linear", tree, [], [text])
    names = [f"{text}[{levels[int(p)] if levels else format(p, 'g')}]" for p in points]
    return Basis(kind, tree, points.tolist(), names[drop:], drop, shares)


def _within_limit(terms: list[Term]) -> list[Term]:
    count = sum(map(width, terms))
    if count > MAX_COEFFICIENTS:
        raise InputError(
            f"The GLM would have {count:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
            "Ignore some columns, or give a smaller formula."
        )
    return [term for term in terms if width(term)]


def width(term: Term) -> int:
    """How many columns a term has."""
    return prod(len(basis.names) for basis in term)


def column_names(terms: list[Term]) -> list[str]:
    """The names of the design's columns, the intercept first."""
    crossed = (product(*(basis.names for basis in term)) for term in terms)
    return ["(Intercept)", *(":".join(parts) for names in crossed for parts in names)]


def spans(terms: list[Term]) -> list[slice]:
    """Each term's columns in the design, whose first is the intercept."""
    return [slice(*ends) for ends in pairwise(accumulate(map(width, terms), initial=1))]


def _entries(term: Term, x: Floats, schema: Schema) -> Entries:
    def cross(entries: Entries, basis: Basis) -> Entries:
        index, values = basis.entries(x, schema)
        return (
            (entries[0][:, :, None] * len(basis.names) + index[:, None, :]).reshape(len(x), -1),
            (entries[1][:, :, None] * values[:, None, :]).reshape(len(x), -1),
        )

    return reduce(cross, term[1:], term[0].entries(x, schema))


def term_effect(term: Term, beta: Floats, x: Floats, schema: Schema) -> Floats:
    """What a term with these coefficients adds to each row's link value."""
    if len(term) == 1 and (basis := term[0]).kind == "spline":
        # Unlike a weighted sum, this is exactly flat between equal coefficients.
        heights = np.r_[[0.0] * basis.drops_first, beta]
        return np.interp(basis.values(x, schema), basis.points, heights)
    index, values = _entries(term, x, schema)
    return (beta[index] * values).sum(axis=1)


def design_matrix(terms: list[Term], x: Floats, schema: Schema) -> sparse.csr_array:
    """The design matrix of encoded rows."""
    indices, data = [np.zeros((len(x), 1), dtype=np.int64)], [np.ones((len(x), 1))]
    for term, span in zip(terms, spans(terms), strict=True):
        index, values = _entries(term, x, schema)
        indices.append(index + span.start)
        data.append(values)
    flat = np.hstack(indices, dtype=np.int32, casting="unsafe")
    starts = np.arange(len(x) + 1, dtype=np.int32) * np.int32(flat.shape[1])
    shape = len(x), 1 + sum(map(width, terms))
    return sparse.csr_array((np.hstack(data).ravel(), flat.ravel(), starts), shape)
