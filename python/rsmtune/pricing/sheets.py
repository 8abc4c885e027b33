"""Rows of rating tables as a file holds them, each cell with its address."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from xlsxwriter.utility import xl_rowcol_to_cell

from rsmtune.errors import InputError
from rsmtune.io.delimited import read_records
from rsmtune.io.workbooks import read_sheets
from rsmtune.io.writing import with_formulas_restored

VALUE_HEADINGS = ("relativity", "addition")


@dataclass(frozen=True)
class Row:
    """A row's cells by heading, and where it stands: `number` and `places` count from 0."""

    source: str
    number: int
    places: Mapping[str, int]
    cells: Mapping[str, Any]
    decimal: str

    def text(self, heading: str) -> str:
        """A cell as text, which is empty if the cell is."""
        cell = self.cells.get(heading, "")
        return with_formulas_restored(str(cell).strip())

    def number_in(self, heading: str) -> float:
        """A cell as a number, or NaN. No mark of thousands is taken, since 1,100 may be a slip."""
        cell = self.cells.get(heading, "")
        if isinstance(cell, str):
            other_mark = ",."[self.decimal == ","]
            cell = "" if other_mark in cell or "_" in cell else cell.replace(",", ".")
        try:
            return np.nan if isinstance(cell, bool) else float(cell)
        except (TypeError, ValueError):
            return np.nan

    def address(self, heading: str) -> str:
        """A cell's address, such as D7."""
        return str(xl_rowcol_to_cell(self.number, self.places.get(heading, 0)))

    def refuse(self, heading: str, fault: str) -> NoReturn:
        """Raise an error that names the file, the sheet and the cell."""
        raise InputError(f"{self.source}, cell {self.address(heading)}: {fault}")


def rows_in_file(path: Path, encoding: str | None) -> list[list[Row]]:
    """The rows of each sheet of rating tables. A CSV file is one sheet."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() == ".csv":
        sheets = [list(_rows(read_records(path, encoding), path.name))]
    else:
        sheets = []
        for name, grid in read_sheets(path).items():
            source = f"{path.name}, sheet {name!r}"
            sheets.append(rows := list(_rows(grid, source)))
            # Any other sheet may hold the user's own notes, but a table must not get lost.
            if not rows and (name == "base" or name.partition(" ")[0].isdigit()):
                raise InputError(
                    f"{source} has no rows under the headings `table` and `relativity`."
                )
    if not any(sheets):
        raise InputError(f"{path.name} holds no rating tables: it has no heading `relativity`.")
    return sheets


def rows_in_frame(table: pd.DataFrame) -> list[list[Row]]:
    """The rows of `Tariff.table`, addressed as they would be in a CSV file."""
    cells = table.astype(object).where(table.notna(), "").to_numpy().tolist()
    if not (rows := list(_rows([list(table.columns), *cells], "The tariff's table"))):
        raise InputError("These are no rating tables: they need `table` and `relativity`.")
    return [rows]


def mark_of_prices(sheets: list[list[Row]]) -> str:
    """A mark that any edit of a relativity or a band changes, and that saving a file does not."""
    mark = 0
    for row in chain.from_iterable(sheets):
        headings = [
            *VALUE_HEADINGS,
            *sorted(name for name in row.cells if name.startswith("from_")),
        ]
        numbers = [f"{value:.8g}" for value in map(row.number_in, headings) if np.isfinite(value)]
        names = filter(
            None, (row.text(name) for name in sorted(row.cells) if name.startswith("band_"))
        )
        mark = zlib.crc32("\n".join([*numbers, *names]).encode(), mark)
    return f"t{mark:08x}"


def was_edited(path: Path) -> bool:
    """Whether an exported file no longer has the prices that its base row's `check` stands for."""
    sheets = rows_in_file(path, None)
    base = next((row for row in chain.from_iterable(sheets) if row.text("table") == "base"), None)
    return base is None or base.text("check") not in ("", mark_of_prices(sheets))


def _rows(grid: Sequence[Sequence[Any]], source: str) -> Iterator[Row]:
    """The rows that hold anything, below the first one that has a tariff's headings."""
    for first, line in enumerate(grid):
        headings = [str(cell).strip().casefold() for cell in line]
        if "table" in headings and (values := set(VALUE_HEADINGS) & set(headings)):
            places = {heading: headings.index(heading) for heading in headings}
            body = [
                {name: each[at] if at < len(each) else "" for name, at in places.items()}
                for each in grid[first + 1 :]
            ]
            decimal = _decimal_mark([cells[heading] for cells in body for heading in values])
            for number, cells in enumerate(body, first + 1):
                if any(str(cell).strip() for cell in cells.values()):
                    yield Row(source, number, places, cells, decimal)
            return


def _decimal_mark(cells: Sequence[Any]) -> str:
    """The mark that most of the numbers have, of those that are written as text."""
    points = sum("." in str(cell) for cell in cells)
    return "," if sum("," in str(cell) for cell in cells) > points else "."
