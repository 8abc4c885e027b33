"""Settings that did well beside a tariff on other tables, which `auto` therefore tries early.

`benchmarks/learn_starts.py` picks them, and gives their order.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rsmtune.automl.candidates import Candidate
from rsmtune.doe.factors import Settings


@dataclass(frozen=True)
class Start:
    """A model with `coded` values of its factors, which so suit any table, and `other` settings."""

    model: str
    coded: Mapping[str, float] = field(default_factory=dict)
    other: Mapping[str, Any] = field(default_factory=dict)

    def settings(self, candidate: Candidate) -> Settings:
        """The settings in the natural units of this candidate's factors."""
        factors = (candidate.space or {}).items()
        moved = {name: f.decode(self.coded[name]) for name, f in factors if name in self.coded}
        return {**candidate.default, **moved, **self.other}


STARTS = (
    Start("tariff", {"shrinkage": 0.3, "smoothing": -0.5, "evidence": -0.9, "bins": -1.0}),
    Start(
        "cann",
        {
            "learning_rate": 0.6,
            "batch_size": 0.6,
            "weight_decay": -0.4,
            "bins": 0.6,
            "embedding": -0.5,
            "n1": -0.3,
            "layers": -0.2,
        },
    ),
    Start(
        "lightgbm",
        {
            "learning_rate": 1.0,
            "num_leaves": 0.1,
            "min_data_in_leaf": -1.0,
            "feature_fraction": 0.5,
            "bagging_fraction": 1.0,
            "lambda_l2": 0.2,
        },
        {"extra_trees": True},
    ),
    Start(
        "tariff",
        {"shrinkage": 0.7, "smoothing": -0.9, "evidence": 0.5, "bins": -0.6},
        {"max_loss": 0},
    ),
    Start(
        "cann",
        {
            "learning_rate": 0.1,
            "batch_size": -0.8,
            "weight_decay": -0.2,
            "bins": -1.0,
            "embedding": 0.5,
            "n1": 0.7,
            "layers": -0.7,
        },
    ),
    Start(
        "catboost",
        {
            "learning_rate": -0.1,
            "depth": 0.2,
            "l2_leaf_reg": -0.7,
            "random_strength": 0.5,
            "rsm": -0.4,
        },
    ),
    Start(
        "lightgbm",
        {
            "learning_rate": 0.6,
            "num_leaves": -0.4,
            "min_data_in_leaf": -0.5,
            "feature_fraction": 0.7,
            "bagging_fraction": 0.8,
            "lambda_l2": 0.0,
        },
    ),
    Start(
        "lightgbm",
        {
            "learning_rate": 0.6,
            "num_leaves": -0.5,
            "min_data_in_leaf": 0.8,
            "feature_fraction": -0.9,
            "bagging_fraction": -0.3,
            "lambda_l2": -0.7,
        },
        {"extra_trees": True},
    ),
)
