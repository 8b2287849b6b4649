"""Estimate the pose of a head from its five points in a photo."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from theodolite.geometry.camera import Camera
from theodolite.io.calibration.intrinsics import Origin
from theodolite.tasks.face.alignment import face_size, fit_similarity

FACING = np.diag([1.0, -1, -1])
"""The camera-from-head rotation of an upright head that faces the camera."""

_SMILE = np.array([*[[0, 0, 0]] * 3, [-0.11, 0.13, -0.1], [0.11, 0.13, -0.1]])
"""How a broad smile moves the five points, in units of the distance between the eyes."""
_POINT_STD = 0.04
"""Expected error of a detected point, in the same unit."""
_PITCH_STD = 0.3
"""Prior on pitch, in radians. Five points can hardly tell pitch from a long nose or a short
face."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FaceDetection:
    """A face in one photo, with that photo's camera."""

    photo: str
    """The photo's path, or a description of it."""
    points: np.ndarray
    """(5, 2) pixels in the upright photo: the eyes, the nose tip and the mouth corners."""
    score: float
    """The detector's confidence, from 0 to 1."""
    camera: Camera
    """The photo's intrinsics."""
    camera_origin: Origin
    """Where the intrinsics came from. With "guess", the head's distance is a guess too."""
    time_s: float | None = None
    """When this frame is shown, in seconds from the start of its video. None for a photo."""

    @property
    def eye_distance(self) -> float:
        """The approximate distance between the eyes in a frontal view, in pixels."""
        return 1.46 * face_size(self.points)


@dataclass(frozen=True, kw_only=True, eq=False)
class HeadView(FaceDetection):
    """A head in one photo: its detection (`photo`, `points`, `score`, `camera`) and its pose."""

    camera_from_head: np.ndarray
    """(4, 4) pose in millimetres. The camera has x right, y down and z forward."""
    expression: dict[str, float] = field(default_factory=dict)
    """The blend shapes that were fitted to this photo, from 0 to 1. Those at 0 are left out."""
    landmarks68: np.ndarray | None = None
    """(68, 2) pixels: the head's iBUG landmarks with that expression, if it was fitted."""
    yaw_deg: float = field(init=False)
    """Yaw, which is positive when the head looks to the image's right."""
    pitch_deg: float = field(init=False)
    """Pitch, which is positive when the head looks down."""
    roll_deg: float = field(init=False)
    """Roll, which is positive when the head leans anticlockwise."""

    def __post_init__(self) -> None:
        vars(self).update(angles_deg(self.camera_from_head))

    def scaled(self, factor: float) -> Self:
        """The view of a head that is `factor` times as large, and so that much farther away."""
        pose = self.camera_from_head.copy()
        pose[:3, 3] *= factor
        return replace(self, camera_from_head=pose)


def project(points: np.ndarray, camera_from_head: np.ndarray, camera: Camera) -> np.ndarray:
    """Project (N, 3) points of a head to (x, y) in pixels, with depth as a third column."""
    in_camera = points @ camera_from_head[:3, :3].T + camera_from_head[:3, 3]
    pixels = in_camera @ camera.matrix.T
    return np.c_[pixels[:, :2] / np.maximum(in_camera[:, 2:], 1e-6), in_camera[:, 2]]


def place_head(points: np.ndarray, pixels: np.ndarray, camera: Camera) -> np.ndarray:
    """Fit the (4, 4) camera-from-head pose that projects (5, 3) points to (5, 2) pixels."""
    centre, eye_distance = points.mean(axis=0), np.linalg.norm(points[1] - points[0])
    rays = (pixels - [camera.cx, camera.cy]) / [camera.fx, camera.fy]
    similarity = fit_similarity((points - centre)[:, :2] * [1, -1], rays)
    depth, roll = 1 / np.hypot(*similarity[:, 0]), np.arctan2(similarity[1, 0], similarity[0, 0])

    def pose(values: np.ndarray) -> np.ndarray:
        rotation = Rotation.from_euler("ZYX", values[:3]).as_matrix() @ FACING
        position = np.r_[values[3:5], 1] * depth * np.exp(values[5])
        return np.vstack([np.c_[rotation, position - rotation @ centre], [0, 0, 0, 1]])

    def residuals(values: np.ndarray) -> np.ndarray:
        pitch, smile = values[2], values[6]
        smiling = points + smile * eye_distance * _SMILE
        error = project(smiling, pose(values), camera)[:, :2] - pixels
        error *= depth / camera.fx / (_POINT_STD * eye_distance)
        return np.r_[error.ravel(), pitch / _PITCH_STD, smile]

    start = np.r_[roll, 0, 0, similarity[:, 2], 0, 0]
    limits = np.array([np.pi, np.pi / 2, np.pi / 2, np.inf, np.inf, 2, 2])
    return pose(least_squares(residuals, start, bounds=(start - limits, start + limits)).x)


def angles_deg(camera_from_head: np.ndarray) -> dict[str, float]:
    """Yaw, pitch and roll as in `HeadView`: right-handed, about the head's y, x and z axes."""
    rotation = Rotation.from_matrix(FACING @ camera_from_head[:3, :3])
    roll, yaw, pitch = rotation.as_euler("ZYX", degrees=True).tolist()
    return {"yaw_deg": yaw, "pitch_deg": pitch, "roll_deg": roll}
