"""Studies as TOML files: `data`, and the arguments of `tune`."""

import tomllib
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError

from rsmtune.data import datasets
from rsmtune.data.tables import read_table
from rsmtune.errors import InputError
from rsmtune.study.result import Result
from rsmtune.study.tuning import tune


class StudyFile(BaseModel):
    """The keys of a study file. One that is left out keeps the default of `tune`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    format: int = 1
    data: str | None = None
    cleaned: bool = False
    encoding: str = "utf-8"
    decimal: str | None = None
    target: str | None = None
    exposure: str | None = None
    weight: str | None = None
    offset: str | None = None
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
    workers: int | None = None
    run_timeout: float | None = None


def read_study(path: str | Path) -> dict[str, Any]:
    """The keys that a study file sets. A data file's path is taken from the study file's folder."""
    path = Path(path).expanduser()
    try:
        study = StudyFile(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        faults = "; ".join(f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}" for e in error.errors())
        raise InputError(f"{path.name}: {faults}.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the study file {path}: {error}") from error
    if study.format != 1:
        raise InputError(f"{path.name} has format {study.format}; this rsmtune reads 1.")
    keys = study.model_dump(exclude_unset=True, exclude={"format"})
    if study.data and study.data not in datasets.RELEASES:
        keys["data"] = str(path.parent / Path(study.data).expanduser())
    return keys


def read_data(
    data: str, *, cleaned: bool = False, encoding: str | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """A data set by name, or a file."""
    if data in datasets.RELEASES or not Path(data).suffix:
        return datasets.load(data, cleaned=cleaned)
    if cleaned:
        raise InputError("`cleaned` applies to the data set freMTPL2freq, not to a file.")
    return read_table(data, encoding=encoding, decimal=decimal)


def tune_study(path: str | Path | None, **arguments: Any) -> Result:
    """Run the study that a TOML file describes. Arguments of `tune`, and `data`, override it."""
    keys = {} if path is None else read_study(path)
    for name, value in arguments.items():
        merges = name in ("params", "options") and value is not None
        keys[name] = keys.get(name, {}) | dict(value) if merges else value
    for name in ("data", "target"):
        if name not in keys:
            raise InputError(f"The study needs `{name}`.")
    reading = {
        name: keys.pop(name) for name in ("data", "cleaned", "encoding", "decimal") if name in keys
    }
    return tune(read_data(**reading), **keys)
