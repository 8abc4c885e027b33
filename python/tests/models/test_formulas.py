"""A formula means what it means in R."""

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.store.models import read_model, write_model
from support import one_run, shared_cases


@shared_cases("formulas")
def test_coefficients_and_stored_predictions_equal_rs(case, tolerance, tmp_path):
    rows = pd.DataFrame(case["rows"])
    model = rt.GLM(case["formula"], family="gaussian").fit(rows.drop(columns="size"), rows["size"])
    # Within an interaction, R lists the coefficients in another order.
    ours, theirs = sorted(model.coefficients_), sorted(case["coefficients"])
    np.testing.assert_allclose(ours, theirs, rtol=tolerance)
    write_model(model.model_, tmp_path)
    predicted = read_model(tmp_path).predict(pd.DataFrame(case["new"]))
    np.testing.assert_allclose(predicted, case["predicted"], rtol=tolerance)


@pytest.fixture(scope="module")
def policies():
    return rt.simulate_portfolio(4000).drop(columns="TrueFrequency")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("cut(DrivAge, 5)", r"5 classes of equal width.*meet at 5.*I\(x >= 5\)"),
        ("cut(DrivAge, c(18, 30, 60))", "outside the breaks"),
        ("I(Region == 'nowhere')", "'nowhere' is no level"),
        ("relevel(Region, 'nowhere')", "'nowhere' is no level"),
        ("I(Region < 3)", "'Region' is not numeric"),
        ("as.numeric(Region)", "R would number the levels"),
        ("ns(DrivAge, knots = 5)", "strictly between"),
        ("poly(DrivAge, VehAge)", "not columns"),
        ("ns(DrivAge, intercept = TRUE)", "takes the arguments"),
        ("log(poly(DrivAge, 2))", "outermost"),
        ("log(DrivAge", "not closed"),
        ("I(DrivAge %% 2)", "Cannot read"),
        ("DrivAge | Region", "Cannot read"),
        ("I(__import__('os'))", "cannot hold"),
    ],
)
def test_what_would_mean_something_else_is_refused(policies, formula, message):
    with pytest.raises(rt.InputError, match=message):
        rt.GLM(formula).fit(policies.iloc[:, 2:], policies.ClaimNb)


@pytest.mark.usefixtures("in_this_process")
def test_the_tables_of_classes_and_comparisons_price_as_the_glm_does(policies):
    size = np.random.default_rng(0).uniform(0, 10, len(policies))
    table = policies.assign(Size=np.where(policies.index % 7, size, size.round()))
    formula = "cut(Size, c(-1, 3, 7, Inf)) + I(Size >= 5) + poly(DrivAge, 2) + relevel(Region, 2)"
    result = one_run(table, model="glm", glm=formula, space={})
    rows = table[table.DrivAge.between(20, 70)]
    np.testing.assert_allclose(result.tariff.predict(rows), result.predict(rows), rtol=1e-10)
