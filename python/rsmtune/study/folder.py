"""A study's folder: what identifies it, its lock, and the journal of finished runs."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from rsmtune.errors import StudyError, reading
from rsmtune.search.trials import Outcome, Run, Trial

FORMAT = 1
_PRODUCTS: tuple[str, ...] = (
    "journal.jsonl",
    "summary.json",
    "runs.csv",
    "effects.csv",
    "tables.json",
)
_PRODUCTS += ("model", "review", "report.html", "repeat.toml")


def plain(value: Any) -> Any:
    """A value as JSON can hold it: NaN becomes null, and an unknown object its text."""
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("list"))
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [plain(each) for each in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def write_json(path: Path, value: Any) -> None:
    """Write a file so that a reader finds the old one or the whole new one."""
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(plain(value), indent=1))
    draft.replace(path)


def read_json(path: Path) -> dict[str, Any]:
    """Read a stored file of a format that this release knows."""
    with reading(path):
        stored = dict(json.loads(path.read_text()))
    if stored.get("format") != FORMAT:
        raise StudyError(f"{path} has format {stored.get('format')}; this rsmtune reads {FORMAT}.")
    return stored


@contextmanager
def open_folder(folder: str | Path | None, identity: Mapping[str, Any]) -> Iterator[Path | None]:
    """Lock a folder for this study. One that holds anything else of ours is refused."""
    if folder is None:
        yield None
        return
    path, wanted = Path(folder).expanduser(), plain({"format": FORMAT, **identity})
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / ".lock", timeout=0).acquire()
    except Timeout as error:
        raise StudyError(f"Another study is running in {path}.") from error
    except OSError as error:
        raise StudyError(f"Cannot use the folder {path}: {error.strerror}.") from error
    with lock:
        if (path / "study.json").exists():
            stored = read_json(path / "study.json")
            changed = [
                key for key in wanted if json.dumps(stored.get(key)) != json.dumps(wanted[key])
            ]
            if changed:
                raise StudyError(
                    f"{path} holds a study with other {', '.join(changed)}. "
                    "Repeat its arguments to resume it, or choose another folder."
                )
        elif taken := [name for name in _PRODUCTS if (path / name).exists()]:
            raise StudyError(
                f"{path} already holds {taken[0]}, but no study. Choose another folder."
            )
        try:
            if not (path / "study.json").exists():
                write_json(path / "study.json", wanted)
            yield path
        except OSError as error:
            raise StudyError(
                f"The study in {path} stopped: {error}. Finished runs are kept, and the same "
                "command resumes."
            ) from error


class Journal:
    """Finished runs, a line each. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self.path = None if folder is None else folder / "journal.jsonl"

    def read(self) -> dict[int, Run]:
        """The runs by number. A last line without its end was cut short, and is left out."""
        if self.path is None or not self.path.exists():
            return {}
        runs = {}
        for number, line in enumerate(self.path.read_bytes().split(b"\n")[:-1], 1):
            try:
                record = json.loads(line)
                outcome = record["outcome"] | {"losses": tuple(record["outcome"]["losses"])}
                run = Run(Trial(**record["trial"]), Outcome(**outcome))
            except (ValueError, KeyError, TypeError) as error:
                raise StudyError(
                    f"Line {number} of {self.path} is damaged. Delete it to repeat that run."
                ) from error
            runs[run.trial.number] = run
        return runs

    def append(self, run: Run) -> None:
        """Put a run on the disk now."""
        if self.path is None:
            return
        with self.path.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
            file.write(json.dumps(plain(asdict(run))).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
