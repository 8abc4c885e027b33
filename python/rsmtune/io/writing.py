"""Writing tables: in the format that the name asks for, whole or not at all, and over nothing."""

import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.csv

from rsmtune.errors import InputError
from rsmtune.termination import unwinding_on_termination

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
TABLE_ENDINGS = (*_SEPARATORS, ".xlsx", ".parquet")
_MOST_SHEET_ROWS = 1_048_575
_ROWS_A_THREAD = 20_000
# Text that starts like this is run as a formula, unless it is only a signed number.
_FORMULA_START, _SIGNED_NUMBER = "[=+@\t\r-]", r"[+-][\d.,' ]*(?:[eE][+-]?\d+|%)?"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, which then takes the place of `path` in one step."""
    path = path.resolve()
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to write {path.name} in.")
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix.lower()}")
    with unwinding_on_termination():
        try:
            yield draft
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def refuse_replacing(
    path: Path, kind: str, is_of_kind: Callable[[Path], bool], *, overwrite: bool
) -> None:
    """Refuse to write over a file, unless it is an earlier output of this `kind`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if overwrite or not path.exists() or not path.stat().st_size:
        return
    try:
        is_earlier_output = is_of_kind(path)
    except Exception:  # noqa: BLE001 - a file that cannot be read is not one of ours
        is_earlier_output = False
    if not is_earlier_output:
        raise InputError(
            f"{path} exists, and is no earlier file of {kind}. Choose another name, or use "
            "`overwrite` to replace it."
        )


def require_ending(path: Path, kind: str, endings: tuple[str, ...]) -> None:
    """Refuse a name that asks for a format in which this `kind` of output is not written."""
    if path.suffix.lower() not in endings:
        raise InputError(f"A file of {kind} must end in {' or '.join(endings)}, not {path.name}.")


def headings(path: Path) -> list[list[str]]:
    """The column names of a table that `write_table` wrote: a list for each of its sheets."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        from pyarrow import parquet

        return [parquet.read_schema(path).names]
    if suffix == ".xlsx":
        return [list(s) for s in pd.read_excel(path, None, nrows=0, engine="calamine").values()]
    return [list(pd.read_csv(path, sep=_SEPARATORS[suffix], nrows=0))]


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table in one of `TABLE_ENDINGS`. No text in it can start a spreadsheet formula."""
    path = Path(path)
    if path.suffix.lower() == ".xlsx":
        with new_workbook(path) as book:
            book.add_table("Sheet1", table)
        return
    with replacing(path) as draft:
        if draft.suffix == ".parquet":
            mixed = [n for n, c in table.items() if "mixed" in pd.api.types.infer_dtype(c)]
            table.astype(dict.fromkeys(mixed, "string")).to_parquet(draft, index=False)
        else:
            _write_delimited(table, draft, _SEPARATORS.get(draft.suffix, ","))


def _write_delimited(table: pd.DataFrame, path: Path, separator: str) -> None:
    safe = table.set_axis(_without_formulas(pd.Series(table.columns)), axis=1)
    needs_quotes = False
    for name in [name for name, column in safe.items() if column.dtype.kind not in "iuf"]:
        places, distinct = pd.factorize(safe[name].astype("string"))
        texts = _without_formulas(pd.Series(distinct))
        needs_quotes |= texts.str.contains(f'["\r\n{separator}]').any()
        safe[name] = texts.array.take(places, allow_fill=True)
    # Arrow writes many times faster than pandas, but quotes either all texts or none.
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        delimiter=separator,
        quoting_style="needed" if needs_quotes else "none",
    )

    def as_lines(rows: pyarrow.RecordBatch) -> pyarrow.Buffer:
        lines = pyarrow.BufferOutputStream()
        pyarrow.csv.write_csv(rows, lines, options)
        return lines.getvalue()

    batches = pyarrow.Table.from_pandas(safe, preserve_index=False).to_batches(_ROWS_A_THREAD)
    with path.open("wb") as file, ThreadPoolExecutor() as threads:
        safe[:0].to_csv(file, sep=separator, index=False, lineterminator="\n")
        file.writelines(threads.map(as_lines, batches))


def _without_formulas(column: pd.Series) -> pd.Series:
    texts = column.astype("string")
    is_formula = texts.str.match(_FORMULA_START) & ~texts.str.fullmatch(_SIGNED_NUMBER)
    return texts.mask(is_formula.fillna(False), "'" + texts)


def with_formulas_restored(text: str) -> str:
    """A text of a CSV file without the mark that kept it from being run as a formula."""
    return re.sub(f"^'(?={_FORMULA_START})", "", text)


class Workbook:
    """An ``.xlsx`` file that is being written. Text stays text in it."""

    def __init__(self, writer: pd.ExcelWriter) -> None:
        self._writer = writer

    def format(self, properties: Mapping[str, Any]) -> Any:
        """One of XlsxWriter's formats."""
        return self._writer.book.add_format(properties)

    def add_sheet(self, name: str) -> Any:
        """An empty sheet of XlsxWriter's."""
        sheet = self._writer.book.add_worksheet(name)
        # Whatever the options say, text like {=A1} would be written as an array formula.
        sheet.add_write_handler(str, _write_text)
        return sheet

    def add_table(self, name: str, table: pd.DataFrame) -> Any:
        """A sheet that holds a table under its headings."""
        if len(table) > _MOST_SHEET_ROWS:
            raise InputError(
                f"A worksheet holds {_MOST_SHEET_ROWS:,} rows, not {len(table):,}. "
                "Write a .csv file."
            )
        sheet, zoned = self.add_sheet(name), table.select_dtypes("datetimetz").columns
        table.astype(dict.fromkeys(zoned, str)).to_excel(self._writer, sheet_name=name, index=False)
        return sheet


@contextmanager
def new_workbook(path: Path) -> Iterator[Workbook]:
    """Give a workbook to fill, which then takes the place of `path`."""
    as_text = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with (
        replacing(path) as draft,
        pd.ExcelWriter(draft, "xlsxwriter", engine_kwargs=as_text) as writer,
    ):
        yield Workbook(writer)


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
    return int(sheet.write_string(row, column, text, *style)) if text else 0


def as_sheet_value(cell: Any) -> Any:
    """A cell for a worksheet: a number where that is shown exactly as typed, and else text."""
    if isinstance(cell, int) and abs(cell) >= 10**15:
        return str(cell)
    if isinstance(cell, str) and re.fullmatch(r"-?(0|[1-9]\d{0,10})(\.\d*[1-9])?", cell):
        return float(cell) if len(cell) <= 16 else cell
    return cell
