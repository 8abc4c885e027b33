"""The terms of a surface, and their values in any runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from numbers import Real as Number
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.doe.coding import coded_values
from rsmtune.doe.factors import Floats
from rsmtune.errors import InputError


def _label(level: Any) -> str:
    """A block's name, which is the same for 2, 2.0 and the text "2"."""
    return f"{level:.15g}" if isinstance(level, Number) else str(level)


@dataclass(frozen=True)
class Terms:
    """An intercept, blocks, covariates, a slope for each factor, and products of factors.

    Attributes
    ----------
    products
        Pairs of positions in `factors`: the interactions, and then the squares.
    blocks
        By column, its levels. The first is the reference.
    covariates
        By column, its mean.
    """

    factors: list[str]
    products: list[tuple[int, int]]
    blocks: dict[str, list[str]]
    covariates: dict[str, float]

    @classmethod
    def of(
        cls,
        runs: pd.DataFrame,
        factors: list[str],
        products: list[tuple[int, int]],
        blocks: Sequence[str],
        covariates: Sequence[str] = (),
    ) -> Self:
        """Learn the blocks' levels and the covariates' means from some runs."""
        named = pd.Index([*factors, *blocks, *covariates])
        if named.has_duplicates:
            raise InputError(f"Column {named[named.duplicated()][0]!r} is named twice.")
        levels = {}
        for name in blocks:
            if name not in runs:
                raise InputError(f"The runs have no column {name!r}.")
            seen = pd.Categorical(runs[name]).remove_unused_categories().categories
            levels[name] = list(map(_label, seen))
        means = coded_values(runs, covariates).mean(axis=0).tolist()
        return cls(factors, products, levels, dict(zip(covariates, means, strict=True)))

    @property
    def groups(self) -> dict[str, list[str]]:
        """The terms' names in the groups of an analysis of variance, without the intercept."""
        names, products = self.factors, self.products
        groups = {n: [f"{n}{level}" for level in levels[1:]] for n, levels in self.blocks.items()}
        groups |= {name: [name] for name in self.covariates}
        groups["First order"] = names
        groups["Interactions"] = [f"{names[i]}:{names[j]}" for i, j in products if i != j]
        groups["Squares"] = [f"{names[i]}^2" for i, j in products if i == j]
        return {group: terms for group, terms in groups.items() if terms}

    def matrix(self, coded: Floats, runs: pd.DataFrame | None = None) -> pd.DataFrame:
        """The terms' values at coded points, in the blocks and at the covariates of `runs`.

        Where those lack a column, its first block or its mean stands in.
        """
        given = pd.DataFrame(index=range(len(coded))) if runs is None else runs
        columns = [np.ones(len(coded))]
        for name, levels in self.blocks.items():
            labels = list(map(_label, given[name])) if name in given else levels[:1] * len(coded)
            if unknown := [label for label in labels if label not in levels]:
                raise InputError(
                    f"The fit has no {name} {unknown[0]!r}; it has {', '.join(levels)}."
                )
            columns += [1.0 * (np.array(labels) == level) for level in levels[1:]]
        for name, mean in self.covariates.items():
            columns.append(
                coded_values(given, [name])[:, 0] if name in given else columns[0] * mean
            )
        columns += [*coded.T, *(coded[:, i] * coded[:, j] for i, j in self.products)]
        names = ["(Intercept)", *(name for group in self.groups.values() for name in group)]
        return pd.DataFrame(np.column_stack(columns), columns=names)


def product_terms(
    factors: Sequence[str], order: int, *, interactions: bool, listed: Sequence[str] | None
) -> list[tuple[int, int]]:
    """The interactions and squares of a model of some order, or only the `listed` ones."""
    if order not in (1, 2):
        raise InputError(f"`order` must be 1 or 2, not {order!r}.")
    crossed = list(combinations(range(len(factors)), 2))
    squares = [(j, j) for j in range(len(factors))]
    if listed is None:
        return crossed * (order == 2 or interactions) + squares * (order == 2)
    known = {f"{factors[i]}:{factors[j]}": (i, j) for i, j in crossed}
    known |= {f"{factors[j]}:{factors[i]}": (i, j) for i, j in crossed}
    known |= {f"{factors[j]}^2": (j, j) for j, _ in squares}
    names = [listed] if isinstance(listed, str) else listed
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"`terms` may list interactions such as 'a:b' and squares such as 'a^2' of the factors "
            f"{', '.join(factors)}, not {unknown[0]!r}."
        )
    wanted = {known[name] for name in names}
    return [pair for pair in crossed + squares if pair in wanted]


def refuse_aliased(matrix: pd.DataFrame) -> None:
    """Refuse a model whose terms these runs cannot tell apart."""
    runs, terms = matrix.shape
    if runs < terms:
        raise InputError(f"This surface has {terms} terms, but there are only {runs} runs.")
    remainder = np.abs(np.diag(np.linalg.qr(matrix.to_numpy(), mode="r")))
    aliased = matrix.columns[remainder <= 1e-9 * np.linalg.norm(matrix, axis=0)]
    if len(aliased):
        raise InputError(
            f"These runs cannot tell {', '.join(aliased)} from the other terms. "
            "Add runs (star points, for squares) or fit a lower order."
        )
