"""Atomic writes: a file appears either complete or not at all."""

import errno
import mimetypes
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.core.reads import identity, was_read

PathLike = str | os.PathLike[str]

UNFINISHED = ".unfinished-"
"""The prefix of a temporary file's name while it is being written."""

_FILE_SUFFIXES = """
    3ds 3mf 7z abc asc avif blend bvh bz2 c3d ckpt dae dat db docx dxf e57 exr fbx feather flv glb
    gltf gz hdf5 hdr heic jfif jsonl las laz log m4v mat md mkv mot mts ndjson npy npz obj off onnx
    parquet pcd pfm pickle pkl ply pt pth pts safetensors sqlite step stl tgz toml trc ts usd usda
    usdz vtk webp wmv xlsx xyz xz yaml yml
"""
"""Those that `mimetypes` lacks. Any other ending, as in `results.v2`, may be a folder's."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write to `path` into an error that says what to do."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Choose a writable location"
        remedy = "Use a shorter name" if error.errno == errno.ENAMETOOLONG else remedy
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
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It is renamed to `path` unless the block raises."""
    temporary = path.with_name(f"{UNFINISHED}{secrets.token_hex(8)}{path.suffix}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                path.lstat()  # A name that is too long should fail before the work, not after.
        yield temporary
        if temporary.exists():
            with writing(path):
                temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Raise if any output is one of `inputs`, or another file that this command has read."""
    sources = {*map(identity, inputs)} - {None}
    for output in outputs:
        if identity(output) in sources or was_read(output):
            raise TheodoliteError(f"{output} is also an input; choose another output.")


def check_folder(path: Path, files: str = "") -> None:
    """Raise if an output folder is a file, or is new and is named like a file.

    Args:
        files: the suffixes of the files that could be named instead, for the message.
    """
    with writing(path):
        if path.is_dir():
            return
        if path.exists():
            raise TheodoliteError(f"{path} is a file; give a folder for the results.")
    suffix = path.suffix.lower()
    if suffix[1:] in _FILE_SUFFIXES.split() or suffix in mimetypes.MimeTypes().types_map[True]:
        other = f", or a file ({files})" if files else ""
        raise TheodoliteError(f"{path} cannot hold the results; name a folder{other}.")


def _flush_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some network file systems cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
