import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from support import shared_cases


@shared_cases("surfaces")
@pytest.mark.parametrize("scale", [1, 1e-5])
def test_surfaces_equal_rsm_at_any_scale(case, tolerance, scale):
    runs = pd.DataFrame(case["arguments"]["runs"])
    shift = 0.24 * (scale < 1)
    fit = rt.fit_surface(**case["arguments"] | {"runs": runs.assign(y=shift + scale * runs.y)})

    def close(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance * 100, atol=tolerance)

    table = fit.coefficients.set_index("term")
    assert table.index.tolist() == case["terms"]
    close((table / [scale, scale, 1, 1])[1:], case["coefficients"][1:])
    close(table.estimate.iloc[0], shift + scale * case["coefficients"][0][0])
    lack = fit.lack_of_fit()
    close([lack.df, lack.sum_squares / scale**2, lack.f_value, lack.p_value], case["lack_of_fit"])
    path = fit.steepest_path(case["distances"])[fit.factors]
    np.testing.assert_allclose(path, case["path"], atol=case["path_tolerance"])
    if fit.order == 1:
        close(fit.curvature().f_value, case["curvature_f"])
    else:
        shape = fit.canonical()
        assert shape.kind == case["kind"]
        close(shape.stationary_point, case["stationary_point"])
        close(shape.eigenvalues / scale, case["eigenvalues"])


def fitted(expression, **arguments):
    return rt.fit_surface(rt.central_composite(2).eval(f"y = {expression}"), **arguments)


@pytest.mark.parametrize(
    ("expression", "kind", "best"),
    [
        ("(x1 - 0.3)**2 + (x2 + 0.2)**2", "minimum", [0.3, -0.2]),
        ("(x1 - 3)**2 + x2**2", "minimum", [1, 0]),
        ("x1**2 - x2**2 + 0.1 * x2", "saddle", [0, -1]),
        ("(x1 - 0.5)**2 + 0 * x2", "ridge", [0.5, 0]),
        ("0.1 * x1 - x1**2 - (x2 + 0.1)**2", "maximum", [-1, 1]),
        ("x1 - x2", "flat", [-1, 1]),
    ],
)
def test_the_best_point_lies_inside(expression, kind, best):
    fit = fitted(expression)
    assert fit.canonical().kind == kind
    np.testing.assert_allclose(fit.best_point()[["x1", "x2"]], best, atol=1e-6)


def test_a_constant_loss_has_no_effect_and_no_optimum():
    fit = fitted("0.24 + 0 * x1")
    assert fit.canonical().kind == "flat"
    assert fit.canonical().stationary_point.isna().all()
    assert (fit.coefficients.p_value[1:] == 1).all()
    assert not fit.steepest_path([1])[["x1", "x2"]].any(axis=None)


def test_ridge_analysis_without_a_gradient_follows_the_lowest_axis():
    point = fitted("x1**2 - x2**2").steepest_path([2]).iloc[0]
    assert (point.x1, abs(point.x2), point.predicted) == pytest.approx((0, 2, -4))


def test_natural_units_go_in_and_come_out():
    space = {"rate": rt.Real(1e-3, 1e-1, log=True)}
    runs = pd.DataFrame({"rate": [1e-3, 3e-3, 1e-2, 1e-1]}).eval("y = log(rate / 0.02) ** 2")
    assert rt.fit_surface(runs, space=space).best_point()["rate_natural"] == pytest.approx(0.02)


def test_runs_that_cannot_carry_the_model_are_refused():
    with pytest.raises(rt.InputError, match=r"cannot tell x2\^2"):
        rt.fit_surface(rt.factorial(2, center=3).assign(y=np.arange(7)))
    with pytest.raises(rt.InputError, match="'y' must hold finite numbers, unlike row 1"):
        fitted("1 / (x1 + 1)")
