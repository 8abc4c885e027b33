"""A second-order surface ``y = c + b'x + x'Bx``, and where it is lowest."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import scipy

from rsmtune.doe.factors import Floats

Kind = Literal["minimum", "maximum", "saddle", "ridge", "flat"]
# An eigenvalue below this share of the largest makes a ridge.
RIDGE_SHARE = 0.01


@dataclass(frozen=True)
class Canonical:
    """The shape of a fitted surface, in coded units.

    Attributes
    ----------
    stationary_point
        ``-B^-1 b / 2``; on an exact ridge, its point nearest the centre; NaN if flat.
    eigenvalues, eigenvectors
        Of `B`, largest first; the vectors are columns.
    kind
        ``"flat"`` means that there is no curvature at all.
    predicted
        The response at the stationary point.
    inside
        Whether that point lies within the range of the runs.
    stationary_point_natural
        That point in natural units, where the fit has a coding. It is not rounded.
    """

    stationary_point: pd.Series
    eigenvalues: Floats
    eigenvectors: pd.DataFrame
    kind: Kind
    predicted: float
    inside: bool
    stationary_point_natural: pd.Series | None = None


@dataclass(frozen=True)
class Quadratic:
    """The constant `c`, the gradient `b` at the centre, and the symmetric curvature `B`."""

    constant: float
    gradient: Floats
    curvature: Floats

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(self.constant + x @ self.gradient + ((x @ self.curvature) * x).sum(-1))

    def __neg__(self) -> "Quadratic":
        return Quadratic(-self.constant, -self.gradient, -self.curvature)

    def _unit(self) -> tuple[Floats, Floats]:
        """`b` and `B` scaled to order one, so that no tolerance depends on the loss's scale."""
        size = max(np.abs(self.gradient).max(), np.abs(self.curvature).max()) or 1.0
        return self.gradient / size, self.curvature / size

    def canonical(
        self, names: list[str], low: Floats, high: Floats, threshold: float = 0.0
    ) -> Canonical:
        """Canonical analysis, for runs that span `low` to `high`; see `Surface.canonical`."""
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh(self.curvature))
        # A direction's sign is arbitrary, so its largest entry is made positive on every machine.
        largest = np.abs(vectors).round(9).argmax(axis=0)
        vectors = vectors * np.sign(vectors[largest, np.arange(len(names))])
        values = np.where(np.abs(values) < threshold, 0.0, values)
        curved = np.abs(values) > 1e-8 * np.abs(values).max()
        point = -0.5 * vectors[:, curved] @ (self.gradient @ vectors[:, curved] / values[curved])
        clear = values[np.abs(values) > RIDGE_SHARE * np.abs(values).max()]
        kind: Kind
        if not len(clear):
            kind, point = "flat", np.full(len(names), np.nan)
        elif clear[0] > 0 > clear[-1]:
            kind = "saddle"
        elif len(clear) < len(values):
            kind = "ridge"
        else:
            kind = "minimum" if clear[0] > 0 else "maximum"
        return Canonical(
            pd.Series(point, index=names),
            values,
            pd.DataFrame(vectors, index=names),
            kind,
            float(self(point)),
            bool(((low - 1e-9 <= point) & (point <= high + 1e-9)).all()),
        )

    def lowest_on_sphere(self, radius: float) -> Floats:
        """Ridge analysis: the lowest point at a distance from the centre.

        It solves ``(B + s I) x = -b / 2`` with the least `s` that leaves the matrix positive.
        Without curvature that is the path of steepest descent; a flat surface has no path.
        """
        gradient, curvature = self._unit()
        if radius == 0 or not (gradient.any() or curvature.any()):
            return np.zeros(len(gradient))
        values, vectors = np.linalg.eigh(curvature)
        pull = -vectors.T @ gradient / 2

        def point(log_shift: float) -> Floats:
            return np.asarray(pull / (values - values[0] + np.exp(log_shift)))

        least, most = np.log(1e-12), np.log(1 + np.linalg.norm(pull) / radius)
        if np.linalg.norm(rotated := point(least)) < radius:
            # The gradient has no part along the lowest axis, which takes up the distance.
            rotated[0] = np.sqrt(radius**2 - rotated[1:] @ rotated[1:])
        else:
            shift = scipy.optimize.brentq(
                lambda s: np.linalg.norm(point(s)) - radius, least, most, xtol=1e-14
            )
            rotated = point(shift)
        return np.asarray(vectors @ rotated)

    def lowest_in_box(self, low: Floats, high: Floats) -> Floats:
        """The lowest point within bounds; a factor without effect stays in the middle."""
        unit = Quadratic(0.0, *self._unit())
        middle = (low + high) / 2
        corners = np.where(np.random.default_rng(0).random((512, len(low))) < 0.5, low, high)
        corners = np.where((unit.gradient != 0) | unit.curvature.any(axis=0), corners, middle)
        corners = np.unique(corners, axis=0)
        found = [
            scipy.optimize.minimize(
                unit,
                start,
                jac=lambda x: unit.gradient + 2 * unit.curvature @ x,
                bounds=scipy.optimize.Bounds(low, high),
                method="L-BFGS-B",
                options={"ftol": 1e-15, "gtol": 1e-11},
            )
            for start in (middle, *corners[np.argsort(unit(corners))[:12]])
        ]
        return np.asarray(min(found, key=lambda result: round(float(result.fun), 10)).x)
