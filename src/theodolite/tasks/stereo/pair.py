"""A stereo pair in memory, as data sets and generators hand it out."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Pair:
    """Two rectified views and what is known of their disparity."""

    left: np.ndarray
    """(H, W, 3) uint8 RGB."""
    right: np.ndarray
    truth: np.ndarray | None = None
    """(H, W) float32 pixels, of the left view; NaN where unknown."""
    visible: np.ndarray | None = None
    """(H, W) bool: the pixels that both cameras see, if the data set says."""
