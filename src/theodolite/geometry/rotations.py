"""Rotations as (3, 3) matrices."""

import cv2
import numpy as np


def rotation(*, pitch: float = 0.0, yaw: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """Rotate by `roll` about z, then `pitch` about x, then `yaw` about y (right-handed radians)."""
    about_x, about_y, about_z = (cv2.Rodrigues(axis)[0] for axis in np.diag([pitch, yaw, roll]))
    return about_y @ about_x @ about_z
