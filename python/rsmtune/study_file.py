"""Studies as TOML files: `data`, and the arguments of `tune` or `auto`."""

import inspect
import time
import tomllib
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError

from rsmtune.automl.auto import auto
from rsmtune.errors import InputError
from rsmtune.io import datasets
from rsmtune.io.tables import read_table
from rsmtune.study.result import Result
from rsmtune.study.tuning import tune


class StudyFile(BaseModel):
    """The keys of a study file. One that is left out keeps the default of `tune`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    format: int = 1
    command: Literal["tune", "auto"] = "tune"
    data: str | None = None
    claims: str | None = None
    cleaned: bool = False
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    target: str | None = None
    exposure: str | None = None
    weight: str | None = None
    offset: str | None = None
    count: str | None = None
    keep: list[str] | None = None
    audit: list[str] | None = None
    control: list[str] | dict[str, str | float | int] | None = None
    key: str | None = None
    cap: float | None = None
    baseline_is_amount: bool = False
    ignore: list[str] | None = None
    categorical: list[str] | None = None
    group: str | None = None
    time: str | None = None
    baseline: str | None = None
    monotone: dict[str, str | int] | None = None
    test_column: str | None = None
    test_share: float | None = None
    folds: int | None = None
    family: str | None = None
    tweedie_power: float | None = None
    model: str | None = None
    glm: str | None = None
    space: dict[str, dict[str, Any]] | None = None
    params: dict[str, Any] | None = None
    budget: int | None = None
    seed: int | None = None
    strategy: str | None = None
    options: dict[str, Any] | None = None
    tolerance: float | None = None
    models: list[str] | None = None
    objective: str | None = None
    ensemble: str | None = None
    time_limit: float | None = None
    refit: bool = False
    workers: int | None = None
    device: str | None = None
    ray: str | None = None
    run_timeout: float | None = None


def read_study(path: str | Path) -> dict[str, Any]:
    """The keys that a study file sets. A data file's path is taken from the study file's folder."""
    path = Path(path).expanduser()
    try:
        study = StudyFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        faults = "; ".join(f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}" for e in error.errors())
        raise InputError(f"{path.name}: {faults}.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the study file {path}: {error}") from error
    if study.format != 1:
        raise InputError(f"{path.name} has format {study.format}; this rsmtune reads 1.")
    keys = study.model_dump(exclude_unset=True, exclude={"format"})
    for name in ("data", "claims"):
        if Path(keys.get(name) or "").suffix:
            keys[name] = str(path.parent / Path(keys[name]).expanduser())
    return keys


def read_data(data: Any, *, cleaned: bool = False, **reading: Any) -> pd.DataFrame:
    """A data set by name, a file, or a data frame as it is. `reading` goes to `read_table`."""
    if not isinstance(data, str | Path):
        return data
    if not Path(data).suffix:
        return datasets.load(str(data), cleaned=cleaned)
    if cleaned:
        raise InputError("`cleaned` applies to the data set freMTPL2freq, not to a file.")
    return read_table(data, **reading)


def read_tables(keys: dict[str, Any]) -> pd.DataFrame:
    """Take `data` and the options for reading it out of some keys, and read their `claims`."""
    text = {name: keys.pop(name, None) for name in ("encoding", "decimal")}
    options = {"cleaned": keys.pop("cleaned", False), "sheet": keys.pop("sheet", None)}
    if "claims" in keys:
        keys["claims"] = read_data(keys["claims"], **text)
    options["categorical"] = keys.get("categorical") or ()
    return read_data(keys.pop("data"), **text, **options)


def tune_study(path: str | Path | None, **arguments: Any) -> Result:
    """Run the study that a TOML file describes. Its keys, given as arguments, override it."""
    began = time.monotonic()
    keys = {} if path is None else read_study(path)
    for name, value in arguments.items():
        merges = name in ("params", "options") and value is not None
        keys[name] = keys.get(name, {}) | dict(value) if merges else value
    for name in ("data", "target"):
        if name not in keys:
            raise InputError(f"The study needs `{name}`.")
    run: Any = auto if keys.pop("command", "tune") == "auto" else tune
    table = read_tables(keys)
    if unknown := [name for name in keys if name not in inspect.signature(run).parameters]:
        raise InputError(f"`{run.__name__}` has no argument `{unknown[0]}`.")
    if isinstance(limit := keys.get("time_limit"), int | float):
        keys["time_limit"] = time_left(limit, began)
    return run(table, **keys)


def time_left(limit: float, began: float) -> float:
    """What is left of a time limit. A limit that is not positive stays so, to be refused."""
    return max(limit - (time.monotonic() - began), min(limit, 0.001))
