"""One contract for every strategy, and what is particular to each."""

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.search.verdict import gain_of_choosing

SPACE = {
    "rate": rt.Real(1e-3, 0.3, log=True),
    "depth": rt.Integer(2, 8),
    "optimizer": rt.Choice(["adam", "sgd", "rmsprop"]),
}
STRATEGIES = pytest.mark.parametrize("strategy", ["sequential", "classical"])


def bowl(s):
    return (
        (np.log10(s["rate"]) + 1) ** 2
        + 0.1 * (s["depth"] - 7) ** 2
        + 0.3 * (s["optimizer"] != "sgd")
    )


def noisy(seed, sd=0.02, f=bowl):
    rng = np.random.default_rng(seed)
    return lambda s: f(s) + sd * rng.normal()


def minimize(objective, space=SPACE, **arguments):
    return rt.minimize(objective, space, **{"budget": 40, "progress": False} | arguments)


@STRATEGIES
def test_it_finds_the_optimum_and_its_effects(strategy):
    result = minimize(noisy(0), strategy=strategy)
    assert bowl(result.best) < 0.11
    assert result.verdict == "improved"
    assert 0.003 < result.noise < 0.06
    effects = result.effects.set_index("term")
    for term, truth in {
        "rate": -3.773,
        "depth": -2.4,
        "optimizer[sgd]": -0.3,
        "rate:depth": 0,
    }.items():
        assert effects.conf_low[term] < truth < effects.conf_high[term]
    assert effects.conf_high["rate"] < 0


@STRATEGIES
def test_the_path_is_the_same_at_any_scale(strategy):
    objective = noisy(1)
    small = minimize(lambda s: 0.24 + 1e-4 * objective(s), strategy=strategy, budget=30)
    plain = minimize(noisy(1), strategy=strategy, budget=30)
    assert small.runs.optimizer.equals(plain.runs.optimizer)
    np.testing.assert_allclose(
        small.runs[["rate", "depth"]], plain.runs[["rate", "depth"]], rtol=1e-6
    )


@STRATEGIES
def test_a_constant_loss_invents_nothing(strategy):
    result = minimize(lambda s: 0.24, strategy=strategy)
    assert (result.best, result.verdict) == (result.default, "no_gain")
    assert not result.effects.estimate.any()
    assert "No factor has an effect" in str(result)


@STRATEGIES
def test_failed_and_diverged_runs_are_recorded_and_avoided(strategy):
    def fragile(s):
        if s["optimizer"] == "rmsprop":
            raise MemoryError("too big")
        return np.nan if s["depth"] < 4 else bowl(s)

    result = minimize(fragile, strategy=strategy)
    assert set(result.runs.status) == {"ok", "error", "diverged"}
    assert fragile(result.best) < bowl(result.default)
    assert sum("too big" in note for note in result.notes) == 1


@STRATEGIES
def test_an_optimum_on_a_bound_is_reached(strategy):
    space = {"x": rt.Real(0, 1), "y": rt.Real(0, 1)}
    result = minimize(lambda s: s["x"] + (s["y"] - 0.3) ** 2, space, strategy=strategy)
    assert (result.best["x"], result.best["y"]) == pytest.approx((0, 0.3), abs=0.02)


@STRATEGIES
def test_an_interrupted_study_runs_only_the_rest(strategy, tmp_path):
    calls = []

    def impatient(s):
        calls.append(s)
        if len(calls) == 15:
            raise KeyboardInterrupt
        return bowl(s)

    with pytest.raises(KeyboardInterrupt):
        minimize(impatient, strategy=strategy, budget=30, out=tmp_path)
    resumed = minimize(impatient, strategy=strategy, budget=30, out=tmp_path)
    whole = minimize(bowl, strategy=strategy, budget=30)
    assert len(calls) == len(whole.runs) + 1
    assert resumed.runs.drop(columns="seconds").equals(whole.runs.drop(columns="seconds"))
    assert str(rt.load_result(tmp_path)) == str(whole)


@STRATEGIES
def test_confirmation_uses_fresh_seeds(strategy):
    runs = minimize(noisy(2), strategy=strategy).runs
    confirming = runs.stage == "confirmation"
    assert confirming.sum() >= 2
    assert not set(runs.seed[confirming]) & set(runs.seed[~confirming])
    assert not runs.duplicated([*SPACE, "seed"]).any()


@STRATEGIES
def test_categories_alone_can_be_searched(strategy):
    space = {"a": rt.Choice(list("pqrst")), "b": rt.Choice([False, True])}
    result = minimize(
        lambda s: abs(ord(s["a"]) - ord("s")) - s["b"], space, strategy=strategy, budget=24
    )
    assert result.best == {"a": "s", "b": True}


