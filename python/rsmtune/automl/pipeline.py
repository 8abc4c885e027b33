"""Whole pipelines as one learner."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rsmtune.automl.balancing import balance
from rsmtune.automl.candidates import Candidate
from rsmtune.automl.preprocessing import PREPROCESSORS, subset
from rsmtune.data.columns import Floats
from rsmtune.models.component import Component
from rsmtune.models.composites import Blend, Preprocessed, Step
from rsmtune.models.families import Family, Gamma, Poisson, Response
from rsmtune.models.linear.glm import GLM_REVISION, fit_glm
from rsmtune.models.protocol import Learner, Settings
from rsmtune.models.training import Training

# In order: those of `PREPROCESSORS`, the resampling, and frequency times severity.
_CHOICES = (*PREPROCESSORS, "balancing", "structure")

# A model behind other steps must predict the learning rows after its final fit. For LightGBM that
# adds about half to the time.
_WORK_BEHIND_STEPS = 1.5


@dataclass(frozen=True)
class Pipeline:
    """A model with its settings, and all that is done before it.

    Attributes
    ----------
    choices
        The preprocessing methods, `balancing` and `structure` that are not at their default.
    features
        The columns to use, if not all.
    after
        The pipeline whose link values are this one's offset.
    """

    model: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    choices: Mapping[str, str] = field(default_factory=dict)
    features: tuple[str, ...] | None = None
    after: "Pipeline | None" = None

    @classmethod
    def from_settings(cls, flat: Mapping[str, Any]) -> Self:
        """The inverse of `to_settings`."""
        structural = ("model", "features", "after", *_CHOICES)
        return cls(
            flat["model"],
            {name: value for name, value in flat.items() if name not in structural},
            {name: value for name, value in flat.items() if name in _CHOICES},
            tuple(flat["features"]) if "features" in flat else None,
            cls.from_settings(flat["after"]) if "after" in flat else None,
        )

    def to_settings(self) -> Settings:
        """The pipeline as the settings of a trial, which the journal holds."""
        flat: Settings = {"model": self.model}
        if self.features is not None:
            flat["features"] = list(self.features)
        if self.after:
            flat["after"] = self.after.to_settings()
        return {**flat, **self.settings, **self.choices}

    @property
    def chain(self) -> str:
        """The pipeline's models, the first one first."""
        return f"{self.after.chain} then {self.model}" if self.after else self.model

    def described(self) -> Settings:
        """The settings, with the features and the earlier models as text."""
        text = self.to_settings()
        if self.features is not None:
            text["features"] = ", ".join(self.features)
        if self.after:
            text["after"] = self.after.chain
        return text


class PipelineLearner(Learner):
    """Fits every step of a pipeline inside the training rows that it is given."""

    name = "auto"
    always_blends = True

    def __init__(self, models: Mapping[str, Candidate]) -> None:
        self.models = models
        learners = [candidate.learner for candidate in models.values()]
        self.library = learners[0].library

    def complete(self, settings: Mapping[str, Any]) -> Settings:
        return dict(settings)

    def slowness(self, settings: Mapping[str, Any]) -> float:
        return self.models[settings["model"]].entry.slowness

    def final_seeds(self, settings: Mapping[str, Any]) -> int:
        return self.models[settings["model"]].entry.seeds

    def final_work(self, settings: Mapping[str, Any]) -> float:
        pipeline = Pipeline.from_settings(settings)
        candidate = self.models[pipeline.model]
        work = candidate.learner.final_work({**candidate.fixed, **pipeline.settings})
        if pipeline.choices or pipeline.features or pipeline.after:
            work *= _WORK_BEHIND_STEPS
        return max(work, self.final_work(pipeline.after.to_settings())) if pipeline.after else work

    def revision(self, family: Family) -> int:
        # Any model may be joined to a GLM of severity. A sum rises whenever one of its terms does.
        own = [candidate.learner.revision(family) - 1 for candidate in self.models.values()]
        return (GLM_REVISION if family.is_compound else 1) + sum(own)

    def check_storable(self) -> None:
        for candidate in self.models.values():
            candidate.learner.check_storable()

    def own_types(self) -> list[str]:
        return [name for each in self.models.values() for name in each.learner.own_types()]

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,
    ) -> list[Component]:
        return [self._fit(training, Pipeline.from_settings(settings), seed, final=final)] * len(
            lengths
        )

    def _fit(self, training: Training, pipeline: Pipeline, seed: int, *, final: bool) -> Component:
        choices = pipeline.choices
        if choices.get("structure") == "product":
            frequency, severity = _frequency_and_severity(training)
            direct = replace(pipeline, choices={**choices, "structure": "direct"})
            counts = self._fit(frequency, direct, seed, final=final)
            return Blend([counts, fit_glm(severity)], [1.0, 1.0])
        candidate, before = self.models[pipeline.model], None
        if pipeline.after or candidate.learner.base(candidate.fixed):
            before, link_values = self._earlier(training, pipeline, seed, final=final)
            response = replace(training.response, offset=training.response.offset + link_values)
            training = replace(training, response=response)
        steps: list[Step] = []
        if pipeline.features is not None:
            step, training = _only(training, pipeline.features)
            steps.append(step)
        for name, (preprocess, _) in PREPROCESSORS.items():
            if choices.get(name, "none") != "none":
                step, training = preprocess(training, choices[name], seed)
                steps.append(step)
        if choices.get("balancing", "none") != "none":
            training = balance(training, choices["balancing"], seed)
        settings = {**candidate.fixed, **pipeline.settings}
        (component,) = candidate.learner.fit_many(training, [settings], seed, final=final)
        component = Preprocessed(steps, component) if steps else component
        return component if before is None else Blend([before, component], [1.0, 1.0])

    def _earlier(
        self, training: Training, pipeline: Pipeline, seed: int, *, final: bool
    ) -> tuple[Component, Floats]:
        """What a model builds on: the pipeline before it, or a GLM. A worker fits each once."""
        after, names = pipeline.after, pipeline.features or training.schema.names
        key = json.dumps([after.to_settings(), seed, final] if after else names)
        if key not in training.earlier:
            if after:
                component = self._fit(training, after, seed, final=final)
            else:
                step, rows = _only(training, names)
                component = Preprocessed([step], fit_glm(rows))
            if len(training.earlier) > 3:
                training.earlier.clear()
            training.earlier[key] = component, training.link_values(component)
        return training.earlier[key]


def _only(training: Training, names: Sequence[str]) -> tuple[Step, Training]:
    return subset(training, [j for j, name in enumerate(training.schema.names) if name in names])


def _frequency_and_severity(training: Training) -> tuple[Training, Training]:
    """Claims a year, weighted by exposure; and the cost of a claim, weighted by their number."""
    assert training.frequency is not None
    response, paid = training.response, np.flatnonzero(training.response.y > 0)
    rate = training.frequency * (response.y > 0)
    counts = response.weight[paid] * rate[paid]
    costs = Response(response.y[paid] / rate[paid], counts / counts.mean(), np.zeros(len(paid)))
    return (
        replace(training, family=Poisson(), response=replace(response, y=rate)),
        replace(training.take(paid), family=Gamma(), response=costs),
    )
