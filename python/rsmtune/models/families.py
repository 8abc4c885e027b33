"""Response families. Each owns its link, its deviance and its use of exposure."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy
from scipy import special

from rsmtune.data.columns import Flags, Floats, Ints, refuse_rows
from rsmtune.data.portfolio import Portfolio
from rsmtune.errors import DivergedError, InputError
from rsmtune.models.links import ComplementaryLogLog, Identity, Link, Log, Logit


@dataclass(frozen=True)
class Response:
    """What a model fits: ``E[y] = mean(offset + link value)``, each row with a weight."""

    y: Floats
    weight: Floats
    offset: Floats

    def take(self, rows: Ints) -> "Response":
        """The rows at these positions."""
        return Response(self.y[rows], self.weight[rows], self.offset[rows])


@dataclass(frozen=True)
class Family(ABC):
    """A distribution with its link. `eta` is a linear predictor, offset included."""

    name: ClassVar[str]
    link: ClassVar[Link]
    #: Counts and occurrences take the exposure as a log offset. Amounts become weighted rates.
    exposure_is_offset: ClassVar[bool] = False
    #: A severity model's "exposure" is the number of claims behind each total.
    exposure_is_claim_count: ClassVar[bool] = False
    #: Whether the target is a number of claims times their cost.
    is_compound: ClassVar[bool] = False

    @classmethod
    def chosen(cls, *, has_exposure: bool, tweedie_power: float) -> "Family":
        """This family as a study with these arguments uses it."""
        return cls()

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Family":
        """The inverse of `to_stored`."""
        return cls()

    @classmethod
    def with_parameter(cls, parameter: Any) -> "Family":
        """The family that has this `parameter`, which may be a value that is being compiled."""
        return cls(*[parameter for _ in fields(cls)])

    @property
    def parameter(self) -> float:
        """Its own parameter, or 0 if it has none."""
        return float(astuple(self)[0]) if fields(self) else 0.0

    def __str__(self) -> str:
        return self.name

    def to_stored(self) -> dict[str, Any]:
        """The family as the stored formats hold it."""
        return {"name": self.name, "link": self.link.name, "power": self.power}

    @property
    def has_shape(self) -> bool:
        """Whether it has a parameter that `with_shape_of` estimates."""
        return False

    def with_shape_of(self, response: Response, link_value: Floats) -> "Family":
        """The family whose own parameter best fits the rows about these predictions."""
        return self

    @property
    def power(self) -> float:
        """The power of the mean to which the variance is proportional, for small means."""
        return 1.0

    @property
    def is_probability(self) -> bool:
        """Whether means lie between 0 and 1."""
        return self.link.bounds == (0, 1)

    @property
    def is_of_counts(self) -> bool:
        """Whether its means are numbers of claims."""
        return self.exposure_is_offset and self.link.is_multiplicative

    def out_of_range(self, y: Floats) -> tuple[Flags, str]:
        """Which targets the family cannot have, and the rule that they break."""
        return y < 0, "must not be negative"

    def variance(self, mean: Floats) -> Floats:
        """The variance function."""
        return mean**self.power

    @abstractmethod
    def half_deviance(self, y: Floats, mean: Floats) -> Floats:
        """Half of each row's deviance."""

    @abstractmethod
    def loss(self, y: Any, eta: Any, xp: Any = np) -> Any:
        """Half the unit deviance, less terms in `y` alone. `xp` is NumPy or `tf.math`."""

    @abstractmethod
    def slope(self, y: Any, eta: Any, xp: Any = np) -> Any:
        """The derivative of `loss` in `eta`. The CANN's kernel gives an `xp` of its own."""

    @abstractmethod
    def information(self, eta: Floats) -> Floats:
        """The expected second derivative of `loss`."""

    def curvature(self, y: Floats, eta: Floats) -> Floats:
        """The weights of a Newton step: the second derivative of `loss`, or its expectation."""
        return self.information(eta)

    def check_target(self, portfolio: Portfolio, column: pd.Series) -> None:
        """Refuse targets outside the family's range, naming their rows in `column`."""
        is_bad = np.zeros(len(column), dtype=bool)
        is_bad[portfolio.rows], rule = self.out_of_range(portfolio.target)
        remedy = "Mend it, or name another `family`."
        refuse_rows(is_bad, column, f"{rule} in the {self.name} family", remedy)

    def is_extreme(self, y: Floats) -> Flags:
        """Which targets only an infinite linear predictor would match."""
        return np.isin(y, self.link.bounds)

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

    def claim_counts(self, portfolio: Portfolio) -> Floats:
        """The claims behind each row. Without their count, a cost is taken for one claim."""
        if self.exposure_is_claim_count:
            return portfolio.volume
        if self.exposure_is_offset:
            counts = portfolio.target
        elif self.is_compound:
            counts = np.sign(portfolio.target) if portfolio.count is None else portfolio.count
        else:
            return np.full(len(portfolio), np.nan)
        # The weight of a rate of cost is its exposure, which must not multiply its claims.
        return counts if portfolio.weight is None or self.is_compound else counts * portfolio.weight

    def mean(self, eta: Floats) -> Floats:
        """The inverse link."""
        return self.link.mean(eta)

    def to_link(self, mean: Floats) -> Floats:
        """The link."""
        return self.link.to_link(mean)

    def expected(self, eta: Floats, exposure: Floats | None) -> Floats:
        """The expected target over `exposure`, from the linear predictor for one unit."""
        return self.mean(eta) if exposure is None else self.link.expected(eta, exposure)

    def over(self, rate: Floats, exposure: Floats | None) -> Floats:
        """The expected target over `exposure`, from that over one unit."""
        return rate if exposure is None else self.link.over(rate, exposure)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        """Each row's deviance; for Poisson, ``2 (mean - y + y log(y / mean))``."""
        with np.errstate(all="ignore"):
            return np.asarray(2 * self.half_deviance(y, mean))

    def deviance(self, response: Response, link_value: Floats) -> float:
        """The weighted mean deviance of link values."""
        units = self.unit_deviance(response.y, self.mean(response.offset + link_value))
        return float(np.average(units, weights=response.weight))

    def balance(self, response: Response, link_value: Floats | float = 0.0) -> float:
        """The shift of the link values that makes predicted and actual totals equal."""
        eta, (lowest, highest) = response.offset + link_value, self.link.bounds
        actual = float(np.average(response.y, weights=response.weight))
        if not lowest < actual < highest:
            raise InputError(f"The target is {actual:g} in every training row: nothing to fit.")
        if not np.isfinite(eta).all():
            raise DivergedError("Predictions are not finite.")
        return self.link.shift_to(actual, eta, response.weight)


