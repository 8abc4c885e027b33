"""Helpers that several test files share."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import rsmtune as rt
from rsmtune.cli import app
from rsmtune.compute.workers import Threads
from rsmtune.evaluation.preparation import prepare
from rsmtune.spec import TUNE

ROOT = Path(__file__).parents[2]
CLAIMS = {"target": "ClaimNb", "exposure": "Exposure", "progress": False}


def shared_cases(name):
    """Parametrise a test with the `case` and `tolerance` of a file in shared-tests."""
    stored = json.loads((ROOT / "shared-tests" / "cases" / f"{name}.json").read_text())
    cases = [
        pytest.param(stored | case, stored["tolerance"], id=key)
        for key, case in stored["cases"].items()
    ]
    return pytest.mark.parametrize(("case", "tolerance"), cases)


def python(*arguments, **environment):
    """Run Python in a fresh process, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def portfolio(rows=3000, seed=0):
    """Policies whose northern zone claims 2.67 times as often as the southern."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "Exposure": rng.uniform(0.2, 1, rows).round(3),
            "Age": rng.integers(18, 85, rows),
            "Zone": rng.choice(["north", "south"], rows),
        }
    )
    rate = np.where(table.Zone == "north", 0.4, 0.15) * np.exp((50 - table.Age) / 50)
    return table.assign(ClaimNb=rng.poisson(rate * table.Exposure))


def fits_in_this_process():
    """Fit in a thread, so that a test starts no worker and compiles no network twice."""
    return mock.patch(
        "rsmtune.compute.devices.Workers", side_effect=lambda *_, **__: Threads(1, "json", 600)
    )


def one_run(table, target="ClaimNb", **arguments):
    """The quickest whole study: one run of the GLM."""
    quick = CLAIMS | {"target": target, "model": "glm", "budget": 1, "folds": 1, "workers": 1}
    with nullcontext() if "model" in arguments else fits_in_this_process():
        return rt.tune(table, **quick | arguments)


def prepared(table, *, twins=False, **arguments):
    """A study's checked and split rows, without any fit."""
    spec, _ = TUNE.parse(CLAIMS | {"folds": 4} | arguments)
    return prepare(table, spec, twins=twins)


def with_cell(column, value, row=7):
    """A column with one cell replaced."""
    changed = pd.Series(column).astype(object).copy()
    changed.iloc[row] = value
    return changed


def invoke(*arguments):
    """Run the command in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)))


def policies_with(rate, family="poisson", rows=20_000, seed=0):
    """Policies whose true annual `rate` is a function of the table, and their experience `y`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "zone": rng.choice(list("abcdefgh"), rows),
            "fuel": rng.choice(["x", "y"], rows),
            "value": rng.lognormal(9, 1, rows),
            "start": np.datetime64("2020-01-01") + rng.integers(0, 1096, rows),
            "years": rng.uniform(0.05, 1, rows),
        }
    )
    table["rate"] = rate(table)
    mean = table.rate * table.years
    counts = rng.poisson(mean)
    y = {
        "poisson": counts,
        "overdispersed": 3 * rng.poisson(mean / 3),
        "binomial": 1 * (counts > 0),
        "tweedie": counts * rng.lognormal(-0.5, 1, rows),
        "gamma": mean * rng.lognormal(-0.5, 1, rows),
        "gaussian": mean + rng.normal(0, 0.2, rows) * np.sqrt(table.years),
    }[family]
    return table.assign(y=y)


def fitted_tariff(table, **arguments):
    """A tariff of `y` over `years`, on all other columns but the true `rate`."""
    features = table.drop(columns=["y", "years", "rate"], errors="ignore")
    return rt.TariffModel(**arguments).fit(features, table.y, exposure=table.get("years"))


def rows_of_table(model, column):
    """The rows of a column's own table."""
    table = model.tariff_.table
    return table[table.table.str.partition(": ")[2] == column]


def cells_of(table):
    """The number of distinct relativities in each table, in all."""
    return (
        table.groupby("table")["relativity" if "relativity" in table else "addition"]
        .nunique()
        .sum()
    )


def by_sql(connect, query, rows):
    with connect() as database:
        if isinstance(database, sqlite3.Connection):
            rows.to_sql("policies", database, index=False)
        else:
            database.register("policies", rows)
        return [row[0] for row in database.execute(query).fetchall()]


def converted(paths, ending, folder):
    """Files as LibreOffice opens, recalculates and saves them."""
    profile = f"-env:UserInstallation={(folder.parent / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", ending, "--outdir", folder, *paths]
    subprocess.run(command, check=True, capture_output=True)
    return [folder / f"{path.stem}.{ending}" for path in paths]
