"""Training images, composited from cutout heads and backgrounds."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from theodolite.networks.config import STRIDE
from theodolite.synthetic.photography import degrade
from theodolite.tasks.face.alignment import face_size, fit_similarity, template, transform
from theodolite.tasks.face.token_mapper.runner import (
    DETECTOR_SIDE,
    DETECTOR_ZOOM,
    MAPPER_ZOOM,
    TOKEN_CENTRES,
)

_MIRRORED = [1, 0, 2, 4, 3]


class HeadCutout(NamedTuple):
    """An image of a head with its neck and shoulders, and its five points."""

    picture: np.ndarray
    """(S, S, 4) uint8 RGBA."""
    points: np.ndarray
    """(5, 2) pixels. NaN for a head seen from behind."""

    def mirrored(self) -> "HeadCutout":
        points = self.points[_MIRRORED] * [-1, 1] + [self.picture.shape[1] - 1, 0]
        return HeadCutout(cv2.flip(self.picture, 1), points)


def mapper_crop(
    head: HeadCutout, backdrops: Sequence[np.ndarray], side: int, rng: np.random.Generator
) -> np.ndarray:
    """Make a mapper's training crop, with simulated detection errors and camera degradation."""
    error = face_size(head.points) * rng.uniform(0.01, 0.07)
    points = head.points + rng.normal(0, error, (5, 2)) + rng.normal(0, error / 2, 2)
    crop_from_head = fit_similarity(points, template(side, MAPPER_ZOOM))
    return composite(head.picture, crop_from_head, backdrops, side, rng)


