"""The application, and what all its commands share."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from rsmtune.cli.flags import (
    as_arguments,
)
from rsmtune.errors import RsmtuneError

app = typer.Typer(
    help="Tune insurance pricing models by designed experiments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _collect_garbage_rarely() -> None:
    # Python would search the libraries' many objects for cycles as they load, and again on exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show errors and warnings as plain lines, without a traceback."""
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


def name_report(folder: Path) -> None:
    """Say where the report is."""
    print(f"The study is in {folder}; open {folder / 'report.html'}.")


def open_result(folder: Path, trusted: list[str] | None) -> Any:
    """The result in a folder."""
    from rsmtune.study.result import load_result

    return load_result(folder, trusted=as_arguments({"trusted": trusted}).get("trusted", ()))
