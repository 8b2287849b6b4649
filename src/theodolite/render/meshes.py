"""Preview pictures of meshes, and the rasteriser that draws them."""

import math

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
FRONT_COLOUR, BACK_COLOUR = (225, 215, 195), (110, 140, 200)


def draw_mesh(
    mesh: Mesh, *, up: Up | None = None, viewpoint: np.ndarray | None = None, side: int = 400
) -> np.ndarray:
    """Draw three views of a mesh, as one RGB picture. Back faces are blue.

    Args:
        up: None means y.
        viewpoint: the sensor's position. A scene that is larger than its distance is drawn from
            near there, since from outside a room shows only its back faces.
    """
    size = np.ptp(mesh.vertices, axis=0).max()
    if viewpoint is not None and size > np.linalg.norm(mesh.vertices.mean(axis=0) - viewpoint):
        views = [_perspective_view(mesh, *pose, side) for pose in _poses_near(mesh, viewpoint, up)]
    else:
        angles = [(-0.45, 0.35), (1.65, 0.35), (3.6, -0.45)]
        turns = (rotation(pitch=pitch) @ rotation(yaw=yaw) for yaw, pitch in angles)
        views = [_outside_view(mesh, turn @ _CAMERA_FROM[up], side) for turn in turns]
    return contact_sheet(views, columns=3)


def _outside_view(mesh: Mesh, camera_from_mesh: np.ndarray, side: int) -> np.ndarray:
    points = (mesh.vertices - mesh.vertices[0]) @ camera_from_mesh.T
    low, high = points.min(axis=0), points.max(axis=0)
    pixels = (points - (low + high) / 2) * (1.9 * side / (high - low)[:2].max()) + side
    nearest = nearest_faces(pixels, mesh.faces, 2 * side, 2 * side)
    return _shade(mesh, nearest, camera_from_mesh, np.array([0.0, 0, 1]))


