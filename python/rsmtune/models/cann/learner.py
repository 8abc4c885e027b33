"""The CANN's settings."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

from rsmtune.errors import InputError
from rsmtune.models.libraries import import_library
from rsmtune.models.protocol import (
    Learner,
    Scorer,
    Settings,
    Task,
    Training,
    require_option,
    require_range,
)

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


class CANNLearner(Learner):
    """A network whose output is added to a GLM or a tariff on the link scale."""

    name = "cann"
    length = "epochs"
    builds_on_base = True
    library = "rsmtune.models.cann.trainer"
    fits_a_worker = 40  # XLA never frees a compiled program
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
        require_option(completed, "base", ("glm", "baseline"))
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

    def final_members(self, settings: Mapping[str, Any]) -> int:
        return int(self.complete(settings)["seeds"])

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,  # noqa: ARG002
    ) -> list[Scorer]:
        import_library("tensorflow")
        from rsmtune.models.cann.trainer import Trainer

        return list(Trainer(training, settings, seed).train(lengths))


class PopulationLearner(CANNLearner):
    """The CANN on a GPU: networks that see the same batches train as one population."""

    def team(self, settings: Mapping[str, Any]) -> str:
        completed = self.complete(settings)
        return repr([completed[n] for n in ("batch_size", "bins", "activation", "early_stopping")])

    def fit_many(
        self,
        training: Training,
        trials: Sequence[Mapping[str, Any]],
        seed: int,
        *,
        final: bool = False,  # noqa: ARG002
    ) -> list[Scorer]:
        import_library("tensorflow")
        from rsmtune.models.cann.population import train_population

        completed = [self.complete(trial) for trial in trials]
        teams: dict[str, dict[str, list[int]]] = {}
        for i, trial in enumerate(trials):
            teams.setdefault(self.team(trial), {}).setdefault(self.shared_fit(trial), []).append(i)
        scorers: dict[int, Scorer] = {}
        for fits in (list(team.values()) for team in teams.values()):
            members = [
                (completed[fit[0]], [int(completed[i]["epochs"]) for i in fit]) for fit in fits
            ]
            for fit, networks in zip(fits, train_population(training, members, seed), strict=True):
                scorers.update(zip(fit, networks, strict=True))
        return [scorers[i] for i in range(len(trials))]
