import json
import time

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from typer.testing import CliRunner

import rsmtune as rt
from outside_models import Fussy
from rsmtune.cli import app
from rsmtune.evaluation import final_fit
from rsmtune.evaluation.fitter import Fitter
from support import CLAIMS, policies_with, python

QUICK = CLAIMS | {"models": ["lightgbm", "gam"], "folds": 1, "workers": 1}


@pytest.fixture(scope="module")
def table():
    table = rt.simulate_portfolio(9000, seed=5).drop(columns="TrueFrequency")
    gappy = table.VehAge.mask(table.index % 9 == 0)
    return table.assign(
        IDpol=table.index, Amount=900.0 * table.ClaimNb, VehAge=gappy, test=table.index % 5 == 0
    )


def test_the_command_stores_a_pipeline_that_resumes_and_predicts_anywhere(table, tmp_path):
    table.to_parquet(data := tmp_path / "book.parquet")
    flags = "--target ClaimNb --exposure Exposure --test-column test"
    flags += " --models gam,lightgbm --budget 22 --folds 1"
    command = [
        "auto",
        str(data),
        *flags.split(),
        "--out",
        str(out := tmp_path / "out"),
        "--workers",
    ]
    done = CliRunner().invoke(app, [*command, "2"], catch_exceptions=False)
    assert "Left out 'IDpol'" in done.output
    assert "Left out 'Amount', which gives 'ClaimNb' away" in done.output
    result, summary = rt.load_result(out), (out / "summary.json").read_text()
    assert set(result.runs.stage) == {"defaults", "starts", "screening", "refinement"}
    assert len(result.runs) <= 22
    assert result.test["model"] < result.test["null"]
    assert result.curve.loss.is_monotonic_decreasing
    assert "encoding[target]" in set(result.effects.term)

    (out / "summary.json").unlink()
    lines = (out / "journal.jsonl").read_text().splitlines(keepends=True)
    (out / "journal.jsonl").write_text("".join(lines[:-6]))
    assert CliRunner().invoke(app, [*command, "1"]).exit_code == 0
    assert json.loads((out / "summary.json").read_text()) == json.loads(summary)
    python("-m", "rsmtune", "predict", out, data, "--out", tmp_path / "prices.csv")
    np.testing.assert_allclose(
        rt.read_table(tmp_path / "prices.csv").prediction, result.predict(table), rtol=1e-15
    )
    again = ["auto", str(data), "--study", str(out / "repeat.toml"), "--out", str(out)]
    assert "already finished" in CliRunner().invoke(app, again).output


@pytest.mark.parametrize(
    ("ensemble", "strategy", "stage"),
    [
        ("stacking", "optuna", "sampling"),
        ("bagging", "random", "bag 4 defaults"),
        ("boosting", "sequential", "stage 2 refinement"),
    ],
)
@pytest.mark.usefixtures("in_this_process")
def test_an_ensemble_is_balanced_and_kept_only_if_it_validates(table, ensemble, strategy, stage):
    result = rt.auto(
        table, test_column="test", ensemble=ensemble, strategy=strategy, budget=14, **QUICK
    )
    learning = table[~table.test]
    assert result.predict(learning).sum() == pytest.approx(learning.ClaimNb.sum())
    assert stage in set(result.runs.stage)
    assert ensemble in set(result.leaderboard.model)
    was_dropped = any("did not validate better" in note for note in result.notes)
    assert was_dropped == (result.leaderboard.model[0] != ensemble)


@pytest.mark.usefixtures("in_this_process")
def test_a_shuffled_target_shows_no_gain_over_the_null(table):
    claims = table[["ClaimNb", "Exposure"]].sample(frac=1, random_state=0).to_numpy()
    shuffled = table.drop(columns="Amount").assign(ClaimNb=claims[:, 0], Exposure=claims[:, 1])
    result = rt.auto(shuffled, test_column="test", budget=16, **QUICK)
    assert result.verdict != "improved"
    assert result.comparisons.set_index("against").conf_low["null"] <= 0


