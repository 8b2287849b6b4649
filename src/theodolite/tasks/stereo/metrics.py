"""The errors that stereo benchmarks report."""

import numpy as np

from theodolite.tasks.stereo.matcher.holes import fill_holes

METRICS = ("epe", "bad1", "bad2", "bad3", "d1")


def disparity_errors(disparity: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Score an (H, W) map over the pixels whose truth is not NaN; empty if there are none.

    `epe` is the mean error in pixels. `badN` is the percentage of errors over N px, and `d1` of
    errors over both 3 px and 5 %. Holes are first filled with the smaller of their row neighbours.
    """
    known = np.isfinite(truth)
    if not known.any():
        return {}
    if np.isnan(disparity).any():
        disparity = fill_holes(disparity.astype(np.float32))
    error = np.abs(disparity[known] - truth[known]).astype(np.float64)
    wrong = error > 1, error > 2, error > 3, (error > 3) & (error > 0.05 * np.abs(truth[known]))
    values = error.mean(), *(100 * mask.mean() for mask in wrong)
    return dict(zip(METRICS, map(float, values), strict=True))
