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
def test_each_folds_rmse_equals_rs_catboost(case, tolerance, tmp_path):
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
        ({"metric": "kappa"}, "`metric` must be one of"),
        ({"metric": "auc"}, "auc has no value"),
    ],
)
def test_bad_grids_are_refused(table, arguments, message):
    with pytest.raises(rt.InputError, match=message):
        run(table, **arguments)


def test_catboosts_own_rate_is_used_and_shown(table):
    result = run(table, {"iterations": [10, 400]}, folds=2)
    rates = result.scores.groupby("iterations").learning_rate.mean()
    assert rates[10] > 2 * rates[400]
    assert any("No `learning_rate` was given" in note for note in result.notes)
    assert "learning_rate" not in run(table, folds=2, params={"learning_rate": 0.1}).scores


def test_a_named_loss_chooses_the_family_or_is_refused(table):
    skewed = table.assign(y=np.exp(table.y / table.y.std()))
    grid = {"iterations": [10, 200], "learning_rate": [0.2]}
    result = run(skewed, grid, folds=2, params={"loss_function": "Quantile:alpha=0.8"})
    assert np.mean(skewed.y < result.predict(skewed)) == pytest.approx(0.8, abs=0.08)
    tweedie = run(skewed, grid, folds=2, params={"loss_function": "Tweedie:variance_power=1.2"})
    assert tweedie.model.family.power == 1.2
    with pytest.raises(rt.InputError, match="does not fit the poisson family"):
        run(skewed, grid, family="poisson", params={"loss_function": "RMSE"})


def test_each_statistic_ranks_in_its_own_direction_also_when_stored(table, tmp_path):
    fit = {"fit": lambda actual, predicted: 1 - np.mean((actual - predicted) ** 2)}
    grid = {"iterations": [2, 60], "learning_rate": [0.1]}
    run(table, grid, folds=3, metrics=fit, metric="min", out=tmp_path)
    result = rt.load_result(tmp_path)
    assert result.best == {"iterations": 60}
    for metric in ("fit", "rmse", "max"):
        assert result.ranking(metric).iterations.tolist() == [60, 2]


@pytest.mark.parametrize("ignored", [[], ["VehBrand", "Region", "VehGas"]])
def test_a_pool_that_serves_many_fits_gives_the_trees_of_a_new_one(policies, ignored, monkeypatch):
    def losses():
        grid = {"depth": [3, 5], "border_count": [16, 254], "l2_leaf_reg": [2, 5]}
        table, params = policies[:3000].drop(columns=ignored), {"iterations": 10}
        result = rt.factorial_cv(table, **CLAIMS, grid=grid, params=params, folds=2)
        return result.scores["deviance"].tolist()

    with_kept_pools = losses()
    monkeypatch.setattr("rsmtune.models.trees.catboost._MOST_ROWS_FOR_BORDERS", 0)
    assert with_kept_pools == losses()
