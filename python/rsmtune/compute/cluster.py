"""Running a study's jobs on the user's Ray cluster.

rsmtune only connects. It never starts a cluster: a starting head node queries cloud providers'
metadata addresses, even with usage statistics off.
"""

import logging
import os
import re
import socket
from concurrent.futures import Future
from typing import Any

from rsmtune.compute.workers import ENVIRONMENT, Job, Workers, attempt
from rsmtune.errors import InputError, SetupError


def _on_node(job: Job, context: Any) -> Any:
    os.environ.update(ENVIRONMENT)
    return attempt(job, context)


class RayWorkers(Workers):
    """A job a core. The data is sent once a node, and a job that a node took down runs again."""

    def __init__(self, address: str, count: int | None, timeout: float) -> None:
        super().__init__(count, None, timeout)
        named = re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d{1,5})", address)
        if not named:
            raise InputError(f"`ray` must be a running cluster's HOST:PORT, not {address!r}.")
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

    def warm_up(self) -> None:
        if not self._ray.is_initialized():
            self._ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
            self._connected = True

    def _capacity(self) -> int:
        """Only as many jobs are out as there are cores now, so that none times out in a queue."""
        cores = max(int(self._ray.cluster_resources().get("CPU", 1)), 1)
        return min(cores, self._most or cores)

    def _share(self, context: Any) -> Any:
        self.warm_up()
        return self._ray.put(context)

    def _submit(self, slot: int, job: Job, address: Any) -> Future[Any]:
        self._pools[slot] = self._task.remote(job, address)
        future: Future[Any] = self._pools[slot].future()
        return future

    def _end(self, slot: int) -> None:
        # Ray's own time limits are soft.
        self._ray.cancel(self._pools.pop(slot), force=True)

    def close(self) -> None:
        super().close()
        if self._connected:
            self._ray.shutdown()