@pytest.mark.parametrize(
    ("factors", "budget"), [(1, 1), (2, 3), (1, 6), (4, 7), (3, 11), (15, 20), (15, 45)]
)
def test_the_default_strategy_spends_exactly_its_budget(factors, budget):
    space = {f"x{j}": rt.Real(-1, 2) for j in range(factors)}
    result = minimize(lambda s: sum(v * v for v in s.values()), space, budget=budget)
    assert len(result.runs) == budget
    assert sum(v * v for v in result.best.values()) <= 0.25 * factors
    assert result.runs.iloc[0][list(space)].to_dict() == result.default


@pytest.mark.parametrize(("factors", "budget"), [(1, 14), (4, 30), (7, 40), (7, 120), (15, 60)])
def test_the_classical_strategy_fits_its_budget(factors, budget):
    space = {f"x{j}": rt.Real(-1, 2) for j in range(factors)}
    plan = rt.Study(space, budget=budget, strategy="classical").plan
    result = minimize(
        lambda s: sum(v * v for v in s.values()), space, budget=budget, strategy="classical"
    )
    assert 0.8 * budget <= sum(plan.values()) <= budget
    assert len(result.runs) <= budget
    assert result.runs.stage.unique().tolist() == list(plan)
    assert result.verdict == "improved"


def test_too_small_a_budget_is_refused_with_the_least_one():
    with pytest.raises(rt.InputError, match=r"at least \d+ runs"):
        rt.Study(SPACE, budget=8, strategy="classical")


def test_insignificant_factors_are_dropped():
    space = {name: rt.Real(-1, 1) for name in "abc"}
    objective = noisy(3, 0.01, lambda s: s["a"] + s["b"])
    result = minimize(
        objective, space, budget=None, strategy="classical", options={"drop": "insignificant"}
    )
    assert result.surfaces["ccd"].factors == ["a", "b"]
    assert (result.runs.query("stage != 'screening'").c == 0).all()


def test_a_disappointing_optimum_is_retried_or_replaced():
    def trap(s):
        return (s["x"] - 0.3) ** 2 + 5 * (abs(s["x"] - 0.3) < 1e-6)

    for budget, note in ((24, "best run is kept"), (80, "went on")):
        result = minimize(
            trap, {"x": rt.Real(-1, 1)}, budget=budget, strategy="classical", options={"steps": 4}
        )
        assert note in " ".join(result.notes)
        assert trap(result.best) < 0.01


def test_one_huge_loss_does_not_bend_the_search():
    result = minimize(noisy(0, f=lambda s: 1e30 if s["rate"] < 0.004 else bowl(s)))
    assert bowl(result.best) < 0.11


def test_a_conditional_factor_is_tuned_only_where_it_matters():
    space = {"layers": rt.Integer(1, 3), "n3": rt.Integer(0, 20, when={"layers": [3]})}
    result = minimize(
        lambda s: 3 - s["layers"] + (s["layers"] == 3) * (s["n3"] - 14) ** 2 / 99, space, budget=24
    )
    assert result.best == {"layers": 3, "n3": 14}
    assert (result.runs.query("layers < 3").n3 == 10).all()


def test_the_search_stops_once_no_gain_is_plausible():
    result = minimize(noisy(0, 0.005), budget=100, tolerance=0.1)
    assert len(result.runs) < 70
    assert bowl(result.best) < 0.1
    assert "Stopped early" in str(result)


def test_the_cheapest_equally_good_setting_is_found():
    study = rt.Study(
        {"x": rt.Real(-1, 1), "trees": rt.Integer(100, 900)}, budget=30, tolerance=0.02
    )
    objective = noisy(0, 0.003, lambda s: (s["x"] - 0.5) ** 2 - 5e-6 * s["trees"])
    while trials := study.ask():
        for trial in trials:
            study.tell(trial, objective(trial.settings), seconds=trial.settings["trees"] / 100)
    result = study.result()
    region = result.region.set_index("factor")
    assert 0.3 < region.low["x"] <= result.best["x"] <= region.high["x"] < 0.7
    assert result.cheapest["trees"] < 300
    assert abs(result.cheapest["x"] - 0.5) < 0.15


def test_the_order_of_telling_does_not_matter():
    def run(order):
        study = rt.Study(SPACE, budget=18)
        while trials := study.ask():
            for trial in order(trials):
                study.tell(trial.number, bowl(trial.settings))
        return study.runs

    assert run(list).equals(run(reversed))


def test_misuse_of_ask_and_tell_is_named():
    study = rt.Study(SPACE)
    first = study.ask()[0]
    with pytest.raises(rt.InputError, match="must be a number"):
        study.tell(first, "low")
    study.tell(first, 1.0)
    with pytest.raises(rt.InputError, match="Run 1 awaits no outcome"):
        study.tell(first, 1.0)
    with pytest.raises(rt.StudyError, match="unfinished"):
        study.result()
    with pytest.raises(rt.InputError, match="cannot be named 'loss'"):
        rt.Study({"loss": rt.Real(0, 1)})


