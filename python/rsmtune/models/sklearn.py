"""Any scikit-learn regressor, classifier or pipeline."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.errors import InputError
from rsmtune.models.families import Family
from rsmtune.models.protocol import Learner, Scorer, Settings, Task, Training

# Tree structures are plain arrays, which skops nevertheless wants vouched for.
_TRUSTED = (
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.",
    "sklearn._loss.",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.metrics._dist_metrics.",
    "sklearn.neural_network._stochastic_optimizers.",
)
_FLOOR = 1e-6  # the least prediction, as a share of the mean


def _final_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of the last step's parameters, and that step."""
    if isinstance(estimator, Pipeline):
        prefix, step = _final_step(estimator[-1])
        return f"{estimator.steps[-1][0]}__{prefix}", step
    return "", estimator


def _features(estimator: Any, schema: Schema, x: Floats) -> pd.DataFrame | Floats:
    """A pipeline gets the named columns; a bare estimator gets numbers without gaps."""
    if isinstance(estimator, Pipeline):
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
class Wrapped(Scorer):
    """A fitted estimator whose predictions are means, read on the link scale."""

    kind: ClassVar[str] = "sklearn"
    estimator: Any
    schema: Schema
    family: Family
    floor: float

    def score(self, x: Floats) -> Floats:
        features = _features(self.estimator, self.schema, x)
        if is_classifier(self.estimator):
            mean = self.estimator.predict_proba(features)[:, 1]
        else:
            mean = np.ravel(self.estimator.predict(features))
        if self.family.link != "identity":
            mean = mean.clip(self.floor, 1 - _FLOOR if self.family.name == "binomial" else None)
        return self.family.to_link(mean.astype(float))

    def save(self, stem: Path) -> None:
        from skops.io import dump

        dump(self.estimator, stem.with_suffix(".skops"))
        stored = {"schema": asdict(self.schema), "family": asdict(self.family), "floor": self.floor}
        stem.with_suffix(".json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:
        from skops.io import get_untrusted_types, load

        path = stem.with_suffix(".skops")
        types = get_untrusted_types(file=path)
        unknown = [name for name in types if not name.startswith(_TRUSTED) and name not in trusted]
        if unknown:
            raise InputError(
                f"The stored model holds {', '.join(unknown)}, which could run code. "
                "If you know these types, list them in `trusted`."
            )
        stored = json.loads(stem.with_suffix(".json").read_text())
        schema, family = Schema.from_json(stored["schema"]), Family(**stored["family"])
        return cls(load(path, trusted=types), schema, family, stored["floor"])


class SklearnLearner(Learner):
    """An estimator; the settings are its parameters."""

    honours_monotone = False

    def __init__(self, estimator: Any) -> None:
        self.estimator = clone(estimator)
        self.name = type(estimator).__name__

    def describe(self) -> str:
        text = " ".join(self.estimator.__repr__(N_CHAR_MAX=10**6).split())
        return re.sub(" at 0x[0-9a-f]+", "", text)

    def known(self) -> list[str]:
        return list(self.estimator.get_params())

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        super().check(settings, task)
        is_binomial = task.family.name == "binomial"
        if is_classifier(self.estimator) and not (
            is_binomial and hasattr(self.estimator, "predict_proba")
        ):
            raise InputError(f"{self.name} needs the binomial family and a `predict_proba`.")
        if is_binomial and task.has_offset:
            raise InputError(
                f"{self.name} cannot take an exposure or offset in the binomial family; "
                "glm, cann, catboost and lightgbm can."
            )
        needs_weights = task.has_weight or (task.has_offset and task.family.link == "log")
        if needs_weights and not has_fit_parameter(_final_step(self.estimator)[1], "sample_weight"):
            raise InputError(
                f"{self.name} takes no `sample_weight`, which exposures and weights need."
            )

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,  # noqa: ARG002
    ) -> list[Scorer]:
        estimator = clone(self.estimator)
        seeds = {name: seed for name in self.known() if name.endswith("random_state")}
        estimator.set_params(**{**seeds, **settings})
        response, family = training.response, training.family
        y, weight = response.y - response.offset, response.weight
        if family.link == "log":
            # Under a log link, this rate with this weight has the deviance of the offset model.
            y = response.y / np.exp(response.offset)
            weight = weight * np.exp((2 - family.power) * response.offset)
        weighted = {f"{_final_step(estimator)[0]}sample_weight": weight / weight.mean()}
        features = _features(estimator, training.schema, training.x)
        estimator.fit(features, y, **(weighted if np.ptp(weight) else {}))
        floor = _FLOOR * float(np.average(y, weights=weight))
        return [Wrapped(estimator, training.schema, family, floor)] * len(lengths)
