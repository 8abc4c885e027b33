"""Components made of others: a weighted sum, and a component behind preprocessing steps.

Steps are plain numbers, so a stored pipeline does not depend on scikit-learn's version.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.models.component import Component, load_component


@dataclass
class Blend(Component):
    """A weighted sum on the link scale. No weight is negative, so monotone parts stay so."""

    kind: ClassVar[str] = "blend"
    parts: list[Component]
    weights: list[float]

    def prices_new_levels(self) -> bool:
        return all(part.prices_new_levels() for part in self.parts)

    def predict_link(self, x: Floats) -> Floats:
        terms = (w * part.predict_link(x) for w, part in zip(self.weights, self.parts, strict=True))
        return sum(terms, np.zeros(len(x)))

    def save(self, stem: Path) -> None:
        for i, part in enumerate(self.parts):
            part.save(Path(f"{stem}-{i}"))
        stored = {"kinds": [part.kind for part in self.parts], "weights": self.weights}
        stem.with_suffix(".json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:
        stored = json.loads(stem.with_suffix(".json").read_text())
        parts = [
            load_component(k, Path(f"{stem}-{i}"), trusted) for i, k in enumerate(stored["kinds"])
        ]
        return cls(parts, stored["weights"])


@dataclass(frozen=True)
class Mapped:
    """New columns, each an old one as it is or, given points and values, interpolated in them."""

    columns: list[tuple[int, list[float], list[float]]]

    def apply(self, x: Floats) -> Floats:
        """The new columns of encoded rows."""
        out = np.empty((len(x), len(self.columns)), order="F")
        for i, (j, points, values) in enumerate(self.columns):
            out[:, i] = np.interp(x[:, j], points, values) if points else x[:, j]
            out[np.isnan(x[:, j]), i] = np.nan
        return out


@dataclass(frozen=True)
class Filled:
    """Gaps in `columns` get the nearest centre's value, and then each regression's in turn.

    Nearness is in the `columns` that a row has, each divided by its scale. A regression is
    the place that it fills, its intercept, and a slope for each of `columns`.
    """

    columns: list[int]
    centres: list[list[float]]
    scales: list[float]
    regressions: list[tuple[int, float, list[float]]]

    def apply(self, x: Floats) -> Floats:
        """Encoded rows without those gaps."""
        rows = np.flatnonzero(np.isnan(x[:, self.columns]).any(axis=1))
        part, centres = x[np.ix_(rows, self.columns)], np.array(self.centres)
        gaps = np.isnan(part)
        distances = [np.nansum(((part - c) / self.scales) ** 2, axis=1) for c in centres]
        part = np.where(gaps, centres[np.argmin(distances, axis=0)], part)
        for place, intercept, slopes in self.regressions:
            part[gaps[:, place], place] = intercept + (part[gaps[:, place]] * slopes).sum(axis=1)
        out = np.array(x, order="F")
        out[np.ix_(rows, self.columns)] = part
        return out


Step = Mapped | Filled


def _step_to_stored(step: Step) -> tuple[str, dict[str, Any]]:
    if isinstance(step, Mapped):
        return "Mapped", {"columns": step.columns}
    return "Filled", {
        "columns": step.columns,
        "centres": step.centres,
        "scales": step.scales,
        "regressions": step.regressions,
    }


def _step_from_stored(kind: str, stored: dict[str, Any]) -> Step:
    if kind == "Mapped":
        return Mapped(stored["columns"])
    return Filled(stored["columns"], stored["centres"], stored["scales"], stored["regressions"])


@dataclass
class Preprocessed(Component):
    """A component of the columns that some steps make."""

    kind: ClassVar[str] = "pipeline"
    steps: list[Step]
    model: Component

    def __post_init__(self) -> None:
        self.length = self.model.length

    def predict_link(self, x: Floats) -> Floats:
        for step in self.steps:
            x = step.apply(x)
        return self.model.predict_link(x)

    def save(self, stem: Path) -> None:
        self.model.save(Path(f"{stem}-model"))
        steps = [_step_to_stored(step) for step in self.steps]
        stem.with_suffix(".json").write_text(json.dumps({"steps": steps, "kind": self.model.kind}))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:
        stored = json.loads(stem.with_suffix(".json").read_text())
        steps = [_step_from_stored(kind, step) for kind, step in stored["steps"]]
        return cls(steps, load_component(stored["kind"], Path(f"{stem}-model"), trusted))
