import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.metrics import roc_auc_score

import rsmtune as rt
from rsmtune.data.portfolio import Portfolio
from rsmtune.models.families import find_family
from rsmtune.models.metrics import METRICS, Actuals
from rsmtune.pricing.explain import jagged_effects
from support import CLAIMS, ROOT

ONCE = CLAIMS | {"budget": 1, "folds": 1, "workers": 1}
FORMULA = "cut(DrivAge, 25, 50) + log(Density) + Region + VehGas * BonusMalus"


@pytest.fixture(scope="module")
def table():
    table = rt.simulate_portfolio(40_000, seed=2)
    year = 2019 + table.index % 3
    claims = np.random.default_rng(0).poisson(
        table.TrueFrequency * table.Exposure * 1.3 ** (year - 2019)
    )
    return table.assign(
        ClaimNb=claims,
        Year=year,
        Sex=np.where(table.DrivAge % 2, "f", "m"),
        Premium=50 * table.pop("TrueFrequency") * table.Exposure,
        Density=table.Density.round(-2) + 1,
        test=table.index % 5 == 0,
    )


@pytest.fixture(scope="module")
def trees(table, tmp_path_factory):
    roles = {"baseline": "Premium", "baseline_is_amount": True, "audit": "Sex", "control": "Year"}
    folder = tmp_path_factory.mktemp("trees")
    params = {"num_leaves": 6}
    rt.tune(table, **ONCE, **roles, test_column="test", model="lightgbm", params=params, out=folder)
    return rt.load_result(folder)


@pytest.fixture(scope="module")
def glm(table):
    space = {"penalty": rt.Real(0, 1, default=0)}
    unused = ["Premium", "Sex", "Year"]
    return rt.tune(
        table, **ONCE, ignore=unused, test_column="test", model="glm", glm=FORMULA, space=space
    )


def multiplied_out(tables, policies):
    """A rating engine, with none of the product's code."""
    prices = []
    for policy in policies.to_dict("records"):
        price = 1.0
        for _, rows in tables.groupby("table"):
            for n in (1, 2):
                if f"column_{n}" not in rows or pd.isna(column := rows[f"column_{n}"].iloc[0]):
                    continue
                value, starts, bands = policy[column], rows[f"from_{n}"], rows[f"band_{n}"]
                if starts.isna().all():
                    rows = rows[bands == (value if value in set(bands) else "(other)")]
                elif pd.isna(value):
                    rows = rows[starts.isna()]
                else:
                    rows = rows[starts == starts[starts <= max(value, starts.min())].max()]
            price *= rows.relativity.item()
        prices.append(price * policy["Exposure"])
    return prices


@pytest.mark.filterwarnings("ignore:.*neutral value")
@pytest.mark.parametrize("name", ["glm", "trees"])
def test_the_exported_tables_multiply_out_to_the_tariff(name, request, table, tmp_path):
    tariff, rows = (
        request.getfixturevalue(name).tariff,
        table[:40].astype({"Region": str, "DrivAge": float}),
    )
    rows.loc[:2, ["Region", "DrivAge", "BonusMalus"]] = [
        ["new", 5, 999],
        ["R1", np.nan, 50],
        ["R2", 25, 0],
    ]
    tariff.export(tmp_path / "t.csv")
    tariff.export(tmp_path / "t.xlsx")
    sheets = pd.concat(
        list(pd.read_excel(tmp_path / "t.xlsx", sheet_name=None, engine="openpyxl").values())[2:]
    )
    for tables in (pd.read_csv(tmp_path / "t.csv"), sheets):
        assert tables.column_2.notna().any()
        np.testing.assert_allclose(multiplied_out(tables, rows), tariff.predict(rows), rtol=1e-9)


def test_a_glms_tables_are_the_glm_with_its_standard_errors(glm, table):
    learning = table[~table.test]
    np.testing.assert_allclose(glm.tariff.predict(learning), glm.predict(learning), rtol=1e-9)
    tables = glm.tariff.table
    assert tables.band_1[tables.column_1 == "DrivAge"].tolist() == [
        "<25",
        "25 to <50",
        "50+",
        "(missing)",
    ]
    regions = tables[tables.column_1 == "Region"].set_index("band_1")[:-1]
    first = regions.exposure.idxmax()
    terms = (
        f"C(Region, Treatment('{first}')) + I(DrivAge >= 25) + I(DrivAge >= 50) + np.log(Density)"
    )
    formula = f"ClaimNb ~ {terms} + VehGas * BonusMalus"
    theirs = smf.glm(
        formula, learning, family=sm.families.Poisson(), exposure=learning.Exposure
    ).fit()
    np.testing.assert_allclose(
        regions.relativity.drop(first), np.exp(theirs.params.filter(like="Region")), 1e-6
    )
    np.testing.assert_allclose(
        regions.std_error.drop(first), theirs.bse.filter(like="Region"), 1e-4
    )


