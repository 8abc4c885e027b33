"""From a grid of texts, as a CSV file or a worksheet holds them, to a typed table."""

from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rsmtune.data.columns import Flags, Floats, with_dates_settled
from rsmtune.data.numbers import are_codes, read_by_either_mark
from rsmtune.data.texts import Texts
from rsmtune.errors import InputError
from rsmtune.io.totals import total_rows


@dataclass(frozen=True)
class Contents:
    """A file's table, and the same rows and columns with each cell as the file has it."""

    table: pd.DataFrame
    cells: pd.DataFrame


@dataclass(frozen=True)
class Typing:
    """How a file's texts become values.

    Attributes
    ----------
    decimal
        The decimal mark that the user named.
    usual_decimal
        The mark to take where nothing in the file shows it; without one, that is refused.
    categorical
        Columns whose cells are codes, and stay text.
    """

    decimal: str | None = None
    usual_decimal: str | None = None
    categorical: Collection[str] = ()


def header_row(filled: Sequence[int]) -> int:
    """Which row is the header, given how many cells each of the first rows fills.

    A title fills a few cells; a header fills all, or all but R's row names.
    """
    fullest = max(filled)
    return next(i for i, count in enumerate(filled) if count >= max(fullest - 1, min(fullest, 2)))


def typed_table(
    grid: pd.DataFrame, name: str, typing: Typing, originals: pd.DataFrame | None = None
) -> Contents:
    """Type a grid whose first row is the header. `originals` are a workbook's own values."""
    with ThreadPoolExecutor() as threads:
        distinct = threads.map(Texts.of, (column for _, column in grid.items()))
        columns = dict(zip(grid.columns, distinct, strict=True))
    columns = {position: texts for position, texts in columns.items() if any(texts.distinct)}
    is_filled = np.array([(t.distinct != "").to_numpy()[t.places] for t in columns.values()]).T
    rows = np.flatnonzero(is_filled.any(axis=1) & ~_repeats_header(list(columns.values())))
    rows = _without_footnotes(rows, list(columns.values()), is_filled)
    names = _column_names(list(columns.values()), name)
    body = [_at_rows(texts, n, rows)[0] for texts, n in zip(columns.values(), names, strict=True)]
    declared = {each.casefold() for each in typing.categorical}
    numbers = _read_all_numbers(
        [t for t in body if t.name.casefold() not in declared], name, typing
    )
    is_policy = ~_totals(body, numbers, name)
    table = {}
    for texts in body:
        kept, used = _at_rows(texts, texts.name, is_policy)
        values = _typed(kept, numbers[texts.name][used]) if texts.name in numbers else _text(kept)
        table[texts.name] = values.take(kept.places).reset_index(drop=True)
    cells = (grid if originals is None else originals)[list(columns)].iloc[rows[is_policy]]
    cells = cells.set_axis(names, axis=1).reset_index(drop=True)
    return Contents(with_dates_settled(pd.DataFrame(table)), cells)


def _repeats_header(columns: list[Texts]) -> Flags:
    """The header, and its repeats where files were joined end to end."""
    is_header = np.all([texts.places == texts.places[0] for texts in columns], axis=0)
    return np.asarray(is_header)


def _without_footnotes(rows: np.ndarray, columns: list[Texts], is_filled: Flags) -> np.ndarray:
    """Leave out last rows that hold one cell of several words, such as "Source: ..."."""
    while len(rows) > 1 and len(columns) > 2 and is_filled[rows[-1]].sum() == 1:
        texts = columns[is_filled[rows[-1]].argmax()]
        if " " not in texts.distinct[texts.places[rows[-1]]]:
            break
        rows = rows[:-1]
    return rows


