"""Excel workbooks."""

import datetime
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from rsmtune.data.numbers import read_by_either_mark
from rsmtune.errors import InputError
from rsmtune.io.cells import Contents, Typing, header_row, typed_table


def read_workbook(path: Path, sheet: str | None, typing: Typing) -> Contents:
    """Read the named sheet, or the only one that holds a table, by the rules of a text file."""
    rows = _table_rows(path, sheet)
    first = header_row([sum(bool(str(cell).strip()) for cell in row) for row in rows[:200]])
    values = pd.DataFrame([list(map(_plain, row)) for row in rows[first:]], dtype=object)
    mark = typing.decimal or _mark_of_texts(values, path.name)
    texts = values.map(_text, mark=mark).astype(str)
    return typed_table(texts, path.name, replace(typing, decimal=mark), values)


def read_sheets(path: Path) -> dict[str, list[list[Any]]]:
    """Every sheet's cells from A1 on, so that each has its address."""
    grids = _grids(path, None, skip_empty_area=False)
    return {name: [list(map(_plain, row)) for row in rows] for name, rows in grids.items()}


def _grids(path: Path, sheet: str | None, *, skip_empty_area: bool) -> dict[str, list[list[Any]]]:
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [n for n in book.sheet_names if not sheet or n.casefold() == sheet.casefold()]
            if not names:
                raise InputError(f"{path.name} has the sheets {book.sheet_names}, not {sheet!r}.")
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
            # Otherwise #DIV/0! would pass for an empty cell.
            return {
                name: each.to_python(skip_empty_area=skip_empty_area, preserve_errors=True)
                for name, each in sheets.items()
            }
    except CalamineError as error:
        raise InputError(f"{path.name} is not a readable workbook: {error}") from error


def _table_rows(path: Path, sheet: str | None) -> list[list[Any]]:
    grids = _grids(path, sheet, skip_empty_area=True)
    tables = {name: rows for name, rows in grids.items() if len(rows) > 1 and len(rows[0]) > 1}
    if not tables:
        raise InputError(f"{path.name} holds no table.")
    if len(tables) > 1:
        raise InputError(f"{path.name} has tables in the sheets {list(tables)}. Name one `sheet`.")
    (rows,) = tables.values()
    return rows


def _plain(cell: Any) -> Any:
    """A cell's value as it is shown: a whole number has no decimals, and an error is its text."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    is_known = isinstance(cell, str | int | datetime.date | datetime.time | datetime.timedelta)
    return cell if is_known else str(cell)


def _mark_of_texts(values: pd.DataFrame, file_name: str) -> str:
    """The decimal mark of the numbers that were typed as text, the only ones that can hide it."""
    shown, doubtful = set(), None
    for _, column in values.items():
        cells = [cell.strip() for cell in column.iloc[1:].unique() if isinstance(cell, str)]
        texts = pd.Series([cell for cell in cells if "." in cell or "," in cell], dtype=str)
        by_mark, mark = read_by_either_mark(texts)
        if len(texts) and by_mark[mark or "."].notna().all():
            if mark:
                shown.add(mark)
            else:
                doubtful = f"{texts.iloc[0]!r} in column {column.iloc[0]!r}"
    if len(shown) > 1 or (doubtful and not shown):
        found = "both decimal points and decimal commas" if shown else doubtful
        raise InputError(
            f"{file_name} holds {found}, so its decimal mark is unclear. Name it with `decimal`."
        )
    return shown.pop() if shown else "."


def _text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        return repr(cell).replace(".", mark)
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)
