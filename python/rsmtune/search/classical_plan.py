"""Fitting the classical sequence of designs to a budget."""

from dataclasses import dataclass
from functools import cache
from itertools import product

from rsmtune.doe.factors import Space
from rsmtune.doe.two_level import factorial
from rsmtune.errors import InputError
from rsmtune.search.strategy import CONFIRMATION

_FULL_UP_TO = 7  # more factors get a fraction even without a budget


@dataclass(frozen=True)
class Partition:
    """The sizes of one pass through the classical sequence."""

    corners: int  # of the screening design
    center: int  # centre points in each design
    steps: int  # along the path of descent
    factors: int  # in the central composite design
    resolution: int | None  # of its cube; None is the full cube
    replicates: int  # of the candidate and of the default, for the verdict
    default_is_centre: bool

    @property
    def stages(self) -> dict[str, int]:
        """The runs in each stage. Confirmation includes one run of the predicted optimum."""
        cube = _size(self.factors, self.resolution) if self.factors else 0
        defaults = max(self.replicates - self.center * self.default_is_centre, 0)
        return {
            "screening": self.corners + self.center,
            "descent": self.steps,
            "ccd": cube and cube + 2 * self.factors + self.center,
            CONFIRMATION: bool(cube) + self.replicates + defaults,
        }

    @property
    def total(self) -> int:
        """All its runs."""
        return sum(self.stages.values())


@cache
def _size(factors: int, resolution: int | None) -> int:
    return len(factorial(factors, resolution=resolution))


def fit_layout(
    space: Space, movable: int, budget: int | None, center: int | None, steps: int | None
) -> Partition:
    """The best layout within a budget; without one, the textbook's full designs.

    A tight budget first costs resolution, centre points and steps, and then factors in the
    central composite design, which keeps those with the largest effects.
    """
    k = len(space)
    # Every level of a nominal factor needs a degree of freedom, and the error needs one.
    terms = 1 + sum(max(count - 1, 1) for count in space.level_counts)
    fewest = 1 << (terms - 1).bit_length()
    resolutions = [3, 4] + [5] * (k <= 15)
    sizes = [_size(k, r) for r in resolutions] + [2**k] * (k <= _FULL_UP_TO)
    corners = sorted({max(size, fewest) for size in sizes})
    cubes = [(p, 5) for p in range(bool(movable), min(movable, 15) + 1)]
    cubes += [(movable, None)] * (movable <= _FULL_UP_TO)  # type: ignore[list-item]
    at_centre = all(f.nominal or f.default == f.decode(0) for f in space.values())
    layouts = [
        Partition(n, n_center, n_steps, p, resolution, replicates, at_centre)
        for n, n_center, n_steps, (p, resolution), replicates in product(
            corners,
            range(1, 5) if center is None else [center],
            ([*range(2, 11)] if steps is None else [steps]) if movable else [0],
            cubes,
            range(2, 5),
        )
    ]
    affordable = [layout for layout in layouts if budget is None or layout.total <= budget]
    if not affordable:
        raise InputError(
            f"The classical strategy needs at least {min(each.total for each in layouts)} runs "
            f"for these {k} factors, but `budget` is {budget}. The default strategy needs fewer."
        )
    return max(
        affordable,
        key=lambda each: (
            min(each.factors, 2),
            min(each.steps, 3),
            min(each.center, 2),
            each.factors,
            min(each.replicates, 3),
            each.corners >= _size(k, 4),
            min(each.steps, 5),
            each.center,
            each.replicates,
            each.total,
        ),
    )