def _column_names(columns: list[Texts], file_name: str) -> list[str]:
    headings = (" ".join(texts.distinct[texts.places[0]].split()) for texts in columns)
    names = [heading or f"column_{number}" for number, heading in enumerate(headings, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{file_name} has more than one column named {repeated[0]!r}.")
    return names


def _at_rows(texts: Texts, name: str, rows: np.ndarray) -> tuple[Texts, np.ndarray]:
    """The texts of some rows, and the positions of their distinct ones among those of all rows."""
    places = texts.places[rows]
    is_used = np.bincount(places, minlength=len(texts.distinct)) > 0
    distinct = texts.distinct[is_used].reset_index(drop=True)
    return Texts(name, distinct, (np.cumsum(is_used) - 1)[places]), np.flatnonzero(is_used)


def _read_all_numbers(columns: list[Texts], file_name: str, typing: Typing) -> dict[str, Floats]:
    """Each column's distinct texts as numbers, or NaN. Other columns settle what 1.234 means."""
    readings = {texts.name: read_by_either_mark(texts.distinct) for texts in columns}
    # One stray text, such as the label of a total, does not stop a column from being numeric.
    numeric = [
        texts
        for texts in columns
        if max(each.count() for each in readings[texts.name][0].values())
        >= max(texts.present.sum() - 1, 1)
    ]
    shown = {readings[texts.name][1] for texts in numeric} - {None}
    file_mark = shown.pop() if len(shown) == 1 else None if shown else typing.usual_decimal
    for texts in numeric if not (typing.decimal or file_mark) else ():
        by_mark, own_mark = readings[texts.name]
        doubtful = texts.distinct[(by_mark["."] - by_mark[","]).abs() > 0]
        if own_mark is None and len(doubtful):
            raise InputError(
                f"{file_name} holds {doubtful.iloc[0]!r} in column {texts.name!r}, so its decimal "
                "mark is unclear. Name it with `decimal`."
            )
    return {
        name: by_mark[typing.decimal or own_mark or file_mark or "."].to_numpy(float)
        for name, (by_mark, own_mark) in readings.items()
    }


def _totals(columns: list[Texts], numbers: dict[str, Floats], file_name: str) -> Flags:
    count = len(columns[0].places)
    numeric, is_unusual = [], np.zeros(count, dtype=bool)
    for texts in columns:
        is_number = np.isfinite(numbers.get(texts.name, np.full(len(texts.distinct), np.nan)))
        is_numeric = 2 * texts.counts[is_number].sum() > texts.counts[texts.present].sum()
        lacks_value = ~(is_number if is_numeric else (texts.distinct != "").to_numpy())[
            texts.places
        ]
        if lacks_value.sum() <= max(1, count / 4):
            is_unusual |= lacks_value
        if is_numeric:
            numeric.append(numbers[texts.name][texts.places])
    return total_rows(np.array(numeric).reshape(len(numeric), count).T, is_unusual, file_name)


def _text(texts: Texts) -> pd.Series:
    return texts.distinct.mask(texts.distinct == "")


def _typed(texts: Texts, numbers: Floats) -> pd.Series:
    """A column's distinct texts as truth values, numbers or text."""
    present, lowered = texts.present, texts.distinct.str.lower()
    if not present.any():
        return _text(texts)
    if lowered[present].isin(["true", "false"]).all():
        flags = lowered.map({"true": True, "false": False})
        return flags.astype(bool if present.all() else "boolean")
    if (
        np.isnan(numbers[present]).any()
        or are_codes(texts.distinct, texts.counts)
        or _may_be_dotted_codes(texts, numbers)
    ):
        return _text(texts)
    is_whole = np.isfinite(numbers) & (numbers == np.round(numbers))
    has_fractions = not is_whole.all() or lowered.str.contains(r"[.,]0\d?$|\de|%").any()
    return pd.Series(numbers).astype(float if has_fractions else np.int64)


def _may_be_dotted_codes(texts: Texts, numbers: Floats) -> bool:
    """Whether 1.1 and 1.10 both occur often. They stay text, since `categorical` may name them."""
    if len(numbers) > 1000 or not texts.distinct[texts.present].str.fullmatch(r"\d+\.\d\d?").all():
        return False
    common = numbers[(texts.counts > 1) & texts.present]
    return len(np.unique(common)) < len(common)
