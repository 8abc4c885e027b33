"""Frequency times severity, and sums of perils."""

import sqlite3
from dataclasses import replace

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import rsmtune as rt
from support import by_sql, converted, fits_in_this_process, invoke, policies_with

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*neutral value", "ignore:Values outside"),
    pytest.mark.usefixtures("in_this_process"),
]
THEFT = "=Theft \"A'); --"


def book():
    """Policies of two years, and their claims. Age moves counts and costs at different edges."""
    table = policies_with(
        lambda t: 0.3 * np.exp((t.age < 30) + (t.zone < "c") / 2 + (t.age < 30) * (t.fuel == "x")),
        rows=16_000,
    )
    table = table.assign(id=table.index // 2, year=2020 + table.index % 2)
    table["value"] = table.value.mask(table.index % 11 == 0)
    claims = table.loc[table.index.repeat(table.y)]
    mean = 900 * np.exp((claims.age > 55) / 2 + (claims.zone > "f") + (claims.value > 9000) / 2)
    paid = mean * np.random.default_rng(1).gamma(2, 0.5, len(claims))
    claims = claims[["id", "year"]].assign(paid=paid.to_numpy())
    return table.drop(columns=["y", "rate", "start"]), claims.reset_index(drop=True)


POLICIES, CLAIMS = book()
USUAL = {"model": "tariff", "space": {}, "folds": 1, "progress": False}


def study(table=POLICIES, **arguments):
    joined = {"exposure": "years", "claims": CLAIMS, "key": ["id", "year"], "control": "year"}
    return rt.tune(table, "paid", **USUAL | joined | arguments)


@pytest.fixture(scope="module")
def parts():
    with fits_in_this_process():
        return study(count_claims=True), study(family="gamma", cap=0.99)


@pytest.fixture(scope="module")
def product(parts):
    return rt.combine(*parts, table=POLICIES, claims=CLAIMS)


@pytest.fixture(scope="module")
def price(product):
    with fits_in_this_process():
        theft = study(claims=CLAIMS[::3])
    return rt.combine(perils={"Liability": product, THEFT: theft}, trend=1.04, expenses=1.25)


def awkward(tariff):
    """Policies on and below each edge, with gaps, and with a new level."""
    edges = tariff.table[["column_1", "from_1"]].dropna().drop_duplicates().to_numpy()
    changes = [(name, start - step) for name, start in edges for step in (0, 1e-6)]
    changes += [("age", np.nan), ("value", np.nan), ("zone", "new"), ("zone", None)]
    rows = POLICIES[: 20 + len(changes)].astype({"age": float, "zone": object})
    for row, (name, value) in enumerate(changes, 20):
        rows.loc[row, name] = value
    return rows


def test_claims_are_counted_from_their_table(parts, tmp_path):
    counts = parts[0]
    assert counts.model.family.name == "poisson"
    assert counts.actual_over_expected == pytest.approx(1)
    unpaid = pd.concat([CLAIMS, CLAIMS[:9].assign(paid=0.0), CLAIMS[:5].assign(paid=-1.0)])
    counts.tariff.export(tmp_path / "t.xlsx")
    for judged in (counts, rt.read_tariff(tmp_path / "t.xlsx")):
        assert judged.evaluate(POLICIES, claims=unpaid).overall.actual[0] == len(CLAIMS)


@pytest.mark.parametrize(
    "arguments",
    [
        {"seed": 3, "test_share": 0.3},
        {"time": "year"},
        {"time": "day", "table": POLICIES.assign(day=POLICIES.index % 700)},
        {
            "key": "id",
            "control": (),
            "table": POLICIES[::2],
            "claims": CLAIMS.query("year == 2020"),
        },
    ],
)
def test_counts_and_costs_of_the_same_claims_share_their_test_rows(arguments):
    counts, costs = (
        study(**arguments, **own) for own in ({"count_claims": True}, {"family": "gamma"})
    )
    assert counts.claim_rows == costs.claim_rows
    tested = [each.review["actual_expected"].query("column == 'fuel'") for each in (counts, costs)]
    assert tested[0].actual.tolist() == tested[1].exposure.tolist()
    share = arguments.get("test_share", 0.5 if arguments.get("time") == "year" else 0.2)
    total = arguments.get("table", POLICIES).years.sum()
    assert tested[0].exposure.sum() / total == pytest.approx(share, abs=0.02)


def test_the_product_and_its_one_tariff_price_as_the_two_models_do(parts, product):
    counts, costs = parts
    rows = awkward(product.tariff)
    expected = counts.predict(rows) * costs.predict(rows, rate=True)
    np.testing.assert_allclose(product.predict(rows), expected, rtol=1e-12)
    np.testing.assert_allclose(product.tariff.predict(rows), expected, rtol=1e-12)
    names = product.tariff.table.table.drop_duplicates().str.partition(": ")[2]
    assert names.is_unique
    assert {"age", "zone", "value", "age x fuel"} <= set(names)
    edges = [
        set(each.tariff.table.query("column_1 == 'age'").from_1.dropna())
        for each in (*parts, product)
    ]
    assert edges[0] != edges[1]
    assert edges[0] | edges[1] == edges[2]
    reasons = product.explain(rows)
    np.testing.assert_allclose(reasons.iloc[:, :-1].prod(axis=1) * rows.years, expected)


def test_the_product_is_tested_on_the_rows_that_both_held_out(parts, product):
    peril = product.perils[""]
    assert (product.comparisons.conf_low > 0).tolist() == [True, True]
    ours, counted, costed = (
        each["actual_expected"].query("column == 'fuel'")
        for each in (peril.review, parts[0].review, parts[1].review)
    )
    np.testing.assert_allclose(ours.exposure, counted.exposure)
    np.testing.assert_allclose(ours.actual, costed.actual)
    ages = product.tariff.table.query("table == '1: age'")
    assert ages.exposure.sum() == pytest.approx(parts[0].model.fitted_volume)
    assert "clearly beats its frequency alone and a flat rate" in str(product)
    assert product.evaluate(POLICIES, claims=CLAIMS).overall.ratio[0] == pytest.approx(1, abs=0.03)


def test_a_model_that_is_no_tariff_keeps_its_own_price(parts):
    counts = study(count_claims=True, model="lightgbm", params={"num_iterations": 20})
    product, rows = rt.combine(counts, parts[1]), POLICIES[:300]
    expected = counts.predict(rows, rate=True) * parts[1].predict(rows, rate=True)
    np.testing.assert_allclose(product.predict(rows, rate=True), expected)
    np.testing.assert_allclose(product.explain(rows).iloc[:, :-1].prod(axis=1), expected)
    assert product.evaluate(rows, claims=CLAIMS).overall.expected[0] == pytest.approx(
        expected @ rows.years
    )
    assert "come near the price" in str(product)


def test_levels_that_one_part_lacks_and_tables_in_another_order_are_joined(parts):
    counts = parts[0].tariff
    table = counts.table.query("band_1 != 'a' and band_2 != 'a'")
    is_pair = table.column_2.notna()
    for name in ("column", "band", "from"):
        pair = [f"{name}_1", f"{name}_2"]
        table.loc[is_pair, pair] = table.loc[is_pair, pair[::-1]].to_numpy()
    table.loc[0, ["family", "rule"]] = parts[1].tariff.table.loc[0, ["family", "rule"]]
    product, rows = rt.combine(counts, table), awkward(counts)
    np.testing.assert_allclose(product.tariff.predict(rows), product.predict(rows), rtol=1e-12)
    assert product.tariff.table.table.nunique() == counts.table.table.nunique()
    assert "<svg" in rt.study.combination.render_combination(product.perils)


def separate(**arguments):
    """Studies of a count and of a cost that stand in the table, the second on its own rows."""
    totals = CLAIMS.groupby(["id", "year"]).paid.agg(["size", "sum"])
    table = POLICIES.join(totals, on=["id", "year"]).fillna({"size": 0, "sum": 0})
    table = table.assign(test=table.id % 5 == 0).drop(columns="id")
    usual = USUAL | arguments
    counts = rt.tune(table, "size", exposure="years", ignore="sum", **usual)
    costs = rt.tune(
        table[table["size"] > 0], "sum", exposure="size", family="gamma", ignore="years", **usual
    )
    return counts, costs, table


def test_separate_studies_are_joined_only_if_they_share_their_test_rows(tmp_path):
    counts, costs, table = separate(test_column="test")
    product = rt.combine(frequency=counts, severity=costs, table=table)
    tested = product.perils[""].review["actual_expected"].query("column == 'fuel'")
    assert tested.actual.sum() == pytest.approx(table["sum"][table.test].sum())
    with pytest.raises(rt.InputError, match="refitted"):
        rt.combine(replace(counts, refitted=True), costs, table=table)
    counts, costs, table = separate()
    costs.save(tmp_path, report=False)
    for arguments in ({}, {"table": table, "allow_overlap": True}):
        with pytest.raises(rt.InputError, match="learned from test rows of the other"):
            rt.combine(counts, tmp_path, **arguments)
    assert "the product was not" in str(rt.combine(counts, costs, allow_overlap=True))
    with pytest.raises(rt.InputError, match="not known to have held out the same"):
        rt.combine(counts, costs.tariff, table=table)


def test_stated_factors_scale_the_base_rate_and_are_shown(parts, product, tmp_path):
    scaled = rt.combine(*parts, trend=1.04, expenses=1.25)
    rows = POLICIES[:4000]
    np.testing.assert_allclose(scaled.predict(rows), 1.3 * product.predict(rows))
    ratios = scaled.tariff.table.relativity / product.tariff.table.relativity
    np.testing.assert_allclose(ratios, np.r_[1.3, np.ones(len(ratios) - 1)])
    assert "1.04 for trend and a stated factor of 1.25 for expenses" in str(scaled)
    scaled.tariff.export(tmp_path / "t.xlsx")
    index = dict(row[:2] for row in openpyxl.load_workbook(tmp_path / "t.xlsx")["Index"].values)
    assert index["Stated factor for trend, in the base rate"] == 1.04
    for judged in (scaled, rt.read_tariff(tmp_path / "t.xlsx")):
        expected = judged.evaluate(rows, claims=CLAIMS).overall.expected[0]
        assert expected == pytest.approx(1.04 * product.predict(rows).sum())


def test_perils_add_up_alike_in_every_form(product, price, tmp_path):
    rows = awkward(price.tariff)
    by_peril = price.by_peril(rows, rate=True)
    np.testing.assert_allclose(by_peril.Liability, 1.3 * product.predict(rows, rate=True))
    rates = by_peril.sum(axis=1)
    np.testing.assert_allclose(price.explain(rows).annual_rate, rates)
    price.save(tmp_path / "price")
    for ending in ("xlsx", "csv", "sql", "xlsx", "csv"):
        price.tariff.export(tmp_path / f"t.{ending}")
    read = [rt.read_tariff(tmp_path / f"t.{ending}") for ending in ("xlsx", "csv")]
    for form in (price, price.tariff, rt.load_result(tmp_path / "price"), *read):
        assert list(form.perils) == ["Liability", THEFT]
        np.testing.assert_allclose(form.predict(rows), rates * rows.years, rtol=1e-12)
    for connect in (lambda: sqlite3.connect(":memory:"), duckdb.connect):
        prices = by_sql(connect, (tmp_path / "t.sql").read_text(), rows)
        np.testing.assert_allclose(prices, rates, rtol=1e-9)
    assert str(rt.load_result(tmp_path / "price")) == str(price)
    page = BeautifulSoup((tmp_path / "price" / "report.html").read_text(), "html.parser")
    assert f"The tariff of {THEFT}" in [heading.text for heading in page("h2")]
    moved = price.dislocation(rows.assign(old=rates / 2), "old")
    assert moved.level == pytest.approx(2)
    price.tariff.export(tmp_path / "t.csv", digits=2)
    np.testing.assert_allclose(
        rt.read_tariff(tmp_path / "t.csv").predict(rows), price.tariff.rounded(2).predict(rows)
    )


@pytest.mark.office
def test_libreoffice_adds_up_the_perils(price, tmp_path):
    price.tariff.export(path := tmp_path / "t.xlsx")
    (saved,) = converted([path], "xlsx", tmp_path / "saved")
    cells = [
        row[:2] for row in openpyxl.load_workbook(saved, data_only=True)["Price a policy"].values
    ]
    policy = pd.DataFrame([dict(cells[1 : cells.index((None, None))])])
    assert cells[-1][1] == pytest.approx(price.predict(policy, rate=True)[0], rel=1e-9)
    rows = awkward(price.tariff)
    np.testing.assert_allclose(rt.read_tariff(saved).predict(rows), price.predict(rows), rtol=1e-9)


def test_the_commands_combine_and_price(parts, price, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    POLICIES.to_csv("policies.csv", index=False)
    CLAIMS.to_csv("claims.csv", index=False)
    flags = "--target paid --exposure years --claims claims.csv --key id,year --control year"
    flags += " --model tariff --budget 1 --folds 1 --count-claims --out counts"
    assert invoke("tune", "policies.csv", *flags.split()).exit_code == 0
    parts[1].save("costs", report=False)
    flags = "policies.csv --claims claims.csv --frequency counts --severity costs --out cost"
    assert "the product ranks first" in invoke("combine", *flags.split()).output
    price.tariff.perils[THEFT].export("theft.csv")
    flags = "--peril Liability=cost --peril Theft=theft.csv --trend 1.1 --out price"
    assert "sum of 2 perils" in invoke("combine", *flags.split()).output
    assert "other prices" in invoke("combine", *flags.replace("1.1", "1.2").split()).output
    assert invoke("export", "price", "--out", "t.xlsx").exit_code == 0
    expected = rt.load_result("price").predict(POLICIES)
    for source in ("price", "t.xlsx"):
        assert invoke("predict", source, "policies.csv", "--out", "p.csv").exit_code == 0
        prices = pd.read_csv("p.csv")
        np.testing.assert_allclose(prices.prediction, expected)
        np.testing.assert_allclose(prices.filter(like=": prediction").sum(axis=1), expected)
        assert invoke("explain", source, "policies.csv", "--out", "e.csv").exit_code == 0
        judging = ["evaluate", source, "policies.csv", "--claims", "claims.csv"]
        assert "must be one of 'Liability', 'Theft'" in invoke(*judging).output
        assert "each claim capped" in invoke(*judging, "--peril", "liability").output
    refused = invoke("revise", "counts", "t.xlsx", "policies.csv", "--out", "revised")
    assert "not this study's" in refused.output


def test_what_cannot_be_combined_is_refused_by_name(parts, product, price):
    counts, costs = parts
    for arguments, message in [
        ({"frequency": costs, "severity": counts}, "must be a model of claim counts"),
        ({"frequency": counts, "severity": counts}, "cost of one claim"),
        ({"frequency": counts}, "either"),
        ({"frequency": counts, "severity": 3}, "`severity` must be a result"),
        ({"frequency": counts, "severity": costs, "trend": -0.05}, "positive factor"),
        ({"frequency": counts, "severity": costs, "table": POLICIES}, "needs too"),
        (
            {"frequency": counts, "severity": costs, "table": POLICIES[2:], "claims": CLAIMS},
            "not the table",
        ),
        ({"perils": {}}, "each peril's name"),
        ({"perils": {"a": product, "A ": product}}, "a name of its own"),
        ({"perils": {"a": costs}}, "do not add up"),
        ({"perils": {"a": counts, "b": product}}, "counts and others costs"),
        ({"perils": {"a": price}}, "sum of perils already"),
    ]:
        with pytest.raises(rt.InputError, match=message):
            rt.combine(**arguments)
    for arguments, message in [
        ({"cap": 0.99}, "study of the severity"),
        ({"family": "gamma"}, "family of counts"),
        ({"claims": None, "key": None}, "none is given"),
    ]:
        with pytest.raises(rt.InputError, match=message):
            study(count_claims=True, **arguments)


def test_a_peril_that_a_policy_does_not_cover_adds_nothing(product):
    glass = product.tariff.table.assign(
        exposure_in=lambda t: t.exposure_in.replace("years", "glass")
    )
    price, is_covered = rt.combine(perils={"Own": product, "Glass": glass}), POLICIES.id % 2
    rows = POLICIES.assign(glass=POLICIES.years * is_covered, old=product.predict(POLICIES))
    np.testing.assert_allclose(price.predict(rows), rows.old * (1 + is_covered))
    moved = price.dislocation(rows, "old", premium_is_amount=True)
    assert moved.level == pytest.approx(price.predict(rows).sum() / rows.old.sum())


def test_the_product_is_tested_at_each_rows_own_value_of_a_control():
    claims = CLAIMS.assign(paid=CLAIMS.paid * np.where(CLAIMS.year == 2021, 2, 1))
    parts = study(claims=claims, count_claims=True), study(claims=claims, family="gamma")
    product = rt.combine(*parts, table=POLICIES, claims=claims)
    assert product.predict(POLICIES).sum() / claims.paid.sum() == pytest.approx(4 / 3, abs=0.07)
    review = product.perils[""].review
    totals = review["actual_expected"].query("column == 'fuel'")
    assert totals.actual.sum() / totals.expected.sum() == pytest.approx(1, abs=0.1)
    assert review["tables_apart"].most[0] < 1e-9


def test_recoveries_do_not_bias_the_capped_cost():
    claims = pd.concat([CLAIMS, CLAIMS[::2].assign(paid=lambda t: -0.8 * t.paid)])
    parts = study(claims=claims, count_claims=True), study(claims=claims, family="gamma", cap=0.99)
    product = rt.combine(*parts, table=POLICIES, claims=claims)
    tested = product.perils[""].review["actual_expected"].query("column == 'fuel'")
    assert tested.actual.sum() / tested.expected.sum() == pytest.approx(1, abs=0.1)
    judged = product.evaluate(POLICIES, claims=claims).overall.iloc[0]
    assert [judged.ratio, judged.capped_ratio] == pytest.approx([1, 1], abs=0.04)
    assert not judged.flagged


def test_a_flat_severity_equals_the_frequency_alone():
    claims = CLAIMS.assign(paid=np.random.default_rng(0).gamma(2, 450, len(CLAIMS)))
    counts, costs = (
        study(claims=claims, **own) for own in ({"count_claims": True}, {"family": "gamma"})
    )
    product = rt.combine(counts, costs, table=POLICIES, claims=claims)
    assert costs.tariff.size == "one flat rate"
    assert "ranks first of 3: it equals its frequency alone" in str(product)


def test_two_flat_rates_combine_too(tmp_path):
    noise = POLICIES[["id", "year", "years"]].assign(x=np.arange(len(POLICIES)) % 7)
    counts, costs = (study(noise, **own) for own in ({"count_claims": True}, {"family": "gamma"}))
    for parts, given in [
        ((counts, costs), {"table": noise, "claims": CLAIMS}),
        ((counts.tariff.table, costs.tariff.table), {}),
    ]:
        product = rt.combine(*parts, **given, out=tmp_path / str(len(given)))
        assert product.tariff.size == "one flat rate"
        assert product.predict(noise).sum() == pytest.approx(CLAIMS.paid.sum(), rel=0.1)
        assert len(product.comparisons) == len(given)
