"""What all kinds of recording have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.geometry.camera import Camera
from theodolite.geometry.rig import Rig

Calibration = Rig | PathLike | Sequence[PathLike] | None

MAX_SAMPLE_STEP = 50
"""A bag must be read in order, so samples come from the start of a long recording."""


@dataclass(frozen=True)
class Capture:
    """One moment of a recording."""

    name: str
    time: float | None
    """In seconds, if the recording has times."""
    read: Callable[[], tuple[Any, Any]]
    """Gives (colour or None, depth), or (left, right or None), each as a path or an array. It
    raises if the frame is damaged or lacks one of its two views."""


@dataclass(frozen=True, kw_only=True)
class Recording:
    """The frames of one camera, in order."""

    captures: Callable[[], Iterator[Capture]]
    length: int
    is_stereo: bool
    files: Sequence[Path]
    """Everything that is read."""
    intrinsics: Camera | Path | None = None
    """A depth camera's, if they were found."""
    assumption: str | None = None
    """A warning for the user, if `intrinsics` are only the usual ones of this layout."""
    depth_scale: float = 1000
    """The counts per metre that integer depth maps have in this layout."""
    calibration: Calibration = None
    """A stereo camera's, if it was found."""

    def sample(self, count: int) -> Iterator[Capture]:
        """Up to `count` frames, evenly spaced."""
        step = int(np.clip(self.length // count, 1, MAX_SAMPLE_STEP))
        return islice(self.captures(), 0, step * count, step)


def capture_of(name: str, time: float | None, first: Any, second: Any) -> Capture:
    """A frame whose two views need no decoding here."""
    return Capture(name, time, lambda: (first, second))


def failed_capture(name: str, time: float | None, message: str) -> Capture:
    """A frame that cannot be read."""

    def fail() -> NoReturn:
        raise TheodoliteError(message)

    return Capture(name, time, fail)


def match_times(times: np.ndarray, others: np.ndarray, *, share: float = 0.75) -> np.ndarray:
    """For each time, the index of the nearest of the sorted `others`, or -1 if none is near.

    Args:
        share: how far apart two times may be, as a share of the shorter of the usual intervals.
    """
    intervals = [np.median(np.diff(one)) for one in (times, others) if len(one) > 1]
    after = np.searchsorted(others, times).clip(max=len(others) - 1)
    before = (after - 1).clip(min=0)
    nearest = np.where(abs(others[before] - times) <= abs(others[after] - times), before, after)
    # Beyond 50 ms, a hand-held camera has moved too far for the two to show the same view.
    return np.where(
        abs(others[nearest] - times) <= min([0.05, *np.multiply(share, intervals)]), nearest, -1
    )


def child(folder: Path, *names: str) -> Path | None:
    """The first of these entries that a folder has, in any letter case."""
    entries = {entry.name.lower(): entry for entry in folder.iterdir()} if folder.is_dir() else {}
    return next((entries[name.lower()] for name in names if name.lower() in entries), None)
