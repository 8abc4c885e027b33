"""What all designs share: their limits, and their form as a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rsmtune.doe.factors import Floats
from rsmtune.errors import InputError

MAX_FACTORS = 30
MAX_RUNS = 65_536
Names = int | Sequence[str]


def factor_names(factors: Names, least: int = 1) -> list[str]:
    """The given names, or ``x1`` to ``xk`` for a count."""
    if isinstance(factors, str) or not isinstance(factors, int | np.integer | Sequence):
        raise InputError(f"`factors` must be a count or a list of names, not {factors!r}.")
    count = len(factors) if isinstance(factors, Sequence) else factors
    if not least <= count <= MAX_FACTORS:
        raise InputError(f"This design takes {least} to {MAX_FACTORS} factors, not {count}.")
    return list(factors) if isinstance(factors, Sequence) else [f"x{j + 1}" for j in range(count)]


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
        frame["block"] = np.repeat(np.arange(len(parts)) + 1, [len(part) for part in parts])
    return frame
