"""Response families. Each owns its link, its deviance and its use of exposure."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import optimize, special

from rsmtune.data.columns import Flags, Floats, Ints, refuse_rows
from rsmtune.data.portfolio import Portfolio
from rsmtune.errors import DivergedError, InputError

FAMILIES = ("poisson", "gamma", "tweedie", "gaussian", "binomial")


@dataclass(frozen=True)
class Response:
    """What a model fits: ``E[y] = mean(offset + score)``, each row with a weight."""

    y: Floats
    weight: Floats
    offset: Floats

    def take(self, rows: Ints) -> "Response":
        """The rows at these positions."""
        return Response(self.y[rows], self.weight[rows], self.offset[rows])


@dataclass(frozen=True)
class Family:
    """A distribution with its link. The variance is ``mean ** power``, except for binomial."""

    name: str
    link: str
    power: float

    @classmethod
    def named(cls, name: str, *, has_exposure: bool, tweedie_power: float = 1.5) -> Self:
        """The family of that name, with the link under which exposure enters correctly."""
        if not 1 < tweedie_power < 2:
            raise InputError(f"`tweedie_power` must lie between 1 and 2, not {tweedie_power}.")
        known = {
            "poisson": ("log", 1.0),
            "gamma": ("log", 2.0),
            "tweedie": ("log", tweedie_power),
            "gaussian": ("identity", 0.0),
            "binomial": ("cloglog" if has_exposure else "logit", 1.0),
        }
        if name not in known:
            raise InputError(f"`family` must be one of {', '.join(FAMILIES)}, not {name!r}.")
        return cls(name, *known[name])

    @property
    def exposure_is_offset(self) -> bool:
        """Counts and occurrences take a log offset; amounts become weighted rates."""
        return self.name in ("poisson", "binomial")

    @property
    def exposure_is_claim_count(self) -> bool:
        """A severity model's "exposure" is the number of claims behind each total."""
        return self.name == "gamma"

    def check_target(self, portfolio: Portfolio, column: pd.Series) -> None:
        """Refuse targets outside the family's range, naming their rows in `column`."""
        y = portfolio.target
        rules = {
            "binomial": ((y < 0) | (y > 1), "must lie between 0 and 1"),
            "gamma": (y <= 0, "must be positive"),
            "poisson": (y < 0, "must not be negative"),
            "tweedie": (y < 0, "must not be negative"),
        }
        if self.name in rules:
            bad = np.zeros(len(column), dtype=bool)
            bad[portfolio.rows], rule = rules[self.name]
            refuse_rows(
                bad,
                column,
                f"{rule} in the {self.name} family",
                "Mend it, or name another `family`.",
            )

    def response(self, portfolio: Portfolio) -> Response:
        """Bring exposure into the fit: the one place where that happens."""
        y, exposure = portfolio.target, portfolio.exposure
        weight = np.ones(len(y)) if portfolio.weight is None else portfolio.weight
        offset = np.zeros(len(y)) if portfolio.offset is None else portfolio.offset
        if exposure is None:
            return Response(y, weight, offset)
        if self.exposure_is_offset:
            return Response(y, weight, offset + np.log(exposure))
        return Response(y / exposure, weight * exposure, offset)

    def expected(self, eta: Floats, exposure: Floats | None) -> Floats:
        """The expected target over `exposure`, from the linear predictor for one unit."""
        if exposure is None:
            return self.mean(eta)
        if self.link == "cloglog":
            return -np.expm1(-np.exp(eta) * exposure)
        return self.mean(eta) * exposure

    def mean(self, eta: Floats) -> Floats:
        """The inverse link."""
        if self.link == "identity":
            return eta
        if self.link == "logit":
            return np.asarray(special.expit(eta))
        with np.errstate(over="ignore"):
            return np.exp(eta) if self.link == "log" else -np.expm1(-np.exp(eta))

    def over(self, rate: Floats, exposure: Floats | None) -> Floats:
        """The expected target over `exposure`, from that over one unit."""
        if exposure is None:
            return rate
        return -np.expm1(np.log1p(-rate) * exposure) if self.link == "cloglog" else rate * exposure

    def variance(self, mean: Floats) -> Floats:
        """The variance function."""
        return mean * (1 - mean) if self.name == "binomial" else mean**self.power

    def to_link(self, mean: Floats) -> Floats:
        """The link."""
        if self.link == "identity":
            return mean
        if self.link == "logit":
            return np.asarray(special.logit(mean))
        return np.log(mean if self.link == "log" else -np.log1p(-mean))

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        """Each row's deviance; for Poisson, ``2 (mean - y + y log(y / mean))``."""
        p = self.power
        if self.name == "gaussian":
            return (y - mean) ** 2
        with np.errstate(all="ignore"):
            if self.name == "binomial":
                mean = mean.clip(1e-15, 1 - 1e-15)
                half = special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean)
            elif self.name == "poisson":
                half = special.kl_div(y, mean)
            elif self.name == "gamma":
                half = y / mean - 1 - np.log(y / mean)
            else:
                half = y ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p)
                half += mean ** (2 - p) / (2 - p)
        return np.asarray(2 * half)

    def deviance(self, response: Response, score: Floats) -> float:
        """The weighted mean deviance of link-scale scores."""
        units = self.unit_deviance(response.y, self.mean(response.offset + score))
        return float(np.average(units, weights=response.weight))

    def loss(self, y: Any, eta: Any, xp: Any = np) -> Any:
        """Half the unit deviance, less terms in `y` alone. `xp` is NumPy or `tf.math`."""
        p = self.power
        if self.link == "identity":
            return 0.5 * (y - eta) ** 2
        if self.link == "logit":
            return xp.maximum(eta, 0.0) + xp.log1p(xp.exp(-abs(eta))) - y * eta
        if self.link == "cloglog":
            return (1 - y) * xp.exp(eta) - y * xp.log(-xp.expm1(-xp.exp(eta)))
        if self.name == "poisson":
            return xp.exp(eta) - y * eta
        if self.name == "gamma":
            return y * xp.exp(-eta) + eta
        return xp.exp((2 - p) * eta) / (2 - p) - y * xp.exp((1 - p) * eta) / (1 - p)

    def slope(self, y: Any, eta: Any, xp: Any = np) -> Any:
        """The derivative of `loss` in `eta`."""
        if self.link == "identity":
            return eta - y
        if self.link == "logit":
            return 0.5 + 0.5 * xp.tanh(0.5 * eta) - y
        if self.link == "cloglog":
            return xp.exp(eta) * (1 + y / xp.expm1(-xp.exp(eta)))
        if self.name == "poisson":
            return xp.exp(eta) - y
        return xp.exp((2 - self.power) * eta) - y * xp.exp((1 - self.power) * eta)

    def information(self, eta: Floats) -> Floats:
        """The expected second derivative of `loss`: the weights of Fisher scoring."""
        if self.link == "identity":
            return np.ones(len(eta))
        if self.link == "logit":
            return self.mean(eta) * self.mean(-eta)
        if self.link == "cloglog":
            return np.asarray(np.exp(eta) / special.exprel(np.exp(eta)))
        return np.exp((2 - self.power) * eta)

    def curvature(self, y: Floats, eta: Floats) -> Floats:
        """The weights of a Newton step: the second derivative of `loss` under a log link."""
        if self.link != "log" or self.power == 1:
            return self.information(eta)
        p = self.power
        return (2 - p) * np.exp((2 - p) * eta) + (p - 1) * y * np.exp((1 - p) * eta)

    def is_extreme(self, y: Floats) -> Flags:
        """Which targets only an infinite linear predictor would match."""
        if self.link == "identity":
            return np.zeros(len(y), dtype=bool)
        return (y == 0) | ((y == 1) & (self.name == "binomial"))

    def balance(self, response: Response, score: Floats | float = 0.0) -> float:
        """The shift of the scores that makes predicted and actual totals equal."""
        eta, weight = response.offset + score, response.weight
        actual = float(np.average(response.y, weights=weight))
        if self.link == "identity":
            return actual - float(np.average(eta, weights=weight))
        if actual <= 0 or (self.name == "binomial" and actual >= 1):
            raise InputError(f"The target is {actual:g} in every training row: nothing to fit.")
        if not np.isfinite(eta).all():
            raise DivergedError("Predictions are not finite.")
        if self.link == "log":
            return float(np.log(actual) - special.logsumexp(eta, b=weight / weight.sum()))
        reach = 40 + np.abs(eta).max()
        return float(
            optimize.brentq(
                lambda shift: np.average(self.mean(eta + shift), weights=weight) - actual,
                -reach,
                reach,
            )
        )


def guess_family(y: Floats, exposure: Floats | None, *, is_flag: bool) -> str:
    """The family that a target's values suggest. Claim counts are Poisson; amounts never are."""
    if np.isin(y, (0, 1)).all():
        return "poisson" if exposure is not None and not is_flag else "binomial"
    positive, has_zeros = y[y > 0], np.mean(y == 0) > 0.05
    # A few negative claims are errors, to be refused by row; many make another kind of target.
    if len(positive) < 2 or np.count_nonzero(y < 0) > 0.2 * len(positive):
        return "gaussian"
    is_skewed = positive.std() > 0.6 * positive.mean() and pd.Series(positive).skew() > 1
    if not (y % 1).any():
        is_small = np.median(positive) <= 20
        # Counts summed over many policies are large, but not for their exposure.
        is_sum_of_counts = exposure is not None and not has_zeros and y.sum() <= 2 * exposure.sum()
        varies_as_counts = exposure is not None or has_zeros or y.var() > 0.8 * y.mean()
        if (is_small and varies_as_counts) or is_sum_of_counts:
            return "poisson"
    if has_zeros or exposure is not None or is_skewed:
        return "tweedie" if (y == 0).any() else "gamma"
    return "gaussian"
