"""Loading a model's library, with a plain message where this machine cannot."""

from importlib import import_module
from typing import Any

from rsmtune.errors import SetupError

_HINTS = {
    "lightgbm": " It needs OpenMP: `brew install libomp` on macOS, or the package libgomp on Linux."
}


def import_library(name: str) -> Any:
    """Import a module, or raise `SetupError` with the reason."""
    try:
        return import_module(name)
    except (ImportError, OSError) as error:
        raise SetupError(
            f"{name} cannot be loaded: {error}.{_HINTS.get(name, '')} Mend its installation, or "
            "choose a model that does not need it."
        ) from error
