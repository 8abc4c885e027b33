"""JSON files that carry the version of their format."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.errors import StudyError, reading
from rsmtune.io.writing import replacing

#: The version of the study folder's own files.
FORMAT = 1


def plain(value: Any) -> Any:
    """A value as JSON can hold it: NaN becomes null, and an unknown object its text."""
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("list"))
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index):
        return [plain(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def write_json(path: Path, fields: Mapping[str, Any], version: int = FORMAT) -> None:
    """Write a file so that a reader finds the old one or the whole new one."""
    with replacing(path) as draft:
        draft.write_text(json.dumps(plain({"format": version, **fields}), indent=1))


def read_json(path: Path, newest: int = FORMAT) -> dict[str, Any]:
    """Read the fields of a stored file whose format this release knows."""
    with reading(path):
        stored = dict(json.loads(path.read_text()))
    if (version := stored.pop("format", None)) not in range(1, newest + 1):
        raise StudyError(
            f"{path} has format {version}; this rsmtune reads up to {newest}. Upgrade it."
        )
    return stored
