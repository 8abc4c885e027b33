"""A result's files, field by field."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from rsmtune.data.claims import key_columns
from rsmtune.doe.surface import fit_surface, surface_runs
from rsmtune.errors import InputError, StudyError, reading
from rsmtune.findings import Direction, FactorialFindings, Fallback, Findings, SearchFindings
from rsmtune.io.writing import write_table
from rsmtune.models.fitted import Model
from rsmtune.store.folder import install_ready_result, new_result
from rsmtune.store.identity import study_file
from rsmtune.store.journal import Journal
from rsmtune.store.json_files import read_json, write_json
from rsmtune.store.models import read_model, read_tariff, write_model, write_tariff

Search = TypeVar("Search", bound=SearchFindings)
Factorial = TypeVar("Factorial", bound=FactorialFindings)


def write_result(path: Path, result: Findings, report: str | None) -> None:
    """Write a result to its locked folder, with the report's page if there is one."""
    journal = Journal(path)
    recorded = journal.read()
    for run in result.journal:
        if run.trial.number not in recorded:
            journal.append(run)
    summary: dict[str, Any] = {
        "runs": len(result.runs),
        "best": result.best,
        "notes": result.notes,
        "test": result.test,
        "versions": result.versions,
        "refitted": result.refitted,
    }
    tables: dict[str, pd.DataFrame | None] = {"runs": result.runs, "effects": result.effects}
    review, surfaces, tariff = {}, {}, None
    if isinstance(result, SearchFindings):
        summary |= _search_summary(result)
        tables |= _search_tables(result)
        review, surfaces, tariff = result.review, result.surfaces, result.tariff
    if isinstance(result, FactorialFindings):
        summary |= {"metric": result.metric, "directions": result.directions}
        tables |= {
            "scores": result.scores,
            "fold_effects": result.fold_effects,
            "decision": result.decision,
            "audit": result.audit,
        }
    stored_tables = {
        "tables": {name: table for name, table in tables.items() if table is not None},
        "review": review,
        "surfaces": {stage: surface_runs(surface) for stage, surface in surfaces.items()},
    }
    with new_result(path) as draft:
        if result.model is not None:
            write_model(result.model, draft / "model")
        if tariff is not None:
            write_tariff(tariff, draft / "model" / "tariff.json")
        for name, text in (("repeat.toml", study_file(result.study)), ("report.html", report)):
            if text:
                (draft / name).write_text(text, encoding="utf-8")
        write_table(result.runs, draft / "runs.csv")
        write_table(result.effects, draft / "effects.csv")
        if (edits := tables.get("edits")) is not None:
            write_table(edits, draft / "edits.csv")
        for name, table in review.items():
            (draft / "review").mkdir(exist_ok=True)
            write_table(table, draft / "review" / f"{name}.csv")
        write_json(draft / "tables.json", stored_tables)
        write_json(draft / "summary.json", summary)


def _search_summary(result: SearchFindings) -> dict[str, Any]:
    return {
        "verdict": result.verdict,
        "default": result.default,
        "noise": result.noise,
        "tolerance": result.tolerance,
        "cheapest": result.cheapest,
        "actual_over_expected": result.actual_over_expected,
        "test_actual_over_expected": result.test_actual_over_expected,
        "fallback": result.fallback,
        "cut_short_at": result.cut_short_at,
        "claim_rows": result.claim_rows,
    }


def _search_tables(result: SearchFindings) -> dict[str, pd.DataFrame | None]:
    return {
        "comparisons": result.comparisons,
        "sensitivity": result.sensitivity,
        "changes": result.changes,
        "region": result.region,
        "leaderboard": result.leaderboard,
        "ensemble": result.ensemble,
        "curve": result.curve,
        "sizes": result.sizes,
        "edits": result.edits,
    }


def is_finished(path: Path) -> bool:
    """Whether a study's folder holds a result."""
    install_ready_result(path)
    return (path / "summary.json").exists()


