"""A surface's analysis of variance, and its tests against pure error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rsmtune.doe.factors import Floats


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
        return float(special.fdtrc(self.df, self.pure_error_df, self.f_value))


def resolution(y: Floats) -> float:
    """Differences in these responses that are below this are rounding error."""
    return float(1e-10 * np.ptp(y) + 1e-13 * np.abs(y).max())


def beyond_rounding(sum_squares: float, y: Floats) -> float:
    """A sum of squares, or zero if it is only rounding error, which is no evidence of anything."""
    return float(sum_squares) if sum_squares > len(y) * resolution(y) ** 2 else 0.0


def lack_of_fit(ols: Any, coded: Floats) -> FTest:
    """Test a fit against the one that has its blocks, and a mean of its own at each point."""
    point = np.unique(coded.round(10) + 0.0, axis=0, return_inverse=True)[1].ravel()
    columns = pd.DataFrame(np.column_stack([np.asarray(ols.resid), ols.model.exog]))
    # Within a point, only the blocks and the covariates vary.
    within = (columns - columns.groupby(point).transform("mean")).to_numpy()
    varies = np.abs(within[:, 1:]).max(axis=0) > 1e-9 * np.abs(ols.model.exog).max(axis=0)
    others = within[:, 1:][:, varies]
    slopes, _, rank, _ = np.linalg.lstsq(others, within[:, 0])
    pure = within[:, 0] - others @ slopes
    pure_df, y = len(point) - int(point.max()) - 1 - int(rank), ols.model.endog
    lacking = np.asarray(ols.resid) - pure
    return FTest(
        beyond_rounding(lacking @ lacking, y),
        int(ols.df_resid) - pure_df,
        beyond_rounding(pure @ pure, y),
        pure_df,
    )


def anova_table(ols: Any, groups: Mapping[str, Sequence[str]], lack: FTest) -> pd.DataFrame:
    """Each group's sum of squares after the groups before it; then what is left, in two parts."""
    y, residual_df = ols.model.endog, int(ols.df_resid)
    squares = pd.Series((np.linalg.qr(ols.model.exog)[0].T @ (y - y.mean())) ** 2, ols.params.index)
    residual = beyond_rounding(ols.ssr, y)
    tests = {
        name: FTest(beyond_rounding(squares[terms].sum(), y), len(terms), residual, residual_df)
        for name, terms in groups.items()
    }
    rows = [(name, t.df, t.sum_squares, t.f_value, t.p_value) for name, t in tests.items()]
    rows += [
        ("Residuals", residual_df, residual, np.nan, np.nan),
        ("Lack of fit", lack.df, lack.sum_squares, lack.f_value, lack.p_value),
        ("Pure error", lack.pure_error_df, lack.pure_error, np.nan, np.nan),
    ]
    return _table(rows)


def comparison_table(smaller: Any, larger: Any) -> pd.DataFrame:
    """The test of the terms that one fit has beyond another."""
    y, df = larger.model.endog, int(larger.df_resid)
    added = FTest(
        beyond_rounding(smaller.ssr - larger.ssr, y),
        int(smaller.df_resid) - df,
        beyond_rounding(larger.ssr, y),
        df,
    )
    return _table(
        [
            ("Added terms", added.df, added.sum_squares, added.f_value, added.p_value),
            ("Residuals", df, added.pure_error, np.nan, np.nan),
        ]
    )


def _table(rows: Sequence[tuple[str, int, float, float, float]]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=["term", "df", "sum_squares", "f_value", "p_value"])
    table.insert(3, "mean_square", table["sum_squares"] / table["df"].where(table["df"] > 0))
    return table
