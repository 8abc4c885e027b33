"""First- and second-order response surfaces, fitted by least squares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from rsmtune.chart import Chart, figure_of
from rsmtune.doe import variance
from rsmtune.doe.coding import (
    BLOCK,
    STANDARD_ORDER,
    coded_values,
    coding_of,
    design_factors,
    exact_value,
    factor_columns,
    require_linear,
    unconfined,
)
from rsmtune.doe.effects import require_level
from rsmtune.doe.factors import Factor, Floats, Real, Space
from rsmtune.doe.quadratic import Canonical, Quadratic
from rsmtune.doe.slices import Slicer
from rsmtune.doe.terms import Terms, product_terms, refuse_aliased
from rsmtune.doe.variance import FTest
from rsmtune.errors import InputError
from rsmtune.frames import to_pandas


@dataclass(frozen=True)
class Surface:
    """A fitted surface; see `fit_surface`.

    Attributes
    ----------
    coded, blocks
        The runs in coded units, and the number of each one's block, counted from 0.
    coefficients
        A row a term, with ``estimate``, ``std_error``, ``statistic`` and ``p_value``.
    quadratic
        The surface in coded units, in the first block and at the covariates' means. Paths, best
        points and charts are read from it.
    ols
        The statsmodels fit.
    """

    response: str
    terms: Terms
    coded: Floats
    blocks: np.ndarray
    coefficients: pd.DataFrame
    quadratic: Quadratic
    ols: Any
    space: Space | None = None

    @property
    def factors(self) -> list[str]:
        """The factors' names."""
        return self.terms.factors

    @property
    def order(self) -> int:
        """2 if the surface has a square, and else 1."""
        return 2 if "Squares" in self.terms.groups else 1

    def __repr__(self) -> str:
        return f"Surface of order {self.order} on {len(self.coded)} runs\n{self.coefficients}"

    def summary(self) -> str:
        """The coefficients, the analysis of variance, and the shape of the surface, as text."""
        ols = self.ols
        with np.errstate(all="ignore"):
            quality = (
                f"R squared {ols.rsquared:.4f}, adjusted {ols.rsquared_adj:.4f}; residual standard "
                f"deviation {np.sqrt(ols.scale):.4g} on {ols.df_resid:.0f} degrees of freedom."
            )
        parts = [
            f"{self.response}: a surface of order {self.order} on {len(self.coded)} runs.",
            _shown(self.coefficients.set_index("term")),
            quality,
            _shown(self.anova().set_index("term")),
        ]
        if self.terms.products:
            shape = self.canonical()
            place = "inside" if shape.inside else "outside"
            title = (
                f"The stationary point ({shape.kind}) lies {place} the range of the runs, and "
                f"{self.response} is {shape.predicted:.6g} there."
            )
            points = {"coded": shape.stationary_point, "natural": shape.stationary_point_natural}
            axes = shape.eigenvectors.set_axis([f"{v:.6g}" for v in shape.eigenvalues], axis=1)
            known = pd.DataFrame({name: each for name, each in points.items() if each is not None})
            parts.append(f"{title}\n{_shown(known)}" if shape.kind != "flat" else "It is flat.")
            parts.append(f"Each eigenvalue, with its direction below it:\n{_shown(axes)}")
        else:
            path = self.steepest_path([0, 1], descent=False).set_index("distance")
            parts.append(f"A step of steepest ascent; descent goes the other way:\n{_shown(path)}")
        return "\n\n".join(parts)

    def predict(
        self,
        runs: pd.DataFrame | None = None,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
    ) -> Floats | pd.DataFrame:
        """The fitted response at some runs, by default the fit's own.

        Runs are in the units in which the fit was given its own. Those without the column of
        blocks are taken to be in the first. With an `interval`, for the mean response or for one
        new run, the result is a table of ``predicted``, ``std_error``, ``conf_low`` and
        ``conf_high``.
        """
        if interval not in (None, "confidence", "prediction"):
            raise InputError(f"`interval` must be 'confidence' or 'prediction', not {interval!r}.")
        matrix = self.ols.model.exog
        if runs is not None:
            runs = to_pandas(runs, "runs")
            coded = coded_values(runs, self.factors, self.space)
            matrix = self.terms.matrix(coded, runs).to_numpy()
        predicted = matrix @ self.coefficients["estimate"].to_numpy()
        if interval is None:
            return predicted
        spread = ((matrix @ np.asarray(self.ols.normalized_cov_params)) * matrix).sum(axis=1)
        error = np.sqrt(self._error_variance * (spread + (interval == "prediction")))
        table = pd.DataFrame({"predicted": predicted, "std_error": error})
        return table.assign(**self._bounds(predicted, error, level))

    @property
    def _error_variance(self) -> float:
        return float(self.ols.scale) if self.ols.df_resid else np.nan

    def _bounds(self, estimate: Floats, error: Floats, level: float) -> dict[str, Floats]:
        require_level(level)
        margin = error * special.stdtrit(self.ols.df_resid, (1 + level) / 2)
        return {"conf_low": estimate - margin, "conf_high": estimate + margin}

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient's `term` and `estimate`, with its `conf_low` and `conf_high`."""
        table = self.coefficients
        bounds = self._bounds(table["estimate"].to_numpy(), table["std_error"].to_numpy(), level)
        return table[["term", "estimate"]].assign(**bounds)

    def covariance(self) -> pd.DataFrame:
        """The coefficients' covariance matrix."""
        names = self.coefficients["term"].tolist()
        matrix = self._error_variance * np.asarray(self.ols.normalized_cov_params)
        return pd.DataFrame(matrix, names, names)

    def residuals(self, *, standardised: bool = False) -> Floats:
        """Each run's response less its fitted one; if `standardised`, over its standard error."""
        residuals = np.asarray(self.ols.resid)
        if not standardised:
            return residuals
        leverage = (np.linalg.qr(self.ols.model.exog)[0] ** 2).sum(axis=1)
        return residuals / np.sqrt(
            self._error_variance * np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan)
        )

    def anova(self, other: "Surface | None" = None) -> pd.DataFrame:
        """The sequential analysis of variance, with the lack of fit.

        Given an `other` fit to the same runs, with more terms or fewer, it tests the difference.
        """
        if other is None:
            return variance.anova_table(self.ols, self.terms.groups, self.lack_of_fit())
        larger, smaller = sorted((self.ols, other.ols), key=lambda ols: ols.df_resid)
        same_runs = np.array_equal(larger.model.endog, smaller.model.endog)
        if not (same_runs and set(smaller.params.index) < set(larger.params.index)):
            raise InputError("Both fits need the same runs, and one of them the other's terms.")
        return variance.comparison_table(smaller, larger)

    def lack_of_fit(self) -> FTest:
        """Test what the model leaves unexplained against the scatter among replicates."""
        return variance.lack_of_fit(self.ols, self.coded)

    def curvature(self) -> FTest:
        """Test whether the centre points lie off the plane through the other runs."""
        centre = ~self.coded.round(10).any(axis=1)
        if self.order != 1 or not centre.any():
            raise InputError("The curvature test needs a first-order fit with centre points.")
        matrix = self.ols.model.exog
        rest = centre - matrix @ np.linalg.lstsq(matrix, centre.astype(float))[0]
        squares = (rest @ self.ols.resid) ** 2 / (rest @ rest)
        tested = variance.beyond_rounding(squares, self.ols.model.endog)
        return replace(self.lack_of_fit(), sum_squares=tested, df=1)

    def canonical(self, threshold: float = 0.0) -> Canonical:
        """The stationary point, and the eigenvalues that say what kind of point it is.

        An eigenvalue whose size is below `threshold` counts as zero. The stationary point is then
        the point of that ridge which lies nearest to the centre.
        """
        if not self.terms.products:
            raise InputError("Canonical analysis needs a fit of order 2.")
        low, high = self.coded.min(0), self.coded.max(0)
        shape = self.quadratic.canonical(self.factors, low, high, threshold)
        if self.space is None:
            return shape
        natural = {n: exact_value(self.space[n], x) for n, x in shape.stationary_point.items()}
        return replace(shape, stationary_point_natural=pd.Series(natural))

    def steepest_path(self, distances: Sequence[float], *, descent: bool = True) -> pd.DataFrame:
        """The lowest point at each coded distance from the centre; without `descent`, the highest.

        For a plane this is the path of steepest descent, ``-t b / |b|``; otherwise it is ridge
        analysis. The columns are `distance` and those of `describe`.
        """
        radii = np.atleast_1d(np.asarray(distances, dtype=float))
        if not (len(radii) and np.isfinite(radii).all() and (radii >= 0).all()):
            raise InputError(f"`distances` must not be negative or missing: {distances!r}.")
        bowl = self.quadratic if descent else -self.quadratic
        return self._path(radii, np.array([bowl.lowest_on_sphere(radius) for radius in radii]))

    def canonical_path(
        self,
        distances: Sequence[float],
        *,
        descent: bool = True,
        axis: int | None = None,
        threshold: float = 0.0,
    ) -> pd.DataFrame:
        """Points on a canonical axis, at coded distances to either side of the stationary point.

        Axes are numbered from 1, the largest eigenvalue first. By default the path follows the
        one along which the surface falls fastest or, if not `descent`, rises fastest.
        """
        shape, count = self.canonical(threshold), len(self.factors)
        axis = (count if descent else 1) if axis is None else axis
        if axis not in range(1, count + 1):
            raise InputError(f"`axis` must be a whole number from 1 to {count}, not {axis!r}.")
        if shape.kind == "flat":
            raise InputError("The surface has no curvature, and so no canonical axes.")
        steps = np.atleast_1d(np.asarray(distances, dtype=float))
        if not np.isfinite(steps).all():
            raise InputError(f"`distances` must be finite numbers, not {distances!r}.")
        along = np.outer(steps, shape.eigenvectors.iloc[:, int(axis) - 1])
        return self._path(steps, shape.stationary_point.to_numpy() + along)

    def _path(self, distances: Floats, points: Floats) -> pd.DataFrame:
        path = self.describe(points)
        path.insert(0, "distance", distances)
        return path

    def best_point(self, reach: float = 1.0, *, maximize: bool = False) -> pd.Series:
        """The lowest or highest point within `reach` of the centre and the range of the runs."""
        bowl = -self.quadratic if maximize else self.quadratic
        return self.describe(bowl.lowest_in_box(*self.region(reach))[None]).iloc[0]

    def region(self, reach: float) -> tuple[Floats, Floats]:
        """The coded corners of the box within `reach` of the centre and the range of the runs."""
        if not reach > 0:
            raise InputError(f"`reach` must be positive, not {reach!r}.")
        low, high = self.coded.min(0), self.coded.max(0)
        return np.clip(-reach, low, high), np.clip(reach, low, high)

    def describe(self, points: Floats) -> pd.DataFrame:
        """Coded points with their `predicted` response and, with a space, each ``<name>_natural``.

        With a space, each point is first moved to where it can be run: whole numbers are rounded,
        and a factor that has `bounds` is held within them.
        """
        table, natural = pd.DataFrame(points, columns=self.factors), {}
        space: Mapping[str, Factor] = self.space or {}
        for name in self.factors if space else ():
            factor = unconfined(space[name])
            table[name] = factor.settle(table[name].to_numpy()).round(14) + 0.0
            natural[f"{name}_natural"] = table[name].map(factor.decode)
        return table.assign(predicted=self.quadratic(table.to_numpy()), **natural)

    def charts(
        self,
        kind: str = "contour",
        factors: Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> list[Chart]:
        """Slices of the surface, or its residuals. `plot` describes the arguments."""
        fitted = np.asarray(self.ols.fittedvalues)
        slicer = Slicer(self.quadratic, self.factors, self.space, self.coded, self.response)
        return slicer.charts(kind, factors, at, fitted, self.residuals())

    def plot(
        self,
        kind: str = "contour",
        factors: Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> Any:
        """A Matplotlib figure with a panel for each pair of factors and each slice.

        Parameters
        ----------
        kind
            ``"contour"``, ``"surface"`` for three dimensions, or ``"residuals"``.
        factors
            Those whose pairs are drawn; by default all.
        at
            By name, the value at which a factor that is on no axis is held, or several values
            for several slices. They are in the units of the runs. The default is the centre.
        """
        return figure_of(self.charts(kind, factors, at))


def _shown(table: pd.DataFrame) -> str:
    return table.rename_axis(None).to_string(float_format="{:.6g}".format, na_rep="")


def surface_runs(surface: Surface) -> dict[str, Any]:
    """The arguments of `fit_surface` that fit a study's surface again, in coded units."""
    runs = pd.DataFrame(surface.coded, columns=surface.factors)
    runs = runs.assign(**{"(loss)": surface.ols.model.endog, "(levels)": surface.blocks})
    shape = {"factors": surface.factors, "order": surface.order}
    return {"runs": runs, "response": "(loss)", "block": "(levels)"} | shape


def block_columns(runs: pd.DataFrame, block: str | Sequence[str] | None) -> list[str]:
    """The columns of blocks that are named or, by default, a design's own."""
    if block is None:
        return [BLOCK] if BLOCK in runs and design_factors(runs) else []
    return [block] if isinstance(block, str) else list(block)


def fit_surface(
    runs: pd.DataFrame,
    response: str = "y",
    factors: Sequence[str] | None = None,
    *,
    order: int = 2,
    interactions: bool = False,
    block: str | Sequence[str] | None = None,
    space: Mapping[str, Any] | None = None,
    terms: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
) -> Surface:
    """Fit a response surface to some runs.

    Parameters
    ----------
    runs
        A row a run.
    response, factors
        Column names. By default the factors are those of `space` or of the design, or else all
        other columns. A column of coded levels that was added to a coded design is one too.
    order
        1 for a plane; 2 adds two-factor interactions and squares.
    interactions
        Add the interactions to a fit of order 1.
    block
        One or more columns of blocks, each of which gets a level of its own. By default a design
        has its own blocks; ``[]`` ignores them.
    space
        The factors' coding, if the runs are in natural units and do not carry it.
    terms
        In place of `order`, the only interactions and squares to fit: ``["x1:x2", "x1^2"]``.
    covariates
        Numeric columns that get a slope, but are no part of the surface.

    Examples
    --------
    >>> from rsmtune import central_composite
    >>> runs = central_composite(2).eval("y = (x1 - 0.5) ** 2 + 2 * x2 ** 2")
    >>> shape = fit_surface(runs, "y", ["x1", "x2"], order=2).canonical()
    >>> shape.kind, shape.stationary_point.round(6).abs().tolist()
    ('minimum', [0.5, 0.0])
    """
    from statsmodels.regression.linear_model import OLS

    runs = to_pandas(runs, "runs")
    coding, blocks = coding_of(runs, space), block_columns(runs, block)
    others = (response, BLOCK, STANDARD_ORDER, *blocks, *covariates)
    usual = [name for name in coding or factor_columns(runs) if name not in others]
    names = [factors] if isinstance(factors, str) else list(factors or usual)
    if not names or response in names:
        raise InputError("A surface needs at least one factor, other than its response.")
    if coding and space is None:
        # A column that was added to a design is taken as coded.
        coding = Space({name: coding.get(name, Real(-1, 1)) for name in names})
    if coding:
        require_linear(coding, names)
    x, y = coded_values(runs, names, coding), coded_values(runs, [response])[:, 0]
    products = product_terms(names, order, interactions=interactions, listed=terms)
    model = Terms.of(runs, names, products, blocks, covariates)
    matrix = model.matrix(x, runs)
    refuse_aliased(matrix)
    ols = OLS(y, matrix).fit(method="qr")
    table = _coefficients(ols, matrix)
    numbers = runs.groupby(blocks, observed=True).ngroup() if blocks else np.zeros(len(y), int)
    quadratic = _quadratic(model, table.set_index("term")["estimate"])
    return Surface(response, model, x, np.asarray(numbers), table, quadratic, ols, coding)


def _coefficients(ols: Any, matrix: pd.DataFrame) -> pd.DataFrame:
    """The table of coefficients, in which an estimate that is only rounding error is zero."""
    is_real = ols.params.abs() * matrix.abs().max() > variance.resolution(ols.model.endog)
    estimate = ols.params.where(is_real, 0.0)
    with np.errstate(all="ignore"):
        error = ols.bse if ols.df_resid else estimate * np.nan
        statistic = (estimate / error).where((estimate != 0) | error.isna(), 0.0)
    table = pd.DataFrame({"estimate": estimate, "std_error": error, "statistic": statistic})
    table["p_value"] = 2 * special.stdtr(ols.df_resid, -statistic.abs())
    return table.rename_axis("term").reset_index()


def _quadratic(terms: Terms, estimate: pd.Series) -> Quadratic:
    count = len(terms.factors)
    curvature = np.zeros((count, count))
    of_products = estimate.iloc[len(estimate) - len(terms.products) :]
    for (i, j), value in zip(terms.products, of_products, strict=True):
        curvature[i, j] = curvature[j, i] = value if i == j else value / 2
    at_centre = terms.matrix(np.zeros((1, count))).to_numpy()[0] @ estimate.to_numpy()
    return Quadratic(float(at_centre), estimate[terms.factors].to_numpy(), curvature)
