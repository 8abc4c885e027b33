"""Reading a user's table, and writing the product's own."""

from pathlib import Path

import pandas as pd

from rsmtune.data.delimited import read_delimited
from rsmtune.data.rfiles import read_r_file
from rsmtune.errors import InputError


def read_table(
    path: str | Path, *, encoding: str = "utf-8", decimal: str | None = None
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, ``.rda`` or ``.rds`` file.

    In a text file the separator is found, a title and empty rows are skipped, codes keep their
    leading zeros, and ``NA`` is missing only in a column of numbers.

    Parameters
    ----------
    path
        The file. Its ending names the format.
    encoding
        The encoding of a text file.
    decimal
        ``"."`` or ``","``. Needed only where the numbers leave it open.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return read_delimited(path, encoding, decimal)
    if suffix in (".rda", ".rdata", ".rds"):
        return read_r_file(path)
    if suffix == ".parquet":
        try:
            return pd.read_parquet(path)
        except (ValueError, OSError) as error:
            raise InputError(f"{path.name} is not a readable Parquet file: {error}") from error
    raise InputError(
        f"Cannot read {path.name}: the formats are .csv, .tsv, .txt, .parquet, .rda and .rds."
    )


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a CSV file in which no text can start a spreadsheet formula."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[name] = safe[name].astype(object).map(_as_text)
    safe.to_csv(path, index=False)


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + cell
    return cell
