"""Whole pipelines as one learner, whose settings name the model and each stage.

Beside the model's own, a setting may have `features`, the columns to use; `after`, the setting
whose score is this one's offset; and the `structure` ``"product"``, frequency times severity.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rsmtune.automl.balancing import BALANCERS, balance
from rsmtune.automl.stages import STAGES, subset
from rsmtune.data.columns import Floats
from rsmtune.data.portfolio import Portfolio
from rsmtune.doe.factors import Choice, Space
from rsmtune.errors import InputError
from rsmtune.models.cann.learner import CANNLearner
from rsmtune.models.catalogue import find_learner
from rsmtune.models.composites import Blend, Pipeline, Step
from rsmtune.models.families import Family, Response
from rsmtune.models.glm import fit_glm
from rsmtune.models.protocol import Learner, Scorer, Settings, Task, Training
from rsmtune.study.spaces import default_space, study_params

#: By name: the learner, its fixed settings, and the seeds that a final model averages.
MODELS: dict[str, tuple[str, Settings, int]] = {
    "lightgbm": ("lightgbm", {}, 3),
    "gam": ("glm", {}, 1),
    "glm": ("glm", {"knots": 1}, 1),
    "catboost": ("catboost", {}, 2),
    "cann": ("cann", {}, 4),
    "forest": ("forest", {}, 1),
}
_OWN = ("model", "features", "after", "structure", "balancing", *STAGES)


@dataclass(frozen=True)
class Candidate:
    """A model in the search. A user's estimator has no space, and runs as it is."""

    learner: Learner
    fixed: Settings
    space: Space | None
    seeds: int

    @property
    def default(self) -> Settings:
        """Its factors' defaults."""
        return self.space.default if self.space else {}


def candidates(
    models: Sequence[Any], rows: int, task: Task
) -> tuple[dict[str, Candidate], list[str]]:
    """The models that can take this task, and a note on each that cannot."""
    found, notes = {}, []
    for model in models:
        if not isinstance(model, str):
            name, candidate = (learner := find_learner(model)).name, Candidate(learner, {}, None, 1)
        elif (name := model.lower()) in MODELS:
            kind, params, seeds = MODELS[name]
            space = default_space(learner := find_learner(kind), rows, params, task)
            if "bins" in space:
                space["bins"] = replace(space["bins"], default=32)  # type: ignore[type-var]
            candidate = Candidate(
                learner, study_params(learner, rows, params, space), Space(space), seeds
            )
        else:
            raise InputError(f"`models` takes {', '.join(MODELS)} and estimators, not {model!r}.")
        if name in found:
            raise InputError(f"`models` lists {name} twice.")
        try:
            candidate.learner.check(candidate.fixed | candidate.default, task)
            found[name] = candidate
        except InputError as error:
            notes.append(f"Left out {name}. {error}")
    if not found:
        raise InputError(" ".join(["No model is left.", *notes]))
    return found, notes


def stage_factors(rows: Portfolio, family: Family) -> dict[str, Choice]:
    """The stages that could change something on these rows, each with its alternatives."""
    features = rows.features
    categorical = features.dtypes == "category"
    applies = {
        "selection": features.shape[1] > 1,
        "imputation": features.loc[:, ~categorical].isna().any(axis=None),
        "encoding": categorical.any(),
        "scaling": not categorical.all(),
    }
    factors = {name: Choice(["none", *STAGES[name][1]]) for name in STAGES if applies[name]}
    if np.mean(rows.target == 0) > 0.5:
        methods = [each for each in BALANCERS if each != "smote" or family.name == "binomial"]
        factors["balancing"] = Choice(["none", *methods])
    if rows.count is not None:
        factors["structure"] = Choice(["direct", "product"])
    return factors


def describe(settings: Settings) -> Settings:
    """A setting with its lists and earlier stages as text."""
    text = dict(settings)
    if "features" in settings:
        text["features"] = ", ".join(settings["features"])
    if "after" in settings:
        text["after"] = chain(settings["after"])
    return text


