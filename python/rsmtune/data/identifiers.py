"""Columns that name a policy or a person, found by their values.

Such a column must not be fitted, stored or shown. If it repeats, it tells which rows belong
together, and those must stay on one side of every split.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rsmtune.data.columns import MISSING_LEVEL, RARE_LEVEL, Flags, Floats, Ints, with_levels_renamed

#: A level of a nearly unique column is private if fewer policies than this hold it.
FEW_POLICIES = 10
_FEWEST_VALUES = 20
# A policy has at most this many rows on average. A value with far more is a placeholder.
_MOST_ROWS_ON_AVERAGE, _MOST_ROWS = 25, 500
# With fewer values than this, a column that repeats is a rating factor of a table of cells.
_FEWEST_REPEATING_VALUES = 100
# A table of cells has each age or class equally often, as if they had been handed out. Such a
# factor has at most this many values.
_MOST_VALUES_OF_CELLS = 400
_OLDEST_AGE = 130
# Scattered whole numbers that never repeat could be a sample of policy numbers, or sums insured.
# Only there does the name decide, by one of these as a whole word.
_IDENTIFIER_WORD = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|num|number|key|ref)($|[\W_]))"
    r"|^ID[a-z]|[a-z](ID|Id|No|Nr|Num|Number|Key|Ref)$"
)
_PAIRS, _COMPARED_COLUMNS = 2000, 30


@dataclass(frozen=True)
class Identifiers:
    """The columns that are identifiers, and the column whose repeats mark one policy's rows."""

    names: list[str]
    group_name: str | None = None
    group: Ints | None = None


@dataclass(frozen=True)
class _Likeness:
    """How alike, in the other columns, the rows are that share one column's value."""

    is_one_policy: bool
    # The least share of such pairs of rows that differ in any one column.
    share_differing: float = 1.0


def find_identifiers(
    suspects: pd.DataFrame, others: pd.DataFrame, periods: pd.DataFrame
) -> Identifiers:
    """Look among `suspects` for identifiers, and for the group.

    Columns hold floats or categories. `others` are the features, in which a policy's rows
    agree; `periods` are further columns that may tell those rows apart.
    """
    names, groups = [], {}
    for name, column in suspects.items():
        codes = _value_codes(column)
        counts = np.bincount(codes[codes >= 0])
        if len(counts) < max(_FEWEST_VALUES, counts.sum() / _MOST_ROWS_ON_AVERAGE):
            continue
        repeats = counts.sum() - len(counts) >= 0.01 * len(codes)
        likeness = _Likeness(is_one_policy=False)
        if repeats and len(counts) >= _FEWEST_REPEATING_VALUES:
            likeness = _likeness(codes, others.drop(columns=name, errors="ignore"), periods)
        if column.dtype == "category":
            is_private = private_levels(column.array, None)[column.cat.codes]
            is_named = (column != MISSING_LEVEL).to_numpy()
            is_identifier = likeness.is_one_policy or is_private.sum() >= 0.9 * is_named.sum()
        else:
            is_identifier = _are_serial_numbers(column.to_numpy()[codes >= 0], str(name), likeness)
        if is_identifier:
            names.append(str(name))
        if repeats and (is_identifier or likeness.is_one_policy):
            groups[str(name)] = _with_own_groups_for_gaps(codes)
    if not groups:
        return Identifiers(names)
    # An identifier goes before a quantity that happens to mark policies, and a customer before
    # the customer's policies.
    group_name = min(groups, key=lambda name: (name not in names, groups[name].max()))
    return Identifiers(names, group_name, groups[group_name])


def _value_codes(column: pd.Series) -> Ints:
    """Each row's value by its rank from 0, or -1 where it is missing or a placeholder."""
    if column.dtype == "category":
        codes = np.where(column == MISSING_LEVEL, -1, column.cat.codes).astype(np.int64)
    else:
        codes = pd.factorize(column, sort=True)[0]
    counts = np.bincount(codes + 1)
    is_value = (counts > 0) & (counts <= min(_MOST_ROWS, max(0.05 * len(codes), FEW_POLICIES)))
    is_value[0] = False
    if counts[is_value].sum() < 0.5 * (len(codes) - counts[0]) and column.dtype != "category":
        return np.full(len(codes), -1)
    return np.where(is_value, is_value.cumsum() - 1, -1)[codes + 1]


