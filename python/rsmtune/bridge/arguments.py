"""R has no types in its signatures, so what it sends is held to those that Python declares."""

import inspect
from collections import abc
from collections.abc import Callable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import pandas as pd

from rsmtune.errors import InputError

_WORDS: dict[Any, str] = {
    bool: "TRUE or FALSE",
    int: "a whole number",
    float: "a number",
    str: "a text",
    Path: "a text",
    pd.DataFrame: "a data frame",
    abc.Callable: "a function",
}


def checked_call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Call a function, or name the argument that is unknown, missing or of another type."""
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    given = dict(arguments)
    for name, value in arguments.items():
        if name not in parameters:
            if takes_any:
                continue
            raise InputError(f"There is no argument `{name}`; there are {', '.join(parameters)}.")
        parameter = parameters[name]
        if value is None and parameter.default is not parameter.empty:
            # As is usual in R, NULL asks for the default.
            if not _accepts(parameter.annotation, None):
                del given[name]
        else:
            given[name] = _as_declared(name, parameter.annotation, value)
    for name, parameter in parameters.items():
        is_named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if is_named and parameter.default is parameter.empty and name not in given:
            raise InputError(f"`{name}` is missing, and has no default.")
    return function(**given)


def _as_declared(name: str, annotation: Any, value: Any) -> Any:
    """A value as the parameter takes it. In R one value is a vector, and vectors have names."""
    if isinstance(value, dict):
        readings = [value, list(value.values())]
    elif isinstance(value, list):
        readings = [value] if value else [value, {}]
    else:
        readings = [value, [value]]
    for reading in readings:
        if _accepts(annotation, reading):
            return reading
    raise InputError(f"`{name}` must be {_words(annotation)}, not {_shown(value)}.")


def _holds(annotation: Any, item: Any) -> bool:
    return _accepts(annotation, item) or _accepts(annotation, [item])


def _accepts(annotation: Any, value: Any) -> bool:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return any(_accepts(part, value) for part in parts)
    if kind is Literal:
        return isinstance(value, str) and value in parts
    if kind in (abc.Sequence, list, tuple):
        return isinstance(value, list) and all(_holds(parts[0], each) for each in value)
    if kind in (abc.Mapping, dict):
        return isinstance(value, dict) and all(_holds(parts[1], each) for each in value.values())
    if kind in (int, float):
        is_number = isinstance(value, int | kind) and not isinstance(value, bool)
        return is_number and value == value
    if kind is NoneType or kind in _WORDS:
        return isinstance(value, kind)
    return True


def _words(annotation: Any) -> str:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return " or ".join(dict.fromkeys(_words(part) for part in parts if part is not NoneType))
    if kind is Literal:
        return " or ".join(f'"{part}"' for part in parts)
    if kind in (abc.Sequence, list, tuple):
        return {str: "a character vector", int: "whole numbers", float: "numbers"}.get(
            parts[0], "a list"
        )
    return "a named list" if kind in (abc.Mapping, dict) else _WORDS.get(kind, "another value")


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str | int | float):
        return repr(value) if value == value else "NA"
    if isinstance(value, list):
        return f"{len(value)} values ({', '.join(map(_shown, value[:3]))})"
    if isinstance(value, dict):
        return f"a list with the names {', '.join(list(value)[:3])}"
    if callable(value):
        return "a function"
    return (
        "NULL" if value is None else "a data frame" if isinstance(value, pd.DataFrame) else "this"
    )
