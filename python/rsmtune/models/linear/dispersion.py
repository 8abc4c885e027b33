"""How much a response varies about a fit, beyond its family's variance function."""

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.models.families import Family, Response

# No few rows may decide a penalty: this many of the largest count only as the next one does.
_TRIMMED_ROWS = 3


def _squared_slopes(family: Family, response: Response, eta: Floats) -> tuple[Floats, float]:
    """Each row's squared pull on the fit, and the sum that a dispersion of one would give."""
    pulls = response.weight * family.slope(response.y, eta)
    return pulls**2, float(response.weight @ family.information(eta))


def robust_dispersion(family: Family, response: Response, eta: Floats, parameters: float) -> float:
    """The dispersion as a ratio of sums, for a fit with this many effective `parameters`.

    Pearson's is a mean of ratios, in which one claim on a policy of a few hours outweighs
    thousands of others. Here it counts as one claim.
    """
    squares, expected = _squared_slopes(family, response, eta)
    trimmed = min(_TRIMMED_ROWS, int(np.count_nonzero(response.y)) // 10)
    largest = np.partition(squares, -trimmed - 1)[-trimmed - 1]
    rows = len(squares)
    return float(
        squares.clip(max=largest).sum() / expected * rows / max(rows - parameters, 0.1 * rows)
    )


def dispersion_for_errors(
    family: Family, response: Response, eta: Floats, parameters: int
) -> float:
    """The dispersion by which standard errors are scaled.

    It is Pearson's, as in R's quasi families. Counts and occurrences that vary no more and no
    less than their family allows keep its dispersion of one.
    """
    if family.exposure_is_offset:
        squares, expected = _squared_slopes(family, response, eta)
        own = response.weight * family.information(eta)
        excess = squares - own
        if abs(squares.sum() - expected) <= 3 * np.sqrt(len(excess)) * excess.std() and (
            squares.sum() < 2 * expected
        ):
            return 1.0
    mean = family.mean(eta)
    pearson = response.weight @ ((response.y - mean) ** 2 / family.variance(mean))
    return float(pearson) / max(len(mean) - parameters, 1)
