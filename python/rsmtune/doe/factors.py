"""Factors and their coding: a factor's low level is -1 and its high level is +1."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from numbers import Real as Number
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rsmtune.errors import InputError

Floats = NDArray[np.float64]
Settings = dict[str, Any]
Condition = Mapping[str, Sequence[Any]]


class Factor(ABC):
    """Something that an experiment varies."""

    default: Any
    when: Condition | None

    @property
    def nominal(self) -> bool:
        """Whether the levels have no order."""
        return False

    @abstractmethod
    def code(self, value: Any) -> float:
        """A natural value in coded units."""

    @abstractmethod
    def decode(self, coded: float) -> Any:
        """The natural value that can really be run at a coded one."""

    @abstractmethod
    def settle(self, coded: Floats) -> Floats:
        """Coded values after rounding, and after clipping or wrapping at the hard bounds."""

    @abstractmethod
    def admit(self, value: Any) -> Any:
        """A value as this factor spells it; raises `InputError` if it cannot take it."""


@dataclass(frozen=True)
class Real(Factor):
    """A number between `low` and `high`.

    Parameters
    ----------
    low, high
        The levels coded -1 and +1.
    log
        Code the logarithm, as is natural for rates and penalties.
    default
        The setting to beat; the coded centre unless given.
    bounds
        Hard bounds, by default `low` and `high`. Wider ones let a descent leave the first region.
    when
        The factor matters only while each named factor has one of the listed values.

    Examples
    --------
    >>> Real(1e-3, 1e-1, log=True).decode(0)
    0.01
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    default: Any = None
    bounds: tuple[float, float] | None = None
    when: Condition | None = None

    def __post_init__(self) -> None:
        kind, ends = type(self).__name__, (self.low, self.high)
        if not all(isinstance(end, Number) and np.isfinite(end) for end in ends):
            raise InputError(f"{kind} needs finite numbers, not {self.low!r} and {self.high!r}.")
        if not self.low < self.high:
            raise InputError(f"{kind} needs low < high, not {self.low} and {self.high}.")
        if np.shape(self.limits) != (2,):
            raise InputError(f"`bounds` must be a least and a greatest value, not {self.bounds!r}.")
        least, most = self.limits
        if not least <= self.low < self.high <= most:
            raise InputError(f"The bounds {self.bounds} must contain {self.low} to {self.high}.")
        if self.log and least <= 0:
            raise InputError(f"A log-scale factor must stay above zero, but may reach {least}.")
        for end in ends:
            self.admit(end)
        default = self.decode(0.0) if self.default is None else self.admit(self.default)
        object.__setattr__(self, "default", default)

    @property
    def limits(self) -> tuple[float, float]:
        """The hard bounds."""
        return (self.low, self.high) if self.bounds is None else self.bounds

    def _to_coded(self, natural: ArrayLike) -> Floats:
        values = [np.asarray(each, dtype=float) for each in (natural, self.low, self.high)]
        value, low, high = map(np.log, values) if self.log else values
        return np.asarray(2 * (value - low) / (high - low) - 1)

    def _to_natural(self, coded: ArrayLike) -> Floats:
        share = (np.asarray(coded, dtype=float) + 1) / 2
        if self.log:
            return np.clip(self.low * (self.high / self.low) ** share, *self.limits)
        return np.clip(self.low * (1 - share) + self.high * share, *self.limits)

    def code(self, value: Any) -> float:
        return float(self._to_coded(value))

    def decode(self, coded: float) -> Any:
        # Twelve digits remove the rounding noise that would turn 0.01 into 0.010000000000000002.
        return float(np.clip(float(f"{self._to_natural(coded):.12g}"), *self.limits))

    def settle(self, coded: Floats) -> Floats:
        return self._to_coded(self._to_natural(coded))

    def admit(self, value: Any) -> Any:
        least, most = self.limits
        if not isinstance(value, Number) or not least <= float(value) <= most:
            raise InputError(f"{value!r} is not a number from {least} to {most}.")
        return float(value)


