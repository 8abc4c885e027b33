"""scikit-learn's estimators in a study, and rsmtune's estimators in scikit-learn."""

import numpy as np
import pytest
import sklearn
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import HistGradientBoostingRegressor, StackingRegressor, VotingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.metrics import get_scorer, mean_poisson_deviance, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer

import rsmtune as rt
from rsmtune.models.scikit.files import is_trusted
from support import invoke, one_run, portfolio

TABLE = portfolio()
X, Y, YEARS = TABLE[["Zone", "Age"]], TABLE.ClaimNb, TABLE.Exposure.to_numpy()
DEVIANCE = "neg_mean_poisson_deviance"


def pipeline(numbers=None):
    columns = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        (numbers or SplineTransformer(), ["Age"]),
    )
    return make_pipeline(columns, SelectKBest(f_regression, k="all"), PoissonRegressor(alpha=1e-3))


def members():
    trees = HistGradientBoostingRegressor(loss="poisson", max_iter=20, max_depth=2)
    return [("glm", pipeline()), ("trees", trees)]


ESTIMATORS = {
    "pipeline": (pipeline(), "poissonregressor__tol"),
    "catboost": (CatBoostRegressor(iterations=100, depth=2), "l2_leaf_reg"),
    "catboost by name": (
        CatBoostRegressor(iterations=100, depth=2, cat_features=["Zone"], verbose=0),
        "l2_leaf_reg",
    ),
    "lightgbm": (LGBMRegressor(n_estimators=80, num_leaves=3, objective="poisson"), "reg_lambda"),
    "stacking": (StackingRegressor(members(), Ridge(), cv=2), "final_estimator__alpha"),
    "voting": (VotingRegressor(members()), "trees__l2_regularization"),
    "transformed": (
        TransformedTargetRegressor(Ridge(), func=np.negative, inverse_func=np.negative),
        "regressor__alpha",
    ),
}


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.usefixtures("in_this_process")
def test_an_ordinary_estimator_is_tuned_stored_and_opened(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator, factor = ESTIMATORS[name]
    result = one_run(TABLE, model=estimator, space={factor: rt.Real(1e-4, 1e-3)})
    result.save("study", report=False)
    np.testing.assert_array_equal(rt.load_result("study").predict(TABLE), result.predict(TABLE))
    north, south = (result.predict(TABLE.assign(Zone=zone)).sum() for zone in ("north", "south"))
    assert 1.8 < north / south < 3
    assert [path.name for path in tmp_path.iterdir()] == ["study"]


def test_a_lambda_is_refused_before_the_search(tmp_path):
    model = pipeline(FunctionTransformer(lambda age: age / 50))
    with pytest.raises(rt.InputError, match="cannot be stored.*lambda"):
        one_run(
            TABLE, model=model, space={"poissonregressor__alpha": rt.Real(0, 1)}, out=tmp_path / "s"
        )
    assert not (tmp_path / "s").exists()


@pytest.mark.usefixtures("in_this_process")
def test_the_command_opens_further_types_only_if_told_to(tmp_path):
    model, space = (
        pipeline(FunctionTransformer(np.round)),
        {"poissonregressor__alpha": rt.Real(0, 1)},
    )
    one_run(TABLE, model=model, space=space).save(tmp_path, report=False)
    command = ["export", tmp_path, "--out", tmp_path / "tariff.csv"]
    assert "holds numpy.round, which could run code" in invoke(*command).output
    assert invoke(*command, "--trusted", "numpy.round").exit_code == 0


def test_what_a_trusted_module_only_imports_is_not_trusted():
    assert is_trusted("sklearn._loss.loss.HalfPoissonLoss")
    for name in ("sklearn._loss.loss.np", "sklearn.calibration.Parallel", "sklearn._loss.tests.x"):
        assert not is_trusted(name)


def by_hand(measure):
    scores = []
    for train, test in KFold(3).split(X):
        model = rt.GLM(penalty=25).fit(X.iloc[train], Y[train], exposure=YEARS[train])
        scores.append(measure(Y[test], model.predict(X.iloc[test], exposure=YEARS[test])))
    return np.array(scores)


def test_an_exposure_column_reaches_every_scorer():
    model, table = rt.GLM(exposure="Exposure"), TABLE.drop(columns="ClaimNb")
    scores = cross_val_score(model, table, Y, cv=3, scoring=DEVIANCE)
    np.testing.assert_allclose(-scores, by_hand(mean_poisson_deviance))
    search = GridSearchCV(model, {"penalty": [25]}, cv=3).fit(table, Y)
    assert search.best_score_ == pytest.approx(by_hand(r2_score).mean())


def test_a_routed_exposure_reaches_score():
    with sklearn.config_context(enable_metadata_routing=True):
        model = rt.GLM().set_fit_request(exposure=True).set_score_request(exposure=True)
        scores = cross_val_score(model, X, Y, cv=3, params={"exposure": YEARS})
    np.testing.assert_allclose(scores, by_hand(r2_score))


@pytest.mark.parametrize("scoring", [DEVIANCE, None, {"deviance": DEVIANCE}])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_the_search_scores_with_an_exposure_vector(scoring, in_pipeline):
    model = make_pipeline(FunctionTransformer(), rt.GLM()) if in_pipeline else rt.GLM()
    prefix, refit = "glm__" * in_pipeline, "deviance" if isinstance(scoring, dict) else True
    space = {f"{prefix}penalty": rt.Real(20, 30)}
    search = rt.RSMSearchCV(model, space, budget=1, cv=3, scoring=scoring, refit=refit)
    search.fit(X.set_axis(X.index[::-1]), Y, **{f"{prefix}exposure": YEARS})
    measure, sign = (mean_poisson_deviance, -1) if scoring else (r2_score, 1)
    assert search.best_score_ == pytest.approx(sign * by_hand(measure).mean())
    expected = sign * measure(Y, search.predict(X, exposure=YEARS))
    assert search.score(X, Y, exposure=YEARS) == pytest.approx(expected)


def test_a_score_that_would_lack_the_exposure_fails():
    for scoring in (DEVIANCE, None):
        with pytest.raises(ValueError, match="without the exposure"):
            cross_val_score(rt.GLM(), X, Y, scoring=scoring, params={"exposure": YEARS})
        with pytest.raises(ValueError, match="without the exposure"):
            GridSearchCV(rt.GLM(), {"penalty": [1]}, scoring=scoring).fit(X, Y, exposure=YEARS)
    model = rt.GLM().fit(X, Y, exposure=YEARS)
    with pytest.raises(rt.InputError, match="`score` needs it too"):
        model.score(X, Y)
    with pytest.raises(rt.InputError, match="without the exposure"):
        get_scorer(DEVIANCE)(model, X, Y)
