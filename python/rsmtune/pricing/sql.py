"""A tariff as one query, which SQLite, DuckDB and PostgreSQL all run."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from rsmtune.data.columns import MISSING_LEVEL, OTHER, RARE_LEVEL, TRUTH_WORDS
from rsmtune.errors import InputError
from rsmtune.models.fitted import Model
from rsmtune.pricing.formulas import rate_formula

#: No text of the user's stands in a comment, where a line break would end it.
FIRST_LINE = "-- A tariff from rsmtune: the annual rate of each row of the table policies."


def tariff_query(models: Mapping[str, Model], rows: Mapping[str, pd.DataFrame]) -> str:
    """The query for each peril's model and rows of `Tariff.table`. A lone one has no name."""
    names = {
        peril: _quoted(f"{peril}: annual_rate", '"') if peril else "annual_rate" for peril in rows
    }
    rates = "".join(f"  {_rate(models[peril], rows[peril])} AS {names[peril]},\n" for peril in rows)
    query = f"SELECT\n{rates}  policies.*\nFROM policies"
    if "" not in rows:
        total = " + ".join(f"priced.{name}" for name in names.values())
        query = f"SELECT {total} AS annual_rate, priced.*\nFROM (\n{query}\n) AS priced"
    return f"{FIRST_LINE}\n{query};\n"


def _rate(model: Model, rows: pd.DataFrame) -> str:
    value = "addition" if "addition" in rows else "relativity"
    dates = {column.name for column in model.schema.columns if column.is_date}
    terms = [_as_double(_number(rows[value].iloc[0]))]
    for _, own in rows[1:].groupby("table", sort=False):
        terms.append(_case(own.rename(columns={value: "value"}), 1, dates, "  "))
    return rate_formula(model, terms, lambda name: _as_double(_column(name)), "\n  ")


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot hold the null character in {text!r}.")
    return quote + text.replace(quote, 2 * quote) + quote


def _column(name: str) -> str:
    # Without its table, SQLite would take the name of a column that it lacks for a text.
    return "policies." + _quoted(name, '"')


def _as_double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def _number(value: float) -> str:
    """With an exponent, DuckDB reads a double, and not a decimal that may overflow."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _case(rows: pd.DataFrame, k: int, dates: Collection[str], indent: str) -> str:
    """The expression that looks a policy up in these rows, by their columns from the `k`-th on."""
    if rows["value"].nunique() == 1:
        return _number(rows["value"].iloc[0])
    name, is_numeric = rows[f"column_{k}"].iloc[0], rows[f"from_{k}"].notna().any()
    keys = rows[f"from_{k}"].fillna(np.inf) if is_numeric else rows[f"band_{k}"]
    if f"column_{k + 1}" in rows and rows[f"column_{k + 1}"].notna().any():
        parts = rows.groupby(keys, sort=False)
        results = {key: _case(own, k + 1, dates, indent + "  ") for key, own in parts}
    else:
        results = dict(zip(keys, map(_number, rows["value"]), strict=True))
    branches, otherwise = (
        _band_branches(name, results, is_date=name in dates)
        if is_numeric
        else _level_branches(name, results)
    )
    lines = [f"WHEN {condition} THEN {result}" for condition, result in branches]
    if not lines:
        return otherwise
    return f"\n{indent}  ".join(["CASE", *lines, f"ELSE {otherwise}"]) + f"\n{indent}END"


def _band_branches(
    name: str, results: dict[float, str], *, is_date: bool
) -> tuple[list[tuple[str, str]], str]:
    """Dates are compared as ISO text, which all three databases give for one."""
    branches = [(f"{_column(name)} IS NULL", results.pop(np.inf))]
    value = f"CAST({_column(name)} AS TEXT)" if is_date else _as_double(_column(name))
    starts = sorted(results)
    for start, following in pairwise(starts):
        if results[start] != results[following]:
            edge = _moment(following) if is_date else _number(following)
            branches.append((f"{value} < {edge}", results[start]))
    return branches, results[starts[-1]]


def _moment(days: float) -> str:
    moment = np.datetime64(round(days * 86_400), "s")
    return "'" + str(moment).replace("T", " ").removesuffix(" 00:00:00") + "'"


def _level_branches(name: str, results: dict[str, str]) -> tuple[list[tuple[str, str]], str]:
    other = results.pop(OTHER)
    other = results.get(RARE_LEVEL, other)
    texts: dict[str, list[str]] = {}
    for level, spellings in _spellings(list(results)).items():
        if results[level] != other:
            texts.setdefault(results[level], []).extend(_quoted(each, "'") for each in spellings)
    value = f"TRIM(COALESCE(CAST({_column(name)} AS TEXT), ''))"
    return [(f"{value} IN ({', '.join(each)})", result) for result, each in texts.items()], other


def _spellings(levels: Sequence[str]) -> dict[str, list[str]]:
    """Each level, and the other texts that a database may give for it and for no other level."""
    are_flags = all(level.lower() in TRUTH_WORDS or level == MISSING_LEVEL for level in levels)
    others = {}
    for level in levels:
        alike = set()
        if level == MISSING_LEVEL:
            alike = {""}
        elif are_flags:
            alike = {"true", "1", "1.0"} if TRUTH_WORDS[level.lower()] else {"false", "0", "0.0"}
        elif level.removeprefix("-").isdecimal():
            alike = {str(int(level)), f"{int(level)}.0"}
        others[level] = sorted(alike - {level})
    counts = Counter([*levels, *(text for texts in others.values() for text in texts)])
    return {
        level: [level, *(t for t in texts if counts[t] == 1)] for level, texts in others.items()
    }
