"""The one exception and the one warning that Theodolite gives to its users."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class TheodoliteError(Exception):
    """An error that the user can fix. The message names the input, the cause and the remedy."""


class TheodoliteWarning(UserWarning):
    """A warning that the input looks wrong, or that part of the work failed."""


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
    expected: tuple[type[Exception], ...] = OSError, *failures
    try:
        yield
    except PermissionError as error:
        raise TheodoliteError(f"{path} cannot be read: {error.strerror}.") from error
    except expected as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise TheodoliteError(
            f"{path} cannot be read as {kind}: it is truncated, damaged or of another kind "
            f"({cause})."
        ) from error
