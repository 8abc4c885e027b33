"""A network's shape, and where each of its weights lies in one flat vector."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from rsmtune.models.families import Family


@dataclass(frozen=True)
class Architecture:
    """A network's inputs, layers, optimizer and family. `xp` is NumPy or TensorFlow."""

    numbers: int
    lookups: int
    levels: int  # rows of the joint embedding table
    binned: tuple[int, int]  # how many of its last blocks are binned numbers, and their size
    dimensions: int
    hidden: tuple[int, ...]
    activation: str
    optimizer: str
    family: Family

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The shapes of the weights, in the order of `Network.weights`."""
        widths = [self.numbers + self.lookups * self.dimensions, *self.hidden, 1]
        layers = [shape for m, n in pairwise(widths) for shape in ((n, m), (n, 1))]
        return [(self.dimensions, self.levels), *layers]

    @property
    def spans(self) -> list[slice]:
        """Where each of the weights lies in the flat vector."""
        ends = accumulate(map(prod, self.shapes), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    def unpack(self, flat: Any, xp: Any) -> list[Any]:
        """Cut the flat vector into weights, and turn bins' steps into their embeddings."""
        table, *layers = (
            xp.reshape(flat[span], shape)
            for span, shape in zip(self.spans, self.shapes, strict=True)
        )
        return [self.mix_bins(table, xp), *layers]

    def mix_bins(self, table: Any, xp: Any, *, backward: bool = False) -> Any:
        """Make each bin's vector the sum of the steps up to it, so that neighbours stay alike."""
        columns, size = self.binned
        if not columns:
            return table
        steps = np.triu(np.ones((size, size), dtype=np.float32))
        steps = (steps - np.float32(0.5)) * np.float32(2 / np.sqrt(size))
        first = self.levels - columns * size
        mixed = xp.reshape(table[:, first:], [-1, size]) @ (steps.T if backward else steps)
        return xp.concat([table[:, :first], xp.reshape(mixed, [table.shape[0], -1])], axis=1)
