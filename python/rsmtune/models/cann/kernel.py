"""Whole epochs of one network on the CPU, as one compiled function for every architecture.

A batch is worked through in tiles of rows that fit the processor's first cache. A tile holds a line
for each input and unit, and each lane of a vector serves one row. Going backward, a line's values
are replaced by the loss's slopes in them. Gradients are summed lane by lane, and over the lanes
only once for each part of a batch.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numba
import numpy as np

from rsmtune.data.columns import Ints
from rsmtune.models import families
from rsmtune.models.cann import lanes, optimizers
from rsmtune.models.cann.inputs import Codes, Singles
from rsmtune.models.cann.lanes import (
    LANES,
    WIDTH,
    Symbol,
    load,
    load_apart,
    observe,
    prefetch,
    publish,
    register_sums,
    store,
    traced,
)
from rsmtune.models.cann.optimizers import RULES, Schedule, Slots, State
from rsmtune.models.cann.plan import PADDING

TILE = PADDING
#: The numbers between two threads' counts of progress, which then share no line of the cache.
APART = 16
#: The lines of a network's state.
WEIGHTS, AVERAGE, FIRST, SECOND, PRODUCT = range(5)
#: The activations. What follows a product is one of them, its slope, or nothing.
ACTIVATIONS = ("tanh", "relu")
_SLOPE_OF, _NOTHING = len(ACTIVATIONS), 2 * len(ACTIVATIONS)
# A thread that has looked this often for the others lets Python put it to sleep.
_MOST_LOOKS = 100_000


class Layout(NamedTuple):
    """A network's shape, as `Architecture` has it, and where its layers lie.

    `layers` has a row for each, with its numbers of inputs and outputs; where its kernel starts
    among the weights, with the biases after it; its inputs' first line in a tile, with a line of
    ones and then its outputs after them; and where its sums of gradients start.
    """

    layers: Ints
    dimensions: int
    levels: int
    binned: int
    bins: int
    activation: int
    optimizer: int
    family: int
    family_parameter: float


class Rows(NamedTuple):
    """The rows in training order, a line an input, followed by at least a tile of padding."""

    numbers: Singles
    codes: Codes
    y: Singles
    weight: Singles
    offset: Singles
    fitting: int
    batches: int


class Desk(NamedTuple):
    """What one thread works on. Each thread keeps its own, identical copy of the `state`."""

    state: Singles
    table: Singles  # the embeddings, with the bins' steps summed
    tile: Singles
    sums: Singles


def _tanh(x: Symbol) -> Symbol:
    """The best rational function of these degrees, which is within 2e-6 of the true tanh."""
    x = x.maximum(-7).minimum(7)
    square = x * x
    above = square.polynomial([1, 0.123217042, 0.00229267385, 3.99373702e-06])
    return x * above / square.polynomial([1, 0.456543664, 0.0211498753, 0.000143936597])


def _slope_in(kind: type[families.Family]) -> Callable[..., Symbol]:
    def slope(parameter: Symbol, y: Symbol, eta: Symbol, weight: Symbol) -> Symbol:
        return weight * kind.with_parameter(parameter).slope(y, eta, Symbol)

    return slope


def _update_by(rule: optimizers.Rule) -> Callable[..., list[Symbol]]:
    def update(gradient: Symbol, *known: Symbol) -> list[Symbol]:
        weights, average, first, second, product, step, *steering = known
        state = State(weights, average, Slots(first, second, product), step)
        move, slots = rule(gradient, state.slots, step + 1, Symbol)
        state = Schedule(*steering).advance(state, move, slots, Symbol)
        # Some processors are very slow on numbers just above zero.
        return [abs(each).if_below(1e-30, 0, each) for each in (*state[:2], *slots)]

    return update


_spread = traced(lambda number: number)
_add = traced(lambda first, second: first + second)
_multiply = traced(lambda first, second: first * second)
_multiply_add = traced(lambda first, second, total: first * second + total)
_finished = traced(
    lambda total, _: _tanh(total),
    lambda total, _: total.maximum(0),
    lambda slope, units: slope * (1 - units * units),
    lambda slope, units: (-units).if_below(0, slope, 0),
    lambda total, _: total,
)
_weighted_slope = traced(*map(_slope_in, families.KINDS))
_updated = traced(*map(_update_by, RULES.values()), results=5)

# Nothing here allocates, and counting references to arrays would slow the threads down.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy"}
_INNER = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _inner(function: Callable[..., Any]) -> Any:
    return numba.njit(function, **_INNER)


@_inner
def _product(
    tile: Singles,
    weights: Singles,
    kernel: tuple[int, int, int, int],
    source: tuple[int, int],
    target: tuple[int, int],
    rows: int,
    finish: int,
) -> None:
    """Multiply the `source` lines by a kernel, into the `target` lines, three of those at a time.

    Lines are given by the first and their number. `kernel` has the place of the first weight, the
    steps to the next target's and to the next source's, and the biases' place, or 0 for none.
    """
    first, by_target, by_source, biases = kernel
    for line in range(0, target[1], 3):
        left = target[1] - line
        second, third = min(1, left - 1), min(2, left - 1)
        for row in range(0, rows, WIDTH):
            a = b = c = _spread(0.0)
            if biases:
                a = _spread(weights[np.uintp(biases + line)])
                b = _spread(weights[np.uintp(biases + line + second)])
                c = _spread(weights[np.uintp(biases + line + third)])
            at, place = source[0] * TILE + row, first + line * by_target
            if left == 1:
                for _ in range(source[1]):
                    a = _multiply_add(weights[np.uintp(place)], load(tile, at), a)
                    at, place = at + TILE, place + by_source
            else:
                for _ in range(source[1]):
                    values = load(tile, at)
                    a = _multiply_add(weights[np.uintp(place)], values, a)
                    b = _multiply_add(weights[np.uintp(place + by_target)], values, b)
                    c = _multiply_add(weights[np.uintp(place + third * by_target)], values, c)
                    at, place = at + TILE, place + by_source
            at = (target[0] + line) * TILE + row
            store(tile, at, _finished(finish, a, load(tile, at)))
            if left > 1:
                store(tile, at + TILE, _finished(finish, b, load(tile, at + TILE)))
            if left > 2:
                store(tile, at + 2 * TILE, _finished(finish, c, load(tile, at + 2 * TILE)))


@_inner
def _add_gradients(tile: Singles, sums: Singles, layer: Ints, rows: int) -> None:
    """Add each output's slope times each input to a layer's sums: three outputs by four inputs."""
    inputs, outputs, source, first = layer[0], layer[1], layer[3], layer[4]
    groups = inputs // 4 + 1  # The line of ones, which gives the biases' gradients, counts too.
    for line in range(0, outputs, 3):
        left, slopes = outputs - line, (source + inputs + 1 + line) * TILE
        third = min(2, left - 1)
        for group in range(groups):
            at, step = first + (line * groups + group) * WIDTH, groups * WIDTH
            values, a = (source + 4 * group) * TILE, load(sums, at)
            if left == 1:
                for row in range(0, rows, LANES):
                    four = load_apart(tile, values + row, TILE)
                    a = _multiply_add(load_apart(tile, slopes + row, 0), four, a)
            else:
                b, c = load(sums, at + step), load(sums, at + third * step)
                for row in range(0, rows, LANES):
                    four = load_apart(tile, values + row, TILE)
                    a = _multiply_add(load_apart(tile, slopes + row, 0), four, a)
                    b = _multiply_add(load_apart(tile, slopes + TILE + row, 0), four, b)
                    c = _multiply_add(load_apart(tile, slopes + third * TILE + row, 0), four, c)
                store(sums, at + step, b)
                store(sums, at + third * step, c)
            store(sums, at, a)


@_inner
def _mix_bins(net: Layout, table: Singles, direction: int) -> None:
    """`Architecture.mix_bins` in place: in direction 1 for the steps, in -1 for their gradients."""
    scale = np.float32(2 / np.sqrt(max(net.bins, 1)))
    for dimension in range(net.dimensions):
        for column in range(net.binned):
            start = (dimension + 1) * net.levels - (column + 1) * net.bins
            total, at = np.float32(0), start if direction > 0 else start + net.bins - 1
            for _ in range(net.bins):
                total += table[np.uintp(at)]
                table[np.uintp(at)] = total
                at += direction
            for at in range(start, start + net.bins):
                table[np.uintp(at)] = (table[np.uintp(at)] - np.float32(0.5) * total) * scale


@_inner
def _take_table(net: Layout, desk: Desk, weights: Singles) -> None:
    for at in range(0, net.dimensions * net.levels, WIDTH):
        store(desk.table, at, load(weights, at))
    _mix_bins(net, desk.table, 1)


@_inner
def _pair(
    net: Layout, data: Rows, desk: Desk, table: Singles, column: int, dimension: int
) -> tuple[Singles, Singles, Singles, Singles]:
    """An embedded column's lines in two dimensions, and a table's. An odd last one comes twice."""
    other = min(dimension + 1, net.dimensions - 1)
    first, step = (len(data.numbers) + column) * TILE, len(data.codes) * TILE
    return (
        desk.tile[first + dimension * step :],
        desk.tile[first + other * step :],
        table[dimension * net.levels :],
        table[other * net.levels :],
    )


@_inner
def _fetch_ahead(data: Rows, start: int) -> None:
    """Have the next tile's rows brought into the cache while this one is worked on."""
    length = len(data.y)
    for at in range(start, start + TILE, 16):
        for line in range(len(data.numbers)):
            prefetch(data.numbers, line * length + at)
        for line in range(len(data.codes)):
            prefetch(data.codes, line * length + at)
        prefetch(data.y, at)
        prefetch(data.weight, at)
        prefetch(data.offset, at)


