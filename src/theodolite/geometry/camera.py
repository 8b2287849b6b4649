"""A pinhole camera, and a rectified pair of them."""

from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from theodolite.core.errors import TheodoliteError

Size = tuple[int, int]
"""(height, width) in pixels."""


def describe_size(size: tuple[int, ...]) -> str:
    """A (height, width) as people write it: width first."""
    return f"{size[1]} x {size[0]}"


@dataclass(frozen=True, kw_only=True)
class Camera:
    """Pinhole intrinsics in pixels. The centre of the top-left pixel is (0, 0)."""

    fx: float
    fy: float
    cx: float
    cy: float
    size: Size | None = None
    """(height, width) of the pictures that these numbers are for, if known."""

    def __post_init__(self) -> None:
        if not all(map(isfinite, (self.fx, self.fy, self.cx, self.cy))):
            raise TheodoliteError(f"a camera's intrinsics must be finite: {self}.")
        if min(self.fx, self.fy) <= 0:
            raise TheodoliteError(f"focal lengths must be positive, not {self.fx}, {self.fy}.")
        if self.size is not None and min(self.size) < 1:
            raise TheodoliteError(f"{describe_size(self.size)} is not the size of a picture.")

    @property
    def matrix(self) -> np.ndarray:
        """The (3, 3) matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def resized(self, size: Size) -> "Camera":
        """The camera whose pictures are this one's, resampled to (height, width)."""
        if self.size is None:
            return replace(self, size=size)
        across, down = size[1] / self.size[1], size[0] / self.size[0]
        return Camera(
            fx=self.fx * across,
            fy=self.fy * down,
            cx=(self.cx + 0.5) * across - 0.5,
            cy=(self.cy + 0.5) * down - 0.5,
            size=size,
        )

    def unproject(self, depth: np.ndarray) -> np.ndarray:
        """Lift (H, W) depths along z to (H, W, 3) points. NaN stays NaN."""
        rows, columns = np.indices(depth.shape, depth.dtype, sparse=True)
        x, y = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        return np.stack([x * depth, y * depth, depth], axis=-1).astype(depth.dtype, copy=False)


@dataclass(frozen=True, kw_only=True)
class Rig:
    """A rectified stereo pair: two cameras with the same rows, side by side."""

    camera: Camera
    """The left one."""
    baseline: float
    """Metres from the left camera to the right one."""
    disparity_offset: float = 0.0
    """The right camera's cx less the left one's, in pixels: Middlebury's `doffs`."""

    def __post_init__(self) -> None:
        if not (0 < self.baseline < np.inf and isfinite(self.disparity_offset)):
            raise TheodoliteError(
                f"a rig needs a positive baseline and a finite disparity offset, not "
                f"{self.baseline:g} m and {self.disparity_offset:g} px."
            )

    def resized(self, size: Size) -> "Rig":
        """The rig for (height, width) pictures, which must be the calibrated ones, resampled."""
        known = self.camera.size
        # Each side may have been rounded to a whole pixel, in either picture.
        if known and abs(size[0] * known[1] - size[1] * known[0]) > max(sum(size), sum(known)):
            raise TheodoliteError(
                f"the calibration is for {describe_size(known)} pictures, and these are "
                f"{describe_size(size)}, another aspect ratio. Give uncropped pictures, or their "
                "own calibration."
            )
        camera = self.camera.resized(size)
        offset = self.disparity_offset * camera.fx / self.camera.fx
        return replace(self, camera=camera, disparity_offset=offset)

    def depth(self, disparity: np.ndarray) -> np.ndarray:
        """Metres along z for disparities in pixels; NaN at infinity and beyond."""
        total = disparity + np.float32(self.disparity_offset)
        return np.float32(self.camera.fx * self.baseline) / np.where(total > 0, total, np.nan)
