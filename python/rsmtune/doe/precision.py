"""Judging a design before it is run: how precisely it predicts, and which composite to choose."""

from collections.abc import Sequence
from itertools import product
from math import comb

import numpy as np
import pandas as pd

from rsmtune.doe.coding import coded_values
from rsmtune.doe.frames import MAX_RUNS, factor_names, require_count
from rsmtune.doe.growing import coded_design
from rsmtune.doe.second_order import star_distance
from rsmtune.doe.surface import block_columns
from rsmtune.doe.terms import Terms, product_terms, refuse_aliased
from rsmtune.errors import InputError
from rsmtune.frames import to_pandas

_DISTANCES = tuple(step / 10 for step in range(21))


def prediction_variance(
    design: pd.DataFrame,
    distances: Sequence[float] | None = None,
    *,
    directions: pd.DataFrame | None = None,
    order: int = 2,
    interactions: bool = False,
    block: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """The variance of a fitted response, times the number of runs, over the error's variance.

    In a rotatable design it depends only on the distance from the centre.

    Parameters
    ----------
    design
        From one of the design functions, or from `with_coding`.
    distances
        Coded distances from the centre; by default 0 to 2 in steps of 0.1.
    directions
        A row a direction, in coded units. By default they run along one axis, the diagonal of
        two, the diagonal of three, and so on.
    order, interactions, block
        The model, as in `fit_surface`. Predictions are for the first block.

    Examples
    --------
    >>> from rsmtune import central_composite
    >>> prediction_variance(central_composite(2), [1])["variance"].round(3).tolist()
    [3.375, 3.375]
    """
    design = to_pandas(design, "design")
    names, coded = coded_design(design)
    products = product_terms(names, order, interactions=interactions, listed=None)
    terms = Terms.of(design, names, products, block_columns(design, block))
    matrix = terms.matrix(coded, design)
    refuse_aliased(matrix)
    vectors = np.tri(len(names))
    if directions is not None:
        vectors = coded_values(to_pandas(directions, "directions"), names)
    if not (lengths := np.linalg.norm(vectors, axis=1, keepdims=True)).all():
        raise InputError("A row of `directions` is all zeros, which points nowhere.")
    radii = np.atleast_1d(np.asarray(_DISTANCES if distances is None else distances, dtype=float))
    points = ((vectors / lengths)[:, None] * radii[:, None]).reshape(-1, len(names))
    roots = terms.matrix(points).to_numpy() @ np.linalg.pinv(matrix.to_numpy())
    places = pd.DataFrame(
        product(range(1, len(vectors) + 1), radii), None, ["direction", "distance"]
    )
    table = places.join(pd.DataFrame(points, columns=names))
    return table.assign(variance=len(design) * (roots**2).sum(axis=1))


def composite_choices(
    factors: int,
    *,
    corners: Sequence[int] | None = None,
    blocks: Sequence[int] = (1,),
    star_replicates: Sequence[int] = (1,),
    most_center: int = 10,
    most_runs: int | None = None,
) -> pd.DataFrame:
    """Central composite designs, those nearest to being rotatable with orthogonal blocks first.

    Parameters
    ----------
    factors
        How many.
    corners, blocks, star_replicates
        The options for the corners in each cube block, by default all; for the number of cube
        blocks; and for how often each star point is run.
    most_center, most_runs
        The most centre points in a block, and the most runs in all.

    Examples
    --------
    >>> composite_choices(2).loc[0, ["cube_center", "star_center", "runs"]].tolist()
    [1, 1, 10]
    """
    count = len(factor_names(factors, least=2))
    require_count("most_center", most_center, 1)
    options = {
        "corners": corners or [2**count],
        "blocks": blocks,
        "star_replicates": star_replicates,
    }
    options = {name: np.atleast_1d(values).tolist() for name, values in options.items()}
    for name, values in options.items():
        for value in values:
            require_count(name, value, 1)
    rows = []
    centres = range(1, min(most_center, 100) + 1)
    for size, cubes, copies, at_cube, at_star in product(*options.values(), centres, centres):
        cube = size * cubes
        runs = cube + cubes * at_cube + 2 * count * copies + at_star
        # The corners must tell apart the blocks, the slopes and the interactions.
        if cube >= cubes + count + comb(count, 2) and runs <= (most_runs or MAX_RUNS):
            alphas = (
                star_distance(name, count, cube, [cubes * at_cube, at_star], copies)
                for name in ("rotatable", "orthogonal")
            )
            rows.append((size, cubes, at_cube, copies, at_star, runs, *alphas))
    columns = ["corners", "blocks", "cube_center", "star_replicates", "star_center", "runs"]
    table = pd.DataFrame(rows, columns=[*columns, "alpha_rotatable", "alpha_orthogonal"])
    if table.empty:
        raise InputError("None of these designs can fit a second-order surface within `most_runs`.")
    apart = np.log(table["alpha_rotatable"] / table["alpha_orthogonal"]).abs().round(12)
    return table.iloc[np.lexsort((table["runs"], apart))].reset_index(drop=True)
