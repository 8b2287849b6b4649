"""Lift 2D joints to 3D with a depth map."""

import numpy as np

from theodolite.geometry.camera import Camera

_TRUNK = [5, 6, 11, 12]
_MAX_OFFSET = 1.0
"""A depth that differs from the trunk's by more metres than this belongs to something else."""
_WINDOW = 0.015
"""The radius in which depth is read around a joint, as a fraction of the person's size."""


def lift(joints: np.ndarray, depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Convert (N, 17, 3) joints (x, y, confidence) to metres, using an (H, W) depth map.

    A 3D joint lies on the visible surface. It is NaN if the joint was not detected, or if no
    depth near it is close to that of the person's trunk.
    """
    lifted = np.full(joints.shape, np.nan, np.float32)
    for person, points in zip(joints, lifted, strict=True):
        if not (seen := person[:, 2] > 0).any():
            continue
        radius = max(round(_WINDOW * np.ptp(person[seen, :2], axis=0).max()), 2)
        around = {int(j): _window(depth, person[j, :2], radius) for j in np.flatnonzero(seen)}
        anchors = [around[j] for j in _TRUNK if j in around and around[j].size]
        if not (readings := np.concatenate(anchors or [*around.values()])).size:
            continue
        trunk = np.median(readings)
        for joint, depths in around.items():
            if (own := depths[np.abs(depths - trunk) < _MAX_OFFSET]).size:
                ray = np.linalg.solve(camera.matrix, [*person[joint, :2], 1])
                points[joint] = np.median(own) * ray
    return lifted


def _window(depth: np.ndarray, pixel: np.ndarray, radius: int) -> np.ndarray:
    x, y = (slice(max(round(v) - radius, 0), max(round(v) + radius + 1, 0)) for v in pixel)
    values = depth[y, x]
    return values[np.isfinite(values)]
