"""A pinhole camera."""

from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from theodolite.core.errors import TheodoliteError

Size = tuple[int, int]
"""(height, width) in pixels."""


def describe_size(size: tuple[int, ...]) -> str:
    """Format a (height, width) for a message, as "width x height"."""
    return f"{size[1]} x {size[0]}"


@dataclass(frozen=True, kw_only=True)
class Camera:
    """Pinhole intrinsics in pixels. The centre of the top-left pixel is (0, 0)."""

    fx: float
    """The focal length along x."""
    fy: float
    """The focal length along y."""
    cx: float
    """The x of the principal point."""
    cy: float
    """The y of the principal point."""
    size: Size | None = None
    """(height, width) of the images that these intrinsics belong to, if known."""

    def __post_init__(self) -> None:
        if not all(map(isfinite, (self.fx, self.fy, self.cx, self.cy))):
            raise TheodoliteError(f"a camera's intrinsics must be finite: {self}.")
        if min(self.fx, self.fy) <= 0:
            raise TheodoliteError(f"focal lengths must be positive, not {self.fx}, {self.fy}.")
        if self.size is not None and min(self.size) < 1:
            raise TheodoliteError(f"{describe_size(self.size)} is not the size of a picture.")

    @property
    def matrix(self) -> np.ndarray:
        """The (3, 3) intrinsic matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def resized(self, size: Size) -> "Camera":
        """Scale the intrinsics for images that were resized to (height, width)."""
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
        """Convert an (H, W) map of depth along z to (H, W, 3) float points in the same unit."""
        depth = depth.astype(np.result_type(depth, np.float32), copy=False)
        rows, columns = np.indices(depth.shape, depth.dtype, sparse=True)
        x, y = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        return np.stack([x * depth, y * depth, depth], axis=-1).astype(depth.dtype, copy=False)