def _poses_near(
    mesh: Mesh, viewpoint: np.ndarray, up: Up | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Three (camera_from_mesh, position) pairs: round a panorama, or beside a camera's own view."""
    offsets = mesh.vertices - viewpoint
    ahead = unit(offsets).mean(axis=0)
    is_panorama = np.linalg.norm(ahead) < 0.6
    level = _CAMERA_FROM["z" if up is None and is_panorama else up]  # Scanners have z up.
    if is_panorama:
        return [(rotation(yaw=yaw) @ level, viewpoint) for yaw in (0, 2.1, 4.2)]
    x, y, z = level @ ahead
    facing = rotation(pitch=math.atan2(y, math.hypot(x, z))) @ rotation(yaw=-math.atan2(x, z))
    reach = np.median(np.linalg.norm(offsets, axis=1))
    turns = [rotation(pitch=abs(yaw) / 2) @ rotation(yaw=yaw) for yaw in (0, -0.35, 0.35)]
    cameras = [turn @ facing @ level for turn in turns]
    return [(camera, viewpoint + reach * (cameras[0][2] - camera[2])) for camera in cameras]


def _perspective_view(
    mesh: Mesh, camera_from_mesh: np.ndarray, position: np.ndarray, side: int
) -> np.ndarray:
    """Draw with a field of view of 90 degrees."""
    x, y, z = ((mesh.vertices - position) @ camera_from_mesh.T).T
    points = np.column_stack([side * (x + z), side * (y + z), z, z])
    nearest = rasterise(points, mesh.faces, 2 * side, 2 * side, np.zeros((1, 2)), 0.0)[0][0]
    rows, columns = np.nonzero(nearest >= 0)
    rays = np.column_stack([columns / side - 1, rows / side - 1, np.ones(len(rows))])
    return _shade(mesh, nearest, camera_from_mesh, rays)


def _shade(
    mesh: Mesh, nearest: np.ndarray, camera_from_mesh: np.ndarray, rays: np.ndarray
) -> np.ndarray:
    """Colour the faces that the pixels see along `rays`, and halve the picture to smooth it."""
    seen = nearest[nearest >= 0]
    normals = unit(mesh.area_vectors[seen]) @ camera_from_mesh.T
    paint = FRONT_COLOUR if mesh.colours is None else mesh.colours[mesh.faces[seen]].mean(axis=1)
    light = 0.25 + 0.75 * np.abs(normals @ [0.35, 0.45, 0.82])
    is_back = (normals * rays).sum(axis=1, keepdims=True) > 0
    picture = np.full((*nearest.shape, 3), BACKGROUND, np.uint8)
    picture[nearest >= 0] = np.where(is_back, BACK_COLOUR, paint) * light[:, None]
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def nearest_faces(points: np.ndarray, faces: np.ndarray, height: int, width: int) -> np.ndarray:
    """Find the nearest face at each pixel, or -1, given (V, 3) points as pixel x, y and depth."""
    homogeneous = np.ones((len(points), 4))
    homogeneous[:, [0, 1, 3]] = points
    return rasterise(homogeneous, faces, height, width, np.zeros((1, 2)), 0.0)[0][0]


@kernel
def rasterise(
    points: np.ndarray, faces: np.ndarray, height: int, width: int, offsets: np.ndarray, tie: float
) -> tuple[np.ndarray, np.ndarray]:
    """Draw triangles into a z-buffer, at several samples in each pixel.

    Homogeneous coordinates (Olano and Greer, 1997) need no clipping behind the camera.

    Args:
        points: (V, 4) as (x w, y w, w, depth), with x and y in pixels. For a perspective camera,
            w is the depth. For an orthographic one, it is 1.
        faces: (F, 3) indices of points.
        height: the picture's height.
        width: the picture's width.
        offsets: (S, 2) each sample's (x, y) from the pixel's centre, under 0.5 in size.
        tie: a face hides an earlier one only if it is nearer by more than this share.

    Returns:
        (S, H, W) the nearest face or -1, and (S, H, W) its depth or infinity.
    """
    shape = len(offsets), height, width
    nearest, depths = np.full(shape, -1, np.int32), np.full(shape, np.inf)
    edges = np.empty((3, 3))  # Row i times (x, y, 1) is proportional to the weight of corner i.
    for face in range(len(faces)):
        top, bottom, in_front = np.inf, -np.inf, 0
        for i in range(3):
            a, b, c = faces[face, i - 2], faces[face, i - 1], faces[face, i]
            for k in range(3):
                m, n = (k + 1) % 3, (k + 2) % 3
                edges[i, k] = points[a, m] * points[b, n] - points[a, n] * points[b, m]
            corner_y = points[c, 1] / points[c, 2]
            top, bottom = min(top, corner_y), max(bottom, corner_y)
            in_front += points[c, 2] > 0
        volume = 0.0
        for k in range(3):
            volume += edges[2, k] * points[c, k]
        if in_front < 3:
            top, bottom = -1.0, float(height)
        if not (in_front and 0 < abs(volume) < np.inf and top <= height and bottom >= -1):
            continue
        for s in range(len(offsets)):
            dx, dy = offsets[s, 0], offsets[s, 1]
            first, last = math.ceil(max(top - dy, 0)), math.floor(min(bottom - dy, height - 1))
            for y in range(first, last + 1):
                # Find the span of this row in which no weight is negative.
                left, right = 0.0, width - 1.0
                sum_slope = sum_start = depth_slope = depth_start = 0.0
                for i in range(3):
                    slope = edges[i, 0]
                    start = slope * dx + edges[i, 1] * (y + dy) + edges[i, 2]
                    if slope * volume > 0:
                        left = max(left, -start / slope - 1e-7)
                    elif slope * volume < 0:
                        right = min(right, -start / slope + 1e-7)
                    elif start * volume < 0:
                        right = -1.0
                    sum_slope, sum_start = sum_slope + slope, sum_start + start
                    depth_slope += slope * points[faces[face, i], 3]
                    depth_start += start * points[faces[face, i], 3]
                if left <= right:
                    for x in range(math.ceil(left), int(right) + 1):
                        depth = (depth_slope * x + depth_start) / (sum_slope * x + sum_start)
                        if depth * (1 + tie) < depths[s, y, x]:
                            nearest[s, y, x], depths[s, y, x] = face, depth
    return nearest, depths
