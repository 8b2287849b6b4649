"""Textures at several sizes, so that distant surfaces do not shimmer."""

import cv2
import numpy as np
from numba import njit

_LEVELS = 7

Vector = tuple[float, float, float]


def pyramid(texture: np.ndarray, size: int) -> np.ndarray:
    """Ever smaller copies side by side: level n begins at column 2 size - 2 (size >> n).

    Args:
        size: the side of the first copy, a power of two from 64 up.
    """
    copies = np.zeros((size, 2 * size, 3), np.float32)
    for side in (size >> level for level in range(_LEVELS)):
        texture = cv2.resize(texture, (side, side), interpolation=cv2.INTER_AREA)
        copies[:side, 2 * (size - side) :][:, :side] = texture
    return copies


@njit(inline="always")
def _mirrored(texel: int, side: int) -> int:
    texel &= 2 * side - 1
    return min(texel, 2 * side - 1 - texel)


@njit(cache=True, nogil=True, fastmath=True)
def sample(pyramids: np.ndarray, texture: int, u: float, v: float, footprint: float) -> Vector:
    """The colour around (u, v), over about `footprint`; the texture spans 0 to 1 and mirrors."""
    size = pyramids.shape[1]
    level = min(max(np.log2(footprint * size), 0), _LEVELS - 1.001)
    red = green = blue = 0.0
    for coarser in range(2):
        side = size >> (int(level) + coarser)
        x, y = u * side - 0.5, v * side - 0.5
        left, top = int(np.floor(x)), int(np.floor(y))
        share = 1 - abs(level - int(level) - coarser)
        for row in range(top, top + 2):
            for column in range(left, left + 2):
                weight = share * (1 - abs(x - column)) * (1 - abs(y - row))
                i, j = _mirrored(row, side), 2 * (size - side) + _mirrored(column, side)
                red += weight * pyramids[texture, i, j, 0]
                green += weight * pyramids[texture, i, j, 1]
                blue += weight * pyramids[texture, i, j, 2]
    return red, green, blue
