"""What `tune`, `auto` and `factorial_cv` all do, through their one evaluator and final fit."""

import ast
import inspect
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from sklearn.ensemble import HistGradientBoostingRegressor

import rsmtune as rt
from outside_models import Slope
from rsmtune import spec
from rsmtune.cli import app
from rsmtune.compute.workers import OUT_OF_TIME, Threads
from rsmtune.evaluation.final_fit import SeedSum
from rsmtune.models.registry import MODELS
from rsmtune.store.identity import differences
from rsmtune.study_file import StudyFile
from support import CLAIMS, ROOT, one_run, portfolio

QUICK = CLAIMS | {"folds": 2, "workers": 1}
TABLE = portfolio(1500).assign(test=lambda t: t.index % 4 == 0)
GRIDS = {
    "glm": {"knots": [2, 5]},
    "cann": {"epochs": [1, 3]},
    "catboost": {"iterations": [5, 20]},
    "lightgbm": {"num_leaves": [3, 6]},
    "forest": {"trees": [3, 6]},
    "sklearn": {"max_iter": [2, 9]},
}


def study(entry, model, table, **arguments):
    estimator = HistGradientBoostingRegressor(loss="poisson") if model == "sklearn" else model
    if entry == "auto":
        return rt.auto(table, models=[estimator, "gam"], budget=3, **QUICK | arguments)
    arguments = (
        QUICK | {"model": estimator, "params": {"seeds": 1} if model == "cann" else {}} | arguments
    )
    if entry == "factorial_cv":
        return rt.factorial_cv(table, grid=GRIDS[model], **arguments)
    space = {name: rt.Integer(*levels) for name, levels in GRIDS[model].items()}
    return rt.tune(table, space=space, budget=3, **arguments)


ENTRIES = pytest.mark.parametrize("entry", ["tune", "auto", "factorial_cv"])


