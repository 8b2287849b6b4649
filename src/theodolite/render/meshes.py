"""Pictures of meshes."""

import cv2
import numpy as np

from theodolite.geometry.cloud import Up
from theodolite.geometry.mesh import Mesh, unit
from theodolite.geometry.rotations import rotation
from theodolite.geometry.topology import kernel
from theodolite.render.colours import contact_sheet

BACKGROUND = 32
_CAMERA_FROM = {
    None: np.diag([1.0, -1, -1]),
    "-y": np.eye(3),
    "z": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
}
_FRONT, _BACK = (225, 215, 195), (110, 140, 200)


def draw_mesh(mesh: Mesh, *, up: Up | None = None, side: int = 400) -> np.ndarray:
    """Three views side by side, as RGB. Without a known `up`, y is. Backs of faces are blue."""
    views = [(-0.45, 0.35), (1.65, 0.35), (3.6, -0.45)]
    turns = [rotation(pitch=pitch) @ rotation(yaw=yaw) @ _CAMERA_FROM[up] for yaw, pitch in views]
    return contact_sheet([_view(mesh, turn, side) for turn in turns], columns=3)


def _view(mesh: Mesh, camera_from_mesh: np.ndarray, side: int) -> np.ndarray:
    points = (mesh.vertices - mesh.vertices[0]) @ camera_from_mesh.T
    low, high = points.min(axis=0), points.max(axis=0)
    pixels = (points - (low + high) / 2) * (1.9 * side / (high - low)[:2].max()) + side
    owner = nearest_faces(pixels, mesh.faces, 2 * side, 2 * side)
    seen = owner[owner >= 0]
    normals = unit(mesh.area_vectors[seen]) @ camera_from_mesh.T
    paint = _FRONT if mesh.colours is None else mesh.colours[mesh.faces[seen]].mean(axis=1)
    light = 0.25 + 0.75 * np.abs(normals @ [0.35, 0.45, 0.82])
    picture = np.full((*owner.shape, 3), BACKGROUND, np.uint8)
    picture[owner >= 0] = np.where(normals[:, 2:] > 0, _BACK, paint) * light[:, None]
    return cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)


@kernel
def nearest_faces(points: np.ndarray, faces: np.ndarray, height: int, width: int) -> np.ndarray:
    """The face of least z at each pixel, or -1. `points` are (x, y) in pixels, anywhere, and z."""
    owner, depth = np.full((height, width), -1, np.int32), np.full((height, width), np.inf)
    for f in range(len(faces)):
        a, b, c = points[faces[f, 0]], points[faces[f, 1]], points[faces[f, 2]]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        left, right = max(min(a[0], b[0], c[0]), 0), min(max(a[0], b[0], c[0]), width - 1)
        top, bottom = max(min(a[1], b[1], c[1]), 0), min(max(a[1], b[1], c[1]), height - 1)
        if not (abs(area) > 0 and left <= right and top <= bottom):
            continue
        for y in range(int(np.ceil(top)), int(bottom) + 1):
            for x in range(int(np.ceil(left)), int(right) + 1):
                u = ((b[0] - x) * (c[1] - y) - (b[1] - y) * (c[0] - x)) / area
                v = ((c[0] - x) * (a[1] - y) - (c[1] - y) * (a[0] - x)) / area
                z = u * a[2] + v * b[2] + (1 - u - v) * c[2]
                if min(u, v, 1 - u - v) >= -1e-9 and z < depth[y, x]:
                    owner[y, x], depth[y, x] = f, z
    return owner
