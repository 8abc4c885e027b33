"""What a search minimises, measured on a fold's held-out predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.errors import InputError
from rsmtune.findings import Direction, badness
from rsmtune.models.metrics import METRICS, Actuals

#: From what was observed and a model's link values, one number.
Measure = Callable[[Actuals, Floats], float]
#: The built-in measures that can rank runs.
DIRECTIONS: dict[str, Direction] = {
    "deviance": "minimize",
    "auc": "maximize",
    "gini": "maximize",
    "r2": "maximize",
    "rmse": "minimize",
    "mae": "minimize",
}


@dataclass(frozen=True)
class Metric:
    """A function of the actual values, the predicted ones and the weights, as in yardstick."""

    name: str
    function: Callable[[Floats, Floats, Floats], float]
    direction: Direction


def users_measure(given: Callable[[Floats, Floats], float] | Metric) -> Measure:
    """A user's function of the actual and the predicted values, or a metric, as a measure."""

    def measure(actuals: Actuals, link_values: Floats) -> float:
        pair = actuals.target.copy(), actuals.expected(link_values)
        value = given.function(*pair, actuals.weight) if isinstance(given, Metric) else given(*pair)
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"A metric or objective must give one number, not {value!r:.60}.")
        return float(np.ravel(value)[0])

    return measure


@dataclass(frozen=True)
class Objective:
    """A run's loss is `measure`, turned by its `direction`. `statistics` are recorded beside it."""

    name: str
    measure: Measure
    direction: Direction = "minimize"
    statistics: Mapping[str, Measure] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Any, actuals: Actuals) -> Self:
        """A named measure or a user's function, which must have a value on these rows."""
        if isinstance(given, Metric):
            made = cls(given.name, users_measure(given), given.direction)
        elif callable(given):
            made = cls("custom", users_measure(given))
        elif (name := str(given).lower()) in DIRECTIONS:
            made = cls(name, METRICS[name], DIRECTIONS[name])
        else:
            raise InputError(
                f"`objective` must be one of {', '.join(DIRECTIONS)} or a function, not {given!r}."
            )
        require_value(made.name, made.measure, actuals)
        return made

    def identity(self, actuals: Actuals) -> dict[str, Any]:
        """What must be equal for a stored study to have had this objective."""
        is_built_in = self.measure is METRICS.get(self.name)
        values = None if is_built_in else fingerprints({self.name: self.measure}, actuals)
        return {"objective": self.name, "objective_values": values}

    def losses(self, folds: Sequence[Actuals], link_values: Sequence[Floats]) -> tuple[float, ...]:
        """The loss in each fold."""
        return tuple(
            badness(self.measure(*pair), self.direction)
            for pair in zip(folds, link_values, strict=True)
        )


def require_value(name: str, measure: Measure, actuals: Actuals) -> None:
    """Refuse a measure that cannot rank predictions of these rows."""
    with np.errstate(all="ignore"):
        if not np.isfinite(measure(actuals, _made_up(actuals, 1.0))):
            raise InputError(f"The objective {name} has no value for this target.")


def fingerprints(measures: Mapping[str, Measure], actuals: Actuals) -> dict[str, list[str]]:
    """The values of the user's functions on two made-up predictions, which tell them from others.

    Their code would not do: it may be R's, or depend on values outside it.
    """
    return {
        name: [f"{measure(actuals, _made_up(actuals, size)):.8g}" for size in (0.1, 1.0)]
        for name, measure in measures.items()
    }


def _made_up(actuals: Actuals, size: float) -> Floats:
    """Link values that scatter about the flat rate."""
    spread = actuals.response.y.std() if actuals.family.link.is_additive else 1.0
    noise = spread * np.sin(np.arange(len(actuals.target)))
    return actuals.family.balance(actuals.response) + size * noise
