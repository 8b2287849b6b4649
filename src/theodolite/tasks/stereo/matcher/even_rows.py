"""The matcher on its own: match every second row, and interpolate the rows between.

That halves the time at almost no cost in accuracy. A row's census codes already cover its
neighbours, and disparities keep their full resolution. The network was trained on every row.
"""

import cv2
import numpy as np

from theodolite.core.kernels import njit
from theodolite.core.threads import together
from theodolite.tasks.stereo.matcher.holes import fill_holes
from theodolite.tasks.stereo.matcher.matching import SPECKLE_PIXELS, Matches, match
from theodolite.tasks.stereo.matcher.sgm import CensusImage, Workspace

SAME_SURFACE = 2
"""Pixels. Two rows whose disparities are closer than this are averaged."""


def match_even_rows(
    left: CensusImage, right: CensusImage, low: int, high: int, workspace: Workspace | None = None
) -> Matches:
    """`match` the rows 0, 2, 4 and so on. The maps have half the height."""
    left, right = (view.rows(np.s_[::2]) for view in (left, right))
    return match(left, right, low, high, workspace, median=3, speckle=SPECKLE_PIXELS // 2)


def all_rows(matches: Matches, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dense disparity and the confidence of the left view `grey`, from its even rows."""
    disparity, confidence = np.empty(grey.shape, np.float32), np.empty(grey.shape, np.float32)
    disparity[::2], confidence[::2] = together(
        lambda: fill_holes(matches.checked), matches.confidence
    )
    _fill_odd_rows(disparity, confidence, grey)
    return cv2.medianBlur(disparity, 5), confidence


@njit(cache=True, nogil=True)
def _fill_odd_rows(disparity: np.ndarray, confidence: np.ndarray, grey: np.ndarray) -> None:
    """Average the rows above and below. At a depth edge, take the one with the closer grey."""
    height, width = grey.shape
    for y in range(1, height, 2):
        above, below = y - 1, y + 1 if y + 1 < height else y - 1
        for x in range(width):
            share = np.float32(0.5)
            if abs(disparity[above, x] - disparity[below, x]) >= SAME_SURFACE:
                own = np.int32(grey[y, x])
                share = np.float32(abs(own - grey[above, x]) <= abs(own - grey[below, x]))
            rest = np.float32(1) - share
            disparity[y, x] = share * disparity[above, x] + rest * disparity[below, x]
            confidence[y, x] = share * confidence[above, x] + rest * confidence[below, x]
