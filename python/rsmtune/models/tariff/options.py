"""What the user may ask of a tariff, and the checks of that against the table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import as_numbers, find_column, label
from rsmtune.errors import InputError
from rsmtune.models.protocol import require_range
from rsmtune.spec import is_list

#: No tariff has more cells, whatever is asked.
MOST_CELLS = 5000
MOST_BINS = 200
#: A category with more levels or groups enters no interaction.
MOST_CROSSED_LEVELS = 60
Pair = frozenset[str]


@dataclass(frozen=True)
class TariffOptions:
    """The settings of a tariff, in one form. `TariffModel` describes them."""

    max_cells: int | None = None
    max_loss: float = 0.0025
    min_exposure: float | None = None
    shrinkage: float = 1.0
    smoothing: float = 1.0
    bins: int = 64
    max_interactions: int = 40
    evidence: float = 2.0
    interactions: Sequence[Pair] = ()
    forbidden: Sequence[Pair] = ()
    bands: Mapping[str, list[float]] = field(default_factory=dict)
    groups: Mapping[str, list[list[str]]] = field(default_factory=dict)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """The settings as a user would write them."""
        usual = {each.name: getattr(cls(), each.name) for each in fields(cls)}
        return {name: value if np.isscalar(value) else None for name, value in usual.items()}

    @classmethod
    def read(cls, settings: Mapping[str, Any], names: Sequence[str]) -> Self:
        """Check a user's settings, given the names of the features."""
        given = {name: settings[name] for name in cls.defaults() if settings.get(name) is not None}
        for name, (low, high, whole) in _RANGES.items():
            if name in given:
                require_range(given, name, low, high, whole=whole)
                given[name] = int(given[name]) if whole else float(given[name])
        features = pd.DataFrame(columns=list(names))
        for name in given.keys() & {"interactions", "forbidden"}:
            given[name] = _pairs(given[name], name, features)
        for name, reader in (("bands", _edges), ("groups", _groups)):
            if not isinstance(by_column := given.get(name, {}), Mapping):
                raise InputError(f"`{name}` must map columns to lists, not {by_column!r}.")
            given[name] = {
                find_column(features, column, f"a feature in `{name}`"): reader(column, value)
                for column, value in by_column.items()
            }
        options = cls(**given)
        if both := set(options.interactions) & set(options.forbidden):
            raise InputError(f"The interaction {_name(both.pop())} is both forced and forbidden.")
        return options

    def check(
        self,
        features: pd.DataFrame,
        uncrossed: Collection[str],
        monotone_levels: Mapping[str, Sequence[str]],
    ) -> None:
        """Refuse what does not suit these columns.

        The `uncrossed` ones enter no interaction, and `monotone_levels` has the order of each
        category that is constrained.
        """
        levels = {
            name: column.cat.categories
            for name, column in features.select_dtypes("category").items()
        }
        for name in self.bands.keys() & levels.keys():
            raise InputError(f"`bands` cuts numbers, but {name!r} is a category; use `groups`.")
        for name, groups in self.groups.items():
            if name not in levels:
                raise InputError(f"`groups` joins levels, but {name!r} holds numbers; use `bands`.")
            for level in {level for group in groups for level in group} - set(levels[name]):
                raise InputError(f"`groups` lists {level!r}, which is no level of {name!r}.")
            group_of = {level: number for number, group in enumerate(groups) for level in group}
            along = [group_of.get(level, -1) for level in monotone_levels.get(name, ())]
            if (np.diff(pd.factorize(np.array(along))[0]) < 0).any():
                raise InputError(
                    f"{name!r} is monotone, so its `groups` must join neighbours only."
                )
        for pair in self.interactions:
            for name in sorted(pair):
                count = len(self.groups.get(name, levels.get(name, ())))
                if name in uncrossed:
                    reason = f"{name!r} is a coordinate or a control"
                elif count > MOST_CROSSED_LEVELS:
                    reason = f"{name!r} has more than {MOST_CROSSED_LEVELS} levels; give `groups`"
                else:
                    continue
                raise InputError(f"The interaction {_name(pair)} cannot be fitted: {reason}.")
        if (needed := self._cells_needed(features)) > (most := self.max_cells or MOST_CELLS):
            raise InputError(
                f"The given bands, groups and interactions may need {needed:,} cells, "
                f"but `max_cells` is {most:,}."
            )

    def _cells_needed(self, features: pd.DataFrame) -> int:
        """The cells that are left when all is fused that may be."""

        def beside_reference(name: str) -> int:
            column = features[name]
            if column.dtype != "category":
                return len(self.bands[name]) + int(column.isna().any()) if name in self.bands else 1
            if name not in self.groups:
                return 2
            listed = sum(map(len, self.groups[name]))
            return len(self.groups[name]) + (listed < len(column.cat.categories))

        kept = {*self.bands, *self.groups, *(name for pair in self.interactions for name in pair)}
        tables = [[name] for name in kept] + [list(pair) for pair in self.interactions]
        return 1 + sum(1 + prod(map(beside_reference, names)) for names in tables)


# Each number's least and greatest value, and whether it is whole.
_RANGES = {
    "max_cells": (1, MOST_CELLS, True),
    "max_loss": (0, 1, False),
    "min_exposure": (0, np.inf, False),
    "shrinkage": (0, np.inf, False),
    "smoothing": (0, np.inf, False),
    "bins": (2, MOST_BINS, True),
    "max_interactions": (0, 200, True),
    "evidence": (0, np.inf, False),
}


def _name(pair: Pair) -> str:
    return ":".join(sorted(pair))


def _pairs(given: Any, setting: str, features: pd.DataFrame) -> list[Pair]:
    """Pairs of columns, each given as two names or as the text ``"first:second"``."""
    pairs = []
    for pair in given if is_list(given) else str(given).split(","):
        names = list(pair) if is_list(pair) else str(pair).split(":")
        if len(names) != 2 or names[0] == names[1]:
            raise InputError(
                f"`{setting}` must list pairs of columns, such as 'Age:Power', not {pair!r}."
            )
        purpose = f"a feature in `{setting}`"
        pairs.append(frozenset(find_column(features, str(n).strip(), purpose) for n in names))
    return sorted(set(pairs), key=_name)


def _edges(name: str, given: Any) -> list[float]:
    """Where the second and each later band begins, as numbers or dates."""
    edges = as_numbers(
        pd.Series(list(given) if is_list(given) else [given], name=f"bands of {name}")
    )
    if not 0 < len(edges) <= 500 or np.isnan(edges).any():
        raise InputError(f"The `bands` of {name!r} need 1 to 500 edges, and none may be missing.")
    return np.unique(edges).tolist()


def _groups(name: str, given: Any) -> list[list[str]]:
    listed = given.values() if isinstance(given, Mapping) else given
    if not is_list(listed):
        raise InputError(f"The `groups` of {name!r} must be lists of levels, not {given!r}.")
    groups = [list(map(label, group if is_list(group) else [group])) for group in listed]
    levels = pd.Index([level for group in groups for level in set(group)])
    if levels.has_duplicates:
        raise InputError(f"The `groups` of {name!r} list {levels[levels.duplicated()][0]!r} twice.")
    return groups
