"""What every model provides: a `Learner` that fits, and the `Scorer` that it returns."""

import difflib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.data.portfolio import Portfolio
from rsmtune.data.schema import Schema
from rsmtune.data.splits import Split, holdout
from rsmtune.errors import InputError, reading
from rsmtune.models.families import Family, Response

Settings = dict[str, Any]
STOPPING_SHARE = 0.1
_SCORERS = {
    "glm": ("glm", "Linear"),
    "cann": ("cann.network", "Network"),
    "catboost": ("catboost", "CatBoostTrees"),
    "lightgbm": ("lightgbm", "LightGBMTrees"),
    "forest": ("forest", "Forest"),
    "sklearn": ("sklearn", "Wrapped"),
    "blend": ("composites", "Blend"),
    "pipeline": ("composites", "Pipeline"),
}


class Scorer(ABC):
    """A fitted function from encoded rows to the link scale."""

    kind: ClassVar[str]
    length: int | None = None  # the epochs or trees that it kept

    @abstractmethod
    def score(self, x: Floats) -> Floats:
        """Scores of rows in which every level is a known one."""

    def unseen_values(self, x: Floats) -> dict[str, int]:  # noqa: ARG002
        """By term, how many rows have a number that it takes as a level, but never met."""
        return {}

    @abstractmethod
    def save(self, stem: Path) -> None:
        """Write files named `stem` plus an ending, none of which can run code when read."""

    @classmethod
    @abstractmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:
        """Read what `save` wrote. `trusted` names further types that the caller vouches for."""


def load_scorer(kind: str, stem: Path, trusted: Sequence[str]) -> Scorer:
    """Read a stored scorer of any kind."""
    module, name = _SCORERS[kind]
    reader: type[Scorer] = getattr(import_module(f"rsmtune.models.{module}"), name)
    with reading(stem.with_suffix(".*")):
        return reader.load(stem, trusted)


@dataclass(frozen=True)
class Training:
    """Encoded training rows, prepared once and shared by every fit on a fold."""

    family: Family
    schema: Schema
    x: Floats
    response: Response
    group: Ints | None = None
    monotone: Mapping[str, int] = field(default_factory=dict)
    start: Floats | None = None  # scores of the GLM or tariff that the learner builds on
    frequency: Floats | None = None  # claims a year, where the target is their cost
    # Fits that later ones on these very rows can start from.
    earlier: dict[str, tuple[Scorer, Floats]] = field(default_factory=dict, init=False)

    @classmethod
    def prepare(
        cls, portfolio: Portfolio, family: Family, monotone: Mapping[str, int] | None = None
    ) -> Self:
        """Learn the schema from these rows and encode them."""
        raw = family.response(portfolio)
        # Weights of mean one give penalties and leaf sizes the same meaning on any table.
        response = Response(raw.y, raw.weight / raw.weight.mean(), raw.offset)
        schema = Schema.learn(portfolio.features, portfolio.volume, portfolio.dates)
        x, _ = schema.encode(portfolio.features)
        frequency = portfolio.count
        if frequency is not None and portfolio.exposure is not None:
            frequency = frequency / portfolio.exposure
        return cls(family, schema, x, response, portfolio.group, monotone or {}, None, frequency)

    def take(self, rows: Ints) -> Self:
        """The rows at these positions."""
        arrays = {name: getattr(self, name) for name in ("x", "group", "start", "frequency")}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, response=self.response.take(rows), **taken)

    def working_residuals(self) -> tuple[Floats, Floats]:
        """What the null model leaves to explain, as least squares sees it; and the weights."""
        family, response = self.family, self.response
        eta = response.offset + family.balance(response)
        information = family.information(eta)
        weight = response.weight * information
        return -family.slope(response.y, eta) / information, weight / weight.mean()

    @property
    def volume(self) -> Floats:
        """What each row stands for, in proportion to its exposure and weight."""
        response = self.response
        return response.weight * (np.exp(response.offset) if self.family.exposure_is_offset else 1)

    @property
    def signs(self) -> list[int]:
        """The required direction of each feature: 1, -1, or 0 for none."""
        return [self.monotone.get(name, 0) for name in self.schema.names]

    def stopping_split(self, seed: int) -> Split:
        """Rows to fit on, and rows whose only job is to stop the fit."""
        return holdout(self.response.y, self.group, STOPPING_SHARE, seed)


