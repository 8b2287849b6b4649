"""Training crops with dense landmarks, from renders and from labelled photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from theodolite.geometry import se3
from theodolite.io.images import read_image
from theodolite.tasks.face.alignment import face_size, fit_similarity, template, transform, warp
from theodolite.tasks.face.data.augment import composite
from theodolite.tasks.face.landmarks.layout import LandmarkLayout
from theodolite.tasks.face.landmarks.runner import SIDE, TEMPLATE, five_points
from theodolite.training.prepared import read_prepared

_PHOTO_SIDE, _PHOTO_ZOOM = 320, 0.62
_BEND_PX = 2.0
"""How far a photo is bent at random, which makes many faces out of a few."""


@dataclass(frozen=True, eq=False)
class LabelledHead:
    """A picture of a head with its labels."""

    picture: np.ndarray
    """(S, S, 4) uint8 RGBA."""
    landmarks: np.ndarray
    """(L, 2) pixels. NaN marks an unknown one."""
    expression: np.ndarray
    """(E,) weights of the blend shapes."""

    def mirrored(self, layout: LandmarkLayout) -> "LabelledHead":
        names = layout.head.expression_names
        swapped = [
            name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left")
            for name in names
        ]
        landmarks = self.landmarks[layout.mirrored] * [-1, 1] + [self.picture.shape[1] - 1, 0]
        expression = self.expression[[*map(names.index, swapped)]]
        return LabelledHead(cv2.flip(self.picture, 1), landmarks, expression)


def read_render(path: Path, layout: LandmarkLayout) -> LabelledHead:
    """Read a rendered head, and project its landmarks."""
    stored = read_prepared(path)
    pose = stored["camera_from_head"].copy()
    pose[:3, 3] *= 1000
    vertices = 1000 * layout.head.vertices(stored["identity"], stored["expression"])
    seen = se3.apply(pose, layout.points(vertices, se3.invert(pose)[:3, 3])) @ stored["matrix"].T
    return LabelledHead(stored["picture"], seen[:, :2] / seen[:, 2:], stored["expression"])


def read_photo(path: Path, landmarks: np.ndarray, expression: np.ndarray) -> LabelledHead:
    """Cut the head out of a studio photo. Its plain background becomes transparent."""
    crop_from_photo = fit_similarity(five_points(landmarks), template(_PHOTO_SIDE, _PHOTO_ZOOM))
    # Warp at twice the size and then halve, so that the crop is sharp and does not alias.
    doubled = 2 * crop_from_photo + [0, 0, 0.5]
    large = warp(read_image(path), doubled, 2 * _PHOTO_SIDE, smooth=True)
    crop = cv2.resize(large, (_PHOTO_SIDE, _PHOTO_SIDE), interpolation=cv2.INTER_AREA)
    landmarks = transform(crop_from_photo, landmarks)
    wall = np.median(crop[: _PHOTO_SIDE // 2, [10, -10]], axis=(0, 1))
    alpha = np.interp(np.abs(crop - wall).max(axis=2), (14, 50), (0, 255)).astype(np.uint8)
    # Pale skin may have the colour of the wall. The forehead has no labels, so it is added.
    known = landmarks[np.isfinite(landmarks[:, 0])]
    face = np.vstack([known, known - [0, 0.5 * np.ptp(known[:, 1])]]).astype(np.int32)
    face[len(known) :, 0] += (0.15 * (known[:, 0].mean() - known[:, 0])).astype(np.int32)
    cv2.fillConvexPoly(alpha, cv2.convexHull(face), 255)
    alpha[ndimage.binary_fill_holes(alpha == 255)] = 255
    return LabelledHead(np.dstack([crop, alpha]), landmarks, expression)


def vary_photo(head: LabelledHead, rng: np.random.Generator) -> LabelledHead:
    """Stretch and bend a photo a little. Half of the time, it keeps its own background."""
    side = len(head.picture)
    pixels = np.dstack(np.meshgrid(range(side), range(side))).astype(np.float32)
    moves = cv2.resize(
        rng.normal(0, _BEND_PX, (8, 8, 2)), (side, side), None, 0, 0, cv2.INTER_CUBIC
    )
    if rng.random() < 0.7:  # Faces are nearly symmetric.
        moves = (moves + moves[:, ::-1] * [-1, 1]) / np.sqrt(2)
    moves += (pixels - side / 2) * rng.normal(0, 0.025) * [1, -1]
    source = pixels + moves.astype(np.float32)
    picture = cv2.remap(head.picture, source[..., 0], source[..., 1], cv2.INTER_CUBIC)
    if rng.random() < 0.5:
        picture[..., 3] = 255
    landmarks = head.landmarks
    for _ in range(5):  # `moves` leads from the new picture to the old one, so invert it.
        at = np.nan_to_num(landmarks).T[::-1]
        steps = [ndimage.map_coordinates(moves[..., axis], at, order=1) for axis in (0, 1)]
        landmarks = head.landmarks - np.transpose(steps)
    return LabelledHead(picture, landmarks, head.expression)


def training_crop(
    head: LabelledHead, backdrops: Sequence[np.ndarray], rng: np.random.Generator | None
) -> dict[str, np.ndarray]:
    """Make a `crop`, as misplaced as a detector would. Without `rng`, it is exact and clean."""
    points = five_points(head.landmarks)
    if rng is None:
        crop_from_head = fit_similarity(points, TEMPLATE)
        crop = warp(head.picture[..., :3], crop_from_head, SIDE)
    else:
        error = face_size(points) * rng.uniform(0.01, 0.08)
        points += rng.normal(0, error, (5, 2)) + rng.normal(0, error / 2, 2)
        crop_from_head = fit_similarity(points, TEMPLATE)
        crop = composite(head.picture, crop_from_head, backdrops, SIDE, rng)
    return {
        "crop": crop,
        "landmarks": transform(crop_from_head, head.landmarks).astype(np.float32),
        "expression": head.expression.astype(np.float32),
    }
