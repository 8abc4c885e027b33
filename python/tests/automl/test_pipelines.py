"""Stages, models and ensembles, fitted in this process."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsmtune as rt
from rsmtune.automl.balancing import BALANCERS, balance
from rsmtune.automl.candidates import candidates, known_entries
from rsmtune.automl.greedy import greedy_weights
from rsmtune.automl.pipeline import PipelineLearner
from rsmtune.automl.preprocessing import PREPROCESSORS, encode, impute, select
from rsmtune.data.portfolio import assemble
from rsmtune.models.composites import Blend
from rsmtune.models.families import find_family
from rsmtune.models.fitted import Model
from rsmtune.models.metrics import Actuals
from rsmtune.models.setup import describe_task
from rsmtune.models.tariff.fitting import distil
from rsmtune.models.training import Training
from rsmtune.pricing.tariff import Tariff
from rsmtune.spec import Roles
from rsmtune.store.models import read_model, write_model

SIGNS = {"wavy": 1, "age": -1}
SHORT = {
    "lightgbm": {"num_iterations": 40},
    "catboost": {"iterations": 40},
    "forest": {"trees": 20},
}
SHORT["cann"] = {"epochs": 3, "hidden": [4], "bins": 4}


def book(rows=5000, seed=0):
    """The true effects of `wavy` and `age` both turn round, against any constraint."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"area": rng.choice(list("abcde"), rows), "wavy": rng.uniform(-1, 1, rows)}
    )
    table = table.assign(
        age=rng.uniform(-1, 1, rows), noise=rng.normal(size=rows), years=rng.uniform(0.2, 1, rows)
    )
    table["twin"] = table.age + rng.normal(0, 0.1, rows)
    eta = (
        0.6 * np.sin(6 * table.wavy)
        + table.wavy
        + table.age**2
        - table.age
        + (table.area == "b") * table.wavy
    )
    counts = rng.poisson(0.15 * np.exp(eta) * table.years)
    table = table.assign(n=counts, cost=rng.gamma(2 * counts, 500), truth=np.exp(eta))
    return table.assign(**{n: table[n].mask(rng.random(rows) < 0.1) for n in ("twin", "age")})


@cache
def rows_of(family="poisson", monotone=False):
    target = "cost" if family == "tweedie" else "n"
    table = book().assign(n=lambda t: t.n.clip(upper=1) if family == "binomial" else t.n)
    roles = Roles(
        target, "years", count="n" if target == "cost" else None, ignore=["cost", "truth"]
    )
    portfolio, chosen = assemble(table, roles)[0], find_family(family, has_exposure=True)
    return portfolio, Training.prepare(
        portfolio, chosen, replace(roles, monotone=SIGNS if monotone else {})
    )


def fit(settings, family="poisson", monotone=False):
    portfolio, training = rows_of(family, monotone)
    models, _ = candidates(
        list(known_entries()),
        5000,
        describe_task(portfolio, training.family, Roles("", monotone=training.monotone)),
    )
    models = {name: replace(c, fixed=c.fixed | SHORT.get(name, {})) for name, c in models.items()}
    scorers = PipelineLearner(models).fit_many(training, settings, seed=0)
    blend = Blend(scorers, [1 / len(scorers)] * len(scorers))
    return replace(Model.balanced(training, [blend]), exposure="years")


ALTERNATIVES = [(name, level) for name, (_, levels) in PREPROCESSORS.items() for level in levels]
ALTERNATIVES += [("balancing", level) for level in BALANCERS]


@pytest.mark.parametrize(("stage", "level"), ALTERNATIVES)
def test_every_alternative_learns_stays_unbiased_and_is_stored(stage, level, tmp_path):
    model = fit([{"model": "gam", stage: level}], "binomial")
    new = book(seed=1)
    assert np.corrcoef(np.log(model.predict(new, rate=True)), np.log(new.truth))[0, 1] > 0.85
    # The GAM has its own intercept, so the final shift has next to nothing to correct.
    assert abs(model.shift) < 0.05
    assert model.predict(book()).sum() == pytest.approx((book().n > 0).sum())
    write_model(model, tmp_path)
    np.testing.assert_array_equal(read_model(tmp_path).predict(new), model.predict(new))


@pytest.mark.parametrize("method", BALANCERS)
def test_balancing_changes_the_rows_but_not_the_weighted_claims(method):
    before = rows_of("binomial")[1]
    after = balance(before, method, 0)
    assert after.response.y.mean() > 2 * before.response.y.mean()
    assert np.average(after.response.y, weights=after.response.weight) == pytest.approx(
        before.response.y.mean()
    )
    assert (len(np.unique(after.x[:, 1])) > 5000) == (method == "smote")


