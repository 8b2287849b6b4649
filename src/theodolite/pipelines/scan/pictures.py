"""Pictures of a scan with the camera's path."""

import cv2
import numpy as np

from theodolite.geometry import se3
from theodolite.geometry.mesh import Mesh, unit
from theodolite.geometry.rotations import rotation
from theodolite.pipelines.report import PATH_COLOUR
from theodolite.render.meshes import BACKGROUND, nearest_faces

_PLAIN_COLOUR = 225, 215, 195


def coarsen(mesh: Mesh, max_faces: int) -> Mesh:
    """A mesh of about `max_faces` for display, by merging the vertices in each cell of a grid."""
    if len(mesh.faces) <= max_faces:
        return mesh
    cells = (mesh.vertices - mesh.vertices.min(axis=0)) / np.sqrt(2.8 * mesh.area / max_faces)
    keys = cells.astype(np.int64) @ np.array([1 << 42, 1 << 21, 1])
    _, group, counts = np.unique(keys, return_inverse=True, return_counts=True)

    def means(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(group, column) / counts for column in values.T])

    faces = group.astype(np.int32)[mesh.faces]
    return Mesh(
        vertices=means(mesh.vertices),
        faces=faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)],
        colours=None if mesh.colours is None else means(mesh.colours).round().astype(np.uint8),
    )


def upright_from_world(mesh: Mesh, poses: np.ndarray) -> np.ndarray:
    """The transform into a level frame with y down, whose origin is behind the first camera."""
    # A camera is mostly held with its x axis level. Floors and tables then refine the direction.
    across, down = poses[:, :3, 0], poses[:, :3, 1].mean(axis=0)
    down = np.linalg.solve(across.T @ across / len(poses) + 0.01 * np.eye(3), down + 1e-6)
    areas = mesh.area_vectors[:: len(mesh.faces) // 20_000 + 1].astype(float)
    for cosine in 0.7, 0.85, 0.95, 0.98:
        down = unit(down[None])[0]
        level = areas[unit(areas) @ down < -cosine]
        if len(level) > 0.05 * len(areas):
            down = -level.sum(axis=0)
    down = unit(down[None])[0]
    forward = unit(np.cross(poses[0, :3, 0], down + 1e-6)[None])[0]
    axes = np.column_stack([np.cross(down, forward), down, forward])
    distance = np.median(np.linalg.norm(mesh.vertices[::10] - poses[0, :3, 3], axis=1))
    return se3.invert(se3.compose(axes, poses[0, :3, 3] - distance * (forward + 0.2 * down)))


def draw_scan(
    mesh: Mesh, poses: np.ndarray, size: tuple[int, int] = (600, 720)
) -> list[np.ndarray]:
    """Two RGB views of an upright scan: from an angle, and from above.

    Faces that point away are not drawn, so a room is seen through its ceiling and near walls.
    """
    turns = rotation(pitch=0.6) @ rotation(yaw=0.35), rotation(pitch=np.pi / 2)
    return [_view(mesh, poses, turn, size) for turn in turns]


def _view(mesh: Mesh, poses: np.ndarray, turn: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """An orthographic view, drawn at twice the size for smooth edges."""
    points, path = mesh.vertices @ turn.T, poses[:, :3, 3] @ turn.T
    low, high = np.percentile(points[::5], [0.2, 99.8], axis=0)
    low, high = np.minimum(low, path.min(axis=0)), np.maximum(high, path.max(axis=0))
    half = np.array([size[1], size[0], 0])
    scale = 1.85 * np.min(half[:2] / (high - low + 1e-9)[:2])
    points, path = ((values - (low + high) / 2) * scale + half for values in (points, path))

    normals = unit(mesh.area_vectors) @ turn.T
    front = normals[:, 2] < 0
    faces, light = mesh.faces[front], np.abs(normals[front] @ [0.35, 0.45, 0.82])[:, None]
    if mesh.colours is None:
        paint = _PLAIN_COLOUR * (0.25 + 0.75 * light)
    else:
        paint = mesh.colours[faces[:, 0]] * (0.65 + 0.35 * light)
    palette = np.vstack([paint, [BACKGROUND] * 3]).astype(np.uint8)
    picture = palette.take(nearest_faces(points, faces, 2 * size[0], 2 * size[1]), axis=0)

    step = len(poses) // 40 + 1
    tips = path[::step] + 30 * poses[::step, :3, 2] @ turn.T
    for lines, width in ([path], 4), (np.stack([path[::step], tips], axis=1), 1):
        pixels = [line[:, :2].round().astype(np.int32) for line in lines]
        cv2.polylines(picture, pixels, False, PATH_COLOUR, width, cv2.LINE_AA)
    cv2.circle(picture, path[0, :2].round().astype(int).tolist(), 9, (255,) * 3, -1, cv2.LINE_AA)
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)
