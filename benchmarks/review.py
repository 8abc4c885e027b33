"""The time of each step of a rate review, through the command, Python and R.

    python benchmarks/review.py FOLDER [--rows N]

It runs on freMTPL2freq and its claims. Every timing is of a new process, which reads its tables
from CSV files. In Python and R, no file of prices is written. R needs the package installed.
"""

import argparse
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import rsmtune as rt
from timing import seconds

STUDY = "policies.csv --target ClaimAmount --exposure Exposure --claims claims.csv --key IDpol"
STUDY += " --model tariff --study one-run.toml"
#: Each step's flags, and its call in Python and in R, where P and C are the two tables.
STEPS = {
    "export": (
        "export counts --out new.xlsx",
        "rt.load_result('counts').tariff.export('new.xlsx')",
        "export_tariff(load_result('counts'), 'new.xlsx')",
    ),
    "predict from a workbook": (
        "predict tariff.xlsx policies.csv --out new.csv",
        "rt.read_tariff('tariff.xlsx').predict({P})",
        "predict_tariff(read_tariff('tariff.xlsx'), {P})",
    ),
    "revise": (
        "revise counts edited.csv policies.csv --claims claims.csv --out new",
        "rt.revise('counts', 'edited.csv', {P}, claims={C}, out='new')",
        "revise(load_result('counts'), 'edited.csv', {P}, {C}, out = 'new')",
    ),
    "combine, with its test": (
        "combine policies.csv --claims claims.csv --frequency counts --severity costs --out new",
        "rt.combine('counts', 'costs', table={P}, claims={C}, out='new')",
        "rt_combine('counts', 'costs', table = {P}, claims = {C}, out = 'new')",
    ),
    "evaluate the product": (
        "evaluate product policies.csv --claims claims.csv",
        "rt.load_result('product').evaluate({P}, claims={C})",
        "evaluate(load_result('product'), {P}, {C})",
    ),
}

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("--rows", type=int, default=678_007)
given = parser.parse_args()
folder = given.folder / str(given.rows)
run = partial(subprocess.run, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
COMMAND = [sys.executable, "-m", "rsmtune"]


def prepare():
    folder.mkdir(parents=True)
    policies = rt.load("freMTPL2freq", cleaned=True).sample(given.rows, random_state=0)
    claims = rt.load("freMTPL2sev", edition="2017")
    policies.drop(columns="ClaimNb").to_csv(folder / "policies.csv", index=False)
    claims[claims.IDpol.isin(policies.IDpol)].to_csv(folder / "claims.csv", index=False)
    (folder / "one-run.toml").write_text("[space]\n")
    for flags in (
        f"tune {STUDY} --count-claims --out counts",
        f"tune {STUDY} --family gamma --cap 0.995 --out costs",
        "combine --frequency counts --severity costs --out product",
        "export counts --out tariff.xlsx",
    ):
        run([*COMMAND, *flags.split()], check=True)
    edited = rt.load_result(folder / "counts").tariff.table
    edited.loc[1, "relativity"] *= 0.9
    edited.to_csv(folder / "edited.csv", index=False)


def timed(program):
    shutil.rmtree(folder / "new", ignore_errors=True)
    for path in folder.glob("new.*"):
        path.unlink()
    return seconds(partial(run, program, check=True))


def with_tables(call, reader):
    return call.format(P=f"{reader}('policies.csv')", C=f"{reader}('claims.csv')")


if not folder.exists():
    prepare()
for name, (flags, in_python, in_r) in STEPS.items():
    python = f"import rsmtune as rt; {with_tables(in_python, 'rt.read_table')}"
    programs = {
        "Python": [sys.executable, "-c", python],
        "R": ["Rscript", "-e", f"library(rsmtune); x <- {with_tables(in_r, 'read.csv')}"],
        "command": [*COMMAND, *flags.split()],
    }
    times = ", ".join(f"{way} {timed(program):.1f} s" for way, program in programs.items())
    print(f"{name}: {times}", flush=True)
