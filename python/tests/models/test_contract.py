"""What every model must do, in every family."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

import rsmtune as rt
from rsmtune.data.portfolio import assemble
from rsmtune.models.families import FAMILIES, NegativeBinomial, find_family
from rsmtune.models.fitted import Model
from rsmtune.models.linear.glm import fit_glm
from rsmtune.models.registry import find_learner
from rsmtune.models.setup import check_settings, describe_task, with_base
from rsmtune.models.training import Training
from rsmtune.models.trees import catboost as catboost_module
from rsmtune.spec import Roles
from rsmtune.store.models import read_model, write_model

SETTINGS = {
    "glm": {},
    "tariff": {},
    "cann": {"epochs": 4, "batch_size": 256, "hidden": [6], "bins": 8},
    "catboost": {"iterations": 60, "learning_rate": 0.15, "depth": 3},
    "lightgbm": {"num_iterations": 60, "learning_rate": 0.15, "num_leaves": 4},
    "forest": {
        "trees": 30,
        "min_data_in_leaf": 100,
        "feature_fraction_bynode": 1,
        "bagging_fraction": 0.3,
    },
    "sklearn": {"max_iter": 40, "max_depth": 2},
}
MODELS = pytest.mark.parametrize("name", SETTINGS)
TREES = pytest.mark.parametrize("name", ["catboost", "lightgbm"])
NESTED = pytest.mark.parametrize("name", ["cann", "catboost", "lightgbm"])
REFUSED = {
    ("catboost", "negative_binomial"): "CatBoost .* cannot fit the negative_binomial family",
    ("catboost", "gamma"): "no Gamma loss",
    ("sklearn", "binomial"): "cannot take an exposure",
}


def book(family="poisson", rows=8000, seed=0):
    """Policies, and each one's true expected target."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.uniform(-1, 1, rows),
            "area": rng.choice(["a", "b", "c", None], rows),
            "years": rng.uniform(0.1, 2, rows),
        }
    )
    hazard = (
        0.6
        * np.exp(0.7 * table.age + 0.5 * (table.area == "b") - 0.5 * table.area.isna())
        * table.years
    )
    counts = rng.poisson(hazard)
    y, mean = {
        "poisson": (counts, hazard),
        "negative_binomial": (counts, hazard),
        "binomial": (counts > 0, -np.expm1(-hazard)),
        "tweedie": (rng.gamma(2 * counts, 5e4), 1e5 * hazard),
        "gamma": (rng.gamma(4, 250 * hazard), 1000 * hazard),
        "gaussian": (1000 * hazard + rng.normal(0, 200, rows), 1000 * hazard),
    }[family]
    return table.assign(y=y), mean.to_numpy()


def fit_many(name, table, trials, family="poisson", seed=0, **roles):
    roles = Roles("y", **{"exposure": "years"} | roles)
    learner = find_learner(HistGradientBoostingRegressor() if name == "sklearn" else name)
    portfolio, _ = assemble(table, roles)
    chosen = find_family(family, has_exposure=bool(roles.exposure))
    chosen = NegativeBinomial(2.0) if chosen.has_shape else chosen
    check_settings(learner, trials, describe_task(portfolio, chosen, roles), list(trials[0]))
    training = Training.prepare(portfolio, chosen, roles)
    base = fit_glm(training) if learner.base({}) else None
    training = with_base(training, portfolio, base) if base else training
    models = [Model.balanced(training, [s], base) for s in learner.fit_many(training, trials, seed)]
    return [replace(model, exposure=roles.exposure, offset=roles.offset) for model in models]


def fit(name, table, settings=None, **arguments):
    return fit_many(name, table, [SETTINGS[name] | (settings or {})], **arguments)[0]


@MODELS
@pytest.mark.parametrize("family", FAMILIES)
def test_truth_totals_exposure_and_storage(name, family, tmp_path):
    table, _ = book(family)
    if (name, family) in REFUSED:
        with pytest.raises(rt.InputError, match=REFUSED[name, family]):
            fit(name, table, family=family)
        return
    model = fit(name, table, family=family)
    assert model.predict(table).sum() == pytest.approx(table.y.sum(), rel=1e-3)
    new, truth = book(family, 500, seed=1)
    once = model.predict(new)
    assert np.abs(once - truth).mean() < 0.11 * truth.mean()
    write_model(model, tmp_path)
    stored = read_model(tmp_path)
    np.testing.assert_array_equal(stored.predict(new[new.columns[::-1]]), once)
    twice = 1 - (1 - once) ** 2 if family == "binomial" else 2 * once
    np.testing.assert_allclose(stored.predict(new.assign(years=2 * new.years)), twice)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("exposure", ["years", None])
