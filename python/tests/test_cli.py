import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.cli.demo import demo_portfolio
from support import invoke, python

STUDY = """
data = "policies.csv"
target = "ClaimNb"
exposure = "Exposure"
budget = 12
folds = 1
params = { seeds = 2, hidden = [6], bins = 8 }
space.learning_rate = { type = "real", low = 0.001, high = 0.03, log = true }
space.epochs = { type = "integer", low = 20, high = 80 }
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory, policies):
    """A study file with its data, and that study run undisturbed in `whole`."""
    home = tmp_path_factory.mktemp("home")
    policies.to_csv(home / "policies.csv", index=False)
    (home / "study.toml").write_text(STUDY)
    done = invoke("tune", "--study", home / "study.toml", "--out", home / "whole", "--workers", 2)
    assert done.exit_code == 0, done.output
    assert "Plan: 12 runs" in done.output
    assert "poisson family" in done.output
    return home


@pytest.mark.parametrize(
    ("stop", "first", "second"),
    [(signal.SIGKILL, 2, 1), (signal.SIGKILL, 1, 2), (signal.SIGINT, 2, 2)],
)
def test_a_stopped_study_resumes_to_the_same_result(home, tmp_path, stop, first, second):
    arguments = ["tune", "--study", str(home / "study.toml"), "--out", str(tmp_path), "--workers"]
    command, journal = (
        [sys.executable, "-m", "rsmtune", *arguments, str(first)],
        tmp_path / "journal.jsonl",
    )

    def default_interrupt():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, start_new_session=True, stderr=subprocess.PIPE, preexec_fn=default_interrupt
    ) as process:
        while not journal.exists() or journal.read_text().count("\n") < 3:
            assert process.poll() is None
            time.sleep(0.01)
        os.kill(process.pid, stop)
        # Workers hold copies of its pipes, so this returns only when none is left.
        _, said = process.communicate(timeout=60)
    assert not (tmp_path / "summary.json").exists()
    assert stop == signal.SIGKILL or b"the same command resumes" in said
    kept = journal.read_text()
    assert "Resuming" in invoke(*arguments, second).output
    assert journal.read_text().startswith(kept)
    assert journal.read_text().count("\n") == 12
    assert json.loads((tmp_path / "summary.json").read_text()) == json.loads(
        (home / "whole/summary.json").read_text()
    )
    ours, whole = (
        pd.read_csv(folder / "runs.csv").drop(columns="seconds")
        for folder in (tmp_path, home / "whole")
    )
    assert ours.equals(whole)


def test_predict_keeps_the_rows_and_adds_the_rate(home, policies, tmp_path):
    new = policies[::-1][:50].drop(columns="ClaimNb").assign(Ref="007", Region="elsewhere")
    new.to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    done = invoke("predict", home / "whole", tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    assert "50 rows have a level not met in training in 'Region'" in done.output
    scored = rt.read_table(tmp_path / "out.csv")
    assert list(scored) == [*new, "prediction", "annual_rate"]
    assert (scored.Ref[0], scored.Density.tolist()) == ("007", new.Density.tolist())
    np.testing.assert_allclose(scored.prediction, scored.annual_rate * scored.Exposure)
    assert (
        "overwrite"
        in invoke(
            "predict", home / "whole", tmp_path / "new.csv", "--out", tmp_path / "new.csv"
        ).output
    )


def test_flags_reach_the_study(home, tmp_path):
    flags = "--target claimnb --exposure Exposure --model catboost --budget 3 --folds 1 --seed 0"
    flags += " --ignore Density,VehGas --monotone BonusMalus:+ --param depth=2"
    assert invoke("tune", home / "policies.csv", *flags.split(), "--out", tmp_path).exit_code == 0
    study = rt.load_result(tmp_path).study
    assert (study["roles"]["ignore"], study["roles"]["monotone"]) == (
        ["Density", "VehGas"],
        {"BonusMalus": 1},
    )
    assert study["params"] == {"depth": 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "Claims"], "no column 'Claims'"),
        (["--target", "Region"], "must be numeric"),
        ([], "needs `target`"),
    ],
)
def test_errors_are_one_plain_message(home, tmp_path, arguments, message):
    done = invoke("tune", home / "policies.csv", *arguments, "--out", tmp_path)
    assert (done.exit_code, done.output.count("\n")) == (1, 1)
    assert message in done.output


def test_the_demo_beats_its_rivals_and_ends_by_naming_its_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rsmtune-demo").mkdir()
    done = invoke("demo", "--rows", 30_000, "--budget", 2, "--workers", 1)
    assert "Simulated data" in done.output
    report = Path(done.stdout.split()[-1].rstrip("."))
    assert report == Path("rsmtune-demo-2/report.html")
    assert report.exists()
    test = rt.load_result(report.parent).test
    assert test["model"] < test["glm"] < test["baseline"] < test["null"]


@pytest.mark.filterwarnings("error")
def test_the_demos_old_tariff_prices_every_book_without_a_warning():
    for seed in range(6):
        assert demo_portfolio(200_000, seed).TariffInForce.gt(0).all()


def test_importing_and_predicting_load_no_heavy_library(home):
    code = f"""
import sys, rsmtune, rsmtune.cli
assert "pandas" not in sys.modules
rsmtune.tune, rsmtune.CANN, rsmtune.load
rsmtune.load_result(r"{home}/whole").predict(rsmtune.read_table(r"{home}/policies.csv"))
print(sorted({{"tensorflow", "catboost", "lightgbm", "ray", "rpy2", "optuna"}} & set(sys.modules)))
"""
    assert python("-c", code).strip() == "[]"


def test_next_years_book_needs_no_exposure_and_can_be_explained(home, policies, tmp_path):
    new = policies[:20].drop(columns=["ClaimNb", "Exposure"]).assign(DrivAge=120)
    new.to_excel(tmp_path / "new.xlsx", index=False)
    for command in ("predict", "explain"):
        done = invoke(
            command, home / "whole", tmp_path / "new.xlsx", "--out", tmp_path / f"{command}.csv"
        )
        assert "outside the training range: 20 in 'DrivAge'" in done.output
    prices, parts = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("predict", "explain"))
    assert prices.prediction.equals(prices.annual_rate)
    np.testing.assert_allclose(
        np.exp(parts.filter(like="contribution").sum(axis=1)), prices.prediction
    )


def test_evaluate_export_and_report(home, tmp_path):
    done = invoke("evaluate", home / "whole", home / "policies.csv", "--out", tmp_path)
    assert "No column has drifted" in done.output
    assert pd.read_csv(tmp_path / "overall.csv").ratio[0] == pytest.approx(1, abs=0.05)
    assert invoke("export", home / "whole", "--out", tmp_path / "t.xlsx").exit_code == 0
    sheets = pd.read_excel(tmp_path / "t.xlsx", sheet_name=None, engine="openpyxl")
    assert len(sheets) - 2 == rt.load_result(home / "whole").tariff.table.table.nunique() > 4
    page = (home / "whole/report.html").read_text()
    assert invoke("report", home / "whole").exit_code == 0
    assert (home / "whole/report.html").read_text() == page


def test_the_stored_study_file_repeats_the_study(home):
    folder = home / "whole"
    done = invoke("tune", home / "policies.csv", "--study", folder / "repeat.toml", "--out", folder)
    assert "already finished" in done.output