@_inner
def _forward(net: Layout, data: Rows, desk: Desk, weights: Singles, start: int, rows: int) -> int:
    """Fill a tile with some rows' inputs and units. Returns the place of the output's line."""
    tile, table = desk.tile, desk.table
    (numbers, length), lookups = data.numbers.shape, len(data.codes)
    for number in range(numbers):
        for row in range(0, rows, WIDTH):
            store(tile, number * TILE + row, load(data.numbers, number * length + start + row))
    for column in range(lookups):
        codes = data.codes[column, start : start + rows]
        for dimension in range(0, net.dimensions, 2):
            line, other_line, values, other_values = _pair(
                net, data, desk, table, column, dimension
            )
            for row in range(rows):
                code = np.uintp(codes[row])
                line[row], other_line[row] = values[code], other_values[code]
    _fetch_ahead(data, start + TILE)
    target = 0
    for depth in range(len(net.layers)):
        inputs, outputs, kernel, source, _ = net.layers[depth]
        finish = net.activation if depth + 1 < len(net.layers) else _NOTHING
        steps, target = (kernel, inputs, 1, kernel + inputs * outputs), source + inputs + 1
        _product(tile, weights, steps, (source, inputs), (target, outputs), rows, finish)
    return target * TILE


@_inner
def _learn_from(
    net: Layout, data: Rows, desk: Desk, gradient: Singles, start: int, count: int
) -> None:
    """Add a tile's gradients: the embeddings' to `gradient`, and the layers' to their sums."""
    tile, weights, rows = desk.tile, desk.state[WEIGHTS], -(-count // WIDTH) * WIDTH
    output = _forward(net, data, desk, weights, start, rows)
    for row in range(0, rows, WIDTH):
        eta = _add(load(tile, output + row), load(data.offset, start + row))
        y, weight = load(data.y, start + row), load(data.weight, start + row)
        store(tile, output + row, _weighted_slope(net.family, net.family_parameter, y, eta, weight))
    for row in range(count, rows):
        tile[output + row] = 0
    numbers, lookups = len(data.numbers), len(data.codes)
    for depth in range(len(net.layers) - 1, -1, -1):
        inputs, outputs, kernel, source, _ = net.layers[depth]
        _add_gradients(tile, desk.sums, net.layers[depth], rows)
        # Of the network's inputs, only the embeddings have anything to learn.
        skipped, finish = (0, _SLOPE_OF + net.activation) if depth else (numbers, _NOTHING)
        slopes, earlier = (source + inputs + 1, outputs), (source + skipped, inputs - skipped)
        _product(tile, weights, (kernel + skipped, 1, inputs, 0), slopes, earlier, rows, finish)
    for column in range(lookups):
        codes = data.codes[column, start : start + count]
        for dimension in range(0, net.dimensions, 2):
            slopes, other_slopes, totals, other_totals = _pair(
                net, data, desk, gradient, column, dimension
            )
            if dimension + 1 < net.dimensions:
                for row in range(count):
                    code = np.uintp(codes[row])
                    totals[code] += slopes[row]
                    other_totals[code] += other_slopes[row]
            else:
                for row in range(count):
                    totals[np.uintp(codes[row])] += slopes[row]


@_inner
def _part_gradient(
    net: Layout, data: Rows, desk: Desk, gradient: Singles, start: int, stop: int
) -> None:
    """The gradient of the loss's sum over some rows."""
    for at in range(0, net.dimensions * net.levels, WIDTH):
        store(gradient, at, _spread(0.0))
    for first in range(start, stop, TILE):
        _learn_from(net, data, desk, gradient, first, min(TILE, stop - first))
    _mix_bins(net, gradient, -1)
    for depth in range(len(net.layers)):
        inputs, outputs, kernel, _, at = net.layers[depth]
        for line in range(outputs):
            for group in range(0, inputs + 1, 4):
                totals = register_sums(load(desk.sums, at))
                store(desk.sums, at, _spread(0.0))
                at += WIDTH
                for place in range(min(4, inputs - group)):
                    gradient[np.uintp(kernel + line * inputs + group + place)] = totals[place]
            gradient[kernel + outputs * inputs + line] = totals[inputs % 4]


@_inner
def _update(
    net: Layout, state: Singles, parts: Singles, rows: int, step: int, schedule: Schedule
) -> None:
    size = state.shape[1]
    for at in range(0, size, WIDTH):
        total = load(parts, at)
        for part in range(1, len(parts)):
            total = _add(total, load(parts, part * size + at))
        lines = _updated(
            net.optimizer,
            _multiply(total, 1 / rows),
            load(state, WEIGHTS * size + at),
            load(state, AVERAGE * size + at),
            load(state, FIRST * size + at),
            load(state, SECOND * size + at),
            load(state, PRODUCT * size + at),
            step,
            schedule.rate,
            schedule.decay,
            schedule.memory,
        )
        for line in range(5):
            store(state, line * size + at, lines[line])


@_inner
def _all_have_reached(progress: Ints, step: int) -> bool:
    looks = 0
    for at in range(0, len(progress), APART):
        while observe(progress, at) < step:
            looks += 1
            if looks > _MOST_LOOKS:
                return False
    return True


def _compiled(sources: str) -> tuple[Any, Any]:
    """`train` and `predict`. numba's cache knows them by this file and by what they enclose."""

    def train(
        net: Layout,
        data: Rows,
        desk: Desk,
        schedule: Schedule,
        order: Ints,
        step: int,
        gradients: Singles,
        progress: Ints,
        thread: int,
    ) -> int:
        """One thread's share of the batches in `order`, after `step` earlier ones.

        Returns how many it finished, which is fewer if it has waited long for another thread.
        A batch has a fixed number of parts, whose `gradients` are added in a fixed order, so the
        result does not depend on which thread took which.
        """
        sources  # noqa: B018
        parts, threads = gradients.shape[1], len(progress) // APART
        for done in range(len(order)):
            start = order[done] * data.fitting // data.batches
            stop = (order[done] + 1) * data.fitting // data.batches
            # A thread may be one batch ahead of another, so the batches take turns at two places.
            shared, tiles = gradients[(step + done) % 2], -(-(stop - start) // TILE)
            if progress[thread * APART] == step + done:
                _take_table(net, desk, desk.state[WEIGHTS])
                for part in range(thread, parts, threads):
                    first = start + part * tiles // parts * TILE
                    last = min(start + (part + 1) * tiles // parts * TILE, stop)
                    _part_gradient(net, data, desk, shared[part], first, last)
                publish(progress, thread * APART, step + done + 1)
            if not _all_have_reached(progress, step + done + 1):
                return done
            _update(net, desk.state, shared, stop - start, step + done, schedule)
        return len(order)

    def predict(net: Layout, data: Rows, desk: Desk, outputs: Singles) -> None:
        """The averaged network's `outputs` for the rows after the fitting ones."""
        sources  # noqa: B018
        _take_table(net, desk, desk.state[AVERAGE])
        for first in range(0, len(outputs), TILE):
            at = _forward(net, data, desk, desk.state[AVERAGE], data.fitting + first, TILE)
            for row in range(min(TILE, len(outputs) - first)):
                outputs[first + row] = desk.tile[at + row]

    compiled = numba.njit(train, **_OPTIONS), numba.njit(predict, **_OPTIONS)
    for function in compiled:
        # Where no folder can be written, each process compiles for itself.
        with suppress(RuntimeError):
            function.enable_caching()
    return compiled


_TRACED_SOURCES = "".join(map(inspect.getsource, (families, lanes, optimizers)))
train, predict = _compiled(hashlib.sha256(_TRACED_SOURCES.encode()).hexdigest())
