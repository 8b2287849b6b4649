"""Read the small text files that people edit: settings, calibrations and lists."""

from pathlib import Path

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.limits import MAX_TEXT_BYTES


def read_text(path: Path, kind: str, *, limit: int = MAX_TEXT_BYTES) -> str:
    """Read a UTF-8 file. `kind` describes it in errors, such as "a calibration"."""
    with reading(path, f"{kind} in UTF-8", UnicodeDecodeError):
        if path.stat().st_size > limit:
            raise TheodoliteError(f"{path} is over {limit >> 20} MB, too large to be {kind}.")
        return path.read_text(encoding="utf-8-sig")
