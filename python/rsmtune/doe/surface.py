"""First- and second-order response surfaces, fitted by least squares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from rsmtune.doe.factors import Floats, Space
from rsmtune.doe.quadratic import Canonical, Quadratic
from rsmtune.errors import InputError
from rsmtune.frames import to_pandas


@dataclass(frozen=True)
class FTest:
    """A sum of squares against pure error. Without replicates its p-value is NaN."""

    sum_squares: float
    df: int
    pure_error: float
    pure_error_df: int

    @property
    def f_value(self) -> float:
        """The ratio of the two mean squares."""
        with np.errstate(all="ignore"):
            return float(
                np.divide(self.sum_squares * self.pure_error_df, self.pure_error * self.df)
            )

    @property
    def p_value(self) -> float:
        """The chance of so large a ratio if the tested sum of squares is only error."""
        return float(stats.f.sf(self.f_value, self.df, self.pure_error_df))


@dataclass(frozen=True)
class Surface:
    """A fitted surface; see `fit_surface`.

    Attributes
    ----------
    coefficients
        A row a term, with ``estimate``, ``std_error``, ``statistic`` and ``p_value``.
    quadratic
        The surface in coded units, in the first block.
    ols
        The statsmodels fit.
    """

    factors: list[str]
    order: int
    coded: Floats
    blocks: np.ndarray
    coefficients: pd.DataFrame
    quadratic: Quadratic
    ols: Any
    space: Space | None = None

    def __repr__(self) -> str:
        return f"Surface of order {self.order} on {len(self.coded)} runs\n{self.coefficients}"

    def predict(self, runs: pd.DataFrame) -> Floats:
        """The fitted response at some runs, in the units in which the fit was given its own."""
        return self.quadratic(_coded(to_pandas(runs, "runs"), self.factors, self.space))

    def _against_pure_error(self, sum_squares: float | None, df: int = 0) -> FTest:
        cells = np.unique(
            np.column_stack([self.coded.round(10), self.blocks]), axis=0, return_inverse=True
        )[1]
        residuals = pd.Series(np.asarray(self.ols.resid))
        means = residuals.groupby(cells).transform("mean")
        pure_df = len(cells) - int(cells.max()) - 1
        if sum_squares is None:
            sum_squares, df = float((means**2).sum()), int(self.ols.df_resid) - pure_df
        pure = float(((residuals - means) ** 2).sum())
        # Rounding error is no evidence of anything.
        floor = len(cells) * _resolution(self.ols.model.endog) ** 2
        return FTest(sum_squares * (sum_squares > floor), df, pure * (pure > floor), pure_df)

    def lack_of_fit(self) -> FTest:
        """Test what the model leaves unexplained against the scatter among replicates."""
        return self._against_pure_error(None)

    def curvature(self) -> FTest:
        """Test whether the centre points lie off the plane through the other runs."""
        centre = ~self.coded.round(10).any(axis=1)
        if self.order != 1 or not centre.any():
            raise InputError("The curvature test needs a first-order fit with centre points.")
        matrix = self.ols.model.exog
        rest = centre - matrix @ np.linalg.lstsq(matrix, centre.astype(float))[0]
        return self._against_pure_error(float((rest @ self.ols.resid) ** 2 / (rest @ rest)), 1)

    def canonical(self) -> Canonical:
        """The stationary point, and the eigenvalues that say what kind of point it is."""
        if self.order != 2:
            raise InputError("Canonical analysis needs a fit of order 2.")
        return self.quadratic.canonical(self.factors, self.coded.min(0), self.coded.max(0))

    def steepest_path(self, distances: Sequence[float], *, descent: bool = True) -> pd.DataFrame:
        """The lowest point at each coded distance from the centre, or the highest.

        For a plane this is the path of steepest descent, ``-t b / |b|``; otherwise it is ridge
        analysis. The columns are `distance`, the coded factors and `predicted`; with a space,
        also each factor's natural value as ``<name>_natural``.
        """
        radii = np.atleast_1d(np.asarray(distances, dtype=float))
        if not (radii >= 0).all():
            raise InputError(f"`distances` must not be negative: {distances!r}.")
        sign = 1 if descent else -1
        signed = Quadratic(0.0, sign * self.quadratic.gradient, sign * self.quadratic.curvature)
        path = self._describe(np.array([signed.lowest_on_sphere(radius) for radius in radii]))
        path.insert(0, "distance", radii)
        return path

    def best_point(self, reach: float = 1.0) -> pd.Series:
        """The lowest point that lies within `reach` of the centre and the range of the runs."""
        low, high = self.coded.min(0), self.coded.max(0)
        point = self.quadratic.lowest_in_box(np.clip(-reach, low, high), np.clip(reach, low, high))
        return self._describe(point[None]).iloc[0]

    def _describe(self, points: Floats) -> pd.DataFrame:
        table = pd.DataFrame(points, columns=self.factors).assign(predicted=self.quadratic(points))
        for name in self.factors if self.space else ():
            table[f"{name}_natural"] = table[name].map(self.space[name].decode)  # type: ignore[index]
        return table


def _resolution(y: Floats) -> float:
    """Differences below this are rounding error."""
    return float(1e-10 * np.ptp(y) + 1e-13 * np.abs(y).max())


def _coded(runs: pd.DataFrame, names: Sequence[str], space: Space | None) -> Floats:
    columns = []
    for name in names:
        if name not in runs:
            raise InputError(f"The runs have no column {name!r}.")
        values = runs[name] if space is None else runs[name].astype(object).map(space[name].code)
        columns.append(pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan))
        if len(bad := np.flatnonzero(~np.isfinite(columns[-1]))):
            raise InputError(f"Column {name!r} must hold finite numbers, unlike row {bad[0] + 1}.")
    return np.column_stack(columns)


def fit_surface(
    runs: pd.DataFrame,
    response: str = "y",
    factors: Sequence[str] | None = None,
    *,
    order: int = 2,
    interactions: bool = False,
    block: str | None = None,
    space: Mapping[str, Any] | None = None,
) -> Surface:
    """Fit a response surface to some runs.

    Parameters
    ----------
    runs
        A row a run.
    response, factors
        Column names. By default the factors are those of `space`, or all other columns.
    order
        1 for a plane; 2 adds two-factor interactions and squares.
    interactions
        Add the interactions to a fit of order 1.
    block
        A column of blocks, each of which gets a level of its own.
    space
        The factors' coding, if the runs are in natural units.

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
    if order not in (1, 2):
        raise InputError(f"`order` must be 1 or 2, not {order!r}.")
    if block is not None and block not in runs:
        raise InputError(f"The runs have no column {block!r}.")
    coding = None if space is None else Space(space)
    names = list(factors or coding or (c for c in runs if c not in (response, block, "block")))
    for name in names if coding else ():
        if coding and (name not in coding or coding.level_counts[coding.names.index(name)] > 2):
            raise InputError(f"`space` must code {name!r} as a number, an order or two levels.")
    x, y = _coded(runs, names, coding), _coded(runs, [response], None)[:, 0]
    labels = pd.Categorical(np.zeros(len(y)) if block is None else runs[block])
    labels = labels.remove_unused_categories()
    k = len(names)
    pairs = list(combinations(range(k), 2)) if order == 2 or interactions else []
    pairs += [(j, j) for j in range(k)] if order == 2 else []
    terms = {"(Intercept)": np.ones(len(y))}
    terms |= {f"{block}{level}": 1.0 * (labels == level) for level in labels.categories[1:]}
    terms |= dict(zip(names, x.T, strict=True))
    for i, j in pairs:
        terms[f"{names[i]}^2" if i == j else f"{names[i]}:{names[j]}"] = x[:, i] * x[:, j]
    matrix = pd.DataFrame(terms)
    _refuse_aliased(matrix)
    ols = OLS(y, matrix).fit(method="qr")
    estimate = ols.params.where(ols.params.abs() * matrix.abs().max() > _resolution(y), 0.0)
    with np.errstate(all="ignore"):
        error = ols.bse if ols.df_resid else estimate * np.nan
        statistic = (estimate / error).where((estimate != 0) | error.isna(), 0.0)
    table = pd.DataFrame({"estimate": estimate, "std_error": error, "statistic": statistic})
    table["p_value"] = 2 * stats.t.sf(statistic.abs(), ols.df_resid)
    curvature = np.zeros((k, k))
    for (i, j), value in zip(pairs, estimate.iloc[len(estimate) - len(pairs) :], strict=True):
        curvature[i, j] = curvature[j, i] = value if i == j else value / 2
    quadratic = Quadratic(float(estimate.iloc[0]), estimate[names].to_numpy(), curvature)
    table = table.rename_axis("term").reset_index()
    return Surface(names, order, x, labels.codes, table, quadratic, ols, coding)


def _refuse_aliased(matrix: pd.DataFrame) -> None:
    runs, terms = matrix.shape
    if runs < terms:
        raise InputError(f"This surface has {terms} terms, but there are only {runs} runs.")
    remainder = np.abs(np.diag(np.linalg.qr(matrix.to_numpy(), mode="r")))
    aliased = matrix.columns[remainder <= 1e-9 * np.linalg.norm(matrix, axis=0)]
    if len(aliased):
        raise InputError(
            f"These runs cannot tell {', '.join(aliased)} from the other terms. "
            "Add runs (star points, for squares) or fit a lower order."
        )
