"""`rsmtune tune --model cann --budget 40` on the cleaned freMTPL2freq benchmark.

python data-scripts/prepare.py FOLDER
python benchmarks/cann_accuracy.py FOLDER [SEED ...]

Its time is also given in epochs of `keras.Model.fit`, which are timed just before and after it.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from timing import central_network, keras_fit, seconds

folder, seeds = Path(sys.argv[1]), sys.argv[2:] or ["1", "2", "3"]
flags = "--target ClaimNb --exposure Exposure --ignore IDpol --test-column test"
flags += " --model cann --budget 40"
losses = []
keras = keras_fit(central_network(542_405, 10_000))
keras(1)
for seed in seeds:
    epoch_before = seconds(keras, 10) / 10
    out, began = folder / f"cann-{seed}", time.perf_counter()
    if out.exists():
        sys.exit(f"{out} exists, and a resumed study cannot be timed.")
    command = [sys.executable, "-m", "rsmtune", "tune", folder / "freMTPL2freq-cleaned.parquet"]
    subprocess.run([*command, *flags.split(), "--seed", seed, "--out", out], check=True)
    took = time.perf_counter() - began
    epochs = took / ((epoch_before + seconds(keras, 10) / 10) / 2)
    test = json.loads((out / "summary.json").read_text())["test"]
    losses.append(test["model"])
    print(f"seed {seed}: {took:.0f} s, or {epochs:.0f} Keras epochs; {test}", flush=True)
print(f"mean test deviance {sum(losses) / len(losses):.5f}")
