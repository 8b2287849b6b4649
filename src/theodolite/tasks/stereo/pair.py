"""A stereo pair in memory, as data sets and generators hand it out."""

from dataclasses import dataclass

import numpy as np

from theodolite.geometry.rig import Rig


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
    raw: np.ndarray | None = None
    """A depth camera's own map, in the form of `truth`. It stands in for the matcher's."""
    rig: Rig | None = None
    """At the size of these views."""
