"""Where fits run: local cores, GPUs or a cluster."""

import os
import shutil
import subprocess
import sys

from rsmtune.compute.cluster import RayWorkers
from rsmtune.compute.workers import Threads, Workers
from rsmtune.errors import InputError, SetupError
from rsmtune.models.protocol import Learner, Settings
from rsmtune.models.registry import MODELS
from rsmtune.spec import Execution


def usable_gpus(learner: Learner) -> list[str]:
    """The GPUs that a model's library can use, asked in a process that then lets go of them."""
    if learner.count_gpus is None or not shutil.which("nvidia-smi"):
        return []
    asked = subprocess.run([sys.executable, "-c", learner.count_gpus], capture_output=True)
    count = 0 if asked.returncode else int(asked.stdout.split()[-1])
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(i) for i in range(count)]


def place(
    learner: Learner, params: Settings, execution: Execution, *, fits_are_short: bool = False
) -> tuple[Learner, Settings, Workers]:
    """The learner and fixed settings for the device, and the workers that run on it."""
    device, count, timeout = execution.device, execution.workers, execution.run_timeout
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f"`device` must be auto, cpu or gpu, not {device!r}.")
    needs_gpu = device == "gpu" or learner.asks_for_gpu(params)
    if needs_gpu and (device == "cpu" or execution.ray is not None or not learner.count_gpus):
        able = " and ".join(sorted(name for name, model in MODELS.items() if model.count_gpus))
        raise InputError(f"Only {able} run on a GPU, and not with `ray` or device cpu.")
    if execution.ray is not None:
        return learner, params, RayWorkers(execution.ray, count, timeout)
    gpus = usable_gpus(learner) if needs_gpu or (device == "auto" and learner.prefers_gpu) else []
    if needs_gpu and not gpus:
        raise SetupError(
            f"A GPU is asked for, but the {learner.name} model finds no CUDA GPU here."
        )
    if gpus:
        learner, params = learner.on_gpu(params)
    elif fits_are_short and learner.releases_gil and timeout >= Execution().run_timeout:
        # Only a process can be ended, so whoever shortens `run_timeout` gets processes.
        return learner, params, Threads(count, learner.library, timeout)
    return (
        learner,
        params,
        Workers(count, learner.library, timeout, lifetime=learner.fits_a_worker, gpus=gpus),
    )
