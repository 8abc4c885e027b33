"""The RSM paper's studies on the full data.

    python benchmarks/paper.py FOLDER complete    the 288 runs, timed, with their memory
    python benchmarks/paper.py FOLDER keras       what a Keras loop would take for the same runs
    python benchmarks/paper.py FOLDER reduced     the 188 runs
    python benchmarks/paper.py FOLDER clipped     the 188 runs, clipping the optimizer's number
    python benchmarks/paper.py FOLDER default     the default strategy and factors, 40 runs

A result depends on the seed alone, so `reduced` and `clipped` take over the runs that they
share with the studies already in FOLDER.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rsmtune as rt
from rsmtune.study.folder import Journal, write_json
from rsmtune.study_file import read_study
from timing import french_rows, keras_fit, seconds, watched

EXAMPLES = Path(__file__).parents[1] / "examples"
folder, step = Path(sys.argv[1]), sys.argv[2]


def keras_estimate():
    """The paper's central network, timed at the study's batch sizes, times each run's epochs."""
    from rsmtune.models.cann.learner import CANNLearner
    from rsmtune.models.cann.trainer import Trainer

    result = rt.load_result(folder / "complete")
    runs, training = result.runs, french_rows(int(result.journal[0].outcome.rows), published=False)
    sizes, times = np.unique(runs.batch_size), []
    for size in sizes:
        settings = CANNLearner().complete({"epochs": 1, "batch_size": int(size)})
        fit = keras_fit(Trainer(training, settings, 0))
        fit(1)
        times.append(min(seconds(fit, 3) for _ in range(2)) / 3)
    total = runs.epochs @ runs.batch_size.map(dict(zip(sizes, times, strict=True)))
    print(pd.Series(times, sizes).round(3).to_dict())
    print(f"{runs.epochs.sum():,} epochs: {total:,.0f} s as a Keras loop")


def start_from_known_runs(keys):
    known = {
        (repr(run.trial.settings), run.trial.replicate): run
        for path in folder.glob("*/journal.jsonl")
        for run in Journal(path.parent).read().values()
    }
    study = rt.Study(**{name: keys[name] for name in ("space", "strategy", "options", "seed")})
    (folder / step).mkdir()
    identity = json.loads((folder / "complete" / "study.json").read_text()) | study.identity
    write_json(folder / step / "study.json", identity)
    while trials := study.ask():
        found = [(t, known.get((repr(t.settings), t.replicate))) for t in trials]
        for trial, run in found:
            if run:
                Journal(folder / step).append(study.search.tell(trial.number, run.outcome))
        if not all(run for _, run in found):
            break


if step == "complete":
    if (folder / step).exists():
        sys.exit(f"{folder / step} exists, and a resumed study cannot be timed.")
    took, sizes = watched(
        "tune", "--study", EXAMPLES / "paper_complete.toml", "--out", folder / step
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
