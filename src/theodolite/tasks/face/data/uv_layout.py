"""A UV layout for any head model, in which facial features are always at about the same places.

It is the front view of the head, in millimetres, with the sides stretched outwards.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from theodolite.tasks.face.head_models import default
from theodolite.tasks.face.head_models.linear import LANDMARKS7_OF_68, HeadModel

SIDE = 256
PIXEL_MM = 1.25

_RIGHT_HALF = {
    **{8: (0, -84), 9: (15, -82), 10: (30, -77), 11: (43, -67), 12: (54, -55), 13: (62, -38)},
    **{14: (68, -18), 15: (71, 2), 16: (73, 22)},
    **{22: (11, 42), 23: (22, 46), 24: (34, 48), 25: (45, 47), 26: (55, 40)},
    **{27: (0, 30), 28: (0, 16), 29: (0, 3), 30: (0, -9.7)},
    **{33: (0, -22.5), 34: (6, -21), 35: (12, -19.5)},
    **{42: (16.7, 26.5), 43: (27, 32), 44: (37, 32.3), 45: (45.3, 28.8)},
    **{46: (38, 24.8), 47: (28, 24.6)},
    **{51: (0, -33.2), 52: (5.5, -32.6), 53: (16, -36), 54: (26.2, -44)},
    **{55: (17, -50.5), 56: (8, -54), 57: (0, -54.5)},
    **{62: (0, -42.7), 63: (7, -42.3), 64: (23, -43), 65: (7, -42.5), 66: (0, -43)},
}
"""iBUG's 68 points on the default head, model-labelled from a picture of it."""
_LEFT_FROM_RIGHT = {
    **{left: 16 - left for left in range(8)},
    **{left: 43 - left for left in range(17, 22)},
    **{31: 35, 32: 34, 36: 45, 37: 44, 38: 43, 39: 42, 40: 47, 41: 46},
    **{48: 54, 49: 53, 50: 52, 58: 56, 59: 55, 60: 64, 61: 63, 67: 65},
}
LAYOUT = np.array([_RIGHT_HALF[_LEFT_FROM_RIGHT.get(n, n)] for n in range(68)], float)
LAYOUT[list(_LEFT_FROM_RIGHT), 0] *= -1

Y, X = (np.indices((SIDE, SIDE), np.float32) - (SIDE - 1) / 2) * np.array([[[-1]], [[1]]], "f4")
X, Y = X * PIXEL_MM, Y * PIXEL_MM


@dataclass(frozen=True, kw_only=True, eq=False)
class UvLayout:
    """The texture coordinates of one head model, in millimetres."""

    positions: np.ndarray
    """(V, 2) positions of the vertices."""
    features: np.ndarray
    """(68, 2) iBUG landmarks: the model's own, or else `LAYOUT` scaled to its seven landmarks."""

    @classmethod
    def of(cls, head: HeadModel) -> Self:
        seven = head.landmarks7(head.mean)
        origin = seven.mean(axis=0)
        if head.landmarks68 is None or head.name == default.NAME:
            stretch = 1000 * seven[:, :2].std(axis=0) / LAYOUT[LANDMARKS7_OF_68].std(axis=0)
            features = LAYOUT * stretch
        else:
            features = 1000 * (head.landmarks68(head.mean) - origin)[:, :2]
        x, y, z = 1000 * (head.mean - origin).T
        # Vertices behind the ears are moved to the scalp, at the top of the texture.
        positions = np.c_[x * (1 + np.maximum(-35 - z, 0) / 70), y + 8 * np.maximum(-125 - z, 0)]
        edge = (SIDE / 2 - 2) * PIXEL_MM
        return cls(positions=positions.clip(-edge, edge), features=features)


def to_pixels(positions: np.ndarray) -> np.ndarray:
    """Convert (..., 2) millimetres, with y up, to pixels of the texture."""
    return positions * [1, -1] / PIXEL_MM + (SIDE - 1) / 2


def draw(*shapes: np.ndarray, width: float | None = None, blur: float = 0.6) -> np.ndarray:
    """Draw a (SIDE, SIDE) alpha mask of (N, 2) polygons, or of lines of `width`, in millimetres."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    corners = [(8 * to_pixels(shape)).round().astype(np.int32) for shape in shapes]
    if width is None:
        cv2.fillPoly(canvas, corners, 255, shift=3)
    else:
        cv2.polylines(canvas, corners, False, 255, max(round(width / PIXEL_MM), 1), shift=3)
    return cv2.GaussianBlur(canvas, (0, 0), blur / PIXEL_MM).astype(np.float32) / 255
