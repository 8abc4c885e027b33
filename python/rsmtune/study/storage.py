"""A result's files."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from rsmtune import __version__
from rsmtune.doe.surface import Surface, fit_surface
from rsmtune.errors import InputError, StudyError, reading
from rsmtune.io.writing import write_table
from rsmtune.models.fitted import Model
from rsmtune.pricing.tariff import Tariff
from rsmtune.study.folder import FORMAT, Journal, plain, read_json, write_json

_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "tensorflow", "catboost", "lightgbm")
_OWN_FILES = ("study", "model", "tariff", "journal")
_REPEATED = ("command", "model", "models", "objective", "ensemble", "glm", "budget", "seed")
_REPEATED_TOO = ("strategy", "tolerance", "options", "params", "space")


@cache
def _versions() -> dict[str, str]:
    versions = {"rsmtune": __version__, "python": python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def library_versions() -> dict[str, str]:
    """The versions of what can change a result."""
    return dict(_versions())


def study_file(study: Mapping[str, Any]) -> str:
    """The TOML file that repeats a study on a table; empty for other kinds of study."""
    if "data" not in study or "grid" in study:
        return ""
    family, keys = study["family"], dict(study["arguments"])
    keys["control"] = {name: "" if v is None else v for name, v in keys["control"].items()}
    keys["family"] = family["name"]
    keys["tweedie_power"] = family["power"] if family["name"] == "tweedie" else None
    keys |= {name: study.get(name) for name in (*_REPEATED, *_REPEATED_TOO)}

    def without_nulls(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_nulls(each) for key, each in value.items() if each is not None}
        if isinstance(value, list):
            return [without_nulls(each) for each in value]
        return "None" if value is None else value

    given = {
        key: value
        for key, value in plain(keys).items()
        if value not in ([], {}) and value is not False
    }
    return tomli_w.dumps(without_nulls(given))


def surface_runs(surface: Surface) -> dict[str, Any]:
    """The arguments of `fit_surface` that fit a surface again."""
    runs = pd.DataFrame(surface.coded, columns=surface.factors)
    runs = runs.assign(**{"(loss)": surface.ols.model.endog, "(levels)": surface.blocks})
    shape = {"factors": surface.factors, "order": surface.order}
    return {"runs": runs, "response": "(loss)", "block": "(levels)"} | shape


@contextmanager
def writing(path: Path, result: Any) -> Iterator[None]:
    """Write a result. Its summary comes after the caller's own files, and marks it as finished."""
    journal = Journal(path)
    recorded = journal.read()
    for run in result.journal:
        if run.trial.number not in recorded:
            journal.append(run)
    if result.model is not None:
        # The new model is written aside first, so that a refusal costs no stored one.
        shutil.rmtree(path / "model.part", ignore_errors=True)
        result.model.save(path / "model.part")
    (path / "summary.json").unlink(missing_ok=True)
    parts = {item.name: getattr(result, item.name) for item in fields(result)}
    if result.model is not None:
        shutil.rmtree(path / "model", ignore_errors=True)
        (path / "model.part").rename(path / "model")
    if parts.get("tariff"):
        result.tariff.save(path / "model" / "tariff.json")
    if text := study_file(result.study):
        (path / "repeat.toml").write_text(text, encoding="utf-8")
    review, surfaces = parts.pop("review", {}), parts.pop("surfaces", {})
    tables = {name: part for name, part in parts.items() if isinstance(part, pd.DataFrame)}
    write_table(result.runs, path / "runs.csv")
    write_table(result.effects, path / "effects.csv")
    for name, table in review.items():
        (path / "review").mkdir(exist_ok=True)
        write_table(table, path / "review" / f"{name}.csv")
    surfaces = {stage: surface_runs(surface) for stage, surface in surfaces.items()}
    stored = {"format": FORMAT, "tables": tables, "review": review, "surfaces": surfaces}
    write_json(path / "tables.json", stored)
    yield
    summary = {name: part for name, part in parts.items() if name not in (*tables, *_OWN_FILES)}
    write_json(path / "summary.json", {"format": FORMAT, "runs": len(result.runs)} | summary)


def read(path: Path, trusted: Sequence[str]) -> dict[str, Any]:
    """The fields of the result that `writing` stored."""
    if not (path / "study.json").exists():
        raise InputError(f"{path} is not a study's folder: it has no study.json.")
    if not (path / "summary.json").exists():
        raise StudyError(f"The study in {path} is unfinished. Repeat its command to resume it.")
    parts, stored, study = (read_json(path / f"{n}.json") for n in ("summary", "tables", "study"))
    del parts["format"], study["format"]

    def frame(columns: dict[str, list[Any]]) -> pd.DataFrame:
        gaps = {name for name, values in columns.items() if all(v is None for v in values)}
        return pd.DataFrame(columns).assign(**dict.fromkeys(gaps, np.nan))

    for name, columns in stored["tables"].items():
        parts[name] = pd.DataFrame(columns, dtype=object) if name == "region" else frame(columns)
    if stored["review"]:
        parts["review"] = {name: frame(columns) for name, columns in stored["review"].items()}
    if stored["surfaces"]:
        fits = stored["surfaces"].items()
        parts["surfaces"] = {s: fit_surface(frame(fit.pop("runs")), **fit) for s, fit in fits}
    if "data" in study:
        parts["model"] = Model.load(path / "model", trusted)
    if "review" in parts:
        with reading(tariff := path / "model" / "tariff.json"):
            parts["tariff"] = Tariff.load(tariff, parts["model"])
    # The summary reads the loading from the model. Older notes state the one before any refit.
    stated_loading = r" Prices carry a loading of [\d.]+ for the excess; deviances"
    parts["notes"] = [re.sub(stated_loading, " Deviances", note) for note in parts["notes"]]
    runs = [run for _, run in sorted(Journal(path).read().items())]
    return parts | {"study": study, "journal": runs}
