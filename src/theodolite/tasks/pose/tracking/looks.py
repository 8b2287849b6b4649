"""Tell people apart by the colours of their limbs and trunk."""

import cv2
import numpy as np

from theodolite.tasks.pose.skeleton import Skeleton

_ALONG, _ACROSS = np.linspace(0.15, 0.85, 7), np.array([-0.05, 0, 0.05])
"""Where a limb is sampled, as fractions of its length."""


def look_of(image: np.ndarray, keypoints: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """Describe a person by (L, 4): each limb's median CIELAB colour, and a weight.

    The weight is the limb's length times its ends' confidences, so a missing limb has none.
    """
    starts, ends = keypoints[np.array(skeleton.limbs or [(0, 0)]).T]
    start, end = (points[:, 0] + 1j * points[:, 1] for points in (starts, ends))
    samples = start[:, None] + np.outer(end - start, _ALONG[:, None] + 1j * _ACROSS)
    rows = samples.imag.round().astype(int).clip(0, image.shape[0] - 1)
    columns = samples.real.round().astype(int).clip(0, image.shape[1] - 1)
    colours = cv2.cvtColor(image[rows, columns].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    weights = np.abs(end - start) * starts[:, 2] * ends[:, 2]
    return np.column_stack([np.median(colours, axis=1), weights])


def look_difference(first: np.ndarray, second: np.ndarray) -> float:
    """The mean CIELAB distance over the limbs that both looks have, or 0 if there are none."""
    weights = np.sqrt(first[:, 3] * second[:, 3])
    # Lightness counts for less, because it changes as a person walks into shadow.
    distances = np.linalg.norm((first - second)[:, :3] * [0.6, 1, 1], axis=1)
    return float(weights @ distances / max(weights.sum(), 1e-9))


def blend_looks(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    """Move a look towards a newer one by about `share`, and faster where the old one is unsure."""
    weights = (1 - share) * old[:, 3] + share * new[:, 3]
    shares = share * new[:, 3] / np.maximum(weights, 1e-9)
    return np.column_stack([old[:, :3] + shares[:, None] * (new - old)[:, :3], weights])
