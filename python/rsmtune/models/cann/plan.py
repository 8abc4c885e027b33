"""What a fit's settings and seed decide before training: rows, batches, start and stopping."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from rsmtune.data.columns import Ints
from rsmtune.models.cann.architecture import Architecture
from rsmtune.models.cann.inputs import Binnable, Codes, Inputs, Singles
from rsmtune.models.cann.network import Network
from rsmtune.models.cann.optimizers import Schedule
from rsmtune.models.families import Response
from rsmtune.models.protocol import Settings
from rsmtune.models.training import Training

#: Rows are followed by this many more, which a trainer may read but gives no weight.
PADDING = 128


@dataclass(frozen=True)
class _Shuffled:
    """The rows in the order of one seed: first those to fit, then those that stop the fit.

    The runs of a search share their seed, so each worker keeps the latest of these.
    """

    key: tuple[int, bool]
    order: Ints
    fitting: int
    rng: np.random.Generator
    arrays: tuple[Singles, Codes, Singles, Singles, Singles]
    unit: float

    @classmethod
    def of(cls, training: Training, inputs: Inputs, seed: int, *, stops: bool) -> "_Shuffled":
        if (known := training.derived.pop("shuffled", None)) is None or known.key != (seed, stops):
            del known
            rng, everything = (
                np.random.default_rng(seed),
                (np.arange(len(training.x)), np.arange(0)),
            )
            fitting, stopping = training.stopping_split(seed) if stops else everything
            order = np.concatenate([rng.permutation(fitting), stopping, np.zeros(PADDING, int)])
            response, unit = _in_training_units(training)
            by_row = (response.y, response.weight, response.offset)
            y, weight, offset = (each.astype(np.float32)[order] for each in by_row)
            arrays = (*inputs.apply(training.x, order), y, weight, offset)
            known = cls((seed, stops), order, len(fitting), rng, arrays, unit)
        training.derived["shuffled"] = known
        return known


class TrainingPlan:
    """The rows and batches of a fit. They do not depend on the network's shape.

    A network may train inside a larger one. Units with zero weights in and out get no
    gradient, so they stay silent, and cutting them off afterwards changes nothing.
    """

    def __init__(self, training: Training, settings: Settings, seed: int) -> None:
        self.training, self.seed, self.stops = training, seed, bool(settings["early_stopping"])
        derived, bins = training.derived, int(settings["bins"])
        inputs = derived["inputs"] = derived.get("inputs") or Inputs.learn(training)
        self._shuffled = shuffled = _Shuffled.of(training, inputs, seed, stops=self.stops)
        self.order, self.rng, self.unit = (
            shuffled.order[:-PADDING],
            deepcopy(shuffled.rng),
            shuffled.unit,
        )
        self.fitting, self.total = shuffled.fitting, len(self.order)
        self.batches = ceil(self.fitting / settings["batch_size"])
        self.batch_size = ceil(self.fitting / self.batches)
        if bins > 1 and "binnable" not in derived:
            derived["binnable"] = Binnable.all_of(training)
        pairs = ((each, each.embedded(bins)) for each in (derived["binnable"] if bins > 1 else ()))
        self._binned = [(each, embedded) for each, embedded in pairs if embedded]
        self.inputs = replace(inputs, embedded=inputs.embedded + [each for _, each in self._binned])

    def architecture(self, settings: Settings) -> Architecture:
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
        )

    def rows(self) -> tuple[Singles, Codes, Singles, Singles, Singles]:
        """Numbers, codes, target, weight and offset in training order, with the `PADDING`."""
        numbers, of_levels, *response = self._shuffled.arrays
        codes = of_levels
        if self._binned:
            codes = np.empty((len(self.inputs.embedded), numbers.shape[1]), dtype=np.int32)
            codes[: len(of_levels)] = of_levels
        for line, (column, embedded) in enumerate(self._binned, len(of_levels)):
            of_value = embedded.places_of(column.distinct) + self.inputs.starts[line]
            codes[line] = of_value.astype(np.int32).take(column.places.take(self._shuffled.order))
        y, weight, offset = response
        return numbers, codes, y, weight, offset

    def schedule(self, settings: Settings) -> Schedule:
        """The values that steer the steps."""
        steps = max(settings["averaging"] * self.batches, 1)
        return Schedule(
            float(settings["learning_rate"]), float(settings["weight_decay"]), 1 - 1 / steps
        )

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
