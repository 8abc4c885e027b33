"""Rows that score a model, and the measures of how well it did."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.data.portfolio import Portfolio
from rsmtune.errors import DivergedError
from rsmtune.models.families import Family, Response


@dataclass(frozen=True)
class Book:
    """Rows' targets and volumes, against which link-scale scores are judged."""

    family: Family
    response: Response
    target: Floats
    exposure: Floats
    weight: Floats
    offset: Floats
    group: Ints | None

    @classmethod
    def of(cls, family: Family, rows: Portfolio) -> Self:
        """The book of a portfolio."""
        exposure, weight, offset = (
            np.full(len(rows), usual) if given is None else given
            for given, usual in ((rows.exposure, 1.0), (rows.weight, 1.0), (rows.offset, 0.0))
        )
        return cls(family, family.response(rows), rows.target, exposure, weight, offset, rows.group)

    def take(self, rows: Ints) -> "Book":
        """The rows at these positions."""
        names = ("target", "exposure", "weight", "offset", "group")
        arrays = {name: v[rows] for name in names if (v := getattr(self, name)) is not None}
        return replace(self, response=self.response.take(rows), **arrays)

    @property
    def volume(self) -> Floats:
        """Each row's exposure times its weight."""
        return self.exposure * self.weight

    def rate(self, score: Floats) -> Floats:
        """Each row's expected target for one unit of exposure."""
        return self.family.mean(score + self.offset)

    def expected(self, score: Floats) -> Floats:
        """Each row's expected target."""
        return self.family.expected(score + self.offset, self.exposure)

    def deviance(self, score: Floats) -> float:
        """The weighted mean deviance."""
        return self.family.deviance(self.response, score)

    def actual_over_expected(self, score: Floats) -> float:
        """The ratio of the weighted totals."""
        with np.errstate(all="ignore"):
            return float(self.weight @ self.target / (self.weight @ self.expected(score)))

    def variance(self, score: Floats) -> Floats:
        """The variance of each row's weighted target, with the dispersion that the rows show."""
        family, response = self.family, self.response
        mean = family.mean(response.offset + score)
        unit = response.weight * family.variance(mean)
        return unit * np.sum((response.weight * (response.y - mean)) ** 2) / unit.sum()

    def lorenz(self, score: Floats) -> tuple[Floats, Floats]:
        """Shares of exposure and of the target, cumulated from the lowest annual rate up."""
        return _cumulated(self.rate(score), self.volume, self.weight * self.target)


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


def _gini(book: Book, score: Floats) -> float:
    x, y = book.lorenz(score)
    return float(1 - 2 * np.trapezoid(y, x))


def _auc(book: Book, key: Floats) -> float:
    has_claim = book.target > 0
    x, y = _cumulated(key, book.weight * ~has_claim, book.weight * has_claim)
    return float(1 - np.trapezoid(y, x))


def _mean(book: Book, values: Floats) -> float:
    return float(np.average(values, weights=book.weight))


def _mse(book: Book, score: Floats) -> float:
    return _mean(book, (book.target - book.expected(score)) ** 2)


def _r2(book: Book, score: Floats) -> float:
    spread = _mean(book, (book.target - _mean(book, book.target)) ** 2)
    return 1 - _mse(book, score) / spread if spread else np.nan


#: Ranking measures use annual rates, since exposure alone ranks claims well.
METRICS: dict[str, Callable[[Book, Floats], float]] = {
    "deviance": Book.deviance,
    "gini": _gini,
    "auc": lambda book, score: _auc(book, book.rate(score)),
    "auc_with_exposure": lambda book, score: _auc(book, book.expected(score)),
    "r2": _r2,
    "rmse": lambda book, score: _mse(book, score) ** 0.5,
    "mae": lambda book, score: _mean(book, np.abs(book.target - book.expected(score))),
    "mean_error": lambda book, score: _mean(book, book.target - book.expected(score)),
}
