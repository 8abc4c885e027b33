"""Cleaning up when the process is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Terminated(BaseException):
    """Unwinds the stack, as KeyboardInterrupt does for Ctrl-C."""


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Let SIGTERM and SIGHUP run the enclosed `finally` blocks before they end the process.

    By default these signals end Python at once, which would leave temporary files of policy
    rows behind. A signal for which the caller has a handler is left to that handler.
    """
    received: list[int] = []

    def unwind(number: int, _frame: Any) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not cut the cleaning short.
            raise _Terminated

    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main_thread = threading.current_thread() is threading.main_thread()
    taken = [n for n in known if is_main_thread and signal.getsignal(n) is signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
