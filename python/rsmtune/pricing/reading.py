"""Reading rating tables back, as someone may have edited them."""

import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise, takewhile
from math import inf, isclose
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.columns import MISSING_LEVEL, OTHER, RARE_LEVEL, Floats, label
from rsmtune.data.schema import Column, Schema
from rsmtune.errors import InputError
from rsmtune.io.writing import require_ending
from rsmtune.models.fitted import Model
from rsmtune.models.tariff.tables import Axis, Table, Tables
from rsmtune.pricing.facts import NUMERIC_FACTS, family_of, read_fact
from rsmtune.pricing.labels import Span, check_of, span_of
from rsmtune.pricing.listing import PERIL
from rsmtune.pricing.perils import PerilTariffs
from rsmtune.pricing.sheets import Row, rows_in_file, rows_in_frame
from rsmtune.pricing.tariff import Tariff

TARIFF_ENDINGS = (".xlsx", ".csv", ".ods")


def read_tariff(path: str | Path, *, encoding: str | None = None) -> Tariff | PerilTariffs:
    """Read rating tables that `export` wrote, with any edits.

    A gap, an overlap or a bad number is refused, with its sheet and cell.

    Parameters
    ----------
    path
        An ``.xlsx``, ``.ods`` or ``.csv`` file.
    encoding
        Of a CSV file that is not Unicode or Windows-1252.
    """
    path = Path(path).expanduser()
    require_ending(path, "rating tables", TARIFF_ENDINGS)
    return _tariffs(rows_in_file(path, encoding))


def names_tariff_file(path: Path) -> bool:
    """Whether a path is meant as a file of rating tables, and not as a study's folder."""
    return path.is_file() or (path.suffix.lower() in TARIFF_ENDINGS and not path.exists())


def tariff_of_table(table: pd.DataFrame) -> Tariff | PerilTariffs:
    """The tariff of a data frame like its `table`."""
    return _tariffs(rows_in_frame(table))


def as_listed(tariff: Tariff) -> Tariff:
    """A tariff as its file gives it: with controls at their held values, and rows for gaps."""
    return _tariff(rows_in_frame(tariff.table))


@dataclass(frozen=True)
class _Side:
    """A column of a table. Its keys are each row's level or start; None is other or missing."""

    column: str
    keys: list[Any]
    is_numeric: bool
    is_whole: bool = False
    has_moved: bool = False  # whether an edge has, so that the listed exposures no longer hold

    @property
    def distinct(self) -> list[Any]:
        keys = list(dict.fromkeys(key for key in self.keys if key is not None))
        return sorted(keys) if self.is_numeric else keys


def _tariffs(sheets: list[list[Row]]) -> Tariff | PerilTariffs:
    if not any(row.text(PERIL) for rows in sheets for row in rows):
        return _tariff(sheets)
    # A peril's rows stay apart by sheet, since a row that names no table follows the one above.
    perils: dict[str, list[list[Row]]] = {}
    for rows in sheets:
        for key, own in _grouped([rows], PERIL).items():
            perils.setdefault(key, []).append(own)
    return PerilTariffs({own[0][0].text(PERIL): _tariff(own) for own in perils.values()})


def _tariff(sheets: list[list[Row]]) -> Tariff:
    groups = _grouped(sheets, "table")
    base_rows = groups.pop("base", [])
    if len(base_rows) != 1:
        if base_rows:
            base_rows[1].refuse("table", "this is a second base rate.")
        first = next(rows for rows in sheets if rows)[0]
        source = first.source.partition(", sheet")[0]
        peril = f" for the peril {first.text(PERIL)!r}" if first.text(PERIL) else ""
        raise InputError(f"{source} has no row of the table `base`{peril}.")
    model, dates = _bare_model(base := base_rows[0])
    is_additive = model.family.link.is_additive
    sides = {name: _sides(rows, dates) for name, rows in groups.items()}
    schema = _schema(groups, sides, dates)
    tables = [_table(groups[name], sides[name], schema, is_additive) for name in groups]
    error = base.number_in("std_error")
    start = _effect(base, is_additive) - np.log(model.markup)
    whole = Tables(float(start), None if np.isnan(error) else error, tables)
    return Tariff(replace(model, schema=schema, members=(whole,)), whole)


def _grouped(sheets: list[list[Row]], heading: str) -> dict[str, list[Row]]:
    """The rows by their table or peril. A row that names none belongs to the one above."""
    groups: dict[str, list[Row]] = {}
    for rows in sheets:
        name = ""
        for row in rows:
            name = unicodedata.normalize("NFC", row.text(heading)).casefold() or name
            if not name:
                row.refuse(heading, f"this row names no {heading}.")
            groups.setdefault(name, []).append(row)
    return groups


