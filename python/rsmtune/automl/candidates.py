"""The models that `auto` tries, and the preprocessing choices that apply to a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rsmtune.automl.balancing import BALANCERS
from rsmtune.automl.preprocessing import PREPROCESSORS
from rsmtune.data.portfolio import Portfolio
from rsmtune.doe.factors import Choice, Space
from rsmtune.errors import InputError
from rsmtune.models.protocol import AutoEntry, Learner, Settings, Task
from rsmtune.models.registry import MODELS, find_learner
from rsmtune.models.setup import default_space, fixed_settings


@dataclass(frozen=True)
class Candidate:
    """A model in the search. One without a space runs as it is."""

    learner: Learner
    entry: AutoEntry
    fixed: Settings
    space: Space | None

    @property
    def default(self) -> Settings:
        """Its factors' defaults."""
        return self.space.default if self.space else {}


def known_entries() -> dict[str, tuple[Learner, AutoEntry]]:
    """Each name that `models` may list, with its learner."""
    learners = [model() for model in MODELS.values()]
    return {entry.name: (each, entry) for each in learners for entry in each.auto_entries()}


def candidates(
    models: Sequence[Any], rows: int, task: Task
) -> tuple[dict[str, Candidate], list[str]]:
    """The models that can take this task, and a note on each that cannot."""
    known, found, notes = known_entries(), {}, []
    for model in models:
        if not isinstance(model, str):
            learner = find_learner(model)
            entry = AutoEntry(learner.name)
        elif model.lower() in known:
            learner, entry = known[model.lower()]
        else:
            raise InputError(f"`models` takes {', '.join(known)} and estimators, not {model!r}.")
        if entry.name in found:
            raise InputError(f"`models` lists {entry.name} twice.")
        factors: dict[str, Any] = default_space(learner, rows, dict(entry.fixed), task)
        for name in entry.defaults.keys() & factors.keys():
            factors[name] = replace(factors[name], default=entry.defaults[name])
        fixed = fixed_settings(learner, rows, dict(entry.fixed), factors)
        candidate = Candidate(learner, entry, fixed, Space(factors) if factors else None)
        try:
            learner.check(fixed | candidate.default, task)
            found[entry.name] = candidate
        except InputError as error:
            notes.append(f"Left out {entry.name}. {error}")
    if not found:
        raise InputError(" ".join(["No model is left.", *notes]))
    return found, notes


def pipeline_choices(rows: Portfolio, task: Task) -> dict[str, Choice]:
    """The choices beside the model that could change something on these rows."""
    features, family = rows.features, task.family
    is_categorical = features.dtypes == "category"
    applies = {
        "selection": features.shape[1] > 1,
        "imputation": features.loc[:, ~is_categorical].isna().any(axis=None),
        # An encoded category would lose its constraint.
        "encoding": is_categorical.any() and not task.monotone_levels,
        "scaling": not is_categorical.all(),
    }
    choices = {
        name: Choice(["none", *methods])
        for name, (_, methods) in PREPROCESSORS.items()
        if applies[name]
    }
    if np.mean(rows.target == 0) > 0.5:
        methods = tuple(each for each in BALANCERS if each != "smote" or family.is_probability)
        choices["balancing"] = Choice(["none", *methods])
    if rows.count is not None:
        choices["structure"] = Choice(["direct", "product"])
    return choices


def departures(chosen: Mapping[str, Any], choices: Mapping[str, Choice]) -> dict[str, str]:
    """Those of the chosen levels that are not their choice's default."""
    return {name: chosen[name] for name, each in choices.items() if chosen[name] != each.default}
