"""Why each policy has its price: Shapley values on the link scale, against typical policies."""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.doe.frames import require_count
from rsmtune.models.component import Component, Summand
from rsmtune.models.composites import Blend
from rsmtune.models.fitted import Model

# Exact values are measured against this many typical policies.
_TYPICAL = 100
# The work for a term doubles with each of its columns.
_MOST_COLUMNS_OF_A_TERM = 3


def contributions(model: Model, table: pd.DataFrame, draws: int) -> pd.DataFrame:
    """Each column's share in each row's link value. With the base, they add up to it exactly.

    They are exact for tables, GLMs and boosted trees. For others, `draws` orders are sampled.
    """
    require_count("draws", draws, 1)
    x, given = model.encode(table)
    names = model.schema.names
    free = [j for j, name in enumerate(names) if name not in model.held]
    shares, base = np.zeros(x.shape, order="F"), model.shift + np.log(model.markup)
    for part, weight in _weighted_parts(model) if len(x) else ():
        explainer = _Explainer(model.schema, part, x[0], free, draws)
        own = model.with_new_levels([part], x, explainer.shares)
        shares += weight * own
        base += weight * (model.with_new_levels([part], x[:1])[0] - own[0].sum())
    result = {"(base)": base} | {names[j]: shares[:, j] for j in free}
    if model.offset or model.baseline:
        result["(offset and tariff)"] = given
    return pd.DataFrame(result, index=table.index)


def _weighted_parts(model: Model) -> list[tuple[Component, float]]:
    """The components whose weighted sum is the link value."""
    waiting = [(member, 1 / len(model.members)) for member in model.members]
    waiting += [(model.base, 1.0)] if model.base else []
    parts = []
    while waiting:
        part, weight = waiting.pop()
        if isinstance(part, Blend):
            waiting += zip(part.parts, weight * np.array(part.weights), strict=True)
        else:
            parts.append((part, weight))
    return parts


class _Explainer:
    """Works out one component's Shapley values. Only the `free` columns differ between rows."""

    def __init__(
        self, schema: Schema, part: Component, row: Floats, free: list[int], draws: int
    ) -> None:
        self.part, self.free = part, free
        self.typical, self.drawn = (_typical_rows(schema, n, row, free) for n in (_TYPICAL, draws))

    def shares(self, x: Floats) -> Floats:
        """A share for each cell of these rows."""
        summands = self.part.summands()
        if summands is None or any(len(s.columns) > _MOST_COLUMNS_OF_A_TERM for s in summands):
            exact = self.part.contributions(x, self.typical, self.free)
            return self._sampled(x) if exact is None else exact
        shares = np.zeros(x.shape, order="F")
        for summand in summands:
            self._add_shares(summand, x, shares)
        return shares

    def _add_shares(self, summand: Summand, x: Floats, shares: Floats) -> None:
        """Shapley's formula itself, over every subset of a term's columns."""
        columns = [j for j in summand.columns if j in self.free]
        count = len(columns)
        for size in range(count + 1):
            for known in combinations(columns, size):
                worth = self._mean_given(summand, x, known, is_whole=size == count)
                for j in columns:
                    others = size - (j in known)
                    sign = 1 if j in known else -1
                    shares[:, j] += worth * (sign / (count * comb(count - 1, others)))

    def _mean_given(
        self, summand: Summand, x: Floats, known: Sequence[int], *, is_whole: bool
    ) -> Floats:
        """A term's mean over the typical policies, given each row's values in some columns."""
        if is_whole:
            return summand.value(x)
        if not known:
            return summand.value(self.typical).mean(keepdims=True)
        groups = pd.DataFrame(x[:, known]).groupby(list(range(len(known))), dropna=False)
        places = groups.ngroup().to_numpy()
        examples = np.empty(groups.ngroups, dtype=np.int64)
        examples[places] = np.arange(len(x))
        rows, total = np.asfortranarray(x[examples]), np.zeros(len(examples))
        unknown = [j for j in summand.columns if j not in known]
        for typical in self.typical:
            rows[:, unknown] = typical[unknown]
            total += summand.value(rows)
        return total[places] / len(self.typical)

    def _sampled(self, x: Floats) -> Floats:
        """Each draw turns a typical policy into the given one, by columns in a random order."""
        order, rng, shares = self.free, np.random.default_rng(0), np.zeros(x.shape)
        for draw, typical in enumerate(self.drawn):
            order = order[::-1] if draw % 2 else rng.permutation(order).tolist()
            rows = np.tile(typical, (len(x), 1))
            before = self.part.predict_link(rows[:1])
            for j in order:
                rows[:, j] = x[:, j]
                after = self.part.predict_link(rows)
                shares[:, j] += after - before
                before = after
        return shares / len(self.drawn)


def _typical_rows(schema: Schema, count: int, row: Floats, free: list[int]) -> Floats:
    """Made-up policies that have each free column's levels or bands in their training shares."""
    rows = np.tile(row, (count, 1))
    for j in free:
        column = schema.columns[j]
        codes = column.typical_codes(j, count)
        if column.levels is None:
            starts = np.array(column.starts)
            # A heap or a tail sits at its band's start, so other bands stand at their middle.
            middles = np.r_[starts[:1], (starts[1:-1] + starts[2:]) / 2, starts[1:][-1:], np.nan]
            codes = middles[codes.astype(int)].clip(*column.span)
        rows[:, j] = codes
    return rows