def _bare_model(base: Row) -> tuple[Model, list[str]]:
    """A model with the base row's facts but no tables yet; and the columns that hold dates."""
    fields: dict[str, Any] = {}
    dates: list[str] = []
    for heading in filter(base.text, base.cells):
        text = str(base.number_in(heading)) if heading in NUMERIC_FACTS else base.text(heading)
        try:
            fields |= read_fact(heading, text)
            dates += json.loads(text) if heading == "dates" else []
        except (ValueError, TypeError):
            base.refuse(heading, f"{base.text(heading)!r} is no valid `{heading}`.")
    parameter = base.number_in("parameter")
    family = family_of(
        base.text("rule"), base.text("family") or None, parameter if parameter > 0 else None
    )
    if family is None:
        base.refuse("rule", "this is not the `rule` that was exported for the `family`.")
    return Model(family, Schema(()), (), **fields), dates


def _effect(row: Row, is_additive: bool) -> float:
    heading = "addition" if is_additive else "relativity"
    value = row.number_in(heading)
    if not (np.isfinite(value) and (is_additive or value > 0)):
        found = repr(row.text(heading)) if row.text(heading) else "an empty cell"
        row.refuse(
            heading,
            f"the {heading} must be a {'' if is_additive else 'positive '}number, not {found}.",
        )
    return value if is_additive else float(np.log(value))


def _sides(rows: list[Row], dates: Sequence[str]) -> list[_Side]:
    numbers = list(takewhile(lambda k: any(r.text(f"column_{k}") for r in rows), count(1)))
    if not numbers:
        rows[0].refuse("column_1", "this table names no column.")
    sides = []
    for k in numbers:
        name, *others = dict.fromkeys(filter(None, (row.text(f"column_{k}") for row in rows)))
        for row in (row for row in rows if row.text(f"column_{k}") in others):
            row.refuse(f"column_{k}", f"the table's other rows are of the column {name!r}.")
        if any(row.text(f"from_{k}") for row in rows):
            sides.append(_bands(rows, k, name, is_date=name in dates))
        else:
            sides.append(_Side(name, [_level(row, k) for row in rows], is_numeric=False))
    return sides


def _level(row: Row, k: int) -> str | None:
    text = row.text(f"band_{k}")
    if not text:
        row.refuse(f"band_{k}", f"this row names no level. A missing one is {MISSING_LEVEL}.")
    return None if text.casefold() == OTHER else label(text)


def _bands(rows: list[Row], k: int, column: str, *, is_date: bool) -> _Side:
    """A band starts at its `from`. Its name must leave no gap and, if edited, must agree."""
    band, start_heading = f"band_{k}", f"from_{k}"
    starts: list[float | None] = []
    named: dict[float, tuple[Row, Span | None]] = {}
    moved = set()
    for row in rows:
        start, span = row.number_in(start_heading), span_of(row.text(band), is_date=is_date)
        if not row.text(start_heading) and row.text(band).casefold() == MISSING_LEVEL:
            starts.append(None)
            continue
        if not np.isfinite(start):
            row.refuse(
                start_heading, f"a band must start at a number, not {row.text(start_heading)!r}."
            )
        if span and span.start > -inf and not isclose(span.start, start, rel_tol=1e-9):
            if _has_edited_names(row):
                row.refuse(
                    band,
                    f"the band is named {row.text(band)!r}, but starts at {start:.14g} in cell "
                    f"{row.address(start_heading)}. Make them agree.",
                )
            moved.add(start)
        starts.append(start)
        named.setdefault(start, (row, span))
    for start, following in pairwise([*sorted(named), inf]):
        row, span = named[start]
        if span and following not in moved and not isclose(span.end, following, rel_tol=1e-9):
            fault = "leaves a gap before" if span.end < following else "overlaps"
            after = (
                "the end of the table" if following == inf else f"the band from {following:.14g}"
            )
            row.refuse(band, f"the band {row.text(band)!r} {fault} {after}.")
    is_whole = any(span and span.is_whole for _, span in named.values())
    return _Side(column, starts, True, is_whole and not any(s % 1 for s in named), bool(moved))


def _has_edited_names(row: Row) -> bool:
    names = [row.text(heading) for heading in sorted(row.cells) if heading.startswith("band_")]
    return "check" in row.cells and not row.text("check").startswith(check_of(names, ""))


