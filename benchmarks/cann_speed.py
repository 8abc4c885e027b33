"""An epoch of rsmtune's CANN beside `keras.Model.fit`: same network, rows, batch and cores.

    python benchmarks/cann_speed.py

Rounds alternate between the contenders, and the ratio is the median over the rounds.
Compilation, which both do once, is left out.
"""

import numpy as np
from loky import cpu_count

from rsmtune.models.cann.learner import CANNLearner
from rsmtune.models.cann.trainer import Trainer
from timing import french_rows, keras_fit, seconds

ROWS, BATCH, ROUNDS = 542_405, 10_000, 7

trainer = Trainer(french_rows(ROWS), CANNLearner().complete({"epochs": 1, "batch_size": BATCH}), 0)
contenders = {
    "rsmtune": (lambda epochs: trainer.train([epochs]), 30),
    "keras.Model.fit": (keras_fit(trainer), 4),
    "keras.Model.fit with jit_compile": (keras_fit(trainer, jit_compile=True), 4),
}
times = [[seconds(fit, n) / n for fit, n in contenders.values()] for _ in range(ROUNDS + 1)][1:]
print(f"{ROWS:,} rows, batch {BATCH:,}, layers (20, 15, 10), Nadam, {cpu_count()} cores")
for name, own in zip(contenders, np.transpose(times), strict=True):
    low, middle, high = np.percentile(own / np.transpose(times)[0], [0, 50, 100])
    print(f"{name}: {1000 * np.median(own):.0f} ms, {middle:.1f} times ({low:.1f} to {high:.1f})")
