"""Where a head is in front of a camera, from its five points in the photo."""

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from theodolite.geometry.camera import Camera
from theodolite.tasks.face.alignment import fit_similarity

FACING = np.diag([1.0, -1, -1])
"""The camera from a head that is upright and looks along the camera's axis, towards it."""

_SMILE = np.array([*[[0, 0, 0]] * 3, [-0.11, 0.13, -0.1], [0.11, 0.13, -0.1]])
"""How a broad smile moves the five points, in gaps between the eyes. The head has none."""
_POINT_ERROR = 0.04
"""In the same unit."""
_USUAL_PITCH = 0.3
"""Radians. Five points hardly tell a nod from a long nose or a short face."""


def project(points: np.ndarray, camera_from_head: np.ndarray, camera: Camera) -> np.ndarray:
    """(N, 3) points of a head as (x, y) in pixels, and their depths."""
    seen = points @ camera_from_head[:3, :3].T + camera_from_head[:3, 3]
    pixels = seen @ camera.matrix.T
    return np.c_[pixels[:, :2] / np.maximum(seen[:, 2:], 1e-6), seen[:, 2]]


def place_head(points: np.ndarray, pixels: np.ndarray, camera: Camera) -> np.ndarray:
    """The (4, 4) rigid camera-from-head that lays a head's (5, 3) points on (5, 2) pixels."""
    middle, gap = points.mean(axis=0), np.linalg.norm(points[1] - points[0])
    rays = (pixels - [camera.cx, camera.cy]) / [camera.fx, camera.fy]
    flat = fit_similarity((points - middle)[:, :2] * [1, -1], rays)
    depth, roll = 1 / np.hypot(*flat[:, 0]), np.arctan2(flat[1, 0], flat[0, 0])

    def pose(values: np.ndarray) -> np.ndarray:
        turn = Rotation.from_euler("ZYX", values[:3]).as_matrix() @ FACING
        place = np.r_[values[3:5], 1] * depth * np.exp(values[5])
        return np.vstack([np.c_[turn, place - turn @ middle], [0, 0, 0, 1]])

    def errors(values: np.ndarray) -> np.ndarray:
        pitch, smile = values[2], values[6]
        off = project(points + smile * gap * _SMILE, pose(values), camera)[:, :2] - pixels
        off *= depth / camera.fx / (_POINT_ERROR * gap)
        return np.r_[off.ravel(), pitch / _USUAL_PITCH, smile]

    start = np.r_[roll, 0, 0, flat[:, 2], 0, 0]
    reach = np.array([np.pi, np.pi / 2, np.pi / 2, np.inf, np.inf, 2, 2])
    return pose(least_squares(errors, start, bounds=(start - reach, start + reach)).x)


def angles_deg(camera_from_head: np.ndarray) -> dict[str, float]:
    """The head's turn from facing the camera: right-handed, about its own y, x and z.

    Yaw is positive when it looks to the picture's right, pitch when it looks down, and roll when
    it leans anticlockwise.
    """
    turn = Rotation.from_matrix(FACING @ camera_from_head[:3, :3])
    roll, yaw, pitch = turn.as_euler("ZYX", degrees=True).tolist()
    return {"yaw_deg": yaw, "pitch_deg": pitch, "roll_deg": roll}
