"""Full and minimum-aberration fractional factorials, with blocks and aliases.

A column of a design in ``2^m`` runs is a product of basic factors, written as an m-bit mask.
"""

from functools import cache
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from rsmtune.doe.coding import BLOCK, STANDARD_ORDER, coded_values, factor_columns, to_coded
from rsmtune.doe.factors import Floats
from rsmtune.doe.frames import Names, as_design, as_frame, factor_names, require_count, require_size
from rsmtune.errors import InputError
from rsmtune.frames import to_pandas

_BEAM = 60
_MAX_FRACTION_BITS = 10


def factorial(
    factors: Names,
    *,
    resolution: int | None = None,
    runs: int | None = None,
    center: int = 0,
    replicates: int = 1,
    blocks: int = 1,
    randomize: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """A two-level factorial design.

    Parameters
    ----------
    factors
        How many, or their names. Or, for a design in natural units, by name a `Real`, `Integer`
        or `Choice`, or the pair of levels that are coded -1 and +1.
    resolution
        Give the smallest fraction of at least this resolution. By default the design is full.
    runs
        Give the fraction of this many runs, a power of two.
    center
        Centre points in each block.
    replicates
        How often each corner is run.
    blocks
        A power of two. Blocks are confounded with the highest interactions available.
    randomize, seed
        Shuffle the runs within each block. `std_order` then gives their standard order.

    Examples
    --------
    >>> factorial(7, resolution=4).shape
    (16, 7)
    """
    names = factor_names(factors)
    for name, value, least in (
        ("center", center, 0),
        ("replicates", replicates, 1),
        ("blocks", blocks, 1),
    ):
        require_count(name, value, least)
    bits = _bits(len(names), resolution, runs)
    require_size(2**bits * replicates)
    columns = _columns(len(names), bits)
    points = _signs(bits, columns)
    labels = (_signs(bits, _block_columns(bits, columns, blocks)) > 0) @ 2 ** np.arange(
        int(blocks).bit_length() - 1
    )
    parts = [np.tile(points[labels == block], (replicates, 1)) for block in range(blocks)]
    coded = as_frame(parts, names, [center] * blocks)
    return as_design(coded, factors, randomize=randomize, seed=seed)


def _bits(count: int, resolution: int | None, runs: int | None) -> int:
    if runs is not None:
        require_count("runs", runs, 2)
        if resolution is not None:
            raise InputError("Give `runs` or `resolution`, not both.")
        if runs & (runs - 1) or not count < runs <= 2**count:
            raise InputError(f"`runs` must be a power of two from {count + 1} to {2**count}.")
        return int(runs).bit_length() - 1
    if resolution is None:
        return count
    require_count("resolution", resolution, 3)
    # Rao's bound: all interactions up to half the resolution need a run each.
    fewest = sum(comb(count, order) for order in range((resolution - 1) // 2 + 1))
    for bits in range((fewest - 1).bit_length(), count):
        if not any(_fraction(count, bits)[0][: resolution - 1]):
            return bits
    return count


def _parities(bits: int, columns: np.ndarray) -> np.ndarray:
    return np.bitwise_count(np.arange(2**bits)[:, None] & columns).astype(np.int64) % 2


def _signs(bits: int, columns: tuple[int, ...]) -> Floats:
    masks = np.array(columns, dtype=np.int64)
    return 1.0 - 2 * ((_parities(bits, masks) + np.bitwise_count(masks)) % 2)


def _columns(count: int, bits: int) -> tuple[int, ...]:
    return tuple(1 << j for j in range(bits)) if bits == count else _fraction(count, bits)[1]


@cache
def _fraction(count: int, bits: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The word-length pattern and columns of the least aberrant fraction, by a beam search.

    The pattern comes from the runs' weights by MacWilliams's identity, which spares listing
    the defining relation.
    """
    basic = tuple(1 << j for j in range(bits))
    if count == bits + 1:
        return (0,) * bits + (1,), (*basic, 2**bits - 1)
    if bits > _MAX_FRACTION_BITS:
        raise InputError(f"Fractions are limited to {2**_MAX_FRACTION_BITS:,} runs.")
    table = _parities(bits, np.arange(2**bits))
    beam: list[tuple[tuple[int, ...], tuple[int, ...]]] = [((), basic)]
    for size in range(bits + 1, count + 1):
        krawtchouk = np.array(
            [
                [
                    sum((-1) ** i * comb(w, i) * comb(size - w, j - i) for i in range(j + 1))
                    for j in range(1, size + 1)
                ]
                for w in range(size + 1)
            ]
        )
        found: dict[tuple[int, ...], tuple[int, ...]] = {}
        for _, columns in beam:
            weights = table + table[list(columns)].sum(axis=0)
            cells = (weights + (size + 1) * np.arange(2**bits)[:, None]).ravel()
            counts = np.bincount(cells, minlength=2**bits * (size + 1)).reshape(2**bits, -1)
            for column, pattern in enumerate((counts @ krawtchouk >> bits).tolist()):
                if column and column not in columns:
                    found.setdefault(tuple(pattern), (*columns, column))
        beam = sorted(found.items())[:_BEAM]
    return beam[0]


def _block_columns(bits: int, columns: tuple[int, ...], blocks: int) -> tuple[int, ...]:
    """Generators whose products are aliased with as few low-order effects as can be found."""
    if blocks & (blocks - 1):
        raise InputError(f"`blocks` must be a power of two, not {blocks}.")
    if blocks == 1:
        return ()
    masks = np.arange(2**bits)
    order = np.where(masks == 0, 0, bits + 1)
    for column in columns:
        order = np.minimum(order, order[masks ^ column] + 1)
    harm = 100.0**-order
    beam = [np.zeros(1, dtype=np.int64)]
    for _ in range(int(blocks).bit_length() - 1):
        found: dict[tuple[float, ...], np.ndarray] = {}
        for group in beam:
            added = harm[group[:, None] ^ masks].sum(axis=0)
            for column in np.unique(added, return_index=True)[1][:_BEAM]:
                wider = np.concatenate([group, group ^ column])
                found.setdefault(tuple(np.sort(harm[wider[1:]])[::-1]), wider)
        beam = [found[key] for key in sorted(found)[:_BEAM]]
    if order[beam[0][1:]].min() < 2:
        raise InputError(f"{2**bits} runs in {blocks} blocks would confound a main effect.")
    return tuple(int(beam[0][1 << j]) for j in range(int(blocks).bit_length() - 1))


def aliases(design: pd.DataFrame, *, order: int = 2) -> dict[str, list[str]]:
    """Each effect that a two-level design can estimate, with those it cannot tell from it.

    Parameters
    ----------
    design
        Coded runs, or a design that carries its coding. Centre points and blocks are ignored.
    order
        The highest interaction considered.

    Examples
    --------
    >>> aliases(factorial(3, runs=4))
    {'x1': ['x2:x3'], 'x2': ['x1:x3'], 'x3': ['x1:x2']}
    """
    design = to_pandas(design, "design")
    require_count("order", order, 1)
    design = to_coded(design) if "space" in design.attrs else design
    names = [name for name in factor_columns(design) if name not in (BLOCK, STANDARD_ORDER)]
    coded = pd.DataFrame(coded_values(design, names), columns=names)
    corners = coded[(coded.abs() == 1).all(axis=1)]
    if corners.empty:
        raise InputError("The design has no run with every factor at -1 or +1.")
    chains: dict[bytes, list[str]] = {np.ones(len(corners), dtype=bool).tobytes(): ["(Intercept)"]}
    for size in range(1, min(order, len(names)) + 1):
        for term in combinations(names, size):
            signs = corners[list(term)].to_numpy().prod(axis=1)
            chains.setdefault((signs == signs[0]).tobytes(), []).append(":".join(term))
    return {first: rest for first, *rest in chains.values() if rest or first != "(Intercept)"}
