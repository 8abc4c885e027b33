"""What the speed benchmarks share: the published network's rows, Keras's loop, and memory."""

import subprocess
import sys
import time
from functools import cache

import psutil

import rsmtune as rt
from rsmtune.data.portfolio import assemble
from rsmtune.models.families import find_family
from rsmtune.models.training import Training
from rsmtune.spec import Roles


@cache
def french_rows(count, *, published=True):
    """Rows of freMTPL2freq. The published network takes Area as a number; a study embeds it."""
    policies = rt.load("freMTPL2freq", cleaned=True).sample(count, random_state=0)
    if published:
        policies["Area"] = policies["Area"].cat.codes
    portfolio, _ = assemble(policies, Roles("ClaimNb", "Exposure", ignore=["IDpol"]))
    return Training.prepare(portfolio, find_family("poisson", has_exposure=True))


@cache
def central_network(rows, batch_size):
    """A trainer of the RSM paper's (20, 15, 10) network, already compiled."""
    from rsmtune.models.cann.learner import CANNLearner
    from rsmtune.models.cann.trainer import Trainer

    settings = CANNLearner().complete({"epochs": 1, "batch_size": int(batch_size)})
    trainer = Trainer(french_rows(rows, published=False), settings, 0)
    trainer.train([1])
    return trainer


def central_epoch(rows):
    """The seconds of one of its epochs."""
    return seconds(central_network(rows, 10_000).train, [20]) / 20


def keras_fit(trainer, *, jit_compile=False):
    """A function that runs epochs of a trainer's network and rows through `keras.Model.fit`."""
    import keras

    rows, settings = trainer.plan.fitting, trainer.settings
    numbers, codes, y, _, offset = (array.T[:rows].copy() for array in trainer.rows[:5])
    inputs = [
        keras.Input(numbers.shape[1:]),
        keras.Input(codes.shape[1:], dtype="int32"),
        keras.Input((1,)),
    ]
    network = trainer.train([0])[0].keras_output(*inputs[:2])
    model = keras.Model(inputs, keras.ops.exp(network + inputs[2]))
    model.compile(settings["optimizer"], "poisson", jit_compile=jit_compile)
    data = [numbers, codes, offset[:, None]]
    return lambda epochs: model.fit(data, y, settings["batch_size"], epochs, verbose=0)


def seconds(function, *arguments):
    """The time of one call."""
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def watched(*arguments):
    """Run an rsmtune command. Returns its seconds, and its process tree's GiB every second.

    Memory is the sum of proportional sizes, which counts shared pages once. It needs Linux.
    """
    began, sizes = time.perf_counter(), []
    with psutil.Popen([sys.executable, "-m", "rsmtune", *map(str, arguments)]) as process:
        while process.poll() is None:
            try:
                tree = [process, *process.children(recursive=True)]
                sizes.append(sum(each.memory_full_info().pss for each in tree) / 2**30)
                process.wait(1)
            except (psutil.NoSuchProcess, psutil.TimeoutExpired):
                continue
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - began, sizes
