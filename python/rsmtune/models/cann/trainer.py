"""Training one network: its start, its epochs and when to stop."""

import os
from collections.abc import Sequence
from math import ceil

import numpy as np
import tensorflow as tf
from loky import cpu_count

from rsmtune.data.columns import Ints
from rsmtune.errors import DivergedError
from rsmtune.models.cann.inputs import Inputs, Singles
from rsmtune.models.cann.network import Network
from rsmtune.models.cann.optimizers import initial_slots
from rsmtune.models.cann.program import Architecture, Rows, Schedule, State, epoch_program
from rsmtune.models.protocol import Settings, Training


class Trainer:
    """A network in training. `settings` are completed, with `hidden` and a numeric rate."""

    def __init__(self, training: Training, settings: Settings, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.stops = bool(settings["early_stopping"])
        everything = (np.arange(len(training.x)), np.arange(0))
        fitting, stopping = training.stopping_split(seed) if self.stops else everything
        self.order = np.concatenate([self.rng.permutation(fitting), stopping])
        self.batches = ceil(len(fitting) / settings["batch_size"])
        self.inputs = Inputs.learn(training.x, training.schema, int(settings["bins"]))
        binned = [each.size for each in self.inputs.embedded if each.edges is not None]
        tile, lanes = _tiling(ceil(len(fitting) / self.batches))
        self.net = Architecture(
            numbers=len(self.inputs.scaled),
            lookups=len(self.inputs.embedded),
            levels=int(self.inputs.starts[-1]),
            binned=(len(binned), max(binned, default=0)),
            dimensions=int(settings["embedding"]),
            hidden=tuple(settings["hidden"]),
            activation=settings["activation"],
            optimizer=settings["optimizer"],
            family=training.family,
            tile=tile,
            lanes=lanes,
        )
        self.rows, self.unit = self._upload(training, len(fitting))
        steps = settings["averaging"] * self.batches
        values = (settings["learning_rate"], settings["weight_decay"], 1 - 1 / max(steps, 1))
        self.schedule = Schedule(
            tf.constant(self.batches), *(tf.constant(v, tf.float32) for v in values)
        )
        flat = tf.constant(self._initial_weights())
        self.state = State(flat, flat, initial_slots(self.net.optimizer, len(flat)), tf.zeros([]))

    def _upload(self, training: Training, fitting: int) -> tuple[Rows, float]:
        """Put the rows on the device, with amounts in units that give gradients of order one."""
        response, family = training.response, training.family
        start = 0.0 if training.start is None else training.start
        y, offset, unit = response.y, response.offset + start + family.balance(response, start), 1.0
        if family.link == "identity":
            unit = float((y - offset).std()) or 1.0
            y, offset = (y - offset) / unit, np.zeros(len(y))
        elif not family.exposure_is_offset:
            mean = np.average(y, weights=response.weight)
            y, offset = y / mean, offset - np.log(mean)
        # Rounding the length up lets folds of nearly equal size share a compiled program.
        needed = len(y) + self.net.tile * max(self.net.lanes, 1)
        grain = max(1024, 1 << (needed.bit_length() - 4))
        order = np.resize(self.order, ceil(needed / grain) * grain)
        numbers, codes = self.inputs.apply(training.x)
        vectors = (each.astype(np.float32) for each in (y, response.weight, offset))
        arrays = [tf.constant(each.take(order, axis=-1)) for each in (numbers, codes, *vectors)]
        return Rows._make([*arrays, tf.constant(fitting), tf.constant(len(y))]), unit

    def _initial_weights(self) -> Singles:
        """Glorot's kernels and a zero output layer, so that training starts at the base.

        With zero biases a tanh network is an odd function, while the product of two features
        is even: interactions would have no gradient, and the fit would stall at the GLM.
        """
        reach = 1.0 if self.net.activation == "tanh" else 0.0
        table, *layers = self.net.shapes
        parts = [self.rng.uniform(-0.05, 0.05, table)]
        for kernel, bias in zip(layers[::2], layers[1::2], strict=True):
            limit = np.sqrt(6 / sum(kernel))
            parts += [
                self.rng.uniform(-limit, limit, kernel),
                self.rng.uniform(-reach, reach, bias),
            ]
        parts[-2][:] = parts[-1][:] = 0
        return np.concatenate([part.ravel() for part in parts], dtype=np.float32)

    def run(self, order: Ints) -> float:
        """Train on the batches in `order`, and return the loss on the stopping rows."""
        padded = np.zeros(max(4096, 1 << (self.batches - 1).bit_length()), dtype=np.int32)
        padded[: len(order)] = order
        schedule = self.schedule if len(order) else self.schedule._replace(batches=tf.constant(0))
        program = epoch_program(self.net, stops=self.stops)
        self.state, loss = program(self.state, self.rows, tf.constant(padded), schedule)
        return float(loss)

    def network(self, state: State, epochs: int) -> Network:
        """The network that a state holds."""
        weights = self.net.unpack(state.average.numpy(), np)
        if not all(np.isfinite(weight).all() for weight in weights):
            raise DivergedError(f"The network's weights are not finite after {epochs} epochs.")
        weights[-2:] = [weight * np.float32(self.unit) for weight in weights[-2:]]
        return Network(self.inputs, weights, self.net.activation, epochs)

    def train(self, lengths: Sequence[int], patience: int) -> list[Network]:
        """The network after each number of epochs or, if it stops early, its best until then."""
        best, best_epoch = self.state, 0
        best_loss = self.run(np.arange(0)) if self.stops else np.inf
        reached = {0: (best, 0)}
        for epoch in range(1, max(lengths) + 1):
            loss = self.run(self.rng.permutation(self.batches))
            if not self.stops or loss < best_loss:
                best, best_loss, best_epoch = self.state, loss, epoch
            if epoch in lengths:
                reached[epoch] = best, best_epoch
            if epoch - best_epoch >= patience or not np.isfinite(self.state.weights[-1]):
                break
        return [self.network(*reached.get(length, (best, best_epoch))) for length in lengths]


def _tiling(batch: int) -> tuple[int, int]:
    """Rows a tile and lanes a batch, for the hardware that TensorFlow has."""
    if tf.config.list_logical_devices("GPU"):
        return batch, 1
    threads = (
        tf.config.threading.get_intra_op_parallelism_threads()
        or int(os.environ.get("TF_NUM_INTRAOP_THREADS", "0"))
        or cpu_count()
    )
    if threads > 1 and 4096 <= batch <= 32_768:
        return 8 * ceil(batch / 32), 4
    return (512 if batch > 1024 else 128), 0
