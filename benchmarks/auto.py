"""`auto` on the public benchmarks, beside the GLM and the untuned tariff.

    python benchmarks/auto.py FOLDER cleaned|slides|occurrence|frequency|amount|wisconsin|limit

FOLDER holds the files of data-scripts/prepare.py. `limit` times a short time limit, with one
worker frozen part-way.
"""

import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import rsmtune as rt
from timing import watched

folder, name = Path(sys.argv[1]), sys.argv[2]
FRENCH = ["--target", "ClaimNb", "--test-column", "test", "--seed", 1]
CLEANED = [folder / "freMTPL2freq-cleaned.parquet", *FRENCH, "--exposure", "Exposure"]
AUSTRALIAN = {
    "occurrence": {"target": "ClaimOcc", "family": "binomial"},
    "frequency": {"target": "ClaimNb"},
    "amount": {"target": "ClaimAmount", "count": "ClaimNb"},
}


def show(result):
    print(
        result.review["metrics"].round(5).to_string(),
        result.comparisons.round(5).to_string(),
        sep="\n",
    )


def command(*arguments):
    out = folder / f"auto-{name}"
    if out.exists():
        sys.exit(f"{out} exists, and a resumed study cannot be timed.")
    print(f"{watched('auto', *arguments, '--out', out)[0]:.0f} s")
    show(rt.load_result(out))


def study(table, target, **arguments):
    began = time.perf_counter()
    result = rt.auto(table, target, seed=1, progress=False, **arguments)
    print(f"\n{target}: {time.perf_counter() - began:.0f} s\n{result}")
    show(result)


def workers():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if "popen_loky" in " ".join(child.cmdline())]


def freeze_a_worker():
    # There is a moment without workers whenever a deadline has ended them all.
    while not (found := workers()):
        time.sleep(0.2)
    found[0].suspend()
    print("A worker is frozen.", flush=True)


if name == "cleaned":
    command(*CLEANED, "--time-limit", 300)
elif name == "limit":
    timer = threading.Timer(20, freeze_a_worker)
    timer.daemon = True
    timer.start()
    command(*CLEANED, "--time-limit", 60)
elif name == "slides":
    test = pd.read_parquet(folder / "freMTPL2freq-raw.parquet").test
    rt.load("freMTPL2freq", edition="2017").assign(test=test).to_parquet(folder / "slides.parquet")
    command(folder / "slides.parquet", *FRENCH, "--time-limit", 120)
elif name in AUSTRALIAN:
    study(rt.load("ausprivauto0405"), exposure="Exposure", **AUSTRALIAN[name])
elif name == "wisconsin":
    fund = rt.load("LGPIF")
    known = fund.filter(regex="^Type|^(Coverage|lnDeduct|NoClaimCredit)BC$|^(Year|PolicyNum)$")
    study(
        known.assign(y=np.log1p(fund.yAvgBC)),
        "y",
        family="gaussian",
        time="Year",
        group="PolicyNum",
    )