@pytest.mark.usefixtures("in_this_process")
def test_the_objective_steers_and_ranks(table):
    occurred = table.assign(ClaimNb=table.ClaimNb > 0)
    sampler = optuna.samplers.RandomSampler(0)
    result = rt.auto(occurred, objective="auc", strategy=sampler, budget=5, ensemble=None, **QUICK)
    assert result.leaderboard.score.is_monotonic_decreasing
    assert 0.55 < result.leaderboard.score[0] == -result.runs.loss.min()


def test_a_run_that_hangs_is_ended_and_the_others_stand(table):
    class Hangs(RegressorMixin, BaseEstimator):
        def fit(self, x, y, sample_weight=None):
            time.sleep(3600)

        def predict(self, x):
            raise NotImplementedError

    result = rt.auto(table, **QUICK | {"models": ["gam", Hangs()]}, budget=2, time_limit=24)
    assert dict(zip(result.runs.model, result.runs.status, strict=True)) == {
        "gam": "ok",
        "Hangs": "timeout",
    }
    assert result.best["model"] == "gam"


def test_with_no_time_at_all_the_glm_is_kept(table, tmp_path):
    result = rt.auto(table, **QUICK, time_limit=0.01, out=tmp_path)
    assert result.test["model"] == result.test["glm"]
    assert "the glm model is kept" in str(rt.load_result(tmp_path))
    assert "figures undrawn" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ensemble": "voting"}, "`ensemble` must be"),
        ({"objective": "f1"}, "`objective` must be"),
        ({"models": ["xgboost"]}, "`models` takes"),
        ({"time_limit": 0}, "`time_limit` must be"),
        ({"strategy": "grid"}, "`strategy` must be"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(
    policies, tmp_path, arguments, message
):
    with pytest.raises(rt.InputError, match=message):
        rt.auto(policies, out=tmp_path / "out", **QUICK | arguments)
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("in_this_process")
def test_plain_regression_and_severity(policies):
    rng = np.random.default_rng(0)
    cost = pd.Series(rng.gamma(3, 20 * policies.VehPower))
    for y, family in ((cost, "gamma"), (np.log(cost) - 6, "gaussian")):
        rows = (
            policies.iloc[:, 2:].assign(cost=y)
            if family == "gamma"
            else policies.iloc[:, 2:].assign(y=y)
        )
        result = rt.auto(rows, **QUICK | {"target": rows.columns[-1], "exposure": None}, budget=4)
        assert result.study["family"]["name"] == family
        assert result.comparisons.set_index("against").conf_low["null"] > 0


@pytest.mark.usefixtures("in_this_process")
def test_an_ensemble_helps_where_each_model_sees_half_of_the_truth():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (3000, 8))).add_prefix("x")
    # A small tree finds the step up on both sides of x0, and a regression the many small slopes.
    table["y"] = (
        table.iloc[:, 1:].sum(axis=1) / 3 + (table.x0.abs() > 0.5) + rng.normal(0, 0.3, 3000)
    )
    models = [DecisionTreeRegressor(max_depth=2), LinearRegression()]
    study = QUICK | {"target": "y", "exposure": None, "budget": 2, "models": models}
    stacked, single = (rt.auto(table, ensemble=kind, **study) for kind in ("stacking", "none"))
    assert stacked.test["model"] < 0.97 * single.test["model"]
    assert stacked.best["model"] == "stacking"
    members = [
        (stacked.best[f"member_{n}.model"], stacked.best[f"member_{n}.weight"]) for n in (1, 2)
    ]
    assert members == list(zip(stacked.ensemble.model, stacked.ensemble.weight, strict=True))
    assert "Best: stacking of 2 members" in str(stacked)


@pytest.mark.usefixtures("in_this_process")
def test_the_default_has_as_many_seeds_as_the_model(policies):
    result = rt.auto(policies, **QUICK | {"models": "lightgbm"}, budget=1)
    assert len(result.model.members[0].parts) == 3
    assert result.test["model"] == result.test["default"]


