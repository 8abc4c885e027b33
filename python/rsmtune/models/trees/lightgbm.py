"""LightGBM."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.doe.factors import Factor, Integer, Real
from rsmtune.models.component import Component
from rsmtune.models.families import Binomial, Family, Gamma, Gaussian, Poisson, Tweedie
from rsmtune.models.libraries import import_library
from rsmtune.models.protocol import AutoEntry, Settings, Task
from rsmtune.models.training import Training
from rsmtune.models.trees.boosting import (
    BoostedTrees,
    Boosting,
    Problem,
    prediction_threads,
    usual_leaf_size,
)
from rsmtune.models.trees.shapley import tree_contributions

# Any other family's slope and information are passed to LightGBM as a function.
_OBJECTIVES: dict[type[Family], str] = {
    Gaussian: "regression",
    Binomial: "cross_entropy",
    Poisson: "poisson",
    Gamma: "gamma",
    Tweedie: "tweedie",
}
_LARGEST_STEP = 1.0  # of one tree, on the link scale
REPEATABLE = {
    "deterministic": True,
    "force_row_wise": True,
    "feature_pre_filter": False,
    "num_threads": 1,
    "verbosity": -1,
}


@dataclass
class LightGBMTrees(BoostedTrees):
    """The first `length` trees of a LightGBM model."""

    kind: ClassVar[str] = "lightgbm"
    model: Any
    length: int

    def predict_link(self, x: Floats) -> Floats:
        raw = self.model.predict(
            x, 0, self.length, raw_score=True, num_threads=prediction_threads(x)
        )
        return np.asarray(raw)

    def contributions(self, x: Floats, typical: Floats, free: Sequence[int]) -> Floats:  # noqa: ARG002
        return tree_contributions(self.model, self.length, x, typical)

    def save(self, stem: Path) -> None:
        stem.with_suffix(".txt").write_text(self.model.model_to_string(self.length))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:  # noqa: ARG003
        text = stem.with_suffix(".txt").read_text()
        # Given the trees' sizes, LightGBM parses them in threads, and aborts on any error there.
        sizes = re.search("^tree_sizes=(.*)\n", text, re.MULTILINE)
        trees = re.search("^Tree=0$.*(?=^end of trees)", text, re.MULTILINE | re.DOTALL)
        if not (sizes and trees) or len(trees[0]) != sum(map(int, sizes[1].split())):
            raise ValueError("its trees are incomplete")
        whole_trees = text[: trees.end()].replace(sizes[0], "") + "end of trees\n"
        model = import_library("lightgbm").Booster(model_str=whole_trees)
        return cls(model, model.current_iteration())


class LightGBMLearner(Boosting):
    """LightGBM, made deterministic."""

    name = "lightgbm"
    length_setting = "num_iterations"
    seed_setting = "seed"
    library = "lightgbm"
    defaults: ClassVar[Mapping[str, Any]] = {
        "num_iterations": 2000,
        "learning_rate": 0.05,
        "num_leaves": 31,
        "min_data_in_leaf": 20,
        "early_stopping": False,
        "patience": 50,
    }
    aliases: ClassVar[Mapping[str, str]] = {
        "n_estimators": "num_iterations",
        "iterations": "num_iterations",
        "trees": "num_iterations",
        "eta": "learning_rate",
        "depth": "max_depth",
        "min_child_samples": "min_data_in_leaf",
        "min_child_weight": "min_sum_hessian_in_leaf",
        "min_split_gain": "min_gain_to_split",
        "colsample_bytree": "feature_fraction",
        "subsample": "bagging_fraction",
        "reg_alpha": "lambda_l1",
        "reg_lambda": "lambda_l2",
        "random_state": "seed",
    }
    ranges: ClassVar[Mapping[str, tuple[float, float, bool]]] = {
        "num_iterations": (1, 100_000, True),
        "learning_rate": (1e-6, np.inf, False),
        "num_leaves": (2, 131_072, True),
        "max_depth": (-1, 1000, True),
        "min_data_in_leaf": (1, np.inf, True),
        "min_sum_hessian_in_leaf": (0, np.inf, False),
        "min_gain_to_split": (0, np.inf, False),
        "feature_fraction": (1e-3, 1, False),
        "feature_fraction_bynode": (1e-3, 1, False),
        "bagging_fraction": (1e-3, 1, False),
        "bagging_freq": (1, np.inf, True),
        "lambda_l1": (0, np.inf, False),
        "lambda_l2": (0, np.inf, False),
        "path_smooth": (0, np.inf, False),
        "max_bin": (2, 65_535, True),
        "cat_smooth": (0, np.inf, False),
        "cat_l2": (0, np.inf, False),
        "min_data_per_group": (1, np.inf, True),
        "max_cat_to_onehot": (1, np.inf, True),
        "seed": (0, 2**31 - 1, True),
    }
    options: ClassVar[Mapping[str, Sequence[Any]]] = {"extra_trees": (True, False)}

    def default_factors(self, rows: int, params: Settings) -> dict[str, Factor]:  # noqa: ARG002
        leaf = usual_leaf_size(rows)
        largest_leaf = max(min(leaf * 8, rows // 10), 40)
        return {
            "learning_rate": Real(0.015, 0.2, log=True, default=0.05),
            "num_leaves": Integer(3, 127, log=True, default=31, bounds=(2, 511)),
            "min_data_in_leaf": Integer(max(leaf // 16, 3), largest_leaf, log=True, default=leaf),
            "feature_fraction": Real(0.3, 1, default=0.8, bounds=(0.1, 1)),
            "bagging_fraction": Real(0.5, 1, default=1, bounds=(0.2, 1)),
            "lambda_l2": Real(0.1, 300, log=True, default=1, bounds=(0.01, 10_000)),
        }

    def revision(self, family: Family) -> int:
        return 1 if family.link.is_additive else 2

    def auto_entries(self) -> list[AutoEntry]:
        return [AutoEntry(self.name, seeds=3, is_quick=True)]

    def why_ignored(self, name: str, settings: Settings, task: Task) -> str | None:
        categorical = ("cat_smooth", "cat_l2", "min_data_per_group", "max_cat_to_onehot")
        if name in categorical and not task.has_categories:
            return "no feature is categorical"
        if name == "bagging_freq" and settings.get("bagging_fraction", 1) == 1:
            return "it needs a bagging_fraction below 1"
        if name == "max_depth" and settings["max_depth"] >= settings["num_leaves"]:
            return "no tree of that many leaves is so deep"
        if name == "num_leaves" and 0 < settings.get("max_depth", 0) < np.log2(settings[name]):
            return "no tree of that max_depth has so many leaves"
        return super().why_ignored(name, settings, task)

    def cost(self, settings: Settings, length: float | None) -> float:
        return float((length or settings["num_iterations"]) * np.log2(settings["num_leaves"]))

    def boost(
        self,
        training: Training,
        params: Settings,
        fitting: Problem,
        stopping: Problem | None,
        patience: int,
    ) -> tuple[Any, list[float]]:
        lightgbm, family = import_library("lightgbm"), training.family

        def stopping_loss(eta: Floats, _: Any) -> tuple[str, float, bool]:
            assert stopping is not None
            return "loss", float(stopping.weight @ family.loss(stopping.label, eta)), False

        params, rows = _native_params(training, params, fitting), _dataset(training, fitting)
        rounds = params.pop("num_iterations")
        if stopping is None:
            return lightgbm.train(params, rows, rounds), []
        history: dict[str, dict[str, list[Any]]] = {}
        model = lightgbm.train(
            params,
            rows,
            rounds,
            valid_sets=[_dataset(training, stopping, rows)],
            feval=None if type(family) in _OBJECTIVES else stopping_loss,
            callbacks=[
                lightgbm.early_stopping(patience, verbose=False),
                lightgbm.record_evaluation(history),
            ],
        )
        return model, next(iter(history["valid_0"].values()))

    def first_trees(self, training: Training, model: Any, count: int) -> Component:  # noqa: ARG002
        return LightGBMTrees(model, min(count, model.current_iteration()))

    def final_trees(self, training: Training, params: Settings, problem: Problem) -> Component:
        """Also keep the rows' link values: predicting them would take as long as the whole fit."""
        lightgbm = import_library("lightgbm")
        params, rows = _native_params(training, params, problem), _dataset(training, problem)
        rounds = params.pop("num_iterations")
        booster = lightgbm.train(params, rows, rounds, keep_training_booster=True)
        model = lightgbm.Booster(model_str=booster.model_to_string())
        trees = self.first_trees(training, model, rounds)

        def keep(sums: Floats, _: Any) -> tuple[str, float, bool]:
            training.keep_link_values(trees, sums - (0 if problem.start is None else problem.start))
            return "none", 0.0, False

        # Without an objective, LightGBM passes a metric the sums of its trees as they are.
        booster.reset_parameter({"objective": "none"})
        booster.eval_train(keep)
        return trees


