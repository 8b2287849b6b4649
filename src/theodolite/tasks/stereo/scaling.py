"""Trade detail for speed: shrink a pair before it is matched, and enlarge its maps again."""

from dataclasses import replace

import cv2
import numpy as np

from theodolite.tasks.stereo.pair import Pair


def shrink_pair(pair: Pair, scale: float) -> Pair:
    """Multiply a pair's sides by `scale`, to whole pixels, with its raw map and its calibration."""
    height, width = (max(1, round(side * scale)) for side in pair.left.shape[:2])
    if (height, width) == pair.left.shape[:2]:
        return pair
    left, right = (
        cv2.resize(view, (width, height), interpolation=cv2.INTER_AREA)
        for view in (pair.left, pair.right)
    )
    raw = pair.raw
    if raw is not None:
        raw = cv2.resize(raw, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        raw = raw * np.float32(width / pair.left.shape[1])
    rig = pair.rig and pair.rig.resized((height, width))
    return replace(pair, left=left, right=right, raw=raw, rig=rig)


def enlarge_maps(
    disparity: np.ndarray, confidence: np.ndarray, size: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Bring maps to (height, width), in pixels of that size. Depth edges stay sharp."""
    if disparity.shape == size:
        return disparity, confidence
    factor = np.float32(size[1] / disparity.shape[1])
    disparity = disparity * factor
    smooth = cv2.resize(disparity, size[::-1], interpolation=cv2.INTER_LINEAR)
    sharp, confidence = (
        cv2.resize(values, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        for values in (disparity, confidence)
    )
    np.copyto(sharp, smooth, where=cv2.absdiff(smooth, sharp) < factor / 2)
    return sharp, confidence
