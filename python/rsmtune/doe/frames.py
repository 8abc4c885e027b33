"""What all designs share: their limits, and their form as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.doe.coding import BLOCK, STANDARD_ORDER, marked, to_natural
from rsmtune.doe.factors import Floats
from rsmtune.errors import InputError

MAX_FACTORS = 30
MAX_RUNS = 65_536
#: How many factors, their names, or by name their coding.
Names = int | Sequence[str] | Mapping[str, Any]


def factor_names(factors: Names, least: int = 1) -> list[str]:
    """The given names, or ``x1`` to ``xk`` for a count."""
    if isinstance(factors, str | bool) or not isinstance(
        factors, int | np.integer | Sequence | Mapping
    ):
        raise InputError(
            f"`factors` must be a count, a list of names, or levels by name, not {factors!r}."
        )
    count = len(factors) if isinstance(factors, Sequence | Mapping) else factors
    if not least <= count <= MAX_FACTORS:
        raise InputError(f"This design takes {least} to {MAX_FACTORS} factors, not {count}.")
    if not isinstance(factors, Sequence | Mapping):
        return [f"x{j + 1}" for j in range(count)]
    if len(set(factors)) < count:
        raise InputError(f"`factors` names a factor twice: {factors!r}.")
    return list(factors)


def require_count(name: str, value: object, least: int) -> None:
    """Refuse an argument that is not a whole number of at least `least`."""
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise InputError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")


def require_size(runs: int) -> None:
    """Refuse a design past the limit, before it is built."""
    if runs > MAX_RUNS:
        raise InputError(f"The design would have {runs:,} runs; the limit is {MAX_RUNS:,}.")


def as_frame(blocks: Sequence[Floats], names: list[str], centres: Sequence[int]) -> pd.DataFrame:
    """Blocks of coded points, each followed by its centre points; `block` numbers several."""
    require_size(sum(map(len, blocks)) + sum(centres))
    parts = [
        np.vstack([b, np.zeros((n, len(names)))]) for b, n in zip(blocks, centres, strict=True)
    ]
    frame = pd.DataFrame(np.vstack(parts) + 0.0, columns=names)
    if len(parts) > 1:
        frame[BLOCK] = np.repeat(np.arange(len(parts)) + 1, [len(part) for part in parts])
    return frame


def in_run_order(design: pd.DataFrame, *, randomize: bool, seed: int) -> pd.DataFrame:
    """The design as it is, or shuffled within its blocks with `std_order` for the earlier order."""
    require_count("seed", seed, 0)
    if not randomize:
        return design
    blocks = design[BLOCK] if BLOCK in design else np.zeros(len(design))
    order = np.lexsort((np.random.default_rng(seed).random(len(design)), blocks))
    numbered = design.assign(**{STANDARD_ORDER: design.groupby(blocks).cumcount() + 1})
    return numbered.iloc[order].reset_index(drop=True)


def as_design(coded: pd.DataFrame, factors: Names, *, randomize: bool, seed: int) -> pd.DataFrame:
    """Coded runs in their run order, and in natural units if the factors came with a coding."""
    design = marked(
        in_run_order(coded, randomize=randomize, seed=seed), factor_names(factors), None
    )
    return to_natural(design, factors) if isinstance(factors, Mapping) else design
