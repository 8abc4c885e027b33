"""Boosted trees and forests as a scikit-learn estimator, for single fits outside a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike

from rsmtune.errors import InputError
from rsmtune.models.estimators import Estimator, Table
from rsmtune.models.fitted import Model
from rsmtune.models.linear.glm import fit_family
from rsmtune.models.protocol import Learner
from rsmtune.models.setup import check_settings, describe_task
from rsmtune.models.training import Training
from rsmtune.models.trees.catboost import CatBoostLearner
from rsmtune.models.trees.forest import ForestLearner
from rsmtune.models.trees.lightgbm import LightGBMLearner

_LEARNERS: tuple[type[Learner], ...] = (CatBoostLearner, LightGBMLearner, ForestLearner)


class TreeModel(Estimator):
    """CatBoost, LightGBM or a forest, with the exposure handled by the family.

    Parameters
    ----------
    model
        ``"catboost"``, ``"lightgbm"`` or ``"forest"``.
    params
        Its settings by name, as a study takes them. Without a number of trees, boosting stops
        early on a tenth of the rows, and is then fitted to all.
    monotone
        By numeric column, ``"+"`` or ``"-"``: the price never moves the other way.
    random_state
        The seed.
    family, tweedie_power, categorical, exposure, offset
        As in `GLM`.

    Examples
    --------
    >>> from rsmtune import simulate_portfolio
    >>> data = simulate_portfolio(2000)
    >>> X, years = data[["DrivAge", "Region"]], data["Exposure"]
    >>> model = TreeModel("lightgbm", {"num_leaves": 4}).fit(X, data["ClaimNb"], exposure=years)
    >>> bool(round(model.predict(X, exposure=years).sum()) == data["ClaimNb"].sum())
    True
    """

    def __init__(
        self,
        model: str = "catboost",
        params: Mapping[str, Any] | None = None,
        *,
        monotone: Mapping[str, str | int] | None = None,
        random_state: int = 0,
        family: str = "poisson",
        tweedie_power: float = 1.5,
        categorical: Sequence[str] = (),
        exposure: str | None = None,
        offset: str | None = None,
    ) -> None:
        self.model = model
        self.params = params
        self.monotone = monotone
        self.random_state = random_state
        self.family = family
        self.tweedie_power = tweedie_power
        self.categorical = categorical
        self.exposure = exposure
        self.offset = offset

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        exposure: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the trees. The family decides how `exposure` enters."""
        learners = {each.name: each for each in _LEARNERS}
        if self.model not in learners:
            raise InputError(f"`model` must be one of {', '.join(learners)}, not {self.model!r}.")
        portfolio, family, roles = self._prepare(
            X, y, exposure=exposure, weight=sample_weight, offset=offset
        )
        learner, settings = learners[self.model](), dict(self.params or {})
        check_settings(learner, [settings], describe_task(portfolio, family, roles), list(settings))
        training = Training.prepare(portfolio, family, roles)
        training = replace(training, family=fit_family(training))
        trees = learner.fit_many(training, [settings], self.random_state, final=True)
        model = Model.balanced(training, trees, known=training.link_values(trees[0]))
        self._keep(model, portfolio, roles)
        return self
