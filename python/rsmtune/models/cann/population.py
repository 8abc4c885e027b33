"""Many networks in one batched XLA program, for a GPU that one of them would leave idle.

All see the same batches. Each sits in a network of the greatest width and depth: units beyond
its widths stay zero, and layers beyond its depth pass their input on.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import tensorflow as tf

from rsmtune.models.cann.architecture import Architecture
from rsmtune.models.cann.network import Network
from rsmtune.models.cann.optimizers import RULES, Slots, Tensor, initial_slots
from rsmtune.models.cann.plan import Record, TrainingPlan
from rsmtune.models.cann.program import (
    Rows,
    Schedule,
    State,
    padded,
    sum_over_tiles,
    upload,
    window,
)
from rsmtune.models.protocol import Settings, Training

#: A network's completed settings, and the numbers of epochs after which it is wanted.
Request = tuple[Settings, Sequence[int]]
_ONE_HOT_LEVELS = 1024  # up to here a product is faster than scattering gradients


def _losses(
    net: Architecture, flat: Tensor, depths: Tensor, rows: Rows, start: Tensor, stop: Tensor
) -> Tensor:
    """Each network's summed loss over the tile at `start`; rows from `stop` on have no weight."""
    count = flat.shape[0]
    numbers, codes, y, weight, offset = (window(array, start, net.tile) for array in rows[:5])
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
        parts.append(tf.reshape(vectors, [count, -1, net.tile]))
    units, activate = tf.concat(parts, 1), tf.tanh if net.activation == "tanh" else tf.nn.relu
    for depth, (kernel, bias) in enumerate(zip(layers[:-2:2], layers[1:-2:2], strict=True)):
        deeper = activate(kernel @ units + bias)
        units = tf.where(depths[:, None, None] > depth, deeper, units) if depth else deeper
    eta = (layers[-2] @ units + layers[-1])[:, 0] + offset
    weight *= tf.cast(tf.range(net.tile) < stop - start, tf.float32)
    return tf.reduce_sum(weight * net.family.loss(y, eta, tf.math), axis=1)


@lru_cache(maxsize=16)
def population_program(
    net: Architecture, optimizers: tuple[str, ...], *, stops: bool
) -> Callable[..., tuple[State, Tensor]]:
    """As `epoch_program`, with a row for each network, and their depths as a last argument."""

    def epoch(
        state: State, rows: Rows, order: Tensor, schedule: Schedule, depths: Tensor
    ) -> tuple[State, Tensor]:
        def update(i: Tensor, state: State) -> tuple[Tensor, State]:
            start, stop = rows.batch(tf.gather(order, i), schedule.batches)
            with tf.GradientTape() as tape:
                tape.watch(state.weights)
                total = tf.reduce_sum(_losses(net, state.weights, depths, rows, start, stop))
            gradient = tape.gradient(total, state.weights) / tf.cast(stop - start, tf.float32)
            move, (first, second, product) = tf.zeros_like(gradient), state.slots
            for name in dict.fromkeys(optimizers):
                own, slots = RULES[name](gradient, state.slots, state.step + 1)
                uses = tf.constant([[each == name] for each in optimizers])
                move, first, second = (
                    tf.where(uses, new, old)
                    for new, old in ((own, move), (slots.first, first), (slots.second, second))
                )
                product = slots.product if name == "nadam" else product
            return i + 1, schedule.advance(state, move, Slots(first, second, product))

        state = tf.while_loop(lambda i, _: i < schedule.batches, update, (0, state))[1]
        zeros = tf.zeros(len(optimizers), tf.float64)
        if not stops:
            return state, zeros

        def part(at: Tensor) -> list[Tensor]:
            return [tf.cast(_losses(net, state.average, depths, rows, at, rows.total), tf.float64)]

        return state, sum_over_tiles(part, [zeros], rows.fitting, rows.total, net.tile)[0]

    compiled: Callable[..., tuple[State, Tensor]] = tf.function(
        epoch, jit_compile=True, autograph=False
    )
    return compiled


def train_population(
    training: Training, requests: Sequence[Request], seed: int
) -> list[list[Network]]:
    """Each network's networks, as its own fit would give them. Too many for memory are halved."""
    try:
        return _train(training, requests, seed)
    except tf.errors.ResourceExhaustedError:
        if len(requests) == 1:
            raise
    halves = requests[: len(requests) // 2], requests[len(requests) // 2 :]
    return [each for half in halves for each in train_population(training, half, seed)]


def _train(training: Training, requests: Sequence[Request], seed: int) -> list[list[Network]]:
    chosen = [settings for settings, _ in requests]
    plan = TrainingPlan(training, chosen[0], seed)
    depths, optimizers = [len(s["hidden"]) for s in chosen], tuple(s["optimizer"] for s in chosen)
    net = replace(
        plan.architecture(chosen[0], plan.batch_size),
        hidden=(max(max(s["hidden"]) for s in chosen),) * max(depths),
        dimensions=max(int(s["embedding"]) for s in chosen),
    )
    rows, program = upload(plan, net), population_program(net, optimizers, stops=plan.stops)
    flat = tf.constant(np.stack([plan.initial_weights(s, net) for s in chosen]))
    second = tf.stack([initial_slots(name, flat.shape[1]).second for name in optimizers])
    state = State(flat, flat, Slots(tf.zeros_like(flat), second, tf.constant(1.0)), tf.zeros([]))
    steering = np.array([plan.steering(s) for s in chosen], dtype=np.float32).T[:, :, None]
    records = [Record(n, int(s["patience"]) if plan.stops else None) for s, n in requests]
    epoch = 0
    while not all(record.over for record in records):
        order = plan.rng.permutation(plan.batches) if epoch else np.arange(0)
        schedule = Schedule(tf.constant(len(order)), *map(tf.constant, steering))
        state, losses = program(state, rows, padded(order), schedule, tf.constant(depths))
        for record, weights, loss in zip(
            records, state.average.numpy(), losses.numpy(), strict=True
        ):
            record.note(epoch, weights, loss)
        epoch += 1

    return [
        [plan.network(settings, net, *kept) for kept in record.kept()]
        for settings, record in zip(chosen, records, strict=True)
    ]
