"""What a learner must provide, and the checks of its settings."""

import difflib
import json
from abc import ABC
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from rsmtune.data.portfolio import Portfolio
from rsmtune.doe.factors import Factor
from rsmtune.errors import InputError
from rsmtune.models.component import Component
from rsmtune.models.families import Family
from rsmtune.models.libraries import require_package
from rsmtune.models.training import Relations, Training

Settings = dict[str, Any]
#: What a model can build on: the study's GLM, a fitted tariff, or the tariff in force.
Base = Literal["glm", "tariff", "baseline"]


@dataclass(frozen=True)
class Task:
    """What a learner must know to accept or refuse settings before any fit."""

    family: Family
    has_categories: bool = False
    has_offset: bool = False
    has_weight: bool = False
    monotone: bool = False
    has_baseline: bool = False
    glm: str = "auto"  # the formula of the GLM that a model may build on
    features: pd.DataFrame = field(default_factory=pd.DataFrame)
    relations: Relations = field(default_factory=Relations)
    #: The order of each category that is monotone.
    monotone_levels: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class AutoEntry:
    """A model as `auto` tries it.

    Attributes
    ----------
    fixed, defaults
        Settings that it holds, and other defaults for its factors.
    seeds
        How many seeds a final model averages.
    slowness
        Its fitting time beside LightGBM's. Slow fits start first, and slow models get fewer runs.
    is_quick
        Whether it runs before the other models, so that a short time limit finds it.
    takes_choices
        Whether preprocessing is tried on it.
    is_simple
        Whether it is a set of rating tables, which another model must be shown to beat.
    """

    name: str
    fixed: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    seeds: int = 1
    slowness: float = 1.0
    is_quick: bool = False
    takes_choices: bool = True
    is_simple: bool = False


