"""A random forest, grown by LightGBM."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.doe.factors import Factor, Integer, Real
from rsmtune.models.component import Component
from rsmtune.models.families import Family, read_family
from rsmtune.models.libraries import import_library
from rsmtune.models.protocol import Learner, Settings, Task, require_range
from rsmtune.models.training import Training
from rsmtune.models.trees.boosting import usual_leaf_size
from rsmtune.models.trees.lightgbm import REPEATABLE, LightGBMTrees

_FLOOR = 0.02  # the least prediction, as a share of the mean


@dataclass
class Forest(Component):
    """Trees that average the working residuals of a model at the typical link value `centre`."""

    kind: ClassVar[str] = "forest"
    trees: LightGBMTrees
    family: Family
    centre: float

    def predict_link(self, x: Floats) -> Floats:
        family, step = self.family, self.trees.predict_link(x) / self.trees.length
        if family.link.is_additive:
            return step
        below, mean, above = family.mean(self.centre + np.array([-1e-5, 0, 1e-5]))
        most = 1 - _FLOOR * (1 - mean) if family.is_probability else None
        moved = (mean + step * (above - below) / 2e-5).clip(_FLOOR * mean, most)
        return family.to_link(moved) - self.centre

    def save(self, stem: Path) -> None:
        self.trees.save(stem)
        stem.with_suffix(".json").write_text(json.dumps([self.family.to_stored(), self.centre]))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:
        family, centre = json.loads(stem.with_suffix(".json").read_text())
        return cls(LightGBMTrees.load(stem, trusted), read_family(family), centre)


class ForestLearner(Learner):
    """Under a log link, each leaf holds its rows' actual over expected."""

    name = "forest"
    library = "lightgbm"
    defaults: ClassVar[Mapping[str, Any]] = {
        "trees": 100,
        "num_leaves": 255,
        "min_data_in_leaf": 20,
        "feature_fraction_bynode": 0.5,
        "bagging_fraction": 0.63,
    }

    def default_factors(self, rows: int, params: Settings) -> dict[str, Factor]:  # noqa: ARG002
        leaf = usual_leaf_size(rows)
        return {
            "min_data_in_leaf": Integer(max(leaf // 16, 3), leaf * 4, log=True, default=leaf // 2),
            "feature_fraction_bynode": Real(0.2, 1, default=0.5),
            "bagging_fraction": Real(0.2, 0.9, default=0.63),
        }

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        super().check(settings, task)
        completed = self.complete(settings)
        for name, least in (("trees", 1), ("num_leaves", 2), ("min_data_in_leaf", 1)):
            require_range(completed, name, least, 100_000, whole=True)
        require_range(completed, "feature_fraction_bynode", 0.001, 1)
        require_range(completed, "bagging_fraction", 0.001, 0.99)

    def cost(self, settings: Settings, length: float | None) -> float:  # noqa: ARG002
        return float(settings["trees"] * settings["bagging_fraction"])

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,  # noqa: ARG002
    ) -> list[Component]:
        lightgbm = import_library("lightgbm")
        family, response = training.family, training.response
        residual, weight = training.working_residuals()
        centre = np.average(response.offset, weights=weight) + family.balance(response)
        categorical = training.schema.categorical
        rows = lightgbm.Dataset(
            training.x, residual, weight=weight, categorical_feature=categorical
        )
        params: Settings = (
            settings | REPEATABLE | {"boosting": "rf", "bagging_freq": 1, "seed": seed}
        )
        if training.monotone:
            params["monotone_constraints"] = training.signs
        model = lightgbm.train(params, rows, int(params.pop("trees")))
        trees = LightGBMTrees(model, model.current_iteration())
        return [Forest(trees, family, float(centre))] * len(lengths)
