import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

import rsmtune as rt
from rsmtune.compute import devices
from rsmtune.compute.workers import OUT_OF_TIME, Threads, Workers
from rsmtune.models.cann.learner import CANNLearner, PopulationLearner
from rsmtune.models.registry import find_learner
from rsmtune.spec import Execution
from support import CLAIMS


def test_data_is_mapped_and_a_killed_workers_job_runs_again(tmp_path):
    def job(array):
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return array.filename, os.getpid()

    with closing(Workers(1, None, 60)) as workers:
        files, pids = zip(*dict(workers.run(np.ones(1000), [job] * 3)).values(), strict=True)
        assert Path(files[0]).exists()
        assert (len(set(files)), len(set(pids))) == (1, 1)
        workers.deadline = time.monotonic() + 0.3
        assert dict(workers.run(0, [lambda _: time.sleep(60)] * 2)) == dict.fromkeys(
            (0, 1), OUT_OF_TIME
        )
    assert not Path(files[0]).exists()
    assert not any(map(psutil.pid_exists, pids))


def test_each_gpu_gets_a_worker_and_a_population(policies, monkeypatch):
    monkeypatch.setattr(devices, "usable_gpus", lambda model: [])
    with pytest.raises(rt.SetupError, match="no CUDA GPU"):
        devices.place(CANNLearner(), {}, Execution(device="gpu"))
    monkeypatch.setattr(devices, "usable_gpus", lambda model: ["97", "98"])
    assert not devices.place(CANNLearner(), {}, Execution(device="cpu"))[2].gpus
    learner, _, workers = devices.place(CANNLearner(), {}, Execution())
    assert isinstance(learner, PopulationLearner)
    workers.library = None
    with closing(workers):
        seen = dict(workers.run(0, [lambda _: os.environ["CUDA_VISIBLE_DEVICES"]] * 2))
    assert seen == {0: "97", 1: "98"}

    # No machine has these GPUs, so the populations run on the CPU.
    grid = {"n1": [3, 5], "epochs": [2, 4], "optimizer": ["adam", "sgd"]}
    study = CLAIMS | {
        "grid": grid,
        "model": "cann",
        "folds": 2,
        "params": {"layers": 1, "seeds": 1},
    }
    together = rt.factorial_cv(policies, **study, workers=1).runs.loss
    monkeypatch.undo()
    np.testing.assert_allclose(
        together, rt.factorial_cv(policies, **study, workers=1).runs.loss, rtol=1e-5
    )


def test_folds_that_are_held_once_give_the_same_model(policies, monkeypatch):
    study = CLAIMS | {"space": {}, "params": {"epochs": 2, "seeds": 1}, "run_timeout": 600}
    apart = rt.tune(policies, **study)
    monkeypatch.setattr("rsmtune.evaluation.fitter._MANY_ROWS", 0)
    together = rt.tune(policies, **study)
    np.testing.assert_array_equal(together.predict(policies), apart.predict(policies))
    assert not isinstance(together.model.base.tables[0].effect, np.memmap)


def test_the_population_can_be_chosen_on_the_cpu():
    learner, _, workers = devices.place(CANNLearner(), {}, Execution(device="tensorflow"))
    assert isinstance(learner, PopulationLearner)
    assert not workers.gpus
    with pytest.raises(rt.InputError, match="Only the cann"):
        devices.place(find_learner("glm"), {}, Execution(device="tensorflow"))


@pytest.mark.parametrize(
    ("model", "limits", "size", "kind"),
    [
        ("cann", {}, {"cells": 1000}, Threads),
        ("glm", {}, {"cells": 1000, "is_one_run": True}, Threads),
        ("glm", {}, {"cells": 1000}, Workers),
        ("cann", {}, {"cells": 10**7}, Workers),
        ("cann", {"time_limit": 60}, {"cells": 1000}, Workers),
        ("cann", {"run_timeout": 60}, {"cells": 1000}, Workers),
    ],
)
def test_threads_serve_only_short_fits_without_a_limit(model, limits, size, kind):
    execution = Execution(device="cpu", **limits)
    assert type(devices.place(find_learner(model), {}, execution, **size)[2]) is kind


def test_a_two_node_ray_cluster(tmp_path):
    """In a network namespace of its own, so that Ray can reach nothing but loopback."""
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc"]
    if sys.platform != "linux" or subprocess.run([*isolated, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no network namespace can be made")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    done = subprocess.run(
        [*isolated, sys.executable, Path(__file__).with_name("on_two_nodes.py")],
        env=os.environ | quiet | {"HOME": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "All checks passed" in done.stdout, done.stdout[-2000:] + done.stderr[-4000:]
