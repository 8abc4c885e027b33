"""The journal: a line for each finished run, written at once."""

import json
import os
from pathlib import Path
from typing import Any

from rsmtune.errors import StudyError
from rsmtune.search.trials import Outcome, Run, Status, Trial
from rsmtune.store.json_files import plain


def _to_record(run: Run) -> dict[str, Any]:
    trial, outcome = run.trial, run.outcome
    return {
        "trial": {
            "number": trial.number,
            "settings": trial.settings,
            "stage": trial.stage,
            "replicate": trial.replicate,
        },
        "outcome": {
            "losses": outcome.losses,
            "seconds": outcome.seconds,
            "status": outcome.status.value,
            "message": outcome.message,
            "rows": outcome.rows,
            "length": outcome.length,
            "checkpoints": outcome.checkpoints,
            "cost": outcome.cost,
            **({"statistics": outcome.statistics} if outcome.statistics else {}),
        },
    }


def _from_record(record: dict[str, Any]) -> Run:
    trial, outcome = record["trial"], record["outcome"]
    return Run(
        Trial(trial["number"], trial["settings"], trial["stage"], trial["replicate"]),
        Outcome(
            losses=tuple(outcome["losses"]),
            seconds=outcome["seconds"],
            status=Status(outcome["status"]),
            message=outcome["message"],
            rows=outcome["rows"],
            length=outcome["length"],
            checkpoints=[(length, loss) for length, loss in outcome["checkpoints"]],
            cost=outcome["cost"],
            statistics=outcome.get("statistics", {}),
        ),
    )


class Journal:
    """Finished runs. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self.path = None if folder is None else folder / "journal.jsonl"

    def read(self) -> dict[int, Run]:
        """The runs by number. A last line without its end was cut short, and is left out."""
        if self.path is None or not self.path.exists():
            return {}
        runs = {}
        for number, line in enumerate(self.path.read_bytes().split(b"\n")[:-1], 1):
            try:
                run = _from_record(json.loads(line))
            except (ValueError, KeyError, TypeError) as error:
                raise StudyError(
                    f"Line {number} of {self.path} is damaged. Delete it to repeat that run."
                ) from error
            runs[run.trial.number] = run
        return runs

    def append(self, run: Run) -> None:
        """Put a run on the disk now. It replaces any earlier run of its number."""
        if self.path is None:
            return
        with self.path.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
            file.write(json.dumps(plain(_to_record(run))).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
