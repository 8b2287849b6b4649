"""A crude head model that needs no data, for smoke tests of training."""

from functools import cache

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from theodolite.tasks.face.head_models.linear import HeadModel, Landmarks, five_points

NAME = "mannequin"

_VERTICES = 1500
_RADII = np.array([0.076, 0.115, 0.095])
_MARKS = [(-45, 29), (-17, 27), (17, 27), (45, 29), (0, -22), (-26, -44), (26, -44), (0, -10)]
"""The seven landmarks and the nose tip, in millimetres, seen from the front."""


@cache
def mannequin() -> HeadModel:
    """An egg with a nose. Its six modes stretch it along each axis, and shape its nose and jaw."""
    y = np.linspace(-1, 1, _VERTICES)
    turn = np.arange(_VERTICES) * np.pi * (3 - np.sqrt(5))
    ball = np.c_[np.sqrt(1 - y**2) * np.sin(turn), y, np.sqrt(1 - y**2) * np.cos(turn)]
    triangles = ConvexHull(ball).simplices
    inside_out = np.linalg.det(ball[triangles]) < 0
    triangles[inside_out] = triangles[inside_out, ::-1]

    egg = ball * _RADII + [0, 0.02, -0.085]
    front = ball[:, 2:] > 0
    nose = front * np.exp(-np.square((egg[:, :2] - [0, -0.005]) / [0.015, 0.022]).sum(1))[:, None]
    jaw = np.maximum(-ball[:, 1:2], 0) * ball
    mean = egg + nose * [0, 0, 0.02]
    stretches = [0.05 * mean * axis for axis in np.eye(3)]
    basis = [*stretches, nose * [0, 0, 0.004], jaw * [0.012, 0, 0], jaw * [0, 0, 0.008]]

    nearest = KDTree(np.where(front, mean[:, :2], 1.0)).query(np.divide(_MARKS, 1000), 3)[1]
    marks = Landmarks.at(nearest, _VERTICES)
    return HeadModel(
        name=NAME,
        mean=mean.astype(np.float32),
        identity_basis=np.array(basis, np.float32),
        triangles=triangles.astype(np.int32),
        landmarks7=marks[:7],
        points5=five_points(marks[:7], marks[7:]),
        face_mask=ball[:, 2] > 0.5,
        eyeball_mask=np.zeros(_VERTICES, bool),
    )
