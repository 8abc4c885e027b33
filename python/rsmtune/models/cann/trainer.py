"""Training one network on the CPU."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import prod
from threading import Event

import numpy as np

from rsmtune.data.columns import Ints
from rsmtune.models.cann import kernel
from rsmtune.models.cann.architecture import Architecture
from rsmtune.models.cann.inputs import Singles
from rsmtune.models.cann.kernel import APART, AVERAGE, TILE, Desk, Layout, Rows
from rsmtune.models.cann.lanes import WIDTH
from rsmtune.models.cann.network import Network
from rsmtune.models.cann.optimizers import RULES, first_slots
from rsmtune.models.cann.plan import Record, TrainingPlan
from rsmtune.models.families import KINDS
from rsmtune.models.libraries import usable_threads
from rsmtune.models.protocol import Settings
from rsmtune.models.training import Training

# A batch is divided into a power of two of parts, each with at least this many rows.
_PART_ROWS, _MOST_PARTS = 2048, 8


class Trainer:
    """A network in training. `settings` are completed, with `hidden` and a numeric rate.

    The result does not depend on the number of `threads`, which is by default that of the cores.
    """

    def __init__(
        self, training: Training, settings: Settings, seed: int, threads: int | None = None
    ) -> None:
        plan = self.plan = TrainingPlan(training, settings, seed)
        self.settings, self.net = settings, plan.architecture(settings)
        self.layout, self.schedule = _layout(self.net), plan.schedule(settings)
        self.rows = Rows(*plan.rows(), plan.fitting, plan.batches)
        parts = min(1 << max(plan.batch_size // _PART_ROWS, 1).bit_length() - 1, _MOST_PARTS)
        weights = plan.initial_weights(settings, self.net)
        self.desks = [self._desk(weights) for _ in range(min(threads or usable_threads(), parts))]
        self.size, self.step = len(weights), 0
        self._gradients = _zeros(2, parts, self.desks[0].state.shape[1])
        self._progress = np.zeros(len(self.desks) * APART, dtype=np.int64)
        self._helpers = ThreadPoolExecutor(len(self.desks))
        self._abandoned = Event()

    def _desk(self, weights: Singles) -> Desk:
        state = _zeros(5, -(-len(weights) // WIDTH) * WIDTH)
        state[:2, : len(weights)] = weights
        state[2:] = np.array(first_slots(self.net.optimizer))[:, None]
        inputs, outputs, _, lines, sums = self.layout.layers.T
        # Inputs are read four at a time, so the last ones may be followed by three more lines.
        tile = _zeros(lines[-1] + inputs[-1] + 5, TILE)
        tile[lines + inputs] = 1
        sizes = sums[-1] + outputs[-1] * (inputs[-1] // 4 + 1) * WIDTH
        table = _zeros(self.net.dimensions * self.net.levels + WIDTH)
        return Desk(state, table, tile.ravel(), _zeros(sizes))

    @property
    def average(self) -> Singles:
        """The running average of the weights, which is what the network keeps."""
        return self.desks[0].state[AVERAGE, : self.size]

    def run(self, order: Ints) -> float:
        """Train on the batches in `order`, and return the loss on the stopping rows."""
        others = [self._helpers.submit(self._work, n, order) for n in range(1, len(self.desks))]
        self._work(0, order)
        for other in others:
            other.result()
        self.step += len(order)
        plan, rows = self.plan, self.rows
        if not plan.stops:
            return 0.0
        stopping = slice(plan.fitting, plan.total)
        outputs = np.empty(plan.total - plan.fitting, dtype=np.float32)
        kernel.predict(self.layout, rows, self.desks[0], outputs)
        with np.errstate(all="ignore"):
            losses = self.net.family.loss(rows.y[stopping], outputs + rows.offset[stopping])
            return float(np.sum(rows.weight[stopping] * losses, dtype=float))

    def _work(self, thread: int, order: Ints) -> None:
        own, done = (self.layout, self.rows, self.desks[thread], self.schedule), 0
        try:
            while not self._abandoned.is_set():
                shared = self._gradients, self._progress, thread
                done += kernel.train(*own, order[done:], self.step + done, *shared)
                if done == len(order):
                    return
                # Another thread is slow, perhaps because it waits for this one's core.
                time.sleep(1e-5)
        except BaseException:
            self._abandoned.set()
            raise

    def train(self, lengths: Sequence[int]) -> list[Network]:
        """The network after each number of epochs or, if it stops early, its best until then."""
        plan, epoch = self.plan, 0
        record = Record(lengths, int(self.settings["patience"]) if plan.stops else None)
        record.note(0, self.average, self.run(np.arange(0)) if plan.stops else 0.0)
        while not record.over:
            epoch, loss = epoch + 1, self.run(plan.rng.permutation(plan.batches))
            record.note(epoch, self.average, loss)
        return [plan.network(self.settings, self.net, *kept) for kept in record.kept()]


def _zeros(*shape: int) -> Singles:
    """An array that starts where a line of the cache does, so that no register straddles two."""
    roomy = np.zeros(prod(shape) + 16, dtype=np.float32)
    start = -roomy.ctypes.data % 64 // 4
    return roomy[start : start + prod(shape)].reshape(shape)


def _layout(net: Architecture) -> Layout:
    layers, line, sums = [], 0, 0
    for (outputs, inputs), span in zip(net.shapes[1::2], net.spans[1::2], strict=True):
        layers.append((inputs, outputs, span.start, line, sums))
        line, sums = line + inputs + 1, sums + outputs * (inputs // 4 + 1) * WIDTH
    return Layout(
        np.array(layers, dtype=np.int64),
        net.dimensions,
        net.levels,
        *net.binned,
        kernel.ACTIVATIONS.index(net.activation),
        list(RULES).index(net.optimizer),
        KINDS.index(type(net.family)),
        float(net.family.parameter),
    )
