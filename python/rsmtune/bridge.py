"""The one door through which the R package calls the core.

reticulate's own conversions lose missing values, names and large integers. So everything
crosses as plain lists, and vectors and tables as tagged lists that `from_r` and `to_r` build.
Errors come back as values, for R to raise as conditions.
"""

import io
import tempfile
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rsmtune
from rsmtune.data.columns import as_numbers
from rsmtune.doe.factors import describe_factor
from rsmtune.doe.surface import FTest, Surface
from rsmtune.errors import RsmtuneError
from rsmtune.evaluation.partition import Recipe
from rsmtune.pricing.monitoring import Evaluation
from rsmtune.pricing.tariff import Tariff
from rsmtune.store.models import read_model, write_model
from rsmtune.store.results import surface_runs
from rsmtune.study.result import Result, Usable

TAG = ".rsmtune"
_KINDS = {"InputError": "input", "SetupError": "setup", "StudyError": "study"}


def from_r(value: Any) -> Any:
    """What R's `to_python` sent, as Python values. An R function gets its values converted."""
    if isinstance(value, Mapping):
        if value.get(TAG) == "table":
            columns = zip(value["names"], value["columns"], strict=True)
            series = [_column_from_r(column).rename(name) for name, column in columns]
            return pd.concat(series, axis=1) if series else pd.DataFrame()
        if value.get(TAG) == "column":
            return _column_from_r(value)
        if value.get(TAG) == "result":
            return _unpack(value["bytes"], partial(rsmtune.load_result, trusted=value["trusted"]))
        if value.get(TAG) == "estimator":
            estimator = getattr(rsmtune, value["kind"])(**from_r(value["arguments"]))
            if value.get("bytes"):
                estimator.model_ = _unpack(value["bytes"], read_model)
            return estimator
        if value.get(TAG) == "surface":
            return rsmtune.fit_surface(**from_r(value["arguments"]))
        if value.get(TAG) == "function":
            return lambda *arguments: _returned(value["call"](to_r(arguments)))
        if value.get(TAG) == "recipe":
            return Recipe(from_r(value["features"]), from_r(value["uses"]))
        return {name: from_r(each) for name, each in value.items()}
    return [from_r(each) for each in value] if isinstance(value, list) else value


def _returned(reply: Mapping[str, Any]) -> Any:
    if reply.get("interrupt"):
        raise KeyboardInterrupt
    if "error" in reply:
        raise rsmtune.InputError(f"Your R code failed: {reply['error']}")
    return from_r(reply.get("value"))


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


def _column_to_r(column: pd.Series) -> dict[str, Any]:
    kind = pd.api.types.infer_dtype(column)
    extra: dict[str, Any] = {}
    if kind in ("datetime64", "datetime", "date"):
        moments = pd.to_datetime(column)
        seconds = pd.Series(as_numbers(moments) * 86_400).round(6)
        whole_days = moments.dt.tz is None and not (seconds % 86_400).any()
        kind, column = ("date", seconds / 86_400) if whole_days else ("time", seconds)
        extra = {"zone": str(moments.dt.tz or "UTC")}
    elif column.dtype.kind == "m":
        kind, column = "duration", pd.Series(as_numbers(column))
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


def to_r(value: Any) -> Any:
    """A value as R's `from_python` takes it."""
    if isinstance(value, pd.DataFrame):
        columns = [_column_to_r(column) for _, column in value.items()]
        return {TAG: "table", "names": list(map(str, value.columns)), "columns": columns}
    if isinstance(value, pd.Series):
        return to_r(value.to_dict())
    if isinstance(value, np.ndarray):
        return _column_to_r(pd.Series(value)) if value.ndim == 1 else value.astype(float)
    if isinstance(value, Usable):
        hidden = ("model", "journal", "study")
        shown = {name: each for name, each in _fields(value).items() if name not in hidden}
        packed = _pack(lambda folder: value.save(folder, report=False))
        if shown.get("tariff"):
            shown["cells"] = shown["tariff"].cells
        return to_r(shown | {"charts": value.charts}) | {"text": repr(value), "bytes": packed}
    if isinstance(value, Tariff):
        return to_r(value.table)
    if isinstance(value, Evaluation):
        return to_r(_fields(value)) | {"text": repr(value)}
    if isinstance(value, Surface):
        return to_r(_surface(value))
    if isinstance(value, FTest):
        return to_r(_fields(value) | {"f_value": value.f_value, "p_value": value.p_value})
    if isinstance(value, Mapping):
        return {str(name): to_r(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_r(each) for each in value]
    if isinstance(value, np.generic):
        return to_r(value.item())
    if isinstance(value, int) and abs(value) >= 2**31:
        return float(value)
    return to_r(_fields(value)) if is_dataclass(value) else value


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value)}


