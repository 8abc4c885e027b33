"""Rating tables as data frames: a row for each band or level, or a row for each cell."""

from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.columns import MISSING_LEVEL, OTHER, Floats
from rsmtune.data.schema import Column, Schema
from rsmtune.models.fitted import Model
from rsmtune.models.tariff.tables import Axis, Table, Tables
from rsmtune.pricing.facts import facts_of

#: The column that names each row's peril, in a tariff that has several.
PERIL = "peril"
_NORMAL_QUANTILE = 1.959964
_MOST_NAMES = 8


def list_rows(model: Model, tables: Tables, rule: str) -> pd.DataFrame:
    """All tables in one frame, the base first. Held controls and the markup join the base."""
    base, parts = tables.base + np.log(model.markup), list[pd.DataFrame]()
    for table in tables.tables:
        rows = _table_rows(model, table)
        if not (columns := table_columns(model, table)):
            base += rows["effect"].item()
            continue
        rows.insert(0, "table", f"{len(parts) + 1}: {' x '.join(columns)}")
        parts.append(rows)
    also = [f"; with the column {name}" for name in (model.baseline, model.offset) if name]
    first = {
        "table": ["base"],
        "effect": base,
        "std_error": np.nan if model.held or tables.base_error is None else tables.base_error,
        "exposure": np.nan,
        "claims": np.nan,
        "cell": 1,
        "rule": rule + "".join(also),
    }
    whole = pd.concat([pd.DataFrame(first), *parts], ignore_index=True)
    keys = whole.filter(regex=r"^(table|(column|band|from)_\d+)$")
    values = _with_interval(whole["effect"], whole["std_error"], model.family.link.is_additive)
    rest = whole[["exposure", "claims", "cell", "rule"]]
    return pd.concat([keys, values, rest, pd.DataFrame([facts_of(model)])], axis=1)


def by_peril(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each peril's rows. Those of a tariff without perils have an empty name."""
    if PERIL not in rows:
        return {"": rows}
    return {str(name): own for name, own in rows.groupby(PERIL, sort=False)}


def table_columns(model: Model, table: Table) -> list[str]:
    """The columns by which a policy is looked up in a table."""
    names = (model.schema.columns[axis.column].name for axis in table.axes)
    return [name for name in names if name not in model.held]


def _with_interval(effect: pd.Series, error: pd.Series, is_additive: bool) -> pd.DataFrame:
    shown = (lambda values: values) if is_additive else np.exp
    margin = _NORMAL_QUANTILE * error
    with np.errstate(over="ignore"):
        return pd.DataFrame(
            {
                "addition" if is_additive else "relativity": shown(effect),
                "std_error": error,
                "conf_low": shown(effect - margin),
                "conf_high": shown(effect + margin),
            }
        )


def _table_rows(model: Model, table: Table) -> pd.DataFrame:
    """One table's rows. Of a control, only those at its held value are kept."""
    columns = [model.schema.columns[axis.column] for axis in table.axes]
    shown = [
        _shown_places(model, axis, column, size)
        for axis, column, size in zip(table.axes, columns, table.effect.shape, strict=True)
    ]
    index = tuple(places.ravel() for places in np.meshgrid(*shown, indexing="ij"))
    rows: dict[str, Any] = {}
    for axis, column, places in zip(table.axes, columns, index, strict=True):
        if column.name not in model.held:
            number, names = len(rows) // 3 + 1, np.array(axis.names(column, OTHER), dtype=object)
            starts = np.r_[axis.starts or [np.nan] * (len(names) - 1), np.nan]
            rows |= {
                f"column_{number}": column.name,
                f"band_{number}": names[places],
                f"from_{number}": starts[places],
            }
    rows |= {
        "effect": table.effect[index],
        "std_error": table.error[index],
        "exposure": table.exposure[index],
        "claims": table.claims[index],
        "cell": pd.factorize(table.effect[index])[0] + 1,
    }
    return pd.DataFrame(rows)


def _shown_places(model: Model, axis: Axis, column: Column, size: int) -> np.ndarray:
    if column.name in model.held:
        return axis.places(Schema((column,)).encode(pd.DataFrame([model.held]))[0][0], size)
    if axis.starts is None:
        return np.r_[column.in_reading_order(np.arange(size - 1)), size - 1]
    return np.arange(size)


def list_cells(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell of `list_rows`, with its bands or levels named in `label`."""
    is_additive = "addition" in rows
    keys = [rows["table"], rows["cell"]]
    cells = rows.groupby(keys, sort=False)
    # A row without exposure decides the error only of a cell that has no other.
    weight = (rows["exposure"].fillna(0) + 1e-12).where(rows["std_error"].notna())
    sums = pd.DataFrame({"squares": weight * rows["std_error"] ** 2, "weight": weight})
    sums = sums.groupby(keys, sort=False).sum(min_count=1)
    value = cells["addition" if is_additive else "relativity"].first()
    effect: Floats = value if is_additive else np.log(value)
    values = _with_interval(effect, np.sqrt(sums["squares"] / sums["weight"]), is_additive)
    values[value.name] = value
    labels = pd.Series(_labels(rows, cells.indices), name="label").reindex(value.index)
    experience = cells[["exposure", "claims"]].sum(min_count=1)
    return pd.concat([labels, values, experience], axis=1).reset_index()


def _labels(rows: pd.DataFrame, cells: dict[Any, np.ndarray]) -> dict[Any, str]:
    bands = [rows[name].to_numpy() for name in rows.filter(like="band_")]
    is_unused = (rows["exposure"] == 0).to_numpy()
    labels = {}
    for cell, places in cells.items():
        sides = [band[places] for band in bands if isinstance(band[places[0]], str)]
        # Missing numbers that training never met have only borrowed this cell.
        borrowed = is_unused[places] & np.any([side == MISSING_LEVEL for side in sides], axis=0)
        sides = [side if borrowed.all() else side[~borrowed] for side in sides]
        names = [pd.unique(side) for side in sides]
        if len(sides) > 1 and np.prod([len(each) for each in names]) > len(sides[0]):
            labels[cell] = _listed([" x ".join(pair) for pair in zip(*sides, strict=True)], "; ", 2)
        else:
            labels[cell] = " x ".join(_listed(list(each), ", ", _MOST_NAMES) for each in names)
    return labels


def _listed(names: list[str], separator: str, most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + more
