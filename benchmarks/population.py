"""A design's networks as one population, beside the same networks one by one.

    python benchmarks/population.py [NETWORKS] [EPOCHS]

It uses the GPU if TensorFlow sees one. The target there is a ratio of 20. Compilation is
included, since a study pays for it.
"""

import sys

import numpy as np
import tensorflow as tf

from rsmtune.models.cann.learner import LEARNING_RATES, CANNLearner, PopulationLearner
from timing import french_rows, seconds

count, epochs = map(int, [*sys.argv[1:], *["64", "100"][len(sys.argv) - 1 :]])
training, rng = french_rows(433_924), np.random.default_rng(0)
trials = [
    {"hidden": rng.integers(5, 31, rng.integers(2, 5)).tolist(), "epochs": epochs}
    | {"optimizer": str(rng.choice(list(LEARNING_RATES))), "batch_size": 5000}
    for _ in range(count)
]
together, alone = (
    seconds(kind().fit_many, training, trials, 0) for kind in (PopulationLearner, CANNLearner)
)
print(f"GPUs: {tf.config.list_physical_devices('GPU') or 'none'}")
print(
    f"{count} networks: {together:.1f} s together, {alone:.1f} s one by one, "
    f"ratio {alone / together:.1f}"
)
