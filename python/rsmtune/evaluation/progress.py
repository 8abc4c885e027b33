"""Showing a study's plan and progress."""

import sys
import time
from math import inf
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from rsmtune.doe.factors import Choice
from rsmtune.search.strategy import Strategy

_SECONDS_BETWEEN_LINES = 10


class Display:
    """A bar on a terminal; elsewhere, as in R or a log, a line now and then."""

    def __init__(self, *, shown: bool) -> None:
        self.shown, self._began = shown, time.monotonic()
        self._printed, self._first = self._began, -1
        console = Console(stderr=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
        live = shown and console.is_terminal
        self._bar = Progress(*columns, console=console, transient=True, disable=not live)
        self._task = self._bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def say(self, *lines: str) -> None:
        """Print lines above the bar."""
        for line in lines if self.shown else ():
            print(line, file=sys.stderr, flush=True)

    def update(
        self, stage: str, done: int, total: int, best: float | None, end: float = inf
    ) -> None:
        """Show the stage, the best loss, and the time left at this pace or until `end`."""
        now = time.monotonic()
        self._first = done - 1 if self._first < 0 else self._first
        left = round(
            min((now - self._began) / (done - self._first) * (total - done), max(end - now, 0))
        )
        loss = "none yet" if best is None else f"{best:.6g}"
        text = f"{stage}: best loss {loss}, about {left // 60}:{left % 60:02} left"
        self._bar.update(self._task, description=text, completed=done, total=total)
        if self._bar.disable and now - self._printed > _SECONDS_BETWEEN_LINES:
            self._printed = now
            self.say(f"[{done}/{total}] {text}")


def describe_plan(strategy: Strategy) -> str:
    """The run count by stage, beside the grid that would try three levels of each factor."""
    plan, grid = strategy.plan(), 1
    for factor in strategy.space.values():
        distinct = len({repr(factor.decode(level)) for level in (-1, 0, 1)})
        grid *= len(factor.levels) if isinstance(factor, Choice) and factor.nominal else distinct
    stages = " + ".join(f"{count} {stage}" for stage, count in plan.items() if count)
    return f"Plan: {sum(plan.values())} runs ({stages}); a three-level grid would take {grid:,}."
