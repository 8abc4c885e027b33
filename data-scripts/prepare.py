"""Fetch and clean freMTPL2freq, and mark the test rows of the two published benchmarks.

    python data-scripts/prepare.py FOLDER

Writes freMTPL2freq-cleaned.parquet and freMTPL2freq-raw.parquet, each with a column `test`.
The rows come from test-ids-*.csv in RSMTUNE_DATA if those are there, else R draws them.
"""

import argparse
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

import rsmtune as rt

SEEDS = {"cleaned": 500, "raw": 100}


def draw_test_rows(rows: int, seed: int) -> np.ndarray:
    """The positions that the published R code leaves out of its 90% of learning rows."""
    script = Path(__file__).with_name("draw_split.R")
    drawn = subprocess.check_output(["Rscript", str(script), str(rows), str(seed)])
    return np.array(drawn.split(), dtype=int) - 1


def benchmark_table(protocol: str) -> pd.DataFrame:
    """The cleaned (Wüthrich and Merz) or raw (Noll, Salzmann and Wüthrich) policies."""
    table = rt.load("freMTPL2freq", cleaned=protocol == "cleaned", edition="2017")
    if protocol == "raw":
        table = table.assign(
            ClaimNb=table.ClaimNb.clip(upper=4), Exposure=table.Exposure.clip(upper=1)
        )
    listed = Path(os.environ.get("RSMTUNE_DATA", ".")) / f"test-ids-{protocol}.csv"
    if listed.exists():
        return table.assign(test=table.IDpol.isin(pd.read_csv(listed).IDpol))
    return table.assign(test=table.index.isin(draw_test_rows(len(table), SEEDS[protocol])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in SEEDS:
        benchmark_table(name).to_parquet(folder / f"freMTPL2freq-{name}.parquet")
