"""The one door through which the R package calls the core.

Errors come back as values, for R to raise as conditions. Designs and surfaces need few packages,
so nothing that only studies need is imported until a call does.
"""

import warnings
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import rsmtune
from rsmtune.bridge.arguments import checked_call
from rsmtune.bridge.values import from_r, to_r
from rsmtune.doe.factors import describe_factor
from rsmtune.errors import InputError, MissingPackageError, RsmtuneError, SetupError

__all__ = ["call", "from_r", "to_r"]

_KINDS = {InputError: "input", SetupError: "setup", RsmtuneError: "study"}
_LIGHT_HELPERS: dict[str, Callable[..., Any]] = {
    "echo": lambda value: value,
    "factor": lambda kind, arguments: describe_factor(
        checked_call(getattr(rsmtune, kind), arguments)
    ),
    "get": lambda on, name: getattr(on, name),
    "method": lambda on, name, arguments: checked_call(getattr(on, name), arguments),
}


def _function(name: str, needs: str) -> Callable[..., Any]:
    helpers = dict(_LIGHT_HELPERS)
    if needs == "studies":
        # This also teaches `from_r` and `to_r` the values of studies.
        helpers |= import_module("rsmtune.bridge.studies").HELPERS
    return helpers.get(name) or getattr(rsmtune, name)


def call(name: str, arguments: Mapping[str, Any], needs: str) -> dict[str, Any]:
    """Call a public function or a helper: its value or its error, and its warnings.

    The call `needs` the packages of ``"designs"`` alone, or those of ``"studies"`` too.
    """
    reply: dict[str, Any]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            reply = {"value": to_r(checked_call(_function(name, needs), from_r(arguments)))}
        except KeyboardInterrupt:
            reply = {"error": "Stopped. Runs that finished in `out` are kept.", "kind": "interrupt"}
        except MissingPackageError as error:
            reply = {"error": str(error), "kind": "setup", "package": error.package}
        except RsmtuneError as error:
            kind = next(kind for known, kind in _KINDS.items() if isinstance(error, known))
            reply = {"error": str(error), "kind": kind}
        except Exception as error:  # noqa: BLE001 - R raises it
            kind = "setup" if isinstance(error, ImportError) else "python"
            reply = {"error": f"{type(error).__name__}: {error}", "kind": kind}
    messages = [str(each.message) for each in caught if each.category is UserWarning]
    return reply | {"warnings": list(dict.fromkeys(messages))}
