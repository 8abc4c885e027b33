"""Credibility, fusing and interactions, against portfolios whose true rates are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rsmtune as rt
from rsmtune.models.tariff.edges import round_edges
from support import cells_of, fitted_tariff, policies_with, rows_of_table


def rates(model, table):
    return model.predict(table.drop(columns=["y", "rate"], errors="ignore"))


def error(model, table):
    """The root mean square of the log of the price over the true rate."""
    return np.sqrt(np.mean(np.log(rates(model, table) / table.rate) ** 2))


@pytest.fixture(scope="module")
def motor():
    table = rt.simulate_portfolio(60_000, seed=3)
    return table.rename(columns={"ClaimNb": "y", "Exposure": "years", "TrueFrequency": "rate"})


@pytest.fixture(scope="module")
def motor_tariff(motor):
    return fitted_tariff(motor)


def interactions(model):
    pairs = model.tariff_.table.filter(like="column_").dropna().drop_duplicates()
    return {frozenset(pair) for pair in pairs.to_numpy() if len(pair) == 2}


def test_the_true_interactions_are_found_and_their_bands_line_up(motor, motor_tariff):
    true = [("DrivAge", "VehPower"), ("VehAge", "VehBrand"), ("BonusMalus", "Density")]
    assert interactions(motor_tariff) == set(map(frozenset, true))
    assert error(motor_tariff, motor) < 0.5 * error(fitted_tariff(motor, max_interactions=0), motor)
    table = motor_tariff.tariff_.table
    for side in "12":
        for name, rows in table.dropna(subset="column_2").groupby(f"column_{side}"):
            own = rows_of_table(motor_tariff, name)
            assert set(rows[f"from_{side}"].dropna()) <= set(own.from_1)


def test_an_interaction_is_forced_or_forbidden(motor):
    asked = {"interactions": [("Region", "vehgas")], "forbidden": ["VehBrand:VehAge"]}
    found = interactions(fitted_tariff(motor[:30_000], **asked))
    assert frozenset(["Region", "VehGas"]) in found
    assert frozenset(["VehAge", "VehBrand"]) not in found


def test_an_interaction_without_main_effects_is_found():
    table = policies_with(lambda t: 0.2 * np.where((t.age < 50) == (t.zone < "e"), 1.5, 1 / 1.5))
    assert error(fitted_tariff(table), table) < 0.5 * np.log(table.rate).std()


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "binomial", "gaussian"])
def test_pure_noise_gives_a_flat_rate_or_nearly(family):
    spreads, pairs = [], 0
    for seed in range(6):
        table = policies_with(lambda t: 0.2, family, rows=8000, seed=seed)
        model = fitted_tariff(table, family=family)
        spreads.append(np.log(rates(model, table)).std())
        pairs += len(interactions(model))
    assert np.mean(spreads) < 0.015
    assert np.median(spreads) < 0.005
    assert pairs == 0


def test_useless_factors_leave(motor):
    noise = pd.DataFrame(np.random.default_rng(0).integers(0, 30, (len(motor), 30))).add_prefix("n")
    model = fitted_tariff(motor.join(noise), max_interactions=0, categorical=list(noise)[20:])
    used = set(model.tariff_.table.column_1)
    assert used >= {"DrivAge", "BonusMalus", "Density", "Region", "VehBrand"}
    assert len(used & set(noise)) <= 2


def test_true_steps_and_groups_are_recovered_with_readable_labels():
    def rate(t):
        young, late = np.where(t.age <= 20, 2.5, 1), np.where(t.start >= "2021-04-01", 1.5, 1)
        return 0.3 * young * late * np.where(t.zone.isin(["b", "g"]), 0.6, 1)

    model = fitted_tariff(policies_with(rate, rows=40_000), max_cells=8)
    cells = model.tariff_.cells.set_index("label").relativity
    expected = {
        "18-20": 2.5,
        "21+": 1,
        "b, g": 0.6,
        "a, c, d, e, f, h": 1,
        "2020-01-01 to 2021-03-31": 1 / 1.5,
        "2021-04-01 on": 1,
    }
    assert cells[list(expected)].to_dict() == pytest.approx(expected, rel=0.07)


def test_a_thin_level_shrinks_more_than_a_large_one_with_the_same_experience():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"level": list(map("l{}".format, range(16))), "years": 2000.0})
    table["y"] = rng.poisson(200 * rng.lognormal(0, 0.2, 16))
    table.loc[:1, ["years", "y"]] = [[40, 6], [20_000, 3000]]
    thin, large = rates(fitted_tariff(table, max_loss=0), table[:2].drop(columns="years"))
    assert 0.1 < thin < 0.12
    assert large == pytest.approx(0.15, rel=0.01)


def test_one_level_that_stands_out_is_not_shrunk_to_the_others():
    table = policies_with(lambda t: 0.1).assign(model=lambda t: (t.index % 100).astype(str))
    table["y"] = np.random.default_rng(1).poisson(
        np.where(table.model == "7", 0.5, 0.1) * table.years
    )
    prices = pd.Series(rates(fitted_tariff(table), table.drop(columns="years")))
    assert prices[table.model == "7"].mean() == pytest.approx(0.5, rel=0.25)
    assert np.log(prices[table.model != "7"]).std() < 0.03


@pytest.mark.parametrize("family", ["gamma", "tweedie"])
def test_one_huge_claim_moves_the_base_but_hardly_a_relativity(family):
    table = policies_with(lambda t: 0.3 * np.where(t.zone < "c", 1.8, 1), family)
    spoilt = table.assign(y=table.y.mask(table.index == table.y.idxmax(), table.y.sum() / 2))
    ratio = rates(fitted_tariff(spoilt, family=family), table) / rates(
        fitted_tariff(table, family=family), table
    )
    assert np.log(ratio).std() < 0.01
    assert ratio.mean() == pytest.approx(1.5, rel=0.02)


def test_a_few_huge_fleets_do_not_decide_the_relativities():
    rng = np.random.default_rng(0)
    table = policies_with(lambda t: 0.2 * np.where(t.fuel == "x", 1.5, 1), rows=6000)
    table.loc[:19, "years"] = 5000.0
    table["y"] = rng.poisson(table.rate * table.years * rng.gamma(4, 1 / 4, 6000))
    assert (
        np.log(rates(fitted_tariff(table), table.drop(columns="years")) / table.rate).std() < 0.08
    )


def test_the_rows_of_one_policyholder_are_not_taken_for_independent_evidence():
    rng = np.random.default_rng(0)
    holders = pd.DataFrame({"size": rng.normal(size=600), "own": rng.gamma(1, 1, 600)})
    table = holders.loc[holders.index.repeat(12)].reset_index(names="holder")
    table = table.assign(y=rng.poisson(table.pop("own")), town=(table.holder % 40).astype(str))
    result = rt.tune(
        table, "y", group="holder", model="tariff", space={}, folds=1, workers=1, progress=False
    )
    assert np.log(result.predict(table)).std() < 0.06


@pytest.mark.parametrize("most", [1, 2, 7, 40, 150])
def test_max_cells_bounds_the_whole_tariff(motor, most):
    model = fitted_tariff(motor[:20_000], max_cells=most)
    assert 0.8 * most - 3 <= cells_of(model.tariff_.table) == len(model.tariff_.cells) <= most
    assert model.predict(motor[:20_000], exposure=motor.years[:20_000]).sum() == pytest.approx(
        motor.y[:20_000].sum()
    )


def test_the_usual_size_loses_next_to_nothing(motor, motor_tariff):
    unfused = fitted_tariff(motor, max_loss=0)
    assert len(motor_tariff.tariff_.cells) < 0.4 * len(unfused.tariff_.cells)
    assert error(motor_tariff, motor) < 1.03 * error(unfused, motor)


def test_every_cell_has_the_least_exposure_and_its_own_experience(motor):
    cells = fitted_tariff(motor, min_exposure=900).tariff_.cells.query("exposure > 0")
    assert cells.table.str.contains(" x ").any()
    assert cells.exposure.min() >= 900
    totals = cells.groupby("table")[["exposure", "claims"]].sum()
    np.testing.assert_allclose(totals, [[motor.years.sum(), motor.y.sum()]] * len(totals))


def test_the_users_bands_and_groups_stay_as_given():
    table = policies_with(lambda t: 0.2 * np.exp(-t.age / 40) * np.where(t.zone < "c", 2, 1))
    fixed = {
        "bands": {"age": [30, 25, 60, 200], "start": ["2021-01-01"]},
        "groups": {"zone": {"town": ["a", "h"], "land": ["b"]}},
    }
    model = fitted_tariff(table, **fixed)
    assert list(rows_of_table(model, "age").band_1[:5]) == [
        "18-24",
        "25-29",
        "30-59",
        "60-199",
        "200+",
    ]
    assert rows_of_table(model, "start").band_1.iloc[1] == "2021-01-01 on"
    assert list(rows_of_table(model, "zone").cell) == [1, 2, 3, 3, 3, 3, 3, 1, 4]


def test_the_tariff_in_force_is_kept_where_it_is_right_and_corrected_where_not():
    table = policies_with(lambda t: 0.3 * np.exp(np.sin(t.age)) * np.where(t.zone == "a", 1.6, 1))
    in_force = np.exp(np.sin(table.age))
    features = table.drop(columns=["y", "rate", "years"])
    model = rt.TariffModel().fit(features, table.y, exposure=table.years, baseline=in_force)
    assert np.log(model.predict(features, baseline=in_force) / table.rate).std() < 0.04
    assert rows_of_table(model, "zone").relativity.iloc[0] == pytest.approx(1.6, rel=0.08)


@pytest.mark.parametrize("family", ["poisson", "overdispersed", "tweedie"])
def test_intervals_cover_the_true_relativities(family):
    covered, widths = [], []
    for seed in range(12):
        effects = pd.Series(np.random.default_rng(seed).lognormal(0, 0.25, 8), list("abcdefgh"))
        table = policies_with(
            lambda t, effects=effects: 0.3 * t.zone.map(effects) * np.exp(-t.age / 60),
            family,
            rows=30_000,
            seed=seed,
        )
        model = fitted_tariff(table, family="tweedie" if family == "tweedie" else "poisson")
        zones, ages = (rows_of_table(model, name)[:-1] for name in ("zone", "age"))
        band = np.searchsorted(ages.from_1, table.age, side="right")
        for rows, truth in (
            (zones, effects[zones.band_1].to_numpy()),
            (ages, np.exp(-table.age / 60).groupby(band).mean().to_numpy()),
        ):
            is_base = (rows.relativity == 1).to_numpy()
            truth = truth / np.average(truth[is_base], weights=rows.exposure[is_base])
            covered += list(((rows.conf_low <= truth) & (truth <= rows.conf_high))[~is_base])
            widths += list(rows.conf_high / rows.conf_low)
    assert np.mean(covered) > 0.9
    assert np.median(widths) < (1.4 if family == "poisson" else 1.7)


def test_neither_the_order_of_columns_nor_that_of_rows_matters(motor):
    table = motor[:15_000]
    shuffled = table.sample(frac=1, random_state=0)[table.columns[::-1]]
    np.testing.assert_allclose(
        rates(fitted_tariff(shuffled), table), rates(fitted_tariff(table), table), rtol=1e-3
    )


def test_a_strong_signal_without_noise_is_followed_closely():
    table = policies_with(lambda t: 1, rows=5000).drop(columns="years")
    table["y"] = 3 * table.age + 40 * (table.zone == "a") + 1000
    assert np.abs(rates(fitted_tariff(table, family="gaussian"), table) - table.y).max() < 0.1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e9, 1e9, width=32) | st.integers(-50, 5000), min_size=1, max_size=300),
    st.integers(2, 64),
)
def test_edges_survive_a_spreadsheet_and_lie_between_values(values, bins):
    values = np.array(values, dtype=float)
    for edge in round_edges(values, bins):
        assert float(f"{edge:.14g}") == edge
        assert values.min() < edge <= values.max()
        assert edge not in values or not (values % 1).any()


def test_edges_are_round():
    values = np.random.default_rng(0).lognormal(10, 1, 50_000)
    assert all(float(f"{edge:.3g}") == edge for edge in round_edges(values, 64))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_cells": 0}, "`max_cells` must be a whole number from 1"),
        ({"max_cells": 3, "bands": {"age": [20, 30, 40]}}, "may need 5 cells"),
        ({"bands": {"aeg": [30]}}, "Did you mean 'age'"),
        ({"bands": {"zone": [3]}}, "'zone' is a category"),
        ({"bands": {"age": ["young"]}}, "must be numeric"),
        ({"bands": {"age": []}}, "need 1 to 500 edges"),
        ({"bands": [30]}, "must map columns"),
        ({"groups": {"age": [[18, 19]]}}, "'age' holds numbers"),
        ({"groups": {"zone": [["a", "z"]]}}, "'z', which is no level"),
        ({"groups": {"zone": [["a"], ["a", "b"]]}}, "list 'a' twice"),
        ({"interactions": ["age", "zone"]}, "must list pairs"),
        ({"interactions": ["age:zone"], "forbidden": ["zone:age"]}, "both forced and forbidden"),
        ({"monotone": {"zone": "+"}}, "Give its levels in `ordered`"),
        ({"ordered": {"zone": list("abc")}}, "no place to the level 'd'"),
        (
            {"ordered": {"zone": list("abcdefgh")}, "monotone": {"zone": "+"}}
            | {"groups": {"zone": [["a", "c"]]}},
            "must join neighbours only",
        ),
        ({"coordinates": ["age"]}, "must name two columns"),
        ({"coordinates": ["age", "zone"]}, "must be numbers"),
        ({"coordinates": ["age", "value"], "monotone": {"age": "+"}}, "not monotone"),
        ({"coordinates": ["age", "value"], "interactions": ["age:zone"]}, "is a coordinate"),
        ({"nested": {"zone": "age", "age": "zone"}}, "inside itself"),
        ({"nested": {"zone": "region"}}, "no column 'region'"),
    ],
)
def test_bad_settings_are_refused_by_name(arguments, message):
    with pytest.raises(rt.InputError, match=message):
        fitted_tariff(policies_with(lambda t: 0.3, rows=300), **arguments)