@pytest.mark.usefixtures("in_this_process")
@ENTRIES
@pytest.mark.parametrize("model", GRIDS)
def test_test_rows_choose_nothing(entry, model):
    other = TABLE.assign(ClaimNb=TABLE.ClaimNb.mask(TABLE.test, TABLE.Age // 30))
    first, second = (
        study(entry, model, each, test_column="test", cap=0.99) for each in (TABLE, other)
    )
    assert first.runs.loss.equals(second.runs.loss)
    np.testing.assert_array_equal(first.predict(TABLE), second.predict(TABLE))
    assert first.test != second.test


@pytest.mark.usefixtures("in_this_process")
@ENTRIES
def test_each_study_resumes_refits_and_takes_every_role(entry, tmp_path):
    table = TABLE.assign(Ref=TABLE.index, Year=2020 + TABLE.index % 3, Sex=TABLE.Age % 2 == 0)
    owners = np.repeat(table.Ref, table.ClaimNb)
    claims = pd.DataFrame(
        {"Ref": owners, "Cost": np.random.default_rng(0).lognormal(7, 1, len(owners))}
    )
    roles = {"target": "Cost", "claims": claims, "key": "Ref", "cap": 0.9, "count": "ClaimNb"}
    roles |= {"control": "Year", "audit": "Sex", "test_column": "test", "out": tmp_path}
    whole = study(entry, "lightgbm", table, **roles)
    for words in ("By Sex", "loading of", "Prices hold Year=2022"):
        assert words in str(whole)
    (tmp_path / "summary.json").unlink()
    journal = tmp_path / "journal.jsonl"
    journal.write_text(first_line := journal.read_text().splitlines(keepends=True)[0])
    resumed = study(entry, "lightgbm", table, **roles)
    assert str(resumed) == str(whole) == str(rt.load_result(tmp_path))
    assert journal.read_text().startswith(first_line)
    lines = journal.read_text()
    refitted = study(entry, "lightgbm", table, refit=True, **roles)
    assert (refitted.refitted, refitted.test, journal.read_text()) == (True, whole.test, lines)
    assert refitted.model.loading != whole.model.loading


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("entry", ["tune", "auto"])
def test_more_time_goes_on_and_a_refit_does_not(entry, tmp_path):
    def run(**arguments):
        return study(entry, "glm", TABLE, test_column="test", out=tmp_path, **arguments)

    hurried = run(time_limit=0.01)
    assert (len(hurried.runs), hurried.fallback, hurried.cut_short_at) == (0, "glm", 0.01)
    assert len(run(time_limit=0.01).runs) == 0
    refitted = run(time_limit=600, refit=True)
    assert (len(refitted.runs), refitted.test, refitted.refitted) == (0, hurried.test, True)
    assert refitted.predict(TABLE).sum() == pytest.approx(TABLE.ClaimNb.sum())
    finished = run(time_limit=600)
    assert (len(finished.runs), finished.cut_short_at) == (3, None)
    assert finished.runs.loss.equals(study(entry, "glm", TABLE, test_column="test").runs.loss)


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("strategy", ["sequential", "classical"])
@pytest.mark.parametrize("runs", [1, 4, 13])
def test_a_search_cut_short_recommends_from_the_runs_that_it_has(
    strategy, runs, monkeypatch, tmp_path
):
    monkeypatch.setattr(
        "rsmtune.evaluation.evaluator.Evaluator.search_end",
        lambda self: np.inf * (0.5 - (len(self.runs) >= runs)),
    )
    result = one_run(TABLE, budget=30, strategy=strategy, time_limit=600, out=tmp_path)
    assert runs <= len(result.runs) < 30
    assert "cut the search short" in str(result)
    assert result.test["model"] < result.test["null"]


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize(
    "stopped_in", ["store.results.write_tariff", "store.folder.install_ready_result"]
)
def test_an_interrupted_refit_leaves_a_whole_study(stopped_in, tmp_path, monkeypatch):
    def interrupt(*arguments):
        if "write" in stopped_in or (tmp_path / ".result-ready").exists():
            raise KeyboardInterrupt

    tested = one_run(TABLE, out=tmp_path)
    with monkeypatch.context() as patched:
        patched.setattr(f"rsmtune.{stopped_in}", interrupt)
        with pytest.raises(KeyboardInterrupt):
            one_run(TABLE, out=tmp_path, refit=True)
    stored = rt.load_result(tmp_path)
    assert (stored.test, stored.refitted) == (tested.test, "install" in stopped_in)


@pytest.mark.usefixtures("in_this_process")
def test_a_refit_that_loses_a_member_is_not_handed_over(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (1000, 4))).add_prefix("x")
    table["y"] = table.x0 + table.x1 + np.sign(table.x2 * table.x3) / 4 + rng.normal(0, 0.3, 1000)
    add = SeedSum.add

    def lose_the_trees(self, seed, fit):
        add(self, seed, OUT_OF_TIME if len(fit.learning) == 1000 and fit.component.length else fit)

    monkeypatch.setattr(SeedSum, "add", lose_the_trees)
    result = rt.auto(table, "y", models=["lightgbm", "gam"], budget=2, refit=True, progress=False)
    assert (len(result.ensemble), result.refitted) == (2, False)
    assert "The refit on all rows failed, so the tested model is kept" in str(result)


@pytest.mark.usefixtures("in_this_process")
@ENTRIES
def test_the_users_own_function_is_part_of_the_study(entry, tmp_path):
    def run(added):
        def mae(actual, fitted):
            return added + np.abs(actual - fitted).mean()

        own = (
            {"metrics": {"mae": mae}, "metric": "mae"}
            if entry == "factorial_cv"
            else {"objective": mae}
        )
        return study(entry, "glm", TABLE, out=tmp_path, **own)

    assert run(100).runs.loss.min() > 100
    assert run(100).runs.loss.min() > 100
    with pytest.raises(rt.StudyError, match="other (objective|metric)"):
        run(0)


def test_tune_ranks_by_its_objective_and_judges_by_deviance():
    result = one_run(TABLE, objective="gini", budget=6)
    assert -0.5 < result.runs.loss.min() < -0.1
    assert result.test["model"] > 0.4


def test_the_repeat_file_asks_for_given_folds(tmp_path):
    folds = [(np.arange(600), np.arange(600, 900))]
    first = one_run(TABLE, folds=folds, out=tmp_path)
    with pytest.raises(rt.InputError, match="`folds` were passed as objects"):
        rt.tune_study(tmp_path / "repeat.toml", data=TABLE)
    assert (
        rt.tune_study(tmp_path / "repeat.toml", data=TABLE, folds=folds, progress=False).test
        == first.test
    )


def test_a_factorials_statistics_are_weighted():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=1000), "w": np.resize([1e4, 1], 1000)})
    table["y"] = rng.normal(0, 100 / np.sqrt(table.w))
    scores = rt.factorial_cv(table, "y", {"iterations": [5, 10]}, weight="w", progress=False).scores
    np.testing.assert_allclose(scores.rmse**2, scores.deviance)
    assert scores.third_quartile.mean() == pytest.approx(0.67, abs=0.15)


def test_a_short_fit_too_is_ended_after_the_run_timeout():
    grid = {"iterations": [90_000, 100_000]}
    with pytest.raises(rt.StudyError, match=r"failed \(timeout\)"):
        rt.factorial_cv(TABLE, grid=grid, run_timeout=0.5, **QUICK)
    assert next(Threads(1, None, 0.05).run(0, [lambda _: time.sleep(0.5)]))[1].status == "timeout"


