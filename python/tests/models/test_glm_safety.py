"""Tables on which a naive GLM gives wrong prices."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import rsmtune as rt
from support import one_run, portfolio

ZONES = pd.DataFrame({"Zone": ["north", "south"]})


def relativity(table, target, family="poisson", exposure="Exposure"):
    model = rt.GLM(family=family).fit(table[["Zone"]], target, exposure=table.get(exposure))
    north, south = model.predict(ZONES)
    return north / south


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_one_claim_on_a_very_short_policy_leaves_the_relativities(family):
    table = portfolio()
    short = table.assign(Exposure=table.Exposure.mask(table.index == table.ClaimNb.idxmax(), 1e-4))
    expected = relativity(table, table.ClaimNb, family)
    assert expected > 2.2
    assert relativity(short, table.ClaimNb, family) == pytest.approx(expected, rel=0.01)


def test_one_large_claim_neither_flattens_nor_inflates_the_relativities():
    table = portfolio()
    cost = np.random.default_rng(0).gamma(2, np.where(table.Zone == "north", 1000, 500))
    cost[np.flatnonzero(table.Zone == "north")[0]] = 1e6
    assert relativity(table, cost, "gamma", None) == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_the_currency_changes_no_relativity(family):
    table = portfolio()
    cost = table.ClaimNb * np.random.default_rng(0).gamma(2, 900, 3000)
    assert relativity(table, cost, family) == pytest.approx(
        relativity(table, cost / 1000, family), rel=1e-5
    )


def test_a_strong_signal_does_not_shrink_itself():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["a", "b"])
    mean = 1000 * np.exp(1.5 * (x.a + x.b))
    fitted = (
        rt.GLM(family="gamma")
        .fit(x, rng.gamma(1, mean))
        .model_.members[0]
        .predict_link(x.to_numpy())
    )
    assert np.polyfit(np.log(mean), fitted, 1)[0] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("formula", "origin", "degree", "by_zone"),
    [
        ("x + I(x^2)", 2015, 2, False),
        ("x + I(x^2) + I(x^3)", 2015, 3, False),
        ("x", 1.7e9, 1, False),
        ("Zone * (x + I(x * x))", 19_000, 2, True),
        ("x + I(x^2) + I((x - 3)^2)", 2015, 2, False),
    ],
)
def test_terms_far_from_zero_are_fitted(formula, origin, degree, by_zone):
    rng, table = np.random.default_rng(0), portfolio(6000)
    steps = rng.integers(0, 10, 6000)
    claims, table = (
        rng.poisson(0.3 * np.exp(0.04 * (steps - 6) ** 2)),
        table.assign(x=origin + steps),
    )
    centred = np.vander(steps - 5.0, degree + 1)
    if by_zone:
        centred = np.hstack([centred, centred * (table[["Zone"]] == "north").to_numpy()])
    expected = sm.GLM(claims, centred, family=sm.families.Poisson()).fit().mu
    x = table[["x", "Zone"]]
    np.testing.assert_allclose(rt.GLM(formula).fit(x, claims).predict(x), expected, rtol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "tweedie", "binomial"])
@pytest.mark.parametrize("first_letter", ["a", "z"])  # The first level is the reference.
def test_a_claim_free_level_gets_credibility_and_the_others_keep_their_estimates(
    family, first_letter
):
    table = portfolio()
    table.loc[:29, ["Zone", "ClaimNb"]] = f"{first_letter}-small", 0
    y = table.ClaimNb.clip(upper=1) if family == "binomial" else table.ClaimNb
    x, model = table[["Zone", "Age"]], rt.GLM("Zone + Age", family=family)
    rows = pd.DataFrame({"Zone": ["north", "south", f"{first_letter}-small", "new"], "Age": 50})
    with pytest.warns(UserWarning, match="no maximum for 30 rows"):
        model.fit(x, y, exposure=table.Exposure)
    with pytest.warns(UserWarning, match="not met in training"):
        north, south, small, new = model.predict(rows)
    assert model.predict(x, exposure=table.Exposure).sum() == pytest.approx(y.sum())
    rate = y.sum() / table.Exposure.sum()
    assert small == pytest.approx(rate / (1 + rate * table.Exposure[:30].sum()), rel=0.25)
    assert south < new < north
    age_slope = model.coefficients_["Age"]
    others = model.fit(x[30:], y[30:], exposure=table.Exposure[30:])
    assert age_slope == pytest.approx(others.coefficients_["Age"], rel=1e-5)
    np.testing.assert_allclose([north, south], others.predict(rows[:2]), rtol=0.005)


@pytest.mark.filterwarnings("ignore:.*no maximum")
def test_claim_free_cells_and_perfect_separation_get_finite_prices():
    table = portfolio().assign(Old=lambda t: t.Age > 80)
    claims = table.ClaimNb * ~(table.Old & (table.Zone == "north"))
    x = table[["Zone", "Old"]]
    assert rt.GLM("Zone * Old").fit(x, claims).predict(x).min() > 0.005
    odds = rt.GLM("Age", family="binomial").fit(table[["Age"]], table.Age > 50).predict(table)
    assert odds[table.Age > 55].min() > 0.99
    assert 0 < odds[table.Age < 45].max() < 0.01


def test_an_unseen_number_of_a_factor_gets_the_mean_effect():
    table = pd.DataFrame({"power": np.repeat([4, 5, 7], [20, 490, 490])})
    model = rt.GLM("factor(power)").fit(table, np.where(table.power == 4, 0.1, 1.0))
    with pytest.warns(
        UserWarning, match=r"2 rows have a value not met in training in factor\(power\)"
    ):
        prices = model.predict(pd.DataFrame({"power": [4, 6, 5, 4.5]}))
    np.testing.assert_allclose(prices, [0.1, 0.1**0.02, 1, 0.1**0.02])


def test_the_edges_of_cut_may_come_in_any_order():
    table = portfolio()
    x = table[["Age"]] - 40
    prices = [
        rt.GLM(f"cut(Age, {edges})").fit(x, table.ClaimNb).predict(x)
        for edges in ("10, -15", "-15, 10")
    ]
    np.testing.assert_array_equal(*prices)
    assert len(set(prices[0])) == 3


def test_failure_to_converge_is_reported(monkeypatch):
    monkeypatch.setattr("rsmtune.models.linear.fisher._MOST_STEPS", 2)
    with pytest.raises(rt.RsmtuneError, match="did not converge"):
        rt.GLM("Age").fit(portfolio()[["Age"]], portfolio().ClaimNb)


@pytest.mark.parametrize(
    ("family", "target"), [("poisson", "Cost"), ("poisson", "Clustered"), ("tweedie", "Cost")]
)
def test_standard_errors_are_those_of_the_quasi_likelihood(family, target):
    table, rng = portfolio().drop(columns="Age"), np.random.default_rng(1)
    counts = table.pop("ClaimNb")
    table[target] = counts * (
        rng.gamma(2, 900, 3000) if target == "Cost" else rng.integers(1, 5, 3000)
    )
    table["test"] = table.index % 5 == 0
    space = {"penalty": rt.Real(0, 1, default=0)}
    tables = one_run(
        table, target, family=family, glm="Zone", test_column="test", space=space
    ).tariff.table
    rows = table[~table.test]
    theirs = sm.GLM(
        rows[target] / rows.Exposure,
        sm.add_constant(1.0 * (rows.Zone == "north")),
        sm.families.Tweedie(var_power=1.5 if family == "tweedie" else 1),
        var_weights=rows.Exposure,
    ).fit(scale="X2", tol=1e-12)
    assert tables.query("column_1 == 'Zone'").std_error.max() == pytest.approx(
        theirs.bse.iloc[1], rel=1e-6
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [("factor(Age):factor(Size)", "limit is 5,000"), ("log(Size)", "not finite")],
)
@pytest.mark.parametrize("model", ["glm", "lightgbm"])
def test_an_impossible_formula_is_refused_before_the_search(model, formula, message, tmp_path):
    table = portfolio().assign(Size=np.random.default_rng(0).integers(0, 100, 3000))
    with pytest.raises(rt.InputError, match=message):
        one_run(table, model=model, glm=formula, out=tmp_path / "study")
    assert not (tmp_path / "study").exists()
