"""Loading a model's library, with a plain message where this machine cannot."""

import os
import sys
import threading
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from loky import cpu_count

from rsmtune.errors import MissingPackageError, SetupError

#: How the name of a thread that serves as a study's worker begins.
WORKER_THREAD = "rsmtune-worker"
_HINTS = {
    "lightgbm": " It needs OpenMP: `brew install libomp` on macOS, or libgomp on Linux.",
    "tensorflow": " It needs a NumPy below 2.6. In R, load rsmtune before using reticulate.",
}


def usable_threads() -> int:
    """The threads that one fit or prediction may use: a core each, except in a study's workers."""
    if threading.current_thread().name.startswith(WORKER_THREAD):
        return 1
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cpu_count())


def require_package(name: str) -> None:
    """Refuse a package that is not installed, without the time that importing it takes."""
    if name not in sys.modules and find_spec(name) is None:
        raise MissingPackageError(name)


def import_library(name: str) -> Any:
    """Import a module, or raise `SetupError` with the reason."""
    require_package(name.partition(".")[0])
    try:
        return import_module(name)
    except (ImportError, OSError) as error:
        raise SetupError(
            f"{name} cannot be loaded: {error}.{_HINTS.get(name, '')} Mend its installation, or "
            "choose a model that does not need it."
        ) from error