@dataclass(frozen=True)
class Task:
    """What a learner must know to accept or refuse settings before any fit."""

    family: Family
    has_categories: bool = False
    has_offset: bool = False
    has_weight: bool = False
    monotone: bool = False


class Learner(ABC):
    """A kind of model. Learners hold no fitted state and travel to worker processes."""

    name: str
    defaults: ClassVar[Mapping[str, Any]] = {}
    aliases: ClassVar[Mapping[str, str]] = {}
    length: ClassVar[str | None] = None  # a longer fit in this setting contains the shorter
    builds_on_base: ClassVar[bool] = False
    honours_monotone: ClassVar[bool] = True
    seed_setting: ClassVar[str | None] = None
    library: ClassVar[str | None] = None  # a slow import, which workers make while they wait
    fits_a_worker: ClassVar[int | None] = None  # where the library's memory grows with each fit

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
        given = {self.aliases.get(name, name): value for name, value in settings.items()}
        if len(given) < len(settings):
            raise InputError(f"Two of the settings {', '.join(settings)} mean the same.")
        known = self.known()
        for name in given:
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(known)}."
                raise InputError(f"The {self.name} model has no setting {name!r}. {hint}")
        if self.length:
            given.setdefault("early_stopping", self.length not in given)
        return {**self.defaults, **given}

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        """Refuse settings that are invalid for this task."""
        if task.monotone and not self.honours_monotone:
            raise InputError(
                f"The {self.name} model cannot honour `monotone`; the built-in ones can."
            )
        self.complete(settings)

    def check_storable(self) -> None:  # noqa: B027
        """Refuse a model that could not be read again from a study's folder."""

    def why_ignored(self, name: str, settings: Settings, task: Task) -> str | None:  # noqa: ARG002
        """Why the setting `name` would do nothing beside these completed settings, if so."""
        return None

    def shared_fit(self, settings: Mapping[str, Any]) -> str:
        """A key that is equal for settings which one fit can serve."""
        others = {k: v for k, v in self.complete(settings).items() if k != self.length}
        return json.dumps(others, sort_keys=True, default=repr)

    def team(self, settings: Mapping[str, Any]) -> str | None:  # noqa: ARG002
        """A key that is equal for distinct fits which train faster side by side, if any do."""
        return None

    def cost(self, settings: Settings, length: float | None) -> float | None:  # noqa: ARG002
        """Relative training work for completed settings, where it can be counted."""
        return None

    def fit_many(
        self,
        training: Training,
        trials: Sequence[Mapping[str, Any]],
        seed: int,
        *,
        final: bool = False,
    ) -> list[Scorer]:
        """A scorer for each of several settings, sharing fits where they allow it."""
        groups: dict[str, list[int]] = {}
        for i, trial in enumerate(trials):
            groups.setdefault(self.shared_fit(trial), []).append(i)
        scorers: dict[int, Scorer] = {}
        for members in groups.values():
            completed = [self.complete(trials[i]) for i in members]
            lengths = [int(each[self.length]) if self.length else 0 for each in completed]
            fitted = self.fit(training, completed[0], lengths, seed, final=final)
            scorers.update(zip(members, fitted, strict=True))
        return [scorers[i] for i in range(len(trials))]

    @abstractmethod
    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,
    ) -> list[Scorer]:
        """Fit once, and return the model at each length. A `final` fit may take more care."""

    def final_members(self, settings: Mapping[str, Any]) -> int:  # noqa: ARG002
        """How many seeds the final model averages."""
        return 1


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
