"""What a fit's settings and seed decide before training: rows, batches, start and stopping."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from rsmtune.models.cann.architecture import Architecture
from rsmtune.models.cann.inputs import Codes, Inputs, Singles
from rsmtune.models.cann.network import Network
from rsmtune.models.families import Response
from rsmtune.models.protocol import Settings, Training


class TrainingPlan:
    """The rows and batches of a fit. They do not depend on the network's shape.

    A network may train inside a larger one. Units with zero weights in and out get no
    gradient, so they stay silent, and cutting them off afterwards changes nothing.
    """

    def __init__(self, training: Training, settings: Settings, seed: int) -> None:
        self.training, self.seed, self.rng = training, seed, np.random.default_rng(seed)
        self.stops = bool(settings["early_stopping"])
        everything = (np.arange(len(training.x)), np.arange(0))
        fitting, stopping = training.stopping_split(seed) if self.stops else everything
        self.order = np.concatenate([self.rng.permutation(fitting), stopping])
        self.fitting, self.batches = len(fitting), ceil(len(fitting) / settings["batch_size"])
        self.batch_size = ceil(self.fitting / self.batches)
        self.inputs = Inputs.learn(training, int(settings["bins"]))
        self._response, self.unit = _in_training_units(training)

    def architecture(self, settings: Settings, tile: int = 0, lanes: int = 0) -> Architecture:
        """The network that completed settings describe."""
        binned = [each.size for each in self.inputs.embedded if each.edges is not None]
        return Architecture(
            numbers=len(self.inputs.scaled),
            lookups=len(self.inputs.embedded),
            levels=int(self.inputs.starts[-1]),
            binned=(len(binned), max(binned, default=0)),
            dimensions=int(settings["embedding"]),
            hidden=tuple(settings["hidden"]),
            activation=settings["activation"],
            optimizer=settings["optimizer"],
            family=self.training.family,
            tile=tile,
            lanes=lanes,
        )

    def rows(self, length: int) -> tuple[Singles, Codes, Singles, Singles, Singles]:
        """Numbers, codes, target, weight and offset in training order, repeated to `length`."""
        order = np.resize(self.order, length)
        numbers, codes = self.inputs.apply(self.training.x, order)
        by_row = (self._response.y, self._response.weight, self._response.offset)
        y, weight, offset = (each.astype(np.float32)[order] for each in by_row)
        return numbers, codes, y, weight, offset

    def steering(self, settings: Settings) -> tuple[float, float, float]:
        """The rate, the decay and the memory of a `Schedule`."""
        steps = max(settings["averaging"] * self.batches, 1)
        return settings["learning_rate"], settings["weight_decay"], 1 - 1 / steps

    def initial_weights(self, settings: Settings, within: Architecture) -> Singles:
        """Glorot's kernels and a zero output layer, so that training starts at the base.

        With zero biases a tanh network is an odd function, while the product of two features
        is even: interactions would have no gradient, and the fit would stall at the GLM.
        """
        rng, reach = np.random.default_rng([self.seed, 1]), float(within.activation == "tanh")
        table, *layers = self.architecture(settings).shapes
        parts = [rng.uniform(-0.05, 0.05, table)]
        for kernel, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
            limit = np.sqrt(6 / sum(kernel))
            parts += [rng.uniform(-limit, limit, kernel), rng.uniform(-reach, reach, bias)]
        flat = np.zeros(within.spans[-1].stop, dtype=np.float32)
        for part, span, shape in zip(parts, within.spans, within.shapes, strict=False):
            flat[span].reshape(shape)[: part.shape[0], : part.shape[1]] = part
        return flat

    def network(
        self, settings: Settings, within: Architecture, flat: Singles, epochs: int
    ) -> Network:
        """The network of these settings, cut out of the weights that it trained in."""
        shapes = self.architecture(settings).shapes
        with np.errstate(all="ignore"):
            whole = within.unpack(flat, np)
        whole[len(shapes) - 2 :] = [weight * np.float32(self.unit) for weight in whole[-2:]]
        weights = [w[:m, :n].copy() for w, (m, n) in zip(whole, shapes, strict=True)]
        return Network(self.inputs, weights, within.activation, epochs)


def _in_training_units(training: Training) -> tuple[Response, float]:
    """The response in units that give gradients of order one, and the output's unit."""
    response, family = training.response, training.family
    start = 0.0 if training.start is None else training.start
    offset = response.offset + start + family.balance(response, start)
    if family.link.is_additive:
        unit = float((response.y - offset).std()) or 1.0
        return Response((response.y - offset) / unit, response.weight, np.zeros(len(offset))), unit
    if family.exposure_is_offset:
        return Response(response.y, response.weight, offset), 1.0
    mean = np.average(response.y, weights=response.weight)
    return Response(response.y / mean, response.weight, offset - np.log(mean)), 1.0


def widened(net: Architecture) -> Architecture:
    """One of a few roomy architectures that holds this one."""
    hidden = tuple(max(16, 1 << (width - 1).bit_length()) for width in net.hidden)
    return replace(net, hidden=hidden, dimensions=max(net.dimensions, 4))


@dataclass
class Record:
    """A network's weights after some numbers of epochs or, if it stops early, its best by then."""

    lengths: Sequence[int]
    patience: int | None  # None trains to the end
    over: bool = False
    _best: tuple[Singles, int] = field(init=False)
    _loss: float = np.inf
    _reached: dict[int, tuple[Singles, int]] = field(default_factory=dict)

    def note(self, epoch: int, weights: Singles, loss: float) -> None:
        """Take in the weights and the stopping loss after an epoch, from epoch 0 on."""
        if self.over:
            return
        if not epoch or self.patience is None or loss < self._loss:
            self._best, self._loss = (weights.copy(), epoch), loss
        if epoch in self.lengths:
            self._reached[epoch] = self._best
        stalled = self.patience is not None and epoch - self._best[1] >= self.patience
        self.over = stalled or epoch >= max(self.lengths) or not np.isfinite(weights[-1])

    def kept(self) -> list[tuple[Singles, int]]:
        """The weights and their epoch, for each length."""
        return [self._reached.get(length, self._best) for length in self.lengths]
