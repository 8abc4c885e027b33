"""The run sheet: a CSV file that carries a search to wherever its runs are made."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.columns import find_column
from rsmtune.doe.factors import Choice
from rsmtune.errors import InputError
from rsmtune.io.cells import Typing, typed_table
from rsmtune.io.delimited import read_grid
from rsmtune.io.writing import write_table
from rsmtune.search.loop import Search
from rsmtune.search.trials import Outcome, Status


def trial_table(search: Search, seed_of: Callable[[int], int]) -> pd.DataFrame:
    """The trials that await a loss."""
    rows = [(t.number, t.stage, *t.settings.values(), seed_of(t.replicate)) for t in search.ask()]
    return pd.DataFrame(rows, columns=["run", "stage", *search.space, "seed"])


def sync_sheet(search: Search, path: Path, seed_of: Callable[[int], int]) -> int:
    """Tell the search the sheet's losses, and append the trials that the sheet lacks."""
    names = ["run", "stage", *search.space, "seed", "loss"]
    sheet = pd.DataFrame(columns=names)
    if path.exists():
        # Failures are read as infinite losses, which keeps the column one of numbers.
        grid, separator = read_grid(path, None)
        grid = grid.replace(r"(?i)^\s*failed\s*$", "9e999", regex=True)
        sheet = typed_table(grid, path.name, Typing(None, "." if separator == "," else None)).table
        sheet = sheet.rename(columns={find_column(sheet, n, "a run sheet's"): n for n in names})
    if sheet["run"].duplicated().any():
        raise InputError(
            f"{path.name} lists run {sheet['run'][sheet['run'].duplicated()].iloc[0]} twice."
        )
    rows = {row["run"]: row for row in sheet.to_dict("records")}
    while filled := [
        t for t in search.ask() if t.number in rows and pd.notna(rows[t.number]["loss"])
    ]:
        for trial in filled:
            row = rows[trial.number]
            try:
                if row["seed"] != seed_of(trial.replicate) and row["stage"] == "screening":
                    raise InputError("its seed belongs to another study")
                settings = {name: _cell(row[name], factor) for name, factor in search.space.items()}
                loss = float(row["loss"])
                failed = Outcome(status=Status.ERROR, message="Marked as failed in the sheet.")
                search.tell(
                    trial.number, Outcome((loss,)) if np.isfinite(loss) else failed, settings
                )
            except ValueError as error:
                raise InputError(f"Run {trial.number} of {path.name}: {error}") from error
    waiting = trial_table(search, seed_of)
    if new := [row for row in waiting.to_dict("records") if row["run"] not in rows]:
        whole = pd.DataFrame([*rows.values(), *new], columns=sheet.columns, dtype=object)
        write_table(whole.replace({np.inf: "failed"}), path)
    return len(waiting)


def _cell(value: Any, factor: object) -> Any:
    """A cell as the setting that was written there."""
    if not isinstance(factor, Choice):
        return value
    return None if pd.isna(value) else value.removeprefix("'") if isinstance(value, str) else value
