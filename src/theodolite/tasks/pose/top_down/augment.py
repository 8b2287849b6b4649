"""The default network's augmentation: rotation, truncation, bystanders, occlusion and blur."""

import cv2
import numpy as np

from theodolite.geometry.camera import Size
from theodolite.synthetic.photography import degrade
from theodolite.tasks.pose.data.person import LabelledPerson
from theodolite.tasks.pose.data.sources import PoseSources
from theodolite.tasks.pose.skeleton import JOINTS, transform_points
from theodolite.tasks.pose.top_down import crops

Sample = dict[str, np.ndarray]
"""An (H, W, 3) uint8 `crop`, with its `joints` and `present` as in a `LabelledPerson`."""

_SHOULDERS, _HIPS, _KNEES = [5, 6], [11, 12], [13, 14]


def validation_sample(person: LabelledPerson, size: Size) -> Sample:
    """Crop a person as prediction would, and add the `scale` and `area` that scoring needs."""
    crop, matrix = crops.crop_person(person.image[..., :3], _bounds(person.outline), size)
    joints = np.c_[transform_points(person.joints[:, :2], matrix), person.joints[:, 2]]
    measures = {"scale": matrix.diagonal()[:2].astype("f4"), "area": np.array(person.area, "f4")}
    return _sample(crop, joints, person.present) | measures


def training_sample(
    person: LabelledPerson, size: Size, data: PoseSources, rng: np.random.Generator
) -> Sample:
    """Make an augmented crop of a person, with about as much box jitter as the detector has."""
    mirror, body = person.skeleton.mirror, person.skeleton.select(person.joints, JOINTS)
    # If no names tell left from right, it is unknown which keypoints a flip would exchange.
    flip = rng.random() < 0.5 and (np.diff(mirror) < 0).any()
    affine = np.diag([-1 if flip else 1, 1, 1]) @ _random_rotation(body, rng)
    order = mirror if flip else slice(None)
    points, known = transform_points(person.joints[order, :2], affine), person.joints[order, 2]
    outline = transform_points(person.outline, affine)

    kept = _random_truncation(body, rng, cut_out=person.image.shape[2] == 4)
    window = _random_window(outline, points[known > 0], kept, rng)
    box = _bounds(outline[_within(outline, window)])
    sides = np.tile(box[2:] - box[:2], 2)
    box = box + sides * rng.normal(0, 0.08 if rng.random() < 0.3 else 0.03, 4).clip(-0.2, 0.2)
    matrix = crops.crop_from_image(box, size)
    points = transform_points(points, matrix)
    window = transform_points(window.reshape(2, 2), matrix).ravel()

    crop = _composite(person.image, matrix @ affine, size, data, rng)
    if rng.random() < 0.5 * data.augment_strength:
        _anonymise(crop, np.c_[transform_points(body[:, :2], matrix @ affine), body[:, 2]], rng)
    for _ in range(rng.poisson(0.9 * data.augment_strength)):
        _occlude(crop, rng.choice(points[known > 0]), _background(data, size, rng), rng)
    # A truncated person ends at the image's edge (grey), or behind an object such as a table.
    grey = np.full_like(crop, crops.GREY[0])
    cover = _background(data, size, rng) if rng.random() < 0.4 else grey
    left, top, right, bottom = window.clip(0, max(size)).round().astype(int)
    cover[top:bottom, left:right] = crop[top:bottom, left:right]
    crop = crops.fade_outside(_degrade(cover, data.augment_strength, rng), box, matrix)

    visible = _within(points, window) & _within(points, np.array([0, 0, size[1], size[0]]) - 0.5)
    joints = np.column_stack([points, known * visible])
    return _sample(crop, joints, person.present[order] * visible)


def _sample(crop: np.ndarray, joints: np.ndarray, present: np.ndarray) -> Sample:
    return {"crop": crop, "joints": joints.astype("f4"), "present": present.astype("f4")}


