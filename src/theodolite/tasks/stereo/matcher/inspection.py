"""Everything that is settled before a pair is matched: its range, its drift and what is wrong."""

from dataclasses import dataclass

import numpy as np

from theodolite.core.threads import thread_map
from theodolite.tasks.stereo.matcher.alignment import (
    Drift,
    match_features,
    measure_drift,
    pixel_scale,
)
from theodolite.tasks.stereo.matcher.holes import cross_check
from theodolite.tasks.stereo.matcher.matching import black_border, view_of
from theodolite.tasks.stereo.matcher.sgm import View, Workspace, match_views
from theodolite.tasks.stereo.matcher.survey import Survey, survey

LEAST_DRIFT = 0.2
"""Below this many pixels, resampling costs more than it gains."""
TRIAL_ROWS = 16
CONVINCING = 0.7
"""Rows correspond if a survey confirms this share, and one drift explains most of its landmarks."""
DOUBTFUL = 0.5
"""If a survey confirms less than this share, whole offsets are tried as well."""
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
        return self.drift is None or self.drift.size <= 1.5 * pixel_scale(self.left.grey.shape[1])


def inspect_pair(
    left_image: np.ndarray, right_image: np.ndarray, workspace: Workspace | None = None
) -> Inspection:
    """Examine two (H, W, 3) uint8 RGB pictures."""
    left, right = thread_map(view_of, (left_image, right_image))
    found = survey(left, right, workspace)
    drift = measure_drift(left.grey, right.grey, found.landmarks) if found else None
    if not (found and drift and found.confirmed >= CONVINCING and drift.support > 0.5):
        by_features = measure_drift(left.grey, right.grey, match_features(left.grey, right.grey))
        drift = by_features if by_features and (not drift or by_features.size > 2) else drift

    if drift and drift.size >= LEAST_DRIFT:
        level = _levelled(right.grey, drift)
        # The survey's picture is so small that a drift of a pixel means nothing to it.
        anew = found if drift.size < 1.5 else survey(left, level, workspace)
        if anew:
            before, after = (_agreement(left, view, anew.low, anew.high) for view in (right, level))
            if after > before:
                return Inspection(left, level, anew, drift)
    if (found is None or found.confirmed < DOUBTFUL) and (drift := _search_rows(left, right)):
        level = _levelled(right.grey, drift)
        anew = survey(left, level, workspace)
        if anew and anew.confirmed > 1.25 * (found.confirmed if found else 0.15):
            return Inspection(left, level, anew, drift)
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
    return Drift(np.array([offset, 0, 0, 0]), abs(offset)) if best else None


def _agreement(left: View, right: View, low: int, high: int) -> int:
    """How many pixels of a few rows, spread over the picture, match in both directions."""
    step = max(1, len(left.grey) // TRIAL_ROWS)
    rows = np.arange(step // 2, len(left.grey), step)
    left, right = (View(view.grey[rows], view.census[rows]) for view in (left, right))
    return int(np.count_nonzero(~np.isnan(cross_check(*match_views(left, right, low, high)))))
