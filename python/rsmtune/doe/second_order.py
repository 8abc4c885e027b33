"""Designs that can see curvature: central composite, Box-Behnken and definitive screening."""

from collections.abc import Sequence
from itertools import combinations
from numbers import Real as Number

import numpy as np
import pandas as pd

from rsmtune.doe.coding import BLOCK
from rsmtune.doe.factors import Floats
from rsmtune.doe.frames import Names, as_design, as_frame, factor_names, require_count
from rsmtune.doe.two_level import factorial
from rsmtune.errors import InputError


def central_composite(
    factors: Names,
    *,
    alpha: str | float = "rotatable",
    center: int | Sequence[int] = 4,
    resolution: int | None = None,
    blocks: int = 1,
    randomize: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """A central composite design: cube, star points and centre points.

    Parameters
    ----------
    factors
        How many, or their names. Or, for a design in natural units, by name a `Real`, `Integer`
        or `Choice`, or the pair of levels that are coded -1 and +1.
    alpha
        The star points' distance: a number; ``"rotatable"``, the fourth root of the cube's
        size; ``"orthogonal"``, which makes the blocks orthogonal to the model or, in one
        block, the squares to one another; ``"spherical"``, as far out as the corners;
        ``"face"``, 1; or ``"inscribed"``, the rotatable design shrunk into the unit cube.
    center
        Centre points. A pair puts the cube and the star in two blocks, with that many each.
    resolution
        Use a fractional cube of at least this resolution; 5 keeps all interactions apart.
    blocks
        Divide the cube into this many blocks, a power of two. The star is then one more.
    randomize, seed
        Shuffle the runs within each block. `std_order` then gives their standard order.

    Examples
    --------
    >>> len(central_composite(5)), len(central_composite(5, resolution=5))
    (46, 30)
    """
    names = factor_names(factors)
    centres = list(center) if isinstance(center, Sequence) else [center]
    if len(centres) not in (1, 2):
        raise InputError(f"`center` must be one count or two, not {center!r}.")
    for count in centres:
        require_count("center", count, 0)
    corners = factorial(names, resolution=resolution, blocks=blocks)
    cubes = np.split(corners.drop(columns=[BLOCK] * (blocks > 1)).to_numpy(), blocks)
    is_blocked = blocks > 1 or len(centres) == 2
    totals = [blocks * centres[0], centres[-1]] if is_blocked else centres
    distance = star_distance(alpha, len(names), len(corners), totals)
    scale = distance if alpha == "inscribed" else 1.0
    parts = [part / scale for part in (*cubes, star_points(len(names), distance))]
    if is_blocked:
        coded = as_frame(parts, names, [centres[0]] * blocks + [centres[-1]])
    else:
        coded = as_frame([np.vstack(parts)], names, centres)
    return as_design(coded, factors, randomize=randomize, seed=seed)


def star_points(factors: int, distance: float) -> Floats:
    """A point to either side of the centre on each axis."""
    return np.asarray(np.kron(np.eye(factors), [[-distance], [distance]]), dtype=float)


def star_distance(
    alpha: str | float, factors: int, corners: int, centres: Sequence[int], replicates: int = 1
) -> float:
    """The distance that `alpha` names. Two `centres` are those of the cube and the star block."""
    star = 2 * factors * replicates
    if len(centres) == 2:
        squared = corners * (star + centres[1]) / (2 * replicates * (corners + centres[0]))
    else:
        squared = (np.sqrt(corners * (corners + star + centres[0])) - corners) / (2 * replicates)
    rotatable = (corners / replicates) ** 0.25
    named = {
        "rotatable": rotatable,
        "inscribed": rotatable,
        "orthogonal": squared**0.5,
        "spherical": factors**0.5,
        "face": 1.0,
    }
    distance = named.get(alpha) if isinstance(alpha, str) else alpha
    if not (isinstance(distance, Number) and 0 < float(distance) < np.inf):
        raise InputError(f"`alpha` must be positive or one of {', '.join(named)}, not {alpha!r}.")
    return float(distance)


def box_behnken(
    factors: Names,
    *,
    center: int = 4,
    blocks: int = 1,
    randomize: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """A Box-Behnken design for 3 to 7 factors: three levels, and no corner of the cube.

    The arguments are those of `factorial`. Four factors can be run in 3 orthogonal `blocks`, and
    five in 2.

    Examples
    --------
    >>> len(box_behnken(3))
    16
    """
    names = factor_names(factors, least=3)
    require_count("center", center, 0)
    k = len(names)
    if k > 7:
        raise InputError(f"Box-Behnken designs take 3 to 7 factors, not {k}.")
    if blocks != 1 and (k, blocks) not in ((4, 3), (5, 2)):
        raise InputError("A Box-Behnken design has 3 `blocks` for 4 factors, 2 for 5, or else 1.")
    # Up to five factors vary in pairs; six or seven in the cyclic triples of a block design.
    triples = [tuple((j + step) % k for step in (0, 1, 3)) for j in range(k)]
    if k == 7:  # the same design, with the factors in their published order
        triples = [(3, 4, 5), (0, 5, 6), (1, 4, 6), (0, 1, 3), (2, 3, 6), (0, 2, 4), (1, 2, 5)]
    parts: list[list[Floats]] = [[] for _ in range(blocks)]
    for varied in combinations(range(k), 2) if k <= 5 else triples:
        points = np.zeros((2 ** len(varied), k))
        points[:, varied] = factorial(len(varied)).to_numpy()
        parts[_block_of(varied, blocks)].append(points)
    coded = as_frame([np.vstack(part) for part in parts], names, [center] * blocks)
    return as_design(coded, factors, randomize=randomize, seed=seed)


def _block_of(varied: Sequence[int], blocks: int) -> int:
    """A block for each pair of factors, such that every block varies each factor equally often."""
    if blocks == 3:
        return (varied[0] ^ varied[1]) - 1
    return int(blocks == 2 and varied[1] - varied[0] in (2, 3))


def definitive_screening(
    factors: Names, *, center: int = 1, randomize: bool = False, seed: int = 0
) -> pd.DataFrame:
    """A definitive screening design: about two runs a factor, at three levels.

    It is a conference matrix and its mirror image, so main effects are orthogonal to one
    another and to every second-order term. The arguments are those of `factorial`.

    Examples
    --------
    >>> len(definitive_screening(6))
    13
    """
    names = factor_names(factors)
    require_count("center", center, 0)
    order = next(n for n in (2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 24, 30) if n >= len(names))
    half = _conference(order)[:, : len(names)]
    half = half[half.any(axis=1)]
    coded = as_frame([np.vstack([half, -half])], names, [center])
    return as_design(coded, factors, randomize=randomize, seed=seed)


def _conference(order: int) -> Floats:
    """A matrix with a zero diagonal, signs elsewhere and orthogonal columns, after Paley."""
    if order == 16:
        c, eye = _conference(8), np.eye(8)
        return np.block([[c, c + eye], [c - eye, -c]])
    # The field of nine elements is the Gaussian integers modulo 3; the others are prime.
    prime = 3 if order == 10 else order - 1
    field = np.add.outer(np.arange(prime), 1j * np.arange(3 if order == 10 else 1)).ravel()

    def reduced(z: np.ndarray) -> np.ndarray:
        return np.asarray(z.real % prime + 1j * (z.imag % prime))

    matrix = np.ones((order, order))
    matrix[1:, 1:] = (
        2.0 * np.isin(reduced(np.subtract.outer(field, field)), reduced(field * field)) - 1
    )
    matrix[1:, 0] = -1 if order % 4 == 0 else 1
    np.fill_diagonal(matrix, 0)
    return matrix
