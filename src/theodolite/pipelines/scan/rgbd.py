"""A depth map with its colour picture, and what can be measured on the depth map alone.

The noise of structured-light and stereo cameras grows with the square of the depth, so it is
constant in inverse depth. Inverse depth is also linear across the picture of a plane. Filters and
normals therefore work on inverse depth, with 0 where it is unknown.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from theodolite.core.kernels import njit
from theodolite.geometry.camera import Camera

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})

MIN_KNOWN_DEPTH = 0.005
"""A frame needs a depth for this share of its pixels."""
EDGE_STEP = 0.04
"""Neighbouring depths that differ by more than this share, plus noise, are on separate surfaces."""


@dataclass(frozen=True, kw_only=True, eq=False)
class RgbdImage:
    """Maps of one size, as seen by one pinhole camera."""

    camera: Camera
    inverse_depth: np.ndarray
    """(H, W) float32, in 1 / metres. 0 where unknown."""
    noise: float
    """The standard deviation of the inverse depth. At depth z, the depth's own is `noise * z²`."""
    colour: np.ndarray | None = None
    """(H, W, 3) uint8 RGB."""
    confidence: np.ndarray | None = None
    """(H, W) float32, from 0 to 1. Only depth from stereo matching has one."""

    @property
    def has_depth(self) -> bool:
        """Whether enough of the depth is known to use the frame."""
        return bool(np.mean(self.inverse_depth[::4, ::4] > 0) >= MIN_KNOWN_DEPTH)

    @cached_property
    def median_depth(self) -> float:
        """The median of the known depths, in metres. NaN if there are none."""
        sample = self.inverse_depth[::4, ::4]
        return float(1 / np.median(sample[sample > 0])) if sample.any() else np.nan


def add_offset(image: RgbdImage, offset: float) -> RgbdImage:
    """The frame with a constant added to its known inverse depths."""
    if not offset:
        return image
    inverse = image.inverse_depth
    return replace(image, inverse_depth=np.maximum(inverse + offset, 0) * (inverse > 0))


def invert_depth(depth: np.ndarray) -> np.ndarray:
    """The reciprocal of each positive value, and 0 for the rest, including NaN."""
    return np.divide(1, depth, out=np.zeros(depth.shape, np.float32), where=depth > 0)


def estimate_noise(inverse_depth: np.ndarray) -> float:
    """Estimate the standard deviation of an inverse depth map from its roughness."""
    # Sensors smooth over several pixels, so adjacent pixels would show too little of the noise.
    step = max(2, round(max(inverse_depth.shape) / 100))
    grid = inverse_depth[::step, ::step]
    left, middle, right = grid[:, :-2], grid[:, 1:-1], grid[:, 2:]
    known = (left > 0) & (middle > 0) & (right > 0)
    if not known.any():
        return 0.0
    # A second difference has six times the variance. Quantised depth can have a median of zero,
    # so this takes the 68th percentile, which is one standard deviation.
    return float(np.percentile(np.abs(left - 2 * middle + right)[known], 68) / np.sqrt(6))


def pinhole(camera: Camera) -> tuple[float, float, float, float]:
    """(fx, fy, cx, cy), as the kernels take a camera."""
    return float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)


def halve_camera(camera: Camera) -> Camera:
    """The camera of `halve`'s result."""
    assert camera.size is not None
    return Camera(
        fx=camera.fx / 2,
        fy=camera.fy / 2,
        cx=(camera.cx - 0.5) / 2,
        cy=(camera.cy - 0.5) / 2,
        size=(camera.size[0] // 2, camera.size[1] // 2),
    )


def halve_image(image: RgbdImage) -> RgbdImage:
    """The frame at half its width and height."""
    return replace(
        image,
        camera=halve_camera(image.camera),
        inverse_depth=halve(image.inverse_depth, image.noise),
        colour=None if image.colour is None else halve_picture(image.colour),
        confidence=None if image.confidence is None else halve_picture(image.confidence),
    )


def halve_picture(picture: np.ndarray) -> np.ndarray:
    """Average each 2 x 2 block. An odd last row or column is dropped."""
    height, width = picture.shape[0] // 2, picture.shape[1] // 2
    even = picture[: 2 * height, : 2 * width]
    return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)


@kernel
def halve(inverse_depth: np.ndarray, noise: float) -> np.ndarray:
    """Average each 2 x 2 block. A block that spans a depth edge takes the nearer surface."""
    out = np.zeros((inverse_depth.shape[0] // 2, inverse_depth.shape[1] // 2), np.float32)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            a, b = inverse_depth[2 * y, 2 * x], inverse_depth[2 * y, 2 * x + 1]
            c, d = inverse_depth[2 * y + 1, 2 * x], inverse_depth[2 * y + 1, 2 * x + 1]
            limit = max(max(a, b, c, d) * (1 - 2 * EDGE_STEP) - 4 * noise, 0.0)
            total, count = 0.0, 0
            for value in (a, b, c, d):
                if value > limit:
                    total += value
                    count += 1
            if count >= 2:
                out[y, x] = total / count
    return out


@kernel
def _slope(before: float, here: float, after: float, noise: float) -> float:
    """A central difference, or a one-sided one beside an edge. NaN between two edges."""
    limit = EDGE_STEP * here + 4 * noise
    back, forward = here - before, after - here
    if before > 0 and after > 0 and abs(forward - back) < limit:
        return (back + forward) / 2
    smaller = back if abs(back) < abs(forward) else forward
    return smaller if abs(smaller) < min(2 * limit, here / 2) else np.nan


@kernel
def estimate_normals(
    inverse_depth: np.ndarray, camera: tuple[float, float, float, float], noise: float, reach: int
) -> np.ndarray:
    """(H, W, 3) unit normals that face the camera, from pixels `reach` away. Zero where unknown."""
    fx, fy, cx, cy = camera
    height, width = inverse_depth.shape
    normals = np.zeros((height, width, 3), np.float32)
    for y in range(height):
        for x in range(width):
            here = inverse_depth[y, x]
            if here <= 0:
                continue
            left = inverse_depth[y, x - reach] if x >= reach else np.float32(0)
            right = inverse_depth[y, x + reach] if x + reach < width else np.float32(0)
            above = inverse_depth[y - reach, x] if y >= reach else np.float32(0)
            below = inverse_depth[y + reach, x] if y + reach < height else np.float32(0)
            dx = _slope(left, here, right, noise) / reach
            dy = _slope(above, here, below, noise) / reach
            nx, ny, nz = dx * fx, dy * fy, here - dx * (x - cx) - dy * (y - cy)
            length = np.sqrt(nx * nx + ny * ny + nz * nz)
            if length > 0:
                normals[y, x, 0] = -nx / length
                normals[y, x, 1] = -ny / length
                normals[y, x, 2] = -nz / length
    return normals


@kernel
def fill_shadows(inverse_depth: np.ndarray) -> np.ndarray:
    """Fill each gap in a row from its farther end.

    The gap beside an outline is background that the projector or the second camera did not see.
    """
    out = inverse_depth.copy()
    for y in range(out.shape[0]):
        last = -1
        for x in range(out.shape[1]):
            if out[y, x] > 0:
                value = out[y, x] if last < 0 else min(out[y, x], out[y, last])
                for gap in range(last + 1, x):
                    out[y, gap] = value
                last = x
        if last >= 0:
            for gap in range(last + 1, out.shape[1]):
                out[y, gap] = out[y, last]
    return out