def _dataset(training: Training, rows: Problem, reference: Any = None) -> Any:
    return import_library("lightgbm").Dataset(
        rows.x,
        rows.label,
        reference=reference,
        weight=rows.weight,
        init_score=rows.start,
        categorical_feature=list(training.schema.categorical),
    )


def _native_params(training: Training, params: Settings, fitting: Problem) -> Settings:
    """The settings with all else that LightGBM needs for this family and these rows."""
    family = training.family

    def derivatives(eta: Floats, _: Any) -> tuple[Floats, Floats]:
        weight = fitting.weight
        return weight * family.slope(fitting.label, eta), weight * family.information(eta)

    native = {
        # LightGBM ignores `bagging_fraction` until a frequency is given.
        "bagging_freq": int(params.get("bagging_fraction", 1) < 1),
        **params,
        "objective": _OBJECTIVES.get(type(family), derivatives),
        **({} if type(family) in _OBJECTIVES else {"metric": "None"}),
        **({"tweedie_variance_power": family.power} if isinstance(family, Tweedie) else {}),
        **({"monotone_constraints": training.signs} if training.monotone else {}),
        **REPEATABLE,
    }
    if not family.link.is_additive:
        # A leaf's Newton step has no bound, and where it overshoots the next one is larger.
        native["max_delta_step"] = _LARGEST_STEP / params["learning_rate"]
    return native
