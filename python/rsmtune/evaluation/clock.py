"""Dividing a time limit among the search, the final fits and the review."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from rsmtune.spec import RunningLimit

# A long limit has at least this many seconds, and room for this many fits of the default.
_LONG_LIMIT, _FITS_IN_A_LONG_LIMIT = 120, 20
# Final fits are given this multiple of their estimated time, since early stopping varies by seed.
_MARGIN = 1.5


class Clock:
    """All moments are monotonic times. Without a limit, each lies at infinity."""

    def __init__(
        self,
        began: float,
        limit: float | None,
        needed_rounds: int,
        *,
        compares_unconstrained: bool = False,
        writes_report: bool = False,
    ) -> None:
        """`needed_rounds` counts the final fit and any refit.

        The fit without constraints is one more round, which is left out if time runs short.
        """
        self.limit = inf if limit is None else float(limit)
        self.end = (limit.began if isinstance(limit, RunningLimit) else began) + self.limit
        self._needed_rounds = needed_rounds
        self.final_rounds = needed_rounds + compares_unconstrained
        #: How long the default's first fit took.
        self.default_seconds = 0.0
        self._review = 1.5 + 3 * writes_report + 0.02 * self.limit
        self._rematch = 0.0

    @property
    def fits_end(self) -> float:
        """When the last fit must end, to leave time for the review."""
        return inf if self.limit == inf else self.end - min(self._review, 0.35 * self.limit)

    @property
    def is_long(self) -> bool:
        """Whether there is a limit, and one that leaves time for more than the search."""
        return max(_LONG_LIMIT, _FITS_IN_A_LONG_LIMIT * self.default_seconds) <= self.limit < inf

    def keep_for_review(self, seconds: float) -> None:
        """Set more time aside for the review."""
        self._review += seconds

    @contextmanager
    def keeping_for_rematch(self, share: float) -> Iterator[None]:
        """Meanwhile, end the search early by a share of the limit, for comparing the best."""
        self._rematch = share * self.limit if self.limit < inf else 0.0
        try:
            yield
        finally:
            self._rematch = 0.0

    def default_end(self) -> float:
        """When the default's first fit is given up. Under a short limit it outranks the search."""
        soon = min(time.monotonic() + 60, after_share(0.9, self.fits_end))
        return max(soon, after_share(0.4, self.fits_end))

    def search_end(self, first_seeds: float, all_seeds: float) -> float:
        """When the search must stop, given the seconds that a round of final fits takes.

        The first seeds of the needed rounds get all their time. The rest get a bounded share.
        """
        needed = _MARGIN * self._needed_rounds * first_seeds
        wished = min(1 + _MARGIN * self.final_rounds * all_seeds, 0.3 * self.limit) + self._rematch
        return self.fits_end - max(needed, min(wished, 0.35 * self.limit))

    def longest_round(self) -> float:
        """The most seconds that each needed round of final fits may take, if they begin now."""
        return (self.fits_end - time.monotonic()) / self._needed_rounds

    def longest_safe_round(self) -> float:
        """As `longest_round`, for an estimate that must keep its margin."""
        return self.longest_round() / _MARGIN

    def next_round_end(self) -> float:
        """When the round of final fits that now begins must end. Those left share the time."""
        end = after_share(1 / max(self.final_rounds, 1), self.fits_end)
        self.final_rounds -= 1
        return end


def after_share(share: float, end: float) -> float:
    """The moment at which a share of the time until `end` has passed."""
    now = time.monotonic()
    return now + share * (end - now)
