"""Take a run folder for one process, and send the trainer's messages to the screen and its log."""

import errno
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import UNFINISHED, writing
from theodolite.io.run_folder import RunFolder

SCREEN_ONLY = {"screen_only": True}
"""As a message's `extra`: keep it out of `train.log`."""


@contextmanager
def claim(run: RunFolder) -> Iterator[None]:
    """Hold the run. The lock is the system's, on the open log, so it ends with the process."""
    with ExitStack() as stack:
        with writing(run.log):
            run.root.mkdir(parents=True, exist_ok=True)
            log = stack.enter_context(run.log.open("ab", buffering=0))
            if not _lock(log):
                raise TheodoliteError(
                    f"{run.root} is in use by another training process. Stop that one, or choose "
                    "another folder."
                )
            for leftover in run.root.rglob(f"{UNFINISHED}*"):
                leftover.unlink()
        logger, handler = logging.getLogger("theodolite"), _Messages(log, run.log)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        yield


class _Messages(logging.Handler):
    def __init__(self, log: BinaryIO, path: Path) -> None:
        super().__init__()
        self._log, self._path = log, path

    def emit(self, record: logging.LogRecord) -> None:
        message = ("warning: " if record.levelno > logging.INFO else "") + record.getMessage()
        if not getattr(record, "log_only", False):
            print(message, file=sys.stderr, flush=True)
        if not getattr(record, "screen_only", False):
            line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n"
            with writing(self._path):
                self._log.write(line.encode(errors="replace"))


def _lock(file: BinaryIO) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(2**30)  # Windows bars readers from a locked byte, so take one past the end.
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        print(
            f"warning: cannot lock {file.name} ({error.strerror}); start only one run here.",
            file=sys.stderr,
        )
    return True
