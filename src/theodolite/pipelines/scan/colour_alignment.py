"""Find and undo a misregistration between the colour pictures and the depth maps.

Where the depth has an outline, the colour usually has an edge. The search maximises the colour
gradient across the depth outlines of a few frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import minimize

from theodolite.pipelines.scan import rgbd
from theodolite.pipelines.scan.rgbd import RgbdImage, kernel

MIN_OUTLINE_POINTS = 300
MIN_GAIN = 1.25
"""The edges must be this much stronger after a correction, or the pictures are left as they are."""
_WIDTH = 320
"""The search runs on pictures of this width."""


@dataclass(frozen=True, kw_only=True)
class ColourOffset:
    """Where a depth pixel is in the colour picture. Lengths are shares of the picture's width."""

    scale: float
    """About the picture's centre: the colour camera's focal length over the depth camera's."""
    shift: tuple[float, float]
    """Along x and y."""
    parallax: float
    """A further shift along x, at an inverse depth of 1 / metre."""

    def undo(self, image: RgbdImage) -> RgbdImage:
        """The frame with its colour picture resampled into the depth camera's pixels."""
        if image.colour is None:
            return image
        height, width = image.inverse_depth.shape
        y, x = np.indices((height, width), np.float32, sparse=True)
        x = self.scale * (x - (width - 1) / 2) + (width - 1) / 2 + self.shift[0] * width
        y = self.scale * (y - (height - 1) / 2) + (height - 1) / 2 + self.shift[1] * width
        x = x + self.parallax * width * rgbd.fill_shadows(image.inverse_depth)
        colour = cv2.remap(
            image.colour, x, y.repeat(width, 1), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return replace(image, colour=colour)


def find_colour_offset(images: Sequence[RgbdImage]) -> ColourOffset | None:
    """The offset that these frames share. None if they are in register, or show too little."""
    images = [image for image in images if image.colour is not None]
    outlines = [_outline_points(image, number) for number, image in enumerate(images)]
    if sum(map(len, outlines)) < MIN_OUTLINE_POINTS:
        return None
    points = np.vstack(outlines)
    points = np.ascontiguousarray(points[:: len(points) // 4000 + 1])
    # With inverse depth relative to its mean, the parallax does not disturb the shift.
    mean_inverse = float(points[:, 5].mean())
    points[:, 5] = points[:, 5] / mean_inverse - 1
    gradients = np.array([_colour_gradients(image) for image in images])

    def strength(parameters: np.ndarray, stride: int = 1) -> float:
        """The parameters are in pixels; the first is how far the scale moves the side edges."""
        zoom, shift_x, shift_y, parallax = map(float, parameters)
        scale = 1 + 2 * zoom / _WIDTH
        return _edge_strength(gradients, points, stride, scale, shift_x, shift_y, parallax)

    grid = np.mgrid[-24:25:3, -12:13:2, -10:11:2, 0:1].reshape(4, -1).T.astype(float)
    starts = grid[np.argsort([-strength(parameters, 4) for parameters in grid])[:4]]
    simplex = np.vstack([np.zeros(4), 2 * np.eye(4)])
    fits = [
        minimize(
            lambda parameters: -strength(parameters),
            start,
            method="Nelder-Mead",
            options={"initial_simplex": start + simplex, "xatol": 0.05, "fatol": 1e-3},
        )
        for start in starts
    ]
    best = min(fits, key=lambda fit: fit.fun)
    # The best of many tries gains something by chance, and more so on few points.
    chance = 1 + 8 / np.sqrt(len(points))
    if -best.fun <= MIN_GAIN * chance * strength(np.zeros(4)):
        return None
    zoom, shift_x, shift_y, parallax = map(float, best.x / _WIDTH)
    if len(images) < 3 and abs(2 * zoom) < 0.03:
        return None  # In a single frame, a shift may only mean that the colour was taken later.
    return ColourOffset(
        scale=1 + 2 * zoom, shift=(shift_x - parallax, shift_y), parallax=parallax / mean_inverse
    )


def _small_size(image: RgbdImage) -> tuple[int, int]:
    height, width = image.inverse_depth.shape
    return _WIDTH, round(height * _WIDTH / width)


def _outline_points(image: RgbdImage, number: int) -> np.ndarray:
    """(N, 6): the frame's number, x, y, the direction across the outline, and inverse depth."""
    size, square = _small_size(image), np.ones((3, 3), np.uint8)
    filled = rgbd.fill_shadows(image.inverse_depth)
    inverse = cv2.resize(filled, size, interpolation=cv2.INTER_NEAREST_EXACT)
    known = cv2.resize(image.inverse_depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    near, far = cv2.dilate(inverse, square), cv2.erode(inverse, square)
    is_step = (far > 0) & (near - far > 2 * rgbd.EDGE_STEP * near + 6 * image.noise)
    y, x = np.nonzero(is_step & (cv2.dilate(known, square) == near))
    across = np.column_stack(
        [cv2.Sobel(inverse, cv2.CV_32F, *order, ksize=5)[y, x] for order in ((1, 0), (0, 1))]
    )
    across /= np.linalg.norm(across, axis=1, keepdims=True) + 1e-9
    return np.column_stack([np.full(len(x), number), x, y, across, near[y, x]])


def _colour_gradients(image: RgbdImage) -> np.ndarray:
    """(H, W, 2) gradients, divided by their local strength so that clutter does not attract."""
    assert image.colour is not None
    grey = cv2.cvtColor(image.colour, cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, _small_size(image), interpolation=cv2.INTER_AREA)
    log = cv2.GaussianBlur(np.log(grey + np.float32(20)), (0, 0), 0.8)
    dy, dx = np.gradient(log)
    local = cv2.GaussianBlur(np.hypot(dx, dy), (0, 0), 4) + 0.01
    return np.dstack([dx / local, dy / local])


@kernel
def _edge_strength(
    gradients: np.ndarray,
    points: np.ndarray,
    stride: int,
    scale: float,
    shift_x: float,
    shift_y: float,
    parallax: float,
) -> float:
    """The mean colour gradient across the outlines, less the gradient along them."""
    height, width = gradients.shape[1:3]
    total, count = 0.0, 1
    for i in range(0, len(points), stride):
        u = scale * (points[i, 1] - (width - 1) / 2) + (width - 1) / 2 + shift_x
        v = scale * (points[i, 2] - (height - 1) / 2) + (height - 1) / 2 + shift_y
        u += parallax * points[i, 5]
        count += 1
        if 0 <= u < width - 1 and 0 <= v < height - 1:
            frame, x, y = int(points[i, 0]), int(u), int(v)
            gx = gy = 0.0
            for dy in range(2):
                for dx in range(2):
                    weight = abs(1 - dx - (u - x)) * abs(1 - dy - (v - y))
                    gx += weight * gradients[frame, y + dy, x + dx, 0]
                    gy += weight * gradients[frame, y + dy, x + dx, 1]
            across = abs(gx * points[i, 3] + gy * points[i, 4])
            total += max(across - abs(gy * points[i, 3] - gx * points[i, 4]), 0.0)
    return total / count
