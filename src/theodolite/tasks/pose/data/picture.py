"""A picture with its labelled people."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import describe_size
from theodolite.io.images import open_image, read_image


@dataclass(frozen=True, kw_only=True, eq=False)
class Picture:
    """One image of a COCO keypoint file. Its N people are in the file's order, crowds included."""

    path: Path
    id: int | str
    size: tuple[int, int] | None
    """(height, width), if the file states it."""
    source: Path
    """The annotation file."""
    split: str
    """"train", "val" or "test"."""
    joints: np.ndarray
    """(N, 17, 3) float32: x, y and 0 unlabelled, 1 hidden or 2 visible. A crowd has none."""
    boxes: np.ndarray
    """(N, 4) as x0, y0, x1, y1."""
    areas: np.ndarray
    """(N,) square pixels."""
    crowds: np.ndarray
    """(N,) bool."""
    segmentations: tuple[Any, ...]
    """COCO's polygons or run lengths for each person, or None."""
    labelled: np.ndarray
    """(17,) bool: the joints that this data set labels at all. Leave the others out of a loss."""

    def load(self) -> np.ndarray:
        """The (H, W, 3) uint8 RGB pixels that the labels refer to."""
        image = read_image(self.path)
        if self.size in (None, image.shape[:2]):
            return image
        with open_image(self.path) as stored:
            # Some labelling tools disregard the EXIF orientation, and the stated size shows it.
            if stored.size[::-1] == self.size:
                return np.array(stored.convert("RGB"))
        raise TheodoliteError(
            f"{self.path} is {describe_size(image.shape[:2])}, but {self.source} labels it at "
            f"{describe_size(self.size or (0, 0))}; give the picture that was labelled."
        )
