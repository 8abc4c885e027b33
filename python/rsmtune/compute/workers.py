"""Worker processes: spawned, single-threaded, and each replaceable on its own.

One thread a worker makes a result independent of the number of workers. One executor a worker
lets a crash or a hang be pinned on its job while the others go on.
"""

import os
import shutil
import signal
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import Any

import joblib
import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from rsmtune.doe.frames import require_count
from rsmtune.errors import DivergedError, InputError, SetupError
from rsmtune.models.libraries import WORKER_THREAD, import_library
from rsmtune.search.trials import Status

#: A job is called with the shared context, in a worker.
Job = Callable[[Any], Any]

ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    **dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"),
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "CUDA_VISIBLE_DEVICES": "-1",
    # Otherwise loky takes a fold's memory for a leak, and restarts the worker with a warning.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(10**15),
}


@dataclass(frozen=True)
class Failure:
    """Why a job gave no result."""

    status: Status
    message: str
    seconds: float = 0.0  # how long a job that was ended had run

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        """The failure that an exception stands for."""
        status = Status.DIVERGED if isinstance(error, DivergedError) else Status.ERROR
        return cls(status, f"{type(error).__name__}: {error}"[:500])


#: Of a job that the deadline cut short or kept from starting, through no fault of its own.
OUT_OF_TIME = Failure(Status.TIMEOUT, "The time limit was reached.")


def _start(parent: int, library: str | None, folder: str) -> None:
    def leave_with_parent() -> None:
        # On Windows, `os.getppid` goes on naming a parent that has died.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    # These signals are the parent's to handle; if it is killed outright, nobody else would end us.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    # TensorFlow and CatBoost write notices straight to the terminal, over the progress bar.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for module in filter(None, ("rsmtune.models.fitted", library)):
        # The first job that needs the library reports why it cannot be loaded.
        with suppress(SetupError):
            import_library(module)


def attempt(job: Job, context: Any) -> Any:
    """A job's result or its `Failure`. What the machine lacks is no failure of the job's."""
    try:
        return job(context)
    except SetupError:
        raise
    except Exception as error:  # noqa: BLE001 - any failure of a run is a recorded outcome
        return Failure.of(error)


@lru_cache(maxsize=1)
def _mapped(path: str) -> Any:
    return joblib.load(path, mmap_mode="c")


def _drop_context() -> None:
    _mapped.cache_clear()


def _in_worker(job: Job, path: str) -> Any:
    return attempt(job, _mapped(path))


