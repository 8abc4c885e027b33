"""The GLM's design matrix: terms learned on training rows and replayed on any others."""

from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from rsmtune.data.columns import Floats, Ints
from rsmtune.data.schema import Schema
from rsmtune.errors import InputError
from rsmtune.models.linear.curves import Curves
from rsmtune.models.linear.expressions import Tree, evaluate, nodes

# For each row, the columns that it touches and its values in them.
Entries = tuple[Ints, Floats]


@dataclass(frozen=True)
class Basis:
    """The columns that one factor of a term expands to."""

    kind: Literal["linear", "levels", "spline", "curves"]
    tree: Tree
    points: list[float]  # the levels, the reference first; or a linear spline's knots
    names: list[str]
    drops_first: bool = False
    # Each level's share of the exposure. A value that is no level is a mixture in these shares.
    shares: list[float] = field(default_factory=list)
    curves: Curves | None = None

    def to_stored(self) -> dict[str, Any]:
        """The basis as the stored formats hold it."""
        return {
            "kind": self.kind,
            "tree": self.tree,
            "points": self.points,
            "names": self.names,
            "drops_first": self.drops_first,
            "shares": self.shares,
            "curves": self.curves and self.curves.to_stored(),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_stored`."""
        parts = (stored[name] for name in ("kind", "tree", "points", "names", "drops_first"))
        kind, tree, points, names, drops_first = parts
        curves = Curves.from_stored(stored["curves"]) if stored.get("curves") else None
        return cls(kind, tree, points, names, drops_first, stored.get("shares", []), curves)

    def values(self, x: Floats, schema: Schema) -> Floats:
        """This factor's value in each row."""
        return finite_values(self.tree, x, schema, self.names[0])

    def count_unseen(self, x: Floats, schema: Schema) -> int:
        """How many rows have a number that is none of this factor's levels."""
        inner = self.tree[1] if self.tree[0] in ("C", "factor") else self.tree
        if not self.shares or (inner[0] == "column" and inner[1] in schema.categorical):
            return 0
        return int(np.count_nonzero(~np.isin(self.values(x, schema), self.points)))

    def entries(self, x: Floats, schema: Schema) -> Entries:
        """This factor's part of each row."""
        values = self.values(x, schema)
        if self.kind == "linear":
            return np.zeros((len(x), 1), dtype=np.int64), values[:, None]
        if self.curves:
            weights = self.curves(values)
            return np.broadcast_to(np.arange(len(self.curves)), weights.shape), weights
        points = np.array(self.points)
        if self.kind == "levels":
            order = np.argsort(points)
            index = order.take(np.searchsorted(points[order], values), mode="clip")[:, None]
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


def finite_values(tree: Tree, x: Floats, schema: Schema, name: str) -> Floats:
    """A tree's value in each row, or an error that names its term."""
    values = np.broadcast_to(evaluate(tree, x, schema), len(x)).astype(float)
    if not np.isfinite(values).all():
        has_breaks = any(node[0] == "interval" for node in nodes(tree))
        hint = " Some lie outside the breaks: begin with -Inf and end with Inf." * has_breaks
        raise InputError(f"The GLM term {name} is not finite in some rows.{hint}")
    return values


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
