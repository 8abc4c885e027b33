"""A study's folder: whose it is, its lock, and replacing its result in one step."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rsmtune.errors import StudyError
from rsmtune.store.identity import differences
from rsmtune.store.json_files import read_json, write_json

_PRODUCTS = (
    "journal.jsonl",
    "summary.json",
    "runs.csv",
    "effects.csv",
    "tables.json",
    "model",
    "review",
    "report.html",
    "repeat.toml",
)
#: Given a stored identity and the parts in which it differs, whether it is this very study under
#: the rules of an earlier release.
EarlierRules = Callable[[Mapping[str, Any], list[str]], bool]
_DRAFT, _READY = ".result-draft", ".result-ready"


@contextmanager
def open_folder(
    folder: str | Path | None,
    identity: Mapping[str, Any],
    earlier_rules: EarlierRules | None = None,
) -> Iterator[Path | None]:
    """Lock a folder for this study. One that holds anything else of ours is refused."""
    if folder is None:
        yield None
        return
    path = Path(folder).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / ".lock", timeout=0).acquire()
    except Timeout as error:
        raise StudyError(f"Another study is running in {path}.") from error
    except OSError as error:
        raise StudyError(f"Cannot use the folder {path}: {error.strerror}.") from error
    with lock:
        try:
            _claim(path, identity, earlier_rules)
            yield path
        except OSError as error:
            raise StudyError(
                f"The study in {path} stopped: {error}. Finished runs are kept, and the same "
                "command resumes."
            ) from error


def _claim(path: Path, identity: Mapping[str, Any], earlier_rules: EarlierRules | None) -> None:
    if not (path / "study.json").exists():
        if taken := [name for name in _PRODUCTS if (path / name).exists()]:
            raise StudyError(
                f"{path} already holds {taken[0]}, but no study. Choose another folder."
            )
        write_json(path / "study.json", identity)
        return
    stored = read_json(path / "study.json")
    changed = differences(stored, identity)
    if changed and not (earlier_rules and earlier_rules(stored, changed)):
        raise StudyError(
            f"{path} holds a study with other {', '.join(changed)}. "
            "Repeat its arguments to resume it, or choose another folder."
        )
    install_ready_result(path)


def is_outdated(path: Path, identity: Mapping[str, Any]) -> bool:
    """Whether a fix has changed what the runs in this study's folder mean."""
    stored = read_json(path / "study.json")
    return stored.get("revision", 1) != identity["revision"] or bool(differences(stored, identity))


def set_journal_aside(path: Path, identity: Mapping[str, Any]) -> str:
    """Keep an outdated study's journal and identity under other names. Returns a note on that."""
    number = next(n for n in count(1) if not (path / f"journal-earlier-{n}.jsonl").exists())
    kept = path / f"journal-earlier-{number}.jsonl"
    shutil.copy(path / "study.json", path / f"study-earlier-{number}.json")
    if (path / "journal.jsonl").exists():
        (path / "journal.jsonl").rename(kept)
    write_json(path / "study.json", identity)
    return (
        "A fix in rsmtune has changed what this study's earlier runs mean, so they were run again. "
        f"The old journal is kept as {kept.name}."
    )


@contextmanager
def new_result(path: Path) -> Iterator[Path]:
    """Give a folder to fill, whose files then replace the stored result.

    Until the block ends, the earlier result stays whole. From then on the new one counts: if
    moving it into place is interrupted, whoever next opens the folder finishes that.
    """
    draft = path / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
        draft.rename(path / _READY)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    install_ready_result(path)


def install_ready_result(path: Path) -> None:
    """Move a result that is written whole into place. The summary marks it as finished."""
    ready = path / _READY
    if not ready.exists():
        return
    for entry in sorted(ready.iterdir(), key=lambda entry: entry.name == "summary.json"):
        if entry.is_dir():
            shutil.rmtree(path / entry.name, ignore_errors=True)
        entry.replace(path / entry.name)
    ready.rmdir()