def _surface(surface: Surface) -> dict[str, Any]:
    """What R prints of a surface, and the arguments that fit it again."""
    ols = surface.ols
    with np.errstate(all="ignore"):
        quality = {
            "r_squared": ols.rsquared,
            "sigma": np.sqrt(ols.scale),
            "df_residual": ols.df_resid,
            "nobs": ols.nobs,
        }
    return {
        "coefficients": surface.coefficients,
        "quality": quality,
        "arguments": surface_runs(surface),
    }


def _pack(write: Any) -> bytearray:
    """A folder that `write` fills, as bytes, which survive `saveRDS()`."""
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(buffer, "w") as archive:
        write(Path(folder))
        for path in sorted(Path(folder).rglob("*")):
            archive.write(path, path.relative_to(folder))
    return bytearray(buffer.getvalue())


def _unpack(packed: bytes, read: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(packed)) as archive:
        archive.extractall(folder)
        return read(Path(folder))


def _fit(estimator: Any, **data: Any) -> dict[str, Any]:
    estimator.fit(**data)
    coefficients = getattr(estimator, "coefficients_", None)
    tariff = getattr(estimator, "tariff_", None)
    return {
        "bytes": _pack(partial(write_model, estimator.model_)),
        "coefficients": coefficients,
        "theta": estimator.theta_,
        "tariff": tariff,
        "cells": tariff and tariff.cells,
    }


def _tariff_of(fitted: Any) -> Tariff | None:
    return fitted.tariff if isinstance(fitted, Result) else fitted.tariff_


def _replay(arguments: Mapping[str, Any], history: list[Any]) -> Any:
    """A study again, from R's record of what it was told, as after `readRDS()`."""
    study = rsmtune.Study(**arguments)
    for step in history:
        if step["method"] == "tell":
            study.ask()
        getattr(study, step["method"])(**step["arguments"])
    return study


def _sklearn(name: str, arguments: Mapping[str, Any]) -> Any:
    from sklearn.utils import all_estimators

    known = dict(all_estimators())
    if name not in known:
        raise rsmtune.InputError(f"scikit-learn has no estimator {name!r}.")
    return known[name](**arguments)


_HELPERS = {
    "echo": lambda value: value,
    "factor": lambda kind, arguments: describe_factor(getattr(rsmtune, kind)(**arguments)),
    "fit": _fit,
    "get": lambda on, name: getattr(on, name),
    "method": lambda on, name, arguments: getattr(on, name)(**arguments),
    "replay": _replay,
    "save_keras": lambda on, path: on.to_keras().save(path),
    "sklearn": _sklearn,
    "tariff": lambda on, name, arguments: getattr(_tariff_of(on), name)(**arguments),
}


def call(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Call a public function or a helper: its value or its error, and its warnings."""
    reply: dict[str, Any]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            function: Any = _HELPERS.get(name) or getattr(rsmtune, name)
            reply = {"value": to_r(function(**from_r(arguments)))}
        except KeyboardInterrupt:
            reply = {"error": "Stopped. Runs that finished in `out` are kept.", "kind": "interrupt"}
        except Exception as error:  # noqa: BLE001 - R raises it
            kind = _KINDS.get(type(error).__name__, "python")
            prefix = "" if isinstance(error, RsmtuneError) else f"{type(error).__name__}: "
            reply = {"error": f"{prefix}{error}", "kind": kind}
    messages = [str(each.message) for each in caught if each.category is UserWarning]
    return reply | {"warnings": list(dict.fromkeys(messages))}
