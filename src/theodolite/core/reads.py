"""Keep a record of the files that are read, so that no result is written over one of them.

Every reader goes through `errors.reading`, which adds its file to the open records. A command and a
batch each keep a record while they run, and `files.refuse_overwriting` consults it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, cast

Record = dict[tuple[int, int] | None, Path]
"""Files by their device and inode, which are the same under every name."""
Constructor = TypeVar("Constructor", bound=Callable[..., None])

_PACKAGE = Path(__file__).parents[1]
_records: dict[object, Record] = {}
"""All threads share these, because inputs are decoded on a second thread."""


@contextmanager
def recording_reads() -> Iterator[Record]:
    """Record the files that are read inside the block."""
    _records[key := object()] = {}
    try:
        yield _records[key]
    finally:
        del _records[key]


def remembers_reads(constructor: Constructor) -> Constructor:
    """Make a predictor list the user's files that its constructor reads, for `files_read_by`.

    Those are the files that its arguments name, and any that it reads beside or below them.
    """

    @wraps(constructor)
    def construct(self: Any, *arguments: Any, **keywords: Any) -> None:
        with recording_reads() as record:
            constructor(self, *arguments, **keywords)
        named = [Path(a).expanduser() for a in keywords.values() if isinstance(a, str | PathLike)]
        folders = [path.absolute().parent for path in named if identity(path)]
        self._files_read = tuple(
            file
            for file in record.values()
            if any(map(file.is_relative_to, folders)) and not file.is_relative_to(_PACKAGE)
        )

    return cast(Constructor, construct)


def files_read_by(predictor: object) -> tuple[Path, ...]:
    """The weights, head models, intrinsics and other files that a predictor was built from."""
    return getattr(predictor, "_files_read", ())


def note_read(path: Path) -> None:
    """Add a file to every open record."""
    if (records := [*_records.values()]) and (key := identity(path)):
        for record in records:
            record[key] = path.absolute()


def was_read(path: Path) -> bool:
    """Whether an open record has this file. A deleted file's inode may be in use again."""
    key = identity(path)
    return any(key in record and identity(record[key]) == key for record in [*_records.values()])


def identity(path: Path) -> tuple[int, int] | None:
    """A file's device and inode, or None if there is no such file."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None
