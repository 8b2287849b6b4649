"""Stop a run on a signal or at its time limit, at a point from which it can resume."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import ClassVar

STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGUSR1")]
"""On these signals a run saves and stops. Loader workers ignore them."""


class _Stopped(BaseException):
    """Ends the preparation of data. Like `KeyboardInterrupt`, it passes `except Exception`."""


class StopRequest:
    """Notes a signal or the end of the time limit, so that the run can save before it stops."""

    preparing: ClassVar["StopRequest | None"] = None
    """The request of the run whose data this process is preparing, if there is one."""

    def __init__(self, time_limit: float | None) -> None:
        self._deadline = time.monotonic() + (time_limit or inf)
        self._signal: signal.Signals | None = None
        self._torchrun = os.getppid() if "TORCHELASTIC_RUN_ID" in os.environ else None

    @property
    def reason(self) -> str | None:
        """Why this process should stop, or None."""
        if self._signal is not None:
            return self._signal.name
        if self._torchrun not in (None, os.getppid()):  # A signal that it does not pass on.
            return "the end of torchrun"
        return "the time limit" if time.monotonic() >= self._deadline else None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Catch the stop signals. A second Ctrl-C interrupts at once."""
        allowed = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
        before = {number: signal.signal(number, self._receive) for number in allowed}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def prepare(self, action: Callable[[], None]) -> str | None:
        """Run an action that prepares data. Return the reason if it was stopped, and else None.

        A signal stops it at once. The time limit stops it only at a `stop_point`, so that every
        start makes some progress.
        """
        try:
            try:
                StopRequest.preparing = self
                if self._signal is not None:
                    raise _Stopped
                action()
            finally:
                StopRequest.preparing = None
        except _Stopped:
            return self.reason
        return None

    def _receive(self, number: int, _: object) -> None:
        if number == self._signal == signal.SIGINT:
            raise KeyboardInterrupt
        first, self._signal = self._signal is None, signal.Signals(number)
        if first and StopRequest.preparing is self:
            raise _Stopped


def stop_point() -> None:
    """Stop here if a run is preparing its data and should stop. Call it after saving a file."""
    if (request := StopRequest.preparing) is not None and request.reason:
        raise _Stopped
