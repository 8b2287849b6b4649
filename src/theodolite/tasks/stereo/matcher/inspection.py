"""Check a pair before it is matched: estimate its range, correct its drift, report problems."""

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
from theodolite.tasks.stereo.matcher.matching import Matches, black_border, census_image
from theodolite.tasks.stereo.matcher.search_range import RangeEstimate, estimate_range
from theodolite.tasks.stereo.matcher.sgm import CensusImage, Workspace, match_views
from theodolite.tasks.stereo.pair import Pair

MIN_DRIFT = 0.2
"""Pixels. A smaller drift is left alone, since resampling would do more harm than good."""
NOTABLE_DRIFT = 0.5
"""Pixels. A smaller drift is not reported, and is not corrected for CRD-Fusion."""
MIN_CONSISTENT_SHARE = 0.2
"""Good pairs pass the left-right check on about half their pixels. Fewer than this is a fault."""
TRIAL_ROWS = 16
GOOD_CONSISTENCY = 0.7
"""If a smaller share passes the left-right check, drift is also measured from ORB features."""
POOR_CONSISTENCY = 0.5
"""If a smaller share passes the left-right check, large vertical offsets are also tried."""
SEARCH_WIDTH = 200


@dataclass(frozen=True)
class Inspection:
    """A pair that is ready to match, and what was found out about it."""

    left: CensusImage
    right: CensusImage
    """The right view, with its drift corrected."""
    search: RangeEstimate | None
    """The estimated disparity range. None if the views have nothing in common."""
    drift: Drift | None
    """The drift that was corrected. None unless the correction improved the match."""

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and highest disparity to search; (0, 0) if the views do not match."""
        return (self.search.low, self.search.high) if self.search else (0, 0)

    def problems(self, matches: Matches | None, scale: float = 1.0) -> list[str]:
        """A warning message for each thing that is wrong with a pair that was shrunk by `scale`."""
        if self.search is not None and np.array_equal(self.left.grey, self.right.grey):
            return ["the two views are identical, so they hold no depth; give two cameras' images."]
        problems = []
        drift = self.drift.size / scale if self.drift else 0
        if drift > 1.5 * pixel_scale(round(self.left.grey.shape[1] / scale)):
            problems.append(
                f"the pair is not rectified: its views are {drift:.1f} px apart "
                "vertically. That offset was corrected, but accurate depth needs a calibration."
            )
        if self.search is None:
            problems.append(
                "nothing in the two views matches: they are blank, or show different scenes. "
                "The confidence is 0."
            )
        elif self.search.swapped:
            problems.append(
                "left and right seem to be swapped: disparities are negative and near things come "
                "out far. Give the left view first."
            )
        elif matches is not None and not problems:
            consistent = np.count_nonzero(~np.isnan(matches.checked))
            share = consistent / (np.count_nonzero(~matches.left.unseen) or 1)
            if share < MIN_CONSISTENT_SHARE:
                problems.append(
                    f"only {share:.0%} of the pixels match in both directions. Check that the "
                    "views are rectified, synchronised, and within any disparity range you gave."
                )
        return problems

    def raw_depth_problems(self, pair: Pair) -> list[str]:
        """A warning message if a depth camera's map is not at the depth that the views show."""
        if pair.raw is None or pair.rig is None or self.search is None:
            return []
        left, right = self.search.correspondences
        columns, rows = np.rint(left).astype(int).T
        matched, given = left[:, 0] - right[:, 0], pair.raw[rows, columns]
        ratios = pair.rig.depth(given) / pair.rig.depth(matched)
        known = np.isfinite(ratios)
        if known.sum() < 20 or self.search.consistency < MIN_CONSISTENT_SHARE:
            return []
        # The matches were found at low resolution, so a difference of a pixel or two means nothing.
        gap, ratio = np.median((matched - given)[known]), np.median(ratios[known])
        if abs(gap) < 2 * pixel_scale(pair.raw.shape[1]) or 0.85 < ratio < 1 / 0.85:
            return []
        return [
            f"the depth map and the pictures disagree: its depths are about {ratio:.3g} "
            "times theirs. Check the calibration's baseline and the map's unit: --depth-scale is "
            "its value for one metre, such as 1000 for millimetres."
        ]


def inspect_pair(
    left_image: np.ndarray,
    right_image: np.ndarray,
    workspace: Workspace | None = None,
    proven: Drift | None = None,
) -> Inspection:
    """Estimate the range and correct the drift of two (H, W, 3) uint8 RGB images.

    Both are always measured from this pair. A correction is kept only if it improves a trial
    match, but a drift like the `proven` one, which the last frame had, needs no new trial.
    """
    left, right = thread_map(census_image, (left_image, right_image))
    found = estimate_range(left, right, workspace)
    drift = measure_drift(left.grey, right.grey, found.correspondences) if found else None
    if not (found and drift and found.consistency >= GOOD_CONSISTENCY and drift.support > 0.5):
        by_features = measure_drift(left.grey, right.grey, match_features(left.grey, right.grey))
        drift = by_features if by_features and (not drift or by_features.size > 2) else drift

    if drift and drift.size >= MIN_DRIFT:
        aligned = without_drift(right.grey, drift)
        # The range is estimated at low resolution, where a drift of a pixel has no effect.
        again = found if drift.size < 1.5 else estimate_range(left, aligned, workspace)
        if again and proven and drift.resembles(proven, left.grey.shape):
            return Inspection(left, aligned, again, drift)
        if again:
            before, after = (
                _count_consistent(left, view, again.low, again.high) for view in (right, aligned)
            )
            if after > before:
                return Inspection(left, aligned, again, drift)
    if (found is None or found.consistency < POOR_CONSISTENCY) and (
        drift := _search_rows(left, right)
    ):
        aligned = without_drift(right.grey, drift)
        again = estimate_range(left, aligned, workspace)
        if again and again.consistency > 1.25 * (found.consistency if found else 0.15):
            return Inspection(left, aligned, again, drift)
    return Inspection(left, right, found, None)


def without_drift(grey: np.ndarray, drift: Drift) -> CensusImage:
    grey = drift.undo(grey)
    return CensusImage.of(grey, black_border(grey))


def _search_rows(left: CensusImage, right: CensusImage) -> Drift | None:
    """Try every vertical offset at low resolution, for scenes with few or repeating features."""
    height, width = left.grey.shape
    size = height * SEARCH_WIDTH // width, SEARCH_WIDTH
    if width < SEARCH_WIDTH or size[0] < 2 * TRIAL_ROWS:
        return None
    left, right = left.resized(size), right.resized(size)

    def agreement(offset: int) -> int:
        moved = CensusImage(
            np.roll(right.grey, -offset, axis=0), np.roll(right.census, -offset, axis=0)
        )
        return _count_consistent(left, moved, -SEARCH_WIDTH // 2, SEARCH_WIDTH // 2)

    best = max(sorted(range(-size[0] // 10, size[0] // 10 + 1), key=abs), key=agreement)
    offset = best * height / size[0]
    return Drift(np.array([offset, 0, 0, 0]), abs(offset)) if best else None


def _count_consistent(left: CensusImage, right: CensusImage, low: int, high: int) -> int:
    """Count the pixels that pass the left-right check, in a few evenly spaced rows."""
    step = max(1, len(left.grey) // TRIAL_ROWS)
    left, right = (view.rows(np.s_[step // 2 :: step]) for view in (left, right))
    return int(np.count_nonzero(~np.isnan(cross_check(*match_views(left, right, low, high)))))
