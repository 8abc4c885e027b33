"""Studies as TOML files: `data`, and the arguments of `tune` or `auto`."""

import time
import tomllib
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import ConfigDict, ValidationError, create_model

from rsmtune.automl.auto import auto
from rsmtune.errors import InputError
from rsmtune.io import datasets
from rsmtune.io.tables import read_table
from rsmtune.spec import AUTO, GIVEN, TUNE, RunningLimit
from rsmtune.study.result import Result
from rsmtune.study.tuning import tune

_OWN_KEYS = {
    "format": int,
    "command": Literal["tune", "auto"],
    "data": str,
    "cleaned": bool,
    "encoding": str,
    "decimal": str,
    "sheet": str,
}
_ARGUMENTS = {each.name: each.metadata["written"] for each in (*TUNE.arguments, *AUTO.arguments)}
_ARGUMENTS |= {"folds": int | Literal[GIVEN], "fold_features": Literal[GIVEN]}
_ARGUMENTS["key"] = str | list[str]
_KEYS: dict[str, Any] = {
    name: (kind, None) for name, kind in (_OWN_KEYS | _ARGUMENTS).items() if kind
}
#: The keys of a study file. One that is left out keeps the default of `tune` or `auto`.
StudyFile = create_model("StudyFile", __config__=ConfigDict(extra="forbid", strict=True), **_KEYS)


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
    keys: dict[str, Any] = study.model_dump(exclude_unset=True)
    if (version := keys.pop("format", 1)) != 1:
        raise InputError(f"{path.name} has format {version}; this rsmtune reads 1.")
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
    for name, value in keys.items():
        if isinstance(value, str) and value == GIVEN:
            raise InputError(
                f"This study's `{name}` were passed as objects, which its file cannot hold. "
                f"Give the same `{name}` to `tune_study`."
            )
    limit = keys.get("time_limit")
    if isinstance(limit, Real) and not isinstance(limit, RunningLimit):
        keys["time_limit"] = RunningLimit(float(limit), began)
    run = auto if keys.pop("command", TUNE.name) == AUTO.name else tune
    return run(read_tables(keys), **keys)
