"""Keras's update rules, with its default constants, as functions of one flat weight vector."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

Tensor = Any
_EPSILON, _BETA_1, _BETA_2 = 1e-7, 0.9, 0.999


class Slots(NamedTuple):
    """An optimizer's memory."""

    first: Tensor
    second: Tensor
    product: Tensor  # Nadam's running product of momenta


# Each rule maps (gradient, slots, step counted from 1) to (move at a rate of one, new slots).
Rule = Callable[[Tensor, Slots, Tensor], tuple[Tensor, Slots]]


def initial_slots(optimizer: str, size: int) -> Slots:
    """The memory before the first step."""
    second = tf.fill([size], 0.1 if optimizer == "adagrad" else 0.0)
    return Slots(tf.zeros([size]), second, tf.constant(1.0))


def _blend(old: Tensor, new: Tensor, keep: float) -> Tensor:
    return old + (new - old) * (1 - keep)


def _sgd(g: Tensor, slots: Slots, _: Tensor) -> tuple[Tensor, Slots]:
    return g, slots


def _adagrad(g: Tensor, slots: Slots, _: Tensor) -> tuple[Tensor, Slots]:
    total = slots.second + g * g
    return g / tf.sqrt(total + _EPSILON), slots._replace(second=total)


def _adadelta(g: Tensor, slots: Slots, _: Tensor) -> tuple[Tensor, Slots]:
    squares = _blend(slots.second, g * g, 0.95)
    move = g * tf.sqrt(slots.first + _EPSILON) / tf.sqrt(squares + _EPSILON)
    return move, slots._replace(first=_blend(slots.first, move * move, 0.95), second=squares)


def _rmsprop(g: Tensor, slots: Slots, _: Tensor) -> tuple[Tensor, Slots]:
    squares = _blend(slots.second, g * g, 0.9)
    return g / tf.sqrt(squares + _EPSILON), slots._replace(second=squares)


def _adam(g: Tensor, slots: Slots, step: Tensor) -> tuple[Tensor, Slots]:
    m, v = _blend(slots.first, g, _BETA_1), _blend(slots.second, g * g, _BETA_2)
    correction = tf.sqrt(1 - _BETA_2**step) / (1 - _BETA_1**step)
    return correction * m / (tf.sqrt(v) + _EPSILON), slots._replace(first=m, second=v)


def _adamax(g: Tensor, slots: Slots, step: Tensor) -> tuple[Tensor, Slots]:
    m, peak = _blend(slots.first, g, _BETA_1), tf.maximum(_BETA_2 * slots.second, tf.abs(g))
    return m / ((1 - _BETA_1**step) * (peak + _EPSILON)), slots._replace(first=m, second=peak)


def _nadam(g: Tensor, slots: Slots, step: Tensor) -> tuple[Tensor, Slots]:
    now, then = (_BETA_1 * (1 - 0.5 * 0.96**t) for t in (step, step + 1))
    product = slots.product * now
    m, v = _blend(slots.first, g, _BETA_1), _blend(slots.second, g * g, _BETA_2)
    ahead = then * m / (1 - product * then) + (1 - now) * g / (1 - product)
    return ahead / (tf.sqrt(v / (1 - _BETA_2**step)) + _EPSILON), Slots(m, v, product)


RULES: dict[str, Rule] = {
    "adagrad": _adagrad,
    "adadelta": _adadelta,
    "sgd": _sgd,
    "rmsprop": _rmsprop,
    "adam": _adam,
    "adamax": _adamax,
    "nadam": _nadam,
}