def composite(
    picture: np.ndarray,
    crop_from_picture: np.ndarray,
    backdrops: Sequence[np.ndarray],
    side: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Paste an RGBA picture over a background, with random occlusion and camera degradation."""
    crop = _backdrop(backdrops, side, rng)
    _paste(crop, picture, crop_from_picture, rng)
    if rng.random() < 0.1:
        _occlude(crop, backdrops, rng.uniform(0, side, 2), side / 7, rng)
    if rng.random() < 0.1:
        small = int(side * rng.uniform(0.25, 0.7))
        crop = cv2.resize(crop, (small, small), interpolation=cv2.INTER_AREA)
        crop = cv2.resize(crop, (side, side))
    if rng.random() < 0.15:  # Imitate a crop that extends beyond the photo.
        np.rot90(crop, int(rng.integers(4)))[: int(rng.uniform(0, 0.15) * side)] = 0
    return degrade(crop, rng, strength=rng.uniform(0.2, 1))


def photo_crop(
    photo: HeadCutout, backdrops: Sequence[np.ndarray], side: int, rng: np.random.Generator
) -> np.ndarray:
    """Like `mapper_crop`, but keep the photo's own hair and background half of the time."""
    if rng.random() < 0.5:
        photo = photo._replace(picture=cv2.cvtColor(photo.picture[..., :3], cv2.COLOR_RGB2RGBA))
    return mapper_crop(photo, backdrops, side, rng)


def detector_scene(
    heads: Sequence[HeadCutout], backdrops: Sequence[np.ndarray], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Make a detector's training image, a close-up or a wide view, with its tokens' labels."""
    side, close = DETECTOR_SIDE, rng.random() < 0.5
    scene = _backdrop(backdrops, side, rng)
    faces: list[np.ndarray] = []
    for _ in range(int(rng.random() < 0.8) if close else rng.choice(4, p=[0.2, 0.4, 0.2, 0.2])):
        head = heads[int(rng.integers(len(heads)))]
        head = head.mirrored() if rng.random() < 0.5 else head
        scene_from_head = _placement(head, close, rng)
        points = transform(scene_from_head, head.points)
        centre = transform(scene_from_head, np.full(2, len(head.picture) / 2))
        radius = 0.3 * len(head.picture) * np.hypot(*scene_from_head[0, :2])
        if any(
            np.hypot(*(centre - face.mean(axis=0))) < radius + face_size(face) for face in faces
        ):
            continue
        _paste(scene, head.picture, scene_from_head, rng)
        if np.isfinite(points).all():
            faces.append(points)
        if rng.random() < 0.3:
            _occlude(scene, backdrops, rng.normal(centre, 0.8 * radius), 0.4 * radius, rng)
    if close and rng.random() < 0.45:  # Imitate a small face that was enlarged.
        small = int(side * np.exp(rng.uniform(np.log(0.2), 0)))
        scene = cv2.resize(scene, (small, small), interpolation=cv2.INTER_AREA)
        scene = cv2.resize(degrade(scene, rng), (side, side))
    else:
        scene = degrade(scene, rng, strength=1.3)
    if close and rng.random() < 0.2:
        np.rot90(scene, int(rng.integers(4)))[: int(rng.uniform(0, 0.27) * side)] = 0
    return {"scenes": scene, **token_labels(faces)}


def token_labels(faces: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Make the `labels` and `points` that `detector_loss` takes, from each face's (5, 2) points."""
    if not len(faces):
        points = np.zeros((len(TOKEN_CENTRES), 5, 2), np.float32)
        return {"labels": np.zeros(len(TOKEN_CENTRES), np.int8), "points": points}
    stacked = np.array(faces, np.float32)
    radii = np.maximum([1.5 * face_size(face) for face in faces], 0.75 * STRIDE)
    distances = np.linalg.norm(TOKEN_CENTRES[:, None] - stacked.mean(axis=1), axis=2) / radii
    labels = np.select([distances.min(axis=1) < 1, distances.min(axis=1) < 1.6], [1, -1], 0)
    return {"labels": labels.astype(np.int8), "points": stacked[distances.argmin(axis=1)]}


def _placement(head: HeadCutout, close: bool, rng: np.random.Generator) -> np.ndarray:
    """Draw the (2, 3) transform that places a head in a scene."""
    fallback = template(len(head.picture), 0.6)
    points = head.points if np.isfinite(head.points).all() else fallback
    target = template(DETECTOR_SIDE, DETECTOR_ZOOM)
    if close:
        jitter = rng.choice([0.06, 0.2])
        size = face_size(target) * np.exp(rng.normal(0, jitter))
        centre = target.mean(axis=0) + rng.normal(0, 35 * jitter, 2)
        upright = fit_similarity(points, target)
        roll = np.arctan2(upright[1, 0], upright[0, 0]) + rng.normal(0, jitter)
    else:
        size = np.exp(rng.uniform(np.log(4.5), np.log(48)))
        centre, roll = rng.uniform(0.08, 0.92, 2) * DETECTOR_SIDE, rng.normal(0, 0.25)
    if rng.random() < 0.1:
        roll += rng.uniform(-np.pi, np.pi)
    cos, sin = size / face_size(points) * np.array([np.cos(roll), np.sin(roll)])
    linear = np.array([[cos, -sin], [sin, cos]])
    return np.c_[linear, centre - linear @ points.mean(axis=0)]


def _backdrop(backdrops: Sequence[np.ndarray], side: int, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.15:
        wall = rng.uniform(0, 255) + rng.normal(0, 12, 3) + rng.normal(0, 8, (2, 2, 1))
        return cv2.resize(wall.clip(0, 255).astype(np.uint8), (side, side))
    picture = backdrops[int(rng.integers(len(backdrops)))]
    length = int(len(picture) * np.exp(rng.uniform(np.log(0.2), 0)))
    top, left = rng.integers(len(picture) - length + 1, size=2)
    part = cv2.resize(picture[top : top + length, left : left + length], (side, side))
    return cv2.flip(part, int(rng.choice([1, 1, 0]))) if rng.random() < 0.6 else part


def _paste(
    canvas: np.ndarray,
    picture: np.ndarray,
    canvas_from_picture: np.ndarray,
    rng: np.random.Generator,
) -> None:
    while np.hypot(*canvas_from_picture[0, :2]) < 0.6:
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        shift = transform(canvas_from_picture, np.full(2, 0.5))
        canvas_from_picture = np.c_[2 * canvas_from_picture[:, :2], shift]
    # Extend the body below the cutout.
    picture = cv2.copyMakeBorder(picture, 0, len(picture) // 3, 0, 0, cv2.BORDER_REPLICATE)
    how = cv2.INTER_CUBIC if rng.random() < 0.3 else cv2.INTER_LINEAR
    layer = cv2.warpAffine(picture, canvas_from_picture, canvas.shape[1::-1], flags=how)
    alpha = cv2.extractChannel(layer, 3).astype(np.float32)
    canvas[:] = cv2.blendLinear(cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), canvas, alpha, 255 - alpha)


def _occlude(
    canvas: np.ndarray,
    backdrops: Sequence[np.ndarray],
    centre: np.ndarray,
    radius: float,
    rng: np.random.Generator,
) -> None:
    """Draw a random ellipse in front, to imitate a hand, a cup or a microphone."""
    mask = np.zeros(canvas.shape[:2], np.uint8)
    axes = 2 * radius * rng.uniform([0.3, 0.7], [1, 1.8])
    cv2.ellipse(mask, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), 1, -1)
    cv2.copyTo(_backdrop(backdrops, len(canvas), rng), mask, canvas)
