"""Running a study's jobs on the user's Ray cluster.

rsmtune only connects. It never starts a cluster: a starting head node queries cloud providers'
metadata addresses, even with usage statistics off.
"""

import itertools
import logging
import os
import re
import socket
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

from rsmtune.compute.workers import ENVIRONMENT, Job, Workers, attempt
from rsmtune.errors import InputError, SetupError

_ADDRESSES = "From a laptop, give ray://HOST:10001; on a node of the cluster, HOST:6379."


class _Register:
    """Lives on the cluster, and knows which jobs have begun."""

    def __init__(self) -> None:
        self._begun: set[int] = set()

    def note(self, ticket: int) -> None:
        """Note that a job begins."""
        self._begun.add(ticket)

    def begun(self) -> set[int]:
        """The tickets of the jobs that have begun."""
        return self._begun


def _on_node(job: Job, context: Any, register: Any, ticket: int) -> Any:
    import ray

    ray.get(register.note.remote(ticket))
    os.environ.update(ENVIRONMENT)
    return attempt(job, context)


class RayWorkers(Workers):
    """A job a core. The data is sent once a node, and a job that a node took down runs again."""

    def __init__(self, address: str, count: int | None, timeout: float) -> None:
        super().__init__(count, None, timeout)
        named = re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d{1,5})", address)
        if not named:
            raise InputError(
                f"`ray` must be a running cluster's HOST:PORT, not {address!r}. {_ADDRESSES}"
            )
        try:
            import ray

            # Ray itself would try a wrong address for minutes.
            socket.create_connection((named[1], int(named[2])), 5).close()
        except ImportError as error:
            raise SetupError("A cluster needs Ray: pip install 'rsmtune[ray]'") from error
        except OSError as error:
            raise SetupError(f"No Ray cluster answers at {address}: {error}") from error
        self._ray, self._address, self._most, self._connected = ray, address, count, False
        self._task = ray.remote(num_cpus=1, max_retries=0)(_on_node)
        self._register: Any = None
        self._tickets = itertools.count()
        self._waiting: dict[int, int] = {}  # by slot, the ticket of a job that has not begun

    def warm_up(self) -> None:
        if not self._ray.is_initialized():
            try:
                self._ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError) as error:
                raise SetupError(
                    f"Ray cannot join {self._address}. {_ADDRESSES} {error}"
                ) from error
            self._connected = True
        if self._register is None:
            lasting = self._ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)
            self._register = lasting(_Register).remote()

    def _queued(self) -> Collection[int]:
        if self._waiting:
            begun = self._ray.get(self._register.begun.remote())
            self._waiting = {
                s: ticket for s, ticket in self._waiting.items() if ticket not in begun
            }
        return self._waiting.keys()

    def _capacity(self) -> int:
        """As many jobs are out as the cluster has cores now, though others may be using some."""
        cores = max(int(self._ray.cluster_resources().get("CPU", 1)), 1)
        return min(cores, self._most or cores)

    def _share(self, context: Any) -> Any:
        self.warm_up()
        return self._ray.put(context)

    def _submit(self, slot: int, job: Job, address: Any) -> Future[Any]:
        self._waiting[slot] = ticket = next(self._tickets)
        self._pools[slot] = self._task.remote(job, address, self._register, ticket)
        future: Future[Any] = self._pools[slot].future()
        return future

    def _end(self, slot: int) -> None:
        self._waiting.pop(slot, None)
        # Ray's own time limits are soft.
        self._ray.cancel(self._pools.pop(slot), force=True)

    def close(self) -> None:
        super().close()
        self._register = None
        if self._connected:
            self._ray.shutdown()
