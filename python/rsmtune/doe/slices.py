"""Charts of a fitted surface: two factors at a time, with the others held."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.chart import Chart, marks
from rsmtune.doe.coding import coded_values, exact_value
from rsmtune.doe.factors import Floats, Real, Space
from rsmtune.doe.quadratic import Quadratic
from rsmtune.errors import InputError

_GRID, _MOST_PANELS = 25, 36
_KINDS = ("contour", "surface", "residuals")


def grid_across(coded: Floats, pair: Sequence[int], held: Floats) -> Floats:
    """A grid over the runs' range in two factors, with the others as in the point `held`."""
    sides = (np.linspace(coded[:, j].min(), coded[:, j].max(), _GRID) for j in pair)
    points = np.tile(held, (_GRID**2, 1))
    points[:, pair] = np.column_stack([side.ravel() for side in np.meshgrid(*sides)])
    return points


@dataclass(frozen=True)
class Slicer:
    """A surface, with the runs and the names that its charts show."""

    quadratic: Quadratic
    factors: list[str]
    space: Space | None
    coded: Floats
    response: str

    def charts(
        self,
        kind: str,
        factors: Sequence[str] | None,
        at: Mapping[str, Any] | None,
        fitted: Floats,
        residuals: Floats,
    ) -> list[Chart]:
        """The charts of `Surface.plot`."""
        if kind not in _KINDS:
            raise InputError(f"The kind of chart must be one of {', '.join(_KINDS)}, not {kind!r}.")
        if kind == "residuals":
            labels = ("Residuals", f"Fitted {self.response}", "Residual")
            return [Chart.of(labels, [marks("point", fitted, residuals)], reference=0.0)]
        drawn = self.factors if factors is None else list(factors)
        held = {} if at is None else dict(at.items())
        if unknown := [name for name in (*drawn, *held) if name not in self.factors]:
            raise InputError(f"{unknown[0]!r} is none of the factors {', '.join(self.factors)}.")
        if len(set(drawn)) < 2:
            raise InputError("A slice needs two factors.")
        panels = [
            (pair, point)
            for pair in combinations(map(self.factors.index, dict.fromkeys(drawn)), 2)
            for point in self._held_points(pair, held)
        ]
        if len(panels) > _MOST_PANELS:
            raise InputError(
                f"That would be {len(panels)} panels; the limit is {_MOST_PANELS}. Name fewer "
                "factors or slices."
            )
        return [self._slice(kind, list(pair), point, residuals) for pair, point in panels]

    def _held_points(self, pair: Sequence[int], held: Mapping[str, Any]) -> list[Floats]:
        centre = np.clip(0.0, self.coded.min(0), self.coded.max(0))
        values = [[middle] for middle in centre]
        for name, given in held.items():
            if (j := self.factors.index(name)) not in pair:
                column = pd.DataFrame({name: np.atleast_1d(given)})
                values[j] = coded_values(column, [name], self.space)[:, 0].tolist()
        return [np.array(point) for point in product(*values)]

    def _axis(self, j: int, coded: Floats) -> tuple[str, Floats]:
        """A factor's label and places on an axis, in natural units where those are numbers."""
        name = self.factors[j]
        factor = None if self.space is None else self.space[name]
        if not isinstance(factor, Real):
            return (name if factor is None else f"{name} (coded)"), coded
        natural = np.array([exact_value(factor, value) for value in coded])
        return (f"log10 of {name}", np.log10(natural)) if factor.log else (name, natural)

    def _slice(self, kind: str, pair: list[int], held: Floats, residuals: Floats) -> Chart:
        points = grid_across(self.coded, pair, held)
        others = [j for j in range(len(held)) if j not in pair]
        in_slice = np.isclose(self.coded[:, others], held[others]).all(axis=1)
        runs = self.coded[in_slice]
        (across, x), (up, y) = (self._axis(j, np.r_[points[:, j], runs[:, j]]) for j in pair)
        count, observed = len(points), self.quadratic(runs) + residuals[in_slice]
        layers = [marks("grid", x[:count], y[:count], z=self.quadratic(points))]
        layers += [marks("point", x[count:], y[count:], z=observed)] * bool(len(runs))
        where = ", ".join(f"{self.factors[j]} = {self._value(j, held[j])}" for j in others)
        title = f"{self.response} at {where}" if where else self.response
        caption = "Points are the runs in this slice."
        return Chart.of(
            (title, across, up), layers, caption=caption, kind=kind, z_label=self.response
        )

    def _value(self, j: int, coded: float) -> str:
        value = coded if self.space is None else exact_value(self.space[self.factors[j]], coded)
        return f"{value:.4g}" if isinstance(value, float) else str(value)