@pytest.mark.parametrize("budget", [1, 13, 14])
@pytest.mark.usefixtures("in_this_process")
def test_the_plan_lists_only_what_runs(policies, budget, capsys):
    result = rt.auto(
        policies[:1500], **QUICK | {"models": ["gam", "glm"], "progress": True}, budget=budget
    )
    (plan,) = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Plan")]
    assert ("stages" in plan) == ("screening" in set(result.runs.stage))
    assert ("glm" in plan) == ("glm" in set(result.runs.model))


def test_a_failed_default_run_is_not_blamed_on_the_time_limit(policies):
    result = rt.auto(
        policies, **QUICK | {"models": [Fussy(fewest=4000), "gam"]}, budget=2, time_limit=600
    )
    assert result.best["model"] == "gam"
    assert "wrong size" in str(result)
    assert "time limit" not in str(result)


@pytest.mark.usefixtures("in_this_process")
def test_the_glm_can_be_kept_after_a_search_of_its_own(policies, monkeypatch):
    monkeypatch.setattr("rsmtune.evaluation.final_fit.fit_seed", lambda *_, **__: 1 / 0)
    result = rt.auto(policies, **QUICK | {"models": "gam"}, budget=6)
    assert (result.fallback, result.test["model"]) == ("glm", result.test["glm"])
    assert "division by zero" in str(result)


@pytest.mark.usefixtures("in_this_process")
def test_an_ensemble_that_loses_a_member_does_not_replace_the_default(policies, monkeypatch):
    def blend_of_the_others(searcher, _single, _joined):
        runs = [run for run in searcher.leaders() if run.trial.settings["model"] != "gam"]
        members = [final_fit.Member(run.trial.settings, 0.5, run.trial.number) for run in runs]
        assert len(members) == 2
        return final_fit.Ensemble(tuple(members), 0.0), []

    def fit_all_but_lightgbm(*rows, settings, fit=final_fit.fit_seed, **others):
        if settings["model"] == "lightgbm":
            raise RuntimeError("This member is lost.")
        return fit(*rows, settings=settings, **others)

    monkeypatch.setattr("rsmtune.automl.auto.choose", blend_of_the_others)
    monkeypatch.setattr(final_fit, "fit_seed", fit_all_but_lightgbm)
    result = rt.auto(policies, **QUICK | {"models": ["gam", "glm", "lightgbm"]}, budget=6)
    assert (result.fallback, result.best["model"]) == ("default", "gam")
    assert result.test["model"] == result.test["default"]
    assert "This member is lost." in str(result)


@pytest.mark.usefixtures("in_this_process")
def test_tables_are_kept_where_nothing_is_shown_to_be_better():
    study = {"exposure": "years", "ignore": "rate", "folds": 2, "budget": 12, "progress": False}
    ties = 0
    for seed in range(3):
        table = policies_with(lambda t: 0.3 * np.exp((t.age < 30) - (t.zone < "c") / 2), seed=seed)
        result = rt.auto(table[:8000], "y", models=["tariff", "lightgbm", "gam"], **study)
        assert list(result.ensemble.model) == ["tariff"]
        is_tie = result.leaderboard.score.min() < result.runs.loss[result.ensemble.run[0] - 1]
        assert is_tie == ("the simpler one is kept" in str(result))
        ties += is_tie
    assert ties


@pytest.mark.usefixtures("in_this_process")
def test_the_luckiest_run_on_pure_noise_does_not_replace_the_default():
    study = {"exposure": "years", "ignore": "rate", "folds": 3, "budget": 12, "progress": False}
    table = policies_with(lambda t: 0.3 + 0 * t.age, rows=3000, seed=5)
    # Taken alone, and as if the folds did not overlap, one run's gain passes a test at 5%.
    result = rt.auto(table, "y", models=["tariff", "lightgbm", "gam"], **study)
    assert result.leaderboard.score.min() < result.runs.loss[0]
    assert list(result.ensemble.run) == [1]


