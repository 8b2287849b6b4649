"""Atomic writes: a file appears either complete or not at all."""

import errno
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from theodolite.core.errors import TheodoliteError

PathLike = str | os.PathLike[str]

UNFINISHED = ".unfinished-"
"""The prefix of a temporary file's name while it is being written."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write to `path` into an error that says what to do."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Choose a writable location"
        raise TheodoliteError(
            f"cannot write {path}: {error.strerror or error}. {remedy} and try again."
        ) from error


def write_atomically(contents: Mapping[Path, bytes], *, staging: Path | None = None) -> None:
    """Write files so that none appears under its name until all are safely on disk.

    Args:
        contents: The bytes of each file. Missing folders are created.
        staging: A folder on the same file system for the temporary files. Default: each target's.
    """
    staged: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            with writing(path):
                if path.is_dir():
                    raise IsADirectoryError(errno.EISDIR, "it is a folder")
                path.parent.mkdir(parents=True, exist_ok=True)
                staged[path] = (staging or path.parent) / f"{UNFINISHED}{secrets.token_hex(8)}"
                with staged[path].open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
        for path, temporary in staged.items():
            with writing(path):
                temporary.replace(path)
            _flush_folder(path.parent)
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()


@contextmanager
def appearing_whole(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It is renamed to `path` unless the block raises."""
    temporary = path.with_name(f"{UNFINISHED}{secrets.token_hex(8)}{path.suffix}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        if temporary.exists():
            with writing(path):
                temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise if any output is the same file as an input, even under another name."""

    def identity(path: Path) -> tuple[int, int]:
        return path.stat().st_dev, path.stat().st_ino

    sources = {identity(source) for source in inputs if source.exists()}
    for output in outputs:
        if output.exists() and identity(output) in sources:
            raise TheodoliteError(f"{output} is also an input; choose another output.")


def _flush_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some network file systems cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