@dataclass(frozen=True)
class Integer(Real):
    """A whole number between `low` and `high`; see `Real` for the arguments.

    Examples
    --------
    >>> Integer(2, 8).decode(0.4)
    6
    """

    def _to_natural(self, coded: ArrayLike) -> Floats:
        least, most = self.limits
        return np.floor(super()._to_natural(coded) + 0.5 + 1e-9).clip(
            np.ceil(least), np.floor(most)
        )

    def decode(self, coded: float) -> Any:
        return int(self._to_natural(coded))

    def admit(self, value: Any) -> Any:
        if super().admit(value) % 1:
            raise InputError(f"{value!r} is not a whole number.")
        return int(value)


@dataclass(frozen=True)
class Choice(Factor):
    """One of several levels.

    Parameters
    ----------
    levels
        Two or more distinct values.
    ordered
        Treat the levels as equally spaced on a line. Otherwise they are categories.
    out_of_range
        For ordered levels, what a point past the last one becomes: that last level
        (``"clip"``), or the level reached by starting again from the first (``"wrap"``).
    default
        The setting to beat: unless given, the middle level if ordered, else the first.
    when
        As for `Real`.

    Examples
    --------
    >>> Choice(["a", "b", "c"], ordered=True, out_of_range="wrap").decode(2)
    'a'
    """

    levels: Sequence[Any]
    _: KW_ONLY
    ordered: bool = False
    out_of_range: Literal["clip", "wrap"] = "clip"
    default: Any = None
    when: Condition | None = None

    def __post_init__(self) -> None:
        levels = tuple(v.item() if isinstance(v, np.generic) else v for v in self.levels)
        if isinstance(self.levels, str) or not 2 <= len(levels) == len(set(map(repr, levels))):
            raise InputError(f"Choice needs two or more distinct levels, not {self.levels!r}.")
        if self.out_of_range != "clip" and (self.out_of_range != "wrap" or not self.ordered):
            raise InputError("`out_of_range` must be 'clip' or, for ordered levels, 'wrap'.")
        object.__setattr__(self, "levels", levels)
        centre = self.decode(0.0 if self.ordered else -1.0)
        object.__setattr__(
            self, "default", centre if self.default is None else self.admit(self.default)
        )

    @property
    def nominal(self) -> bool:
        return not self.ordered

    def index(self, coded: ArrayLike) -> NDArray[np.int64]:
        """The place in `levels` of each coded value."""
        count = len(self.levels)
        place = np.floor((np.asarray(coded) + 1) / 2 * (count - 1) + 0.5 + 1e-9).astype(np.int64)
        return place % count if self.out_of_range == "wrap" else place.clip(0, count - 1)

    def code(self, value: Any) -> float:
        return 2 * self.levels.index(self.admit(value)) / (len(self.levels) - 1) - 1

    def decode(self, coded: float) -> Any:
        return self.levels[int(self.index(coded))]

    def settle(self, coded: Floats) -> Floats:
        return 2 * self.index(coded) / (len(self.levels) - 1) - 1

    def admit(self, value: Any) -> Any:
        if value in self.levels:
            return self.levels[self.levels.index(value)]
        # A file gives a tuple back as a list, and any level perhaps as text in another case.
        text = str(tuple(value) if isinstance(value, list) else value).casefold()
        alike = [level for level in self.levels if str(level).casefold() == text]
        if len(alike) != 1:
            raise InputError(f"{value!r} is none of the levels {list(self.levels)}.")
        return alike[0]


KINDS: dict[str, type[Factor]] = {"real": Real, "integer": Integer, "choice": Choice}


def describe_factor(factor: Any) -> dict[str, Any]:
    """A factor as plain data, as a study file writes it."""
    values = {item.name: getattr(factor, item.name) for item in fields(factor)}
    return {"type": type(factor).__name__.lower()} | {
        k: v for k, v in values.items() if v is not None
    }


