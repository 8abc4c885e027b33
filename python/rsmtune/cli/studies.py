"""The commands that run a study, and draw its report."""

from pathlib import Path
from time import monotonic
from typing import Annotated, Any

from typer import Option

from rsmtune.cli.application import app, name_report, open_result, plain_errors
from rsmtune.cli.flags import (
    Folder,
    Trusted,
    Workers,
    as_arguments,
    reading_flags,
    study_flags,
    with_flags,
)
from rsmtune.spec import AUTO, TUNE, RunningLimit


def _study(flags: dict[str, Any]) -> None:
    began = monotonic()
    with plain_errors():
        from rsmtune.study_file import tune_study

        arguments = as_arguments(flags)
        if "time_limit" in arguments:
            # Starting and ending the interpreter take about a second that no clock here sees.
            arguments["time_limit"] = RunningLimit(arguments["time_limit"], began - 1)
        print(tune_study(arguments.pop("study", None), **arguments))
        name_report(flags["out"])


@app.command()
@with_flags(study_flags, TUNE, reading_flags)
def tune(**flags: Any) -> None:
    """Tune a model on a table."""
    _study(flags)


@app.command()
@with_flags(study_flags, AUTO, reading_flags)
def auto(**flags: Any) -> None:
    """Choose the preprocessing, the model and its settings together."""
    _study(flags | {"command": AUTO.name})


@app.command()
def report(folder: Folder, trusted: Trusted = None) -> None:
    """Draw a study's report.html again."""
    with plain_errors():
        open_result(folder, trusted).save_report(folder / "report.html", overwrite=True)
    print(f"Wrote {folder / 'report.html'}.")


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="The study's folder: rsmtune-demo.")] = None,
    rows: Annotated[int, Option(help="Simulated policies.", min=1000)] = 300_000,
    budget: Annotated[int, Option(help="Runs, confirmation included.")] = 30,
    seed: Annotated[int, Option(help="Decides the portfolio and the study.", min=0)] = 0,
    workers: Workers = None,
) -> None:
    """Tune a CANN on a simulated motor portfolio, and write its report."""
    with plain_errors():
        from rsmtune.cli.demo import INTRODUCTION, demo_portfolio, unused_folder
        from rsmtune.study import tuning

        print(INTRODUCTION.format(rows=rows), flush=True)
        out = out or unused_folder()
        result = tuning.tune(
            demo_portfolio(rows, seed),
            "ClaimNb",
            exposure="Exposure",
            baseline="TariffInForce",
            folds=1,
            budget=budget,
            seed=seed,
            workers=workers,
            out=out,
        )
    print(result)
    name_report(out)