def test_distilled_tables_keep_most_of_the_gain(trees):
    losses = trees.review["metrics"].set_index("of").deviance
    assert losses["null"] - losses["rating_tables"] > 0.9 * (losses["null"] - losses["model"])
    assert "of the gain over the null model" in str(trees)


def test_contributions_add_up_and_an_unused_column_has_none(trees, glm, table):
    for result in (trees, glm):
        parts = result.contributions(table[:200], draws=3)
        np.testing.assert_allclose(
            np.exp(parts.sum(axis=1)), result.predict(table[:200], rate=True), 1e-12
        )
    assert not parts.VehAge.any()
    assert np.corrcoef(parts.Density, np.log(table.Density[:200]))[0, 1] == pytest.approx(1)
    assert glm.importance(table).set_index("column").importance[["VehAge", "BonusMalus"]].gt(
        0
    ).tolist() == [False, True]


def test_a_control_is_held_and_an_audit_is_only_reported(trees, table):
    rows = table[:500]
    prices = trees.predict(rows.drop(columns=["Year", "Sex", "Premium"]))
    np.testing.assert_array_equal(prices, trees.predict(rows.assign(Year=2019)))
    latest = table[table.Year == 2021]
    assert trees.evaluate(latest).overall.ratio[0] == pytest.approx(1, abs=0.06)
    assert trees.evaluate(table[table.Year == 2019]).overall.ratio[0] < 0.72
    assert trees.tariff.predict(latest).sum() == pytest.approx(
        trees.predict(latest).sum(), rel=0.03
    )
    assert "Year" not in set(trees.tariff.table.column_1)
    audited = trees.review["actual_expected"].query("role == 'audit'").set_index("band")
    assert audited.actual.to_dict() == table[table.test].groupby("Sex").ClaimNb.sum().to_dict()


def test_the_tariff_in_force_is_rebased_and_compared(trees, table):
    learning, test = table[~table.test], table[table.test]
    rebased = test.Premium * learning.ClaimNb.sum() / learning.Premium.sum()
    lift = trees.review["double_lift"].query("against == 'baseline'")
    assert lift.rival @ lift.exposure == pytest.approx(rebased.sum())
    assert trees.review["changes"].share.sum() == pytest.approx(1)
    assert set(trees.review["dislocation"].against) == {"baseline"}


@pytest.mark.parametrize(
    ("gains", "ranking", "verdict"),
    [
        (
            {"glm": 3, "null": 9, "baseline": 5},
            "first of 4: it clearly beats the GLM, the tariff in force and a flat rate.",
            "beats the default).",
        ),
        (
            {"glm": -3, "null": -0.5, "baseline": 5},
            "third of 4: it is clearly worse than the GLM; it is behind a flat rate within the "
            "noise; it clearly beats the tariff in force.",
            "beats the default, but not the GLM and a flat rate).",
        ),
        (
            {"glm": 0, "null": 0.5},
            "first of 3: it equals the GLM; it is ahead of a flat rate within the noise.",
            "beats the default).",
        ),
    ],
)
def test_the_first_line_ranks_the_model_among_its_rivals(trees, gains, ranking, verdict):
    rows = [(rival, gain, gain - 1, gain + 1) for rival, gain in gains.items()]
    comparisons = pd.DataFrame(rows, columns=trees.comparisons.columns)
    first, second, *_ = str(replace(trees, verdict="improved", comparisons=comparisons)).split("\n")
    assert first == f"On the test rows the model ranks {ranking}"
    assert second.endswith(verdict)