def _bounds(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points.min(0), points.max(0)])


def _within(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.asarray(((points >= box[:2]) & (points <= box[2:])).all(1))


def _random_rotation(joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a (3, 3) rotation and stretch.

    Tilted people, such as gymnasts, are often turned upright, to resemble everyday poses. A few
    are turned by any angle.
    """
    angle = rng.normal(0, rng.choice([9, 30, 150], p=[0.71, 0.25, 0.04]))
    if joints[_SHOULDERS + _HIPS, 2].all() and rng.random() < 0.65:
        x, y = joints[_HIPS, :2].sum(0) - joints[_SHOULDERS, :2].sum(0)
        lean = np.degrees(np.arctan2(x, y))
        angle -= lean - np.clip(lean, -25, 25)
    stretch = np.diag([np.exp(rng.normal(0, 0.07)), 1, 1])
    return stretch @ np.vstack([cv2.getRotationMatrix2D((0, 0), angle, 1), [0, 0, 1]])


def _random_truncation(
    joints: np.ndarray, rng: np.random.Generator, *, cut_out: bool
) -> float | None:
    """Draw the fraction of the person's height to keep. In everyday photos, half show no knees."""
    if joints[_KNEES, 2].any():
        return rng.uniform(0.35, 0.92) if rng.random() < 0.36 else None
    if cut_out:  # A rendered close-up, whose lower edge must be hidden.
        return rng.uniform(0.75, 0.95)
    return rng.uniform(0.55, 0.95) if rng.random() < 0.15 else None


def _random_window(
    outline: np.ndarray, joints: np.ndarray, kept: float | None, rng: np.random.Generator
) -> np.ndarray:
    """Draw the box (x0, y0, x1, y1) that stays visible when the person is truncated."""
    left, top, right, bottom = _bounds(outline)
    width, height = right - left, bottom - top
    whole = np.array([left, top, right, bottom]) + 10 * (width + height) * np.array([-1, -1, 1, 1])
    window = whole.copy()
    if kept is not None:
        window[3] = top + height * kept
    if rng.random() < 0.05:
        window[1] = top + height * rng.uniform(0, 0.3)
    if rng.random() < 0.07:
        window[0] = left + width * rng.uniform(0, 0.5)
    elif rng.random() < 0.07:
        window[2] = right - width * rng.uniform(0, 0.5)
    enough = _within(joints, window).sum() >= 2 and _within(outline, window).sum() >= 8
    return window if enough else whole


def _composite(
    image: np.ndarray, matrix: np.ndarray, size: Size, data: PoseSources, rng: np.random.Generator
) -> np.ndarray:
    """Crop the person and paste bystanders in. A cut-out also gets a background."""
    if image.shape[2] == 3:
        crop = crops.warp(image, matrix, size)
    else:
        crop = _background(data, size, rng)
        for _ in range(rng.poisson(0.6 * data.augment_strength)):
            crop = _add_bystander(crop, data, rng, offset=rng.uniform(0.12, 0.5))
        crop = _paste(crop, image, matrix)
    if rng.random() < 0.25 * data.augment_strength:
        crop = _add_bystander(crop, data, rng, offset=rng.uniform(0.25, 0.6))
    return crop


def _background(data: PoseSources, size: Size, rng: np.random.Generator) -> np.ndarray:
    picture = data.background(rng)
    share = rng.uniform(0.3, 1) * min(np.divide(picture.shape[:2], size))
    height, width = np.ceil(share * np.array(size) - 1e-6).astype(int)
    top, left = rng.integers(0, np.subtract(picture.shape[:2], (height, width)) + 1)
    return cv2.resize(picture[top : top + height, left : left + width], size[::-1])


def _add_bystander(
    crop: np.ndarray, data: PoseSources, rng: np.random.Generator, *, offset: float
) -> np.ndarray:
    """Paste a person beside the centre, at an `offset` that is a fraction of the crop's width."""
    if not data.bystanders:
        return crop
    other, (height, width) = data.bystander(rng), crop.shape[:2]
    scale = height * rng.uniform(0.6, 1.6) / max(other.shape[:2])
    x = width * (0.5 + offset * rng.choice([-1, 1])) - scale * other.shape[1] / 2
    y = height * rng.normal(0.12, 0.16)
    return _paste(crop, other, np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]]))


