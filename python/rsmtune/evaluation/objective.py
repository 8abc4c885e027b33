"""What a search minimises, measured on a fold's held-out predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.errors import InputError
from rsmtune.models.metrics import METRICS, Actuals

#: From what was observed and a model's link values, one number.
Measure = Callable[[Actuals, Floats], float]
_SIGNS = {"deviance": 1, "auc": -1, "gini": -1, "r2": -1, "rmse": 1, "mae": 1}


def users_measure(function: Callable[[Floats, Floats], float]) -> Measure:
    """A user's function of the actual and the predicted values, as a measure."""
    return lambda actuals, values: float(function(actuals.target.copy(), actuals.expected(values)))


@dataclass(frozen=True)
class Objective:
    """A run's loss is `measure` times `sign`. Any `statistics` are recorded beside it."""

    name: str
    measure: Measure
    sign: int = 1
    statistics: Mapping[str, Measure] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Any, actuals: Actuals) -> Self:
        """A named measure or a user's function, which must have a value on these rows."""
        if callable(given):
            made = cls("custom", users_measure(given))
        elif (name := str(given).lower()) in _SIGNS:
            made = cls(name, METRICS[name], _SIGNS[name])
        else:
            raise InputError(
                f"`objective` must be one of {', '.join(_SIGNS)} or a function, not {given!r}."
            )
        flat = np.full(len(actuals.target), actuals.family.balance(actuals.response))
        if not np.isfinite(made.measure(actuals, flat)):
            raise InputError(f"The objective {made.name} has no value for this target.")
        return made

    def identity(self, actuals: Actuals) -> dict[str, Any]:
        """What must be equal for a stored study to have had this objective."""
        values = fingerprints({self.name: self.measure}, actuals) if self.name == "custom" else None
        return {"objective": self.name, "objective_values": values}

    def losses(self, folds: Sequence[Actuals], link_values: Sequence[Floats]) -> tuple[float, ...]:
        """The loss in each fold."""
        return tuple(
            self.sign * self.measure(*pair) for pair in zip(folds, link_values, strict=True)
        )


def fingerprints(measures: Mapping[str, Measure], actuals: Actuals) -> dict[str, list[str]]:
    """The values of the user's functions on two made-up predictions, which tell them from others.

    Their code would not do: it may be R's, or depend on values outside it.
    """
    flat = actuals.family.balance(actuals.response)
    spread = actuals.response.y.std() if actuals.family.link.is_additive else 1.0
    noise = spread * np.sin(np.arange(len(actuals.target)))
    return {
        name: [f"{measure(actuals, flat + size * noise):.8g}" for size in (0.1, 1.0)]
        for name, measure in measures.items()
    }
