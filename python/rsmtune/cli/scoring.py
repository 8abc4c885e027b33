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
from rsmtune.pricing.dislocation import Dislocation
from rsmtune.pricing.explanation import as_factors, rate_name
from rsmtune.pricing.monitoring import Evaluation
from rsmtune.pricing.perils import Summed
from rsmtune.pricing.tariff import Tariff, own_tariff
from rsmtune.study.result import Usable
from rsmtune.study_file import read_data

# An earlier evaluation may lack the columns whose names start like this.
_OPTIONAL_COLUMNS = ("claims", "flagged", "drifted", "capped_", "excess_")
#: What prices: a study's result, a combination, or rating tables from a file.
Pricer = Usable | Summed | Tariff


def _prices(result: Pricer, table: pd.DataFrame) -> dict[str, Any]:
    if isinstance(result, Summed):
        return _summed_prices(result, table)
    rate, model = result.predict(table, rate=True), result.model
    assert model is not None
    if not model.exposure:
        return {"prediction": rate}
    amount = model.family.over(rate, model.exposures(table, rate=False))
    return {"prediction": amount, rate_name(model): rate}


def _summed_prices(result: Summed, table: pd.DataFrame) -> dict[str, Any]:
    """The price of all perils, and after it that of each one that has a name."""
    rates = result.by_peril(table, rate=True)
    models = {name: peril.model for name, peril in result.perils.items()}
    amounts = {
        name: model.family.over(rates[name].to_numpy(), model.exposures(table, rate=False))
        for name, model in models.items()
    }
    prices = {"prediction": sum(amounts.values())}
    if any(model.exposure for model in models.values()):
        prices["annual_rate"] = rates.to_numpy().sum(axis=1)
    return prices | {f"{name}: prediction": each for name, each in amounts.items() if name}


def _explanations(result: Pricer, table: pd.DataFrame) -> dict[str, Any]:
    if not isinstance(result, Usable):
        return dict(result.explain(table))
    contributions = result.contributions(table)
    assert result.model is not None
    own = own_tariff(result.model)
    factors = own.explain(table) if own else as_factors(result.model, contributions)
    return dict(factors) | dict(contributions.add_prefix("contribution "))


#: Each kind of output: what gives its columns, and columns of which any marks such a file.
_KINDS: dict[str, tuple[Callable[[Pricer, pd.DataFrame], dict[str, Any]], list[list[str]]]] = {
    "predictions": (_prices, [["prediction"]]),
    "explanations": (
        _explanations,
        [["contribution (base)"], ["base", "annual_rate"], ["base", "cost_per_claim"]],
    ),
}


def coded_columns(result: Pricer) -> list[str]:
    """The columns that a model takes as categories, whose cells must be read as text."""
    columns = result.model.schema.columns if result.model else ()
    return [column.name for column in columns if column.levels is not None]


def write_scored(
    result: Pricer, data: str, reading: dict[str, Any], kind: str, out: Path, *, overwrite: bool
) -> int:
    """Write the rows of `data` with the columns of one of `_KINDS`. Returns how many rows."""
    score, marks = _KINDS[kind]
    require_ending(out, kind, TABLE_ENDINGS)
    if out.exists() and Path(data).exists() and out.samefile(data):
        raise InputError(f"--out would overwrite the data in {data}.")
    refuse_replacing(out, kind, partial(_is_one_table_with, marks), overwrite=overwrite)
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


def _is_one_table_with(marks: list[list[str]], path: Path) -> bool:
    """Whether a file is one table that has all the columns of any of some lists."""
    (headed,) = headings(path)
    # In an explanation of several perils, each base comes after its peril's name.
    names = ["base" if name.endswith(": base") else name for name in headed]
    return any(set(columns) <= set(names) for columns in marks)


def write_tables(found: Evaluation | Dislocation, folder: Path, *, overwrite: bool) -> None:
    """Write each table of an evaluation or a dislocation to a folder."""
    frames = {name: each for name, each in vars(found).items() if isinstance(each, pd.DataFrame)}
    tables = {folder / f"{name}.csv": table for name, table in frames.items()}
    kind = "an evaluation" if isinstance(found, Evaluation) else "a dislocation"
    for path, table in tables.items():
        marks = [name for name in table if not name.startswith(_OPTIONAL_COLUMNS)]
        refuse_replacing(path, kind, partial(_is_one_table_with, [marks]), overwrite=overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    for path, table in tables.items():
        write_table(table, path)
