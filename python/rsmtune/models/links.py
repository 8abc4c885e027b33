"""Links between a mean and the linear predictor, `eta`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
from scipy import special

from rsmtune.data.columns import Floats


@dataclass(frozen=True)
class Link(ABC):
    """A link, and how an exposure scales the means that it gives."""

    name: ClassVar[str]
    #: How rating tables make a price under this link.
    rule: ClassVar[str]
    #: The means that it can give lie strictly between these.
    bounds: ClassVar[tuple[float, float]]
    #: As formulas: the annual rate from the tables' total; a rate in force as one more term of
    #: that total; and an annual rate from an amount over an exposure.
    rate_formula: ClassVar[str] = "{total}"
    term_formula: ClassVar[str] = "{rate}"
    annual_formula: ClassVar[str] = "({amount} / {exposure})"
    is_additive: ClassVar[bool] = False
    is_multiplicative: ClassVar[bool] = False

    @abstractmethod
    def to_link(self, mean: Floats) -> Floats:
        """The linear predictor of a mean."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The mean of a linear predictor."""

    def over(self, rate: Floats, exposure: Floats) -> Floats:
        """The mean over an exposure, from the mean over one unit."""
        return rate * exposure

    def expected(self, eta: Floats, exposure: Floats) -> Floats:
        """The mean over an exposure, from the linear predictor for one unit."""
        return self.mean(eta) * exposure

    def shift_to(self, wanted: float, eta: Floats, weight: Floats) -> float:
        """The constant that, added to `eta`, makes the weighted average of the means `wanted`."""

        def excess(shift: float) -> float:
            return float(np.average(self.mean(eta + shift), weights=weight)) - wanted

        reach = 40 + np.abs(eta).max()
        return float(scipy.optimize.brentq(excess, -reach, reach))


@dataclass(frozen=True)
class Identity(Link):
    """Effects add to the mean."""

    name = "identity"
    rule = "annual rate = the sum of the additions"
    bounds = (-np.inf, np.inf)
    is_additive = True

    def to_link(self, mean: Floats) -> Floats:
        return mean

    def mean(self, eta: Floats) -> Floats:
        return eta

    def shift_to(self, wanted: float, eta: Floats, weight: Floats) -> float:
        return wanted - float(np.average(eta, weights=weight))


@dataclass(frozen=True)
class Log(Link):
    """Effects multiply the mean."""

    name = "log"
    rule = "annual rate = the product of the relativities"
    bounds = (0, np.inf)
    is_multiplicative = True

    def to_link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def shift_to(self, wanted: float, eta: Floats, weight: Floats) -> float:
        return float(np.log(wanted) - special.logsumexp(eta, b=weight / weight.sum()))


@dataclass(frozen=True)
class Logit(Link):
    """Effects multiply the odds."""

    name = "logit"
    rule = "odds = the product of the relativities"
    rate_formula = "1 / (1 + 1 / ({total}))"
    term_formula = "({rate} / (1 - {rate}))"
    bounds = (0, 1)

    def to_link(self, mean: Floats) -> Floats:
        return np.asarray(special.logit(mean))

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(special.expit(eta))


@dataclass(frozen=True)
class ComplementaryLogLog(Link):
    """Effects, and the exposure, multiply the hazard of an occurrence."""

    name = "cloglog"
    rule = "probability = 1 - exp(-exposure x the product of the relativities)"
    rate_formula = "1 - EXP(-({total}))"
    term_formula = "(-LN(1 - {rate}))"
    annual_formula = "(1 - EXP(LN(1 - {amount}) / {exposure}))"
    bounds = (0, 1)

    def to_link(self, mean: Floats) -> Floats:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return -np.expm1(-np.exp(eta))

    def over(self, rate: Floats, exposure: Floats) -> Floats:
        return -np.expm1(np.log1p(-rate) * exposure)

    def expected(self, eta: Floats, exposure: Floats) -> Floats:
        return -np.expm1(-np.exp(eta) * exposure)
