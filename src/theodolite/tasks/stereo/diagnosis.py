"""Put into words what is wrong with a pair."""

import numpy as np

from theodolite.tasks.stereo.matcher.inspection import Inspection
from theodolite.tasks.stereo.matcher.matching import Matches

LEAST_CONFIRMED_SHARE = 0.2
"""Sound pairs confirm about half of their pixels or more; ones many rows apart, less than this."""


def diagnose(seen: Inspection, matches: Matches | None) -> list[str]:
    """A warning for each fault; none for a sound pair."""
    faults = []
    if np.array_equal(seen.left.grey, seen.right.grey) and seen.survey is not None:
        return [
            "the two views are identical, so there is no depth in them; give two cameras' pictures."
        ]
    if seen.drift is not None and not seen.rectified:
        faults.append(
            f"the pair is not rectified: its views are {seen.drift.size:.1f} px apart vertically. "
            "That offset was corrected, but depth is true only with a calibration of the cameras."
        )
    if seen.survey is None:
        faults.append(
            "nothing in the two views matches: they are blank, or show different scenes. "
            "The confidence is 0."
        )
    elif seen.survey.swapped:
        faults.append(
            "left and right seem to be swapped: disparities are negative and near things come "
            "out far. Give the left view first."
        )
    elif matches is not None and not faults:
        confirmed = np.count_nonzero(~np.isnan(matches.checked))
        share = confirmed / (np.count_nonzero(~seen.left.unseen) or 1)
        if share < LEAST_CONFIRMED_SHARE:
            faults.append(
                f"only {share:.0%} of the pixels match in both directions. Check that the views "
                "are rectified, taken at one moment, and within any disparity range that you gave."
            )
    return faults