def test_a_refit_uses_all_rows_and_keeps_the_test_figures(policies, tmp_path):
    study = ONCE | {"model": "glm", "monotone": {"BonusMalus": "-"}, "out": tmp_path}
    tested = rt.tune(policies, **study)
    cost = tested.comparisons.set_index("against").gain["unconstrained"]
    assert cost < -0.002
    assert f"constraints cost {-cost:+.3g}" in str(tested)
    rt.tune(policies, **study, refit=True)
    refitted = rt.tune(policies, **study)
    assert (refitted.refitted, refitted.test) == (True, tested.test)
    assert refitted.predict(policies).sum() == pytest.approx(policies.ClaimNb.sum(), rel=1e-9)
    assert tested.predict(policies).sum() != pytest.approx(policies.ClaimNb.sum(), rel=1e-5)


@pytest.mark.parametrize(("family", "cap"), [(None, 0.95), (None, 4000), ("gamma", 0.95)])
def test_capped_and_reloaded_cost_is_the_real_cost(policies, family, cap):
    book = policies.assign(Ref=policies.index.map("{:05}".format), test=policies.index % 5 == 0)
    owners = np.repeat(book.index, book.pop("ClaimNb"))
    amounts = np.random.default_rng(0).pareto(1.2, len(owners)) * 1000
    amounts[:3] = 0, -500, 1e7
    claims = pd.DataFrame({"Ref": [*owners, 999_999], "Cost": [*amounts, 77]})
    study = ONCE | {"target": "Cost", "model": "glm", "key": "Ref", "cap": cap, "family": family}
    result = rt.tune(book, claims=claims, test_column="test", **study)
    learned = claims[claims.Ref.isin(book.index[~book.test])]
    rows = book[~book.test]
    if family == "gamma":
        rows = rows.assign(**{"(claims)": learned.Ref[learned.Cost > 0].value_counts()}).dropna()
        learned = learned[learned.Ref.isin(rows.index)]
    assert result.predict(rows).sum() == pytest.approx(learned.Cost.sum(), rel=1e-9)
    assert result.tariff.predict(rows).sum() == pytest.approx(learned.Cost.sum(), rel=1e-9)
    assert result.evaluate(book[~book.test], claims=claims).overall.ratio[0] == pytest.approx(
        1, abs=1e-3
    )
    limit = cap if cap > 1 else learned.Cost[learned.Cost > 0].quantile(cap)
    for words in ("match no policy", "have no cost", "are negative", f"at {limit:,.6g},"):
        assert any(words in note for note in result.notes)


def test_claims_need_one_policy_each(policies):
    claims = pd.DataFrame({"VehPower": [4], "Cost": [10.0]})
    with pytest.raises(rt.InputError, match="must differ from row to row"):
        rt.tune(policies, **ONCE | {"target": "Cost"}, claims=claims, key="VehPower")


def test_a_spike_is_pointed_out_but_a_slope_is_not():
    value = np.arange(50.0, 90, 2)
    spiky = np.log(np.where(value == 62, 3.14, 1.1))
    dependence = pd.DataFrame(
        {
            "column": ["a"] * 20 + ["b"] * 20,
            "value": np.r_[value, value],
            "effect": np.r_[spiky, value / 5],
        }
    )
    (note,) = jagged_effects(dependence, None)
    assert "'a' is jagged: 1.1, 3.14, 1.1 at 60, 62, 64" in note


def test_ranking_measures_use_rates_and_ignore_a_split_policy():
    rng, family = np.random.default_rng(0), find_family("poisson", has_exposure=True)
    score, years = rng.normal(-1, 1, 300).round(1), rng.uniform(0.1, 1, 300)
    y = rng.poisson(np.exp(score) * years).astype(float)

    def measure(name, y, years, score):
        return METRICS[name](Actuals.of(family, Portfolio(pd.DataFrame(), y, y, years)), score)

    assert measure("auc", y, years, score) == pytest.approx(roc_auc_score(y > 0, score))
    halves = np.r_[y, np.zeros(300)], np.tile(years / 2, 2), np.tile(score, 2)
    assert measure("gini", *halves) == pytest.approx(measure("gini", y, years, score))


@pytest.mark.realdata
def test_the_pure_premium_example(tmp_path):
    command = [sys.executable, ROOT / "examples" / "pure_premium.py", "30000"]
    assert "Premium over cost: 1.000000" in subprocess.check_output(
        command, cwd=tmp_path, text=True
    )
    assert (tmp_path / "tariff.xlsx").exists()
