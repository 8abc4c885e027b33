"""Designs grow in blocks, so that runs already paid for are used again."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rsmtune.doe.coding import (
    BLOCK,
    coded_values,
    coding_of,
    design_factors,
    marked,
    to_natural,
)
from rsmtune.doe.factors import Floats
from rsmtune.doe.frames import as_frame, in_run_order, require_count
from rsmtune.doe.second_order import star_distance, star_points
from rsmtune.errors import InputError
from rsmtune.frames import to_pandas


def coded_design(design: pd.DataFrame) -> tuple[list[str], Floats]:
    """A design's factors and coded runs. Refuses a table that does not name its factors."""
    if (names := design_factors(design)) is None:
        raise InputError(
            "This table does not say which columns are its factors. Name them, with their low and "
            "high levels, in `with_coding`."
        )
    return names, coded_values(design, names, coding_of(design)).round(12) + 0.0


def join_designs(design: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """A design with further runs after it, as a new block, or as several if they have blocks.

    The further runs are in the units of the design, whose coding is kept. A column that only one
    of the tables has, such as a response, is left empty in the other's rows.
    """
    design, more = to_pandas(design, "design"), to_pandas(more, "more")
    names, space = coded_design(design)[0], coding_of(design)
    if design_factors(more) and ("space" in more.attrs) != (space is not None):
        raise InputError("One design is in coded units, and the other in natural ones.")
    coded_values(more, names, space)
    first, second = (
        pd.factorize(part[BLOCK])[0] + 1 if BLOCK in part else np.ones(len(part), dtype=int)
        for part in (design, more)
    )
    parts = [design.assign(**{BLOCK: first}), more.assign(**{BLOCK: second + first.max()})]
    return marked(pd.concat(parts, ignore_index=True), names, space)


def _with_block(
    design: pd.DataFrame, points: Floats, center: int, *, randomize: bool, seed: int
) -> pd.DataFrame:
    names, space = coded_design(design)[0], coding_of(design)
    block = in_run_order(as_frame([points], names, [center]), randomize=randomize, seed=seed)
    return join_designs(design, block if space is None else to_natural(block, space))


def add_star(
    design: pd.DataFrame,
    *,
    alpha: str | float = "orthogonal",
    center: int = 4,
    replicates: int = 1,
    randomize: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Make a two-level design a central composite one, by a block of star and centre points.

    Parameters
    ----------
    design
        From `factorial` or `with_coding`, with any responses that were measured.
    alpha
        The star points' coded distance: a number; ``"orthogonal"``, at which a difference between
        the blocks moves no coefficient; ``"rotatable"``; ``"spherical"``; or ``"face"``.
    center, replicates
        The centre points in the new block, and how often each star point is run.
    randomize, seed
        Shuffle the new block's runs.

    Examples
    --------
    >>> from rsmtune import factorial
    >>> cube = factorial({"Time": (80, 90), "Temp": (170, 180)}, center=3)
    >>> round(float(add_star(cube, center=3)["Time"].max()), 2)
    92.07
    """
    design = to_pandas(design, "design")
    require_count("center", center, 0)
    require_count("replicates", replicates, 1)
    names, coded = coded_design(design)
    corners = np.isclose(np.abs(coded), 1).all(axis=1)
    if not corners.any() or coded[~corners].any():
        raise InputError("Star points are added to a design of corners and centre points only.")
    if alpha == "inscribed":
        raise InputError("Runs that were made cannot be shrunk, so `alpha` cannot be 'inscribed'.")
    centres = [int(np.sum(~corners)), center]
    distance = star_distance(alpha, len(names), int(corners.sum()), centres, replicates)
    star = np.tile(star_points(len(names), distance), (replicates, 1))
    return _with_block(design, star, center, randomize=randomize, seed=seed)


def add_foldover(
    design: pd.DataFrame,
    factors: Sequence[str] | None = None,
    *,
    randomize: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Add a block of the same runs with the signs of some factors reversed, by default of all.

    Reversing all frees the main effects from the two-factor interactions. Reversing one frees
    that factor and its interactions.
    """
    design = to_pandas(design, "design")
    names, coded = coded_design(design)
    folded = names if factors is None else [factors] if isinstance(factors, str) else factors
    if unknown := [name for name in folded if name not in names]:
        raise InputError(f"{unknown[0]!r} is none of the factors {', '.join(names)}.")
    signs = np.where(np.isin(names, folded), -1.0, 1.0)
    return _with_block(design, coded * signs, 0, randomize=randomize, seed=seed)


def add_replicate(design: pd.DataFrame, *, randomize: bool = False, seed: int = 0) -> pd.DataFrame:
    """Add a block that repeats every run."""
    return add_foldover(design, [], randomize=randomize, seed=seed)
