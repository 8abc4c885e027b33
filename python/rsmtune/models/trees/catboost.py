"""CatBoost."""

import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.doe.factors import Factor, Integer, Real
from rsmtune.errors import InputError, SetupError
from rsmtune.models.component import Component
from rsmtune.models.families import (
    Binomial,
    BinomialOverExposure,
    Family,
    Gaussian,
    Poisson,
    Tweedie,
)
from rsmtune.models.libraries import import_library, usable_threads
from rsmtune.models.linear.glm import GLM_REVISION, fit_glm
from rsmtune.models.protocol import AutoEntry, Learner, Settings, Task
from rsmtune.models.training import Training
from rsmtune.models.trees.boosting import BoostedTrees, Boosting, Problem, prediction_threads
from rsmtune.models.trees.gpu_check import refuse_wrong_gpu_fit

_LOSSES: dict[type[Family], str] = {
    Gaussian: "RMSE",
    Binomial: "CrossEntropy",
    BinomialOverExposure: "Poisson",
    Poisson: "Poisson",
    Tweedie: "Tweedie:variance_power={power}",
}
# The losses that may be named, by the family whose link and deviance go with them.
_FAMILY_OF_LOSS: dict[str, type[Family]] = {
    **dict.fromkeys(
        ("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "LogCosh", "Lq"), Gaussian
    ),
    "Logloss": Binomial,
    "CrossEntropy": Binomial,
    "Poisson": Poisson,
    "Tweedie": Tweedie,
}
# CatBoost's own learning rate wherever it does not derive one from the rows and the trees.
_PLAIN_RATE = 0.03
_TRIAL_FIT: Settings = {"iterations": 50, "learning_rate": 0.1, "leaf_estimation_iterations": 1}
_USUAL_BORDER_COUNT = 254
# Of more rows, CatBoost draws a sample to place the borders, so that they depend on the fit's seed.
_MOST_ROWS_FOR_BORDERS = 200_000
# The losses that this process's GPU has fitted about as well as the CPU.
_PROVEN_ON_GPU: set[str] = set()


def _family_of(loss: Any) -> tuple[type[Family], float | None]:
    """The family of a named loss, and a Tweedie loss's variance power."""
    name, _, options = str(loss).partition(":")
    if name not in _FAMILY_OF_LOSS:
        raise InputError(
            f"`loss_function` must be one of {', '.join(_FAMILY_OF_LOSS)}, with any options after "
            f"a colon, not {loss!r}."
        )
    power = re.fullmatch(r"variance_power=(\d\.\d+)", options)
    if name == "Tweedie" and not power:
        raise InputError("A Tweedie `loss_function` reads like 'Tweedie:variance_power=1.5'.")
    return _FAMILY_OF_LOSS[name], float(power[1]) if power else None


def _loss(training: Training, settings: Settings) -> str:
    family = training.family
    if "loss_function" in settings:
        return str(settings["loss_function"])
    if type(family) is Binomial and np.isin(training.response.y, (0, 1)).all():
        return "Logloss"
    return _LOSSES[type(family)].format(power=family.power)


def _derives_rate(training: Training, settings: Settings) -> bool:
    """Whether CatBoost would derive the learning rate, which then depends on the tree count."""
    decisive = {"learning_rate", "l2_leaf_reg", "leaf_estimation_iterations"}
    return _loss(training, settings) in ("RMSE", "Logloss") and not decisive & settings.keys()


def _pool(x: Floats, categorical: Sequence[int], **fields: Any) -> Any:
    from catboost import Pool

    if not categorical:
        return Pool(np.asfortranarray(x, dtype=np.float32), **fields)
    types = {j: np.int32 if j in categorical else np.float32 for j in range(x.shape[1])}
    return Pool(pd.DataFrame(x).astype(types), cat_features=list(categorical), **fields)


def _kept_pool(training: Training, settings: Settings, make_pool: Callable[[], Any]) -> Any:
    """The pool of all training rows, which is made once for all of a thread's fits on them."""
    if settings["task_type"] != "CPU" or len(training.x) > _MOST_ROWS_FOR_BORDERS:
        return make_pool()
    key = f"catboost pool of thread {threading.get_ident()}"
    border_count = settings.get("border_count", _USUAL_BORDER_COUNT)
    known_count, pool = training.derived.get(key, (None, None))
    if known_count != border_count:
        pool = make_pool()
        # With categories, placing the borders beforehand would change the trees.
        if not training.schema.categorical:
            pool.quantize(border_count=border_count)
        training.derived[key] = border_count, pool
    return pool


def _why_unusable(name: str, settings: Settings) -> str | None:
    """Why CatBoost has no use for a setting beside the others, if so."""
    growth = settings.get("grow_policy", "SymmetricTree")
    sampling = settings.get(
        "bootstrap_type", "MVS" if settings["task_type"] == "CPU" else "Bayesian"
    )
    if name == "min_data_in_leaf" and growth == "SymmetricTree":
        return "it needs the grow_policy Depthwise or Lossguide"
    if name == "max_leaves" and growth != "Lossguide":
        return "it needs the grow_policy Lossguide"
    if name == "bagging_temperature" and sampling != "Bayesian":
        return "it needs the bootstrap_type Bayesian"
    if name == "subsample" and sampling not in ("Bernoulli", "MVS"):
        return "it needs the bootstrap_type Bernoulli or MVS"
    return None


def _trained(settings: Settings, pool: Any, **arguments: Any) -> Any:
    """CatBoost's model of a pool. `arguments` go to its `fit`."""
    from catboost import CatBoost, CatBoostError

    # Where a factor switches a setting off, CatBoost would refuse the setting.
    params = {name: value for name, value in settings.items() if not _why_unusable(name, settings)}
    params |= {"thread_count": 1, "allow_writing_files": False, "logging_level": "Silent"}
    try:
        return CatBoost(params).fit(pool, **arguments)
    except CatBoostError as error:
        reason = re.sub(r"^\S+:\d+: ", "", str(error))
        raise InputError(f"CatBoost cannot make this fit: {reason}") from error


def _try_on_gpu(settings: Settings, family: Family) -> None:
    """Grow one tree on made-up rows, since only the device knows all that it refuses."""
    x = np.random.default_rng(0).random((200, 2))
    trial = {"loss_function": _LOSSES[type(family)].format(power=family.power)} | settings
    del trial["early_stopping"], trial["patience"]
    _trained(trial | {"iterations": 1, "gpu_ram_part": 0.2}, _pool(x, (), label=x[:, 0].round()))


@dataclass
class CatBoostTrees(BoostedTrees):
    """The first `length` trees of a CatBoost model."""

    kind: ClassVar[str] = "catboost"
    model: Any
    categorical: list[int]
    length: int

    def predict_link(self, x: Floats) -> Floats:
        threads = prediction_threads(x)
        pool = _pool(x, self.categorical, thread_count=threads)
        raw = self.model.predict(pool, "RawFormulaVal", 0, self.length, thread_count=threads)
        return np.asarray(raw)

    def contributions(self, x: Floats, typical: Floats, free: Sequence[int]) -> Floats | None:  # noqa: ARG002
        # CatBoost measures against its training rows, in which a held column does vary.
        if len(free) < x.shape[1]:
            return None
        model = self.model.copy()
        model.shrink(self.length)
        threads = usable_threads()
        pool = _pool(x, self.categorical, thread_count=threads)
        values = model.get_feature_importance(pool, "ShapValues", thread_count=threads)
        return np.asarray(values)[:, :-1]

    def save(self, stem: Path) -> None:
        from catboost import CatBoostError

        try:
            self.model.save_model(str(stem.with_suffix(".cbm")))
        except CatBoostError as error:
            raise OSError(str(error)) from error
        stored = {"categorical": self.categorical, "length": self.length}
        stem.with_suffix(".json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:  # noqa: ARG003
        model = import_library("catboost").CatBoost().load_model(str(stem.with_suffix(".cbm")))
        stored = json.loads(stem.with_suffix(".json").read_text())
        return cls(model, stored["categorical"], stored["length"])


class CatBoostLearner(Boosting):
    """CatBoost, at its own learning rate unless one is given."""

    name = "catboost"
    length_setting = "iterations"
    seed_setting = "random_seed"
    library = package = "catboost"
    study_wide = ("task_type",)
    # On a GPU it has other defaults and is not deterministic, so it goes there only if asked.
    count_gpus = "from catboost.utils import get_gpu_device_count as n; print(n())"
    defaults: ClassVar[Mapping[str, Any]] = {
        "iterations": 2000,
        "depth": 6,
        "max_ctr_complexity": 1,
        "one_hot_max_size": 32,
        "task_type": "CPU",
        "early_stopping": False,
        "patience": 50,
    }
    aliases: ClassVar[Mapping[str, str]] = {
        "n_estimators": "iterations",
        "trees": "iterations",
        "eta": "learning_rate",
        "max_depth": "depth",
        "reg_lambda": "l2_leaf_reg",
        "colsample_bylevel": "rsm",
        "max_bin": "border_count",
        "min_child_samples": "min_data_in_leaf",
    }
    ranges: ClassVar[Mapping[str, tuple[float, float, bool]]] = {
        "iterations": (1, 100_000, True),
        "learning_rate": (1e-6, 1, False),
        "depth": (1, 16, True),
        "l2_leaf_reg": (0, np.inf, False),
        "random_strength": (0, np.inf, False),
        "rsm": (1e-3, 1, False),
        "subsample": (1e-3, 1, False),
        "bagging_temperature": (0, np.inf, False),
        "border_count": (1, 65_535, True),
        "min_data_in_leaf": (1, np.inf, True),
        "max_leaves": (2, 65_536, True),
        "leaf_estimation_iterations": (1, 100, True),
        "max_ctr_complexity": (1, 15, True),
        "one_hot_max_size": (0, 255, True),
        "random_seed": (0, 2**31, True),
    }
    options: ClassVar[Mapping[str, Sequence[Any]]] = {
        "task_type": ("CPU", "GPU"),
        "grow_policy": ("SymmetricTree", "Depthwise", "Lossguide"),
        "bootstrap_type": ("Bayesian", "Bernoulli", "MVS", "No"),
        "boosting_type": ("Plain", "Ordered"),
    }

    def default_factors(self, rows: int, params: Settings) -> dict[str, Factor]:  # noqa: ARG002
        factors: dict[str, Factor] = {
            "learning_rate": Real(0.02, 0.3, log=True, default=0.08),
            "depth": Integer(2, 8, default=6, bounds=(1, 10)),
            "l2_leaf_reg": Real(0.5, 200, log=True, default=3, bounds=(0.1, 5000)),
            "random_strength": Real(0.1, 10, log=True, default=1),
        }
        return factors if self.asks_for_gpu(params) else factors | {"rsm": Real(0.4, 1, default=1)}

    def revision(self, family: Family) -> int:
        if isinstance(family, BinomialOverExposure):
            return GLM_REVISION
        return 2 if isinstance(family, Gaussian | Binomial) else 1

    def known(self) -> list[str]:
        return sorted([*super().known(), "loss_function"])

    def implied_family(self, settings: Mapping[str, Any]) -> tuple[str, float | None] | None:
        if "loss_function" not in settings:
            return None
        family, power = _family_of(settings["loss_function"])
        return family.name, power

    def auto_entries(self) -> list[AutoEntry]:
        return [AutoEntry(self.name, seeds=2, slowness=3.0)]

    def asks_for_gpu(self, settings: Mapping[str, Any]) -> bool:
        return settings.get("task_type") == "GPU"

    def on_gpu(self, params: Settings) -> tuple[Learner, Settings]:
        return self, params | {"task_type": "GPU"}

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        super().check(settings, task)
        if type(task.family) not in _LOSSES:
            raise InputError(
                f"CatBoost has no {task.family.name.replace('_', ' ').capitalize()} loss, so it "
                f"cannot fit the {task.family.name} family. Use lightgbm, cann or glm."
            )
        completed = self.complete(settings)
        if loss := completed.get("loss_function"):
            family, power = _family_of(loss)
            if type(task.family) is not family or power not in (None, task.family.power):
                raise InputError(
                    f"The `loss_function` {loss} does not fit the {task.family} family of this "
                    "study. Leave it out: the family then chooses the loss, and handles exposure."
                )
        growth = completed.get("grow_policy", "SymmetricTree")
        if growth != "SymmetricTree" and task.monotone:
            raise InputError(f"CatBoost cannot honour `monotone` with the grow_policy {growth}.")
        if growth != "SymmetricTree" and completed.get("boosting_type") == "Ordered":
            raise InputError(
                f"CatBoost has no Ordered `boosting_type` with the grow_policy {growth}."
            )
        if completed["task_type"] == "GPU":
            if task.monotone:
                raise InputError("CatBoost cannot honour `monotone` on a GPU.")
            if completed.get("rsm", 1) < 1:
                raise InputError("CatBoost cannot take an `rsm` below 1 on a GPU.")
            if not import_library("catboost.utils").get_gpu_device_count():
                raise SetupError("`task_type` is GPU, but CatBoost finds no CUDA GPU here.")
            _try_on_gpu(completed, task.family)

    def why_ignored(self, name: str, settings: Settings, task: Task) -> str | None:
        if reason := _why_unusable(name, settings):
            return reason
        if name in ("one_hot_max_size", "max_ctr_complexity") and not task.has_categories:
            return "no feature is categorical"
        return super().why_ignored(name, settings, task)

    def cost(self, settings: Settings, length: float | None) -> float:
        return float((length or settings["iterations"]) * settings["depth"])

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,
    ) -> list[Component]:
        fit = partial(super().fit, training, seed=seed, final=final)
        if _derives_rate(training, settings) and not settings["early_stopping"]:
            # A shorter fit has a higher rate, and so is no part of a longer one.
            trees = [fit(settings, [length])[0] for length in lengths]
        else:
            pinned: Settings = {"learning_rate": _PLAIN_RATE}
            if not training.family.link.is_additive:
                pinned["leaf_estimation_iterations"] = 1
            trees = fit(pinned | settings, lengths)
        if "learning_rate" not in settings:
            for each in trees:
                assert isinstance(each, CatBoostTrees)
                rate = round(each.model.get_all_params()["learning_rate"], 6)
                each.chosen = {"learning_rate": rate}
                each.notes = [
                    f"No `learning_rate` was given. CatBoost's final fit used {rate:.3g}."
                ]
        return trees

    def problem(self, training: Training) -> Problem:
        """As for any booster, but with occurrences over an exposure made a Poisson problem.

        CatBoost has no complementary log-log loss. Its score, ``m / (e^m - 1)`` for an
        occurrence at hazard ``m``, is the Poisson score ``1 - c m`` with the exposure cut to a
        share ``c``. That is about a half and changes slowly, so it is taken at the GLM's ``m``.
        """
        problem = Problem.of(training)
        if not isinstance(training.family, BinomialOverExposure) or problem.start is None:
            return problem
        hazard = np.exp(training.response.offset + fit_glm(training).predict_link(training.x))
        share = (1 / hazard - 1 / np.expm1(hazard)).clip(0.01, 0.5)
        return replace(problem, start=problem.start + np.log1p(problem.label * (share - 1)))

    def boost(
        self,
        training: Training,
        params: Settings,
        fitting: Problem,
        stopping: Problem | None,
        patience: int,
    ) -> tuple[Any, list[float]]:
        def pool(rows: Problem) -> Any:
            fields = {"label": rows.label, "baseline": rows.start, "thread_count": 1}
            if (rows.weight != 1).any():
                fields["weight"] = rows.weight
            return _pool(rows.x, training.schema.categorical, **fields)

        def trial_fit(device: str, rows: Problem) -> Floats:
            model = _trained(_TRIAL_FIT | {"loss_function": loss, "task_type": device}, pool(rows))
            return self.first_trees(training, model, model.tree_count_).predict_link(rows.x)

        import_library("catboost")
        loss = _loss(training, params)
        is_in_doubt = self.asks_for_gpu(params) and loss.startswith(("Poisson", "Tweedie"))
        if is_in_doubt and loss not in _PROVEN_ON_GPU:
            family = Poisson() if loss == "Poisson" else training.family
            refuse_wrong_gpu_fit(family, fitting, trial_fit)
            _PROVEN_ON_GPU.add(loss)
        params = params | {"loss_function": loss}
        if training.monotone:
            # By default constraints turn on a shrinkage that rescales the earlier trees.
            params.update(monotone_constraints=training.signs, model_shrink_rate=0)
        if stopping is None:
            rows = _kept_pool(training, params, partial(pool, fitting))
            return _trained(params, rows, metric_period=params["iterations"]), []
        watching = {"early_stopping_rounds": patience, "use_best_model": False}
        model = _trained(params, pool(fitting), eval_set=pool(stopping), **watching)
        return model, next(iter(model.get_evals_result()["validation"].values()))

    def first_trees(self, training: Training, model: Any, count: int) -> Component:
        return CatBoostTrees(model, training.schema.categorical, count)
