"""The cache folder, for files that can be made again, such as generated training data."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any


def cache_folder(kind: str, **settings: Any) -> Path:
    """Return the folder for data of one `kind` made with these settings. It may not exist yet.

    The root is `THEODOLITE_CACHE`, or `theodolite` in the user's cache folder.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("THEODOLITE_CACHE") or home / "theodolite")
    return root / f"{kind}-{_digest(settings)[:16]}"


def fingerprint(*files: Path, part: int | None = None) -> str:
    """Make a cache key from `files`, which changes when one of them is replaced or edited.

    `part` distinguishes several items in the same files, such as the frames of a video.
    """
    stats = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return _digest([stats, part])[:32]


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
