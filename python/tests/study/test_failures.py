"""Fits that diverge, files that are damaged, and machines that lack something."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import rsmtune as rt
from support import ROOT, one_run, portfolio

FORMAT_1 = ROOT / "python" / "tests" / "fixtures" / "format-1"


@pytest.mark.parametrize(("family", "rate"), [("gamma", 0.1), ("gamma", 0.5), ("poisson", 0.5)])
def test_boosted_trees_follow_a_strong_signal_without_exploding(family, rate):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(5000, 2)), columns=["a", "b"])
    table["cost"] = rng.gamma(1, 1000 * np.exp(1.5 * (table.a + table.b)))
    space = {"learning_rate": rt.Real(0.01, 1, default=rate)}
    params = {"num_iterations": round(20 / rate), "num_leaves": 8}
    test = one_run(
        table, "cost", exposure=None, family=family, model="lightgbm", space=space, params=params
    ).test
    assert test["model"] < 0.6 * test["null"]


def test_a_run_far_worse_than_a_flat_rate_has_diverged():
    class Wild(DummyRegressor):
        def predict(self, X):
            return np.exp(self.constant * X[:, 0])

    space = {"constant": rt.Choice([0, 5])}
    result = one_run(portfolio(), model=Wild(), space=space, budget=4)
    assert set(zip(result.runs.constant, result.runs.status, strict=True)) == {
        (0, "ok"),
        (5, "diverged"),
    }
    assert result.best == {"constant": 0}


def test_a_final_model_that_explodes_on_the_test_rows_is_not_handed_over():
    table = portfolio().assign(test=lambda t: t.index % 5 == 0)
    table.loc[0, "Age"] = 10**6
    with pytest.raises(rt.RsmtuneError, match="diverged: its deviance on the test rows"):
        one_run(
            table,
            family="gaussian",
            model=Ridge(),
            space={"alpha": rt.Real(1, 2)},
            test_column="test",
        )


@pytest.mark.parametrize("damage", ["cut", "deleted", "garbled"])
@pytest.mark.parametrize(
    "file",
    [
        "lightgbm/model/member-0.txt",
        "catboost/model/member-0.cbm",
        "cann/model/member-1.npz",
        "sklearn/model/member-0.skops",
        "glm/model/model.json",
        "glm/model/tariff.json",
        "glm/tables.json",
    ],
)
def test_a_damaged_file_is_named(file, damage, tmp_path):
    name = file.partition("/")[0]
    shutil.copytree(FORMAT_1 / name, tmp_path / name)
    path, contents = tmp_path / file, (FORMAT_1 / file).read_bytes()
    path.write_bytes(
        contents[: len(contents) // 3]
        if damage == "cut"
        else contents.replace(b"num_leaves=", b"num_lxaves=")[:: 1 if name == "lightgbm" else -1]
    )
    if damage == "deleted":
        path.unlink()
    with pytest.raises(rt.StudyError, match=rf"{path.stem}\..* is damaged or missing"):
        rt.load_result(tmp_path / name)


def test_one_changed_digit_in_a_model_is_noticed(tmp_path):
    rt.load_result(FORMAT_1 / "lightgbm").save(tmp_path, report=False)
    trees = tmp_path / "model" / "member-0.txt"
    trees.write_text(
        trees.read_text()
        .replace("leaf_value=0", "leaf_value=9")
        .replace("leaf_value=-0", "leaf_value=-9")
    )
    with pytest.raises(rt.StudyError, match="member-0.txt is damaged.*contents have changed"):
        rt.load_result(tmp_path)


def test_a_library_that_cannot_be_loaded_is_named_and_costs_no_run(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text(
        "raise OSError('libgomp.so.1: cannot open shared object file')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    # In threads, and then in processes.
    for limit in ({}, {"run_timeout": 600}):
        with pytest.raises(rt.SetupError, match="lightgbm cannot be loaded: libgomp.*OpenMP"):
            one_run(portfolio(), model="lightgbm", out=tmp_path / "study", **limit)
    monkeypatch.undo()
    assert one_run(portfolio(), model="lightgbm", out=tmp_path / "study").runs.status[0] == "ok"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"params": {"grow_policy": "Depthwise"}, "monotone": {"Age": "-"}}, "`monotone` with"),
        (
            {
                "space": {
                    "grow_policy": rt.Choice(["SymmetricTree", "Lossguide", "Depthwise"]),
                    "boosting_type": rt.Choice(["Plain", "Ordered"]),
                }
            },
            "no Ordered",
        ),
    ],
)
def test_catboost_settings_that_cannot_be_combined_are_refused_at_once(
    arguments, message, tmp_path
):
    with pytest.raises(rt.InputError, match=message):
        one_run(portfolio(), model="catboost", out=tmp_path / "study", **arguments)
    assert not (tmp_path / "study").exists()


def test_a_catboost_setting_is_dropped_where_a_factor_switches_it_off():
    grid = {"bootstrap_type": ["Bernoulli", "Bayesian"], "grow_policy": ["Lossguide", "Depthwise"]}
    params = {"subsample": 0.7, "max_leaves": 8, "iterations": 5}
    result = rt.factorial_cv(portfolio(), "ClaimNb", grid, params=params, folds=2, progress=False)
    assert result.runs.loss.nunique() == 4


def start_slow_study(tmp_path):
    """A study in a process of its own, once its rows are in the temporary folder."""
    script = """
import os, signal, time, rsmtune as rt
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup it would be ignored.
from sklearn.dummy import DummyRegressor
class Slow(DummyRegressor):
    def fit(self, *data, **weights):
        open("fitting", "w").close()
        time.sleep(120)
space = {"quantile": rt.Real(0, 1)}
rt.tune(rt.simulate_portfolio(500), "ClaimNb", model=Slow(), space=space, workers=1)
"""
    (scratch := tmp_path / "scratch").mkdir()
    # As on Windows, the workers' parent never seems to change.
    (tmp_path / "sitecustomize.py").write_text(
        "import os\nfirst = os.getppid()\nos.getppid = lambda: first\n"
    )
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    process = subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": paths},
        start_new_session=True,
        stderr=subprocess.DEVNULL,
    )
    while not (tmp_path / "fitting").exists():
        assert process.poll() is None
        time.sleep(0.05)
    assert list(scratch.glob("rsmtune-*/*"))
    return process, scratch


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_study_that_is_told_to_end_leaves_no_rows_and_no_workers(number, tmp_path):
    process, scratch = start_slow_study(tmp_path)
    workers = psutil.Process(process.pid).children()
    (os.kill if number == signal.SIGKILL else os.killpg)(process.pid, number)
    assert process.wait(30) == -number
    assert not psutil.wait_procs(workers, 30)[1]
    assert not list(scratch.glob("rsmtune-*"))


@pytest.mark.parametrize(("model", "package"), [("cann", "numba"), ("catboost", "catboost")])
def test_a_missing_package_is_named_before_anything_is_written(
    model, package, monkeypatch, tmp_path
):
    monkeypatch.delitem(sys.modules, package, raising=False)
    monkeypatch.setattr("rsmtune.models.libraries.find_spec", lambda name: None)
    with pytest.raises(rt.SetupError, match=f"{package} is not installed"):
        rt.tune(rt.simulate_portfolio(500), "ClaimNb", model=model, out=tmp_path / "study")
    assert not (tmp_path / "study").exists()
