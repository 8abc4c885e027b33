"""Exact Shapley values of LightGBM's trees, against policies whose columns are independent.

A leaf asks one question of each column on its path, and adds its value if every answer is yes.
With the other columns drawn from typical policies, that is a product, in which each answer is
either the row's own or its chance. A row's Shapley values thus depend only on its answers, and
are worked out once for each pattern of answers. LightGBM's own `pred_contrib` works them out
again for every row, and takes many times as long.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.columns import Flags, Floats
from rsmtune.models.libraries import usable_threads

# LightGBM takes numbers as small as this for zero.
_ZERO = 1e-35
# With up to this many columns on a path, every pattern is worked out, whether it occurs or not.
_FEW_COLUMNS = 8
# The trees are summed in this many groups, so that the number of threads changes no digit.
_GROUPS = 4


def tree_contributions(model: Any, length: int, x: Floats, typical: Floats) -> Floats:
    """Each column's share in how far the first `length` trees put a row from the typical."""
    both = np.asfortranarray(np.vstack([typical, x]))
    trees = [tree["tree_structure"] for tree in model.dump_model(length)["tree_info"]]
    groups = [trees[start::_GROUPS] for start in range(_GROUPS)]
    with ThreadPoolExecutor(usable_threads()) as threads:
        shares = threads.map(partial(_shares, both, len(typical)), groups)
        return sum(shares, np.zeros(x.shape, order="F"))


def _shares(x: Floats, typical: int, trees: list[Mapping[str, Any]]) -> Floats:
    """The shares in some trees of the rows of `x` that follow its first `typical` ones."""
    shares, taken = np.zeros(x[typical:].shape, order="F"), np.empty(len(x) - typical)
    for value, answers in chain.from_iterable(_leaves(tree, x) for tree in trees):
        if not answers:
            continue
        chances = (
            np.array([np.count_nonzero(each[:typical]) for each in answers.values()]) / typical
        )
        patterns, places = _patterns([each[typical:] for each in answers.values()])
        for column, own in zip(answers, value * _product_shares(patterns, chances), strict=True):
            shares[:, column] += own.take(places, out=taken, mode="clip")
    return shares


def _leaves(root: Mapping[str, Any], x: Floats) -> Iterator[tuple[float, dict[int, Flags]]]:
    """Each leaf's value and, by each column on its path, which rows that column lets through."""
    waiting: list[tuple[Mapping[str, Any], dict[int, Flags]]] = [(root, {})]
    while waiting:
        node, answers = waiting.pop()
        if "leaf_value" in node:
            yield node["leaf_value"], answers
            continue
        column = node["split_feature"]
        left = _goes_left(node, x[:, column])
        for child, passes in ((node["left_child"], left), (node["right_child"], ~left)):
            passed = passes & answers[column] if column in answers else passes
            waiting.append((child, answers | {column: passed}))


def _goes_left(node: Mapping[str, Any], values: Floats) -> Flags:
    if node["decision_type"] == "==":
        levels = list(map(int, str(node["threshold"]).split("||")))
        is_listed = np.bincount(levels, minlength=max(levels) + 2) > 0
        return is_listed.take(values.astype(np.intp), mode="clip")
    missing_goes_left = (
        node["threshold"] >= 0 if node["missing_type"] == "None" else node["default_left"]
    )
    left = ~(values > node["threshold"]) if missing_goes_left else values <= node["threshold"]
    if node["missing_type"] == "Zero":
        left[np.abs(values) <= _ZERO] = node["default_left"]
    return left


def _patterns(answers: list[Flags]) -> tuple[Floats, Any]:
    """Patterns of answers, with a line for each column; and the place of each row's among them."""
    if len(answers) <= _FEW_COLUMNS:
        places = np.zeros(len(answers[0]), dtype=np.uint8)
        for answer in answers:
            places += places
            places += answer.view(np.uint8)
        return _all_patterns(len(answers)), places.astype(np.intp)
    packed = np.packbits(answers, axis=0)
    places = pd.DataFrame(packed.T).groupby(list(range(len(packed)))).ngroup().to_numpy()
    examples = np.unique(places, return_index=True)[1]
    return np.array([answer[examples] for answer in answers], dtype=float), places


@cache
def _all_patterns(columns: int) -> Floats:
    return (np.arange(2**columns) >> np.arange(columns)[::-1, None] & 1).astype(float)


@cache
def _quadrature(degree: int) -> tuple[Floats, Floats]:
    """Points and weights that integrate a polynomial of this degree from 0 to 1 exactly."""
    points, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
    return (points + 1) / 2, weights / 2


def _product_shares(patterns: Floats, chances: Floats) -> Floats:
    """The Shapley values of a product: its slopes, integrated from the chances to the answers."""
    points, weights = _quadrature(len(chances) - 1)
    change = patterns - chances[:, None]
    factors = chances[:, None, None] + change[:, :, None] * points
    # A factor is zero only where it does not change, and its own share is then zero too.
    others = factors.prod(axis=0) / np.where(factors == 0, 1, factors)
    return change * (others @ weights)
