"""Finding a learner by name, checking its settings, and giving it its base."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rsmtune.data.portfolio import Portfolio
from rsmtune.errors import InputError
from rsmtune.models.cann.learner import CANNLearner
from rsmtune.models.catboost import CatBoostLearner
from rsmtune.models.families import Family
from rsmtune.models.forest import ForestLearner
from rsmtune.models.glm import GLMLearner
from rsmtune.models.lightgbm import LightGBMLearner
from rsmtune.models.protocol import Learner, Scorer, Task, Training

LEARNERS: dict[str, type[Learner]] = {
    "cann": CANNLearner,
    "catboost": CatBoostLearner,
    "lightgbm": LightGBMLearner,
    "forest": ForestLearner,
    "glm": GLMLearner,
}


def find_learner(model: object) -> Learner:
    """The learner for a model's name, or for a scikit-learn estimator."""
    if isinstance(model, Learner):
        return model
    if isinstance(model, str) and model.lower() in LEARNERS:
        return LEARNERS[model.lower()]()
    if all(hasattr(model, method) for method in ("fit", "predict", "get_params")):
        from rsmtune.models.sklearn import SklearnLearner

        return SklearnLearner(model)
    raise InputError(
        f"`model` must be one of {', '.join(LEARNERS)} or a scikit-learn estimator, not {model!r}."
    )


def describe_task(portfolio: Portfolio, family: Family, monotone: Mapping[str, int]) -> Task:
    """What learners need to know of a portfolio."""
    response = family.response(portfolio)
    return Task(
        family,
        has_categories=any(dtype == "category" for dtype in portfolio.features.dtypes),
        has_offset=bool(response.offset.any()),
        has_weight=bool(response.weight.min() < response.weight.max()),
        monotone=bool(monotone),
    )


def check_settings(
    learner: Learner, candidates: Sequence[Mapping[str, Any]], task: Task, chosen: Sequence[str]
) -> None:
    """Refuse invalid settings, and any `chosen` one that does nothing in every candidate."""
    for settings in candidates:
        learner.check(settings, task)
    completed = [learner.complete(settings) for settings in candidates]
    for name in chosen:
        own_name = learner.aliases.get(name, name)
        reasons = [learner.why_ignored(own_name, settings, task) for settings in completed]
        if all(reasons):
            raise InputError(f"The {learner.name} model would ignore `{name}`: {reasons[0]}.")


def with_base(training: Training, portfolio: Portfolio, glm: Scorer | None) -> Training:
    """Training rows that start from a GLM or, without one, from the portfolio's tariff."""
    if glm is not None:
        return replace(training, start=glm.score(training.x))
    assert portfolio.baseline is not None
    return replace(training, start=training.family.to_link(portfolio.baseline))