def _with_own_groups_for_gaps(codes: Ints) -> Ints:
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _likeness(codes: Ints, features: pd.DataFrame, periods: pd.DataFrame) -> _Likeness:
    """Compare pairs of rows that share a value with pairs that have neighbouring values.

    Neighbours are the yardstick because a quantity and its own bands always agree.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(codes >= 0))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    shares_value = codes[rows[1:]] == codes[rows[:-1]]
    within, between = (
        rng.choice(np.flatnonzero(kind), _PAIRS) for kind in (shares_value, ~shares_value)
    )
    starts = np.r_[within, between]
    pairs = np.r_[rows[starts], rows[starts + 1]]
    has_period, closeness, differing = False, [], []
    compared = [(column, True) for _, column in features.iloc[:, :_COMPARED_COLUMNS].items()]
    for column, is_feature in compared + [(column, False) for _, column in periods.items()]:
        distance_within, distance_between = _distances(column.iloc[pairs]).reshape(2, _PAIRS)
        equal_within, equal_between = np.mean(distance_within == 0), np.mean(distance_between == 0)
        if equal_between > 0.03 and equal_within < equal_between / 4:
            has_period = True  # A policy has one row a year, or one a cover.
        elif is_feature and equal_between < 0.95:
            closeness.append(1 - distance_within.mean() / distance_between.mean())
            differing.append((1 - equal_within) / (1 - equal_between))
    if not closeness:
        return _Likeness(is_one_policy=False)
    share_agreeing = np.mean(np.array(closeness) > 0.7)
    # Rows in one postcode agree too, on all that describes the place. But their number varies
    # by chance, and nothing like a year counts them off.
    counts = np.bincount(codes[rows])
    if has_period:
        return _Likeness(bool(share_agreeing >= 0.25), min(differing))
    if counts.min() > 1 and counts.var() < counts.mean() / 2:
        return _Likeness(bool(share_agreeing >= 0.5), min(differing))
    is_plausible = counts.mean() <= 6 or len(closeness) >= 4
    return _Likeness(bool(is_plausible and share_agreeing > 0.75), min(differing))


def _distances(values: pd.Series) -> Floats:
    """How far each value of the first half is from its partner in the second, in ranks."""
    if values.dtype == "category":
        first, second = values.cat.codes.to_numpy().reshape(2, -1)
        return (first != second).astype(float)
    first, second = values.fillna(np.inf).rank().to_numpy().reshape(2, -1)
    return np.abs(first - second)


def _are_serial_numbers(values: Floats, name: str, likeness: _Likeness) -> bool:
    """Whether whole numbers were handed out, one to a policy, and not measured.

    Among measured numbers, two rows are equal about half as often as they are one step apart.
    Serial numbers are far too often one step apart for how seldom they are equal.
    """
    if (values % 1).any() or not 0 <= values.min() <= values.max() < 2**63:
        return False
    distinct, counts = np.unique(values.astype(np.int64), return_counts=True)
    gaps = np.diff(distinct)
    is_step = gaps == np.gcd.reduce(gaps)
    is_one_each = likeness.is_one_policy or len(distinct) >= 0.95 * len(values)
    digits = {len(str(value)) for value in distinct[[0, -1]]}
    is_long_code = len(digits) == 1 and digits.pop() >= 7
    is_round = np.gcd.reduce(distinct) % 10 == 0
    if is_one_each and not is_round and (is_long_code or _IDENTIFIER_WORD.search(name)):
        return True
    if not is_one_each and len(distinct) <= _MOST_VALUES_OF_CELLS:
        return False
    if counts.max() == 1 and is_step.all():
        # A table with a row for each age starts later than row numbers do, and ends sooner.
        return not (distinct[0] > 1 and distinct[-1] <= _OLDEST_AGE)
    neighbours = float(counts[:-1][is_step] @ counts[1:][is_step])
    equal_pairs = float(counts @ (counts - 1)) / 2
    if likeness.is_one_policy:
        # Count policies, and not rows. Two policies share a value where its rows differ.
        neighbours, equal_pairs = is_step.sum(), 2 * likeness.share_differing * len(distinct)
    return bool(neighbours - 2 * equal_pairs > 5 * np.sqrt(3 * neighbours))


def private_levels(labels: pd.Categorical, group: Ints | None) -> Flags:
    """Which levels few policies hold, if the column is nearly unique; otherwise none."""
    codes, count = labels.codes.astype(np.int64), len(labels.categories)
    if count < _FEWEST_VALUES:
        return np.zeros(count, dtype=bool)
    if group is not None:
        codes = pd.unique(group * count + codes) % count
    holders = np.bincount(codes, minlength=count) * (labels.categories != MISSING_LEVEL)
    is_rare = (holders > 0) & (holders < FEW_POLICIES)
    # A placeholder such as "unknown" says nothing of how unique the real values are.
    ordinary = holders[(holders > 0) & (holders < max(FEW_POLICIES, 0.01 * len(codes)))]
    is_nearly_unique = is_rare.sum() >= _FEWEST_VALUES and ordinary.mean() <= 2
    return is_rare & is_nearly_unique


def without_private_levels(
    features: pd.DataFrame, group: Ints | None
) -> tuple[pd.DataFrame, list[str]]:
    """Pool each column's private levels into one. Returns a note on each such column too."""
    pooled, notes = {}, []
    for name, column in features.select_dtypes("category").items():
        is_private = private_levels(column.array, group)
        if is_private.any():
            names = np.where(is_private, RARE_LEVEL, column.cat.categories).tolist()
            pooled[name] = with_levels_renamed(column.cat.codes.to_numpy(), names)
            notes.append(
                f"{name!r} is nearly unique, so its {is_private.sum():,} levels that fewer than "
                f"{FEW_POLICIES} policies hold are pooled as {RARE_LEVEL}."
            )
    return features.assign(**pooled), notes
