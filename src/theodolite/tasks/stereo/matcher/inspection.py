"""Everything that is settled before a pair is matched: its range, its drift and what is wrong."""

from dataclasses import dataclass

import cv2
import numpy as np

from theodolite.tasks.stereo.matcher.alignment import Drift, measure_drift
from theodolite.tasks.stereo.matcher.holes import cross_check
from theodolite.tasks.stereo.matcher.matching import black_border
from theodolite.tasks.stereo.matcher.sgm import View, Workspace, match_views
from theodolite.tasks.stereo.matcher.survey import Survey, survey

LEAST_DRIFT = 0.2
"""Below this many pixels, resampling costs more than it gains."""
TRIAL_ROWS = 16


@dataclass(frozen=True)
class Inspection:
    """A pair, ready to match."""

    left: View
    right: View
    """With the drift undone."""
    survey: Survey | None
    """None if the views have nothing in common."""
    drift: Drift | None
    """None unless undoing it improves the match."""


def inspect_pair(
    left_image: np.ndarray, right_image: np.ndarray, workspace: Workspace | None = None
) -> Inspection:
    """Examine two (H, W, 3) uint8 RGB pictures."""
    greys = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (left_image, right_image))
    left, right = (View.of(grey, black_border(grey)) for grey in greys)
    drift = measure_drift(left.grey, right.grey)
    if drift is not None and drift.size >= LEAST_DRIFT:
        grey = drift.undo(right.grey)
        level = View.of(grey, black_border(grey))
        found = survey(left, level, left_image, workspace)
        if found and _agreement(left, level, found) > _agreement(left, right, found):
            return Inspection(left, level, found, drift)
        if found and drift.size < 1:
            return Inspection(left, right, found, None)
    return Inspection(left, right, survey(left, right, left_image, workspace), None)


def _agreement(left: View, right: View, found: Survey) -> int:
    """How many pixels of a few rows, spread over the picture, match in both directions."""
    step = max(1, len(left.grey) // TRIAL_ROWS)
    rows = np.arange(step // 2, len(left.grey), step)
    samples = (View(view.grey[rows], view.census[rows]) for view in (left, right))
    both = match_views(next(samples), next(samples), found.low, found.high)
    return int(np.count_nonzero(~np.isnan(cross_check(*both))))
