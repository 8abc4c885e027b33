"""What every fitted function shares, and how a stored one is read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import ClassVar, Self

from rsmtune.data.columns import Floats
from rsmtune.errors import InputError, reading
from rsmtune.models.families import Family

_COMPONENT_KINDS: dict[str, type["Component"]] = {}


@dataclass(frozen=True)
class Summand:
    """A term of a component: the few columns that it reads, and its value for encoded rows."""

    columns: Sequence[int]
    value: Callable[[Floats], Floats]


class Component(ABC):
    """A fitted function from encoded rows to the link scale."""

    #: What stored models call this class. Naming it makes the class known to `load_component`.
    kind: ClassVar[str]
    length: int | None = None  # the epochs, trees or cells that it kept
    notes: Sequence[str] = ()  # what the user should know of the fit, which is not stored
    #: Settings that the library chose itself. They are not stored either.
    chosen: Mapping[str, float] = MappingProxyType({})

    def __init_subclass__(cls) -> None:
        if "kind" in cls.__dict__:
            _COMPONENT_KINDS[cls.kind] = cls

    def keeps_total(self, family: Family) -> bool:  # noqa: ARG002
        """Whether it matches the training total so nearly that it is left unshifted."""
        return False

    def prices_new_levels(self) -> bool:
        """Whether it takes the code `UNSEEN` itself. Others are averaged over typical levels."""
        return False

    @abstractmethod
    def predict_link(self, x: Floats) -> Floats:
        """Link values of rows whose levels are all known, unless it `prices_new_levels`."""

    def columns_used(self) -> set[int] | None:
        """The positions of the only features that it reads, if it leaves any out."""
        return None

    def summands(self) -> list[Summand] | None:
        """Terms that add up to its link values but for a constant, if it has such terms."""
        return None

    def contributions(self, x: Floats, typical: Floats, free: Sequence[int]) -> Floats | None:  # noqa: ARG002
        """The exact Shapley value of each cell of `x`, if it has a quick way to them.

        Outside the `free` columns, the rows and the `typical` policies all agree.
        """
        return None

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


def load_component(kind: str, stem: Path, trusted: Sequence[str]) -> Component:
    """Read a stored component of any kind."""
    if kind not in _COMPONENT_KINDS:
        raise InputError(f"The stored model holds a {kind!r} model; register that model first.")
    with reading(stem.with_suffix(".*")):
        return _COMPONENT_KINDS[kind].load(stem, trusted)
