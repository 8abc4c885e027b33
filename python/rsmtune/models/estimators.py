"""The CANN and the GLM as scikit-learn estimators, for single fits outside a study."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from rsmtune.data.columns import Floats, as_table
from rsmtune.data.exposure import usual_longest
from rsmtune.data.portfolio import Portfolio, assemble
from rsmtune.data.roles import resolve_roles
from rsmtune.errors import InputError
from rsmtune.frames import is_table
from rsmtune.models.cann.export import keras_inputs, to_keras
from rsmtune.models.cann.learner import CANNLearner
from rsmtune.models.families import Family, find_family
from rsmtune.models.fitted import Model, annual_baseline
from rsmtune.models.linear.glm import GLMLearner, fit_family, fit_glm
from rsmtune.models.protocol import require_range
from rsmtune.models.scikit.callers import refuse_fit_for_scorer, refuse_prediction_for_scorer
from rsmtune.models.setup import describe_task, fit_base, with_base
from rsmtune.models.training import Training
from rsmtune.spec import Roles

Table: TypeAlias = pd.DataFrame | ArrayLike
_VECTORS = ("exposure", "offset", "baseline")
_FEATURE_ROLES = ("categorical", "monotone", "coordinates", "nested", "ordered")


def feature_table(features: Table) -> pd.DataFrame:
    """Return `X` as a frame whose rows are numbered from 0. A matrix gets the columns x1, x2..."""
    if not is_table(features):
        matrix = np.asarray(features)
        if matrix.ndim != 2:
            raise InputError(f"`X` must have rows and columns, not {matrix.ndim} dimensions.")
        features = pd.DataFrame(matrix).rename(columns=lambda j: f"x{j + 1}").infer_objects()
    return as_table(features, "X").reset_index(drop=True)


class Estimator(RegressorMixin, BaseEstimator):
    """What the estimators share: reading `X` and the vectors, predicting, and scoring."""

    family: str
    tweedie_power: float
    categorical: Sequence[str]
    exposure: str | None
    offset: str | None
    model_: Model

    def _with_vectors(
        self, X: Table, **vectors: ArrayLike | None
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The features with each vector as a column, and those columns' names by role."""
        table, columns = feature_table(X), {}
        for role, vector in vectors.items():
            named = getattr(self, role) if role in ("exposure", "offset") else None
            if named is not None and vector is not None:
                raise InputError(
                    f"`{role}` is given twice: as the column {named!r}, and as values."
                )
            if named is not None:
                columns[role] = named
            elif vector is not None:
                if np.size(vector) != len(table):
                    raise InputError(
                        f"`{role}` has {np.size(vector)} values for {len(table)} rows."
                    )
                columns[role] = f"({role})"
                table[columns[role]] = np.ravel(vector)
        return table, columns

    def _prepare(self, X: Table, y: ArrayLike, **vectors: Any) -> tuple[Portfolio, Family, Roles]:
        if "random_state" in self.get_params():
            require_range(self.get_params(), "random_state", 0, 2**31, whole=True)
        for role in ("exposure", "offset"):
            if vectors[role] is not None:
                refuse_fit_for_scorer(role)
        table, columns = self._with_vectors(X, y=y, **vectors)
        self.n_features_in_ = table.shape[1] - sum(v is not None for v in (y, *vectors.values()))
        # Unlike a study's table, X holds only features, so no column of numbers is an identifier.
        numeric = [name for name in table.select_dtypes("number") if name not in columns.values()]
        own = {name: value for name, value in self.get_params().items() if name in _FEATURE_ROLES}
        roles = resolve_roles(Roles(columns.pop("y"), **own, **columns), table)
        roles = replace(roles, keep=[name for name in numeric if name not in roles.withheld])
        portfolio, notes = assemble(table, roles)
        for note in notes:
            warnings.warn(note.partition(" If it is")[0], stacklevel=3)
        family = find_family(
            self.family, has_exposure=bool(roles.exposure), tweedie_power=self.tweedie_power
        )
        family.check_target(portfolio, table[roles.target])
        if roles.baseline:
            annual_baseline(family, table[roles.baseline])
        return portfolio, family, roles

    def _keep(self, model: Model, portfolio: Portfolio, roles: Roles) -> None:
        longest = None if portfolio.exposure is None else usual_longest(portfolio.exposure)
        columns = {role: getattr(roles, role) for role in _VECTORS}
        self.model_ = replace(model, longest_exposure=longest, **columns)

    @property
    def theta_(self) -> float | None:
        """The estimated `theta` of a negative binomial fit; None in the other families."""
        return self.model_.family.to_stored().get("theta")

    def _for(self, X: Table, **vectors: ArrayLike | None) -> tuple[Model, pd.DataFrame]:
        check_is_fitted(self, "model_")
        table, columns = self._with_vectors(X, **vectors)
        if ("baseline" in columns) != (self.model_.baseline is not None):
            raise InputError(
                "`baseline` must be given both in fitting and in prediction, or in neither."
            )
        for role in self._lacking(columns):
            refuse_prediction_for_scorer(role)
        named: dict[str, Any] = dict.fromkeys(_VECTORS) | columns
        return replace(self.model_, **named), table

    def _lacking(self, given: Collection[str]) -> list[str]:
        """The vectors that the fit had, and that are not among those given."""
        return [role for role in _VECTORS if getattr(self.model_, role) and role not in given]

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

    def score(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        baseline: ArrayLike | None = None,
    ) -> float:
        """R squared of the expected targets. It needs each vector that the fit was given."""
        check_is_fitted(self, "model_")
        vectors = {"exposure": exposure, "offset": offset, "baseline": baseline}
        if lacking := self._lacking(self._with_vectors(X, **vectors)[1]):
            raise InputError(f"The model was fitted with `{lacking[0]}`, so `score` needs it too.")
        return float(r2_score(y, self.predict(X, **vectors), sample_weight=sample_weight))


