"""A quick match at low resolution, which finds the range and notices swapped views."""

from dataclasses import dataclass
from math import ceil, floor

import cv2
import numpy as np

from theodolite.tasks.stereo.matcher.holes import cross_check, remove_specks
from theodolite.tasks.stereo.matcher.matching import SPECK_PIXELS, Matches
from theodolite.tasks.stereo.matcher.sgm import View, Workspace, match_views

WIDEST = 320
LEAST_MATCHED_SHARE = 0.01


@dataclass(frozen=True)
class Survey:
    """What the pair holds, in pixels of disparity at full size."""

    low: int
    high: int
    swapped: bool
    confirmed: float
    """The share of the pixels that match in both directions."""


def survey(
    left: View, right: View, image: np.ndarray, workspace: Workspace | None = None
) -> Survey | None:
    """Search half the width each way. None means that the views have nothing in common.

    Args:
        image: the left view in colour, (H, W, 3) uint8.
    """
    height, width = left.grey.shape
    factor = max(width / WIDEST, float(np.clip(min(width / 80, height / 24), 1, 4)))
    size = max(1, round(height / factor)), round(width / factor)
    views, reach = (left.resized(size), right.resized(size)), size[1] // 2
    both = match_views(*views, -reach, reach, workspace)
    of_left, of_right = (cv2.medianBlur(side, 3) for side in both)
    checked = cross_check(of_left, of_right)
    checked[views[0].unseen] = np.nan
    checked = remove_specks(checked, min(SPECK_PIXELS, checked.size // 8))
    confidence = Matches(*views, of_left, checked, of_right).confidence()
    if np.mean(confidence > 0.5) <= LEAST_MATCHED_SHARE:
        return None
    found = checked[confidence > 0.2]
    swapped = np.mean(found * factor < -1) > 0.9 and _upright(checked, image) < 0.05
    # A stray far match only slows the search, but a missed near object is a gross error. So the
    # far end needs clear matches, and the near end allows for plain floors that run on.
    clear = remove_specks(
        np.where(confidence > 0.5, checked, np.float32(np.nan)), SPECK_PIXELS // 2
    )
    least = (
        found.min() if np.isnan(clear).all() else max(found.min(), np.nanmin(clear) - size[1] / 16)
    )
    most = found.max()
    low, high = (least - 1) * factor, (most + 1 + (most - least) / 12) * factor
    return Survey(floor(low), ceil(high), bool(swapped), float(np.mean(~np.isnan(checked))))


def _upright(disparity: np.ndarray, image: np.ndarray) -> float:
    """Positive where depth runs the right way round, negative where near and far are exchanged.

    Negative disparities alone prove nothing, since converged cameras make them too. But floors
    come nearer towards the bottom, and the left camera's occlusions end at an object's outline.
    """
    rise = disparity[8:] - disparity[:-8]
    rise = rise[np.abs(rise) > 0.25]
    ground = np.sign(rise).mean() if rise.size else 0.0

    rows, columns = np.nonzero(~np.isnan(disparity))
    jump, length = np.diff(disparity[rows, columns]), np.diff(columns) - 1
    is_occlusion = (
        (np.diff(rows) == 0) & (jump >= 2) & (length >= jump / 2) & (length <= 1.5 * jump + 2)
    )
    gaps = np.flatnonzero(is_occlusion)
    if not gaps.size:
        return float(ground)
    image = cv2.resize(image, disparity.shape[::-1], interpolation=cv2.INTER_AREA)
    steps = np.abs(np.diff(image.astype(np.float32), axis=1, append=image[:, -1:])).max(axis=2)
    steps = cv2.dilate(steps, np.ones((1, 3), np.uint8))
    at_start, at_end = steps[rows[gaps], columns[gaps]], steps[rows[gaps], columns[gaps + 1] - 1]
    return float(ground + 1.5 * np.mean((at_end - at_start) / (at_end + at_start + 4)))
