"""Notice a request to stop, so that the run can save first."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from types import FrameType

STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


class StopRequest:
    """A flag that a signal or a time limit raises."""

    def __init__(self, time_limit: float | None) -> None:
        self._deadline = time.monotonic() + (time_limit or float("inf"))
        self._signal: signal.Signals | None = None

    @property
    def reason(self) -> str | None:
        """Why this process should stop, if it should."""
        if self._signal is not None:
            return self._signal.name
        return "the time limit" if time.monotonic() >= self._deadline else None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Catch the signals. A second Ctrl-C interrupts at once."""
        allowed = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
        before = {number: signal.signal(number, self._receive) for number in allowed}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _receive(self, number: int, _: FrameType | None) -> None:
        if number == self._signal == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = signal.Signals(number)


@contextmanager
def shielding_children() -> Iterator[None]:
    """Processes started in here never see the stop signals, not even while they import.

    Terminals and schedulers signal a whole process group, and a dead loader worker would take
    the loop with it before it has saved.
    """
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # Its first start unblocks signals.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def ignore_interrupts(_worker: int) -> None:
    """The same for a worker on Windows, which has no signal mask to inherit."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