def make_factor(name: str, given: Any) -> Factor:
    """A factor from a factor, or from the plain data of `describe_factor`."""
    if isinstance(given, Factor):
        return given
    if not isinstance(given, Mapping) or given.get("type") not in KINDS:
        raise InputError(f"Factor {name!r} must be a Real, Integer or Choice, not {given!r}.")
    try:
        return KINDS[given["type"]](**{k: v for k, v in given.items() if k != "type"})
    except (TypeError, ValueError) as error:
        raise InputError(f"Factor {name!r}: {error}") from error


class Space(Mapping[str, Factor]):
    """Named factors in order. A factor whose condition fails stays at its default."""

    def __init__(self, factors: Mapping[str, Any]) -> None:
        if not isinstance(factors, Mapping) or not factors:
            raise InputError("`space` must map at least one name to a factor.")
        self._factors = {name: make_factor(name, given) for name, given in factors.items()}
        self.names = list(self._factors)
        self._conditions = []
        for j, name in enumerate(self.names):
            for parent, values in self.conditions(name).items():
                if parent not in self.names or self[parent].when:
                    raise InputError(
                        f"Factor {name!r} depends on {parent!r}, which must be a factor "
                        "without a condition of its own."
                    )
                codes = [self[parent].code(self[parent].admit(value)) for value in values]
                self._conditions.append((j, self.names.index(parent), np.array(codes)))
        self.nominal = np.array([factor.nominal for factor in self.values()])
        self.default = {name: factor.default for name, factor in self.items()}

    def __getitem__(self, name: str) -> Factor:
        return self._factors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._factors)

    def __len__(self) -> int:
        return len(self._factors)

    def conditions(self, name: str) -> dict[str, list[Any]]:
        """The values that other factors must have for this one to matter."""
        return {
            parent: list(values) if isinstance(values, list | tuple | range) else [values]
            for parent, values in (self[name].when or {}).items()
        }

    @cached_property
    def level_counts(self) -> list[int]:
        """The number of levels of each nominal factor, and zero for each other."""
        return [len(f.levels) if isinstance(f, Choice) and f.nominal else 0 for f in self.values()]

    def code(self, settings: Mapping[str, Any]) -> Floats:
        """A setting in coded units."""
        return np.array([factor.code(settings[name]) for name, factor in self.items()])

    def active(self, settled: Floats) -> NDArray[np.bool_]:
        """Which factors matter at each of some settled points."""
        active = np.ones(settled.shape, dtype=bool)
        for child, parent, codes in self._conditions:
            active[..., child] &= (np.abs(settled[..., parent, None] - codes) < 1e-9).any(axis=-1)
        return active

    def settle(self, coded: Floats) -> Floats:
        """Coded points, one a row, moved to where they can be run."""
        columns = [factor.settle(coded[..., j]) for j, factor in enumerate(self.values())]
        settled = np.stack(columns, axis=-1)
        return np.where(self.active(settled), settled, self.code(self.default))

    def decode(self, coded: Floats) -> Settings:
        """The setting that is run at a coded point."""
        active = self.active(self.settle(coded))
        return {
            name: factor.decode(value) if matters else factor.default
            for (name, factor), value, matters in zip(self.items(), coded, active, strict=True)
        }

    def admit(self, settings: Mapping[str, Any]) -> Settings:
        """A setting from outside, checked and spelt as the factors spell it."""
        admitted = {}
        for name, factor in self.items():
            if name not in settings:
                raise InputError(f"The setting lacks the factor {name!r}.")
            try:
                admitted[name] = factor.admit(settings[name])
            except InputError as error:
                raise InputError(f"Factor {name!r}: {error}") from error
        return admitted

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Settled points drawn evenly from the region, each level as likely as another."""
        coded = rng.uniform(-1, 1, (count, len(self)))
        for j, factor in enumerate(self.values()):
            if isinstance(factor, Choice):
                coded[:, j] = rng.choice(np.linspace(-1, 1, len(factor.levels)), count)
        return self.settle(coded)
