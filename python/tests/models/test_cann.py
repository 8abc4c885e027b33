import platform
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import kl_div
from sklearn.base import clone

import rsmtune as rt
from rsmtune.data.portfolio import assemble
from rsmtune.errors import DivergedError
from rsmtune.models.cann import population
from rsmtune.models.cann.kernel import WEIGHTS
from rsmtune.models.cann.learner import LEARNING_RATES, CANNLearner, PopulationLearner
from rsmtune.models.cann.trainer import Trainer
from rsmtune.models.families import KINDS, find_family
from rsmtune.models.training import Training
from rsmtune.spec import Roles
from support import python


@pytest.fixture(scope="module")
def training(policies):
    portfolio, _ = assemble(policies[:1503], Roles("ClaimNb", "Exposure"))
    return Training.prepare(portfolio, find_family("poisson", has_exposure=True))


def make_trainer(training, threads=None, **settings):
    settings = {"hidden": [5, 4], "batch_size": 400, "epochs": 1} | settings
    return Trainer(training, CANNLearner().complete(settings), 0, threads)


def fitted(table, **settings):
    model = rt.CANN(**{"hidden": (6,), "batch_size": 256} | settings)
    return model.fit(table.iloc[:, 2:10], table.ClaimNb, exposure=table.Exposure)


@pytest.mark.parametrize(
    ("optimizer", "extra"),
    [
        *((name, {}) for name in LEARNING_RATES),
        ("adam", {"weight_decay": 0.5, "activation": "relu"}),
    ],
)
def test_each_optimizer_follows_keras(training, optimizer, extra):
    trainer = make_trainer(training, optimizer=optimizer, **extra)
    numbers, codes, y, _, offset = (array.T for array in trainer.rows[:5])
    inputs = [
        keras.Input(numbers.shape[1:]),
        keras.Input(codes.shape[1:], dtype="int32"),
        keras.Input((1,)),
    ]
    start = trainer.train([0])[0]
    model = keras.Model(inputs, keras.ops.exp(start.keras_output(*inputs[:2]) + inputs[2]))
    config = {"learning_rate": LEARNING_RATES[optimizer], "weight_decay": extra.get("weight_decay")}
    theirs = keras.optimizers.get({"class_name": optimizer, "config": config})
    batches = np.split(np.arange(1503), np.arange(1, 4) * 1503 // 4)
    for order in ([2, 0, 3, 1], [1, 3, 0, 2], [0, 1, 2, 3]):
        trainer.run(np.array(order))
        for rows in (batches[k] for k in order):
            with tf.GradientTape() as tape:
                predicted = model([numbers[rows], codes[rows], offset[rows, None]])
                loss = keras.losses.Poisson()(y[rows, None], predicted)
            # Dense gradients: given an embedding's sparse ones, Keras squares each row's part.
            gradients = map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))
            theirs.apply(list(gradients), model.trainable_weights)
    ours = trainer.train([0])[0].weights
    for before, after, theirs in zip(start.weights, ours, model.get_weights(), strict=True):
        moved = np.abs(after - before).max()
        assert moved > 0
        assert np.abs(after - theirs.T.reshape(after.shape)).max() < 2e-3 * moved + 3e-7


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("hidden", "embedding"), [([5, 4], 2), ([1], 1), ([8, 3, 7, 2], 3)])
def test_the_kernels_gradient_is_that_of_the_deviance(training, kind, hidden, embedding):
    family, rng = kind.with_parameter(1.3), np.random.default_rng(0)
    y = training.response.y.clip(0, 1) + 0.5 * family.exposure_is_claim_count
    weight = rng.uniform(0.5, 1.5, len(y))
    training = replace(
        training, family=family, response=replace(training.response, y=y, weight=weight)
    )
    shape = {"hidden": hidden, "embedding": embedding, "bins": 12}
    trainer = make_trainer(training, optimizer="sgd", learning_rate=1.0, batch_size=2000, **shape)
    network, state = trainer.train([0])[0], trainer.desks[0].state[WEIGHTS, : trainer.size]
    state[:] = flat = rng.normal(0, 0.3, trainer.size).astype(np.float32)
    trainer.run(np.array([0]))
    rows = trainer.rows
    response = replace(training.response, y=rows.y, weight=rows.weight, offset=rows.offset)
    response, x = response.take(np.arange(len(y))), training.x[trainer.plan.order]

    def loss(weights):
        score = replace(network, weights=trainer.net.unpack(weights, np)).predict_link(x)
        return family.deviance(response, score) * weight.mean() / 2

    for direction in rng.normal(0, 1e-4, (3, len(flat))):
        change = (loss(flat + direction) - loss(flat - direction)) / 2
        assert change == pytest.approx((flat - state) @ direction, rel=2e-3, abs=1e-9)


def test_the_result_does_not_depend_on_the_threads():
    portfolio, _ = assemble(
        rt.simulate_portfolio(40_000).iloc[:, :10], Roles("ClaimNb", "Exposure")
    )
    rows = Training.prepare(portfolio, find_family("poisson", has_exposure=True))
    settings = {"batch_size": 19_000, "bins": 8, "early_stopping": True, "averaging": 1}
    trainers = [make_trainer(rows, threads, **settings) for threads in (1, 2, 3, 8)]
    assert [len(trainer.desks) for trainer in trainers] == [1, 2, 3, 8]
    for trainer in trainers:
        trainer.train([4])
        np.testing.assert_array_equal(trainer.average, trainers[0].average)