@pytest.mark.parametrize(
    "settings", [{"early_stopping": True}, {"bagging_fraction": 0.5, "extra_trees": True}]
)
def test_a_final_lightgbm_fit_knows_its_rows_link_values(family, exposure, settings, monkeypatch):
    table, _ = book(family, rows=3000)
    table["age"] = table.age.mask(table.index % 7 == 0)
    table["model"] = "m" + (3000 // (table.index + 1)).astype(str)
    roles = Roles("y", exposure=exposure)
    chosen = find_family(family, has_exposure=bool(exposure))
    chosen = NegativeBinomial(2.0) if chosen.has_shape else chosen
    training = Training.prepare(assemble(table, roles)[0], chosen, roles)
    trial = SETTINGS["lightgbm"] | settings
    (trees,) = find_learner("lightgbm").fit_many(training, [trial], 0, final=True)
    predicted = trees.predict_link(training.x)
    assert predicted.std() > 0.05
    monkeypatch.setattr(trees, "predict_link", None)
    np.testing.assert_allclose(training.link_values(trees), predicted, rtol=1e-10, atol=1e-10)
    assert not training.derived


@MODELS
def test_occurrence_without_exposure_is_logistic(name):
    table, truth = book("binomial")
    model = fit(name, table, family="binomial", exposure=None)
    assert model.family.link.name == "logit"
    assert np.abs(model.predict(table) - truth).mean() < 0.05


@MODELS
def test_exposure_offset_and_weight_agree(name):
    table, _ = book()
    by_exposure = fit(name, table).predict(table)
    logged = table.assign(years=np.log(table.years))
    by_offset = fit(name, logged, exposure=None, offset="years").predict(logged)
    by_weight = fit(
        name, table.assign(y=table.y / table.years), exposure=None, weight="years"
    ).predict(table)
    assert np.abs(by_offset / by_exposure - 1).mean() < 1e-3
    assert np.abs(by_weight * table.years / by_exposure - 1).mean() < 0.02


@MODELS
def test_down_sampled_claim_free_rows_with_weights_price_the_whole_book(name):
    table, _ = book(rows=20_000)
    kept = table[(table.y > 0) | (table.index % 4 == 0)]
    model = fit(name, kept.assign(w=np.where(kept.y > 0, 1.0, 4.0)), weight="w")
    assert table.y.sum() / model.predict(table).sum() == pytest.approx(1, abs=0.03)


@MODELS
def test_missing_and_new_values(name):
    table, _ = book()
    table.loc[(table.age > 0.6) & (table.index % 2 == 0), "age"] = np.nan
    model = fit(name, table)
    rows = pd.DataFrame({"age": 0.0, "area": ["a", "b", "c", None, "new", "new"], "years": 1.0})
    with pytest.warns(UserWarning, match="2 rows have a level not met in training in 'area'"):
        a, b, c, missing, new, _ = model.predict(rows)
    assert missing < 0.8 * a
    assert np.log(new) == pytest.approx(np.log([a, b, c, missing]).mean(), abs=0.02)
    assert model.predict(rows[:1].assign(age=np.nan))[0] > 1.3 * a
    assert model.predict(rows[:0]).shape == (0,)


@MODELS
def test_a_fit_repeats_and_writes_nothing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o555)
    table, _ = book(rows=2000)
    np.testing.assert_array_equal(fit(name, table).predict(table), fit(name, table).predict(table))
    assert not os.listdir()  # noqa: PTH208


@NESTED
@pytest.mark.parametrize("stops", [False, True])
def test_shared_fits_equal_separate_ones(name, stops):
    table, _ = book()
    length = find_learner(name).length_setting
    lengths = (2, 4) if name == "cann" else (20, 240)
    trials = [SETTINGS[name] | {length: n, "early_stopping": stops} for n in lengths]
    for trial, shared in zip(trials, fit_many(name, table, trials), strict=True):
        np.testing.assert_array_equal(shared.predict(table), fit(name, table, trial).predict(table))


