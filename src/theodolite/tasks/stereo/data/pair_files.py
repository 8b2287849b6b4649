"""A stereo pair on disk."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from theodolite.core.cache import fingerprint
from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import describe_size
from theodolite.io.images import ImageLike
from theodolite.io.maps.scalar import read_map
from theodolite.io.video import Video
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.preprocess import PairReader

Split = Literal["train", "val", "test", "unused"]


@dataclass(frozen=True, kw_only=True)
class PairFiles:
    """The files of one stereo pair in a data set. `load` reads them."""

    name: str
    """The pair's path within the data set."""
    left: Path
    """The left view, as an image or a video."""
    right: Path | None = None
    """The right view. None if `left` holds both views side by side."""
    index: int | None = None
    """The frame number, if the files are videos."""
    truth: Path | None = None
    """The left view's true disparity."""
    scale: float | None = None
    """If the truth has 8 bits, the stored value of a disparity of one pixel."""
    unsigned: bool = False
    """Whether to take the absolute value of the truth."""
    visible: Path | None = None
    """Marks the pixels that both cameras see: a mask that is 255 there, or a sparser truth."""
    raw_depth: Path | None = None
    """A depth camera's map of the left view."""
    reader: PairReader = field(default_factory=PairReader, compare=False)
    """Rectifies the views, if it has a calibration."""
    split: Split = "train"
    """KITTI has `val`, and its unlabelled test frames are `unused`. Scene Flow has `test`."""

    @property
    def fingerprint(self) -> str:
        """A cache key that changes when the views, the depth map or the calibration do."""
        files = filter(None, (self.left, self.right, self.raw_depth))
        return fingerprint(*files, *self.reader.files, part=(self.index, self.reader.depth_scale))

    def load(self) -> Pair:
        """Read the files, which must all be of one size."""
        right = self.right and self._view(self.right)
        pair = self.reader.read(self._view(self.left), right, self.raw_depth)
        labels: dict[str, Any] = {}
        if self.truth is not None:
            truth = read_map(self.truth, eight_bit_scale=self.scale)
            truth = np.abs(truth) if self.unsigned else truth
            labels["truth"] = np.where(truth == 0, np.float32(np.nan), truth)
        if self.visible is not None:
            labels["visible"] = read_map(self.visible, eight_bit_scale=255, scale=1) >= 1
        for kind, array in labels.items():
            if array.shape != pair.left.shape[:2]:
                raise TheodoliteError(
                    f"{getattr(self, kind)} is {describe_size(array.shape)}, and its left view is "
                    f"{describe_size(pair.left.shape)}; they must be the same size."
                )
        return replace(pair, **labels)

    def _view(self, path: Path) -> ImageLike:
        return path if self.index is None else Video(path).frame(self.index)
