"""The folder for what can be made again, such as generated training data."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any


def cache_folder(kind: str, **settings: Any) -> Path:
    """Where things of one `kind`, made with these settings, are kept. It may not exist yet.

    The root is `THEODOLITE_CACHE`, or `theodolite` in the user's cache folder.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("THEODOLITE_CACHE") or home / "theodolite")
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
    return root / f"{kind}-{key}"
