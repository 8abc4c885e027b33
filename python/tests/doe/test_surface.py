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


@shared_cases("analyses")
def test_further_analyses_equal_rsms(case, tolerance):
    model = {"block": "day", "covariates": ["age"], "space": case["space"], **case.get("model", {})}
    fit = rt.fit_surface(pd.DataFrame(case["runs"]), **model)
    rows = [pd.DataFrame(case["new"])] * (case["method"] == "predict")
    found = getattr(fit, case["method"])(*rows, **case.get("arguments", {}))
    if part := case.get("part"):
        found = getattr(found, part) if isinstance(part, str) else found[part]
    expected = pd.DataFrame(case["expected"]).replace("NA", np.nan).to_numpy(float)
    tolerance = case["tolerance"]
    np.testing.assert_allclose(pd.DataFrame(found), expected, rtol=tolerance, atol=tolerance)


def plane(**space):
    runs = rt.factorial(space, center=3)
    return rt.fit_surface(runs.assign(y=rt.to_coded(runs) @ [0.875, 0.625]), order=1)


def test_only_a_true_bound_holds_a_path_and_the_prediction_is_for_the_point_shown():
    free = plane(Time=rt.Real(80, 90), Temp=(170, 180)).steepest_path([5], descent=False).iloc[0]
    assert (free.Time_natural, free.Temp_natural) == pytest.approx((105.343, 189.531), abs=1e-3)
    fit = plane(Time=rt.Real(80, 90, bounds=(0, 100)), Temp=rt.Integer(170, 180))
    held = fit.steepest_path([5], descent=False)
    assert held[["Time_natural", "Temp_natural"]].to_numpy().tolist() == [[100, 190]]
    shown = pd.DataFrame({"Time": [100], "Temp": [190]})
    assert held.predicted[0] == pytest.approx(fit.predict(shown)[0])


def test_a_design_brings_its_blocks_and_its_factors():
    runs = rt.central_composite(2, center=(3, 3), randomize=True)
    runs = runs.eval("y = x1**2 + x2**2 + 5 * block").eval("seconds = 7.5 + x1")
    fit = rt.fit_surface(runs)
    assert fit.factors == ["x1", "x2"]
    centre = pd.DataFrame({"x1": [0, 0], "x2": [0, 0], "block": ["1", "2"]})
    assert fit.predict(centre) == pytest.approx([5, 10])
    assert "block2" not in set(rt.fit_surface(runs, block=[]).coefficients.term)
    with pytest.raises(rt.InputError, match="no block '3'"):
        fit.predict(centre.assign(block=3))


def test_a_surface_is_maximised_and_summarised_in_both_units():
    runs = rt.central_composite({"rate": rt.Real(0.01, 1, log=True), "depth": (2, 8)})
    fit = rt.fit_surface(runs.eval("y = 9 - log(rate / 0.2)**2 - (depth - 4)**2"))
    best = fit.best_point(maximize=True)
    assert (best.rate_natural, best.depth_natural, best.predicted) == pytest.approx((0.2, 4, 9))
    assert "(maximum) lies inside" in fit.summary()
    assert "steepest ascent" in rt.fit_surface(runs.eval("y = depth"), order=1).summary()


def test_nested_fits_are_compared_as_the_sequential_table_does():
    runs = rt.central_composite(2).eval("y = x1 * x2 + x1**2") + 0.0
    runs["y"] += np.random.default_rng(0).normal(size=len(runs))
    small, large = rt.fit_surface(runs, order=1, interactions=True), rt.fit_surface(runs)
    squares = large.anova().set_index("term").loc["Squares"]
    assert small.anova(large).iloc[0, 1:].tolist() == pytest.approx(squares.tolist())
    with pytest.raises(rt.InputError, match="same runs"):
        small.anova(rt.fit_surface(runs.eval("y = -y")))


def test_slices_show_the_fit_where_they_say():
    runs = rt.box_behnken({"a": (0, 10), "b": (1, 3), "c": (-5, 5)}).eval("y = a * b + c**2")
    fit = rt.fit_surface(runs)
    charts = fit.charts(factors=["b", "a"], at={"c": [0, 4]})
    assert [chart.title for chart in charts] == ["y at c = 0", "y at c = 4"]
    grid = charts[1].data.query("mark == 'grid'")
    np.testing.assert_allclose(grid.z, grid.x * grid.y + 16)
    assert len(fit.plot("surface", at={"c": 4}).axes) == 3


def test_the_compromise_is_the_best_of_a_fine_grid():
    runs = rt.central_composite(2).eval("loss = (x1 - 1)**2 + (x2 - 0.5)**2").eval("time = x1 + x2")
    fits = [rt.fit_surface(runs, name) for name in ("loss", "time")]
    best = rt.best_compromise(fits, {"loss": (3, 0), "time": (-1, 0, 1)}, weights={"loss": 3})
    x1, x2 = np.meshgrid(*[np.linspace(-1, 1, 801)] * 2)
    of_loss = (1 - ((x1 - 1) ** 2 + (x2 - 0.5) ** 2) / 3).clip(0)
    grid = (of_loss**3 * (1 - abs(x1 + x2)).clip(0)) ** 0.25
    assert grid.max() <= best.desirability + 1e-9 <= grid.max() + 1e-5
    assert best.time == pytest.approx(best.x1 + best.x2)
    with pytest.raises(rt.InputError, match="No point"):
        rt.best_compromise(fits, {"loss": (0.1, 0), "time": (-1, -2)})
