"""`rsmtune tune --model cann --budget 40` on the cleaned freMTPL2freq benchmark.

python data-scripts/prepare.py FOLDER
python benchmarks/cann_accuracy.py FOLDER [SEED ...]
"""

import json
import subprocess
import sys
import time
from pathlib import Path

folder, seeds = Path(sys.argv[1]), sys.argv[2:] or ["1", "2", "3"]
flags = "--target ClaimNb --exposure Exposure --ignore IDpol --test-column test"
flags += " --model cann --budget 40"
losses = []
for seed in seeds:
    out, began = folder / f"cann-{seed}", time.perf_counter()
    if out.exists():
        sys.exit(f"{out} exists, and a resumed study cannot be timed.")
    command = [sys.executable, "-m", "rsmtune", "tune", folder / "freMTPL2freq-cleaned.parquet"]
    subprocess.run([*command, *flags.split(), "--seed", seed, "--out", out], check=True)
    test = json.loads((out / "summary.json").read_text())["test"]
    losses.append(test["model"])
    print(f"seed {seed}: {time.perf_counter() - began:.0f} s, {test}", flush=True)
print(f"mean test deviance {sum(losses) / len(losses):.5f}")
