"""An epoch of rsmtune's CANN beside `keras.Model.fit`: same network, rows, batch and cores.

    python benchmarks/cann_speed.py

Rounds alternate between the contenders, and the ratio is the median over the rounds.
Compilation, which both do once, is left out.
"""

import time

import keras
import numpy as np
from loky import cpu_count

import rsmtune as rt
from rsmtune.data.roles import Roles, assemble
from rsmtune.models.cann.learner import CANNLearner
from rsmtune.models.cann.trainer import Trainer
from rsmtune.models.families import Family
from rsmtune.models.protocol import Training

ROWS, BATCH, ROUNDS = 542_405, 10_000, 9

policies = rt.load("freMTPL2freq", cleaned=True).sample(ROWS, random_state=0)
# The published network: Area is a number, and VehBrand and Region are embedded.
policies["Area"] = policies["Area"].cat.codes
portfolio, _ = assemble(policies, Roles("ClaimNb", "Exposure", ignore=["IDpol"]))
training = Training.prepare(portfolio, Family.named("poisson", has_exposure=True))
trainer = Trainer(training, CANNLearner().complete({"epochs": 1, "batch_size": BATCH}), seed=0)
numbers, codes, y, _, offset = (array.numpy().T[:ROWS].copy() for array in trainer.rows[:5])


def keras_fit(*, jit_compile):
    inputs = [
        keras.Input(numbers.shape[1:]),
        keras.Input(codes.shape[1:], dtype="int32"),
        keras.Input((1,)),
    ]
    network = trainer.network(trainer.state, 0).keras_output(*inputs[:2])
    model = keras.Model(inputs, keras.ops.exp(network + inputs[2]))
    model.compile("nadam", "poisson", jit_compile=jit_compile)
    return lambda epochs: model.fit([numbers, codes, offset[:, None]], y, BATCH, epochs, verbose=0)


contenders = {
    "rsmtune": (lambda epochs: trainer.train([epochs], patience=1), 30),
    "keras.Model.fit": (keras_fit(jit_compile=False), 4),
    "keras.Model.fit with jit_compile": (keras_fit(jit_compile=True), 4),
}
times = {name: [] for name in contenders}
for _ in range(ROUNDS + 1):
    for name, (fit, epochs) in contenders.items():
        began = time.perf_counter()
        fit(epochs)
        times[name].append((time.perf_counter() - began) / epochs)
print(f"{ROWS:,} rows, batch {BATCH:,}, layers (20, 15, 10), Nadam, {cpu_count()} cores")
for name, (_, *seconds) in times.items():
    ratio = np.divide(seconds, times["rsmtune"][1:])
    print(
        f"{name}: {1000 * np.median(seconds):.0f} ms, {np.median(ratio):.1f} times ({ratio.min():.1f} to {ratio.max():.1f})"
    )
