"""Other frameworks' parameters may have any name, even one of the table of runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rsmtune.search.loop import RESERVED
from rsmtune.study.result import Result

_FACTOR_NAMES = {name: f"param_{name}" for name in RESERVED}
_PARAMETER_NAMES = {factor: name for name, factor in _FACTOR_NAMES.items()}


def as_factors(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Rename parameters such as `loss` to factors such as `param_loss`."""
    return {_FACTOR_NAMES.get(name, name): value for name, value in parameters.items()}


def as_space(space: Mapping[str, Any]) -> dict[str, Any]:
    """Rename a space's parameters, in the conditions of its factors too."""
    return {
        name: replace(factor, when=as_factors(factor.when))
        if getattr(factor, "when", None)
        else factor
        for name, factor in as_factors(space).items()
    }


def as_parameters(factors: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `as_factors`."""
    return {_PARAMETER_NAMES.get(name, name): value for name, value in factors.items()}


def with_parameter_names(result: Result) -> Result:
    """A result whose settings are named as the framework names them."""
    settings = {
        name: as_parameters(getattr(result, name)) for name in ("best", "default", "cheapest")
    }
    return replace(result, **settings)  # type: ignore[arg-type]