def chain(settings: Settings) -> str:
    """The models of a setting, the first stage first."""
    earlier = f"{chain(settings['after'])} then " if "after" in settings else ""
    return earlier + settings["model"]


class PipelineLearner(Learner):
    """Fits every stage inside the training rows that it is given."""

    name = "auto"
    library = "lightgbm"
    fits_a_worker = 4 * CANNLearner.fits_a_worker

    def __init__(self, models: Mapping[str, Candidate]) -> None:
        self.models = models

    def complete(self, settings: Mapping[str, Any]) -> Settings:
        return dict(settings)

    def cost(self, settings: Settings, length: float | None) -> float:  # noqa: ARG002
        """Only the order matters: slow models start first, so that workers finish together."""
        return {"catboost": 3.0, "cann": 2.0, "gam": 0.5, "glm": 0.5}.get(settings["model"], 1.0)

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,
    ) -> list[Scorer]:
        return [self._fit(training, settings, seed, final=final)] * len(lengths)

    def _fit(self, training: Training, settings: Settings, seed: int, *, final: bool) -> Scorer:
        if settings.get("structure") == "product":
            frequency, severity = _frequency_and_severity(training)
            counts = self._fit(frequency, settings | {"structure": "direct"}, seed, final=final)
            return Blend([counts, fit_glm(severity)], [1.0, 1.0])
        candidate, before = self.models[settings["model"]], None
        if "after" in settings or candidate.learner.builds_on_base:
            before, score = self._earlier(training, settings, seed, final=final)
            response = replace(training.response, offset=training.response.offset + score)
            training = replace(training, response=response)
        steps: list[Step] = []
        if "features" in settings:
            step, training = _only(training, settings["features"])
            steps.append(step)
        for name, (stage, _) in STAGES.items():
            if settings.get(name, "none") != "none":
                step, training = stage(training, settings[name], seed)
                steps.append(step)
        if settings.get("balancing", "none") != "none":
            training = balance(training, settings["balancing"], seed)
        own = candidate.fixed | {name: v for name, v in settings.items() if name not in _OWN}
        (scorer,) = candidate.learner.fit_many(training, [own], seed, final=final)
        scorer = Pipeline(steps, scorer) if steps else scorer
        return scorer if before is None else Blend([before, scorer], [1.0, 1.0])

    def _earlier(
        self, training: Training, settings: Settings, seed: int, *, final: bool
    ) -> tuple[Scorer, Floats]:
        """What a stage builds on: the one before it, or a CANN's GLM. A worker fits each once."""
        after, names = settings.get("after"), settings.get("features", training.schema.names)
        key = json.dumps([after, seed, final] if after else names)
        if key not in training.earlier:
            if after:
                scorer = self._fit(training, after, seed, final=final)
            else:
                step, rows = _only(training, names)
                scorer = Pipeline([step], fit_glm(rows))
            if len(training.earlier) > 3:
                training.earlier.clear()
            training.earlier[key] = scorer, scorer.score(training.x)
        return training.earlier[key]


def _only(training: Training, names: Sequence[str]) -> tuple[Step, Training]:
    return subset(training, [j for j, name in enumerate(training.schema.names) if name in names])


def _frequency_and_severity(training: Training) -> tuple[Training, Training]:
    """Claims a year, weighted by exposure; and the cost of a claim, weighted by their number."""
    assert training.frequency is not None
    response, paid = training.response, np.flatnonzero(training.response.y > 0)
    poisson, gamma = (Family.named(name, has_exposure=False) for name in ("poisson", "gamma"))
    rate = training.frequency * (response.y > 0)
    counts = response.weight[paid] * rate[paid]
    costs = Response(response.y[paid] / rate[paid], counts / counts.mean(), np.zeros(len(paid)))
    return (
        replace(training, family=poisson, response=replace(response, y=rate)),
        replace(training.take(paid), family=gamma, response=costs),
    )
