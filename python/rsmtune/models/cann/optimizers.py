"""Keras's update rules, with its default constants, as functions of one flat weight vector.

Both trainers use them: `xp` is TensorFlow, or the class of the kernel's vectors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

Tensor = Any
_EPSILON, _BETA_1, _BETA_2 = 1e-7, 0.9, 0.999


class Slots(NamedTuple):
    """An optimizer's memory."""

    first: Tensor
    second: Tensor
    product: Tensor  # Nadam's running product of momenta


# Each rule maps (gradient, slots, step counted from 1, xp) to (move at a rate of one, new slots).
Rule = Callable[[Tensor, Slots, Tensor, Any], tuple[Tensor, Slots]]


def first_slots(optimizer: str) -> Slots:
    """Each weight's memory before the first step."""
    return Slots(0.0, 0.1 if optimizer == "adagrad" else 0.0, 1.0)


class State(NamedTuple):
    """What a step changes."""

    weights: Tensor
    average: Tensor
    slots: Slots
    step: Tensor


class Schedule(NamedTuple):
    """The values that steer every step."""

    rate: Tensor
    decay: Tensor
    memory: Tensor  # the share of the running average of the weights that a step keeps

    def advance(self, state: State, move: Tensor, slots: Slots, xp: Any) -> State:
        """The state after an optimizer's move."""
        step = state.step + 1
        weights = state.weights - self.rate * (move + self.decay * state.weights)
        memory = xp.minimum(self.memory, 1 - 1 / step)
        return State(weights, weights + memory * (state.average - weights), slots, step)


def _blend(old: Tensor, new: Tensor, keep: float) -> Tensor:
    return old + (new - old) * (1 - keep)


def _sgd(g: Tensor, slots: Slots, *_: Any) -> tuple[Tensor, Slots]:
    return g, slots


def _adagrad(g: Tensor, slots: Slots, _: Tensor, xp: Any) -> tuple[Tensor, Slots]:
    total = slots.second + g * g
    return g / xp.sqrt(total + _EPSILON), slots._replace(second=total)


def _adadelta(g: Tensor, slots: Slots, _: Tensor, xp: Any) -> tuple[Tensor, Slots]:
    squares = _blend(slots.second, g * g, 0.95)
    move = g * xp.sqrt(slots.first + _EPSILON) / xp.sqrt(squares + _EPSILON)
    return move, slots._replace(first=_blend(slots.first, move * move, 0.95), second=squares)


def _rmsprop(g: Tensor, slots: Slots, _: Tensor, xp: Any) -> tuple[Tensor, Slots]:
    squares = _blend(slots.second, g * g, 0.9)
    return g / xp.sqrt(squares + _EPSILON), slots._replace(second=squares)


def _adam(g: Tensor, slots: Slots, step: Tensor, xp: Any) -> tuple[Tensor, Slots]:
    m, v = _blend(slots.first, g, _BETA_1), _blend(slots.second, g * g, _BETA_2)
    correction = xp.sqrt(1 - _BETA_2**step) / (1 - _BETA_1**step)
    return correction * m / (xp.sqrt(v) + _EPSILON), slots._replace(first=m, second=v)


def _adamax(g: Tensor, slots: Slots, step: Tensor, xp: Any) -> tuple[Tensor, Slots]:
    m, peak = _blend(slots.first, g, _BETA_1), xp.maximum(_BETA_2 * slots.second, abs(g))
    return m / ((1 - _BETA_1**step) * (peak + _EPSILON)), slots._replace(first=m, second=peak)


def _nadam(g: Tensor, slots: Slots, step: Tensor, xp: Any) -> tuple[Tensor, Slots]:
    now, then = (_BETA_1 * (1 - 0.5 * 0.96**t) for t in (step, step + 1))
    product = slots.product * now
    m, v = _blend(slots.first, g, _BETA_1), _blend(slots.second, g * g, _BETA_2)
    ahead = then * m / (1 - product * then) + (1 - now) * g / (1 - product)
    return ahead / (xp.sqrt(v / (1 - _BETA_2**step)) + _EPSILON), Slots(m, v, product)


RULES: dict[str, Rule] = {
    "adagrad": _adagrad,
    "adadelta": _adadelta,
    "sgd": _sgd,
    "rmsprop": _rmsprop,
    "adam": _adam,
    "adamax": _adamax,
    "nadam": _nadam,
}