class Learner(ABC):
    """A kind of model. Learners hold no fitted state and travel to worker processes."""

    name: str
    defaults: ClassVar[Mapping[str, Any]] = {}
    aliases: ClassVar[Mapping[str, str]] = {}
    #: A longer fit in this setting contains the shorter.
    length_setting: ClassVar[str | None] = None
    #: The setting by which the library takes a seed.
    seed_setting: ClassVar[str | None] = None
    #: Whether a fit depends on its seed. If not, a repeated run would teach nothing.
    has_seed_noise: ClassVar[bool] = True
    #: The setting that the study's `glm` gives, if the model is itself a GLM.
    formula_setting: ClassVar[str | None] = None
    #: Settings that hold for a whole study, and so cannot be factors.
    study_wide: ClassVar[Sequence[str]] = ()
    #: Whether even one member is stored as a blend, which is always shifted to match the total.
    always_blends: ClassVar[bool] = False
    honours_monotone: ClassVar[bool] = True
    #: Whether it honours `monotone` on ordered categories too.
    honours_ordered_levels: ClassVar[bool] = False
    #: A slow import, which workers make while they wait.
    library: str | None = None
    #: The package that fitting needs, if it is a large one that may not be installed.
    package: ClassVar[str | None] = None
    #: Whether its fits run side by side in threads.
    releases_gil: ClassVar[bool] = False
    #: Python code that prints how many GPUs its library can use; None if it runs on none.
    count_gpus: ClassVar[str | None] = None
    #: Whether it takes the GPUs that there are without being asked to.
    prefers_gpu: ClassVar[bool] = False

    def default_factors(self, rows: int, params: Settings) -> dict[str, Factor]:  # noqa: ARG002
        """What is tuned on this many rows, beside the fixed `params`, if the user does not say."""
        return {}

    def study_settings(self, rows: int) -> Settings:  # noqa: ARG002
        """Settings that suit a study on this many rows better than the `defaults` do."""
        return {}

    def auto_entries(self) -> list[AutoEntry]:
        """The ways in which `auto` tries this model."""
        return [AutoEntry(self.name)]

    def base(self, settings: Mapping[str, Any]) -> Base | None:  # noqa: ARG002
        """What the model's link values are added to, if anything."""
        return None

    def listed_levels(
        self,
        settings: Mapping[str, Any],  # noqa: ARG002
        portfolio: Portfolio,  # noqa: ARG002
    ) -> Mapping[str, Sequence[str]]:
        """By category, the levels that these settings give a price even if they have no rows."""
        return {}

    def implied_family(self, settings: Mapping[str, Any]) -> tuple[str, float | None] | None:  # noqa: ARG002
        """The family that a named loss stands for, if there is one, and any Tweedie power."""
        return None

    def asks_for_gpu(self, settings: Mapping[str, Any]) -> bool:  # noqa: ARG002
        """Whether these settings themselves need a GPU."""
        return False

    def on_gpu(self, params: Settings) -> tuple["Learner", Settings]:
        """The learner and the fixed settings that run on a GPU."""
        return self, params

    def revision(self, family: Family) -> int:  # noqa: ARG002
        """Raise this when a fix changes the fits, so that unfinished studies repeat their runs."""
        return 1

    def own_name(self, name: str) -> str:
        """A setting's own name, given that or one of its `aliases`."""
        return self.aliases.get(name, name)

    def describe(self) -> str:
        """What identifies this learner in a stored study."""
        return self.name

    def known(self) -> list[str]:
        """The names of the settings that this learner takes."""
        return list(self.defaults)

    def complete(self, settings: Mapping[str, Any]) -> Settings:
        """Settings under their own names, with the defaults filled in.

        Early stopping is on unless the length is given, since it would undo that choice.
        """
        given = {self.own_name(name): value for name, value in settings.items()}
        if len(given) < len(settings):
            raise InputError(f"Two of the settings {', '.join(settings)} mean the same.")
        known = self.known()
        for name in given:
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(known)}."
                raise InputError(f"The {self.name} model has no setting {name!r}. {hint}")
        if self.length_setting:
            given.setdefault("early_stopping", self.length_setting not in given)
        return {**self.defaults, **given}

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        """Refuse settings that are invalid for this task."""
        if self.package:
            require_package(self.package)
        if task.monotone and not self.honours_monotone:
            raise InputError(
                f"The {self.name} model cannot honour `monotone`; the built-in ones can."
            )
        if task.monotone_levels and not self.honours_ordered_levels:
            raise InputError(
                f"The {self.name} model honours `monotone` only on numbers, and "
                f"{next(iter(task.monotone_levels))!r} is a category. The tariff model can."
            )
        if self.base(self.complete(settings)) == "baseline" and not task.has_baseline:
            raise InputError("`base` is 'baseline', but no `baseline` column is named.")

    def check_storable(self) -> None:  # noqa: B027
        """Refuse a model that could not be read again from a study's folder."""

    def own_types(self) -> list[str]:
        """The types in a stored model that the user vouched for by passing this learner."""
        return []

    def why_ignored(self, name: str, settings: Settings, task: Task) -> str | None:  # noqa: ARG002
        """Why the setting `name` would do nothing beside these completed settings, if so."""
        return None

    def shared_fit(self, settings: Mapping[str, Any]) -> str:
        """A key that is equal for settings which one fit can serve."""
        others = {k: v for k, v in self.complete(settings).items() if k != self.length_setting}
        return json.dumps(others, sort_keys=True, default=repr)

    def population_key(self, settings: Mapping[str, Any]) -> str | None:  # noqa: ARG002
        """A key that is equal for distinct fits which train faster side by side, if any do."""
        return None

    def cost(self, settings: Settings, length: float | None) -> float | None:  # noqa: ARG002
        """Relative training work for completed settings, where it can be counted."""
        return None

    def slowness(self, settings: Mapping[str, Any]) -> float:
        """A number that puts fits in the order of their training time."""
        return self.cost(self.complete(settings), None) or 0.0

    def fit_many(
        self,
        training: Training,
        trials: Sequence[Mapping[str, Any]],
        seed: int,
        *,
        final: bool = False,
    ) -> list[Component]:
        """A component for each of several settings, sharing fits where they allow it."""
        groups: dict[str, list[int]] = {}
        for i, trial in enumerate(trials):
            groups.setdefault(self.shared_fit(trial), []).append(i)
        components: dict[int, Component] = {}
        for places in groups.values():
            completed = [self.complete(trials[i]) for i in places]
            fitted = self.fit_sharing(training, completed, seed, final=final)
            components.update(zip(places, fitted, strict=True))
        return [components[i] for i in range(len(trials))]

    def fit_sharing(
        self, training: Training, trials: Sequence[Settings], seed: int, *, final: bool
    ) -> list[Component]:
        """A component for each of several completed settings that one fit serves."""
        lengths = [int(each[self.length_setting]) if self.length_setting else 0 for each in trials]
        return self.fit(training, trials[0], lengths, seed, final=final)

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,
    ) -> list[Component]:
        """Fit once, and return the model at each length. A `final` fit may take more care.

        A learner provides this, or else `fit_sharing`.
        """
        raise NotImplementedError

    def sizes(self, settings: Mapping[str, Any]) -> list[Settings]:  # noqa: ARG002
        """These settings at several values of `max_cells`, if the user may choose a size."""
        return []

    def final_seeds(self, settings: Mapping[str, Any]) -> int:  # noqa: ARG002
        """How many seeds the final model averages."""
        return 1

    def final_work(self, settings: Mapping[str, Any]) -> float:  # noqa: ARG002
        """How many times as long one seed's final fit takes as a run's fit to the same rows."""
        return 1.0


def require_range(
    settings: Mapping[str, Any], name: str, low: float, high: float = np.inf, *, whole: bool = False
) -> None:
    """Refuse a setting that is not a number within its bounds."""
    value = settings[name]
    numeric = isinstance(value, int | float | np.integer) and not isinstance(value, bool)
    if not numeric or not low <= value <= high or (whole and value % 1):
        kind = "a whole number" if whole else "a number"
        span = f"of at least {low:g}" if np.isinf(high) else f"from {low:g} to {high:g}"
        raise InputError(f"`{name}` must be {kind} {span}, not {value!r}.")


def require_option(settings: Mapping[str, Any], name: str, options: Sequence[Any]) -> None:
    """Refuse a setting that is none of its options."""
    if settings[name] not in options:
        listed = ", ".join(map(str, options))
        raise InputError(f"`{name}` must be one of {listed}, not {settings[name]!r}.")