def test_with_nothing_to_vary_the_users_own_glm_is_fitted_tested_and_reported(tmp_path):
    table = TABLE.assign(Colour=np.resize(["red", "blue", "green"], 1500))
    result = one_run(
        table, glm="Zone + log(Age)", space={}, test_column="test", budget=None, out=tmp_path
    )
    learning, needed = table[~table.test], table[["Zone", "Age", "Exposure"]]
    glm = rt.GLM("Zone + log(Age)").fit(
        learning[["Zone", "Age"]], learning.ClaimNb, learning.Exposure
    )
    stored = rt.load_result(tmp_path)
    for prices in (stored.predict(needed), stored.tariff.predict(needed)):
        np.testing.assert_allclose(prices, glm.predict(needed, needed.Exposure), rtol=1e-9)
    assert (result.best, len(result.runs)) == ({}, 1)
    assert "nothing was varied" in (tmp_path / "report.html").read_text()
    assert set(stored.evaluate(table.drop(columns="Colour")).drift.column) == {"Zone", "Age"}
    assert "Colour" in set(stored.evaluate(table).segments.column)
    assert (
        rt.tune_study(tmp_path / "repeat.toml", data=table, out=tmp_path, progress=False).test
        == result.test
    )


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("model", ["glm", "lightgbm"])
def test_a_negative_binomial_study_estimates_theta_on_the_learning_rows(model, tmp_path):
    table, rng = portfolio(12_000).assign(test=lambda t: t.index % 4 == 0), np.random.default_rng(1)
    table["ClaimNb"] = rng.poisson(
        rng.gamma(2, np.where(table.Zone == "north", 1, 0.4)) * table.Exposure
    )
    arguments = {"model": model, "family": "negative_binomial", "test_column": "test", "space": {}}
    result = one_run(table, **arguments)
    assert result.model.family.theta == pytest.approx(2, rel=0.15)
    assert result.test["model"] < 0.9 * result.test["null"]
    other = one_run(table.assign(ClaimNb=table.ClaimNb * ~table.test), **arguments)
    assert other.model.family == result.model.family
    result.save(tmp_path, report=False)
    assert rt.load_result(tmp_path).model.family == result.model.family


def test_a_new_model_is_one_class_and_one_registry_entry(monkeypatch, tmp_path):
    monkeypatch.setitem(MODELS, "slope", Slope)
    tuned = one_run(TABLE, model="slope", budget=8, out=tmp_path)
    assert tuned.best["shrinkage"] < 0.5
    np.testing.assert_array_equal(rt.load_result(tmp_path).predict(TABLE), tuned.predict(TABLE))
    assert rt.auto(TABLE, models=["slope"], budget=2, **QUICK).best["model"] == "slope"
    assert rt.factorial_cv(TABLE, grid={"shrinkage": [0, 1]}, model="slope", **QUICK).best == {
        "shrinkage": 0
    }


@pytest.mark.parametrize("command", [spec.TUNE, spec.AUTO, spec.FACTORIAL_CV])
def test_signatures_help_flags_and_the_study_file_follow_the_specification(command):
    function, declared = getattr(rt, command.name), command.arguments
    assert set(inspect.signature(function).parameters) == {
        "table",
        *(each.name for each in declared),
    }
    assert all(f"\n{each.name}\n" in function.__doc__ for each in declared)
    with pytest.raises(rt.InputError, match="no argument `exposur`. Did you mean `exposure`"):
        function(TABLE, "ClaimNb", *[{}] * (command is spec.FACTORIAL_CV), exposur="Exposure")
    if command is not spec.FACTORIAL_CV:
        flags = {each.name for each in typer.main.get_command(app).commands[command.name].params}
        assert {each.name for each in declared} - flags <= {
            "params",
            "space",
            "options",
            "progress",
            "fold_features",
        }
        assert {each.name for each in declared} - set(StudyFile.model_fields) == {"out", "progress"}


def test_a_study_stored_before_a_role_existed_is_the_same_study():
    stored = json.loads((ROOT / "python/tests/fixtures/format-1/catboost/study.json").read_text())
    older = json.loads(json.dumps(stored))
    del older["roles"]["audit"], older["arguments"]["audit"], older["arguments"]["cap"]
    assert differences(older, stored) == []
    stored["roles"]["audit"] = ["Sex"]
    assert differences(older, stored) == ["roles"]


def test_only_the_models_own_folder_tests_a_models_or_a_familys_name():
    names = {
        *MODELS,
        "gam",
        "poisson",
        "gamma",
        "tweedie",
        "gaussian",
        "binomial",
        "identity",
        "log",
        "logit",
        "cloglog",
    }
    # "glm" also names the comparator, and the base that a model builds on.
    names -= {"glm"}
    package = Path(rt.__file__).parent
    found = [
        f"{path.name}:{node.lineno}"
        for path in package.rglob("*.py")
        if package / "models" not in path.parents
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare)
        and any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]
    assert found == []
