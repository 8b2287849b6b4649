"""The demo's pair, which comes with scikit-image."""

import numpy as np
from skimage.data import stereo_motorcycle

from theodolite.geometry.rig import Rig
from theodolite.tasks.stereo.pair import Pair

MOTORCYCLE_RIG = Rig(
    focal_length=994.978,
    baseline=0.193001,
    principal_point=(311.193, 254.877),
    size=(500, 741),
    disparity_offset=31.086,
)


def motorcycle() -> Pair:
    """Middlebury 2014's Motorcycle (Scharstein et al.) at quarter size, with its truth."""
    left, right, truth = stereo_motorcycle()
    return Pair(left=left, right=right, truth=np.where(np.isfinite(truth), truth, np.nan))
