"""OpenPose's training targets: heatmaps, part affinity fields and loss weights.

Cell (row i, column k) of a map lies at pixel (8k + 3.5, 8i + 3.5).
"""

import cv2
import numpy as np

from theodolite.tasks.pose.openpose.config import STRIDE
from theodolite.tasks.pose.skeleton import LIMBS, to_openpose

SIGMA = 7 / STRIDE
"""The standard deviation of a joint's Gaussian peak, in cells."""
HALF_WIDTH = 1.0
"""Half the width of a limb, in cells."""


def heatmaps(people: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Draw (19, H / 8, W / 8) float32 heatmaps of (N, 18, 3) people in an image of size (H, W)."""
    heat = np.zeros((19, size[0] // STRIDE, size[1] // STRIDE), np.float32)
    for person in people:
        across, down = (np.exp(-(d**2) / (2 * SIGMA**2)) for d in _offsets(person[:, :2], size))
        np.maximum(heat[:18], across * (down * (person[:, 2, None, None] > 0)), out=heat[:18])
    heat[18] = 1 - heat[:18].max(axis=0)
    return heat


def affinity_fields(people: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Draw (38, H / 8, W / 8) float32 unit vectors along limbs, averaged where people overlap."""
    shape = size[0] // STRIDE, size[1] // STRIDE
    fields = np.zeros((len(LIMBS), 2, *shape), np.float32)
    counts = np.zeros((len(LIMBS), 1, *shape), np.float32)
    for person in people:
        starts, ends = person[LIMBS[:, 0]], person[LIMBS[:, 1]]
        spans = (ends[:, :2] - starts[:, :2]) / STRIDE
        lengths = np.hypot(*spans.T)
        drawn = (starts[:, 2] > 0) & (ends[:, 2] > 0) & (lengths > 0)
        units = (spans[drawn] / lengths[drawn, None]).astype(np.float32)[..., None, None]
        dx, dy = _offsets(starts[drawn, :2], size)
        along, aside = dx * units[:, 0] + dy * units[:, 1], dx * units[:, 1] - dy * units[:, 0]
        inside = (along >= 0) & (along <= lengths[drawn, None, None]) & (abs(aside) <= HALF_WIDTH)
        fields[drawn] += units * inside[:, None]
        counts[drawn] += inside[:, None]
    return (fields / np.maximum(counts, 1)).reshape(-1, *shape)


def cell_weights(ignored: np.ndarray) -> np.ndarray:
    """Turn an (H, W) ignore mask into (H / 8, W / 8) loss weights: 0 near ignored pixels."""
    dilated = cv2.dilate((ignored > 0).astype(np.uint8), np.ones((16, 16), np.uint8))
    height, width = ignored.shape
    return 1 - cv2.resize(dilated.astype(np.float32), (width // STRIDE, height // STRIDE))


def channel_weights(labelled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute loss weights for the (38,) fields and (19,) heatmaps from (17,) labelled joints."""
    joints = to_openpose(np.repeat(labelled[:, None], 3, axis=1).astype(np.float32))[:, 2]
    return np.repeat(joints[LIMBS].min(axis=1), 2), np.append(joints, joints.min())


def _offsets(points: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Compute the offsets in cells from K points to all cells: (K, 1, w) in x, (K, h, 1) in y."""
    at = ((points - (STRIDE - 1) / 2) / STRIDE).astype(np.float32)[..., None, None]
    rows, columns = (np.arange(side // STRIDE, dtype=np.float32) for side in size)
    return columns - at[:, 0], rows[:, None] - at[:, 1]
