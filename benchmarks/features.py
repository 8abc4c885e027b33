"""Each feature's time through the command, Python and R, on a small and a large table.

    python benchmarks/features.py FOLDER [--table NAME] [--earlier CHECKOUT] [--only FEATURE ...]

Every timing is of a new process, so it includes starting up. `--earlier` names a checkout of
another commit, whose command is timed straight after ours. R needs the package installed.
"""

import argparse
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd

import rsmtune as rt
from timing import seconds

#: Each table's target and exposure, and the columns that are no features.
TABLES = {
    "freMTPL2freq": ("ClaimNb", "Exposure", ["IDpol"]),
    "norauto": ("NbClaim", "Expo", ["ClaimAmount"]),
}
#: Each study's model, number of runs and table.
STUDIES = {
    "one-glm": ("glm", 1, "small"),
    "one-cann": ("cann", 1, "small"),
    "forty-cann": ("cann", 40, "small"),
    "forty-lightgbm": ("lightgbm", 40, "small"),
    "large-glm": ("glm", 1, "large"),
    "large-tariff": ("tariff", 1, "large"),
    "large-lightgbm": ("lightgbm", 1, "large"),
    "medium-catboost": ("catboost", 1, "medium"),
}
#: Each use of a study: the command, the study and the table.
USES = {
    "report": ("report", "large-glm", None),
    "predict-small": ("predict", "large-glm", "small"),
    "predict": ("predict", "large-glm", "large"),
    "explain-glm": ("explain", "large-glm", "large"),
    "explain-tariff": ("explain", "large-tariff", "large"),
    "explain-lightgbm": ("explain", "large-lightgbm", "medium"),
    "explain-catboost": ("explain", "medium-catboost", "medium"),
}

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("--table", choices=TABLES, default="freMTPL2freq")
parser.add_argument("--earlier", type=Path)
parser.add_argument("--only", nargs="+", choices=[*STUDIES, *USES], default=[*STUDIES, *USES])
parser.add_argument("--through", nargs="+", default=["command", "python", "r"])
parser.add_argument("--rounds", type=int, default=1, help="of which the median is given")
given = parser.parse_args()
folder, (target, exposure, ignored) = given.folder.resolve() / given.table, TABLES[given.table]


def write_tables():
    folder.mkdir(parents=True, exist_ok=True)
    source = Path(os.environ["RSMTUNE_DATA"]) / "casdatasets-current" / f"{given.table}.rda"
    policies = rt.load(given.table) if given.table == "freMTPL2freq" else rt.read_table(source)
    policies = policies.drop(columns=ignored).sample(frac=1, random_state=0)
    for size, rows in {"small": 5000, "medium": 100_000, "large": len(policies)}.items():
        policies[:rows].to_csv(folder / f"{size}.csv", index=False)


def study_programs(name, out):
    """The command's arguments, and the Python and R programs, that run a study."""
    model, runs, size = STUDIES[name]
    roles = f"'{target}', exposure = '{exposure}', model = '{model}', out = '{out}'"
    if runs == 1:
        (folder / "one-run.toml").write_text("[space]\n")
        flags, in_python, in_r = "--study one-run.toml", "space = {}", "space = list()"
    else:
        flags, in_python, in_r = f"--budget {runs}", f"budget = {runs}", f"budget = {runs}"
    flags += f" --target {target} --exposure {exposure} --model {model} --out {out}"
    return (
        f"tune {size}.csv {flags}",
        f"rt.tune(rt.read_table('{size}.csv'), {roles}, {in_python})",
        f"rt_tune(read.csv('{size}.csv'), {roles}, {in_r})",
    )


def use_programs(name, study):
    """The same for a use of a study. In Python and R, no file of results is written."""
    verb, _, size = USES[name]
    if verb == "report":
        return f"report {study}", None, None
    method = "contributions" if verb == "explain" else verb
    return (
        f"{verb} {study} {size}.csv --out scored.csv",
        f"rt.load_result('{study}').{method}(rt.read_table('{size}.csv'))",
        f"x <- {method}(load_result('{study}'), read.csv('{size}.csv'))",
    )


def timed(name, way):
    """The seconds that a feature takes one way: `command`, `python`, `r` or `earlier`."""
    owner = "earlier" if way == "earlier" else "ours"
    if name in STUDIES:
        shutil.rmtree(folder / f"{owner}-{name}", ignore_errors=True)
        flags, in_python, in_r = study_programs(name, f"{owner}-{name}")
    else:
        study = USES[name][1]
        if not (folder / f"{owner}-{study}").exists():
            timed(study, "earlier" if way == "earlier" else "command")
        flags, in_python, in_r = use_programs(name, f"{owner}-{study}")
        (folder / "scored.csv").unlink(missing_ok=True)
    command = {
        "python": in_python and [sys.executable, "-c", f"import rsmtune as rt; {in_python}"],
        "r": in_r and ["Rscript", "-e", f"library(rsmtune); {in_r}"],
    }.get(way, [sys.executable, "-m", "rsmtune", *flags.split()])
    if command is None:
        return None
    path = {"PYTHONPATH": str(given.earlier.resolve() / "python")} if way == "earlier" else {}
    run = partial(subprocess.run, cwd=folder, env=os.environ | path, capture_output=True)
    try:
        return seconds(partial(run, command, check=True, text=True))
    except subprocess.CalledProcessError as error:
        sys.exit(error.stderr)


if not (folder / "large.csv").exists():
    write_tables()
for name in given.only:
    ways = given.through + ["earlier"] * bool(given.earlier and "tariff" not in name)
    rounds = pd.DataFrame({way: timed(name, way) for way in ways} for _ in range(given.rounds))
    medians = rounds.dropna(axis="columns").median()
    line = ", ".join(f"{way} {took:.1f} s" for way, took in medians.items())
    if "earlier" in ways:
        line += f", ratio {(rounds['earlier'] / rounds['command']).median():.1f}"
    print(f"{name}: {line}", flush=True)
