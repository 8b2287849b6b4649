"""Read and write video one frame at a time. Frames are upright, as a player shows them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import appearing_whole, writing
from theodolite.core.optional import require

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")


def is_video(path: Path) -> bool:
    """Whether the file's suffix is that of a video."""
    return path.suffix.lower() in VIDEO_SUFFIXES


@dataclass(frozen=True)
class Video:
    """A video file that yields (H, W, 3) uint8 RGB frames. Each use opens the file again."""

    path: Path

    def __len__(self) -> int:
        """The frame count in the file's header. In some containers it is only an estimate."""
        with self._open() as capture:
            return max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    @property
    def rate(self) -> float:
        """Frames per second, or 30 if the file does not state it."""
        with self._open() as capture:
            rate = capture.get(cv2.CAP_PROP_FPS)
        return rate if 0 < rate <= 1000 else 30.0

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield the frames in order. Raise at the end if there were fewer than the header says."""
        promised, count = len(self), 0
        with self._open() as capture:
            while (frame := capture.read()[1]) is not None:
                count += 1
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        if count < max(0.98 * promised - 1, 1):
            raise TheodoliteError(f"{self.path} breaks off after {count} of its {promised} frames.")

    def frame(self, index: int) -> np.ndarray:
        """Seek to one frame and decode it."""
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
                raise ValueError("no decoder supports it")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        try:
            yield capture
        finally:
            capture.release()


Write = Callable[[np.ndarray], None]


@contextmanager
def writing_video(path: Path, rate: float) -> Iterator[Write]:
    """Give a function that adds an RGB frame to an `.mp4` file, which appears when the block ends.

    The codec is H.264 with the `video` extra, and otherwise MPEG-4, which browsers do not play.
    Both need even sides, so an odd last row or column is dropped. With no frames there is no file.
    """
    encoder = _encoding_h264 if find_spec("av") else _encoding_mpeg4
    with appearing_whole(path) as waiting, writing(path), ExitStack() as stack:
        write: Write | None = None

        def add(frame: np.ndarray) -> None:
            nonlocal write
            height, width = (side - side % 2 for side in frame.shape[:2])
            write = write or stack.enter_context(encoder(waiting, rate, width, height))
            write(np.ascontiguousarray(frame[:height, :width]))

        yield add


@contextmanager
def _encoding_h264(path: Path, rate: float, width: int, height: int) -> Iterator[Write]:
    av = require("av", extra="video")
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        exact = Fraction(rate).limit_denominator(1001)
        stream = container.add_stream("libx264", exact, {"preset": "veryfast", "crf": "20"})
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        yield lambda frame: container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


@contextmanager
def _encoding_mpeg4(path: Path, rate: float, width: int, height: int) -> Iterator[Write]:
    path.touch()  # Fail here with a reason, which OpenCV would not give.
    codec = cv2.VideoWriter.fourcc(*"mp4v")
    writer = cv2.VideoWriter(str(path.resolve()), cv2.CAP_FFMPEG, codec, rate, (width, height))
    if not writer.isOpened():
        raise OSError(f"the encoder does not support frames of {width} x {height}")

    def write(frame: np.ndarray) -> None:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    try:
        yield write
    finally:
        writer.release()
