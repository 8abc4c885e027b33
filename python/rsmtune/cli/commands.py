"""The commands."""

import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

import typer
from typer import Option

from rsmtune.cli.flags import (
    Claims,
    Data,
    Folder,
    Workers,
    as_arguments,
    column,
    reading_flags,
    study_flags,
    with_flags,
)
from rsmtune.errors import InputError, RsmtuneError

app = typer.Typer(
    help="Tune insurance pricing models by designed experiments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

CsvOut = Annotated[Path, Option(help="The CSV file to write.")]


@contextmanager
def _plain_errors() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not cost the summary.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
            yield
    except (RsmtuneError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(1) from error
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept, and the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None


def _study(flags: dict[str, Any]) -> None:
    began = monotonic()
    with _plain_errors():
        from rsmtune.study_file import time_left, tune_study

        arguments = as_arguments(flags)
        if "time_limit" in arguments:
            # Starting and ending the interpreter take about a second that no clock here sees.
            arguments["time_limit"] = time_left(arguments["time_limit"], began - 1)
        print(tune_study(arguments.pop("study", None), **arguments))
        print(f"The study is in {flags['out']}; open {flags['out'] / 'report.html'}.")


@app.command()
@with_flags(study_flags, reading_flags)
def tune(
    model: Annotated[
        str | None, Option(help="cann (default), catboost, lightgbm, forest or glm.")
    ] = None,
    glm: Annotated[str | None, Option(help="auto (default), a recipe or a formula.")] = None,
    param: Annotated[list[str] | None, Option(help="Fix a setting: NAME=VALUE.")] = None,
    strategy: Annotated[str | None, Option(help="sequential (default) or classical.")] = None,
    tolerance: Annotated[
        float | None, Option(help="Stop when no larger gain is plausible.")
    ] = None,
    device: Annotated[str | None, Option(help="auto (default), cpu or gpu.")] = None,
    **flags: Any,
) -> None:
    """Tune a model on a table."""
    own = {"model": model, "glm": glm, "param": param, "strategy": strategy, "tolerance": tolerance}
    _study(flags | own | {"device": device})


@app.command()
@with_flags(study_flags, reading_flags)
def auto(
    time_limit: Annotated[
        float | None, Option(help="Seconds, final fit and report included.")
    ] = None,
    ensemble: Annotated[
        str | None, Option(help="stacking (default), bagging, boosting or none.")
    ] = None,
    models: Annotated[
        list[str] | None, Option(help="Of lightgbm,gam,glm,catboost,cann,forest.")
    ] = None,
    objective: Annotated[
        str | None, Option(help="deviance (default), auc, gini, r2, rmse or mae.")
    ] = None,
    strategy: Annotated[str | None, Option(help="sequential (default), random or optuna.")] = None,
    count: Annotated[
        str | None, column("The claim count, to try frequency times severity.")
    ] = None,
    **flags: Any,
) -> None:
    """Choose the preprocessing, the model and its settings together."""
    own = {"time_limit": time_limit, "ensemble": ensemble, "models": models, "objective": objective}
    _study(flags | own | {"strategy": strategy, "count": count, "command": "auto"})


def _extend(
    folder: Path, data: str, out: Path, flags: dict[str, Any], columns: Callable[[Any, Any], Any]
) -> None:
    """Write a table's rows, in order, with the `columns` that a result gives for them."""
    with _plain_errors():
        from rsmtune.data.tables import write_csv
        from rsmtune.study.result import load_result
        from rsmtune.study_file import read_data

        if out.resolve() == Path(data).resolve():
            raise InputError(f"--out would overwrite the data in {data}.")
        result, table = load_result(folder), read_data(data, **as_arguments(flags))
        added = dict(columns(result, table))
        if taken := [name for name in added if name in table]:
            raise InputError(f"The table already has a column {taken[0]!r}; rename it.")
        write_csv(table.assign(**added), out)
    print(f"Wrote {len(table):,} rows to {out}.")


def _prices(result: Any, table: Any) -> dict[str, Any]:
    rate, model = result.predict(table, rate=True), result.model
    if not model.exposure:
        return {"prediction": rate}
    exposure = model.exposures(table, rate=False)
    return {
        "prediction": model.family.over(rate, exposure),
        "annual_rate": rate,
    }


@app.command()
@with_flags(reading_flags)
def predict(folder: Folder, data: Data, out: CsvOut, **flags: Any) -> None:
    """Write a table's rows with a prediction, and with an exposure the annual rate too."""
    _extend(folder, data, out, flags, _prices)


@app.command()
@with_flags(reading_flags)
def explain(folder: Folder, data: Data, out: CsvOut, **flags: Any) -> None:
    """Write a table's rows with each column's contribution to the rate, on the link scale."""
    _extend(
        folder,
        data,
        out,
        flags,
        lambda result, table: result.contributions(table).add_prefix("contribution "),
    )


@app.command()
@with_flags(reading_flags)
def evaluate(
    folder: Folder,
    data: Data,
    claims: Claims = None,
    out: Annotated[
        Path | None, Option(help="A folder for overall, segments and drift.csv.")
    ] = None,
    **flags: Any,
) -> None:
    """Give actual against expected, and drift, on later experience."""
    with _plain_errors():
        from rsmtune.data.tables import write_csv
        from rsmtune.study.result import load_result
        from rsmtune.study_file import read_tables

        result, keys = load_result(folder), as_arguments(flags | {"data": data, "claims": claims})
        evaluation = result.evaluate(read_tables(keys), claims=keys.get("claims"))
        print(evaluation)
        if out:
            out.mkdir(parents=True, exist_ok=True)
            for name in ("overall", "segments", "drift"):
                write_csv(getattr(evaluation, name), out / f"{name}.csv")


@app.command()
def export(folder: Folder, out: Annotated[Path, Option(help="A .csv or .xlsx file.")]) -> None:
    """Write the model as a base rate and tables of relativities."""
    with _plain_errors():
        from rsmtune.study.result import load_result

        if (tariff := getattr(load_result(folder), "tariff", None)) is None:
            raise InputError(f"The study in {folder} has no tariff; `tune` and `auto` make one.")
        tariff.export(out)
    print(f"{tariff}. It is in {out}.")


@app.command()
def report(folder: Folder) -> None:
    """Draw a study's report.html again."""
    with _plain_errors():
        from rsmtune.study.result import load_result

        load_result(folder).save_report(folder / "report.html")
    print(f"Wrote {folder / 'report.html'}.")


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
    print("The tariff in force here is the true frequency, which no model can beat but by luck.")
