import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

import rsmtune as rt
from rsmtune.models.trees.catboost import CatBoostLearner
from support import CLAIMS, python, shared_cases

GRID = {"iterations": [10, 20], "depth": [3, 2], "l2_leaf_reg": [2, 2.01]}


@pytest.fixture(scope="module")
def table():
    x, y = make_friedman1(600, 5, noise=1, random_state=0)
    return pd.DataFrame(x).assign(y=y)


def run(table, grid=GRID, **arguments):
    return rt.factorial_cv(table, "y", grid, progress=False, **arguments)


@pytest.mark.r
@shared_cases("boston")
def test_the_40_rmses_equal_rs_catboost(case, tolerance, tmp_path):
    python(
        "-c",
        f"from rsmtune.io.rfiles import *;"
        f"read_r_package('Boston', 'MASS').to_parquet(r'{tmp_path}/t')",
    )
    folds = [[np.array(side) - 1 for side in fold] for fold in case["folds"]]
    result = rt.factorial_cv(
        pd.read_parquet(tmp_path / "t"),
        "medv",
        pd.DataFrame(case["grid"]),
        folds=folds,
        params=case["params"],
        progress=False,
    )
    np.testing.assert_allclose(result.scores.rmse, np.ravel(case["rmse"]), atol=tolerance, rtol=0)


def test_effects_decisions_and_shared_fits(table, monkeypatch, tmp_path):
    fits, boost = [], CatBoostLearner.boost
    monkeypatch.setattr(CatBoostLearner, "boost", lambda *a: fits.append(1) or boost(*a))
    result = run(table, metrics={"worst": lambda y, p: (y - p).max()})
    assert len(fits) == 4 * 5 + 1
    assert result.scores.worst.equals(result.scores["max"])
    means, effects = result.scores.groupby("depth").rmse.mean(), result.effects.set_index("term")
    assert effects.estimate["depth"] == pytest.approx(means[3] - means[2])
    assert len(effects) == 7
    assert result.decision.move.tolist() == ["increase", "increase", "stop"]
    assert result.best == result.runs.loc[result.runs.loss.idxmin(), list(GRID)].to_dict()
    result.save(tmp_path)
    stored = rt.load_result(tmp_path)
    assert str(stored) == str(result)
    np.testing.assert_array_equal(stored.predict(table), result.predict(table))


def test_further_rounds_follow_the_direction_within_the_librarys_limits(table):
    grid = {"iterations": [5, 10], "learning_rate": [0.02, 0.04]}
    result = run(table, grid, rounds=3, folds=3)
    assert result.decision.query("factor == 'iterations'").high.tolist() == [10, 20, 40]
    assert len(result.runs) == 10
    assert result.test["rmse"] < run(table, grid, folds=3).test["rmse"]
    assert run(table, {"iterations": [1, 2]}, rounds=3, maximize=True, tolerance=1e-9).best == {
        "iterations": 1
    }


def test_a_fraction_names_its_aliases(table):
    result = run(table, resolution=3, folds=3)
    assert len(result.runs) == 4
    assert result.effects.aliases[0] == "depth:l2_leaf_reg"


def test_claims_are_analysed_by_deviance_and_may_be_too_noisy(policies):
    result = rt.factorial_cv(
        policies, grid={"bagging_fraction": [0.6, 0.62]}, model="lightgbm", folds=3, **CLAIMS
    )
    assert (result.metric, result.decision.move[0]) == ("deviance", "too noisy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"depth": [2, 3, 4]}}, "two levels of 'depth'"),
        ({"grid": pd.DataFrame({"depth": [2, 3, 3], "iterations": [5, 5, 9]})}, "regular fraction"),
        ({"grid": {"min_data_in_leaf": [2, 30]}}, "would ignore"),
        ({"folds": 1}, "two folds"),
        ({"metric": "auc"}, "`metric` must be one of"),
    ],
)
def test_bad_grids_are_refused(table, arguments, message):
    with pytest.raises(rt.InputError, match=message):
        run(table, **arguments)
