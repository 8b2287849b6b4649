"""A stereo pair in memory, as data sets and generators return it."""

from dataclasses import dataclass

import numpy as np

from theodolite.geometry.rig import Rig


@dataclass(frozen=True, kw_only=True)
class Pair:
    """Two rectified views, with their ground truth and calibration if these are known."""

    left: np.ndarray
    """The left view, (H, W, 3) uint8 RGB."""
    right: np.ndarray
    """The right view, in the same form."""
    truth: np.ndarray | None = None
    """The left view's true disparity, (H, W) float32 pixels; NaN where unknown."""
    visible: np.ndarray | None = None
    """(H, W) mask of the pixels that both cameras see, if the data set has one."""
    raw: np.ndarray | None = None
    """A depth camera's disparity, in the same form as `truth`. It replaces the matcher's."""
    rig: Rig | None = None
    """The calibration, scaled to the size of these views."""
