"""A combination's files, field by field."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rsmtune.errors import StudyError, reading
from rsmtune.pricing.combined import Peril
from rsmtune.pricing.tariff import own_tariff
from rsmtune.store.folder import new_result
from rsmtune.store.json_files import read_json, write_json
from rsmtune.store.models import read_model, write_model
from rsmtune.store.results import is_finished, stored_frame

#: The `command` in the identity of a combination's folder.
COMBINE = "combine"


def holds_combination(path: Path) -> bool:
    """Whether a folder is one that `combine` wrote."""
    identity = path / "study.json"
    return identity.exists() and read_json(identity).get("command") == COMBINE


def write_combination(path: Path, perils: Mapping[str, Peril], report: str | None) -> None:
    """Write some perils to their locked folder, with the report's page if there is one."""
    listed = []
    with new_result(path) as draft:
        for number, (name, peril) in enumerate(perils.items(), 1):
            folder = draft / "model" / f"peril-{number}"
            for part, model in enumerate(peril.models, 1):
                write_model(model, folder / f"part-{part}")
            write_model(peril.model, folder / "tariff")
            listed.append(
                {
                    "name": name,
                    "parts": len(peril.models),
                    "findings": peril.findings,
                    "notes": peril.notes,
                    "coordinates": peril.coordinates,
                    "comparisons": peril.comparisons,
                    "review": peril.review,
                }
            )
        if report:
            (draft / "report.html").write_text(report, encoding="utf-8")
        write_json(draft / "summary.json", {"perils": listed})


def read_combination(path: Path, trusted: Sequence[str]) -> dict[str, Peril]:
    """Read a combination's perils."""
    if not is_finished(path):
        raise StudyError(f"The combination in {path} is unfinished. Repeat its command.")
    perils, summary = {}, read_json(path / "summary.json")
    with reading(path / "summary.json"):
        for number, stored in enumerate(summary["perils"], 1):
            folder = path / "model" / f"peril-{number}"
            parts = [folder / f"part-{part}" for part in range(1, stored["parts"] + 1)]
            tariff, comparisons = own_tariff(read_model(folder / "tariff")), stored["comparisons"]
            assert tariff is not None
            perils[stored["name"]] = Peril(
                models=tuple(read_model(part, trusted) for part in parts),
                tariff=tariff,
                findings=stored["findings"],
                notes=stored["notes"],
                comparisons=None if comparisons is None else stored_frame(comparisons),
                review={name: stored_frame(each) for name, each in stored["review"].items()},
                coordinates=tuple(stored["coordinates"]),
            )
    return perils
