"""A fitted scikit-learn estimator as part of a model. Importing this loads no scikit-learn."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.models.component import Component
from rsmtune.models.families import Family, read_family
from rsmtune.models.scikit.files import read_estimator, write_estimator

FLOOR = 1e-6  # the least prediction, as a share of the mean


def is_classifier(estimator: Any) -> bool:
    """Whether an estimator predicts classes."""
    # `sklearn.base.is_classifier` fails on estimators from elsewhere that have no tags.
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")


def model_input(schema: Schema, x: Floats, *, named: bool) -> pd.DataFrame | Floats:
    """The named columns; or else numbers without gaps, with a flag for each level."""
    if named:
        return pd.DataFrame(
            {
                column.name: values
                if column.levels is None
                else pd.Categorical.from_codes(values.astype(int), pd.Index(column.levels))
                for column, values in zip(schema.columns, x.T, strict=True)
            }
        )
    parts = []
    for column, values in zip(schema.columns, x.T, strict=True):
        if column.levels is not None:
            parts.append(values[:, None] == np.arange(len(column.levels)))
        else:
            parts.append(np.where(np.isnan(values), column.median, values))
            parts += [np.isnan(values)] * column.has_missing
    return np.column_stack(parts).astype(float)


@dataclass
class FittedEstimator(Component):
    """A fitted estimator whose predictions are means, read on the link scale."""

    kind: ClassVar[str] = "sklearn"
    estimator: Any
    schema: Schema
    family: Family
    floor: float
    named_columns: bool

    def predict_link(self, x: Floats) -> Floats:
        features = model_input(self.schema, x, named=self.named_columns)
        if is_classifier(self.estimator):
            mean = self.estimator.predict_proba(features)[:, 1]
        else:
            mean = np.ravel(self.estimator.predict(features))
        if not self.family.link.is_additive:
            mean = mean.clip(self.floor, 1 - FLOOR if self.family.is_probability else None)
        return self.family.to_link(mean.astype(float))

    def save(self, stem: Path) -> None:
        write_estimator(self.estimator, stem.with_suffix(".skops"))
        stored = {
            "schema": self.schema.to_stored(),
            "family": self.family.to_stored(),
            "floor": self.floor,
        }
        stem.with_suffix(".json").write_text(
            json.dumps(stored | {"named_columns": self.named_columns})
        )

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:
        estimator = read_estimator(stem.with_suffix(".skops"), trusted)
        stored = json.loads(stem.with_suffix(".json").read_text())
        schema, family = Schema.from_stored(stored["schema"]), read_family(stored["family"])
        named = stored.get("named_columns", hasattr(estimator, "steps"))
        return cls(estimator, schema, family, stored["floor"], named)