ELSEWHERE = """
import rsmtune as rt
from rsmtune.models.cann import kernel, lanes
table = rt.simulate_portfolio(3000)
X, y, years = table.iloc[:, 2:10], table.ClaimNb, table.Exposure
model = rt.CANN((7, 5), epochs=5, batch_size=300, bins=6).fit(X, y, years)
print(lanes.LANES, kernel.train.stats.cache_path, *model.predict(X[:50]))
"""


@pytest.mark.parametrize(
    ("features", "lanes"), [("", 4), ("+avx,+avx2,+fma", 8)][: 1 + ("x86" in platform.machine())]
)
def test_other_processors_train_the_same_network_even_without_a_cache(features, lanes, tmp_path):
    here = python("-c", ELSEWHERE).split()
    # The only place where numba may keep its cache lies below a file, where no folder can be made.
    (tmp_path / "file").touch()
    there = python(
        "-c",
        ELSEWHERE,
        NUMBA_CPU_NAME="generic",
        NUMBA_CPU_FEATURES=features,
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
        NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"),
    ).split()
    assert there[:2] == [str(lanes), "None"]
    np.testing.assert_allclose(np.array(there[2:], float), np.array(here[2:], float), rtol=1e-4)


def test_each_epoch_takes_every_row_in_a_new_order(training, monkeypatch):
    trainer, orders = make_trainer(training, batch_size=100), []
    monkeypatch.setattr(trainer, "run", lambda order: orders.append(order.tolist()) or 0.0)
    trainer.train([3])
    assert sorted(trainer.plan.order) == list(range(1503))
    assert [sorted(order) for order in orders] == [list(range(16))] * 3
    assert orders[0] != orders[1] != orders[2]


def test_training_starts_at_the_glm_or_the_tariff(policies):
    x, years, claims = policies.iloc[:, 2:], policies.Exposure, policies.ClaimNb
    glm = rt.GLM().fit(x, claims, exposure=years)
    np.testing.assert_allclose(fitted(policies, epochs=0).predict(x), glm.predict(x))
    tariff = 1 / policies.DrivAge
    model = rt.CANN((6,), epochs=0).fit(x, claims, exposure=years, baseline=tariff)
    np.testing.assert_allclose(
        model.predict(x, baseline=tariff), tariff * claims.sum() / (tariff @ years)
    )


def test_it_finds_the_interactions_that_the_glm_misses():
    table, new = rt.simulate_portfolio(50_000, seed=3), rt.simulate_portfolio(10_000, seed=4)
    model = fitted(table, hidden=(20, 15, 10), early_stopping=True, averaging=2, seeds=2)
    glm = rt.GLM().fit(table.iloc[:, 2:10], table.ClaimNb, exposure=table.Exposure)
    errors = [kl_div(new.TrueFrequency, each.predict(new)).mean() for each in (model, glm)]
    assert errors[0] < 0.5 * errors[1]
    assert all(0 < epochs < 100 for epochs in model.epochs_)


def test_epochs_are_exact_and_divergence_is_named(policies):
    assert fitted(policies, epochs=30).epochs_ == [30]
    with pytest.raises(DivergedError):
        fitted(policies, epochs=5, optimizer="sgd", learning_rate=1e6)


@pytest.mark.parametrize("columns", [["DrivAge"], ["Region"], ["DrivAge", "Region", "VehGas"]])
def test_the_keras_export_predicts_the_same(policies, tmp_path, columns):
    x, years = policies[columns], policies.Exposure
    model = clone(rt.CANN((4,), epochs=3, batch_size=256, seeds=2, bins=8 * (len(columns) > 1)))
    model.fit(x, policies.ClaimNb, exposure=years).to_keras().save(tmp_path / "cann.keras")
    exported = keras.saving.load_model(tmp_path / "cann.keras")
    np.testing.assert_allclose(
        exported(model.keras_inputs(x, years))[:, 0], model.predict(x, years), rtol=1e-4
    )


@pytest.mark.parametrize("stops", [False, True])
def test_a_population_trains_each_network_as_it_would_alone(training, stops):
    shapes = [([5, 4], 2), ([3], 1), ([6, 2, 4], 3)]
    trials = [
        {
            "optimizer": name,
            "hidden": shapes[i % 3][0],
            "embedding": shapes[i % 3][1],
            "epochs": 3 + i,
        }
        | {"weight_decay": 0.1 * i, "averaging": i % 2, "batch_size": 400, "bins": 4}
        | {"early_stopping": stops, "patience": 2}
        for i, name in enumerate(["nadam", "adagrad"] if stops else LEARNING_RATES)
    ]
    trials.append(trials[0] | {"epochs": 1})
    wild = trials[0] | {"optimizer": "sgd", "learning_rate": 1e9, "early_stopping": False}
    *together, diverged = PopulationLearner().fit_many(training, [*trials, wild], seed=3)
    for ours, alone in zip(together, CANNLearner().fit_many(training, trials, seed=3), strict=True):
        assert ours.length == alone.length
        np.testing.assert_allclose(
            ours.predict_link(training.x), alone.predict_link(training.x), atol=2e-4
        )
    assert np.ptp(together[0].predict_link(training.x)) > 0.005
    with pytest.raises(DivergedError):
        diverged.predict_link(training.x)


def test_a_population_shrinks_to_fit_memory(monkeypatch):
    def train(training, members, seed):
        assert not tf.config.experimental.tensor_float_32_execution_enabled()
        if len(members) > 2:
            raise tf.errors.ResourceExhaustedError(None, None, "out of memory")
        return members

    monkeypatch.setattr(population, "_train", train)
    assert population.train_population(None, list(range(7)), 0) == list(range(7))
