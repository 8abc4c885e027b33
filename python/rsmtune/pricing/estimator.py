"""The tariff as a scikit-learn estimator, for single fits outside a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from rsmtune.models.estimators import Estimator, Table
from rsmtune.models.fitted import Model
from rsmtune.models.linear.glm import fit_family
from rsmtune.models.setup import describe_task, with_base
from rsmtune.models.tariff.learner import TariffLearner
from rsmtune.models.training import Training
from rsmtune.pricing.tariff import Tariff, own_tariff


class TariffModel(Estimator):
    """A model that is exactly its rating tables, with credibility, fused cells and interactions.

    Parameters
    ----------
    max_cells, max_loss
        The tariff is the smallest that gives up at most the share `max_loss` of the detailed
        model's gain over a flat rate, or smaller if `max_cells` says so. A cell is a distinct
        relativity in one table, and the base rate is one.
    monotone
        By column, ``"+"`` or ``"-"``: the price never moves the other way. The column is a number
        or an ordered category.
    coordinates
        The two columns that place a policy on a map, from which zones are made.
    nested
        By category, the coarser one toward which its levels shrink: ``{"model": "make"}``.
    ordered
        By category, its levels from first to last. An ordered categorical needs no entry.
    bands, groups
        By column, the numbers or dates at which new bands begin, or lists of levels that share a
        relativity. These are not fused. Levels in no list form one more group.
    interactions, forbidden
        Pairs of columns that must interact, and pairs that must not: ``[("Age", "Power")]``.
    max_interactions, evidence
        The most interactions, and the log Bayes factor that each needs at least.
    min_exposure
        The least exposure of a cell. By default it is that of one expected claim, or a thousandth
        of the total if that is less.
    shrinkage, smoothing
        Multipliers of the learned credibility constants: of categories, maps and interactions,
        and of numbers. Above 1, effects are flatter.
    bins
        About how many bins a number is cut into before any are fused.
    family, tweedie_power, categorical, exposure, offset
        As in `GLM`.

    Attributes
    ----------
    tariff_
        The rating tables, with `table`, `cells`, `predict` and `export`.

    Examples
    --------
    >>> from rsmtune import simulate_portfolio
    >>> data = simulate_portfolio(20_000)
    >>> X, years = data[["DrivAge", "BonusMalus", "Region"]], data["Exposure"]
    >>> model = TariffModel(max_cells=20, monotone={"BonusMalus": "+"})
    >>> len(model.fit(X, data["ClaimNb"], exposure=years).tariff_.cells) <= 20
    True
    """

    def __init__(
        self,
        *,
        max_cells: int | None = None,
        max_loss: float = 0.0025,
        monotone: Mapping[str, str | int] | None = None,
        coordinates: Sequence[str] | None = None,
        nested: Mapping[str, str] | None = None,
        ordered: Mapping[str, Sequence[Any]] | None = None,
        bands: Mapping[str, Sequence[Any]] | None = None,
        groups: Mapping[str, Any] | None = None,
        interactions: Sequence[Sequence[str]] | None = None,
        forbidden: Sequence[Sequence[str]] | None = None,
        max_interactions: int = 40,
        evidence: float = 2.0,
        min_exposure: float | None = None,
        shrinkage: float = 1.0,
        smoothing: float = 1.0,
        bins: int = 64,
        family: str = "poisson",
        tweedie_power: float = 1.5,
        categorical: Sequence[str] = (),
        exposure: str | None = None,
        offset: str | None = None,
    ) -> None:
        self.max_cells = max_cells
        self.max_loss = max_loss
        self.monotone = monotone
        self.coordinates = coordinates
        self.nested = nested
        self.ordered = ordered
        self.bands = bands
        self.groups = groups
        self.interactions = interactions
        self.forbidden = forbidden
        self.max_interactions = max_interactions
        self.evidence = evidence
        self.min_exposure = min_exposure
        self.shrinkage = shrinkage
        self.smoothing = smoothing
        self.bins = bins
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
        group: ArrayLike | None = None,
    ) -> Self:
        """Fit the tables. Given `baseline`, in annual rates, they are corrections of that.

        `group` names each row's policyholder. Rows of one holder then count as less evidence
        than as many independent ones, as far as their claims show that they are alike.
        """
        portfolio, family, roles = self._prepare(
            X,
            y,
            exposure=exposure,
            weight=sample_weight,
            offset=offset,
            baseline=baseline,
            group=group,
        )
        learner = TariffLearner()
        settings = {k: v for k, v in self.get_params().items() if k in learner.defaults}
        learner.check(settings, describe_task(portfolio, family, roles))
        portfolio = replace(portfolio, listed=learner.listed_levels(settings, portfolio))
        training = Training.prepare(portfolio, family, roles)
        training = replace(training, family=fit_family(training))
        if baseline is not None:
            training = with_base(training, portfolio, None)
        tables = learner.fit_many(training, [settings], seed=0)
        self._keep(Model.balanced(training, tables), portfolio, roles)
        return self

    @property
    def tariff_(self) -> Tariff:
        check_is_fitted(self, "model_")
        # An exposure that was given as a vector is in no table that the tariff will price.
        model = self.model_ if self.exposure else replace(self.model_, exposure=None)
        tariff = own_tariff(model)
        assert tariff is not None
        return tariff
