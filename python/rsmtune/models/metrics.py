"""The rows that a model is judged on, and the measures of how well it did."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.data.portfolio import Portfolio
from rsmtune.errors import DivergedError
from rsmtune.models.families import Family, Response


@dataclass(frozen=True)
class Actuals:
    """The observed response, weights and exposure of the rows that a model is judged on."""

    family: Family
    response: Response
    target: Floats
    exposure: Floats
    weight: Floats
    offset: Floats
    group: Ints | None

    @classmethod
    def of(cls, family: Family, rows: Portfolio) -> Self:
        """Take what was observed in these rows."""
        exposure, weight, offset = (
            np.full(len(rows), usual) if given is None else given
            for given, usual in ((rows.exposure, 1.0), (rows.weight, 1.0), (rows.offset, 0.0))
        )
        return cls(family, family.response(rows), rows.target, exposure, weight, offset, rows.group)

    def take(self, rows: Ints) -> "Actuals":
        """The rows at these positions."""
        names = ("target", "exposure", "weight", "offset", "group")
        arrays = {name: v[rows] for name in names if (v := getattr(self, name)) is not None}
        return replace(self, response=self.response.take(rows), **arrays)

    @property
    def volume(self) -> Floats:
        """Each row's exposure times its weight."""
        return self.exposure * self.weight

    def rate(self, link_value: Floats) -> Floats:
        """Each row's expected target for one unit of exposure."""
        return self.family.mean(link_value + self.offset)

    def expected(self, link_value: Floats) -> Floats:
        """Each row's expected target."""
        return self.family.expected(link_value + self.offset, self.exposure)

    def deviance(self, link_value: Floats) -> float:
        """The weighted mean deviance."""
        return self.family.deviance(self.response, link_value)

    def actual_over_expected(self, link_value: Floats) -> float:
        """The ratio of the weighted totals."""
        with np.errstate(all="ignore"):
            return float(self.weight @ self.target / (self.weight @ self.expected(link_value)))

    def variance(self, link_value: Floats) -> Floats:
        """The variance of each row's weighted target, with the dispersion that the rows show."""
        family, response = self.family, self.response
        mean = family.mean(response.offset + link_value)
        unit = response.weight * family.variance(mean)
        return unit * np.sum((response.weight * (response.y - mean)) ** 2) / unit.sum()

    def lorenz(self, link_value: Floats) -> tuple[Floats, Floats]:
        """Shares of exposure and of the target, cumulated from the lowest annual rate up."""
        return _cumulated(self.rate(link_value), self.volume, self.weight * self.target)


def refuse_diverged(loss: float, flat_loss: float, rows: str) -> None:
    """Refuse a fit that is far worse than one flat rate, which overfitting alone cannot explain."""
    times = 2 if rows == "training" else 10
    if not loss <= times * flat_loss + 1e-12:
        raise DivergedError(
            f"The fit diverged: its deviance on the {rows} rows is {loss:.3g}, where one flat rate "
            f"has {flat_loss:.3g}."
        )


def _cumulated(key: Floats, across: Floats, up: Floats) -> tuple[Floats, Floats]:
    """Rows that tie are pooled, so splitting a policy in two changes nothing."""
    place = np.unique(key, return_inverse=True)[1]
    x, y = (np.r_[0, np.bincount(place, each).cumsum()] for each in (across, up))
    with np.errstate(all="ignore"):
        return x / x[-1], y / y[-1]


def _gini(actuals: Actuals, link_value: Floats) -> float:
    x, y = actuals.lorenz(link_value)
    return float(1 - 2 * np.trapezoid(y, x))


def _auc(actuals: Actuals, key: Floats) -> float:
    has_claim = actuals.target > 0
    x, y = _cumulated(key, actuals.weight * ~has_claim, actuals.weight * has_claim)
    return float(1 - np.trapezoid(y, x))


def _mean(actuals: Actuals, values: Floats) -> float:
    return float(np.average(values, weights=actuals.weight))


def _mse(actuals: Actuals, link_value: Floats) -> float:
    return _mean(actuals, (actuals.target - actuals.expected(link_value)) ** 2)


def _r2(actuals: Actuals, link_value: Floats) -> float:
    spread = _mean(actuals, (actuals.target - _mean(actuals, actuals.target)) ** 2)
    return 1 - _mse(actuals, link_value) / spread if spread else np.nan


#: Ranking measures use annual rates, since exposure alone ranks claims well.
METRICS: dict[str, Callable[[Actuals, Floats], float]] = {
    "deviance": Actuals.deviance,
    "gini": _gini,
    "auc": lambda actuals, link_value: _auc(actuals, actuals.rate(link_value)),
    "auc_with_exposure": lambda actuals, link_value: _auc(actuals, actuals.expected(link_value)),
    "r2": _r2,
    "rmse": lambda actuals, link_value: _mse(actuals, link_value) ** 0.5,
    "mae": lambda actuals, link_value: _mean(
        actuals, np.abs(actuals.target - actuals.expected(link_value))
    ),
    "mean_error": lambda actuals, link_value: _mean(
        actuals, actuals.target - actuals.expected(link_value)
    ),
}
