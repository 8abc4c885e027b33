"""The CANN and the GLM as scikit-learn estimators, for single fits outside a study."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from rsmtune.data.columns import Floats, as_table
from rsmtune.data.portfolio import Portfolio, assemble
from rsmtune.data.roles import Roles
from rsmtune.errors import InputError
from rsmtune.models.cann.export import keras_inputs, to_keras
from rsmtune.models.cann.learner import CANNLearner
from rsmtune.models.catalogue import describe_task, with_base
from rsmtune.models.families import Family
from rsmtune.models.fitted import Model, annual_tariff
from rsmtune.models.glm import GLMLearner, fit_glm
from rsmtune.models.protocol import Training

Table: TypeAlias = pd.DataFrame | ArrayLike


def _table(features: Table, **vectors: ArrayLike | None) -> pd.DataFrame:
    """The features with each given vector as a column, under a name that no feature has."""
    if not isinstance(features, pd.DataFrame):
        matrix = np.asarray(features)
        if matrix.ndim != 2:
            raise InputError(f"`X` must have rows and columns, not {matrix.ndim} dimensions.")
        features = pd.DataFrame(matrix).rename(columns=lambda j: f"x{j + 1}").infer_objects()
    table = as_table(features, "X").reset_index(drop=True)
    for name, vector in vectors.items():
        if vector is not None:
            if np.size(vector) != len(table):
                raise InputError(f"`{name}` has {np.size(vector)} values for {len(table)} rows.")
            table[f"({name})"] = np.ravel(vector)
    return table


class _Estimator(RegressorMixin, BaseEstimator):
    family: str
    tweedie_power: float
    categorical: Sequence[str]
    model_: Model

    def _prepare(self, X: Table, y: ArrayLike, **given: Any) -> tuple[Portfolio, Training]:
        table = _table(X, y=y, **given)
        named: dict[str, Any] = {k: f"({k})" for k, vector in given.items() if vector is not None}
        roles = Roles("(y)", categorical=self.categorical, **named).resolve(table)
        portfolio, _ = assemble(table, roles)
        family = Family.named(
            self.family, has_exposure="exposure" in named, tweedie_power=self.tweedie_power
        )
        family.check_target(portfolio, table["(y)"])
        if roles.baseline:
            annual_tariff(family, table[roles.baseline])
        self.n_features_in_ = table.shape[1] - 1 - len(named)
        return portfolio, Training.prepare(portfolio, family)

    def _for(self, X: Table, **given: ArrayLike | None) -> tuple[Model, pd.DataFrame]:
        check_is_fitted(self, "model_")
        if (given["baseline"] is None) != (self.model_.baseline is None):
            raise InputError(
                "`baseline` must be given both in fitting and in prediction, or in neither."
            )
        named: dict[str, Any] = {k: f"({k})" for k, vector in given.items() if vector is not None}
        return replace(self.model_, **named), _table(X, **given)

    def predict(
        self,
        X: Table,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        baseline: ArrayLike | None = None,
    ) -> Floats:
        """The expected target over `exposure`; without it, for one unit of exposure."""
        model, table = self._for(X, exposure=exposure, offset=offset, baseline=baseline)
        return model.predict(table)


class GLM(_Estimator):
    """A generalised linear model.

    Parameters
    ----------
    formula
        The right-hand side, such as ``"Region + log(Density)"``; a recipe for freMTPL2freq
        (``"glm1"``, ``"glm2"``, ``"glm3"``, ``"glm2_raw"``, ``"paper"``); or ``"auto"``, which
        gives each number a linear spline and shrinks each level toward the mean.
    family, tweedie_power
        The response's distribution.
    penalty
        The prior precision of a level's effect. By default 25 for ``"auto"``, else none.
    smoothing, knots
        The stiffness of the automatic splines, and their number of pieces.
    categorical
        Numeric columns to treat as categories.

    Examples
    --------
    >>> x = pd.DataFrame({"x": [1, 1.5, 2, 3]})
    >>> GLM("x").fit(x, [0, 1, 2, 2], exposure=[1, 1, 2, 2]).coefficients_.round(4).tolist()
    [-1.0846, 0.4115]
    """

    def __init__(
        self,
        formula: str = "auto",
        *,
        family: str = "poisson",
        tweedie_power: float = 1.5,
        penalty: float | None = None,
        smoothing: float = 5.0,
        knots: int = 8,
        categorical: Sequence[str] = (),
    ) -> None:
        self.formula = formula
        self.family = family
        self.tweedie_power = tweedie_power
        self.penalty = penalty
        self.smoothing = smoothing
        self.knots = knots
        self.categorical = categorical

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        exposure: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. The family decides how `exposure` enters."""
        portfolio, training = self._prepare(
            X, y, exposure=exposure, weight=sample_weight, offset=offset
        )
        settings = {name: getattr(self, name) for name in GLMLearner.defaults}
        GLMLearner().check(settings, describe_task(portfolio, training.family, {}))
        linear = fit_glm(training, **settings)
        self.coefficients_ = linear.coefficients
        self.model_ = Model.balanced(training, [linear])
        return self


