"""Everything that is settled before a pair is matched: its range, its drift and what is wrong."""

from dataclasses import dataclass

import cv2
import numpy as np

from theodolite.core.threads import together
from theodolite.tasks.stereo.matcher.alignment import Drift, measure_drift, pixel_scale
from theodolite.tasks.stereo.matcher.holes import cross_check
from theodolite.tasks.stereo.matcher.matching import black_border
from theodolite.tasks.stereo.matcher.sgm import View, Workspace, match_views
from theodolite.tasks.stereo.matcher.survey import Survey, survey

LEAST_DRIFT = 0.2
"""Below this many pixels, resampling costs more than it gains."""
TRIAL_ROWS = 16
DOUBTFUL = 0.5
"""A survey that confirms less than this share may be looking at rows that do not correspond."""
SEARCH_WIDTH = 200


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

    @property
    def rectified(self) -> bool:
        """Whether the drift is no more than a well rectified pair can have."""
        return self.drift is None or self.drift.size <= 1.25 * pixel_scale(self.left.grey.shape[1])


def inspect_pair(
    left_image: np.ndarray, right_image: np.ndarray, workspace: Workspace | None = None
) -> Inspection:
    """Examine two (H, W, 3) uint8 RGB pictures."""
    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (left_image, right_image)]

    def as_given() -> tuple[View, View, Survey | None]:
        left, right = (View.of(grey, black_border(grey)) for grey in greys)
        return left, right, survey(left, right, left_image, workspace)

    def levelled() -> tuple[Drift, View] | None:
        drift = measure_drift(*greys)
        return (drift, _levelled(greys[1], drift)) if drift and drift.size >= LEAST_DRIFT else None

    (left, right, found), correction = together(as_given, levelled)
    if correction is not None:
        drift, level = correction
        # The survey's picture is so small that a drift of under a pixel means nothing to it.
        anew = found if drift.size < 1 else survey(left, level, left_image, workspace)
        if anew and _agreement(left, level, anew.low, anew.high) > _agreement(left, right, anew.low, anew.high):
            return Inspection(left, level, anew, drift)
    if (found is None or found.confirmed < DOUBTFUL) and (drift_by_rows := _search_rows(left, right)):
        level = _levelled(right.grey, drift_by_rows)
        anew = survey(left, level, left_image, workspace)
        if anew and anew.confirmed > 1.25 * (found.confirmed if found else 0.15):
            return Inspection(left, level, anew, drift_by_rows)
    return Inspection(left, right, found, None)


def _levelled(grey: np.ndarray, drift: Drift) -> View:
    grey = drift.undo(grey)
    return View.of(grey, black_border(grey))


def _search_rows(left: View, right: View) -> Drift | None:
    """Try whole offsets at low resolution, for scenes whose features are too few or all alike."""
    height, width = left.grey.shape
    size = height * SEARCH_WIDTH // width, SEARCH_WIDTH
    if width < SEARCH_WIDTH or size[0] < 2 * TRIAL_ROWS:
        return None
    left, right = left.resized(size), right.resized(size)

    def agreement(offset: int) -> int:
        moved = View(np.roll(right.grey, -offset, axis=0), np.roll(right.census, -offset, axis=0))
        return _agreement(left, moved, -SEARCH_WIDTH // 2, SEARCH_WIDTH // 2)

    best = max(sorted(range(-size[0] // 10, size[0] // 10 + 1), key=abs), key=agreement)
    offset = best * height / size[0]
    return Drift(np.array([offset, 0, 0]), abs(offset)) if best else None


def _agreement(left: View, right: View, low: int, high: int) -> int:
    """How many pixels of a few rows, spread over the picture, match in both directions."""
    step = max(1, len(left.grey) // TRIAL_ROWS)
    rows = np.arange(step // 2, len(left.grey), step)
    left, right = (View(view.grey[rows], view.census[rows]) for view in (left, right))
    return int(np.count_nonzero(~np.isnan(cross_check(*match_views(left, right, low, high)))))
