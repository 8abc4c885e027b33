"""What a model learned about its columns, replayed on any later table."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.bands import band_of, band_starts
from rsmtune.data.columns import (
    MISSING_LEVEL,
    RARE_LEVEL,
    TRUTH_WORDS,
    Flags,
    Floats,
    Ints,
    as_labels,
    as_numbers,
    find_column,
    holds_dates,
)
from rsmtune.data.numbers import MISSING_WORDS, read_by_either_mark
from rsmtune.errors import InputError

UNSEEN = -1.0
_NEUTRAL_DRAWS = 32
_BANDS = 10
SPREADSHEET_DAY_OF_1970 = 25_569


@dataclass(frozen=True)
class Column:
    """One feature, with the exposure's share in each of its levels or, if numeric, its bands."""

    name: str
    levels: tuple[str, ...] | None = None
    shares: tuple[float, ...] = ()
    median: float = 0.0
    has_missing: bool = False
    starts: tuple[float, ...] = ()
    span: tuple[float, ...] = ()  # the least and the greatest value
    is_date: bool = False  # whether its numbers are days since 1970
    order: tuple[str, ...] = ()  # an ordered category's levels, from first to last

    @classmethod
    def learn(
        cls,
        name: str,
        column: pd.Series,
        volume: Floats,
        order: Sequence[str],
        listed: Sequence[str],
        *,
        is_date: bool,
    ) -> Self:
        """Describe a column of floats or categories. `listed` levels are kept even without rows."""
        if column.dtype == "category":
            totals = np.bincount(column.cat.codes, volume)
            seen = np.flatnonzero(totals)
            levels = column.cat.categories[seen]
            empty = pd.Index(listed, dtype=object).difference(levels, sort=False)
            shares = np.r_[totals[seen] / totals.sum(), np.zeros(len(empty))]
            return cls(name, (*levels, *empty), tuple(shares.tolist()), order=tuple(order))
        values = column.to_numpy()
        missing = np.isnan(values)
        present = np.zeros(1) if missing.all() else values[~missing]
        starts = band_starts(present, _BANDS).tolist()
        shares = np.bincount(band_of(values, starts), volume, len(starts) + 1) / volume.sum()
        return cls(
            name,
            shares=tuple(shares.tolist()),
            median=float(np.median(present)),
            has_missing=bool(missing.any()),
            starts=tuple(starts),
            span=(float(present.min()), float(present.max())),
            is_date=is_date,
        )

    @property
    def ranks(self) -> Ints:
        """Each level's place in the order. Levels outside it, such as a gap, come last."""
        ranks = pd.Index(self.order, dtype=object).get_indexer(self.levels or ())
        return np.where(ranks < 0, len(self.order), ranks)

    def in_reading_order(self, codes: Ints) -> Ints:
        """Codes by the category's own order or else as people sort, with P2 before P10."""
        levels, ranks = self.levels or (), self.ranks

        def key(code: int) -> tuple[Any, ...]:
            parts = re.split(r"(\d+)", levels[code], flags=re.ASCII)
            words = [
                (len(p.lstrip("0")), p.lstrip("0")) if i % 2 else p.casefold()
                for i, p in enumerate(parts)
            ]
            return ranks[code], levels[code] in (MISSING_LEVEL, RARE_LEVEL), words

        return np.array(sorted(codes, key=key), dtype=np.int64)

    def is_unmet(self, codes: Floats) -> Flags:
        """Which of these codes stand for a level that no training row had."""
        return np.r_[np.array(self.shares) == 0, True][codes.astype(np.int64)]

    def typical_codes(self, seed: int, count: int = _NEUTRAL_DRAWS) -> Floats:
        """Levels or bands in proportion to their shares: their mean effect is the neutral one."""
        points = (np.arange(count) + 0.5) / count
        codes = np.searchsorted(np.cumsum(self.shares), points).astype(float)
        return np.random.default_rng(seed).permutation(codes)

    def numbers(self, values: pd.Series) -> Floats:
        """Each value as a number. Refuses dates that count from another day than in training."""
        numbers = as_numbers(values)
        if np.isfinite(numbers).any() and holds_dates(values) != self.is_date:
            distance = float(np.nanmedian(numbers)) - self.median
            as_serials = SPREADSHEET_DAY_OF_1970 if self.is_date else -SPREADSHEET_DAY_OF_1970
            if abs(distance - as_serials) < abs(distance) / 2:
                found = "numbers" if self.is_date else "dates"
                fitted = "dates" if self.is_date else "numbers"
                raise InputError(
                    f"Column {self.name!r} holds {found}, but the model was fitted to {fitted}. "
                    "A spreadsheet may show dates as serial numbers: format them as in training."
                )
        return numbers

    def codes(self, values: pd.Series) -> Ints:
        """Each value's level, also where a file spells it otherwise than training did."""
        labels, levels = as_labels(values), self.levels or ()
        codes = pd.Index(levels).get_indexer(labels.categories)
        if (is_new := codes == UNSEEN).any():
            is_flag = all(n.lower() in TRUTH_WORDS or _is_missing(n) for n in levels)
            keys = _meanings(levels, is_flag=is_flag)
            counts = Counter(keys)
            known = {key: code for code, key in enumerate(keys) if counts[key] == 1}
            other = levels.index(RARE_LEVEL) if RARE_LEVEL in levels else UNSEEN
            new_keys = _meanings(labels.categories[is_new], is_flag=is_flag)
            codes[is_new] = [known.get(key, other) for key in new_keys]
        return codes[labels.codes]

    def places_of(self, other: "Column") -> Ints:
        """For each level of another column and then a new one, its place in a table of this one.

        A table's last place is for a level that it does not know.
        """
        codes = np.r_[self.codes(pd.Series(other.levels)), UNSEEN]
        return np.where(codes == UNSEEN, len(self.levels or ()), codes).astype(np.int64)


