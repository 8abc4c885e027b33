"""Any scikit-learn regressor, classifier or pipeline."""

import copy
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from rsmtune.data.columns import Floats
from rsmtune.errors import InputError
from rsmtune.models.component import Component
from rsmtune.models.protocol import Learner, Settings, Task
from rsmtune.models.scikit.component import FLOOR, FittedEstimator, is_classifier, model_input
from rsmtune.models.scikit.files import (
    refuse_unstorable,
    unusual_types,
)
from rsmtune.models.training import Training


def _library(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def _parts(estimator: Any) -> Iterator[Any]:
    """An estimator, and every estimator inside it."""
    yield estimator
    for part in estimator.get_params().values():
        if hasattr(part, "get_params") and not isinstance(part, type):
            yield part


def _unfitted_copy(estimator: Any) -> Any:
    # CatBoost's estimators copy their list of categorical features, which `clone` forbids.
    if _library(estimator) == "catboost":
        return type(estimator)(**copy.deepcopy(estimator.get_params()))
    return clone(estimator)


def _run_parameters(estimator: Any, seed: int) -> dict[str, Any]:
    """An estimator's seed; and what keeps a boosting library quiet, and on its worker's core."""
    given = estimator.get_params(deep=False)
    if _library(estimator) == "catboost":
        # It refuses two synonyms of one parameter.
        seeded = {"random_seed" if "random_seed" in given else "random_state": seed}
        quiet = {} if {"verbose", "silent", "logging_level"} & set(given) else {"verbose": False}
        return seeded | quiet | {"allow_writing_files": False, "thread_count": 1}
    seeded = {"random_state": seed} if "random_state" in given else {}
    return seeded | ({"verbose": -1, "n_jobs": 1} if _library(estimator) == "lightgbm" else {})


def _takes_named_columns(estimator: Any) -> bool:
    """Whether an estimator prepares its own columns."""
    return isinstance(estimator, Pipeline) or any(
        isinstance(part, ColumnTransformer) or part.get_params(deep=False).get("cat_features")
        for part in _parts(estimator)
    )


def _weight_argument(estimator: Any) -> str | None:
    """The argument of `fit` by which weights reach every model in an estimator, if any."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := _weight_argument(last)) and f"{name}__{inner}"
    if isinstance(estimator, TransformedTargetRegressor) and estimator.regressor is not None:
        return _weight_argument(estimator.regressor)
    members = [member for _, member in getattr(estimator, "estimators", ()) if member != "drop"]
    takes_weights = all(map(_weight_argument, members)) and (
        bool(members)
        or isinstance(estimator, TransformedTargetRegressor)
        or has_fit_parameter(estimator, "sample_weight")
    )
    return "sample_weight" if takes_weights else None


class _WeightedPipeline(Pipeline):
    """A pipeline that takes `sample_weight` by that name, as stacking and voting pass it on."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return super().fit(X, y, **{str(_weight_argument(self)): sample_weight})


def _fit_weighted(estimator: Any, features: Any, y: Floats, weight: Floats) -> None:
    ensembles = [part for part in _parts(estimator) if hasattr(part, "estimators")]
    for ensemble in ensembles:
        for _, member in ensemble.estimators:
            if type(member) is Pipeline:
                member.__class__ = _WeightedPipeline
    estimator.fit(features, y, **{str(_weight_argument(estimator)): weight})
    _restore_pipelines(estimator)


def _restore_pipelines(value: Any) -> None:
    """Leave only scikit-learn's own types in a fitted estimator, since it may be stored."""
    if type(value) is _WeightedPipeline:
        value.__class__ = Pipeline
    if isinstance(value, list | tuple):
        for each in value:
            _restore_pipelines(each)
    elif hasattr(value, "get_params"):
        _restore_pipelines(list(value.__dict__.values()))


class SklearnLearner(Learner):
    """An estimator; the settings are its parameters."""

    honours_monotone = False

    def __init__(self, estimator: Any) -> None:
        self.estimator = _unfitted_copy(estimator)
        self.name = type(estimator).__name__

    def describe(self) -> str:
        if _library(self.estimator) == "sklearn":
            text = " ".join(self.estimator.__repr__(N_CHAR_MAX=10**6).split())
        else:
            text = f"{self.name}({self.estimator.get_params()})"
        return re.sub(" at 0x[0-9a-f]+", "", text)

    def known(self) -> list[str]:
        # CatBoost's estimators report only the parameters that were given.
        own = self.estimator.get_params()
        prefixed = {"": self.estimator} | {f"{name}__": part for name, part in own.items()}
        unset = [
            prefix + name
            for prefix, part in prefixed.items()
            if _library(part) == "catboost"
            for name in inspect.signature(type(part)).parameters
        ]
        return list(dict.fromkeys([*own, *unset]))

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        super().check(settings, task)
        is_binomial = task.family.is_probability
        if is_classifier(self.estimator) and not (
            is_binomial and hasattr(self.estimator, "predict_proba")
        ):
            raise InputError(f"{self.name} needs the binomial family and a `predict_proba`.")
        if is_binomial and task.has_offset:
            raise InputError(
                f"{self.name} cannot take an exposure or offset in the binomial family; "
                "glm, cann, catboost and lightgbm can."
            )
        needs_weights = task.has_weight or (task.has_offset and task.family.link.is_multiplicative)
        if needs_weights and not _weight_argument(self.estimator):
            raise InputError(
                f"{self.name}, or a model inside it, takes no `sample_weight`, which exposures "
                "and weights need."
            )

    def own_types(self) -> list[str]:
        return unusual_types(self.estimator)

    def check_storable(self) -> None:
        refuse_unstorable(self.estimator)

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,  # noqa: ARG002
    ) -> list[Component]:
        estimator = _unfitted_copy(self.estimator)
        for part in _parts(estimator):
            part.set_params(**_run_parameters(part, seed))
        estimator.set_params(**settings)
        response, family = training.response, training.family
        y, weight = response.y - response.offset, response.weight
        if family.link.is_multiplicative:
            # Under a log link, this rate with this weight has the deviance of the offset model.
            y = response.y / np.exp(response.offset)
            weight = weight * np.exp((2 - family.power) * response.offset)
        named = _takes_named_columns(estimator)
        features = model_input(training.schema, training.x, named=named)
        if np.ptp(weight):
            _fit_weighted(estimator, features, y, weight / weight.mean())
        else:
            estimator.fit(features, y)
        floor = FLOOR * float(np.average(y, weights=weight))
        return [FittedEstimator(estimator, training.schema, family, floor, named)] * len(lengths)
