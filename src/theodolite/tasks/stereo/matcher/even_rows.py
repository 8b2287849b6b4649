"""The matcher on its own: match every second row, and interpolate the rows between.

That halves the time at almost no cost in accuracy. A row's census codes already cover its
neighbours, and disparities keep their full resolution. The network needs every row.
"""

import cv2
import numpy as np

from theodolite.core.threads import together
from theodolite.tasks.stereo.matcher.holes import fill_holes, with_odd_rows
from theodolite.tasks.stereo.matcher.matching import Matches, match
from theodolite.tasks.stereo.matcher.sgm import CensusImage, Workspace


def match_even_rows(
    left: CensusImage, right: CensusImage, low: int, high: int, workspace: Workspace | None = None
) -> Matches:
    """`match` the rows 0, 2, 4 and so on. The maps have half the height."""
    left, right = (view.rows(np.s_[::2]) for view in (left, right))
    return match(left, right, low, high, workspace, even_rows=True)


def all_rows(matches: Matches, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dense disparity and the confidence of the left view `grey`, from its even rows."""
    even = together(lambda: fill_holes(matches.checked), matches.confidence)
    disparity, confidence = with_odd_rows(np.stack(even), grey)
    return cv2.medianBlur(disparity, 5), confidence
