"""Where fits run: local cores, GPUs or a cluster."""

import os
import shutil
import subprocess
import sys
from math import inf

from rsmtune.compute.cluster import RayWorkers
from rsmtune.compute.workers import Threads, Workers
from rsmtune.errors import InputError, SetupError
from rsmtune.models.protocol import Learner, Settings
from rsmtune.models.registry import MODELS
from rsmtune.spec import Execution

# Below this many cells of features, a fit takes less time than starting a process.
_SHORT_FIT_CELLS = 200_000


def usable_gpus(learner: Learner) -> list[str]:
    """The GPUs that a model's library can use, asked in a process that then lets go of them."""
    if learner.count_gpus is None or not shutil.which("nvidia-smi"):
        return []
    asked = subprocess.run([sys.executable, "-c", learner.count_gpus], capture_output=True)
    count = 0 if asked.returncode else int(asked.stdout.split()[-1])
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(i) for i in range(count)]


def place(
    learner: Learner,
    params: Settings,
    execution: Execution,
    *,
    cells: float = inf,
    is_one_run: bool = False,
) -> tuple[Learner, Settings, Workers]:
    """The learner and fixed settings for the device, and the workers that run on it.

    `cells` is the size of the table of features.
    """
    device, count, timeout = execution.device, execution.workers, execution.run_timeout
    if device not in ("auto", "cpu", "gpu", "tensorflow"):
        raise InputError(f"`device` must be auto, cpu, gpu or tensorflow, not {device!r}.")
    if device == "tensorflow":
        learner, params = learner.on_gpu(params)
        if learner.package != "tensorflow":
            raise InputError("Only the cann model runs on the `device` tensorflow.")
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
    elif cells < _SHORT_FIT_CELLS and _suits_threads(learner, execution, is_one_run=is_one_run):
        return learner, params, Threads(count, learner.library, timeout)
    return learner, params, Workers(count, learner.library, timeout, gpus=gpus)


def _suits_threads(learner: Learner, execution: Execution, *, is_one_run: bool) -> bool:
    # Only a process can be ended, so whoever sets a limit gets processes.
    if execution.run_timeout < Execution().run_timeout or execution.time_limit is not None:
        return False
    return learner.releases_gil or (is_one_run and learner.name in MODELS)