def _paste(crop: np.ndarray, cut_out: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    layer = crops.warp(cut_out, matrix, crop.shape[:2], fill=(0, 0, 0, 0))
    clear = cv2.cvtColor(255 - cv2.extractChannel(layer, 3), cv2.COLOR_GRAY2RGB)
    behind = cv2.multiply(crop, clear, scale=1 / 255)
    return cv2.add(behind, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB))


def _occlude(
    crop: np.ndarray, near: np.ndarray, cover: np.ndarray, rng: np.random.Generator
) -> None:
    """Paint a random patch of `cover` over the crop, close to the point `near`."""
    radius = len(crop) * rng.uniform(0.03, 0.11)
    corners = rng.normal(near, radius) + rng.normal(0, radius, (rng.integers(4, 12), 2))
    mask = np.zeros(crop.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(corners.astype(np.int32)), (1,))
    cv2.copyTo(cover, mask, crop)


def _anonymise(crop: np.ndarray, joints: np.ndarray, rng: np.random.Generator) -> None:
    """Pixelate or blur the head, so that the body must tell a front view from a back view."""
    if not joints[_SHOULDERS + _HIPS, 2].all():
        return
    neck, face = joints[_SHOULDERS, :2].mean(0), joints[:5][joints[:5, 2] > 0, :2]
    trunk = neck - joints[_HIPS, :2].mean(0)
    centre = face.mean(0) if len(face) else neck + 0.35 * trunk
    half = np.linalg.norm(trunk) * rng.uniform(0.17, 0.3)
    left, top, right, bottom = np.r_[centre - half, centre + half].clip(0).astype(int)
    if (head := crop[top:bottom, left:right]).size:
        cells = cv2.resize(head, rng.integers(2, 6, 2).tolist(), interpolation=cv2.INTER_AREA)
        how = cv2.INTER_NEAREST if rng.random() < 0.5 else cv2.INTER_LINEAR
        head[:] = cv2.resize(cells, head.shape[1::-1], interpolation=how)


def _degrade(crop: np.ndarray, augment_strength: float, rng: np.random.Generator) -> np.ndarray:
    """Degrade the crop, often at the low resolution of a distant person."""
    size = crop.shape[1::-1]
    if rng.random() < 0.12 * augment_strength:
        crop = cv2.transform(crop, np.eye(3)[rng.permutation(3)])
    if rng.random() < 0.12 * augment_strength:
        crop = _motion_blur(crop, rng)
    if rng.random() < 0.35 * augment_strength:
        shrink = rng.uniform(0.22, 0.7)
        crop = cv2.resize(crop, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    strength = augment_strength * (1.2 if len(crop) > 150 else 0.8)
    return cv2.resize(degrade(crop, rng, strength=strength), size)


def _motion_blur(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Average the crop over a small turn and shift, so that distant limbs blur most."""
    size = crop.shape[1::-1]
    pivot, shift = rng.uniform(0.3, 0.7, 2) * size, rng.normal(0, 0.012 * len(crop), 2)
    angle, frames = rng.normal(0, 3), []
    for moment in np.linspace(-1, 1, 5):
        matrix = cv2.getRotationMatrix2D(pivot.tolist(), moment * angle, 1)
        matrix[:, 2] += moment * shift
        frames.append(cv2.warpAffine(crop, matrix, size, borderMode=cv2.BORDER_REPLICATE))
    return np.asarray(np.sum(frames, axis=0, dtype=np.uint16) // len(frames), np.uint8)
