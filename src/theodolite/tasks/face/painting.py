"""Draw a head over its photo, or on its own."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from theodolite.geometry.mesh import Mesh
from theodolite.geometry.rotations import rotation
from theodolite.geometry.textured import TexturedMesh
from theodolite.render.meshes import BACKGROUND, nearest_faces
from theodolite.tasks.face.alignment import fit_similarity, template, warp
from theodolite.tasks.face.head_pose import FACING, HeadView, project

_OVERVIEW_SIDE = 1024
_CROP_SIDE, _CROP_ZOOM = 1152, 0.55
_CLAY = np.array([190, 215, 235])
_OPACITY = 0.7
_MAX_FACES = 150_000
_QUARTERS = [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]
"""A triangle's four parts, among its corners and the middles of its sides."""
_DOT, _MAX_DOTS = (230, 90, 20), 12_000


@dataclass(frozen=True, kw_only=True, eq=False)
class PhotoCrops:
    """Small copies of a photo, kept for drawing so that the whole photo can be freed."""

    overview: np.ndarray
    crop: np.ndarray
    """A fixed-size crop around the head."""
    crop_from_photo: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, points: np.ndarray) -> Self:
        """Make the copies for the face at (5, 2) `points`."""
        size = np.array(image.shape[1::-1])
        shrunk = np.maximum(np.round(size * min(1, _OVERVIEW_SIDE / size.max())), 1).astype(int)
        crop_from_photo = fit_similarity(points, template(_CROP_SIDE, _CROP_ZOOM))
        return cls(
            overview=cv2.resize(image, shrunk.tolist(), interpolation=cv2.INTER_AREA),
            crop=warp(image, crop_from_photo, _CROP_SIDE, smooth=True),
            crop_from_photo=crop_from_photo,
        )


def portrait(mesh: Mesh, side: int, *, yaw: float = 0.0) -> np.ndarray:
    """Draw an orthographic view of a head, rotated by `yaw` radians, as a square RGB image."""
    turn = FACING @ rotation(yaw=yaw)
    points = mesh.vertices @ turn.T
    low, high = points.min(axis=0), points.max(axis=0)
    pixels = (points - (low + high) / 2) * (0.92 * side / (high - low)[:2].max()) + side / 2
    return _draw(np.full((side, side, 3), BACKGROUND, np.uint8), mesh, pixels, turn, opacity=1)


def overlay(mesh: Mesh, view: HeadView, picture: np.ndarray) -> np.ndarray:
    """Draw a translucent head over its photo, which may have been resized."""
    camera = view.camera.resized((picture.shape[0], picture.shape[1]))
    pixels = project(mesh.vertices, view.camera_from_head, camera)
    return _draw(picture, mesh, pixels, view.camera_from_head[:3, :3], opacity=_OPACITY)


def scan_overlay(mesh: Mesh, points: np.ndarray, side: int) -> np.ndarray:
    """Draw a head from the front, and over it the (N, 3) points of its scan that face that way."""
    middle = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
    zoom = 0.8 * side / np.ptp(mesh.vertices, axis=0).max()
    pixels = (mesh.vertices - middle) @ FACING * zoom + side / 2
    picture = _draw(np.full((side, side, 3), BACKGROUND, np.uint8), mesh, pixels, FACING, opacity=1)
    front = points[points[:, 2] > middle[2]]
    dots = (front[:: len(front) // _MAX_DOTS + 1] - middle) @ FACING * zoom + side / 2
    x, y = dots[((dots[:, :2] >= 0) & (dots[:, :2] < side - 1)).all(axis=1), :2].astype(int).T
    picture[[y, y, y + 1, y + 1], [x, x + 1, x, x + 1]] = _DOT
    return picture


def with_vertex_colours(mesh: TexturedMesh) -> Mesh:
    """Subdivide a textured mesh, and give each vertex its colour. Old vertices keep their index."""
    fine: Mesh = mesh
    uv = mesh.uv
    while 4 * len(fine.faces) <= _MAX_FACES:
        fine = _subdivide(fine)
        uv = np.hstack([uv, (uv + np.roll(uv, -1, axis=1)) / 2])[:, _QUARTERS].reshape(-1, 3, 2)
    colours = np.zeros((len(fine.vertices), 3), np.uint8)
    colours[fine.faces] = mesh.colours_at(uv)
    return Mesh(vertices=fine.vertices, faces=fine.faces, colours=colours)


def _subdivide(mesh: Mesh) -> Mesh:
    """Split each triangle in four."""
    count = len(mesh.vertices)
    sides = np.sort([mesh.faces, np.roll(mesh.faces, -1, axis=1)], axis=0).astype(np.int64)
    keys, middles = np.unique(sides[0] * count + sides[1], return_inverse=True)
    added = mesh.vertices[np.stack(np.divmod(keys, count))].mean(axis=0)
    faces = np.c_[mesh.faces, count + middles.reshape(-1, 3)][:, _QUARTERS].reshape(-1, 3)
    return Mesh(vertices=np.vstack([mesh.vertices, added]), faces=faces.astype(np.int32))


def barycentric(corners: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The (N, 3) weights of points within triangles whose (N, 3, 2+) corners start with x and y."""
    dx, dy = corners[..., 0].T - x, corners[..., 1].T - y
    areas = np.abs([dx[b] * dy[c] - dy[b] * dx[c] for b, c in ((1, 2), (2, 0), (0, 1))]) + 1e-12
    return (areas / areas.sum(axis=0)).T


def _draw(
    picture: np.ndarray, mesh: Mesh, pixels: np.ndarray, turn: np.ndarray, *, opacity: float
) -> np.ndarray:
    """Draw a mesh whose vertices project to `pixels`: in its colours, or else shaded like clay."""
    height, width = picture.shape[:2]
    doubled = pixels.astype(float) * 2 + 0.5
    face_index = nearest_faces(doubled, mesh.faces, 2 * height, 2 * width)
    rows, columns = np.nonzero(face_index >= 0)
    corners = mesh.faces[face_index[rows, columns]]
    weights = barycentric(doubled[corners], columns, rows)
    light = np.abs(mesh.vertex_normals @ turn.T @ [0.25, 0.35, 0.9])[:, None]
    if isinstance(mesh, TexturedMesh):
        uv = np.einsum("nc,nci->ni", weights, mesh.uv[face_index[rows, columns]])
        # The texture has a photo's lighting in it, so it needs little more.
        colours = mesh.colours_at(uv) * np.einsum("nc,nci->ni", weights, 0.6 + 0.4 * light[corners])
    else:
        shaded = _CLAY * (0.2 + 0.8 * light) if mesh.colours is None else mesh.colours
        colours = np.einsum("nc,nci->ni", weights, shaded[corners])
    large = picture.repeat(2, axis=0).repeat(2, axis=1)
    large[rows, columns] = np.rint(opacity * colours + (1 - opacity) * large[rows, columns])
    return cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA)
