"""Estimate a pair's disparity range, and detect swapped views, by a match at low resolution."""

from dataclasses import dataclass
from math import ceil, floor, inf

import cv2
import numpy as np

from theodolite.core.threads import together
from theodolite.tasks.stereo.matcher.alignment import Correspondences
from theodolite.tasks.stereo.matcher.holes import cross_check, remove_speckles, warp_to_right
from theodolite.tasks.stereo.matcher.matching import SPECKLE_PIXELS, Matches
from theodolite.tasks.stereo.matcher.sgm import CensusImage, Workspace, match_views

MAX_WIDTH = 320
MIN_MATCHED_SHARE = 0.01
CORRESPONDENCES = 600


@dataclass(frozen=True)
class RangeEstimate:
    """The disparity range to search, in pixels at full size, and other facts about the pair."""

    low: int
    high: int
    swapped: bool
    consistency: float
    """The share of the pixels that pass the left-right check."""
    correspondences: Correspondences
    """Matches spread evenly over the image, from which the drift is measured."""


def estimate_range(
    left: CensusImage,
    right: CensusImage,
    workspace: Workspace | None = None,
    lowest: float = -inf,
) -> RangeEstimate | None:
    """Search up to half the width in each direction, but not below the disparity `lowest`.

    Returns None if the views have nothing in common.
    """
    height, width = left.grey.shape
    factor = max(width / MAX_WIDTH, float(np.clip(min(width / 80, height / 24), 1, 4)))
    size = max(1, round(height / factor)), round(width / factor)
    views, reach = together(lambda: left.resized(size), lambda: right.resized(size)), size[1] // 2
    both = match_views(*views, int(max(-reach, min(lowest / factor, 0))), reach, workspace)
    of_left, of_right = (cv2.medianBlur(side, 3) for side in both)
    checked = cross_check(of_left, of_right)
    checked[views[0].unseen] = np.nan
    checked = remove_speckles(checked, min(SPECKLE_PIXELS, checked.size // 8))
    confidence = Matches(*views, of_left, checked, of_right).confidence()
    if np.mean(confidence > 0.5) <= MIN_MATCHED_SHARE:
        return None
    found = checked[confidence > 0.2]
    swapped = np.mean(found * factor < -1) > 0.9 and _depth_order_score(*views, checked) < 0
    # A stray far match only slows the search, but a missed near object is a gross error. So the
    # far limit needs clear matches, and the near limit has a margin for plain floors.
    clear = remove_speckles(
        np.where(confidence > 0.5, checked, np.float32(np.nan)), SPECKLE_PIXELS // 2
    )
    farthest, nearest = found.min(), found.max()
    if not np.isnan(clear).all():
        farthest = max(farthest, np.nanmin(clear) - size[1] / 16)
    low, high = (farthest - 1) * factor, (nearest + 1 + (nearest - farthest) / 12) * factor
    consistency = float(np.mean(~np.isnan(checked)))
    correspondences = _grid_correspondences(
        checked, np.array([width / size[1], height / size[0]], np.float32)
    )
    return RangeEstimate(floor(low), ceil(high), bool(swapped), consistency, correspondences)


def _grid_correspondences(disparity: np.ndarray, scale: np.ndarray) -> Correspondences:
    """Sample the small map's matches on a grid, and multiply them by the (x, y) `scale`."""
    step = max(1, round((disparity.size / CORRESPONDENCES) ** 0.5))
    y, x = np.nonzero(~np.isnan(disparity[step // 2 :: step, step // 2 :: step]))
    y, x = y * step + step // 2, x * step + step // 2
    left, right = (
        np.stack([columns, y], 1, dtype=np.float32) for columns in (x, x - disparity[y, x])
    )
    return (left + 0.5) * scale - 0.5, (right + 0.5) * scale - 0.5


def _depth_order_score(left: CensusImage, right: CensusImage, disparity: np.ndarray) -> float:
    """A score that is positive if the views are in the right order, and negative if swapped.

    Negative disparities prove nothing, since converged cameras give them too. The cues are that
    floors are nearer at the bottom, and that an occlusion has an image edge on its nearer side.
    """
    rise = disparity[8:] - disparity[:-8]
    rise = rise[np.abs(rise) > 0.25]
    mirrored = right.grey[:, ::-1], warp_to_right(disparity)[:, ::-1]
    outlines = np.concatenate([_occlusion_sides(left.grey, disparity), _occlusion_sides(*mirrored)])
    # The constants in the divisors keep a few pixels from deciding the result.
    return float(np.sign(rise).sum() / (rise.size + 1) + 2 * outlines.sum() / (outlines.size + 10))


def _occlusion_sides(grey: np.ndarray, disparity: np.ndarray) -> np.ndarray:
    """Rate each occlusion from -1 (the image edge is on its far side) to 1 (on its near side)."""
    rows, columns = np.nonzero(~np.isnan(disparity))
    jump, length = np.diff(disparity[rows, columns]), np.diff(columns) - 1
    gaps = np.flatnonzero(
        (np.diff(rows) == 0) & (jump >= 2) & (length >= jump / 2) & (length <= 1.5 * jump + 2)
    )
    steps = np.abs(np.diff(grey.astype(np.float32), axis=1, append=grey[:, -1:]))
    steps = cv2.dilate(steps, np.ones((1, 3), np.uint8))
    at_start, at_end = steps[rows[gaps], columns[gaps]], steps[rows[gaps], columns[gaps + 1] - 1]
    return (at_end - at_start) / (at_end + at_start + 4)
