"""Draw a head over its photo, and colour its vertices from photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from theodolite.geometry.mesh import Mesh, dots, unit
from theodolite.geometry.rotations import rotation
from theodolite.render.meshes import BACKGROUND, nearest_faces
from theodolite.tasks.face.alignment import fit_similarity, template, transform, warp
from theodolite.tasks.face.head_pose import FACING, HeadView, project

_OVERVIEW_SIDE = 1024
_CROP_SIDE, _CROP_ZOOM = 768, 0.45
_CLAY = np.array([190, 215, 235])
_OPACITY = 0.7
_MAX_FACES = 150_000
_OCCLUSION_MM = 6.0
"""A vertex is occluded if it is this far behind the nearest surface."""
_GRAZING = 0.3, 0.6
"""Cosines of the viewing angle between which confidence rises from 0 to 1. At a grazing angle, the
sampled colour may be the background's."""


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


def overlay(mesh: Mesh, view: HeadView, crops: PhotoCrops) -> np.ndarray:
    """Draw a translucent head over its photo, at 1024 px at most."""
    picture = crops.overview
    camera = view.camera.resized((picture.shape[0], picture.shape[1]))
    pixels = project(mesh.vertices, view.camera_from_head, camera)
    return _draw(picture, mesh, pixels, view.camera_from_head[:3, :3], opacity=_OPACITY)


def paint(mesh: Mesh, points: np.ndarray, photos: Sequence[tuple[HeadView, PhotoCrops]]) -> Mesh:
    """Subdivide a head in millimetres and colour it from photos. Unseen parts are inpainted.

    Args:
        points: the (5, 3) alignment points on the head.
    """
    fine, from_coarse = mesh, sparse.identity(len(mesh.vertices), format="csr")
    while 4 * len(fine.faces) <= _MAX_FACES:
        fine, step = _subdivide(fine)
        from_coarse = step @ from_coarse
    samples = [_sample_colours(fine, points, *photo) for photo in photos]
    sampled, confidences, facing = map(np.array, zip(*samples, strict=True))
    weights = (confidences * facing**8)[..., None] + 1e-12
    seen = (weights * sampled).sum(axis=0) / weights.sum(axis=0)
    alpha, count = confidences.max(axis=0)[:, None], len(mesh.vertices)
    inpainted = from_coarse @ _inpaint(mesh, seen[:count], alpha[:count, 0])
    colours = np.rint(alpha * seen + (1 - alpha) * inpainted).clip(0, 255).astype(np.uint8)
    return Mesh(vertices=fine.vertices, faces=fine.faces, colours=colours)


def _sample_colours(
    mesh: Mesh, points: np.ndarray, view: HeadView, crops: PhotoCrops
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each vertex's colour in a photo, a confidence, and its viewing angle's cosine."""
    pose, camera = view.camera_from_head, view.camera
    seen = project(mesh.vertices, pose, camera)
    pixels = _warp_to_landmarks(seen[:, :2], project(points, pose, camera)[:, :2], view.points)
    in_crop = transform(crops.crop_from_photo, pixels)
    where = in_crop.T[::-1]
    planes = crops.crop.transpose(2, 0, 1)
    colours = np.stack([ndimage.map_coordinates(p, where, float, order=1) for p in planes], axis=1)

    face_index = nearest_faces(np.c_[in_crop, seen[:, 2]], mesh.faces, _CROP_SIDE, _CROP_SIDE)
    nearest = np.where(face_index < 0, np.inf, seen[mesh.faces, 2].mean(axis=1)[face_index])
    front = ndimage.map_coordinates(nearest, where, order=0, cval=-np.inf)
    assert camera.size is not None
    inside = ((pixels >= 1) & (pixels <= np.subtract(camera.size[::-1], 2))).all(axis=1)
    facing = dots(mesh.vertex_normals, unit(-pose[:3, 3] @ pose[:3, :3] - mesh.vertices)).clip(0)
    visible = inside & (seen[:, 2] < front + _OCCLUSION_MM)
    return colours, np.interp(facing, _GRAZING, (0, 1)) * visible, facing


def _warp_to_landmarks(pixels: np.ndarray, anchors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Warp `pixels` smoothly, so that the head's eyes and mouth land on those in the photo."""
    bandwidth = 0.5 * anchors.var(axis=0).sum()

    def kernel(points: np.ndarray) -> np.ndarray:
        return np.exp(-np.square(points[:, None] - anchors).sum(axis=2) / bandwidth)

    weights = np.linalg.solve(kernel(anchors) + 0.1 * np.eye(5), targets - anchors)
    return pixels + kernel(pixels) @ weights


def _inpaint(mesh: Mesh, colours: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Diffuse confident colours over the mesh. Far from any, the colour tends to their median."""
    ends = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    edges = sparse.coo_array((np.ones(mesh.faces.size), ends), shape=(len(confidence),) * 2)
    median = np.median(colours[confidence > 0.5], axis=0) if confidence.max() > 0.5 else _CLAY
    system = sparse.csgraph.laplacian(edges + edges.T) + sparse.diags_array(confidence + 0.1)
    return spsolve(system.tocsc(), confidence[:, None] * colours + 0.1 * median)


def _subdivide(mesh: Mesh) -> tuple[Mesh, sparse.csr_array]:
    """Split each triangle in four. Also return the matrix that interpolates vertex values.

    The old vertices keep their indices.
    """
    count = len(mesh.vertices)
    sides = np.sort([mesh.faces, np.roll(mesh.faces, -1, axis=1)], axis=0).astype(np.int64)
    keys, middles = np.unique(sides[0] * count + sides[1], return_inverse=True)
    parents = np.r_[np.arange(count).repeat(2), np.stack(np.divmod(keys, count), axis=1).ravel()]
    step = sparse.csr_array((np.full(len(parents), 0.5), (np.arange(len(parents)) // 2, parents)))
    corners = np.c_[mesh.faces, count + middles.reshape(-1, 3)]
    faces = corners[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]].reshape(-1, 3)
    return Mesh(vertices=step @ mesh.vertices, faces=faces.astype(np.int32)), step


def _draw(
    picture: np.ndarray, mesh: Mesh, pixels: np.ndarray, turn: np.ndarray, *, opacity: float
) -> np.ndarray:
    """Draw a mesh whose vertices project to `pixels`: in its colours, or else shaded like clay."""
    height, width = picture.shape[:2]
    doubled = pixels.astype(float) * 2 + 0.5
    face_index = nearest_faces(doubled, mesh.faces, 2 * height, 2 * width)
    rows, columns = np.nonzero(face_index >= 0)
    corners = mesh.faces[face_index[rows, columns]]
    offsets = (doubled[:, 0] + 1j * doubled[:, 1])[corners] - (columns + 1j * rows)[:, None]
    areas = (np.roll(offsets, 1, axis=1).conj() * np.roll(offsets, 2, axis=1)).imag
    weights = np.abs(areas) + 1e-12  # Barycentric coordinates, once normalised.

    light = np.abs(mesh.vertex_normals @ turn.T @ [0.25, 0.35, 0.9])[:, None]
    shaded = _CLAY * (0.2 + 0.8 * light) if mesh.colours is None else mesh.colours
    colours = np.einsum("nc,nci->ni", weights / weights.sum(axis=1, keepdims=True), shaded[corners])
    large = picture.repeat(2, axis=0).repeat(2, axis=1)
    large[rows, columns] = np.rint(opacity * colours + (1 - opacity) * large[rows, columns])
    return cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA)
