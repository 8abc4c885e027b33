"""The flags that several commands share."""

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import MISSING
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rsmtune import spec
from rsmtune.errors import InputError

Command = Callable[..., None]
Folder = Annotated[Path, Argument(help="A finished study's folder.")]
Source = Annotated[
    Path, Argument(help="A finished study's folder, or a .xlsx or .csv file of rating tables.")
]
Data = Annotated[str, Argument(help="A file, or a data set's name.")]
Claims = Annotated[str | None, Option(help="A table of single claims: a file or a data set.")]
Workers = Annotated[int | None, Option(help="Processes; one a core by default.")]
Trusted = Annotated[
    list[str] | None, Option(help="Types that a scikit-learn model may hold: NAME,NAME.")
]


def reading_flags(
    cleaned: Annotated[
        bool, Option("--cleaned", help="The cleaned edition of freMTPL2freq.")
    ] = False,
    encoding: Annotated[
        str | None, Option(help="Of text that is not Unicode or Windows-1252.")
    ] = None,
    decimal: Annotated[str | None, Option(help="'.' or ',', where a file leaves it open.")] = None,
    sheet: Annotated[str | None, Option(help="The worksheet, where several hold tables.")] = None,
) -> None:
    """How a table is read."""


def output_flags(
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that is no earlier output of this kind.")
    ] = False,
    trusted: Trusted = None,
) -> None:
    """What the commands take that open a study and write a file."""


def study_flags(
    out: Annotated[Path, Option(help="The study's folder. The same command resumes there.")],
    data: Annotated[str | None, Argument(help="A file, or a data set's name.")] = None,
    study: Annotated[Path | None, Option(help="A TOML study file, which flags override.")] = None,
) -> None:
    """What `tune` and `auto` take beside their declared arguments."""


# How several values are written in a flag. `--param` is repeated, since a value may hold a comma.
_SPELLINGS = {
    "monotone": "COL:+,COL:-",
    "control": "COL,COL=VALUE",
    "nested": "COL:PARENT",
    "ordered": "COL:A<B<C",
    "coordinates": "LONG,LAT",
    "params": "NAME=VALUE",
}
_FLAG_NAMES = {"params": "param"}


def _declared_flags(study: spec.Command[Any]) -> Iterator[inspect.Parameter]:
    """A flag for each argument that is declared to have one. Python keeps the defaults."""
    for each in study.arguments:
        if not each.metadata["flag"]:
            continue
        name, written = _FLAG_NAMES.get(each.name, each.name), each.metadata["written"]
        text = each.metadata["help"]
        if each.default not in (None, (), MISSING) and written is not bool:
            text += f" The default is {each.default}."
        if written is bool:
            kind: Any = Annotated[bool, Option(f"--{name.replace('_', '-')}", help=text)]
        elif written in (str, int, float):
            metavar = "COL" if each.name in spec.SINGLE_ROLES else None
            kind = Annotated[written | None, Option(help=text, metavar=metavar)]
        else:
            kind = Annotated[
                list[str] | None, Option(help=text, metavar=_SPELLINGS.get(each.name, "A,B"))
            ]
        default = False if written is bool else None
        yield inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
        )


def with_flags(*groups: Command | spec.Command[Any]) -> Callable[[Command], Command]:
    """Give a command the flags of these groups too. They reach it as keyword arguments."""

    def add(command: Command) -> Command:
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for group in (command, *groups)
            for parameter in (
                _declared_flags(group)
                if isinstance(group, spec.Command)
                else inspect.signature(group).parameters.values()
            )
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return add


def pairs(texts: list[str], flag: str, separator: str) -> dict[str, str]:
    """The names and the values in texts such as ``Age:+``."""
    found = {}
    for text in texts:
        name, _, value = text.partition(separator)
        if not (name and value):
            raise InputError(f"--{flag} takes NAME{separator}VALUE, not {text!r}.")
        found[name] = value
    return found


def _value(text: str) -> Any:
    """A number, a truth value or a list where the text is one in JSON, and else the text."""
    with suppress(ValueError):
        return json.loads(text)
    return text


def as_arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the Python functions take them."""
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    for name, value in given.items():
        if not isinstance(value, list) or name in ("param", "ordered"):
            continue
        given[name] = [part.strip() for each in value for part in each.split(",")]
    if "monotone" in given:
        # The sign comes last, and a column's name may hold a colon.
        parts = [text.rpartition(":") for text in given["monotone"]]
        for text in (text for text in given["monotone"] if ":" not in text):
            raise InputError(f"--monotone takes NAME:VALUE, not {text!r}.")
        given["monotone"] = {name: _value(sign) for name, _, sign in parts}
    if "control" in given:
        parts = [text.partition("=") for text in given["control"]]
        given["control"] = {name: _value(held) for name, _, held in parts}
    if "param" in given:
        settings = pairs(given.pop("param"), "param", "=")
        given["params"] = {name: _value(text) for name, text in settings.items()}
    if "nested" in given:
        given["nested"] = pairs(given["nested"], "nested", ":")
    if "ordered" in given:
        orders = pairs(given["ordered"], "ordered", ":")
        given["ordered"] = {name: _levels(text) for name, text in orders.items()}
    return given


def _levels(text: str) -> list[str]:
    """The levels of ``A<B<C``; or of a JSON list, for levels that hold such a sign themselves."""
    levels = _value(text)
    return levels if isinstance(levels, list) else text.split("<")
