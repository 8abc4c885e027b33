import pickle

import numpy as np
import optuna
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import rsmtune as rt


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "name"), [(Ridge(), "alpha"), (LogisticRegression(), "C")])
def test_the_search_passes_scikit_learns_checks(estimator, name):
    search = rt.RSMSearchCV(
        estimator, {name: rt.Real(0.1, 10, log=True)}, budget=3, cv=2, error_score="raise"
    )
    results = check_estimator(search, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 40


def test_the_search_keeps_its_folds_and_refits_the_recommendation():
    x, y = load_diabetes(return_X_y=True)
    search = rt.RSMSearchCV(
        Ridge(),
        {"alpha": rt.Real(1e-3, 1e3, log=True)},
        budget=14,
        cv=KFold(3, shuffle=True, random_state=np.random.RandomState(0)),
    )
    search.fit(x, y)
    assert search.result_.noise == 0
    assert search.best_estimator_.alpha == search.result_.best["alpha"] < 0.3
    assert len(search.cv_results_["params"]) == 14


def test_replicates_of_a_random_estimator_differ():
    tree = DecisionTreeRegressor(splitter="random", random_state=0)
    search = rt.RSMSearchCV(tree, {"max_depth": rt.Integer(1, 20)}, budget=10)
    assert search.fit(*load_diabetes(return_X_y=True)).result_.noise > 0


def score(trial):
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    width = trial.suggest_int("width", 8, 64, step=8)
    if trial.suggest_categorical("kind", ["a", "b"]) == "b":
        return (
            1
            - (np.log10(rate) + 1) ** 2
            - (width - 48) ** 2 / 500
            + 0 * trial.suggest_float("only_b", 0, 1)
        )
    if trial.number == 7:
        raise optuna.TrialPruned
    return -((np.log10(rate) + 1) ** 2)


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_sampler_maximises_a_mixed_space(jobs):
    study = optuna.create_study(direction="maximize", sampler=rt.RSMSampler(36))
    study.optimize(score, n_trials=60 if jobs > 1 else 36, n_jobs=jobs)
    assert study.best_value > 0.85


def test_a_new_sampler_goes_on_from_the_stored_trials():
    study = optuna.create_study(direction="maximize", sampler=rt.RSMSampler(36))
    study.optimize(score, n_trials=6)
    study.sampler = rt.RSMSampler(36)
    study.optimize(score, n_trials=30)
    result = study.sampler.result()
    assert result.runs.stage.value_counts()["given"] == 6
    assert (len(result.runs), result.best["kind"]) == (36, "b")


def test_the_sampler_pickles_midway_and_takes_any_parameter_name():
    def objective(trial):
        kind = trial.suggest_categorical("loss", ["squared", "absolute"])
        return (trial.suggest_float("seed", -1, 1) - 0.5) ** 2 + (kind == "squared")

    study = optuna.create_study(sampler=rt.RSMSampler(20))
    study.optimize(objective, n_trials=9)
    copy = pickle.loads(pickle.dumps(study))
    for each in (study, copy):
        each.optimize(objective, n_trials=11)
    assert [trial.params for trial in copy.trials] == [trial.params for trial in study.trials]
    assert copy.sampler.result().best == {"loss": "absolute", "seed": pytest.approx(0.5, abs=0.1)}


def test_the_search_takes_a_parameter_named_loss():
    space = {"loss": rt.Choice(["huber", "squared_error"])}
    search = rt.RSMSearchCV(SGDRegressor(max_iter=5, tol=None), space, budget=4, cv=2)
    assert search.fit(*load_diabetes(return_X_y=True)).best_params_["loss"] == "squared_error"
