"""Values on their way to and from R.

reticulate's own conversions lose missing values, names and large integers. So everything
crosses as plain lists, and vectors and tables as tagged lists that `from_r` and `to_r` build.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.bridge.arguments import checked_call
from rsmtune.doe.surface import Surface, fit_surface, surface_runs
from rsmtune.doe.variance import FTest
from rsmtune.errors import InputError

TAG = ".rsmtune"
_EPOCH = pd.Timestamp("1970-01-01", tz="UTC")


def from_r(value: Any) -> Any:
    """What R's `to_python` sent, as Python values."""
    if isinstance(value, Mapping):
        if TAG in value:
            return READERS[value[TAG]](value)
        return {name: from_r(each) for name, each in value.items()}
    return [from_r(each) for each in value] if isinstance(value, list) else value


def _table_from_r(value: Mapping[str, Any]) -> pd.DataFrame:
    columns = zip(value["names"], value["columns"], strict=True)
    series = [_column_from_r(column).rename(name) for name, column in columns]
    table = pd.concat(series, axis=1) if series else pd.DataFrame()
    table.attrs = from_r(value.get("design") or {})
    return table


def r_function(value: Mapping[str, Any]) -> Callable[..., Any]:
    """An R function, whose arguments and value are converted and whose errors are raised."""

    def called(*arguments: Any) -> Any:
        reply = value["call"](to_r(arguments))
        if reply.get("interrupt"):
            raise KeyboardInterrupt
        if "error" in reply:
            raise InputError(f"Your R code failed: {reply['error']}")
        return from_r(reply.get("value"))

    return called


def _column_from_r(column: Mapping[str, Any]) -> pd.Series:
    """Numbers arrive as doubles with NaN for NA; text and factors as codes into levels."""
    values, kind = np.array(column["values"], dtype=float), column["kind"]
    missing = np.isnan(values)
    if kind in ("factor", "character"):
        codes = np.where(missing, 0, values).astype(np.int64) - 1
        levels = pd.Index(column["levels"], dtype=object)
        labels = pd.Series(pd.Categorical.from_codes(codes, levels, column["ordered"]))
        return labels if kind == "factor" else labels.astype(object)
    if kind == "duration":
        return pd.Series((values * 86_400e6).round().astype("timedelta64[us]"))
    if kind in ("date", "time"):
        micros = (values * (86_400e6 if kind == "date" else 1e6)).round()
        moments = pd.Series(np.where(missing, 0, micros).astype("datetime64[us]")).mask(missing)
        return (
            moments
            if kind == "date"
            else moments.dt.tz_localize("UTC").dt.tz_convert(column["zone"])
        )
    types = {"integer": ("int64", "Int64"), "logical": ("bool", "boolean")}
    return pd.Series(values).astype(types[kind][int(missing.any())] if kind in types else float)


#: How to read each kind of tagged list. `studies.py` adds its own.
READERS: dict[str, Callable[[Mapping[str, Any]], Any]] = {
    "table": _table_from_r,
    "column": _column_from_r,
    "function": r_function,
    "surface": lambda value: checked_call(fit_surface, from_r(value["arguments"])),
}


def _column_to_r(column: pd.Series) -> dict[str, Any]:
    kind = pd.api.types.infer_dtype(column)
    extra: dict[str, Any] = {}
    if kind in ("datetime64", "datetime", "date"):
        moments = pd.to_datetime(column)
        seconds = (pd.to_datetime(moments, utc=True) - _EPOCH).dt.total_seconds().round(6)
        whole_days = moments.dt.tz is None and not (seconds % 86_400).any()
        kind, column = ("date", seconds / 86_400) if whole_days else ("time", seconds)
        extra = {"zone": str(moments.dt.tz or "UTC")}
    elif column.dtype.kind == "m":
        kind, column = "duration", column.dt.total_seconds() / 86_400
    elif kind == "boolean":
        kind = "logical"
    elif kind in ("integer", "floating", "mixed-integer-float", "empty"):
        fits = kind == "integer" and (column.dropna().abs() < 2**31).all()
        kind = "integer" if fits else "double"
    else:
        labels = (column if kind == "categorical" else column.map(str, na_action="ignore")).astype(
            "category"
        )
        extra = {
            "levels": list(map(str, labels.cat.categories)),
            "ordered": bool(labels.cat.ordered),
        }
        kind = "factor" if kind == "categorical" else "character"
        column = (labels.cat.codes + 1).where(column.notna())
    values = np.array(column.to_numpy(float, na_value=np.nan))
    return {TAG: "column", "kind": kind, "values": values, **extra}


@singledispatch
def to_r(value: Any) -> Any:
    """A value as R's `from_python` takes it."""
    if isinstance(value, pd.Series):
        return to_r(value.to_dict())
    if isinstance(value, np.ndarray):
        return _column_to_r(pd.Series(value)) if value.ndim == 1 else value.astype(float)
    if isinstance(value, Mapping):
        return {str(name): to_r(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_r(each) for each in value]
    if isinstance(value, np.generic):
        return to_r(value.item())
    if isinstance(value, int) and abs(value) >= 2**31:
        return float(value)
    return to_r(field_values(value)) if is_dataclass(value) else value


def field_values(value: Any) -> dict[str, Any]:
    """A dataclass's fields by name."""
    return {each.name: getattr(value, each.name) for each in fields(value)}


@to_r.register
def _table_to_r(table: pd.DataFrame) -> dict[str, Any]:
    design = {key: table.attrs[key] for key in ("space", "factors") if key in table.attrs}
    return {
        TAG: "table",
        "names": list(map(str, table.columns)),
        "columns": [_column_to_r(column) for _, column in table.items()],
        "design": to_r(design) or None,
    }


@to_r.register
def _test_to_r(test: FTest) -> Any:
    return to_r(field_values(test) | {"f_value": test.f_value, "p_value": test.p_value})


@to_r.register
def _surface_to_r(surface: Surface) -> Any:
    """What R prints of a surface, and the arguments that fit a study's surface again."""
    ols = surface.ols
    with np.errstate(all="ignore"):
        quality = {
            "r_squared": ols.rsquared,
            "adj_r_squared": ols.rsquared_adj,
            "sigma": np.sqrt(ols.scale),
            "df_residual": ols.df_resid,
            "nobs": ols.nobs,
        }
    shown = {"coefficients": surface.coefficients, "quality": quality}
    return to_r(shown | {"arguments": surface_runs(surface)})
