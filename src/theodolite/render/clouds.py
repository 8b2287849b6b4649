"""Pictures of point clouds."""

import numpy as np

from theodolite.geometry.camera import Camera
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.rotations import rotation

BACKGROUND = 32


def draw_cloud(cloud: PointCloud, camera: Camera, *, yaw: float, pitch: float) -> np.ndarray:
    """What `camera` sees of a cloud in its frame that is turned about its own middle."""
    assert camera.size is not None
    picture = np.full((*camera.size, 3), BACKGROUND, np.uint8)
    if not len(cloud):
        return picture
    middle = np.median(cloud.positions, axis=0)
    points = (cloud.positions - middle) @ (
        rotation(pitch=pitch) @ rotation(yaw=yaw)
    ).T + middle * 1.25
    order = np.argsort(-points[:, 2])[: np.count_nonzero(points[:, 2] > 0)]
    projected = points[order] @ camera.matrix.T
    corners = np.floor(projected[:, 1::-1] / projected[:, 2:]).astype(int)
    # Each point covers four pixels, and nearer ones are drawn later.
    pixels = (corners[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]).reshape(-1, 2)
    inside = ((pixels >= 0) & (pixels < camera.size)).all(axis=1)
    colours = np.full((len(cloud), 3), 220) if cloud.colours is None else cloud.colours
    picture[*pixels[inside].T] = colours[order].repeat(4, axis=0)[inside]
    return picture