def _is_missing(level: str) -> bool:
    return level == MISSING_LEVEL or level.lower() in MISSING_WORDS


def _meanings(levels: Sequence[str], *, is_flag: bool) -> list[str | float]:
    """A key for each level that its other spellings share: 007 and 7, Yes and 1, NA and a gap."""
    texts = pd.Series(levels, dtype=str)
    by_mark, mark = read_by_either_mark(texts)
    meanings: list[str | float] = []
    for level, number in zip(levels, by_mark[mark or "."], strict=True):
        if _is_missing(level):
            meanings.append(MISSING_LEVEL)
        elif is_flag:
            meanings.append(TRUTH_WORDS.get(level.lower(), level))
        else:
            meanings.append(number if abs(number) < 1e15 else level.casefold().removesuffix("."))
    return meanings


@dataclass(frozen=True)
class Schema:
    """The features of a model, in order."""

    columns: tuple[Column, ...]

    @classmethod
    def learn(
        cls,
        features: pd.DataFrame,
        volume: Floats,
        dates: Collection[str] = (),
        orders: Mapping[str, Sequence[str]] = MappingProxyType({}),
        listed: Mapping[str, Sequence[str]] = MappingProxyType({}),
    ) -> Self:
        """Record the levels, bands and medians of the training rows."""
        columns = (
            Column.learn(
                name,
                column,
                volume,
                orders.get(name, ()),
                listed.get(name, ()),
                is_date=name in dates,
            )
            for name, column in features.items()
        )
        return cls(tuple(columns))

    def to_stored(self) -> dict[str, Any]:
        """The schema as the stored formats hold it."""
        columns = [
            {
                "name": column.name,
                "levels": column.levels,
                "shares": column.shares,
                "median": column.median,
                "has_missing": column.has_missing,
                "starts": column.starts,
                "span": column.span,
                "is_date": column.is_date,
                "order": column.order,
            }
            for column in self.columns
        ]
        return {"columns": columns}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_stored`."""
        columns = (
            Column(
                name=each["name"],
                levels=None if each["levels"] is None else tuple(each["levels"]),
                shares=tuple(np.array(each["shares"], float).tolist()),
                median=each["median"],
                has_missing=each["has_missing"],
                starts=tuple(each["starts"]),
                # JSON has no infinity, which is the span of a column from a tariff's file.
                span=(-np.inf, np.inf) if None in each["span"] else tuple(each["span"]),
                is_date=each.get("is_date", False),
                order=tuple(each.get("order", ())),
            )
            for each in stored["columns"]
        )
        return cls(tuple(columns))

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [column.name for column in self.columns]

    @property
    def categorical(self) -> list[int]:
        """The positions of the categorical features."""
        return [j for j, column in enumerate(self.columns) if column.levels is not None]

    def encode(
        self, table: pd.DataFrame, skipped: Collection[str] = ()
    ) -> tuple[Floats, list[str]]:
        """A matrix of numbers and level codes, and a note on each kind of value not met before.

        A new level gets the code `UNSEEN`. A gap in a column that had none in training gets
        the median; other gaps stay NaN, for the model to treat as it learned to. A `skipped`
        column is not read, and gets its median or its first level.
        """
        x = np.empty((len(table), len(self.columns)), order="F")
        notes = []
        for j, column in enumerate(self.columns):
            if column.name in skipped:
                x[:, j] = column.median
                continue
            values = table[find_column(table, column.name, "a feature of the model")]
            if column.levels is not None:
                x[:, j] = column.codes(values)
                new, what = x[:, j] == UNSEEN, "a level not met in training"
            else:
                x[:, j] = column.numbers(values)
                new, what = np.isnan(x[:, j]) & (not column.has_missing), "no value"
                x[new, j] = column.median
            if new.any():
                notes.append(
                    f"{new.sum():,} rows have {what} in {column.name!r} "
                    "and get that column's neutral value."
                )
        return x, notes

    def outside(self, x: Floats) -> dict[str, int]:
        """For each numeric column, how many encoded rows lie outside its training range."""
        return {
            column.name: int(((values < column.span[0]) | (values > column.span[1])).sum())
            for column, values in zip(self.columns, x.T, strict=True)
            if column.span
        }
