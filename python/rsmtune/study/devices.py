"""Where fits run: local cores, GPUs or a cluster."""

import os
import shutil
import subprocess
import sys

from rsmtune.errors import InputError, SetupError
from rsmtune.models.cann.learner import PopulationLearner
from rsmtune.models.protocol import Learner, Settings
from rsmtune.study.cluster import RayWorkers
from rsmtune.study.workers import Workers

_COUNT_GPUS = {
    "cann": "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))",
    "catboost": "from catboost.utils import get_gpu_device_count as n; print(n())",
}


def usable_gpus(model: str) -> list[str]:
    """The GPUs that a model's library can use, asked in a process that then lets go of them."""
    if model not in _COUNT_GPUS or not shutil.which("nvidia-smi"):
        return []
    asked = subprocess.run([sys.executable, "-c", _COUNT_GPUS[model]], capture_output=True)
    count = 0 if asked.returncode else int(asked.stdout.split()[-1])
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(i) for i in range(count)]


def place(
    learner: Learner,
    params: Settings,
    *,
    device: str = "auto",
    workers: int | None,
    ray: str | None = None,
    run_timeout: float,
) -> tuple[Learner, Settings, Workers]:
    """The learner and fixed settings for the device, and the workers that run on it.

    On a GPU CatBoost has other defaults and is not deterministic, so it goes there only if asked.
    """
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f"`device` must be auto, cpu or gpu, not {device!r}.")
    asked = device == "gpu" or params.get("task_type") == "GPU"
    if asked and (device == "cpu" or ray is not None or learner.name not in _COUNT_GPUS):
        raise InputError("Only cann and catboost run on a GPU, and not with `ray` or device cpu.")
    if ray is not None:
        return learner, params, RayWorkers(ray, workers, run_timeout)
    gpus = usable_gpus(learner.name) if asked or (device, learner.name) == ("auto", "cann") else []
    if asked and not gpus:
        raise SetupError(
            f"A GPU is asked for, but the {learner.name} model finds no CUDA GPU here."
        )
    if gpus and learner.name == "cann":
        learner = PopulationLearner()
    elif gpus:
        params = params | {"task_type": "GPU"}
    lifetime = learner.fits_a_worker
    return (
        learner,
        params,
        Workers(workers, learner.library, run_timeout, lifetime=lifetime, gpus=gpus),
    )
