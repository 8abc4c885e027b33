"""Models from outside the package, in a module that workers can import."""

import json
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

import rsmtune as rt
from rsmtune.models.component import Component
from rsmtune.models.protocol import Learner


@dataclass
class Slope(Learner, Component):
    """A model from outside: a shrunken slope in the first feature."""

    name = kind = "slope"
    defaults = {"shrinkage": 0.0}  # noqa: RUF012
    slope: float = 0.0

    def default_factors(self, rows, params):
        return {"shrinkage": rt.Real(0, 1)}

    def fit(self, training, settings, lengths, seed, *, final):
        residual, weight = training.working_residuals()
        slope = np.polyfit(training.x[:, 0], residual, 1, w=np.sqrt(weight))[0]
        return [replace(self, slope=(1 - settings["shrinkage"]) * slope)] * len(lengths)

    def predict_link(self, x):
        return self.slope * x[:, 0]

    def save(self, stem):
        stem.with_suffix(".json").write_text(json.dumps(self.slope))

    @classmethod
    def load(cls, stem, trusted):
        return cls(json.loads(stem.with_suffix(".json").read_text()))


class Fussy(RegressorMixin, BaseEstimator):
    """A flat rate that cannot be fitted to fewer than some rows."""

    def __init__(self, fewest=0):
        self.fewest = fewest

    def fit(self, x, y, sample_weight=None):
        if len(x) < self.fewest:
            raise ValueError("wrong size")
        return self

    def predict(self, x):
        return np.full(len(x), 0.1)