@TREES
@pytest.mark.parametrize("family", ["poisson", "tweedie", "gaussian", "binomial"])
def test_early_stopping_finds_the_truth_in_each_family(name, family):
    table, truth = book(family)
    model = fit(name, table, {"early_stopping": True, "patience": 5}, family=family)
    assert np.abs(model.predict(table) - truth).mean() < 0.12 * truth.mean()


@TREES
def test_two_trees_already_give_the_total(name):
    table, _ = book()
    model = fit(name, table, {find_learner(name).length_setting: 2})
    assert model.members[0].length == 2
    assert model.predict(table).sum() == pytest.approx(table.y.sum())
    assert np.abs(model.members[0].predict_link(model.schema.encode(table)[0])).mean() < 0.2


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("catboost", {"min_data_in_leaf": 50}, "ignore `min_data_in_leaf`"),
        ("catboost", {"bagging_temperature": 2}, "ignore `bagging_temperature`"),
        ("catboost", {"depth": 17}, "from 1 to 16"),
        ("lightgbm", {"num_leafs": 8}, "Did you mean 'num_leaves'"),
        ("lightgbm", {"bagging_freq": 2}, "ignore `bagging_freq`"),
        ("lightgbm", {"max_depth": 1}, "ignore `num_leaves`"),
        ("cann", {"n1": 4}, "`hidden` fixes"),
        ("cann", {"optimizer": "lion"}, "must be one of adagrad"),
        ("glm", {"formula": "age", "knots": 3}, "ignore `knots`"),
    ],
)
def test_idle_and_invalid_settings_are_refused(name, settings, message):
    with pytest.raises(rt.InputError, match=message):
        fit(name, book(rows=100)[0], settings)


@pytest.mark.parametrize(("name", "settings"), [("glm", {"formula": "age"}), ("sklearn", {})])
def test_models_without_constraints_refuse_them(name, settings):
    with pytest.raises(rt.InputError, match="honours? `monotone`"):
        fit(name, book(rows=100)[0], settings, monotone={"age": 1})


def test_lightgbm_really_bags():
    table, _ = book(rows=2000)
    assert (
        fit("lightgbm", table, {"subsample": 0.5}).predict(table)
        != fit("lightgbm", table).predict(table)
    ).any()


def test_what_a_gpu_refuses_is_found_before_the_search(policies, monkeypatch):
    monkeypatch.setattr("catboost.utils.get_gpu_device_count", lambda: 1)
    monkeypatch.setattr("rsmtune.compute.devices.usable_gpus", lambda _: ["0"])
    monkeypatch.setattr("rsmtune.compute.workers.Workers.run", None)
    with pytest.raises(rt.InputError, match="don't work with ordered boosting on GPU"):
        rt.tune(
            policies, "DrivAge", model="catboost", device="gpu", params={"loss_function": "LogCosh"}
        )


@pytest.mark.parametrize("error", [0, 1, 1e4])
def test_a_gpus_first_poisson_fit_is_held_against_the_cpus(monkeypatch, error):
    """The CPU stands in for the GPU, with an error added to its link values."""
    trained, devices = catboost_module._trained, []

    def stand_in(settings, pool, **arguments):
        devices.append(settings["task_type"])
        model = trained(settings | {"task_type": "CPU"}, pool, **arguments)
        model.set_scale_and_bias(1.0, [error if settings["task_type"] == "GPU" else 0.0])
        return model

    monkeypatch.setattr(catboost_module, "_trained", stand_in)
    monkeypatch.setattr(catboost_module, "_try_on_gpu", lambda *_: None)
    monkeypatch.setattr(catboost_module, "_PROVEN_ON_GPU", set())
    monkeypatch.setattr("catboost.utils.get_gpu_device_count", lambda: 1)
    training, settings = book(rows=2000)[0], {"task_type": "GPU", "iterations": 5}
    if error:
        with pytest.raises(rt.SetupError, match="properly on this GPU"):
            fit("catboost", training, settings)
    else:
        fit("catboost", training, settings)
        fit("catboost", training, settings)
        assert devices == ["GPU", "CPU", "GPU", "GPU"]


def test_catboost_names_a_missing_gpu(monkeypatch):
    monkeypatch.setattr("catboost.utils.get_gpu_device_count", lambda: 0)
    with pytest.raises(rt.SetupError, match="no CUDA GPU"):
        fit("catboost", book(rows=100)[0], {"task_type": "GPU"})
