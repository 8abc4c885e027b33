"""Time and memory at ten times the rows; and the speed of the GLM, of scoring and of start-up.

    python benchmarks/scale.py FOLDER rows|glm|scoring

FOLDER holds the files of data-scripts/prepare.py. `glm` needs R and glum; `scoring`, the study
that `cann_accuracy.py` leaves for seed 1.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rsmtune as rt
from timing import seconds, watched

folder, name = Path(sys.argv[1]), sys.argv[2]
policies = pd.read_parquet(folder / "freMTPL2freq-cleaned.parquet").drop(columns=["IDpol", "test"])
R_GLM = """d <- read.csv(commandArgs(TRUE), stringsAsFactors = TRUE)
cat(system.time(glm(ClaimNb ~ . - Exposure + offset(log(Exposure)), poisson, d))[[3]])"""

if name == "rows":
    # Each copy draws its own claims. A network would otherwise go on learning the rows by heart.
    x, years = policies.iloc[:, 2:], policies.Exposure
    expected = rt.TariffModel().fit(x, policies.ClaimNb, exposure=years).predict(x, exposure=years)
    for times in (1, 10):
        claims = np.random.default_rng(0).poisson(np.tile(expected, times))
        data = folder / f"times-{times}.parquet"
        pd.concat([policies] * times).assign(ClaimNb=claims).to_parquet(data)
        flags = "--target ClaimNb --exposure Exposure"
        took, sizes = watched("tune", data, *flags.split(), "--out", folder / f"times-{times}")
        print(
            f"{times * len(policies):,} rows: {took:.0f} s, at most {max(sizes):.1f} GiB",
            flush=True,
        )
elif name == "glm":
    from glum import GeneralizedLinearRegressor

    x, y, years = policies.iloc[:, 2:], policies.ClaimNb, policies.Exposure
    glum = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    ours = rt.GLM(" + ".join(x))
    fits = {
        "rsmtune": lambda: ours.fit(x, y, years),
        "glum": lambda: glum.fit(x, y, offset=np.log(years)),
    }
    for tool, fit in fits.items():
        print(f"{tool}: {np.median([seconds(fit) for _ in range(3)]):.2f} s")
    policies.to_csv(folder / "glm.csv", index=False)
    print(
        "R:", subprocess.check_output(["Rscript", "-e", R_GLM, folder / "glm.csv"], text=True), "s"
    )
elif name == "scoring":
    result, rows = rt.load_result(folder / "cann-1"), policies.sample(10**6, replace=True)
    print(f"a million rows: {seconds(result.predict, rows):.1f} s")
    command = [sys.executable, "-m", "rsmtune", "--help"]
    print(
        f"--help: {np.median([seconds(subprocess.check_output, command) for _ in range(5)]):.2f} s"
    )
