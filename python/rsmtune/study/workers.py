"""Worker processes: spawned, single-threaded, and each replaceable on its own.

One thread a worker makes a result independent of the number of workers. One executor a worker
lets a crash or a hang be pinned on its job while the others go on.
"""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from rsmtune.errors import DivergedError, InputError

#: A job is called with the shared context, in a worker.
Job = Callable[[Any], Any]

_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    **dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"),
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}
_shared: dict[str, Any] = {}


@dataclass(frozen=True)
class Failure:
    """Why a job gave no result."""

    status: str
    message: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        """The failure that an exception stands for."""
        status = "diverged" if isinstance(error, DivergedError) else "error"
        return cls(status, f"{type(error).__name__}: {error}"[:500])


def _start(parent: int, library: str | None) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # Ctrl-C is the parent's to handle; if it is killed outright, nobody else would end us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    # TensorFlow and CatBoost write notices straight to the terminal, over the progress bar.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if library:
        import_module(library)


def _attempt(job: Job, context: Any) -> Any:
    try:
        return job(context)
    except Exception as error:  # noqa: BLE001 - any failure of a run is a recorded outcome
        return Failure.of(error)


def _in_worker(job: Job, context: Any) -> Any:
    if context is not None:
        _shared["context"] = context
    return _attempt(job, _shared["context"])


class Workers:
    """Runs jobs on a shared context, which each worker is sent once."""

    def __init__(self, count: int | None, library: str | None, timeout: float) -> None:
        if not timeout > 0:
            raise InputError(f"`run_timeout` must be positive, not {timeout!r}.")
        self.count, self.library, self.timeout = count or cpu_count(), library, timeout
        self._pools: dict[int, Any] = {}
        self._contexts: dict[int, Any] = {}

    def warm_up(self) -> None:
        """Let the first workers import their library while the caller prepares the data."""
        for slot in range(min(self.count, 2)):
            self._pool(slot).submit(int)

    def _pool(self, slot: int) -> Any:
        if slot not in self._pools:
            arguments = (os.getpid(), self.library)
            self._pools[slot] = ProcessPoolExecutor(
                1, initializer=_start, initargs=arguments, env=_ENVIRONMENT
            )
        return self._pools[slot]

    def _submit(self, slot: int, job: Job, context: Any) -> Future[Any]:
        unsent = None if self._contexts.get(slot) is context else context
        try:
            future: Future[Any] = self._pool(slot).submit(_in_worker, job, unsent)
        except BrokenProcessPool as error:
            future = Future()
            future.set_exception(error)
        self._contexts[slot] = context
        return future

    def _end(self, slot: int) -> None:
        self._contexts.pop(slot, None)
        self._pools.pop(slot).shutdown(kill_workers=True)

    def close(self) -> None:
        """End every worker now."""
        for slot in list(self._pools):
            self._end(slot)

    def run(self, context: Any, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Each job's place and its result or `Failure`, as they finish."""
        waiting, retried = deque(range(len(jobs))), set()
        running: dict[int, tuple[int, Future[Any], float]] = {}
        while waiting or running:
            for slot in range(self.count):
                if waiting and slot not in running:
                    place = waiting.popleft()
                    running[slot] = (
                        place,
                        self._submit(slot, jobs[place], context),
                        time.monotonic(),
                    )
            wait([future for _, future, _ in running.values()], 0.2, FIRST_COMPLETED)
            for slot, (place, future, began) in list(running.items()):
                if not future.done() and time.monotonic() - began < self.timeout:
                    continue
                del running[slot]
                if not future.done():
                    self._end(slot)
                    yield place, Failure("timeout", f"Ended after {self.timeout:g} seconds.")
                elif (error := future.exception()) is None:
                    yield place, future.result()
                else:
                    self._end(slot)
                    if place in retried:
                        yield place, Failure("crashed", f"The worker died twice. {error}"[:500])
                    else:
                        # The worker may have been killed from outside, through no fault of the run.
                        retried.add(place)
                        waiting.appendleft(place)


class Threads(Workers):
    """For fits so short that starting a process would take longer. They must release the GIL."""

    def warm_up(self) -> None:
        import_module(str(self.library))

    def run(self, context: Any, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        pool = ThreadPoolExecutor(self.count)
        try:
            places = {pool.submit(_attempt, job, context): i for i, job in enumerate(jobs)}
            for future in as_completed(places):
                yield places[future], future.result()
        finally:
            pool.shutdown(cancel_futures=True)
