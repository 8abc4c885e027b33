"""Training one network."""

import os
from collections.abc import Sequence
from math import ceil

import numpy as np
import tensorflow as tf
from loky import cpu_count

from rsmtune.data.columns import Ints
from rsmtune.models.cann.network import Network
from rsmtune.models.cann.optimizers import initial_slots
from rsmtune.models.cann.plan import Record, TrainingPlan, widened
from rsmtune.models.cann.program import Schedule, State, epoch_program, padded, upload
from rsmtune.models.protocol import Settings, Training

# Below this many rows, a fit that stops early takes less time than compiling its program.
_SHORT_FIT_ROWS = 200_000


class Trainer:
    """A network in training. `settings` are completed, with `hidden` and a numeric rate."""

    def __init__(self, training: Training, settings: Settings, seed: int) -> None:
        plan = self.plan = TrainingPlan(training, settings, seed)
        self.settings, self.net = (
            settings,
            plan.architecture(settings, *_tiling(plan.batch_size)),
        )
        if plan.stops and len(training.x) < _SHORT_FIT_ROWS:
            self.net = widened(self.net)
        self.rows = upload(plan, self.net)
        steering = (tf.constant(value, tf.float32) for value in plan.steering(settings))
        self.schedule = Schedule(tf.constant(plan.batches), *steering)
        flat = tf.constant(plan.initial_weights(settings, self.net))
        self.state = State(flat, flat, initial_slots(self.net.optimizer, len(flat)), tf.zeros([]))

    def run(self, order: Ints) -> float:
        """Train on the batches in `order`, and return the loss on the stopping rows."""
        schedule = self.schedule if len(order) else self.schedule._replace(batches=tf.constant(0))
        program = epoch_program(self.net, stops=self.plan.stops)
        self.state, loss = program(self.state, self.rows, padded(order), schedule)
        return float(loss)

    def train(self, lengths: Sequence[int]) -> list[Network]:
        """The network after each number of epochs or, if it stops early, its best until then."""
        plan, epoch = self.plan, 0
        record = Record(lengths, int(self.settings["patience"]) if plan.stops else None)
        record.note(0, self.state.average.numpy(), self.run(np.arange(0)) if plan.stops else 0)
        while not record.over:
            epoch, loss = epoch + 1, self.run(plan.rng.permutation(plan.batches))
            record.note(epoch, self.state.average.numpy(), loss)
        return [plan.network(self.settings, self.net, *kept) for kept in record.kept()]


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
