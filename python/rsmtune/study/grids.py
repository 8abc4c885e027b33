"""Two-level grids for factorial cross-validation: their effects, and where to move them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real as Number
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.doe.factors import Settings
from rsmtune.doe.two_level import aliases, factorial
from rsmtune.errors import InputError
from rsmtune.frames import is_table, to_pandas

_MAX_SETTINGS = 1024


def _is_number(value: object) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool)


@dataclass(frozen=True)
class Grid:
    """Each factor's low and high level, the coded design, and the entries that do not vary."""

    levels: dict[str, tuple[Any, Any]]
    design: pd.DataFrame
    constant: Settings

    @classmethod
    def of(cls, grid: Mapping[str, Sequence[Any]] | pd.DataFrame, resolution: int | None) -> Self:
        """From two levels by name, or from a table of settings such as R's `expand.grid` gives."""
        grid = to_pandas(grid) if is_table(grid) else grid
        if not isinstance(grid, Mapping | pd.DataFrame):
            raise InputError("`grid` must give two levels by name, or be a table of settings.")
        levels, constant = {}, {}
        for name, given in grid.items():
            values = list(dict.fromkeys(pd.Series(given, dtype=object)))
            if len(values) == 1:
                constant[str(name)] = values[0]
            elif len(values) == 2:
                low, high = sorted(values) if all(map(_is_number, values)) else values
                levels[str(name)] = low, high
            else:
                raise InputError(f"A factorial needs two levels of {name!r}, not {len(values)}.")
        if not levels:
            raise InputError("No entry of `grid` has two levels.")
        if isinstance(grid, Mapping):
            design = factorial(list(levels), resolution=resolution)
        elif resolution is not None:
            raise InputError("`resolution` applies to levels by name; a table is run as it is.")
        else:
            signs = {
                name: np.where(grid[name] == high, 1.0, -1.0) for name, (_, high) in levels.items()
            }
            design = pd.DataFrame(signs).drop_duplicates(ignore_index=True)
        if len(design) > _MAX_SETTINGS:
            raise InputError(
                f"The grid has {len(design):,} settings; the limit is {_MAX_SETTINGS:,}. "
                "Give a `resolution`."
            )
        made = cls(levels, design, constant)
        contrasts = made.contrasts().assign(one=1.0)
        if set(levels) - set(contrasts) or not np.allclose(
            contrasts.T @ contrasts / len(design), np.eye(contrasts.shape[1])
        ):
            raise InputError(
                "The grid is no full factorial or regular fraction: its effects are mixed up."
            )
        return made

    @property
    def settings(self) -> list[Settings]:
        """The design in natural units."""
        rows = self.design.to_dict("records")
        return [
            {name: pair[int(row[name] > 0)] for name, pair in self.levels.items()} for row in rows
        ]

    def aliases(self) -> dict[str, list[str]]:
        """The effects to report: up to three factors in a small design, else two."""
        chains = aliases(self.design, order=3 if len(self.levels) <= 4 else 2)
        return {term: others for term, others in chains.items() if term != "(Intercept)"}

    def contrasts(self) -> pd.DataFrame:
        """The signs of each effect."""
        return pd.DataFrame(
            {term: self.design[term.split(":")].prod(axis=1) for term in self.aliases()}
        )

    def decide(self, effects: pd.DataFrame, tolerance: float, *, maximize: bool) -> pd.DataFrame:
        """Move where an interval excludes zero, stop where it lies within the tolerance."""
        rows = []
        for name, (low, high) in self.levels.items():
            least, most = effects.set_index("term").loc[name, ["conf_low", "conf_high"]]
            if max(abs(least), abs(most)) <= tolerance:
                move = "stop"
            elif least > 0 or most < 0:
                move = "increase" if (most < 0) != maximize else "decrease"
            else:
                move = "too noisy"
            rows.append((name, low, high, move))
        return pd.DataFrame(rows, columns=["factor", "low", "high", "move"], dtype=object)

    def moved(self, decision: pd.DataFrame, allowed: Callable[["Grid"], bool]) -> "Grid":
        """The next grid: a factor that should move keeps its better level and takes one beyond."""
        grid = self
        for name, low, high, move in decision.to_numpy():
            if move not in ("increase", "decrease") or not (_is_number(low) and _is_number(high)):
                continue
            worse, better = (low, high) if move == "increase" else (high, low)
            # Levels a factor of two apart are stepped by their ratio, others by their difference.
            by_ratio = low > 0 and (high >= 2 * low or 2 * better - worse <= 0)
            step = better * better / worse - better if by_ratio else better - worse
            for share in (1, 0.5, 0.25):
                beyond = better + share * step
                beyond = round(beyond) if isinstance(low, int) and isinstance(high, int) else beyond
                candidate = replace(
                    grid, levels=grid.levels | {name: (min(better, beyond), max(better, beyond))}
                )
                if beyond != better and allowed(candidate):
                    grid = candidate
                    break
        return grid
