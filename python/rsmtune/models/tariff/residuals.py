"""What a fit leaves to explain, as least squares sees it, with large claims held in bounds."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from rsmtune.data.columns import Floats, Ints
from rsmtune.models.families import Family, Response
from rsmtune.models.linear.dispersion import robust_dispersion
from rsmtune.models.tariff.bins import row_blocks

# A row's pull is bounded at this many standard deviations, but only for the largest few rows.
_BOUND, _MOST_BOUNDED = 3.0, 0.02
_FEWEST_GROUPS, _SAMPLE = 50, 200_000
# Rows are discounted only if one has this many typical claims, and only while the large ones
# show this many times the dispersion of the small ones.
_LARGE_ROW, _EXCESS = 3.0, 1.3
_HETEROGENEITIES = np.r_[0, np.geomspace(1e-3, 2, 23)]


class Residuals:
    """The link values of a fit in progress, with each row's pull on it and its information.

    Between two calls of `refresh`, the likelihood is taken as quadratic. A `dispersion` is given
    where the response is another model's means, which have no noise to measure it by.
    """

    def __init__(
        self,
        family: Family,
        response: Response,
        start: Floats | None,
        group: Ints | None,
        dispersion: float | None = None,
    ) -> None:
        self.family, self.response = family, response
        self.link_value = np.zeros(len(response.y)) if start is None else start.copy()
        self.link_value += family.balance(response, self.link_value)
        self._group = None if group is None else np.unique(group, return_inverse=True)[1]
        self._known_dispersion = dispersion
        null = robust_dispersion(family, response, response.offset + self.link_value, 1)
        self.null_dispersion = null or 1.0
        self.dispersion = self.row_dispersion = dispersion or self.null_dispersion
        is_whole = family.exposure_is_offset and not (response.y % 1).any()
        #: Whether the response is plain counts, which by chance alone have a dispersion of one.
        self.are_counts = bool(is_whole and np.ptp(response.weight) == 0 and dispersion is None)
        self._least_dispersion = max(float(self.are_counts), 1e-6 * self.null_dispersion)
        is_rare = family.is_probability and np.average(response.y, weights=response.weight) < 0.2
        #: Whether a row can lie far above its mean, but not far below.
        self.is_skewed = bool(family.link.is_multiplicative or is_rare)
        self._most_bounded = int(_MOST_BOUNDED * np.count_nonzero(response.y))
        self.pull, self.weight = np.empty((2, len(response.y)))
        #: The share of its weight that each row keeps.
        self.discount: Floats | float = 1.0
        self.refresh(1)

    def refresh(self, parameters: float) -> None:
        """Take the pulls, the information and the dispersion anew, and move the intercept."""
        family, response = self.family, self.response
        for rows in row_blocks(len(response.y)):
            eta, weight = response.offset[rows] + self.link_value[rows], response.weight[rows]
            self.pull[rows] = -weight * family.slope(response.y[rows], eta)
            self.weight[rows] = weight * family.information(eta) + 1e-300
        self.discount = 1.0
        if self._known_dispersion is None:
            self._discount_large_rows()
            self._bound_pulls()
        shift = self.pull.sum() / self.weight.sum()
        shift = shift if family.link.is_additive else np.clip(shift, -1, 1)
        self.link_value += shift
        self.pull -= self.weight * shift
        if self._known_dispersion is None:
            self._estimate_dispersion(parameters)
        else:
            self.dispersion = self.row_dispersion = self._known_dispersion

    @contextmanager
    def taken_at_their_word(self) -> Iterator[None]:
        """For a while, take counts as they are, with the dispersion that chance alone gives."""
        self._known_dispersion = 1.0
        self.refresh(1)
        yield
        self._known_dispersion = None

    def move(self, change: Floats, codes: NDArray[np.integer]) -> None:
        """Add to each row's link value the change of its cell."""
        for rows in row_blocks(len(codes)):
            by_row = change.take(codes[rows])
            self.link_value[rows] += by_row
            self.pull[rows] -= self.weight[rows] * by_row

    def _discount_large_rows(self) -> None:
        """Let large risks count for less, as far as they vary more than small ones do.

        A fleet or a county has a level of its own, which no number of its claims makes more
        telling of others. Its variance then has a part in its size squared, as in a negative
        binomial. That part is set so that large and small rows show the same dispersion.
        """
        is_large = self.weight > 2 * self.weight.mean()
        if not (self.family.link.is_multiplicative and is_large.any()):
            return
        samples = (np.flatnonzero(rows) for rows in (~is_large, is_large))
        samples = (rows[:: len(rows) // _SAMPLE + 1] for rows in samples)
        small, large = ((self.pull[rows], self.weight[rows]) for rows in samples)

        def dispersion(pull: Floats, weight: Floats, heterogeneity: float) -> float:
            discount = 1 / (1 + heterogeneity * weight)
            return float(np.sum((discount * pull) ** 2) / (discount @ weight))

        one_claim = max(dispersion(*small, 0.0), self._least_dispersion)
        if self.weight.max() < _LARGE_ROW * one_claim:
            return
        for heterogeneity in _HETEROGENEITIES / one_claim:
            usual = max(dispersion(*small, heterogeneity), self._least_dispersion)
            if dispersion(*large, heterogeneity) <= _EXCESS * usual:
                break
        self.discount = 1 / (1 + heterogeneity * self.weight)
        self.pull *= self.discount
        self.weight *= self.discount

    def _bound_pulls(self) -> None:
        """Let the few rows that lie farthest out count only as much as the next ones do."""
        # The dispersion is the pull of one typical claim, which even the shortest policy may have.
        one_claim = 0.0 if self.family.link.is_additive else self.row_dispersion
        distance = np.abs(self.pull) / np.sqrt(self.row_dispersion * (self.weight + one_claim))
        far = np.flatnonzero(distance > _BOUND)
        if len(far) and self._most_bounded:
            next_largest = np.sort(distance[far])[::-1][self._most_bounded :].max(initial=_BOUND)
            self.pull[far] *= np.minimum(next_largest / distance[far], 1)

    def _estimate_dispersion(self, parameters: float) -> None:
        """The variance of the pulls over their information; that of groups' sums, if larger."""

        def dispersion(pulls: Floats) -> float:
            count = len(pulls)
            return float(
                pulls @ pulls / self.weight.sum() * count / max(count - parameters, count / 4)
            )

        self.row_dispersion = max(dispersion(self.pull), self._least_dispersion)
        self.dispersion = self.row_dispersion
        if self._group is not None and self._group.max() >= _FEWEST_GROUPS:
            self.dispersion = max(self.dispersion, dispersion(np.bincount(self._group, self.pull)))
