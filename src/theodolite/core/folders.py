"""Find writable folders for caches, even in a container or a service that has no home."""

import os
import stat
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

from theodolite.core.errors import TheodoliteError, TheodoliteWarning


def user_cache() -> Path:
    """The user's cache folder, which may not exist."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111


@cache
def is_writable(folder: Path) -> bool:
    """Whether files can be written in `folder`, once it is created. This does not create it."""
    if folder.parts[:1] == ("~",):  # A user without a home.
        return False
    try:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=existing).close()
    except (OSError, StopIteration):
        return False
    return True


def fallback_folder() -> Path:
    """`THEODOLITE_CACHE` if it is writable, and otherwise the user's own temporary folder."""
    named = os.environ.get("THEODOLITE_CACHE")
    if named and is_writable(folder := Path(named).expanduser()):
        return folder
    try:
        return _private_folder()
    except OSError as error:
        raise TheodoliteError(
            "neither the home folder nor a temporary folder is writable; set THEODOLITE_CACHE to "
            "a folder that is."
        ) from error


def redirect_unwritable_caches() -> None:
    """Point the libraries' caches to the `fallback_folder`, if their own are not writable.

    Numba chooses a kernel's cache when the kernel is defined, and raises if it finds none. So
    this must run before any module with kernels is imported.
    """
    for variable, usual in (
        ("NUMBA_CACHE_DIR", "numba"),
        ("MPLCONFIGDIR", "matplotlib"),
        ("HF_XET_CACHE", "huggingface/xet"),
    ):
        if not is_writable(Path(os.environ.get(variable) or user_cache() / usual)):
            try:
                os.environ[variable] = str(fallback_folder() / usual)
            except TheodoliteError as error:  # An install that is writable still works.
                warnings.warn(str(error), TheodoliteWarning, stacklevel=1)
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


@cache
def _private_folder() -> Path:
    """A folder that lasts between runs. Nobody else may write there, since kernels are code."""
    if sys.platform == "win32":  # Each user has a temporary folder of their own.
        return Path(tempfile.gettempdir(), "theodolite")
    folder = Path(tempfile.gettempdir(), f"theodolite-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
            return Path(tempfile.mkdtemp(prefix="theodolite-"))
    return folder
