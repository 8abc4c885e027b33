"""Designs that can see curvature: central composite, Box-Behnken and definitive screening."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from rsmtune.doe.factors import Floats
from rsmtune.doe.frames import Names, as_frame, factor_names, require_count
from rsmtune.doe.two_level import factorial
from rsmtune.errors import InputError


def central_composite(
    factors: Names,
    *,
    alpha: str | float = "rotatable",
    center: int | Sequence[int] = 4,
    resolution: int | None = None,
) -> pd.DataFrame:
    """A central composite design in coded units: cube, star points and centre points.

    Parameters
    ----------
    factors
        How many, or their names.
    alpha
        The star points' distance: a number; ``"rotatable"``, the fourth root of the cube's
        size; ``"orthogonal"``, which makes the blocks orthogonal to the model or, in one
        block, the squares to one another; ``"face"``, 1; or ``"inscribed"``, the rotatable
        design shrunk into the unit cube.
    center
        Centre points. A pair puts the cube and the star in two blocks, with that many each.
    resolution
        Use a fractional cube of at least this resolution; 5 keeps all interactions apart.

    Examples
    --------
    >>> len(central_composite(5)), len(central_composite(5, resolution=5))
    (46, 30)
    """
    names = factor_names(factors)
    centres = list(center) if isinstance(center, Sequence) else [center]
    if len(centres) > 2:
        raise InputError(f"`center` must be one count or two, not {center!r}.")
    for count in centres:
        require_count("center", count, 0)
    cube, k = factorial(names, resolution=resolution).to_numpy(), len(names)
    n = len(cube)
    if len(centres) == 2:
        orthogonal = np.sqrt(n * (2 * k + centres[1]) / (2 * (n + centres[0])))
    else:
        orthogonal = np.sqrt((np.sqrt(n * (n + 2 * k + centres[0])) - n) / 2)
    named = {"rotatable": n**0.25, "inscribed": n**0.25, "orthogonal": orthogonal, "face": 1.0}
    distance = named.get(alpha) if isinstance(alpha, str) else alpha
    if distance is None or not distance > 0:
        raise InputError(f"`alpha` must be positive or one of {', '.join(named)}, not {alpha!r}.")
    star = np.kron(np.eye(k), [[-distance], [distance]])
    if alpha == "inscribed":
        cube, star = cube / distance, star / distance
    return as_frame(
        [cube, star] if len(centres) == 2 else [np.vstack([cube, star])], names, centres
    )


def box_behnken(factors: Names, *, center: int = 4) -> pd.DataFrame:
    """A Box-Behnken design for 3 to 7 factors: three levels, and no corner of the cube.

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
    # Up to five factors vary in pairs; six or seven in the cyclic triples of a block design.
    triples = [tuple((j + step) % k for step in (0, 1, 3)) for j in range(k)]
    if k == 7:  # the same design, with the factors in their published order
        triples = [(3, 4, 5), (0, 5, 6), (1, 4, 6), (0, 1, 3), (2, 3, 6), (0, 2, 4), (1, 2, 5)]
    parts = []
    for varied in combinations(range(k), 2) if k <= 5 else triples:
        parts.append(np.zeros((2 ** len(varied), k)))
        parts[-1][:, varied] = factorial(len(varied)).to_numpy()
    return as_frame([np.vstack(parts)], names, [center])


def definitive_screening(factors: Names, *, center: int = 1) -> pd.DataFrame:
    """A definitive screening design: about two runs a factor, at three levels.

    It is a conference matrix and its mirror image, so main effects are orthogonal to one
    another and to every second-order term.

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
    return as_frame([np.vstack([half, -half])], names, [center])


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
