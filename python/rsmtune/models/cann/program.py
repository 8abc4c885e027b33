"""One whole epoch as one XLA program.

Rows stay on the device, laid out as inputs by rows. A batch is a range of rows, worked through
in tiles that fit the cache, with a hand-written backward pass. Batch size, row count, rate and
decay are values, not shapes, so fits of one architecture share a compiled program.
"""

from collections.abc import Callable
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from rsmtune.data.columns import Ints
from rsmtune.models.cann.architecture import Architecture
from rsmtune.models.cann.optimizers import RULES, Slots, Tensor
from rsmtune.models.cann.plan import TrainingPlan


class Rows(NamedTuple):
    """The rows on the device: first those to fit, then those that stop the fit, then padding."""

    numbers: Tensor
    codes: Tensor
    y: Tensor
    weight: Tensor
    offset: Tensor
    fitting: Tensor
    total: Tensor

    def batch(self, k: Tensor, batches: Tensor) -> tuple[Tensor, Tensor]:
        """Where a batch starts and stops. Sizes differ by at most one, so none is tiny."""
        k, n, b = (tf.cast(value, tf.int64) for value in (k, self.fitting, batches))
        return tf.cast(k * n // b, tf.int32), tf.cast((k + 1) * n // b, tf.int32)


def upload(plan: TrainingPlan, net: Architecture) -> Rows:
    """Put a plan's rows on the device."""
    # Rounding the length up lets folds of nearly equal size share a compiled program.
    total = len(plan.order)
    needed = total + net.tile * max(net.lanes, 1)
    grain = max(1024, 1 << (needed.bit_length() - 4))
    arrays = plan.rows(ceil(needed / grain) * grain)
    return Rows._make(map(tf.constant, (*arrays, plan.fitting, total)))


def padded(order: Ints) -> Tensor:
    """An order of batches at a length that many fits share."""
    size = max(4096, 1 << (len(order) - 1).bit_length())
    return tf.constant(np.pad(order.astype(np.int32), (0, size - len(order))))


class State(NamedTuple):
    """What an epoch changes."""

    weights: Tensor
    average: Tensor
    slots: Slots
    step: Tensor


class Schedule(NamedTuple):
    """The values that steer an epoch."""

    batches: Tensor
    rate: Tensor
    decay: Tensor
    memory: Tensor  # the share of the running average of the weights that a step keeps

    def advance(self, state: State, move: Tensor, slots: Slots) -> State:
        """The state after an optimizer's move."""
        step = state.step + 1
        weights = state.weights - self.rate * (move + self.decay * state.weights)
        memory = tf.minimum(self.memory, 1 - 1 / step)
        return State(weights, weights + memory * (state.average - weights), slots, step)


def window(array: Tensor, start: Tensor, size: int) -> Tensor:
    # `array[..., start:start + size]` would compile again for every value of `start`.
    shape = [*array.shape[:-1], size]
    starts = [0] * (len(shape) - 1) + [start]
    return tf.ensure_shape(xla.dynamic_slice(array, starts, shape), shape)


class _Tile:
    """The forward pass over one tile of rows; rows from `stop` on have no weight."""

    def __init__(
        self, net: Architecture, weights: list[Tensor], rows: Rows, start: Tensor, stop: Tensor
    ) -> None:
        self.net, self.weights = net, weights
        numbers, self.codes, self.y, weight, offset = (
            window(array, start, net.tile) for array in rows[:5]
        )
        self.weight = weight * tf.cast(tf.range(net.tile) < stop - start, tf.float32)
        table, *layers = weights
        # The first layer is two products, which spares copying its inputs into one block.
        self.inputs, kernels = [], []
        if net.numbers:
            self.inputs.append(numbers)
            kernels.append(layers[0][:, : net.numbers])
        if net.lookups:
            self.inputs.append(tf.reshape(tf.gather(table, self.codes, axis=1), [-1, net.tile]))
            kernels.append(layers[0][:, net.numbers :])
        total = tf.add_n([k @ part for k, part in zip(kernels, self.inputs, strict=True)])
        total += layers[1]
        self.units = []
        for kernel, bias in zip(layers[2::2], layers[3::2], strict=True):
            self.units.append(tf.tanh(total) if net.activation == "tanh" else tf.nn.relu(total))
            total = kernel @ self.units[-1] + bias
        self.eta = tf.reshape(total, [-1]) + offset

    def loss(self) -> Tensor:
        return tf.reduce_sum(self.weight * self.net.family.loss(self.y, self.eta, tf.math))

    def gradients(self, transposed: list[Tensor]) -> list[Tensor]:
        net, ones = self.net, tf.ones([self.net.tile, 1])
        delta = (self.weight * net.family.slope(self.y, self.eta, tf.math))[None]
        gradients: list[Tensor] = []
        for units, back in zip(self.units[::-1], transposed[:0:-1], strict=True):
            gradients = [tf.matmul(delta, units, transpose_b=True), delta @ ones, *gradients]
            delta = back * delta if back.shape[1] == 1 else back @ delta
            delta *= 1 - units * units if net.activation == "tanh" else tf.sign(units)
        first = tf.concat([tf.matmul(delta, part, transpose_b=True) for part in self.inputs], 1)
        table = tf.zeros_like(self.weights[0])
        if net.lookups:
            vectors = tf.reshape(transposed[0][net.numbers :] @ delta, [net.dimensions, -1])
            codes = tf.reshape(self.codes, [-1])
            table = tf.stack(
                [tf.math.unsorted_segment_sum(v, codes, net.levels) for v in tf.unstack(vectors)]
            )
        return [table, first, delta @ ones, *gradients]


def sum_over_tiles(
    part: Callable[[Tensor], list[Tensor]],
    zeros: list[Tensor],
    start: Tensor,
    stop: Tensor,
    tile: int,
) -> list[Tensor]:
    def add(at: Tensor, sums: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        return at + tile, [old + new for old, new in zip(sums, part(at), strict=True)]

    return list(tf.while_loop(lambda at, _: at < stop, add, (start, zeros))[1])


def _batch_gradient(
    net: Architecture, flat: Tensor, rows: Rows, start: Tensor, stop: Tensor
) -> Any:
    """The gradient of half the mean deviance over the rows from `start` to `stop`."""
    weights = net.unpack(flat, tf)
    # The barrier keeps XLA from folding the transposes into slower matrix products.
    transposed = list(xla.optimization_barrier(*map(tf.transpose, weights[1::2])))

    def part(at: Tensor) -> list[Tensor]:
        return _Tile(net, weights, rows, at, stop).gradients(transposed)

    if net.lanes:
        parts = [part(start + lane * net.tile) for lane in range(net.lanes)]
        table, *layers = (tf.add_n(list(each)) for each in zip(*parts, strict=True))
    else:
        zeros = [tf.zeros_like(weight) for weight in weights]
        table, *layers = sum_over_tiles(part, zeros, start, stop, net.tile)
    pieces = [tf.reshape(each, [-1]) for each in (net.mix_bins(table, tf, backward=True), *layers)]
    return tf.concat(pieces, 0) / tf.cast(stop - start, tf.float32)


@lru_cache(maxsize=64)
def epoch_program(net: Architecture, *, stops: bool) -> Callable[..., tuple[State, Tensor]]:
    """The compiled function ``(state, rows, order, schedule) -> (state, stopping loss)``.

    `order` lists the batches to visit.
    """

    def epoch(state: State, rows: Rows, order: Tensor, schedule: Schedule) -> tuple[State, Tensor]:
        def update(i: Tensor, state: State) -> tuple[Tensor, State]:
            batch = rows.batch(tf.gather(order, i), schedule.batches)
            gradient = _batch_gradient(net, state.weights, rows, *batch)
            move, slots = RULES[net.optimizer](gradient, state.slots, state.step + 1)
            return i + 1, schedule.advance(state, move, slots)

        state = tf.while_loop(lambda i, _: i < schedule.batches, update, (0, state))[1]
        if not stops:
            return state, tf.constant(0.0)
        weights = net.unpack(state.average, tf)
        (loss,) = sum_over_tiles(
            lambda at: [tf.cast(_Tile(net, weights, rows, at, rows.total).loss(), tf.float64)],
            [tf.constant(0.0, tf.float64)],
            rows.fitting,
            rows.total,
            net.tile,
        )
        return state, loss

    compiled: Callable[..., tuple[State, Tensor]] = tf.function(
        epoch, jit_compile=True, autograph=False
    )
    return compiled
