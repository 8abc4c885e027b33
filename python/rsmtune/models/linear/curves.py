"""Bases of smooth curves in one number, with the columns that R's own functions give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from rsmtune.data.columns import Floats


@dataclass(frozen=True)
class Curves:
    """Some sums of the B-splines on `knots`, which are the columns of `weights`.

    Beyond the outer knots they go on as straight lines if they are `natural`, and otherwise as
    the polynomials that they end with.
    """

    knots: list[float]
    degree: int
    weights: list[list[float]]
    natural: bool = False

    def to_stored(self) -> dict[str, Any]:
        """The curves as the stored formats hold them."""
        return {
            "knots": self.knots,
            "degree": self.degree,
            "weights": self.weights,
            "natural": self.natural,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_stored`."""
        return cls(stored["knots"], stored["degree"], stored["weights"], stored["natural"])

    def __len__(self) -> int:
        return len(self.weights[0])

    def __call__(self, x: Floats) -> Floats:
        spline = scipy.interpolate.BSpline(self.knots, self.weights, self.degree)
        if not self.natural:
            return spline(x)
        inside = x.clip(self.knots[0], self.knots[-1])
        return spline(inside) + (x - inside)[:, None] * spline(inside, 1)


def _padded(inner: Sequence[float], ends: Sequence[float], degree: int) -> list[float]:
    return [ends[0]] * (degree + 1) + sorted(inner) + [ends[1]] * (degree + 1)


def b_splines(inner: Sequence[float], ends: Sequence[float], degree: int) -> Curves:
    """All B-splines on these knots but the first, whose place the intercept takes."""
    weights = np.eye(len(inner) + degree + 1)[:, 1:]
    return Curves(_padded(inner, ends, degree), degree, weights.tolist())


def natural_splines(inner: Sequence[float], ends: Sequence[float]) -> Curves:
    """The cubic splines that have no curvature at either end."""
    cubic = b_splines(inner, ends, 3)
    curvature = scipy.interpolate.BSpline(cubic.knots, cubic.weights, 3)(ends, 2)
    without_curvature = np.linalg.qr(curvature.T, "complete")[0][:, 2:]
    return Curves(cubic.knots, 3, (cubic.weights @ without_curvature).tolist(), natural=True)


def polynomials(x: Floats, degree: int, *, raw: bool, length: float = 1.0) -> Curves:
    """The powers of `x`; or polynomials that are orthogonal over it, each of this `length`."""
    knots = _padded([], [float(x.min()), float(x.max())], degree)
    splines = scipy.interpolate.BSpline(knots, np.eye(degree + 1), degree)
    # A polynomial is fixed by its values at one more point than its degree.
    unit = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))
    middle, half = (x.max() + x.min()) / 2, np.ptp(x) / 2
    points = middle + half * unit
    if raw:
        values = np.vander(points, degree + 1, increasing=True)
    else:
        legendre = np.polynomial.legendre.legvander
        upper = np.linalg.qr(legendre((x - middle) / half, degree), "r")
        values = length * legendre(unit, degree) @ np.linalg.inv(upper) * np.sign(np.diag(upper))
    return Curves(knots, degree, np.linalg.solve(splines(points), values[:, 1:]).tolist())