class GLM(Estimator):
    """A generalised linear model.

    Parameters
    ----------
    formula
        The right-hand side, such as ``"Region + log(Density)"``; a recipe for freMTPL2freq
        (``"glm1"``, ``"glm2"``, ``"glm3"``, ``"glm2_raw"``, ``"paper"``); or ``"auto"``, which
        is a `TariffModel` without interactions.
    family, tweedie_power
        The response's distribution. The negative binomial's `theta` is estimated, as `theta_`.
    penalty
        With a formula, the prior precision of each coefficient; by default there is none.
        With ``"auto"``, how hard levels shrink, where 25 leaves their credibility as learned.
    smoothing
        With ``"auto"``, the same for numbers, where 5 leaves it as learned.
    knots
        The pieces of a formula's `spline`. With ``"auto"``, a number starts from 8 bins a knot.
    categorical
        Numeric columns to treat as categories.
    exposure, offset
        Columns of `X` that hold these, in place of the vectors that `fit` and `predict` take.
        scikit-learn's own cross-validation and searches need them so.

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
        exposure: str | None = None,
        offset: str | None = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.tweedie_power = tweedie_power
        self.penalty = penalty
        self.smoothing = smoothing
        self.knots = knots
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
        """Fit the model. The family decides how `exposure` enters."""
        portfolio, family, roles = self._prepare(
            X, y, exposure=exposure, weight=sample_weight, offset=offset
        )
        settings = {name: getattr(self, name) for name in GLMLearner.defaults}
        GLMLearner().check(settings, describe_task(portfolio, family))
        training = Training.prepare(portfolio, family, roles)
        training = replace(training, family=fit_family(training, **settings))
        glm = fit_glm(training, **settings)
        self.coefficients_ = glm.coefficients(training.schema)
        for note in glm.notes:
            warnings.warn(note, stacklevel=2)
        self._keep(Model.balanced(training, [glm]), portfolio, roles)
        return self


class CANN(Estimator):
    """A combined actuarial neural network: ``link(rate) = GLM + network``.

    Training starts exactly at the GLM, at a fitted tariff, or at the `baseline` given to `fit`.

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
    base
        ``"glm"``, or ``"tariff"`` to build on a `TariffModel`, interactions included.
    glm, family, tweedie_power, categorical, exposure, offset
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
        exposure: str | None = None,
        offset: str | None = None,
        base: str = "glm",
    ) -> None:
        self.base = base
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
        self.exposure = exposure
        self.offset = offset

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
        portfolio, family, roles = self._prepare(
            X, y, exposure=exposure, weight=sample_weight, offset=offset, baseline=baseline
        )
        learner = CANNLearner()
        settings = {k: v for k, v in self.get_params().items() if k in learner.defaults}
        learner.check(settings, describe_task(portfolio, family))
        training = Training.prepare(portfolio, family, roles)
        training = replace(training, family=fit_family(training, formula=self.glm))
        base = fit_base(training, learner.base(settings), self.glm) if baseline is None else None
        training = with_base(training, portfolio, base)
        seeds = range(self.random_state, self.random_state + self.seeds)
        members = [learner.fit_many(training, [settings], seed)[0] for seed in seeds]
        self.epochs_ = [member.length for member in members]
        model = Model.balanced(training, members, base)
        self._keep(model, portfolio, roles)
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
