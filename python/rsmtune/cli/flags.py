"""The flags that several commands share."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rsmtune.errors import InputError

Command = Callable[..., None]
Folder = Annotated[Path, Argument(help="A finished study's folder.")]
Data = Annotated[str, Argument(help="A file, or a data set's name.")]
Claims = Annotated[str | None, Option(help="A table of single claims: a file or a data set.")]
Workers = Annotated[int | None, Option(help="Processes; one a core by default.")]
Trusted = Annotated[
    list[str] | None, Option(help="Types that a scikit-learn model may hold: NAME,NAME.")
]


def column(text: str) -> Any:
    """A flag that names columns."""
    return Option(help=text, metavar="COL")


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
    target: Annotated[str | None, column("What to predict.")] = None,
    exposure: Annotated[str | None, column("The time at risk.")] = None,
    weight: Annotated[str | None, column("A case weight.")] = None,
    offset: Annotated[str | None, column("A term on the link scale.")] = None,
    ignore: Annotated[list[str] | None, column("Columns to leave out: COL,COL.")] = None,
    categorical: Annotated[list[str] | None, column("Numbers that are codes: COL,COL.")] = None,
    keep: Annotated[
        list[str] | None, column("Features that only look like a leak or an ID.")
    ] = None,
    group: Annotated[str | None, column("Keeps a policyholder's rows together.")] = None,
    time: Annotated[str | None, column("Tests on the latest period.")] = None,
    baseline: Annotated[str | None, column("The tariff in force, as an annual rate.")] = None,
    baseline_is_amount: Annotated[
        bool, Option("--baseline-is-amount", help="It is for the row's exposure.")
    ] = False,
    monotone: Annotated[list[str] | None, column("Price directions: COL:+,COL:-.")] = None,
    control: Annotated[list[str] | None, column("Fitted, then held: COL or COL=VALUE.")] = None,
    audit: Annotated[list[str] | None, column("Never fitted, but reported by.")] = None,
    claims: Claims = None,
    key: Annotated[str | None, column("Joins the claims to the policies.")] = None,
    cap: Annotated[
        float | None, Option(help="Cap claims at an amount, or a quantile below 1.")
    ] = None,
    test_column: Annotated[str | None, column("True on the test rows.")] = None,
    test_share: Annotated[float | None, Option(help="Else the share to draw; 0.2.")] = None,
    folds: Annotated[int | None, Option(help="By default 1 to 5, by the table's size.")] = None,
    family: Annotated[
        str | None, Option(help="poisson, gamma, tweedie, gaussian or binomial.")
    ] = None,
    tweedie_power: Annotated[float | None, Option(help="1.5 by default.")] = None,
    budget: Annotated[int | None, Option(help="The most runs; 40 in tune, 60 in auto.")] = None,
    seed: Annotated[int | None, Option(help="Decides the splits, the design and the fits.")] = None,
    refit: Annotated[bool, Option("--refit", help="After the test, fit to all rows.")] = False,
    workers: Workers = None,
    ray: Annotated[str | None, Option(help="HOST:PORT of a running Ray cluster to use.")] = None,
    run_timeout: Annotated[float | None, Option(help="Seconds until a fit is ended; 3600.")] = None,
) -> None:
    """What `tune` and `auto` both take."""


def with_flags(*groups: Command) -> Callable[[Command], Command]:
    """Give a command the flags of these groups too. They reach it as keyword arguments."""

    def add(command: Command) -> Command:
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for each in (*groups[:-1], command, groups[-1])
            for parameter in inspect.signature(each).parameters.values()
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return add


def _pairs(texts: list[str], separator: str, flag: str) -> dict[str, Any]:
    pairs = {}
    for text in texts:
        name, _, value = text.partition("=") if separator == "=" else text.rpartition(separator)
        if not name or not (value or flag == "--control"):
            raise InputError(f"{flag} takes NAME{separator}VALUE, not {text!r}.")
        pairs[name] = value
        with suppress(ValueError):
            pairs[name] = json.loads(value)
    return pairs


def as_arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the Python functions take them."""
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    lists = {"ignore", "categorical", "keep", "audit", "monotone", "control", "models", "trusted"}
    for name in lists & set(given):
        given[name] = [part.strip() for each in given[name] for part in each.split(",")]
    for name, separator in (("monotone", ":"), ("control", "="), ("param", "=")):
        if name in given:
            given["params" if name == "param" else name] = _pairs(
                given.pop(name), separator, f"--{name}"
            )
    return given
