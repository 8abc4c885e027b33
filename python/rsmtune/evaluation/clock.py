"""Dividing a time limit among the search, the final fits and the review."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from rsmtune.spec import RunningLimit

_LONG_LIMIT = 120


class Clock:
    """All moments are monotonic times. Without a limit, each lies at infinity."""

    def __init__(
        self, began: float, limit: float | None, final_rounds: int, *, writes_report: bool
    ) -> None:
        """`final_rounds` counts the final fit, any refit, and any fit without constraints."""
        self.limit = inf if limit is None else float(limit)
        self.end = (limit.began if isinstance(limit, RunningLimit) else began) + self.limit
        self.final_rounds = final_rounds
        self._review = 1.5 + 3 * writes_report + 0.02 * self.limit
        self._rematch = 0.0

    @property
    def fits_end(self) -> float:
        """When the last fit must end, to leave time for the review."""
        return inf if self.limit == inf else self.end - min(self._review, 0.35 * self.limit)

    @property
    def is_long(self) -> bool:
        """Whether there is a limit, and one that leaves time for more than the search."""
        return _LONG_LIMIT <= self.limit < inf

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

    def search_end(self, final_seconds: float) -> float:
        """When the search must stop, if a round of final fits takes this long."""
        final_fits = min(1 + self.final_rounds * final_seconds, 0.3 * self.limit)
        return self.fits_end - min(final_fits + self._rematch, 0.35 * self.limit)

    def next_round_end(self) -> float:
        """When the round of final fits that now begins must end. Those left share the time."""
        end = after_share(1 / max(self.final_rounds, 1), self.fits_end)
        self.final_rounds -= 1
        return end


def after_share(share: float, end: float) -> float:
    """The moment at which a share of the time until `end` has passed."""
    now = time.monotonic()
    return now + share * (end - now)
