"""Contributions are the Shapley values that the definition gives."""

from itertools import permutations, product

import lightgbm
import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.models.trees.shapley import tree_contributions
from rsmtune.pricing.contributions import _typical_rows


def by_definition(predict, row, typical):
    """The mean, over all orders, of what making each column the row's own adds."""
    orders, shares = list(permutations(range(len(row)))), np.zeros(len(row))
    for order in orders:
        rows = typical.copy()
        for j in order:
            before = predict(rows).mean()
            rows[:, j] = row[j]
            shares[j] += predict(rows).mean() - before
    return shares / len(orders)


def test_trees_agree_with_the_definition():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(2000, 3)), rng.integers(0, 6, 2000)])
    y = x[:, 0] * x[:, 1] + (x[:, 3] % 2) * x[:, 2] + rng.normal(size=2000)
    x[::7, 1] = np.nan
    rows = lightgbm.Dataset(x, y, categorical_feature=[3])
    model = lightgbm.train({"verbosity": -1, "num_threads": 1}, rows, 12)
    x[1, 0] = np.nan  # in a column that had no gaps
    typical = x[20:25]
    independent = np.array(list(product(*typical.T)))
    expected = [
        by_definition(lambda r: model.predict(r, 0, 10, num_threads=1), row, independent)
        for row in x[:3]
    ]
    np.testing.assert_allclose(tree_contributions(model, 10, x[:3], typical), expected, atol=1e-12)


def test_paths_through_many_columns_add_up():
    x = np.random.default_rng(0).random((3000, 14))
    options = {"verbosity": -1, "num_threads": 1, "num_leaves": 20}
    model = lightgbm.train(options, lightgbm.Dataset(x, (x > 0.1).all(axis=1)), 2)
    shares = tree_contributions(model, 2, x, x[:100])
    assert np.count_nonzero(shares[0]) > 8
    assert np.ptp(model.predict(x, num_threads=1) - shares.sum(axis=1)) < 1e-12


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    age, power = rng.integers(18, 80, 6000), rng.normal(size=6000).round(1)
    region = rng.choice(list("abc"), 6000)
    rate = np.exp(0.3 * power + (age < 35) * (0.3 + 1.2 * (region == "a")))
    return pd.DataFrame({"age": age, "power": power, "region": region, "n": rng.poisson(rate)})


def fitted(book, **arguments):
    return rt.tune(book, "n", family="poisson", space={}, progress=False, **arguments)


@pytest.mark.parametrize(
    "arguments", [{"model": "tariff"}, {"model": "glm", "glm": "log(age) * power * region"}]
)
def test_tables_and_formulas_agree_with_the_definition(book, arguments):
    result = fitted(book, **arguments)
    model = result.model
    assert any(len(summand.columns) > 1 for summand in model.only_component.summands())
    x, _ = model.encode(book[:4])
    typical = _typical_rows(model.schema, 100, x[0], [0, 1, 2])
    expected = [by_definition(model.predict_link, row, typical) for row in x]
    found = result.contributions(book[:4], draws=1)[model.schema.names]
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("catboost", {"iterations": 30}),
        ("lightgbm", {"num_iterations": 30}),
        ("cann", {"epochs": 2, "seeds": 2}),
        ("forest", {"trees": 5}),
    ],
)
def test_they_add_up_with_a_new_level_and_a_gap(book, model, params):
    result, rows = fitted(book, model=model, params=params), book[:30].copy()
    rows.loc[[0, 5], "region"], rows.loc[3, "power"] = "new", np.nan
    with pytest.warns(UserWarning, match="region|power"):
        shares, prices = result.contributions(rows), result.predict(rows)
    np.testing.assert_allclose(np.exp(shares.sum(axis=1)), prices, 1e-6)
    assert np.corrcoef(shares.power[6:], rows.power[6:])[0, 1] > 0.5
