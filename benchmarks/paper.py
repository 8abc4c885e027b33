"""The RSM paper's studies on the full data.

    python benchmarks/paper.py FOLDER complete    the 288 runs, timed, with their memory
    python benchmarks/paper.py FOLDER reduced     the 188 runs, likewise if FOLDER has no study yet
    python benchmarks/paper.py FOLDER keras       what a Keras loop would take for the timed study
    python benchmarks/paper.py FOLDER clipped     the 188 runs, clipping the optimizer's number
    python benchmarks/paper.py FOLDER default     the default strategy and factors, 40 runs

A result depends on the seed alone, so `reduced` and `clipped` take over the runs that they
share with the studies already in FOLDER.
"""

import json
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import rsmtune as rt
from rsmtune.store.journal import Journal
from rsmtune.store.json_files import write_json
from rsmtune.study_file import read_study
from timing import central_epoch, central_network, keras_fit, seconds, watched

EXAMPLES = Path(__file__).parents[1] / "examples"
folder, step = Path(sys.argv[1]), sys.argv[2]
timed = "complete" if step == "complete" or (folder / "complete").exists() else "reduced"


def keras_estimate():
    """Keras's epoch at each batch size, times the runs' epochs; all for the central network.

    A shared machine's speed drifts. So each Keras timing is paired with one of that network in
    the workers, and is scaled to what the network took in the workers during the study.
    """
    from rsmtune.compute.workers import Workers

    result = rt.load_result(folder / timed)
    runs, rows = result.runs, int(result.journal[0].outcome.rows)
    central = runs[(runs[list(result.default)] == pd.Series(result.default)).all(axis=1)]
    then = (central.seconds / central.epochs).median()
    sizes = [size for size, count in runs.batch_size.value_counts().items() if count > 2]
    timings = []
    with closing(Workers(None, None, 600)) as workers:
        for size in sorted(sizes):
            fit = keras_fit(central_network(rows, size))
            fit(1)
            for _ in range(3):
                now = np.mean([s for _, s in workers.run(rows, [central_epoch] * workers.count)])
                timings.append((size, seconds(fit, 2) / 2, now))
    table = pd.DataFrame(timings, columns=["batch", "keras", "worker"])
    table = table.assign(scaled=table.keras * then / table.worker).groupby("batch").median()
    print(table.round(3), f"a worker's epoch in the study: {then:.3f} s", sep="\n")
    for column in ("keras", "scaled"):
        total = runs.epochs @ np.interp(runs.batch_size, table.index, table[column])
        print(f"{runs.epochs.sum():,} epochs as a Keras loop, {column}: {total:,.0f} s")


def start_from_known_runs(keys):
    known = {
        (repr(run.trial.settings), run.trial.replicate): run
        for path in folder.glob("*/journal.jsonl")
        for run in Journal(path.parent).read().values()
    }
    study = rt.Study(**{name: keys[name] for name in ("space", "strategy", "options", "seed")})
    (folder / step).mkdir()
    identity = json.loads((folder / timed / "study.json").read_text()) | study.identity
    write_json(folder / step / "study.json", identity)
    while trials := study.ask():
        found = [(t, known.get((repr(t.settings), t.replicate))) for t in trials]
        for trial, run in found:
            if run:
                Journal(folder / step).append(study.search.tell(trial.number, run.outcome))
        if not all(run for _, run in found):
            break


if step == timed:
    if (folder / step).exists():
        sys.exit(f"{folder / step} exists, and a resumed study cannot be timed.")
    took, sizes = watched(
        "tune", "--study", EXAMPLES / f"paper_{step}.toml", "--out", folder / step
    )
    peaks = [f"{part.max():.2f}" for part in np.array_split(np.array(sizes), 6)]
    print(f"{took:,.0f} s; peak GiB in each sixth: {', '.join(peaks)}")
elif step == "keras":
    keras_estimate()
else:
    keys = read_study(EXAMPLES / "paper_reduced.toml")
    if step == "default":
        keys = {
            k: v for k, v in keys.items() if k not in ("space", "strategy", "options", "params")
        }
    elif step == "clipped":
        keys["space"]["optimizer"]["out_of_range"] = "clip"
    if step != "default" and not (folder / step).exists():
        start_from_known_runs(keys)
    print(rt.tune_study(None, **keys, out=folder / step))