def read_result(
    path: Path, trusted: Sequence[str], search: type[Search], factorial: type[Factorial]
) -> Search | Factorial:
    """Read a finished study as the one of two classes that fits it."""
    if not (path / "study.json").exists():
        raise InputError(f"{path} is not a study's folder: it has no study.json.")
    if not is_finished(path):
        raise StudyError(f"The study in {path} is unfinished. Repeat its command to resume it.")
    summary, stored, study = (read_json(path / f"{n}.json") for n in ("summary", "tables", "study"))
    model = read_model(path / "model", trusted) if "data" in study else None
    if model and model.target is None:
        with reading(path / "study.json"):
            model = _with_roles(model, study["arguments"], summary["notes"])
    with reading(path / "tables.json"):
        tables = {name: stored_frame(columns) for name, columns in stored["tables"].items()}
        review = {name: stored_frame(columns) for name, columns in stored["review"].items()}
        fits = stored["surfaces"].items()
        surfaces = {stage: fit_surface(stored_frame(fit.pop("runs")), **fit) for stage, fit in fits}
    # A search that went on and was stopped again has later runs in its journal than in its result.
    numbers = set(tables["runs"]["run"])
    with reading(path / "summary.json"):
        shared: dict[str, Any] = {
            "best": summary["best"],
            "runs": tables["runs"],
            "effects": tables["effects"],
            "notes": [_without_loading(note) for note in summary["notes"]],
            "study": study,
            "test": summary["test"],
            "model": model,
            "refitted": summary.get("refitted", False),
            "journal": [
                run for number, run in sorted(Journal(path).read().items()) if number in numbers
            ],
            "versions": summary["versions"],
        }
        if "scores" in tables:
            return factorial(
                **shared,
                metric=summary["metric"],
                directions=summary.get("directions") or _directions_in(study),
                scores=tables["scores"],
                fold_effects=tables["fold_effects"],
                decision=tables["decision"],
                audit=tables.get("audit"),
            )
        # The first results of format 1 have neither table.
        shared |= {name: tables[name] for name in ("sensitivity", "changes") if name in tables}
        return search(
            **shared,
            verdict=summary["verdict"],
            default=summary["default"],
            noise=summary["noise"],
            tolerance=summary["tolerance"],
            cheapest=summary["cheapest"],
            actual_over_expected=summary["actual_over_expected"],
            test_actual_over_expected=summary["test_actual_over_expected"],
            fallback=summary.get("fallback", _fallback_in(summary["notes"])),
            cut_short_at=summary.get("cut_short_at", _cut_short_in(summary["notes"])),
            claim_rows=summary.get("claim_rows"),
            comparisons=tables["comparisons"],
            region=pd.DataFrame(stored["tables"]["region"], dtype=object),
            leaderboard=tables.get("leaderboard"),
            ensemble=tables.get("ensemble"),
            curve=tables.get("curve"),
            sizes=tables.get("sizes"),
            edits=tables.get("edits"),
            review=review,
            surfaces=surfaces,
            tariff=read_tariff(path / "model" / "tariff.json", model) if model else None,
        )


def stored_frame(columns: dict[str, list[Any]]) -> pd.DataFrame:
    """A table from its columns, as JSON holds them."""
    gaps = {name for name, values in columns.items() if all(v is None for v in values)}
    return pd.DataFrame(columns).assign(**dict.fromkeys(gaps, np.nan))


def _with_roles(model: Model, arguments: dict[str, Any], notes: list[str]) -> Model:
    """The first models held neither their target nor their cap. A note has the cap's amount."""
    capped = re.search(r"learning claims at ([\d,.e+]*\d)", " ".join(notes))
    return replace(
        model,
        target=arguments["target"],
        weight=arguments["weight"],
        key=key_columns(arguments["key"]),
        cap=float(capped[1].replace(",", "")) if capped else None,
    )


def _directions_in(study: dict[str, Any]) -> dict[str, Direction]:
    """The first summaries of format 1 have no directions; the study has that of its own metric."""
    own: Direction = "maximize" if study["maximize"] else "minimize"
    return {"rmse": "minimize", "deviance": "minimize", study["metric"]: own}


# The first summaries of format 1 held the next three things only in their notes.


def _without_loading(note: str) -> str:
    """The loading is read from the model. A note states the one before any refit."""
    return re.sub(
        r" Prices carry a loading of [\d.]+ for the excess; deviances", " Deviances", note
    )


def _fallback_in(notes: list[str]) -> Fallback | None:
    kinds: tuple[Fallback, ...] = ("default", "glm")
    return next((k for k in kinds if any(f"so the {k} model is kept" in n for n in notes)), None)


def _cut_short_in(notes: list[str]) -> float | None:
    """The limit itself was not stored, so any limit counts as a longer one."""
    return 0.0 if any("The time limit" in note for note in notes) else None