@dataclass(frozen=True)
class Gaussian(Family):
    """Any number, with a constant variance."""

    name = "gaussian"
    link = Identity()

    @property
    def power(self) -> float:
        return 0.0

    def out_of_range(self, y: Floats) -> tuple[Flags, str]:
        return ~np.isfinite(y), "must be finite"

    def half_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 0.5 * (y - mean) ** 2

    def loss(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return 0.5 * (y - eta) ** 2

    def slope(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return eta - y

    def information(self, eta: Floats) -> Floats:
        return np.ones(len(eta))


@dataclass(frozen=True)
class Poisson(Family):
    """Claim counts."""

    name = "poisson"
    link = Log()
    exposure_is_offset = True

    def half_deviance(self, y: Floats, mean: Floats) -> Floats:
        return special.kl_div(y, mean)

    def loss(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return xp.exp(eta) - y * eta

    def slope(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return xp.exp(eta) - y

    def information(self, eta: Floats) -> Floats:
        return np.exp(eta)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Claim counts with the variance ``mean + mean ** 2 / theta``, as in R's `MASS::glm.nb`."""

    name = "negative_binomial"
    link = Log()
    exposure_is_offset = True
    # At this value it is as good as a Poisson distribution, and estimation starts there.
    theta: float = 1e6

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Family:
        return cls(stored["theta"])

    def to_stored(self) -> dict[str, Any]:
        return super().to_stored() | {"theta": self.theta}

    def __str__(self) -> str:
        return f"{self.name} (theta {self.theta:.4g})"

    @property
    def has_shape(self) -> bool:
        return True

    def with_shape_of(self, response: Response, link_value: Floats) -> Family:
        y, mean = response.y, self.mean(response.offset + link_value)

        def likelihood_slope(log_theta: float) -> float:
            theta = np.exp(log_theta)
            of_counts = special.digamma(y + theta) - special.digamma(theta)
            return float(
                response.weight @ (of_counts - np.log1p(mean / theta) + (mean - y) / (mean + theta))
            )

        # Beyond 1e4 the slope drowns in rounding error, and the counts are as good as Poisson.
        lowest, highest = np.log(1e-6), np.log(1e4)
        if likelihood_slope(highest) >= 0:
            return NegativeBinomial()
        theta = np.exp(scipy.optimize.brentq(likelihood_slope, lowest, highest, xtol=1e-9))
        # It is part of a study's identity, which must not depend on a machine's last digits.
        return NegativeBinomial(float(f"{theta:.6g}"))

    def variance(self, mean: Floats) -> Floats:
        return mean + mean**2 / self.theta

    def half_deviance(self, y: Floats, mean: Floats) -> Floats:
        return special.rel_entr(y, mean) - (y + self.theta) * np.log1p(
            (y - mean) / (mean + self.theta)
        )

    def loss(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return (y + self.theta) * xp.log1p(xp.exp(eta) / self.theta) - y * eta

    def slope(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return (xp.exp(eta) - y) / (1 + xp.exp(eta) / self.theta)

    def information(self, eta: Floats) -> Floats:
        return self.theta * special.expit(eta - np.log(self.theta))

    def curvature(self, y: Floats, eta: Floats) -> Floats:
        above = eta - np.log(self.theta)
        return (y + self.theta) * special.expit(above) * special.expit(-above)


@dataclass(frozen=True)
class _Amounts(Family):
    """Amounts under a log link, with the variance ``mean ** power``."""

    link = Log()

    def slope(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return xp.exp((2 - self.power) * eta) - y * xp.exp((1 - self.power) * eta)

    def information(self, eta: Floats) -> Floats:
        return np.exp((2 - self.power) * eta)

    def curvature(self, y: Floats, eta: Floats) -> Floats:
        p = self.power
        return (2 - p) * np.exp((2 - p) * eta) + (p - 1) * y * np.exp((1 - p) * eta)


@dataclass(frozen=True)
class Gamma(_Amounts):
    """The cost of a claim."""

    name = "gamma"
    exposure_is_claim_count = True

    @property
    def power(self) -> float:
        return 2.0

    def out_of_range(self, y: Floats) -> tuple[Flags, str]:
        return y <= 0, "must be positive"

    def half_deviance(self, y: Floats, mean: Floats) -> Floats:
        return y / mean - 1 - np.log(y / mean)

    def loss(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return y * xp.exp(-eta) + eta


@dataclass(frozen=True)
class Tweedie(_Amounts):
    """The cost of a policy, which is often nothing."""

    name = "tweedie"
    is_compound = True
    variance_power: float = 1.5

    @classmethod
    def chosen(cls, *, has_exposure: bool, tweedie_power: float) -> Family:
        return cls(tweedie_power)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Family:
        return cls(stored["power"])

    @property
    def power(self) -> float:
        return self.variance_power

    def half_deviance(self, y: Floats, mean: Floats) -> Floats:
        p = self.power
        in_y = y ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p)
        return in_y + mean ** (2 - p) / (2 - p)

    def loss(self, y: Any, eta: Any, xp: Any = np) -> Any:
        p = self.power
        return xp.exp((2 - p) * eta) / (2 - p) - y * xp.exp((1 - p) * eta) / (1 - p)


@dataclass(frozen=True)
class Binomial(Family):
    """Whether something occurred."""

    name = "binomial"
    link: ClassVar[Link] = Logit()
    exposure_is_offset = True

    @classmethod
    def chosen(cls, *, has_exposure: bool, tweedie_power: float) -> Family:
        return BinomialOverExposure() if has_exposure else Binomial()

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Family:
        return Binomial() if stored["link"] == Logit.name else BinomialOverExposure()

    def out_of_range(self, y: Floats) -> tuple[Flags, str]:
        return (y < 0) | (y > 1), "must lie between 0 and 1"

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def half_deviance(self, y: Floats, mean: Floats) -> Floats:
        mean = mean.clip(1e-15, 1 - 1e-15)
        return special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean)

    def loss(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return xp.maximum(eta, 0.0) + xp.log1p(xp.exp(-abs(eta))) - y * eta

    def slope(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return 0.5 + 0.5 * xp.tanh(0.5 * eta) - y

    def information(self, eta: Floats) -> Floats:
        return self.mean(eta) * self.mean(-eta)


@dataclass(frozen=True)
class BinomialOverExposure(Binomial):
    """Whether something occurred during an exposure, at a constant hazard."""

    link = ComplementaryLogLog()

    def loss(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return (1 - y) * xp.exp(eta) - y * xp.log(-xp.expm1(-xp.exp(eta)))

    def slope(self, y: Any, eta: Any, xp: Any = np) -> Any:
        return xp.exp(eta) * (1 + y / xp.expm1(-xp.exp(eta)))

    def information(self, eta: Floats) -> Floats:
        return np.asarray(np.exp(eta) / special.exprel(np.exp(eta)))


FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Poisson, NegativeBinomial, Gamma, Tweedie, Gaussian, Binomial)
}
#: Every class that a family can have.
KINDS: tuple[type[Family], ...] = (*FAMILIES.values(), BinomialOverExposure)


def find_family(name: str, *, has_exposure: bool, tweedie_power: float = 1.5) -> Family:
    """The family of that name, with the link under which exposure enters correctly."""
    if not 1 < tweedie_power < 2:
        raise InputError(f"`tweedie_power` must lie between 1 and 2, not {tweedie_power}.")
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"`family` must be one of {', '.join(FAMILIES)}, not {name!r}.")
    return FAMILIES[name].chosen(has_exposure=has_exposure, tweedie_power=tweedie_power)


def read_family(stored: Mapping[str, Any]) -> Family:
    """The family that `Family.to_stored` described."""
    return FAMILIES[stored["name"]].from_stored(stored)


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