class Workers:
    """Runs jobs on a context whose arrays all workers map from one temporary file.

    A job is ended after `timeout` seconds, and all are at `deadline`, a monotonic time.
    Given `gpus`, there is one worker on each.
    """

    def __init__(
        self,
        count: int | None,
        library: str | None,
        timeout: float,
        *,
        gpus: Sequence[str] = (),
    ) -> None:
        if not timeout > 0:
            raise InputError(f"`run_timeout` must be positive, not {timeout!r}.")
        if count is not None:
            require_count("workers", count, 1)
        self.count: int = min(count or len(gpus), len(gpus)) or count or cpu_count()
        self.library, self.timeout, self.gpus = library, timeout, gpus
        self.deadline = inf
        self._pools: dict[int, Any] = {}
        self._shared: list[tuple[Any, Any]] = []
        self._folder: str | None = None

    def warm_up(self) -> None:
        """Let the first workers import their library while the caller prepares the data."""
        for slot in range(min(self.count, 2)):
            self._pool(slot).submit(int)

    def _scratch(self) -> str:
        self._folder = self._folder or tempfile.mkdtemp(prefix="rsmtune-")
        return self._folder

    def _pool(self, slot: int) -> Any:
        if slot not in self._pools:
            gpu = {"CUDA_VISIBLE_DEVICES": self.gpus[slot]} if self.gpus else {}
            arguments = (os.getpid(), self.library, self._scratch())
            self._pools[slot] = ProcessPoolExecutor(
                1, initializer=_start, initargs=arguments, env=ENVIRONMENT | gpu
            )
        return self._pools[slot]

    def _capacity(self) -> int:
        return self.count

    def _queued(self) -> Collection[int]:
        """The slots whose jobs still wait for a core, which is no part of their running time."""
        return ()

    def _share(self, context: Any) -> Any:
        """Put a context where workers find it, and return its address."""
        return joblib.dump(context, f"{self._scratch()}/{len(self._shared)}")[0]

    def as_shared(self, context: Any) -> Any:
        """A context to use in place of this one, which takes no memory beside the workers' copy."""
        address = self._share(context)
        # Windows could not remove a file that is still mapped when the workers close.
        if isinstance(address, str) and os.name == "posix":
            context = joblib.load(address, mmap_mode="c")
        self._shared.append((context, address))
        return context

    def forget(self, context: Any) -> None:
        """Let go of a context that no later job needs."""
        if any(known is context for known, _ in self._shared):
            self._unmap()
        self._shared = [(None, None) if pair[0] is context else pair for pair in self._shared]

    def _unmap(self) -> None:
        """Have the workers free the context that they last used."""
        for pool in self._pools.values():
            if isinstance(pool, ProcessPoolExecutor):
                with suppress(BrokenProcessPool):
                    pool.submit(_drop_context)

    def _submit(self, slot: int, job: Job, address: Any) -> Future[Any]:
        try:
            future: Future[Any] = self._pool(slot).submit(_in_worker, job, address)
        except BrokenProcessPool as error:
            future = Future()
            future.set_exception(error)
        return future

    def _end(self, slot: int) -> None:
        self._pools.pop(slot).shutdown(kill_workers=True)

    def close(self) -> None:
        """End every worker now."""
        for slot in list(self._pools):
            self._end(slot)
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._shared, self._folder = [], None

    def run(self, context: Any, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Each job's place and its result or `Failure`, as they finish."""
        if not any(known is context for known, _ in self._shared):
            self._shared.append((context, self._share(context)))
        address = next(address for known, address in self._shared if known is context)
        waiting, retried = deque(range(len(jobs))), set()
        running: dict[int, tuple[int, Future[Any], float]] = {}
        while waiting or running:
            late = time.monotonic() >= self.deadline
            while late and waiting:
                yield waiting.popleft(), OUT_OF_TIME
            capacity = self._capacity() if waiting else 0
            for slot in range(capacity):
                if waiting and slot not in running and len(running) < capacity:
                    place = waiting.popleft()
                    running[slot] = (
                        place,
                        self._submit(slot, jobs[place], address),
                        time.monotonic(),
                    )
            wait([future for _, future, _ in running.values()], 0.1, FIRST_COMPLETED)
            for slot in running.keys() & self._queued():
                running[slot] = (*running[slot][:2], time.monotonic())
            for slot, (place, future, began) in list(running.items()):
                overdue = time.monotonic() - began >= self.timeout
                if not (future.done() or overdue or late):
                    continue
                del running[slot]
                if not future.done():
                    self._end(slot)
                    ended = Failure(
                        Status.TIMEOUT, f"Ended after {self.timeout:.4g} seconds.", self.timeout
                    )
                    yield place, ended if overdue else OUT_OF_TIME
                elif (error := future.exception()) is None:
                    yield place, future.result()
                elif isinstance(error, SetupError):
                    raise SetupError(str(error))
                else:
                    self._end(slot)
                    if place in retried:
                        yield (
                            place,
                            Failure(Status.CRASHED, f"The worker died twice. {error}"[:500]),
                        )
                    else:
                        # The worker may have been killed from outside, through no fault of the run.
                        retried.add(place)
                        waiting.appendleft(place)


class Threads(Workers):
    """For fits so short that starting a process would take longer.

    A thread cannot be ended. One that is overdue is left to finish, and its result is dropped.
    """

    def warm_up(self) -> None:
        if self.library:
            import_library(self.library)

    def _share(self, context: Any) -> Any:
        return context

    def _submit(self, slot: int, job: Job, address: Any) -> Future[Any]:
        pool = self._pools.setdefault(slot, ThreadPoolExecutor(1, WORKER_THREAD))
        future: Future[Any] = pool.submit(attempt, job, address)
        return future

    def _end(self, slot: int) -> None:
        self._pools.pop(slot).shutdown(wait=False)
