"""Lay a head over its photo, and colour it from the photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import Mesh, dots, unit
from theodolite.geometry.rotations import rotation
from theodolite.render.meshes import BACKGROUND, nearest_faces
from theodolite.tasks.face.alignment import fit_similarity, template, transform, warp
from theodolite.tasks.face.placement import FACING, project

_OVERVIEW_SIDE = 1024
_CROP_SIDE, _CROP_ZOOM = 768, 0.45
_CLAY = np.array([190, 215, 235])
_OPACITY = 0.7
_FINEST_FACES = 150_000
_HIDDEN_MM = 6.0
"""A vertex this far behind the nearest surface is not seen."""
_GRAZING = 0.3, 0.6
"""The cosines between which a view comes to be trusted. At less, it may show the background."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Excerpt:
    """What is kept of a photo to draw with, whatever its size."""

    overview: np.ndarray
    crop: np.ndarray
    """Around the head, at a fixed size."""
    crop_from_photo: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, points: np.ndarray) -> Self:
        """For the face at these (5, 2) points."""
        size = np.array(image.shape[1::-1])
        shrunk = np.maximum(np.round(size * min(1, _OVERVIEW_SIDE / size.max())), 1).astype(int)
        crop_from_photo = fit_similarity(points, template(_CROP_SIDE, _CROP_ZOOM))
        return cls(
            overview=cv2.resize(image, shrunk.tolist(), interpolation=cv2.INTER_AREA),
            crop=warp(image, crop_from_photo, _CROP_SIDE, smooth=True),
            crop_from_photo=crop_from_photo,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Shot:
    """An excerpt, and how the head lies in it."""

    excerpt: Excerpt
    camera: Camera
    camera_from_head: np.ndarray
    points: np.ndarray
    """(5, 2), as found in the photo."""


def portrait(mesh: Mesh, side: int, *, yaw: float = 0.0) -> np.ndarray:
    """A head without perspective, turned by `yaw` radians, as a square RGB picture."""
    turn = FACING @ rotation(yaw=yaw)
    points = mesh.vertices @ turn.T
    low, high = points.min(axis=0), points.max(axis=0)
    pixels = (points - (low + high) / 2) * (0.92 * side / (high - low)[:2].max()) + side / 2
    return _lay(np.full((side, side, 3), BACKGROUND, np.uint8), mesh, pixels, turn, opacity=1)


def overlay(mesh: Mesh, shot: Shot) -> np.ndarray:
    """The photo, at 1024 px at most, with the head showing through."""
    picture = shot.excerpt.overview
    camera = shot.camera.resized((picture.shape[0], picture.shape[1]))
    pixels = project(mesh.vertices, shot.camera_from_head, camera)
    return _lay(picture, mesh, pixels, shot.camera_from_head[:3, :3], opacity=_OPACITY)


def paint(mesh: Mesh, points: np.ndarray, shots: Sequence[Shot]) -> Mesh:
    """A finer copy of a head in mm, with the photos' colours. What none shows is blended in.

    Args:
        points: the head's own (5, 3) points.
    """
    fine, from_coarse = mesh, sparse.identity(len(mesh.vertices), format="csr")
    while 4 * len(fine.faces) <= _FINEST_FACES:
        fine, step = _subdivide(fine)
        from_coarse = step @ from_coarse
    looks = [_look(fine, points, shot) for shot in shots]
    trust = np.max([trust for _, trust, _ in looks], axis=0)[:, None]
    shares = np.array([(trust * facing**8)[:, None] + 1e-12 for _, trust, facing in looks])
    seen = (shares * [colours for colours, *_ in looks]).sum(axis=0) / shares.sum(axis=0)
    guessed = from_coarse @ _spread(
        mesh, seen[: len(mesh.vertices)], trust[: len(mesh.vertices), 0]
    )
    colours = np.rint(trust * seen + (1 - trust) * guessed).clip(0, 255).astype(np.uint8)
    return Mesh(vertices=fine.vertices, faces=fine.faces, colours=colours)


def _look(mesh: Mesh, points: np.ndarray, shot: Shot) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each vertex's colour in a shot, the trust in it from 0 to 1, and the cosine of its view."""
    pose, camera, excerpt = shot.camera_from_head, shot.camera, shot.excerpt
    seen = project(mesh.vertices, pose, camera)
    pixels = _nudge(seen[:, :2], project(points, pose, camera)[:, :2], shot.points)
    in_crop = transform(excerpt.crop_from_photo, pixels)
    where = in_crop.T[::-1]
    planes = excerpt.crop.transpose(2, 0, 1)
    colours = np.stack([ndimage.map_coordinates(p, where, float, order=1) for p in planes], axis=1)

    owner = nearest_faces(np.c_[in_crop, seen[:, 2]], mesh.faces, _CROP_SIDE, _CROP_SIDE)
    nearest = np.where(owner < 0, np.inf, seen[mesh.faces, 2].mean(axis=1)[owner])
    front = ndimage.map_coordinates(nearest, where, order=0, cval=-np.inf)
    assert camera.size is not None
    inside = ((pixels >= 1) & (pixels <= np.subtract(camera.size[::-1], 2))).all(axis=1)
    facing = dots(mesh.vertex_normals, unit(-pose[:3, 3] @ pose[:3, :3] - mesh.vertices)).clip(0)
    trust = np.interp(facing, _GRAZING, (0, 1)) * (inside & (seen[:, 2] < front + _HIDDEN_MM))
    return colours, trust, facing


def _nudge(pixels: np.ndarray, anchors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Bend the picture a little, so that its eyes and mouth land on the neutral head's."""
    reach = 0.5 * anchors.var(axis=0).sum()

    def pull(points: np.ndarray) -> np.ndarray:
        return np.exp(-np.square(points[:, None] - anchors).sum(axis=2) / reach)

    return pixels + pull(pixels) @ np.linalg.solve(
        pull(anchors) + 0.1 * np.eye(5), targets - anchors
    )


def _spread(mesh: Mesh, colours: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Colours that change slowly over the surface, and far from trusted ones become the usual."""
    ends = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    links = sparse.coo_array((np.ones(mesh.faces.size), ends), shape=(len(trust),) * 2)
    usual = np.median(colours[trust > 0.5], axis=0) if trust.max() > 0.5 else _CLAY
    system = sparse.csgraph.laplacian(links + links.T) + sparse.diags_array(trust + 0.1)
    return spsolve(system.tocsc(), trust[:, None] * colours + 0.1 * usual)


def _subdivide(mesh: Mesh) -> tuple[Mesh, sparse.csr_array]:
    """Each face in four, and the matrix that carries values over. Old vertices come first."""
    count = len(mesh.vertices)
    sides = np.sort([mesh.faces, np.roll(mesh.faces, -1, axis=1)], axis=0).astype(np.int64)
    keys, middles = np.unique(sides[0] * count + sides[1], return_inverse=True)
    parents = np.r_[np.arange(count).repeat(2), np.stack(np.divmod(keys, count), axis=1).ravel()]
    step = sparse.csr_array((np.full(len(parents), 0.5), (np.arange(len(parents)) // 2, parents)))
    corners = np.c_[mesh.faces, count + middles.reshape(-1, 3)]
    faces = corners[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]].reshape(-1, 3)
    return Mesh(vertices=step @ mesh.vertices, faces=faces.astype(np.int32)), step


def _lay(
    picture: np.ndarray, mesh: Mesh, pixels: np.ndarray, turn: np.ndarray, *, opacity: float
) -> np.ndarray:
    """Draw a mesh whose vertices fall on `pixels`: in its colours, or else as lit clay."""
    height, width = picture.shape[:2]
    doubled = pixels.astype(float) * 2 + 0.5
    owner = nearest_faces(doubled, mesh.faces, 2 * height, 2 * width)
    rows, columns = np.nonzero(owner >= 0)
    corners = mesh.faces[owner[rows, columns]]
    arms = (doubled[:, 0] + 1j * doubled[:, 1])[corners] - (columns + 1j * rows)[:, None]
    shares = np.abs((np.roll(arms, 1, axis=1).conj() * np.roll(arms, 2, axis=1)).imag) + 1e-12

    light = np.abs(mesh.vertex_normals @ turn.T @ [0.25, 0.35, 0.9])[:, None]
    shaded = _CLAY * (0.2 + 0.8 * light) if mesh.colours is None else mesh.colours
    colours = np.einsum("nc,nci->ni", shares / shares.sum(axis=1, keepdims=True), shaded[corners])
    large = picture.repeat(2, axis=0).repeat(2, axis=1)
    large[rows, columns] = np.rint(opacity * colours + (1 - opacity) * large[rows, columns])
    return cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA)
