"""The one exception and the one warning that Theodolite gives to its users."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from theodolite.core.reads import note_read

_OUT_OF_MEMORY = re.compile(
    r"can(no|')t allocate memory|not enough memory|out of memory|insufficient memory"
    r"|failed to allocate|bad_alloc|bad allocation|can't start new thread|pthread_create failed"
    r"|failed to map segment|could not create a primitive$",
    re.IGNORECASE,
)
"""What PyTorch, OpenCV, ONNX Runtime, threads and imports raise instead of `MemoryError`."""


class TheodoliteError(Exception):
    """An error that the user can fix. The message names the input, the cause and the remedy."""


class TheodoliteWarning(UserWarning):
    """A warning that the input looks wrong, or that part of the work failed."""


def first_line(error: BaseException) -> str:
    """The first line of a library's message, or else the name of the error's type."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def enough_memory() -> Iterator[None]:
    """Convert any library's way of running out of memory to a `TheodoliteError`."""
    try:
        yield
    except TheodoliteError:
        raise
    except Exception as error:
        if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
            raise
        raise TheodoliteError(
            "there is not enough memory; give a smaller input or batch, or allow more memory."
        ) from error


@contextmanager
def reading(path: Path, kind: str, *failures: type[Exception]) -> Iterator[None]:
    """Convert `OSError` and `failures`, raised while reading `path`, to an error that names it.

    Args:
        kind: The expected kind of file, with its article, such as "an image".
    """
    if not path.exists():
        raise TheodoliteError(f"{path} does not exist; check the path.")
    if path.is_dir():
        raise TheodoliteError(f"{path} is a folder; give {kind}.")
    note_read(path)
    expected: tuple[type[Exception], ...] = OSError, *failures
    try:
        with enough_memory():
            yield
    except PermissionError as error:
        raise TheodoliteError(f"{path} cannot be read: {error.strerror}.") from error
    except expected as error:
        raise TheodoliteError(
            f"{path} cannot be read as {kind}: it is truncated, damaged or of another kind "
            f"({first_line(error)})."
        ) from error
