"""Video, a frame at a time, upright as a player shows it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError, reading

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")


def is_video(path: Path) -> bool:
    """By its name."""
    return path.suffix.lower() in VIDEO_SUFFIXES


@dataclass(frozen=True)
class Video:
    """A file whose frames are (H, W, 3) uint8 RGB. It is opened anew for each use."""

    path: Path

    def __len__(self) -> int:
        """What the file says of itself, which some containers only estimate."""
        with self._open() as capture:
            return max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def __iter__(self) -> Iterator[np.ndarray]:
        """The frames in order. Raises after the last readable one, if more were promised."""
        promised, count = len(self), 0
        with self._open() as capture:
            while (frame := capture.read()[1]) is not None:
                count += 1
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        if count < max(0.98 * promised - 1, 1):
            raise TheodoliteError(f"{self.path} breaks off after {count} of its {promised} frames.")

    def frame(self, index: int) -> np.ndarray:
        """One frame, by seeking."""
        with self._open() as capture:
            capture.set(cv2.CAP_PROP_POS_FRAMES, index)
            if (frame := capture.read()[1]) is None:
                raise TheodoliteError(f"frame {index} of {self.path} cannot be read.")
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    @contextmanager
    def _open(self) -> Iterator[cv2.VideoCapture]:
        with reading(self.path, "a video", ValueError):
            capture = cv2.VideoCapture(str(self.path.resolve()), cv2.CAP_FFMPEG)
            if not capture.isOpened():
                raise ValueError("no decoder takes it")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        try:
            yield capture
        finally:
            capture.release()
