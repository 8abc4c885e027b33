"""The models that can be named. Each learner declares all else that is particular to it."""

from rsmtune.errors import InputError

# Importing these makes their components known, so that stored models can be opened.
from rsmtune.models import composites  # noqa: F401
from rsmtune.models.cann import network  # noqa: F401
from rsmtune.models.cann.learner import CANNLearner
from rsmtune.models.linear.glm import GLMLearner
from rsmtune.models.protocol import Learner
from rsmtune.models.scikit import component  # noqa: F401
from rsmtune.models.tariff.learner import TariffLearner
from rsmtune.models.trees.catboost import CatBoostLearner
from rsmtune.models.trees.forest import ForestLearner
from rsmtune.models.trees.lightgbm import LightGBMLearner

#: By name, in the order in which `auto` tries them. The first is its default to beat.
MODELS: dict[str, type[Learner]] = {
    "tariff": TariffLearner,
    "lightgbm": LightGBMLearner,
    "glm": GLMLearner,
    "catboost": CatBoostLearner,
    "cann": CANNLearner,
    "forest": ForestLearner,
}


def find_learner(model: object) -> Learner:
    """The learner for a model's name, or for a scikit-learn estimator."""
    if isinstance(model, Learner):
        return model
    if isinstance(model, str) and model.lower() in MODELS:
        return MODELS[model.lower()]()
    if all(hasattr(model, method) for method in ("fit", "predict", "get_params")):
        from rsmtune.models.scikit.learner import SklearnLearner

        return SklearnLearner(model)
    raise InputError(
        f"`model` must be one of {', '.join(sorted(MODELS))} or a scikit-learn estimator, "
        f"not {model!r}."
    )