def _schema(
    groups: dict[str, list[Row]], sides: dict[str, list[_Side]], dates: Sequence[str]
) -> Schema:
    """Each column, with its shares of the exposure in the first table that has it."""
    uses: dict[str, list[tuple[_Side, list[Row]]]] = {}
    for name, rows in groups.items():
        for side in sides[name]:
            uses.setdefault(side.column, []).append((side, rows))
    columns = []
    for name, ((first, rows), *others) in uses.items():
        for side, own_rows in others:
            if side.is_numeric != first.is_numeric:
                own_rows[0].refuse(
                    "table", f"{name!r} has bands in one table and levels in another."
                )
        levels = [] if first.is_numeric else [k for side, _ in uses[name] for k in side.distinct]
        keys = [*first.distinct, None] if first.is_numeric else list(dict.fromkeys(levels))
        exposure = pd.Series([row.number_in("exposure") for row in rows])
        totals = exposure.groupby(pd.Index(keys, dtype=object).get_indexer(first.keys)).sum()
        is_known = exposure.notna().all() and exposure.sum() > 0 and not first.has_moved
        shares = totals.reindex(range(len(keys)), fill_value=0) / (
            exposure.sum() if is_known else np.nan
        )
        if first.is_numeric:
            starts = tuple(first.distinct)
            middle = starts[len(starts) // 2]
            is_date = name in dates
            columns.append(
                Column(name, None, tuple(shares), middle, True, starts, (-inf, inf), is_date)
            )
        else:
            columns.append(Column(name, tuple(map(str, keys)), tuple(shares)))
    return Schema(tuple(columns))


def _table(rows: list[Row], sides: list[_Side], schema: Schema, is_additive: bool) -> Table:
    """A table with exactly one row for each combination of its bands and levels."""
    own_keys = [[*side.distinct, None] for side in sides]
    lookups = [{key: place for place, key in enumerate(keys)} for keys in own_keys]
    row_at = np.full([len(keys) for keys in own_keys], -1)
    for number, row in enumerate(rows):
        at = tuple(lookup[side.keys[number]] for lookup, side in zip(lookups, sides, strict=True))
        if row_at[at] >= 0:
            heading = "from_1" if sides[0].is_numeric else "band_1"
            earlier = rows[row_at[at]].address(heading)
            row.refuse(
                heading, f"this row overlaps that of cell {earlier}: they price the same policies."
            )
        row_at[at] = number
    for at in np.argwhere(row_at < 0)[:1]:
        lacking = [
            _in_words(side, keys[i]) for side, keys, i in zip(sides, own_keys, at, strict=True)
        ]
        rows[-1].refuse("band_1", f"the table has a gap: no row is for {' with '.join(lacking)}.")
    axes, places, is_listed = [], [], []
    for side, lookup in zip(sides, lookups, strict=True):
        j = schema.names.index(side.column)
        axes.append(Axis(j, side.distinct if side.is_numeric else None, side.is_whole))
        # A level that only another table lists is a new level here.
        keys = list(lookup) if side.is_numeric else [*(schema.columns[j].levels or ()), None]
        places.append([lookup.get(key, lookup.get(RARE_LEVEL, lookup[None])) for key in keys])
        is_listed.append([key in lookup for key in keys])
    picked = row_at[np.ix_(*places)]
    listed = np.prod(np.meshgrid(*is_listed, indexing="ij"), axis=0)
    effect = np.array([_effect(row, is_additive) for row in rows])
    _refuse_renumbered_cells(rows, effect)
    error, exposure, claims = (
        np.array([row.number_in(heading) for row in rows])[picked]
        for heading in ("std_error", "exposure", "claims")
    )
    return Table(axes, effect[picked], error, exposure * listed, claims * listed)


def _refuse_renumbered_cells(rows: list[Row], effect: Floats) -> None:
    """Only relativities price, so a new cell number alone would change nothing."""
    cells = np.array([row.number_in("cell") for row in rows])
    for row, cell, own in zip(rows, cells, effect, strict=True):
        exported = row.text("check").partition("/")[2]
        if exported and exported != f"{cell:.0f}" and (effect[cells == cell] != own).any():
            row.refuse(
                "cell", f"to join cell {cell:.0f}, this row needs that cell's relativity too."
            )


def _in_words(side: _Side, key: Any) -> str:
    if key is None:
        return f"{side.column} {MISSING_LEVEL if side.is_numeric else OTHER}"
    return f"{side.column} from {key:.14g}" if side.is_numeric else f"{side.column} {key!r}"
