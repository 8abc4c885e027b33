import json
import os
import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import kl_div
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rsmtune as rt
from rsmtune.data.portfolio import Portfolio
from rsmtune.evaluation.comparison import judge, paired_gain
from rsmtune.models.families import find_family
from rsmtune.models.metrics import Actuals
from rsmtune.search.verdict import Gain
from support import CLAIMS

QUICK = CLAIMS | {"model": "lightgbm", "budget": 10, "folds": 2, "workers": 1}


@pytest.fixture(scope="module")
def table(policies):
    return policies.assign(test=policies.index % 4 == 0, tariff=1 / policies.DrivAge)


@pytest.fixture(scope="module")
def study(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return rt.tune(table, test_column="test", baseline="tariff", out=folder, **QUICK), folder


def test_the_summary_can_be_recomputed_from_predictions(table, study):
    result, folder = study
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["format"], summary["runs"], summary["best"]) == (1, 10, result.best)
    learning, test = table[~table.test], table[table.test]
    expected = {
        "model": result.predict(test),
        "null": test.Exposure * learning.ClaimNb.sum() / learning.Exposure.sum(),
        "baseline": test.Exposure
        * test.tariff
        * learning.ClaimNb.sum()
        / (learning.Exposure @ learning.tariff),
        "glm": rt.GLM()
        .fit(learning.iloc[:, 2:10], learning.ClaimNb, learning.Exposure)
        .predict(test, test.Exposure),
    }
    for name, predicted in expected.items():
        assert summary["test"][name] == pytest.approx(2 * kl_div(test.ClaimNb, predicted).mean())
    assert result.predict(learning).sum() == pytest.approx(learning.ClaimNb.sum())
    assert summary["actual_over_expected"] == pytest.approx(1)
    assert {*result.best, "stage", "seed", "loss", "seconds", "status"} <= set(
        pd.read_csv(folder / "runs.csv")
    )


def test_neither_test_rows_nor_the_number_of_workers_change_a_study(table, study):
    other = table.copy()
    other.loc[other.test, ["ClaimNb", "DrivAge"]] = [3, 500]
    changed = rt.tune(other, test_column="test", baseline="tariff", **QUICK | {"workers": 2})
    assert changed.runs.loss.equals(study[0].runs.loss)
    np.testing.assert_array_equal(changed.predict(table), study[0].predict(table))
    assert changed.test["model"] > 10 * study[0].test["model"]


def test_a_stored_result_is_whole(table, study, tmp_path):
    result, _ = study
    result.save(tmp_path)
    stored = rt.load_result(tmp_path)
    assert str(stored) == str(result)
    for name in ("runs", "effects", "comparisons", "region"):
        pd.testing.assert_frame_equal(getattr(stored, name), getattr(result, name))
    np.testing.assert_array_equal(stored.predict(table), result.predict(table))


@pytest.mark.parametrize(
    ("change", "message"), [({"seed": 5}, "seed"), ({"budget": 11}, "budget"), ({}, "data")]
)
def test_another_study_never_overwrites_a_folder(table, study, change, message):
    before = (study[1] / "summary.json").read_bytes()
    with pytest.raises(rt.StudyError, match=f"other .*{message}"):
        rt.tune(
            table if change else table[1:],
            test_column="test",
            baseline="tariff",
            out=study[1],
            **QUICK | change,
        )
    assert (study[1] / "summary.json").read_bytes() == before


def test_a_cann_can_build_on_the_tariff(table):
    space = {"epochs": rt.Integer(1, 4)}
    params = {"base": "baseline", "seeds": 2, "hidden": [4]}
    result = rt.tune(
        table,
        test_column="test",
        baseline="tariff",
        space=space,
        params=params,
        **QUICK | {"model": "cann", "budget": 4},
    )
    np.testing.assert_allclose(
        result.predict(table.assign(tariff=3 * table.tariff)), 3 * result.predict(table)
    )
    assert len(result.model.members) == 2
    assert all(run.outcome.length == run.trial.settings["epochs"] for run in result.journal)


def test_the_glm_is_fitted_once_a_fold(policies, monkeypatch):
    from rsmtune.models import setup

    calls, fit_glm = [], setup.fit_glm
    monkeypatch.setattr(setup, "fit_glm", lambda *a: calls.append(1) or fit_glm(*a))
    rt.tune(
        policies,
        space={"epochs": rt.Integer(1, 4)},
        params={"seeds": 1, "hidden": [4]},
        **QUICK | {"model": "cann"},
    )
    assert len(calls) == 3