@pytest.mark.usefixtures("in_this_process")
def test_trees_replace_the_tariff_where_three_factors_interact():
    def rate(table):
        return 0.2 + 2 * ((table.age < 45) ^ (table.zone < "e") ^ (table.fuel == "x"))

    study = {"exposure": "years", "ignore": "rate", "folds": 2, "budget": 2, "progress": False}
    result = rt.auto(policies_with(rate, rows=6000), "y", models=["tariff", "lightgbm"], **study)
    assert "lightgbm" in set(result.ensemble.model)
    assert result.verdict == "improved"


@pytest.mark.usefixtures("in_this_process")
def test_a_hopeless_setting_is_dropped_after_one_fold_and_a_resumed_study_agrees(tmp_path):
    table = policies_with(lambda t: np.exp(t.age / 40), family="gaussian", rows=3000)
    study = {"exposure": "years", "ignore": "rate", "family": "gaussian", "folds": 3, "budget": 12}
    study |= {"models": ["tariff", "lightgbm"], "out": tmp_path, "progress": False}
    whole = rt.auto(table, "y", **study)
    assert "dropped" in set(whole.runs.status)
    assert "dropped after one fold" in str(whole)
    assert "failed" not in str(whole)
    (tmp_path / "summary.json").unlink()
    lines = (tmp_path / "journal.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "journal.jsonl").write_text("".join(lines[:5]))
    resumed = rt.auto(table, "y", **study)
    assert resumed.runs.drop(columns="seconds").equals(whole.runs.drop(columns="seconds"))


@pytest.mark.usefixtures("in_this_process")
def test_frequency_times_severity_competes_on_the_smallest_budget_that_has_room(table):
    costs = table.drop(columns="IDpol").assign(Amount=table.Amount * (1 + table.index % 7))
    roles = {"exposure": "Exposure", "count": "ClaimNb", "test_column": "test", "folds": 1}
    result = rt.auto(costs, "Amount", **roles, models="tariff", budget=2, progress=False)
    assert result.runs.structure.fillna("direct").tolist() == ["direct", "product"]


@pytest.mark.usefixtures("in_this_process")
def test_a_time_limit_lifts_the_usual_budget_but_not_a_given_one(policies, monkeypatch):
    monkeypatch.setattr("rsmtune.automl.auto.DEFAULT_BUDGET", 3)
    monkeypatch.setattr("rsmtune.automl.auto._MOST_TIMED_RUNS", 9)
    study = QUICK | {"models": "gam", "time_limit": 600}
    assert len(rt.auto(policies[:1500], **study).runs) == 9
    assert len(rt.auto(policies[:1500], **study, budget=3).runs) == 3


@pytest.mark.parametrize(
    ("seed", "models", "note"),
    [
        (2, ["tariff"], "also on 4 more folds, so the simpler one is kept"),
        (4, ["tariff", "lightgbm"], "4 more folds. There its deviance was clearly lower"),
    ],
)
@pytest.mark.usefixtures("in_this_process")
def test_a_tie_on_one_split_is_settled_on_the_other_learning_rows(seed, models, note, monkeypatch):
    def faint_triple(table):
        return 1 + 0.36 * ((table.age < 45) ^ (table.zone < "e") ^ (table.fuel == "x"))

    splits, prepare = [], Fitter.prepare
    monkeypatch.setattr(
        Fitter, "prepare", lambda self, wanted: splits.extend(wanted) or prepare(self, wanted)
    )
    study = {"exposure": "years", "ignore": "rate", "folds": 1, "budget": 2, "progress": False}
    table = policies_with(faint_triple, seed=seed)
    result = rt.auto(table, "y", models=["tariff", "lightgbm"], **study)
    assert list(result.ensemble.model) == models
    assert note in str(result)
    *folds, (learning, _) = splits
    # Each learning row is held out once, and no test row is touched.
    assert sorted(np.concatenate([held for _, held in folds])) == list(learning)
    assert all(sorted(np.concatenate(fold)) == list(learning) for fold in folds)
