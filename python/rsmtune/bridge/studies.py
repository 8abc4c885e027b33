"""What R needs of studies and models, beyond the public functions."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import rsmtune
from rsmtune.bridge.arguments import checked_call
from rsmtune.bridge.tidymodels import WorkflowFactorial, WorkflowSearch
from rsmtune.bridge.values import READERS, field_values, from_r, r_function, to_r
from rsmtune.data.columns import TRUTH_WORDS
from rsmtune.errors import InputError
from rsmtune.evaluation.objective import Metric
from rsmtune.evaluation.partition import Recipe
from rsmtune.pricing.dislocation import Dislocation
from rsmtune.pricing.monitoring import Evaluation
from rsmtune.pricing.perils import PerilTariffs
from rsmtune.pricing.reading import tariff_of_table
from rsmtune.pricing.tariff import Tariff
from rsmtune.store.models import read_model, write_model
from rsmtune.study.combination import Combination
from rsmtune.study.result import Result, Usable

READERS["recipe"] = lambda value: Recipe(from_r(value["features"]), from_r(value["uses"]))
READERS["metric"] = lambda value: Metric(value["name"], r_function(value), value["direction"])


@to_r.register
def _result_to_r(result: Usable) -> Any:
    hidden = ("model", "journal", "study", "claim_rows")
    shown = {name: each for name, each in field_values(result).items() if name not in hidden}
    if shown.get("tariff"):
        shown["cells"] = shown["tariff"].cells
        shown["tariff_precedes_recipe"] = shown["tariff"].precedes_recipe
    packed = _pack(lambda folder: result.save(folder, report=False))
    return to_r(shown | {"charts": result.charts}) | {"text": repr(result), "bytes": packed}


@to_r.register
def _combination_to_r(combination: Combination) -> Any:
    tested = {n: each for n, each in combination.perils.items() if each.comparisons is not None}
    shown = {
        "tariff": combination.tariff,
        "cells": combination.tariff.cells,
        "comparisons": combination.comparisons,
        "review": {name or "product": each.review for name, each in tested.items()},
    }
    packed = _pack(lambda folder: combination.save(folder, report=False))
    return to_r(shown) | {"text": repr(combination), "bytes": packed}


@to_r.register
def _tariff_to_r(tariff: Tariff | PerilTariffs) -> Any:
    return to_r(tariff.table)


@to_r.register
def _tables_with_text_to_r(found: Evaluation | Dislocation) -> Any:
    return to_r(field_values(found)) | {"text": repr(found)}


class Opened:
    """A result or a model that R keeps open between calls. `to_r` leaves it as it is."""

    def __init__(self, value: Any) -> None:
        self.value = value


READERS["opened"] = lambda value: value["handle"].value


def _pack(write: Callable[[Path], None]) -> bytearray:
    """A folder that `write` fills, as bytes, which survive `saveRDS()`."""
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(buffer, "w") as archive:
        write(Path(folder))
        for path in sorted(Path(folder).rglob("*")):
            archive.write(path, path.relative_to(folder))
    return bytearray(buffer.getvalue())


def _unpack(packed: bytes, read: Callable[[Path], Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(packed)) as archive:
        archive.extractall(folder)
        return read(Path(folder))


def _open_result(packed: Any, trusted: Sequence[str]) -> Opened:
    return Opened(_unpack(packed, partial(rsmtune.load_result, trusted=trusted)))


def _open_model(packed: Any, kind: str, arguments: Mapping[str, Any]) -> Opened:
    estimator = checked_call(getattr(rsmtune, kind), arguments)
    estimator.model_ = _unpack(packed, read_model)
    return Opened(estimator)


def _fit(kind: str, arguments: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
    estimator = checked_call(getattr(rsmtune, kind), arguments)
    checked_call(estimator.fit, data)
    tariff = getattr(estimator, "tariff_", None)
    return {
        "bytes": _pack(partial(write_model, estimator.model_)),
        "coefficients": getattr(estimator, "coefficients_", None),
        "theta": estimator.theta_,
        "tariff": tariff,
        "cells": tariff and tariff.cells,
    }


def _on_tariff(on: Any, name: str, arguments: Mapping[str, Any]) -> Any:
    """A method of the tariff of a result or a model, or of rating tables as a data frame."""
    if isinstance(on, pd.DataFrame):
        return checked_call(getattr(tariff_of_table(on), name), arguments)
    tariff = on.tariff if isinstance(on, Result | Combination) else on.tariff_
    return checked_call(getattr(tariff, name), arguments)


def _replay(arguments: Mapping[str, Any], history: list[Any]) -> Any:
    """A study again, from R's record of what it was told, as after `readRDS()`."""
    study = checked_call(rsmtune.Study, arguments)
    for step in history:
        if step["method"] == "tell":
            study.ask()
        getattr(study, step["method"])(**step["arguments"])
    return study


def _sklearn(name: str, arguments: Mapping[str, Any]) -> Any:
    from sklearn.utils import all_estimators

    known = dict(all_estimators())
    if name not in known:
        raise InputError(f"scikit-learn has no estimator {name!r}.")
    return checked_call(known[name], arguments)


def _save_keras(on: Any, path: str) -> None:
    if not path.endswith(".keras"):
        raise InputError(f"`path` must end in .keras, unlike {path!r}.")
    if not hasattr(on, "to_keras"):
        raise InputError("Only a CANN can be exported to Keras.")
    on.to_keras().save(path)


def _event(levels: Sequence[str]) -> str:
    """Of two levels, the one that means yes, or else the second, as in R's `glm`."""
    meanings = [TRUTH_WORDS.get(level.lower()) for level in levels]
    return levels[0] if meanings == [True, False] else levels[1]


HELPERS: dict[str, Callable[..., Any]] = {
    "event": _event,
    "fit": _fit,
    "open_model": _open_model,
    "open_result": _open_result,
    "replay": _replay,
    "save_keras": _save_keras,
    "sklearn": _sklearn,
    "tariff": _on_tariff,
    "workflow_factorial": WorkflowFactorial,
    "workflow_search": WorkflowSearch,
}
