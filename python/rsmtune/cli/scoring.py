"""The files that `predict`, `explain` and `evaluate` write."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rsmtune.errors import InputError
from rsmtune.io.cells import Contents
from rsmtune.io.tables import read_contents
from rsmtune.io.writing import (
    TABLE_ENDINGS,
    as_sheet_value,
    headings,
    refuse_replacing,
    require_ending,
    write_table,
)
from rsmtune.pricing.monitoring import Evaluation
from rsmtune.study.result import Usable
from rsmtune.study_file import read_data


def _prices(result: Usable, table: pd.DataFrame) -> dict[str, Any]:
    rate, model = result.predict(table, rate=True), result.model
    assert model is not None
    if not model.exposure:
        return {"prediction": rate}
    unit = "cost_per_claim" if model.family.exposure_is_claim_count else "annual_rate"
    return {"prediction": model.family.over(rate, model.exposures(table, rate=False)), unit: rate}


def _contributions(result: Usable, table: pd.DataFrame) -> dict[str, Any]:
    return dict(result.contributions(table).add_prefix("contribution "))


#: Each kind of output: what gives its columns, and a column by which such a file is known.
_KINDS: dict[str, tuple[Callable[[Usable, pd.DataFrame], dict[str, Any]], str]] = {
    "predictions": (_prices, "prediction"),
    "contributions": (_contributions, "contribution (base)"),
}


def coded_columns(result: Usable) -> list[str]:
    """The columns that a model takes as categories, whose cells must be read as text."""
    columns = result.model.schema.columns if result.model else ()
    return [column.name for column in columns if column.levels is not None]


def write_scored(
    result: Usable, data: str, reading: dict[str, Any], kind: str, out: Path, *, overwrite: bool
) -> int:
    """Write the rows of `data` with the columns of one of `_KINDS`. Returns how many rows."""
    score, own_column = _KINDS[kind]
    require_ending(out, kind, TABLE_ENDINGS)
    if out.exists() and Path(data).exists() and out.samefile(data):
        raise InputError(f"--out would overwrite the data in {data}.")
    refuse_replacing(out, kind, partial(_is_one_table_with, [own_column]), overwrite=overwrite)
    if Path(data).suffix and not reading.get("cleaned"):
        contents = read_contents(data, categorical=coded_columns(result), **reading)
    else:
        contents = Contents(table := read_data(data, **reading), table)
    added = score(result, contents.table)
    if taken := [name for name in added if name in contents.table]:
        raise InputError(f"The table already has a column {taken[0]!r}; rename it.")
    write_table(_passed_through(contents.cells, out).assign(**added), out)
    return len(contents.table)


def _passed_through(cells: pd.DataFrame, out: Path) -> pd.DataFrame:
    """The input's cells, such that the format of `out` shows them as the input did."""
    if out.suffix.lower() == ".parquet":
        return cells
    floats = cells.select_dtypes("float")
    whole = [
        name
        for name, column in floats.items()
        if ((column % 1 == 0) & (column.abs() < 2**63) | column.isna()).all()
    ]
    cells = cells.astype(dict.fromkeys(whole, "Int64"))
    return cells.astype(object).map(as_sheet_value) if out.suffix.lower() == ".xlsx" else cells


def _is_one_table_with(columns: list[str], path: Path) -> bool:
    (names,) = headings(path)
    return set(columns) <= set(names)


def write_evaluation(evaluation: Evaluation, folder: Path, *, overwrite: bool) -> None:
    """Write an evaluation's three tables to a folder."""
    tables = {folder / f"{n}.csv": getattr(evaluation, n) for n in ("overall", "segments", "drift")}
    for path, table in tables.items():
        is_earlier = partial(_is_one_table_with, list(table.columns))
        refuse_replacing(path, "an evaluation", is_earlier, overwrite=overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    for path, table in tables.items():
        write_table(table, path)