class CANN(_Estimator):
    """A combined actuarial neural network: ``link(rate) = GLM + network``.

    Training starts exactly at the GLM, or at the `baseline` given to `fit`.

    Parameters
    ----------
    hidden, activation
        The hidden layers' widths, and ``"tanh"`` or ``"relu"``.
    epochs, batch_size
        Without `early_stopping`, each network trains for exactly `epochs`.
    optimizer, learning_rate
        adagrad, adadelta, sgd, rmsprop, adam, adamax or nadam. The rate defaults to one at
        which that optimizer learns; ``"keras"`` gives Keras's default.
    embedding, bins
        The dimensions of each embedding; and, above 1, the number of bins by which each
        numeric column is embedded too, which lets the network follow sharp steps.
    weight_decay, averaging
        Decoupled decay, and the span in epochs of a running average of the weights.
    early_stopping, patience
        Stop on a tenth of the rows, after `patience` epochs without a gain.
    seeds, random_state
        How many networks are averaged on the link scale, and the first one's seed.
    glm, family, tweedie_power, categorical
        As `formula` and the arguments of the same names in `GLM`.

    Examples
    --------
    >>> from rsmtune import simulate_portfolio
    >>> data = simulate_portfolio(2000)
    >>> X, years = data[["DrivAge", "VehPower", "Region"]], data["Exposure"]
    >>> model = CANN(hidden=(8,), epochs=3).fit(X, data["ClaimNb"], exposure=years)
    >>> bool(round(model.predict(X, exposure=years).sum()) == data["ClaimNb"].sum())
    True
    """

    def __init__(
        self,
        hidden: Sequence[int] = (20, 15, 10),
        *,
        epochs: int = 100,
        batch_size: int = 10_000,
        optimizer: str = "nadam",
        learning_rate: float | str | None = None,
        activation: str = "tanh",
        embedding: int = 2,
        bins: int = 0,
        weight_decay: float = 0.0,
        averaging: float = 0.0,
        early_stopping: bool = False,
        patience: int = 8,
        seeds: int = 1,
        random_state: int = 0,
        glm: str = "auto",
        family: str = "poisson",
        tweedie_power: float = 1.5,
        categorical: Sequence[str] = (),
    ) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.activation = activation
        self.embedding = embedding
        self.bins = bins
        self.weight_decay = weight_decay
        self.averaging = averaging
        self.early_stopping = early_stopping
        self.patience = patience
        self.seeds = seeds
        self.random_state = random_state
        self.glm = glm
        self.family = family
        self.tweedie_power = tweedie_power
        self.categorical = categorical

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        exposure: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        baseline: ArrayLike | None = None,
    ) -> Self:
        """Fit the GLM and then the networks. `baseline`, in annual rates, replaces the GLM."""
        portfolio, training = self._prepare(
            X, y, exposure=exposure, weight=sample_weight, offset=offset, baseline=baseline
        )
        learner = CANNLearner()
        settings = {k: v for k, v in self.get_params().items() if k in learner.defaults}
        learner.check(settings, describe_task(portfolio, training.family, {}))
        base = fit_glm(training, self.glm) if baseline is None else None
        training = with_base(training, portfolio, base)
        seeds = range(self.random_state, self.random_state + self.seeds)
        members = [learner.fit_many(training, [settings], seed)[0] for seed in seeds]
        self.epochs_ = [member.length for member in members]
        model = Model.balanced(training, members, base)
        self.model_ = replace(model, baseline=None if base else "(baseline)")
        return self

    def to_keras(self) -> Any:
        """The fitted model as a `keras.Model` that takes `keras_inputs`."""
        check_is_fitted(self, "model_")
        return to_keras(self.model_)

    def keras_inputs(
        self,
        X: Table,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        baseline: ArrayLike | None = None,
    ) -> dict[str, np.ndarray]:
        """Rows as the exported Keras model takes them."""
        return keras_inputs(*self._for(X, exposure=exposure, offset=offset, baseline=baseline))