def test_a_pipeline_sees_named_columns_and_is_stored_without_pickle(policies, tmp_path):
    columns = make_column_transformer(
        (OneHotEncoder(), ["Region"]), (StandardScaler(), ["BonusMalus"])
    )
    table = policies.assign(ClaimNb=policies.ClaimNb > 0)
    model, space = (
        make_pipeline(columns, LogisticRegression()),
        {"logisticregression__C": rt.Real(1e-3, 10, log=True)},
    )
    result = rt.tune(table, space=space, out=tmp_path, **QUICK | {"model": model, "exposure": None})
    np.testing.assert_array_equal(rt.load_result(tmp_path).predict(table), result.predict(table))
    assert result.predict(table).sum() == pytest.approx(table.ClaimNb.sum(), rel=0.05)


def test_crashes_hangs_and_errors_are_recorded_and_the_rest_stand(policies):
    class Moody(RegressorMixin, BaseEstimator):
        def __init__(self, mood="fine"):
            self.mood = mood

        def fit(self, x, y, sample_weight=None):
            {
                "crash": lambda: os._exit(1),
                "hang": lambda: time.sleep(600),
                "raise": lambda: 1 / 0,
            }.get(self.mood, int)()

        def predict(self, x):
            return np.full(len(x), np.nan if self.mood == "nan" else 0.1)

    space = {"mood": rt.Choice(["fine", "crash", "hang", "raise", "nan"])}
    result = rt.tune(
        policies,
        space=space,
        run_timeout=4,
        **QUICK | {"model": Moody(), "folds": 1, "budget": 11, "workers": 2},
    )
    statuses = dict(zip(result.runs.mood, result.runs.status, strict=True))
    assert statuses == {
        "fine": "ok",
        "crash": "crashed",
        "hang": "timeout",
        "raise": "error",
        "nan": "diverged",
    }
    assert result.best == {"mood": "fine"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "xgboost"}, "must be one of cann"),
        ({"space": {"num_leaves": rt.Real(2, 9)}}, "whole number"),
        (
            {"space": {"num_leaves": rt.Integer(2, 9)}, "params": {"num_leaves": 4}},
            "both a factor and fixed",
        ),
        ({"params": {"random_state": 1}}, "seeds of their own"),
        ({"glm": "Age + Region"}, "'Age', which is not a feature"),
        ({"model": "cann", "params": {"base": "baseline"}}, "no `baseline` column"),
        (
            {"model": "cann", "space": {"n3": rt.Integer(2, 9)}, "params": {"layers": 2}},
            "ignore `n3`",
        ),
        ({"monotone": {"Region": "+"}}, "numeric feature"),
        ({"family": "gamma"}, "must be positive in the gamma family"),
        ({"budget": 10**6}, "limit"),
        ({"model": "cann", "glm": "DrivAge", "monotone": {"DrivAge": "-"}}, "only on the GLM"),
        ({"device": "gpu"}, "Only cann and catboost"),
        ({"ray": "local"}, "HOST:PORT"),
        ({"control": {"Region": "R99"}}, "no level 'R99'"),
        ({"control": "Region", "audit": "Region"}, "another role"),
        ({"cap": -1}, "`cap` must be"),
        ({"workers": 0}, "`workers`"),
        ({"run_timeout": 0}, "`run_timeout`"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(
    policies, tmp_path, arguments, message
):
    with pytest.raises(rt.InputError, match=message):
        rt.tune(policies, out=tmp_path / "out", **QUICK | arguments)
    assert not (tmp_path / "out").exists()


def test_repeating_a_groups_rows_does_not_narrow_its_interval():
    rng, family = np.random.default_rng(0), find_family("poisson", has_exposure=False)
    y, score = rng.poisson(1, 200).astype(float), rng.normal(0, 0.1, 200)

    def gain(times):
        rows = np.repeat(np.arange(200), times)
        portfolio = Portfolio(pd.DataFrame(index=rows), y[rows], rows, group=rows)
        return paired_gain(Actuals.of(family, portfolio), score[rows], 0 * score[rows])

    assert vars(gain(5)) == pytest.approx(vars(gain(1)))


@pytest.mark.parametrize(
    ("default", "null", "verdict"),
    [
        ((2, 1, 3), (9, 8, 10), "improved"),
        ((0, -0.1, 0.1), (9, 8, 10), "no_gain"),
        ((1, -1, 3), (9, 8, 10), "inconclusive"),
        ((2, 1, 3), (-1, -2, 0), "no_gain"),
    ],
)
def test_the_verdict(default, null, verdict):
    assert judge({"default": Gain(*default), "null": Gain(*null)}, tolerance=0.5) == verdict


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize(("model", "repeats"), [("tariff", 0), ("glm", 0), ("lightgbm", 3)])
def test_runs_are_repeated_only_where_a_seed_matters(policies, model, repeats):
    result = rt.tune(policies[:3000], **CLAIMS, model=model, budget=20, folds=1)
    assert result.runs.duplicated(list(result.best)).sum() <= repeats
    assert result.runs.duplicated(list(result.best)).any() == bool(repeats)
    assert len(result.runs) == 20
