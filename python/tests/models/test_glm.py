import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

import rsmtune as rt
from rsmtune.models.families import FAMILIES, find_family
from support import shared_cases


@shared_cases("glms")
def test_coefficients_equal_rs_glm(case, tolerance):
    rows = pd.DataFrame(case["rows"])
    vectors = {role: rows[name] for role, name in case["roles"].items()}
    model = rt.GLM(case["formula"], family=case["family"]).fit(
        rows[["age", "area"]], rows[case["target"]], **vectors
    )
    np.testing.assert_allclose(
        model.coefficients_, case["coefficients"], rtol=tolerance, atol=tolerance / 100
    )
    if "theta" in case:
        assert model.theta_ == pytest.approx(case["theta"], rel=tolerance)
        linear = model.model_.members[0].predict_link(model.model_.schema.encode(rows)[0])
        units = model.model_.family.unit_deviance(rows.claims, rows.years * np.exp(linear))
        assert units.sum() == pytest.approx(case["deviance"], rel=tolerance)


def test_offset_and_weight_give_the_same_poisson_fit():
    x, claims, years = (
        pd.DataFrame({"x": [1, 1.5, 2, 3]}),
        np.array([0, 1, 2, 2]),
        np.array([1, 1, 2, 2]),
    )
    for model in (
        rt.GLM("x").fit(x, claims, exposure=years),
        rt.GLM("x").fit(x, claims / years, sample_weight=years),
    ):
        np.testing.assert_allclose(model.coefficients_, [-1.0845508, 0.4114909], atol=1e-7)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("has_exposure", [False, True])
def test_a_familys_formulas_agree(name, has_exposure):
    family, y, eta = (
        find_family(name, has_exposure=has_exposure),
        np.array([0.3]),
        np.array([-0.4]),
    )
    for half_deviance in (
        lambda e: family.unit_deviance(y, family.mean(e))[0] / 2,
        lambda e: family.loss(y, e)[0],
    ):
        assert approx_fprime(eta, half_deviance) == pytest.approx(family.slope(y, eta), rel=1e-4)
    curvature = approx_fprime(eta, lambda e: family.slope(family.mean(eta), e)[0])
    assert curvature == pytest.approx(family.information(eta), rel=1e-4)
    assert family.unit_deviance(y, y) == pytest.approx(0, abs=1e-12)
    assert family.to_link(family.mean(eta)) == pytest.approx(eta)


def test_any_column_name_is_only_a_name(policies):
    x = policies[["DrivAge", "Region"]].set_axis(["âge (ans) + 1", "__import__('os')"], axis=1)
    model = rt.GLM("log(`âge (ans) + 1`) + `__import__('os')`").fit(x, policies.ClaimNb)
    assert len(model.coefficients_) == 11


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("print(DrivAge)", "cannot hold"),
        ("Age", "not a feature"),
        ("log(Region)", "not numeric"),
        ("log(VehAge)", "not finite"),
        ("0 + DrivAge", "intercept"),
        ("DrivAge +* (", "Cannot read"),
    ],
)
def test_bad_formulas_are_refused(policies, formula, message):
    with pytest.raises(rt.InputError, match=message):
        rt.GLM(formula).fit(policies.iloc[:, 2:], policies.ClaimNb)


def test_a_repeated_column_gets_no_coefficient(policies):
    model = rt.GLM("DrivAge + I(2 * DrivAge)").fit(policies[["DrivAge"]], policies.ClaimNb)
    assert (model.coefficients_ != 0).tolist() == [True, True, False]


def test_the_automatic_recipe_copes_with_any_table(policies):
    x = policies.iloc[:, 2:].assign(
        zip=(policies.index % 2000).astype(str) + "z", flat=1.0, empty=np.nan
    )
    rates = (
        rt.GLM().fit(x, policies.ClaimNb, exposure=policies.Exposure).predict(x.assign(Density=1e9))
    )
    assert 0.01 < rates.min() < rates.max() < 3
