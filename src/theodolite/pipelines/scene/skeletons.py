"""Lift people's joints from a picture into space."""

import numpy as np

from theodolite.geometry.camera import Camera

_TRUNK = [5, 6, 11, 12]
_REACH = 1.0
"""Metres. What lies further than this from a person's trunk is not that person."""
_WINDOW = 0.015
"""How far around a joint depth is read, as a share of the person's length."""


def lift(joints: np.ndarray, depth: np.ndarray, camera: Camera) -> np.ndarray:
    """(N, 17, 3) metres from (N, 17, 3) joints with confidences, and an (H, W) map along z.

    A joint lies on the surface that the camera sees. It is NaN if it was not seen, or if no depth
    around it could be its owner's.
    """
    lifted = np.full(joints.shape, np.nan, np.float32)
    for person, places in zip(joints, lifted, strict=True):
        if not (seen := person[:, 2] > 0).any():
            continue
        radius = max(round(_WINDOW * np.ptp(person[seen, :2], axis=0).max()), 2)
        around = {int(j): _window(depth, person[j, :2], radius) for j in np.flatnonzero(seen)}
        anchors = [around[j] for j in _TRUNK if j in around and around[j].size]
        if not (readings := np.concatenate(anchors or [*around.values()])).size:
            continue
        trunk = np.median(readings)
        for joint, depths in around.items():
            if (own := depths[np.abs(depths - trunk) < _REACH]).size:
                places[joint] = np.median(own) * np.linalg.solve(
                    camera.matrix, [*person[joint, :2], 1]
                )
    return lifted


def _window(depth: np.ndarray, place: np.ndarray, radius: int) -> np.ndarray:
    rows, columns = (
        slice(max(round(v) - radius, 0), max(round(v) + radius + 1, 0)) for v in place[::-1]
    )
    values = depth[rows, columns]
    return values[np.isfinite(values)]
