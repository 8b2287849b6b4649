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
    """The files of one pair."""

    name: str
    left: Path
    right: Path | None = None
    """Unset: `left` holds both views side by side."""
    index: int | None = None
    """Which frame, if the files are videos."""
    truth: Path | None = None
    scale: float | None = None
    """Counts to a pixel in an 8-bit truth."""
    unsigned: bool = False
    """The truth's sign means nothing."""
    visible: Path | None = None
    """A mask that is 255, or a second truth that is known, where both cameras see."""
    raw_depth: Path | None = None
    """A depth camera's own map."""
    reader: PairReader = field(default_factory=PairReader, compare=False)
    split: Split = "train"
    """KITTI has `val`, and its unlabelled test frames are `unused`. Scene Flow has `test`."""

    @property
    def fingerprint(self) -> str:
        """A name for what is derived from the views and the raw map. It changes when they do."""
        files = filter(None, (self.left, self.right, self.raw_depth))
        return fingerprint(*files, *self.reader.files, part=self.index)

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
