"""Reading a user's table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rsmtune.errors import InputError
from rsmtune.frames import to_pandas
from rsmtune.io.cells import Contents, Typing
from rsmtune.io.delimited import read_delimited
from rsmtune.io.rfiles import read_r_file
from rsmtune.io.workbooks import read_workbook

MAX_TEXT_BYTES = 2 * 1024**3
_TEXT, _WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls", ".ods")
_R, _SAS = (".rda", ".rdata", ".rds"), (".sas7bdat", ".xpt")
ENDINGS = (*_TEXT, *_WORKBOOKS, ".parquet", ".arff", *_R, *_SAS)


def read_table(
    path: str | Path,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    categorical: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, ARFF, R or SAS file.

    In a text file or a worksheet, a title, empty rows and rows of totals are skipped, codes keep
    their leading zeros, and ``NA`` is missing only in a column of numbers.

    Parameters
    ----------
    path
        The file. Its ending names the format.
    encoding
        Of a text file that is none of UTF-8, UTF-16 with its mark, and Windows-1252.
    decimal
        ``"."`` or ``","``. Needed only where the numbers leave it open.
    sheet
        The worksheet, where several hold tables.
    categorical
        Columns of codes, which stay text even where they look like numbers.
    """
    options: dict[str, Any] = {"encoding": encoding, "decimal": decimal, "sheet": sheet}
    return read_contents(path, categorical=categorical, **options).table


def read_contents(
    path: str | Path,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    categorical: str | Sequence[str] = (),
) -> Contents:
    """Read a file as `read_table` does, and keep each cell as it was typed too."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix not in ENDINGS:
        raise InputError(f"Cannot read {path.name}: the formats are {', '.join(ENDINGS)}.")
    if suffix in (*_TEXT, ".arff") and size > MAX_TEXT_BYTES:
        raise InputError(
            f"{path.name} has {size:,} bytes; the limit for text is 2 GiB. Use Parquet."
        )
    typing = Typing(
        decimal, categorical=[categorical] if isinstance(categorical, str) else categorical
    )
    if suffix in _TEXT:
        return read_delimited(path, encoding, typing)
    if suffix in _WORKBOOKS:
        return read_workbook(path, sheet, typing)
    table = read_r_file(path) if suffix in _R else _read_typed_file(path, encoding)
    return Contents(table, table)


def _read_typed_file(path: Path, encoding: str | None) -> pd.DataFrame:
    import pyarrow.parquet

    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            table = to_pandas(pyarrow.parquet.read_table(path))
            # Arrow would keep the memory of its own copy of the table.
            pyarrow.default_memory_pool().release_unused()
            return table
        return _read_arff(path, encoding) if suffix == ".arff" else _read_sas(path, encoding)
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(f"{path.name} is not a readable {suffix} file: {error}") from error


def _read_arff(path: Path, encoding: str | None) -> pd.DataFrame:
    import arff

    stored = arff.loads(path.read_text(encoding or "utf-8-sig"))
    kinds = dict(stored["attributes"])
    types = {
        name: "category" if isinstance(kind, list) else object if kind == "STRING" else float
        for name, kind in kinds.items()
    }
    return pd.DataFrame(stored["data"], columns=list(kinds)).astype(types)


def _read_sas(path: Path, encoding: str | None) -> pd.DataFrame:
    import pyreadstat

    read = pyreadstat.read_xport if path.suffix.lower() == ".xpt" else pyreadstat.read_sas7bdat
    return read(str(path), encoding=encoding)[0]
