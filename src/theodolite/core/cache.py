"""The cache folder, for files that can be made again, such as generated training data."""

import dataclasses
import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import atomic_path, writing
from theodolite.core.folders import fallback_folder, is_writable, user_cache

READERS_VERSION = 2
"""Part of every `fingerprint`. Raise it when a reader gives other values for the same file."""


def cache_folder(kind: str, **settings: Any) -> Path:
    """Return the folder for data of one `kind` made with these settings. It may not exist yet.

    The root is `THEODOLITE_CACHE`, or else `theodolite` in the user's cache folder.

    Args:
        settings: All that the data depends on: JSON values, arrays and dataclasses.
    """
    if not (root := os.environ.get("THEODOLITE_CACHE")):
        usual = user_cache() / "theodolite"
        root = str(usual if is_writable(usual) else fallback_folder())
    return Path(root).expanduser() / f"{kind}-{_digest(settings)[:16]}"


def fingerprint(*files: Path, part: Any = None) -> str:
    """Make a cache key from `files`, which changes when one of them is replaced or edited.

    `part` is whatever else the cached value depends on, such as the number of a video's frame.
    """
    stats = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return _digest([READERS_VERSION, stats, part])[:32]


def read_checked(path: Path, *, key: str = "") -> bytes | None:
    """Read what `write_checked` stored with this `key`. None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data, checksum = stored[:-32], stored[-32:]
    return data if _checksum(data, key) == checksum else None


def write_checked(path: Path, data: bytes, *, key: str = "") -> None:
    """Store `data` with a checksum. If that is impossible, it is just not stored."""
    with suppress(TheodoliteError), atomic_path(path) as temporary, writing(path):
        temporary.write_bytes(data + _checksum(data, key))


def _checksum(data: bytes, key: str) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_plain).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """Convert a dataclass or an array to JSON values."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
