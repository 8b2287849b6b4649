"""Mipmaps: textures stored at several sizes, so that distant surfaces do not alias."""

import cv2
import numpy as np

from theodolite.synthetic.tracing.vectors import Vector, inlined

_LEVELS = 7


def build_mipmap(texture: np.ndarray, size: int) -> np.ndarray:
    """Lay ever smaller copies of a texture side by side, in a (size, 2 * size, 3) array.

    `size` is a power of two, 64 or more. Level n begins at column `2 * (size - (size >> n))`.
    """
    levels = np.zeros((size, 2 * size, 3), np.float32)
    for side in (size >> level for level in range(_LEVELS)):
        texture = cv2.resize(texture, (side, side), interpolation=cv2.INTER_AREA)
        levels[:side, 2 * (size - side) :][:, :side] = texture
    return levels


@inlined
def _mirrored(texel: int, side: int) -> int:
    texel &= 2 * side - 1
    return min(texel, 2 * side - 1 - texel)


@inlined
def sample(mipmaps: np.ndarray, texture: int, u: float, v: float, footprint: float) -> Vector:
    """Sample a texture trilinearly, averaging over about `footprint` around (u, v).

    The texture spans 0 to 1, and repeats mirrored.
    """
    size = mipmaps.shape[1]
    level = min(max(np.log2(footprint * size), 0), _LEVELS - 1.001)
    red = green = blue = 0.0
    for coarser in range(2):
        side = size >> (int(level) + coarser)
        x, y = u * side - 0.5, v * side - 0.5
        left, top = int(np.floor(x)), int(np.floor(y))
        level_weight = 1 - abs(level - int(level) - coarser)
        for row in range(top, top + 2):
            for column in range(left, left + 2):
                weight = level_weight * (1 - abs(x - column)) * (1 - abs(y - row))
                i, j = _mirrored(row, side), 2 * (size - side) + _mirrored(column, side)
                red += weight * mipmaps[texture, i, j, 0]
                green += weight * mipmaps[texture, i, j, 1]
                blue += weight * mipmaps[texture, i, j, 2]
    return red, green, blue
