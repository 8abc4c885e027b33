"""Under a time limit, a study chooses only what it has time to fit.

No test waits: runs report made-up seconds, against a limit that the real ones never reach.
"""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.automl.auto import Auto
from rsmtune.automl.pipeline import Pipeline
from rsmtune.evaluation import evaluator
from rsmtune.evaluation.clock import Clock
from rsmtune.spec import AUTO

pytestmark = pytest.mark.usefixtures("in_this_process")
LIMIT = 600
STUDY = {"target": "y", "folds": 2, "workers": 1, "progress": False}
BLEND = STUDY | {"models": ["gam", "lightgbm"], "budget": 2}


def table_with(crossed):
    """Two lines, which suit a GLM, and an interaction of this size, which suits trees."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (1500, 4))).add_prefix("x")
    truth = table.x0 + table.x1 + crossed * np.sign(table.x2 * table.x3)
    return table.assign(y=truth + rng.normal(0, 0.3, len(table)))


@pytest.fixture
def report_seconds(monkeypatch):
    """Make each fold's fit report the seconds that a function gives for its settings."""
    fit_on_fold = evaluator.fit_on_fold

    def use(seconds_of):
        def fit(*folds, settings, **others):
            fits = zip(fit_on_fold(*folds, settings=settings, **others), settings, strict=True)
            return [replace(fit, seconds=seconds_of(each)) for fit, each in fits]

        monkeypatch.setattr(evaluator, "fit_on_fold", fit)

    return use


def test_a_slow_leader_does_not_displace_a_setting_that_can_be_fitted(report_seconds, tmp_path):
    report_seconds(lambda settings: LIMIT if settings["num_leaves"] == 8 else 0.1)
    space = {"num_leaves": rt.Choice([2, 4, 8], default=2)}
    study = STUDY | {"model": "lightgbm", "space": space, "budget": 8, "out": tmp_path}
    study["params"] = {"num_iterations": 40, "early_stopping": False}
    hurried = rt.tune(table_with(1), **study, time_limit=LIMIT)
    assert (hurried.best, hurried.fallback) == ({"num_leaves": 4}, None)
    assert "its final fit would not end within the time limit" in str(hurried)
    assert hurried.test["model"] < hurried.test["default"]
    assert rt.tune(table_with(1), **study, time_limit=4 * LIMIT).best == {"num_leaves": 8}


@pytest.mark.parametrize(("seconds", "members"), [(0.1, {"gam", "lightgbm"}), (LIMIT, {"gam"})])
def test_an_ensemble_takes_no_member_that_it_has_no_time_for(report_seconds, seconds, members):
    report_seconds(lambda settings: seconds if settings["model"] == "lightgbm" else 0.1)
    result = rt.auto(table_with(0.12), **BLEND, time_limit=LIMIT, objective="rmse")
    assert list(result.runs.status) == ["ok", "ok"]
    assert (set(result.ensemble.model), result.fallback) == (members, None)
    assert (result.cut_short_at is None) == (len(members) == 2)


def test_the_defaults_run_goes_before_slower_ones(report_seconds):
    fitted = []
    report_seconds(lambda settings: fitted.append(settings["num_leaves"]) or 0.1)
    space = {"num_leaves": rt.Choice([2, 4, 8], default=2)}
    rt.tune(table_with(1), **STUDY, model="lightgbm", space=space, budget=12, time_limit=LIMIT)
    assert fitted[:3] == [2, 2, 8]


def test_the_default_needs_no_time_since_it_is_fitted_first(report_seconds):
    report_seconds(lambda _: LIMIT)
    result = rt.auto(table_with(0), **BLEND | {"budget": 1}, time_limit=LIMIT)
    assert (list(result.runs.status), result.fallback) == (["ok"], None)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [({}, "ok"), ({"monotone": {"x0": "+"}}, "ok"), ({"refit": True}, "timeout")],
)
def test_a_leader_needs_time_for_a_refit_but_not_for_a_comparison(
    report_seconds, arguments, status
):
    # Two folds' fits to half of the rows, made twice over, take two thirds of the limit.
    report_seconds(lambda settings: LIMIT / 6 if settings["model"] == "lightgbm" else 0.1)
    result = rt.auto(table_with(1), **BLEND, time_limit=LIMIT, **arguments)
    assert (list(result.runs.status), result.fallback) == (["ok", status], None)
    assert result.refitted == ("refit" in arguments)


@pytest.mark.parametrize(
    ("steps", "work"),
    [({}, 2), ({"choices": {"scaling": "robust"}}, 3), ({"features": ("x0", "x1")}, 3)],
)
def test_trees_behind_a_step_are_given_time_to_predict_their_rows(steps, work):
    search = Auto(table_with(1), *AUTO.parse(BLEND))
    search.fitter.workers.close()
    pipeline = Pipeline("lightgbm", search.models["lightgbm"].default, **steps)
    assert search.fitter.learner.final_work(pipeline.to_settings()) == work


def test_a_round_that_overruns_its_share_loses_only_further_seeds(monkeypatch):
    monkeypatch.setattr(Clock, "next_round_end", lambda _: time.monotonic())
    result = rt.auto(table_with(1), **BLEND, time_limit=LIMIT, refit=True)
    assert (result.fallback, result.refitted) == (None, True)
    assert "The final model lacks 2 of its" in str(result)
    assert result.test["model"] < result.test["default"] / 2


@pytest.mark.parametrize(
    ("rounds", "first_seeds", "all_seeds", "kept"),
    [(1, 2, 6, 10), (2, 2, 6, 19), (1, 2, 90, 30), (1, 40, 90, 60), (2, 20, 90, 60)],
)
def test_only_the_time_for_further_seeds_is_bounded(rounds, first_seeds, all_seeds, kept):
    clock = Clock(0, 100, rounds)
    assert clock.fits_end - clock.search_end(first_seeds, all_seeds) == pytest.approx(kept)


@pytest.mark.parametrize(
    ("limit", "default_seconds", "is_long"),
    [(119, 1, False), (120, 1, True), (120, 10, False), (300, 10, True), (None, 1, False)],
)
def test_a_limit_is_long_only_beside_the_defaults_fit(limit, default_seconds, is_long):
    clock = Clock(0, limit, 1)
    clock.default_seconds = default_seconds
    assert clock.is_long == is_long
