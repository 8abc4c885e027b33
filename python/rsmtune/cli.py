"""The `rsmtune` command. Heavy imports wait until a command runs."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rsmtune.errors import InputError, RsmtuneError

app = typer.Typer(
    help="Tune insurance pricing models by designed experiments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Workers = Annotated[int | None, Option(help="Processes; one a core by default.")]
Encoding = Annotated[str | None, Option(help="Of a text file; UTF-8 by default.")]
Decimal = Annotated[str | None, Option(help="'.' or ',', where a text file leaves it open.")]
Cleaned = Annotated[bool, Option("--cleaned", help="The cleaned edition of freMTPL2freq.")]


def _column(text: str) -> Any:
    return Option(help=text, metavar="COL")


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (RsmtuneError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(1) from error
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept, and the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None


def _names(lists: list[str] | None) -> list[str] | None:
    return [name.strip() for each in lists for name in each.split(",")] if lists else None


def _pairs(texts: list[str] | None, separator: str, flag: str) -> dict[str, Any] | None:
    pairs = {}
    for text in texts or ():
        name, _, value = text.partition("=") if separator == "=" else text.rpartition(separator)
        if not name or not value:
            raise InputError(f"{flag} takes NAME{separator}VALUE, not {text!r}.")
        pairs[name] = value
        with suppress(ValueError):
            pairs[name] = json.loads(value)
    return pairs or None


def _given(**values: Any) -> dict[str, Any]:
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }


@app.command()
def tune(
    out: Annotated[Path, Option(help="The study's folder. The same command resumes there.")],
    data: Annotated[str | None, Argument(help="A file, or a data set's name.")] = None,
    study: Annotated[Path | None, Option(help="A TOML study file, which flags override.")] = None,
    target: Annotated[str | None, _column("What to predict.")] = None,
    exposure: Annotated[str | None, _column("The time at risk.")] = None,
    weight: Annotated[str | None, _column("A case weight.")] = None,
    offset: Annotated[str | None, _column("A term on the link scale.")] = None,
    ignore: Annotated[list[str] | None, _column("Columns to leave out: COL,COL.")] = None,
    categorical: Annotated[list[str] | None, _column("Numbers that are codes: COL,COL.")] = None,
    group: Annotated[str | None, _column("Keeps a policyholder's rows together.")] = None,
    time: Annotated[str | None, _column("Tests on the latest period.")] = None,
    baseline: Annotated[str | None, _column("The tariff in force, as an annual rate.")] = None,
    monotone: Annotated[list[str] | None, _column("For boosted trees: COL:+,COL:-.")] = None,
    test_column: Annotated[str | None, _column("True on the test rows.")] = None,
    test_share: Annotated[float | None, Option(help="Else the share to draw; 0.2.")] = None,
    folds: Annotated[int | None, Option(help="By default 1 to 5, by the table's size.")] = None,
    family: Annotated[
        str | None, Option(help="poisson, gamma, tweedie, gaussian or binomial.")
    ] = None,
    tweedie_power: Annotated[float | None, Option(help="1.5 by default.")] = None,
    model: Annotated[str | None, Option(help="cann (default), catboost, lightgbm or glm.")] = None,
    glm: Annotated[str | None, Option(help="auto (default), a recipe or a formula.")] = None,
    param: Annotated[list[str] | None, Option(help="Fix a setting: NAME=VALUE.")] = None,
    budget: Annotated[int | None, Option(help="Runs, confirmation included; 40.")] = None,
    strategy: Annotated[str | None, Option(help="sequential (default) or classical.")] = None,
    tolerance: Annotated[
        float | None, Option(help="Stop when no larger gain is plausible.")
    ] = None,
    seed: Annotated[int | None, Option(help="Decides the splits, the design and the fits.")] = None,
    workers: Workers = None,
    run_timeout: Annotated[float | None, Option(help="Seconds until a fit is ended; 3600.")] = None,
    cleaned: Cleaned = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
) -> None:
    """Tune a model on a table."""
    flags = dict(locals())
    with _plain_errors():
        from rsmtune.study.study_file import tune_study

        flags |= {
            "ignore": _names(ignore),
            "categorical": _names(categorical),
            "monotone": _pairs(_names(monotone), ":", "--monotone"),
            "params": _pairs(flags.pop("param"), "=", "--param"),
        }
        print(tune_study(flags.pop("study"), **_given(**flags)))
        print(f"The study is in {out}.")


@app.command()
def predict(
    folder: Annotated[Path, Argument(help="A finished study's folder.")],
    data: Annotated[str, Argument(help="A file, or a data set's name.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    cleaned: Cleaned = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
) -> None:
    """Write a table's rows with a prediction, and with an exposure the annual rate too."""
    with _plain_errors(), warnings.catch_warnings(record=True) as caught:
        from rsmtune.data.tables import write_csv
        from rsmtune.study.result import load_result
        from rsmtune.study.study_file import read_data

        if out.resolve() == Path(data).resolve():
            raise InputError(f"--out would overwrite the data in {data}.")
        result = load_result(folder)
        table = read_data(data, **_given(cleaned=cleaned, encoding=encoding, decimal=decimal))
        added = {"prediction": result.predict(table)}
        if result.model and result.model.exposure:
            added["annual_rate"] = result.predict(table, rate=True)
        if taken := [name for name in added if name in table]:
            raise InputError(f"The table already has a column {taken[0]!r}; rename it.")
        write_csv(table.assign(**added), out)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(message, file=sys.stderr)
    print(f"Wrote {len(table):,} predictions to {out}.")


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="Keep the study in this folder.")] = None,
    rows: Annotated[int, Option(help="Simulated policies.", min=1000)] = 150_000,
    budget: Annotated[int, Option(help="Runs, confirmation included.")] = 24,
    seed: Annotated[int, Option(help="Decides the portfolio and the study.", min=0)] = 0,
    workers: Workers = None,
) -> None:
    """Tune a CANN on a simulated motor portfolio whose true frequencies are known."""
    with _plain_errors():
        from rsmtune.data.simulate import simulate_portfolio
        from rsmtune.study import tuning

        print(
            f"Simulated data: {rows:,} motor policies, with interactions that a GLM misses.",
            flush=True,
        )
        result = tuning.tune(
            simulate_portfolio(rows, seed=seed),
            "ClaimNb",
            exposure="Exposure",
            baseline="TrueFrequency",
            folds=1,
            budget=budget,
            seed=seed,
            workers=workers,
            out=out,
        )
    print(result)
    print(
        "The baseline here is the simulation's true frequency, which no model can beat but by luck."
    )
