"""Whether each feature is a number or a category, as its values show."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.columns import (
    MISSING_LEVEL,
    RARE_LEVEL,
    TRUTH_WORDS,
    Floats,
    as_labels,
    as_numbers,
    holds_times,
    label,
    refuse_rows,
    with_levels_renamed,
)
from rsmtune.data.numbers import SPREADSHEET_ERROR, are_codes
from rsmtune.data.schema import Column
from rsmtune.data.texts import Texts
from rsmtune.errors import InputError

# Up to this many distinct numbers in a column of text are harmless as levels.
_FEW_VALUES = 20
_OUT_OF_ORDER = [MISSING_LEVEL, RARE_LEVEL]


def read_features(table: pd.DataFrame, categorical: Sequence[str]) -> pd.DataFrame:
    """Make each column floats (numbers, dates) or categories (all else, and as declared)."""
    features: dict[str, Floats | pd.Categorical] = {}
    for name, column in table.items():
        if name not in categorical and is_quantity(column):
            features[name] = as_numbers(column)
        else:
            features[name] = _as_levels(column)
    return pd.DataFrame(features, index=pd.RangeIndex(len(table)))


def level_orders(
    table: pd.DataFrame, features: pd.DataFrame, declared: Mapping[str, Sequence[Any]]
) -> dict[str, list[str]]:
    """For each ordered category its levels in order: as `declared`, or as its type has them."""
    orders = {}
    for name, column in features.select_dtypes("category").items():
        is_typed = table[name].dtype == "category" and table[name].cat.ordered
        if name not in declared and not is_typed:
            continue
        levels = column.cat.categories
        listed = pd.Series(
            declared.get(name) or list(table[name].cat.categories if is_typed else ())
        )
        # The list may spell a level otherwise than the table does.
        codes = Column(name, tuple(levels)).codes(listed.astype(object))
        # A listed level keeps its place even if no row has it yet.
        spelt = np.where(codes >= 0, levels[codes], listed.map(label))
        in_order = pd.Index(pd.unique(spelt)).difference(_OUT_OF_ORDER, sort=False)
        if len(lacking := levels.difference([*in_order, *_OUT_OF_ORDER])):
            raise InputError(f"`ordered` gives no place to the level {lacking[0]!r} of {name!r}.")
        orders[name] = list(in_order)
    return orders


def is_quantity(column: pd.Series) -> bool:
    """Whether a column holds numbers or times. Refuses one that a few stray words have spoilt."""
    if pd.api.types.is_bool_dtype(column):
        return False
    if pd.api.types.is_numeric_dtype(column) or holds_times(column) or column.isna().all():
        return True
    texts = Texts.of(column)
    if not texts.spell_times and (
        column.dtype == "category" or are_codes(texts.distinct, texts.counts)
    ):
        return False
    is_stray = np.isnan(texts.quantities) & texts.present
    if is_stray.any():
        if _is_spoilt(texts, is_stray):
            kind = "dates" if texts.spell_times else "numbers"
            rule = f"holds {kind} and text; mend the text, or list the column in `categorical`"
            refuse_rows(is_stray[texts.places], column, rule)
        return False
    if texts.spell_times or pd.api.types.infer_dtype(column) != "string":
        return True
    # Text of digits alone is taken at its word, as postcodes are. Anything more that is written
    # with the numbers, such as a fraction, a currency or NULL, shows that they are quantities.
    only_digits = texts.distinct.str.fullmatch(r"\d*").all()
    quantities = texts.quantities[texts.present]
    is_spelt_twice = len(np.unique(quantities)) < len(quantities)
    return not only_digits and (len(quantities) > _FEW_VALUES or is_spelt_twice)


def _is_spoilt(texts: Texts, is_stray: np.ndarray) -> bool:
    """Whether the texts that spell no quantity are too few to make the column one of categories."""
    readable, stray = texts.present.sum() - is_stray.sum(), is_stray.sum()
    if readable > _FEW_VALUES:
        # Amounts in two currencies, or dates in a form that is not known, differ only in digits.
        shapes = texts.distinct[is_stray].str.replace(r"[\d.,' ]+", "", regex=True).nunique()
        are_whole_digits = texts.distinct[~is_stray].str.fullmatch(r"\d*").all()
        return bool(stray < readable / 9 or (shapes <= 3 and not are_whole_digits))
    return bool(readable > 2 and texts.counts[is_stray].sum() <= len(texts.places) / 500)


def _as_levels(column: pd.Series) -> pd.Categorical:
    """Read a column as categories, each word in its commonest spelling."""
    labels = as_labels(column)
    levels = pd.Series(labels.categories, dtype=str)
    is_error = levels.str.fullmatch(SPREADSHEET_ERROR).to_numpy(bool)
    refuse_rows(is_error[labels.codes], column, "holds a spreadsheet's error value")
    is_flag = levels[levels != MISSING_LEVEL].str.lower().isin(list(TRUTH_WORDS)).all()

    def meaning(level: str) -> str | bool:
        if is_flag:
            return TRUTH_WORDS.get(level.lower(), level)
        # In a code, unlike a word, letter case may matter.
        word = level.removesuffix(".")
        is_word = len(word) > 2 and re.sub("[ -]", "", word).isalpha()
        return word.casefold() if is_word else level

    commonest: dict[str | bool, str] = {}
    for level in pd.Series(labels).value_counts().index:
        commonest.setdefault(meaning(level), level)
    return with_levels_renamed(labels.codes, [commonest[meaning(level)] for level in levels])
