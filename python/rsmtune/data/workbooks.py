"""Excel workbooks."""

import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from rsmtune.data.cells import decimal_mark, header_row, typed_table
from rsmtune.errors import InputError


def read_workbook(path: Path, sheet: str | None, decimal: str | None) -> pd.DataFrame:
    """Read the named sheet, or the only one that holds a table, by the rules of a text file."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [n for n in book.sheet_names if not sheet or n.casefold() == sheet.casefold()]
            if not names:
                raise InputError(f"{path.name} has the sheets {book.sheet_names}, not {sheet!r}.")
            grids = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
                for name in names
            }
    except CalamineError as error:
        raise InputError(f"{path.name} is not a readable workbook: {error}") from error
    tables = {name: rows for name, rows in grids.items() if len(rows) > 1 and len(rows[0]) > 1}
    if not tables:
        raise InputError(f"{path.name} holds no table.")
    if len(tables) > 1:
        raise InputError(f"{path.name} has tables in the sheets {list(tables)}. Name one `sheet`.")
    (rows,) = tables.values()
    first = header_row([sum(bool(str(cell).strip()) for cell in row) for row in rows[:200]])
    cells = pd.DataFrame(rows[first:], dtype=object)
    # Only numbers that were typed as text can leave the decimal mark in doubt.
    texts = {
        str(column.iloc[0]): pd.Series(
            [cell.strip() for cell in column.iloc[1:].unique() if isinstance(cell, str)], dtype=str
        )
        for _, column in cells.items()
    }
    mark = decimal or decimal_mark(texts, path.name, None)
    return typed_table(cells.map(_text, mark=mark).astype(str), path.name, mark, None)


def _text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)