def test_target_encoding_of_thousands_of_levels_does_not_leak():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"zip": rng.integers(0, 3000, 6000).astype(str), "y": rng.poisson(1, 6000)}
    )
    portfolio = assemble(table, Roles("y", categorical=["zip"]))[0]
    step, encoded = encode(
        training := Training.prepare(portfolio, find_family("poisson", has_exposure=False)),
        "target",
        0,
    )
    assert abs(np.corrcoef(encoded.x[:, 0], table.y)[0, 1]) < 0.05
    assert np.corrcoef(step.apply(training.x)[:, 0], table.y)[0, 1] > 0.4


def test_imputers_use_related_columns_and_selection_drops_noise():
    training = rows_of()[1]
    gaps = np.isnan(training.x[:, 4]) & ~np.isnan(training.x[:, 2])
    errors = [
        np.abs(impute(training, m, 0)[1].x[gaps, 4] - training.x[gaps, 2]).mean()
        for m in PREPROCESSORS["imputation"][1]
    ]
    assert errors[0] > errors[1] > errors[2]
    assert select(training, "univariate", 0)[1].schema.names == ["area", "wavy", "age", "twin"]


def test_stacking_finds_the_weights_that_made_the_data():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 1, (3, 50_000))
    y = rng.poisson(np.exp([0.75, 0.25, -0.2] @ scores)).astype(float)
    rows = assemble(pd.DataFrame({"x": 0.0, "y": y}), Roles("y"))[0]
    weights = greedy_weights(
        [Actuals.of(find_family("poisson", has_exposure=False), rows)], [scores]
    )
    np.testing.assert_allclose(weights, [0.75, 0.25, 0])


STAGED = {
    "imputation": "iterative",
    "encoding": "target",
    "scaling": "quantile",
    "balancing": "under",
}
PIPELINES = {
    **{name: [{"model": name}] for name in known_entries()},
    "staged": [{"model": "lightgbm"} | STAGED],
    "other stages": [
        {
            "model": "gam",
            "imputation": "cluster",
            "encoding": "onehot",
            "scaling": "robust",
            "selection": "trees",
        }
    ],
    "product": [{"model": "lightgbm", "structure": "product"}],
    "stacking": [{"model": name} for name in ("gam", "catboost", "forest")],
    "bagging": [
        {"model": "lightgbm", "features": names}
        for names in (["area", "wavy"], ["age", "wavy", "twin"])
    ],
    "boosting": [{"model": "cann", "after": {"model": "lightgbm", "after": {"model": "gam"}}}],
}


@cache
def constrained(name):
    family = "tweedie" if name == "product" else "poisson"
    model, training = fit(PIPELINES[name], family, monotone=True), rows_of(family, True)[1]
    return model, Tariff(model, distil(training, model.predict_link(training.x)))


NUMBERS = st.floats(-1.5, 1.5)
POLICIES = st.fixed_dictionaries(
    {
        "area": st.sampled_from("abcdez"),
        "wavy": NUMBERS,
        "age": NUMBERS,
        "noise": NUMBERS,
        "twin": st.none() | NUMBERS,
    }
)


@pytest.mark.filterwarnings("ignore:.*neutral value")
@pytest.mark.parametrize("name", PIPELINES)
@given(policy=POLICIES, column=st.sampled_from(list(SIGNS)))
def test_no_policys_price_moves_the_wrong_way(name, policy, column):
    rows = pd.DataFrame([policy] * 200).assign(**{column: np.linspace(-1.2, 1.2, 200)})
    for model in constrained(name):
        steps = SIGNS[column] * np.diff(np.log(model.predict(rows, rate=True)))
        assert steps.min() >= -1e-13
        assert steps.sum() > 0 or column == "age"


def test_frequency_times_severity_prices_the_cost():
    model, new = fit([{"model": "gam", "structure": "product"}], "tweedie"), book(seed=1)
    rates = model.predict(new, rate=True)
    assert rates.mean() == pytest.approx(150 * new.truth.mean(), rel=0.1)
    assert np.corrcoef(np.log(rates), np.log(new.truth))[0, 1] > 0.85
    assert abs(model.shift) < 0.02


def test_a_model_that_cannot_take_the_task_is_left_out_by_name():
    portfolio = rows_of()[0]
    task = describe_task(portfolio, find_family("gamma", has_exposure=True), {})
    models, notes = candidates(["catboost", "gam"], 100, task)
    assert (list(models), notes[0][:18]) == (["gam"], "Left out catboost.")
    with pytest.raises(rt.InputError, match="No model is left"):
        candidates(["catboost"], 100, task)
