"""The CANN's settings."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

from rsmtune.doe.factors import Factor, Integer, Real
from rsmtune.errors import InputError
from rsmtune.models.component import Component
from rsmtune.models.families import Family
from rsmtune.models.libraries import import_library
from rsmtune.models.linear.glm import GLM_REVISION
from rsmtune.models.protocol import (
    AutoEntry,
    Base,
    Learner,
    Settings,
    Task,
    require_option,
    require_range,
)
from rsmtune.models.training import Training

#: Rates at which each optimizer learns, in the order in which the RSM paper numbers them.
#: Keras's own defaults (0.001, and 0.01 for SGD) leave Adagrad and Adadelta all but still.
LEARNING_RATES = {
    "adagrad": 0.3,
    "adadelta": 1.0,
    "sgd": 0.3,
    "rmsprop": 0.003,
    "adam": 0.003,
    "adamax": 0.005,
    "nadam": 0.003,
}
_WIDTHS = ("n1", "n2", "n3")
_BASES: tuple[Base, ...] = ("glm", "tariff", "baseline")


def _usual_batch_size(rows: int) -> int:
    """About 150 steps an epoch, so that rates and patience mean the same on any table."""
    return min(max(rows // 150, 64), 20_000)


class CANNLearner(Learner):
    """A network whose output is added to a GLM, a tariff or the baseline on the link scale."""

    name = "cann"
    length_setting = "epochs"
    study_wide = ("base", "seeds")
    count_gpus = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
    prefers_gpu = True
    honours_ordered_levels = True
    library = "rsmtune.models.cann.trainer"
    package: ClassVar[str | None] = "numba"
    releases_gil = True
    defaults: ClassVar[Mapping[str, Any]] = {
        "n1": 20,
        "n2": 15,
        "n3": 10,
        "n_rest": 15,
        "layers": 3,
        "hidden": None,
        "activation": "tanh",
        "embedding": 2,
        "bins": 0,
        "optimizer": "nadam",
        "learning_rate": None,
        "weight_decay": 0.0,
        "averaging": 0.0,
        "batch_size": 10_000,
        "epochs": 200,
        "early_stopping": False,
        "patience": 8,
        "seeds": 1,
        "base": "glm",
    }

    def default_factors(self, rows: int, params: Settings) -> dict[str, Factor]:
        batch = _usual_batch_size(rows)
        factors: dict[str, Factor] = {
            "learning_rate": Real(5e-4, 0.03, log=True, default=0.003, bounds=(5e-4, 0.1)),
            "batch_size": Integer(batch // 2, batch * 6, log=True, default=batch),
            "weight_decay": Real(1e-3, 1.0, log=True, default=0.01, bounds=(1e-5, 3.0)),
            "bins": Integer(1, 128, log=True, default=1, bounds=(1, 512)),
            "embedding": Integer(1, 4, default=2),
        }
        if "hidden" not in params:
            factors["n1"] = Integer(8, 64, log=True, default=20, bounds=(4, 128))
            factors["layers"] = Integer(1, 3, default=3)
        return factors

    def study_settings(self, rows: int) -> Settings:
        return {"batch_size": _usual_batch_size(rows), "averaging": 2.0, "seeds": 8}

    def revision(self, family: Family) -> int:  # noqa: ARG002
        return GLM_REVISION

    def auto_entries(self) -> list[AutoEntry]:
        return [AutoEntry(self.name, defaults={"bins": 32}, seeds=4, slowness=0.6)]

    def base(self, settings: Mapping[str, Any]) -> Base:
        return next((base for base in _BASES if base == settings.get("base")), "glm")

    def on_gpu(self, params: Settings) -> tuple[Learner, Settings]:
        return PopulationLearner(), params

    def complete(self, settings: Mapping[str, Any]) -> Settings:
        """As for any learner; and widths become `hidden`, so that equal networks look equal."""
        completed = super().complete(settings)
        for name in (*_WIDTHS, "n_rest"):
            require_range(completed, name, 1, 4096, whole=True)
        require_range(completed, "layers", 1, 32, whole=True)
        require_option(completed, "optimizer", list(LEARNING_RATES))
        layers, rest = int(completed.pop("layers")), completed.pop("n_rest")
        widths = [completed.pop(name) for name in _WIDTHS] + [rest] * layers
        hidden = widths[:layers] if completed["hidden"] is None else completed["hidden"]
        hidden = list(hidden) if isinstance(hidden, Sequence) else [hidden]
        for width in hidden or [None]:
            require_range({"hidden": width}, "hidden", 1, 4096, whole=True)
        completed["hidden"] = [int(width) for width in hidden]
        if completed["learning_rate"] is None:
            completed["learning_rate"] = LEARNING_RATES[completed["optimizer"]]
        elif completed["learning_rate"] == "keras":
            completed["learning_rate"] = 0.01 if completed["optimizer"] == "sgd" else 0.001
        return completed

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        super().check(settings, task)
        completed = self.complete(settings)
        for name in ("batch_size", "patience", "seeds", "embedding"):
            require_range(completed, name, 1, whole=True)
        for name in ("learning_rate", "weight_decay", "averaging"):
            require_range(completed, name, 0)
        require_range(completed, "epochs", 0, whole=True)
        require_range(completed, "bins", 0, 1024, whole=True)
        require_option(completed, "activation", ("tanh", "relu"))
        require_option(completed, "early_stopping", (True, False))
        require_option(completed, "base", _BASES)
        if completed["base"] == "glm" and task.monotone and task.glm != "auto":
            raise InputError("The cann model honours `monotone` only on the GLM 'auto'.")
        shape = [name for name in (*_WIDTHS, "n_rest", "layers") if name in settings]
        if shape and settings.get("hidden") is not None:
            raise InputError(f"`hidden` fixes every layer, so `{shape[0]}` would do nothing.")

    def why_ignored(self, name: str, settings: Settings, task: Task) -> str | None:
        depth = {"n2": 2, "n3": 3, "n_rest": 4}.get(name, 0)
        if len(settings["hidden"]) < depth:
            return f"the network has fewer than {depth} layers"
        if name == "patience" and not settings["early_stopping"]:
            return "early stopping is off"
        if name == "embedding" and not (task.has_categories or settings["bins"] > 1):
            return "no column is embedded"
        return None

    def shared_fit(self, settings: Mapping[str, Any]) -> str:
        return super().shared_fit({**settings, "seeds": 1})

    def cost(self, settings: Settings, length: float | None) -> float:
        # Sixteen inputs stand in for the table's; only the order of the costs matters.
        weights = sum(m * n for m, n in pairwise([16, *settings["hidden"], 1]))
        return float(weights * (settings["epochs"] if length is None else length + 1))

    def final_seeds(self, settings: Mapping[str, Any]) -> int:
        return int(self.complete(settings)["seeds"])

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,
    ) -> list[Component]:
        import_library("numba")
        from rsmtune.models.cann.trainer import Trainer

        networks = Trainer(training, settings, seed).train(lengths)
        if final:
            # Each final fit has a seed of its own, and so another order of the rows.
            training.derived.pop("shuffled", None)
        return list(networks)


class PopulationLearner(CANNLearner):
    """The CANN on a GPU: networks that see the same batches train as one population."""

    library = "rsmtune.models.cann.population"
    package = "tensorflow"
    releases_gil = False

    def population_key(self, settings: Mapping[str, Any]) -> str:
        completed = self.complete(settings)
        return repr([completed[n] for n in ("batch_size", "bins", "activation", "early_stopping")])

    def fit_many(
        self,
        training: Training,
        trials: Sequence[Mapping[str, Any]],
        seed: int,
        *,
        final: bool = False,  # noqa: ARG002
    ) -> list[Component]:
        import_library("tensorflow")
        from rsmtune.models.cann.population import train_population

        completed = [self.complete(trial) for trial in trials]
        # By population, and then by shared fit, the places of the trials.
        populations: dict[str, dict[str, list[int]]] = {}
        for place, trial in enumerate(trials):
            population = populations.setdefault(self.population_key(trial), {})
            population.setdefault(self.shared_fit(trial), []).append(place)
        components: dict[int, Component] = {}
        for population in populations.values():
            fits = list(population.values())
            requests = [
                (completed[fit[0]], [int(completed[i]["epochs"]) for i in fit]) for fit in fits
            ]
            for fit, networks in zip(fits, train_population(training, requests, seed), strict=True):
                components.update(zip(fit, networks, strict=True))
        return [components[i] for i in range(len(trials))]
