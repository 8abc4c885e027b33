"""Many networks in one batched XLA program, for a GPU that one of them would leave idle.

All see the same batches. Each sits in a network of the greatest width and depth: units beyond
its widths stay zero, and layers beyond its depth pass their input on.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from rsmtune.models.cann.architecture import Architecture
from rsmtune.models.cann.network import Network
from rsmtune.models.cann.optimizers import RULES, Schedule, Slots, State, Tensor, first_slots
from rsmtune.models.cann.plan import Record, TrainingPlan
from rsmtune.models.protocol import Settings
from rsmtune.models.training import Training

#: A network's completed settings, and the numbers of epochs after which it is wanted.
Request = tuple[Settings, Sequence[int]]
_ONE_HOT_LEVELS = 1024  # up to here a product is faster than scattering gradients


class Rows(NamedTuple):
    """The rows on the device: first those to fit, then those that stop the fit, then padding."""

    numbers: Tensor
    codes: Tensor
    y: Tensor
    weight: Tensor
    offset: Tensor
    fitting: Tensor
    total: Tensor

    @classmethod
    def upload(cls, plan: TrainingPlan) -> "Rows":
        """Put a plan's rows on the device."""
        # Rounding the length up lets folds of nearly equal size share a compiled program.
        needed = plan.total + plan.batch_size
        grain = max(1024, 1 << max(needed.bit_length() - 4, 0))
        places = np.arange(ceil(needed / grain) * grain) % plan.total
        arrays = [array[..., places] for array in plan.rows()]
        return cls._make(map(tf.constant, (*arrays, plan.fitting, plan.total)))

    def batch(self, k: Tensor, batches: Tensor) -> tuple[Tensor, Tensor]:
        """Where a batch starts and stops. Sizes differ by at most one, so none is tiny."""
        k, n, b = (tf.cast(value, tf.int64) for value in (k, self.fitting, batches))
        return tf.cast(k * n // b, tf.int32), tf.cast((k + 1) * n // b, tf.int32)


def _window(array: Tensor, start: Tensor, size: int) -> Tensor:
    # `array[..., start:start + size]` would compile again for every value of `start`.
    shape = [*array.shape[:-1], size]
    starts = [0] * (len(shape) - 1) + [start]
    return tf.ensure_shape(xla.dynamic_slice(array, starts, shape), shape)


def _losses(
    net: Architecture,
    flat: Tensor,
    depths: Tensor,
    rows: Rows,
    start: Tensor,
    stop: Tensor,
    size: int,
) -> Tensor:
    """Each network's summed loss over `size` rows from `start`, but for those from `stop` on."""
    count = flat.shape[0]
    numbers, codes, y, weight, offset = (_window(array, start, size) for array in rows[:5])
    table, *layers = (
        tf.reshape(flat[:, span], [count, *shape])
        for span, shape in zip(net.spans, net.shapes, strict=True)
    )
    parts = [tf.broadcast_to(numbers, [count, *numbers.shape])]
    if net.lookups:
        table, codes = (
            net.mix_bins(tf.reshape(table, [-1, net.levels]), tf),
            tf.reshape(codes, [-1]),
        )
        if net.levels <= _ONE_HOT_LEVELS:
            vectors = table @ tf.one_hot(codes, net.levels, axis=0)
        else:
            vectors = tf.gather(table, codes, axis=1)
        parts.append(tf.reshape(vectors, [count, -1, size]))
    units, activate = tf.concat(parts, 1), tf.tanh if net.activation == "tanh" else tf.nn.relu
    for depth, (kernel, bias) in enumerate(zip(layers[:-2:2], layers[1:-2:2], strict=True)):
        deeper = activate(kernel @ units + bias)
        units = tf.where(depths[:, None, None] > depth, deeper, units) if depth else deeper
    eta = (layers[-2] @ units + layers[-1])[:, 0] + offset
    weight *= tf.cast(tf.range(size) < stop - start, tf.float32)
    return tf.reduce_sum(weight * net.family.loss(y, eta, tf.math), axis=1)


@lru_cache(maxsize=16)
def population_program(
    net: Architecture, optimizers: tuple[str, ...], batch_size: int, *, stops: bool
) -> Callable[..., tuple[State, Tensor]]:
    """One epoch as a compiled function, which gives the new state and the stopping losses.

    The state has a row for each network. It visits the first `batches` of those in `order`.
    """

    def epoch(
        state: State, rows: Rows, order: Tensor, batches: Tensor, schedule: Schedule, depths: Tensor
    ) -> tuple[State, Tensor]:
        def update(i: Tensor, state: State) -> tuple[Tensor, State]:
            start, stop = rows.batch(tf.gather(order, i), batches)
            with tf.GradientTape() as tape:
                tape.watch(state.weights)
                total = tf.reduce_sum(
                    _losses(net, state.weights, depths, rows, start, stop, batch_size)
                )
            gradient = tape.gradient(total, state.weights) / tf.cast(stop - start, tf.float32)
            move, (first, second, product) = tf.zeros_like(gradient), state.slots
            for name in dict.fromkeys(optimizers):
                own, slots = RULES[name](gradient, state.slots, state.step + 1, tf)
                uses = tf.constant([[each == name] for each in optimizers])
                move, first, second = (
                    tf.where(uses, new, old)
                    for new, old in ((own, move), (slots.first, first), (slots.second, second))
                )
                product = slots.product if name == "nadam" else product
            return i + 1, schedule.advance(state, move, Slots(first, second, product), tf)

        state = tf.while_loop(lambda i, _: i < batches, update, (0, state))[1]
        zeros = tf.zeros(len(optimizers), tf.float64)
        if not stops:
            return state, zeros

        def add(at: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
            losses = _losses(net, state.average, depths, rows, at, rows.total, batch_size)
            return at + batch_size, sums + tf.cast(losses, tf.float64)

        return state, tf.while_loop(lambda at, _: at < rows.total, add, (rows.fitting, zeros))[1]

    compiled: Callable[..., tuple[State, Tensor]] = tf.function(
        epoch, jit_compile=True, autograph=False
    )
    return compiled


def train_population(
    training: Training, requests: Sequence[Request], seed: int
) -> list[list[Network]]:
    """Each network's networks, as its own fit would give them. Too many for memory are halved."""
    # TF32 rounds products to ten bits on recent GPUs. These matrices are too small to gain from
    # it, and without it a network trains as it does on the CPU.
    used_tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        return _train(training, requests, seed)
    except tf.errors.ResourceExhaustedError:
        if len(requests) == 1:
            raise
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(used_tf32)
    halves = requests[: len(requests) // 2], requests[len(requests) // 2 :]
    return [each for half in halves for each in train_population(training, half, seed)]


def _train(training: Training, requests: Sequence[Request], seed: int) -> list[list[Network]]:
    chosen = [settings for settings, _ in requests]
    plan = TrainingPlan(training, chosen[0], seed)
    depths, optimizers = [len(s["hidden"]) for s in chosen], tuple(s["optimizer"] for s in chosen)
    net = replace(
        plan.architecture(chosen[0]),
        hidden=(max(max(s["hidden"]) for s in chosen),) * max(depths),
        dimensions=max(int(s["embedding"]) for s in chosen),
    )
    rows = Rows.upload(plan)
    program = population_program(net, optimizers, plan.batch_size, stops=plan.stops)
    flat = tf.constant(np.stack([plan.initial_weights(s, net) for s in chosen]))
    second = tf.ones_like(flat) * [[first_slots(name).second] for name in optimizers]
    state = State(flat, flat, Slots(tf.zeros_like(flat), second, tf.constant(1.0)), tf.zeros([]))
    steering = np.array([plan.schedule(s) for s in chosen], dtype=np.float32).T[:, :, None]
    schedule = Schedule(*map(tf.constant, steering))
    records = [Record(n, int(s["patience"]) if plan.stops else None) for s, n in requests]
    epoch = 0
    while not all(record.over for record in records):
        # Epoch 0 only measures the start.
        order = plan.rng.permutation(plan.batches) if epoch else np.zeros(plan.batches)
        visits = tf.constant(order.astype(np.int32)), tf.constant(plan.batches if epoch else 0)
        state, losses = program(state, rows, *visits, schedule, tf.constant(depths))
        for record, weights, loss in zip(
            records, state.average.numpy(), losses.numpy(), strict=True
        ):
            record.note(epoch, weights, loss)
        epoch += 1

    return [
        [plan.network(settings, net, *kept) for kept in record.kept()]
        for settings, record in zip(chosen, records, strict=True)
    ]
