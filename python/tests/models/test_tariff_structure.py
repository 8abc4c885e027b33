"""Monotone constraints, nested levels and maps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rsmtune as rt
from support import cells_of, fitted_tariff, policies_with, rows_of_table

pytestmark = pytest.mark.filterwarnings("ignore:.*neutral value")
ORDER = list("hcafbged")


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    signs=st.tuples(*[st.sampled_from([1, -1])] * 3),
    family=st.sampled_from(["poisson", "gamma", "gaussian", "binomial"]),
    max_cells=st.sampled_from([None, 45]),
    own_bands=st.booleans(),
)
def test_no_price_moves_against_a_constraint(seed, signs, family, max_cells, own_bands):
    rng = np.random.default_rng(seed)

    def rate(t):
        rank, size = t.zone.map(ORDER.index), np.log(t.value / 1e4)
        waves = [np.sin(t.age / 12 + rng.uniform(0, 6)), np.sin(rank + seed), np.tanh(size)]
        crossed = waves[0] * waves[1] + waves[0] * waves[2] + waves[2] * (t.fuel == "x")
        return 0.4 * np.exp(0.3 * np.dot(signs, [t.age / 20, rank / 2, size]) / 2 + 0.6 * crossed)

    table = policies_with(rate, family, rows=5000, seed=seed)
    table.loc[rng.random(5000) < 0.05, ["value", "zone"]] = np.nan
    monotone = dict(zip(["age", "zone", "value"], signs, strict=True))
    fixed = {"bands": {"age": [21, 30, 45, 46, 70]}, "groups": {"zone": [["h", "c"], ["a"]]}}
    model = fitted_tariff(
        table,
        family=family,
        monotone=monotone,
        ordered={"zone": ORDER},
        max_cells=max_cells,
        interactions=[("age", "value")],
        **(fixed if own_bands else {}),
    )
    assert cells_of(model.tariff_.table) <= (max_cells or 5000)
    # Policies that no one holds too: each column is drawn apart from the others.
    policies = table[:60].apply(lambda column: rng.permutation(column.array))
    policies.loc[:9, "fuel"], policies.loc[5:14, "zone"] = "new", "new"
    ladders = {"age": np.arange(10, 100), "zone": ORDER, "value": np.geomspace(10, 1e7, 150)}
    for name, ladder in ladders.items():
        rows = policies.loc[policies.index.repeat(len(ladder))].assign(
            **{name: np.tile(ladder, 60)}
        )
        prices = model.predict(rows).reshape(60, -1)
        assert (monotone[name] * np.diff(prices, axis=1) >= 0).all()


def test_a_constraint_leaves_an_interaction_that_obeys_it():
    table = policies_with(lambda t: 0.2 * np.exp((t.age - 18) / 50 * (t.fuel == "x")), rows=40_000)
    model = fitted_tariff(table, monotone={"age": "+"})
    assert np.log(model.predict(table) / table.rate).std() < 0.05


def test_an_ordered_categorical_is_listed_and_fused_in_its_order():
    table = policies_with(lambda t: 0.1 + 0.1 * (t.zone.map(ORDER.index) // 3))
    table["zone"] = pd.Categorical(table.zone, ORDER, ordered=True)
    rows = rows_of_table(fitted_tariff(table, monotone={"zone": "+"}, max_cells=5), "zone")
    assert list(rows.band_1[:-1]) == ORDER
    assert list(rows.cell[:-1]) == [1, 1, 1, 2, 2, 2, 3, 3]


def places(rows=40_000, seed=0):
    """3,000 postcodes in 36 districts, on a map with a city. Each also has a risk of its own."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    east, north = world.uniform(0, 6, (2, 3000))
    risk = (
        np.exp(-((east - 2) ** 2 + (north - 4) ** 2) / 2) - 0.1 * east + world.normal(0, 0.1, 3000)
    )
    codes = pd.DataFrame({"east": east, "north": north, "rate": 0.25 * np.exp(risk)})
    codes["district"] = (east // 1 * 10 + north // 1).astype(int)
    table = codes.sample(rows, replace=True, random_state=rng).reset_index(names="postcode")
    return table.assign(y=rng.poisson(table.rate), years=1.0)


def error(model, table):
    return np.log(model.predict(table) / table.rate).std()


@pytest.fixture(scope="module")
def flat_error():
    table = places()[["postcode", "y", "years"]]
    return error(fitted_tariff(table, categorical=["postcode"]), places(seed=1))


def test_nested_levels_shrink_toward_their_parent_and_a_new_one_takes_it(flat_error):
    table = places().drop(columns=["east", "north"])
    model = fitted_tariff(table, nested={"postcode": "district"})
    assert error(model, places(seed=1)) < 0.6 * flat_error
    assert cells_of(model.tariff_.table) < 50
    known = pd.Series(model.predict(table)).groupby(table.district).mean()
    new = model.predict(pd.DataFrame({"postcode": -1, "district": known.index}))
    np.testing.assert_allclose(new, known, rtol=0.04)
    assert np.ptp(np.log(new)) > 0.9


def test_a_parent_keeps_its_effect_where_its_children_are_credible_by_themselves():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"model": range(600), "years": 1e5})
    table = table.assign(make=table.model // 10, maker=table.model // 100)
    by_make = np.repeat(rng.normal(0, 0.5, 6), 10) + rng.normal(0, 0.3, 60)
    table["y"] = rng.poisson(1e4 * np.exp(by_make[table.make] + rng.normal(0, 0.1, 600)))
    table = pd.concat([table.assign(y=rng.poisson(table.y)) for _ in range(3)], ignore_index=True)
    model = fitted_tariff(table, nested={"model": "make", "make": "maker"})
    new = model.predict(table[:600:10].assign(model=-1))
    assert np.std(np.log(new) - by_make) < 0.05


def test_a_map_beats_flat_postcodes_in_few_zones_and_prices_a_new_postcode(flat_error):
    table = places().drop(columns="district")
    model = fitted_tariff(table, coordinates=("east", "north"), categorical=["postcode"])
    assert error(model, places(seed=1)) < 0.5 * flat_error
    assert cells_of(model.tariff_.table) < 50
    city, country = model.predict(pd.DataFrame({"postcode": -1, "east": [2, 5.5], "north": [4, 1]}))
    assert (city, country) == pytest.approx((0.25 * np.exp(0.8), 0.25 * np.exp(-0.55)), rel=0.15)


def test_rows_without_coordinates_get_a_value_of_their_own():
    table = places()[["east", "north", "y", "years"]]
    table.loc[:3000, "east"], table.loc[:3000, "y"] = np.nan, np.arange(3001) % 2
    model = fitted_tariff(table, coordinates=("east", "north"))
    unplaced = model.predict(pd.DataFrame({"east": [np.nan, np.nan], "north": [1, 4]}))
    np.testing.assert_allclose(unplaced, 0.5, rtol=0.06)


def test_models_that_cannot_order_levels_say_so():
    table = policies_with(lambda t: 0.3, rows=300).drop(columns="rate")
    with pytest.raises(rt.InputError, match="only on numbers, and 'zone' is a category"):
        rt.tune(table, "y", model="lightgbm", ordered={"zone": ORDER}, monotone={"zone": "+"})