@pytest.mark.parametrize(
    ("gains", "noise", "verdict"),
    [
        ([0.3, -0.05, -0.05, -0.05, -0.05], 0, "inconclusive"),
        ([0.3, -0.05, -0.05, -0.05, -0.05], 1e-3, "inconclusive"),
        ([0.021, 0.018, 0.02, 0.022, 0.019], 0, "improved"),
        ([0.02] * 5, 5e-3, "improved"),
    ],
)
def test_a_gain_on_fixed_folds_must_hold_from_fold_to_fold(gains, noise, verdict):
    rng, space = np.random.default_rng(0), {"x": rt.Real(0, 1, default=0)}

    def folds(settings):
        return np.arange(5) - settings["x"] * np.array(gains) + rng.normal(0, noise, 5)

    result = rt.minimize(folds, space, budget=20, progress=False)
    assert result.verdict == verdict
    assert result.fold_losses.groupby("run").loss.mean().tolist() == pytest.approx(result.runs.loss)


def test_the_best_of_many_equal_settings_shows_no_gain():
    rng = np.random.default_rng(0)
    gains = [gain_of_choosing(rng.normal(size=(40, 10)), 0, 1 / 9) for _ in range(400)]
    assert np.mean([gain.conf_low > 0 for gain in gains]) <= 0.025
    assert abs(np.mean([gain.estimate for gain in gains])) < 0.1


def three_of_seven(s):
    """A slope, a bowl and an off-centre valley, each of which moves the loss by six."""
    return 3 * s["a"] + 6 * s["b"] ** 2 + 6 * (s["c"] - 0.5) ** 2 / 2.25


SEVEN = {name: rt.Real(-1, 1) for name in "abcdefg"}


def test_slopes_and_bowls_are_named_and_idle_factors_are_not():
    results = [minimize(noisy(seed, 1.0, three_of_seven), SEVEN, seed=seed) for seed in range(5)]
    table = pd.concat(result.sensitivity for result in results).set_index("factor")
    active, idle = table.loc[list("abc")], table.loc[list("defg")]
    assert (active.matters.groupby("factor").mean() >= 0.8).all()
    assert active.estimate.groupby("factor").median().between(4.5, 7.5).all()
    assert not idle.matters.any()
    assert not idle.conf_low.any()
    assert "Not shown to matter: " in str(results[0])
    assert list(results[0].charts["effects"].data.x) == list(SEVEN)


def test_intervals_allow_for_a_wall_that_no_run_has_met_and_for_a_weak_factor():
    def wall(s):
        return 0.2 * np.exp(-2 * s["a"]) + 0.4 * s["a"] + 2 * s["b"] ** 2 + 0.2 * s["c"]

    space = {name: rt.Real(-1, 1) for name in "abcd"}
    true_effects = np.array([0.8 - 0.4 * np.sinh(2), 0, 0.4, 0])
    for seed in range(4):
        result = minimize(noisy(seed, 0.3, wall), space, seed=seed)
        effects, rises = result.effects[:4], result.sensitivity.set_index("factor")
        assert ((effects.conf_low <= true_effects) & (true_effects <= effects.conf_high)).all()
        for name, worst in {"a": -1, "c": 1}.items():
            assert rises.conf_high[name] > wall(result.best | {name: worst}) - wall(result.best)


def test_noise_alone_names_nothing():
    result = minimize(noisy(0, 1.0, lambda _: 0), SEVEN)
    assert not result.sensitivity.matters.any()
    assert "No factor is shown to matter" in str(result)


@STRATEGIES
def test_the_changes_from_the_default_share_out_the_gain(strategy, tmp_path):
    result = minimize(noisy(0, 0.005), strategy=strategy, out=tmp_path)
    for name, gain in result.changes[["factor", "gain"]].to_numpy():
        truth = bowl(result.default) - bowl(result.default | {name: result.best[name]})
        assert gain == pytest.approx(truth, abs=0.04)
    assert "optimizer from adam to sgd" in str(result)
    stored = rt.load_result(tmp_path)
    assert stored.changes.equals(result.changes)
    assert stored.sensitivity.equals(result.sensitivity)


def test_the_search_goes_beyond_a_soft_edge_but_not_a_hard_one():
    space = {"soft": rt.Real(0, 1, bounds=(0, 3)), "hard": rt.Real(0, 1)}
    result = minimize(noisy(0, 0.002, lambda s: (s["soft"] - 1.6) ** 2 - s["hard"]), space)
    assert result.best == pytest.approx({"soft": 1.6, "hard": 1}, abs=0.08)
    assert result.runs.hard.max() == 1
    assert "the range of `soft`" in str(result)
