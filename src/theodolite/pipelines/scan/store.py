"""Frames kept in a temporary file, so that memory does not grow with the length of a scan."""

import os
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.files import writing
from theodolite.geometry.camera import Camera
from theodolite.pipelines.scan.rgbd import RgbdImage


@dataclass(frozen=True, slots=True)
class _Record:
    offset: int
    lengths: tuple[int, ...]
    """In bytes: of the inverse depth, the confidence and the colour."""
    camera: Camera
    noise: float
    unit: float
    """The inverse depth of one count."""


class FrameStore:
    """A list of frames on disk, at about 0.7 MB for each VGA frame. The file has no name."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._records: list[_Record] = []

    def append(self, image: RgbdImage) -> int:
        """Store a frame and return its index. Depths under 1/16 of the median are dropped."""
        unit = 16 / image.median_depth / 65535
        counts = np.rint(image.inverse_depth / np.float32(unit))
        pieces = [np.where(counts <= 65535, counts, 0).astype(np.uint16).tobytes(), b"", b""]
        if image.confidence is not None:
            pieces[1] = np.rint(255 * image.confidence).astype(np.uint8).tobytes()
        if image.colour is not None:
            quality = cv2.IMWRITE_JPEG_QUALITY, 95
            pieces[2] = cv2.imencode(".jpg", image.colour, quality)[1].tobytes()
        with self._lock, writing(Path(tempfile.gettempdir())):
            offset = self._file.seek(0, os.SEEK_END)
            self._file.writelines(pieces)
            self._file.flush()
        lengths = tuple(map(len, pieces))
        self._records.append(_Record(offset, lengths, image.camera, image.noise, unit))
        return len(self._records) - 1

    def read(self, index: int, *, with_colour: bool = True) -> RgbdImage:
        """The frame that `append` stored under `index`."""
        record = self._records[index]
        with self._lock:
            self._file.seek(record.offset)
            counts, confidence, jpeg = (
                np.frombuffer(self._file.read(length), np.uint8) for length in record.lengths
            )
        size = record.camera.size
        assert size is not None
        return RgbdImage(
            camera=record.camera,
            inverse_depth=counts.view(np.uint16).reshape(size) * np.float32(record.unit),
            noise=record.noise,
            colour=cv2.imdecode(jpeg, cv2.IMREAD_COLOR) if len(jpeg) and with_colour else None,
            confidence=confidence.reshape(size) / np.float32(255) if len(confidence) else None,
        )
