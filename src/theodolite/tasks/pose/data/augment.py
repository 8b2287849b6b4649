"""Stage a subject as a training crop: turned, cut off, among other people, half hidden."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from theodolite.geometry.camera import Size
from theodolite.synthetic.photography import degrade
from theodolite.tasks.pose.data.subject import Subject
from theodolite.tasks.pose.skeleton import MIRROR
from theodolite.tasks.pose.top_down import crops

Sample = dict[str, np.ndarray]
"""`crop` (H, W, 3) uint8; `joints` and `present` as in a `Subject`, for that crop."""

_SHOULDERS, _HIPS, _KNEES = [5, 6], [11, 12], [13, 14]


@dataclass(frozen=True, kw_only=True)
class Props:
    """What a subject is staged with. Each draws one at random."""

    scenery: Callable[[np.random.Generator], np.ndarray]
    """An RGB picture of any size."""
    bystander: Callable[[np.random.Generator], np.ndarray] | None
    """A cut-out of a person."""
    augment_strength: float = 1.0
    """Scales the chance of being hidden, crowded or blurred."""


def plain_sample(subject: Subject, size: Size) -> Sample:
    """The crop that prediction would make, with the `scale` and `area` that scoring needs."""
    crop, matrix = crops.cut_out(subject.image[..., :3], _extent(subject.outline), size)
    joints = np.column_stack([crops.move(subject.joints[:, :2], matrix), subject.joints[:, 2]])
    measures = {"scale": matrix.diagonal()[:2].astype("f4"), "area": np.array(subject.area, "f4")}
    return _sample(crop, joints, subject.present) | measures


def training_sample(subject: Subject, size: Size, props: Props, rng: np.random.Generator) -> Sample:
    """A new view of the subject, in a box about as accurate as the finder's."""
    mirrors = rng.random() < 0.5
    turned = np.diag([-1 if mirrors else 1, 1, 1]) @ _random_turn(subject.joints, rng)
    order = MIRROR if mirrors else slice(None)
    places, known = crops.move(subject.joints[order, :2], turned), subject.joints[order, 2]
    outline = crops.move(subject.outline, turned)

    window = _random_window(outline, places[known > 0], _cut(subject, rng), rng)
    box = _extent(outline[_within(outline, window)])
    sides = np.tile(box[2:] - box[:2], 2)
    box = box + sides * rng.normal(0, 0.08 if rng.random() < 0.3 else 0.03, 4).clip(-0.2, 0.2)
    matrix = crops.crop_from_picture(box, size)
    places, window = crops.move(places, matrix), crops.move(window.reshape(2, 2), matrix).ravel()

    crop = _stage(subject.image, matrix @ turned, size, props, rng)
    for _ in range(rng.poisson(0.9 * props.augment_strength)):
        _hide(crop, rng.choice(places[known > 0]), _scenery(props, size, rng), rng)
    # What cuts a person off is the picture's edge, or else something like a table.
    cover = _scenery(props, size, rng) if rng.random() < 0.4 else np.full_like(crop, crops.GREY[0])
    left, top, right, bottom = window.clip(0, max(size)).round().astype(int)
    cover[top:bottom, left:right] = crop[top:bottom, left:right]
    crop = crops.fade_around(_photograph(cover, props.augment_strength, rng), box, matrix)

    shown = _within(places, window) & _within(places, np.array([0, 0, size[1], size[0]]) - 0.5)
    joints = np.column_stack([places, known * shown])
    return _sample(crop, joints, subject.present[order] * shown)


def _sample(crop: np.ndarray, joints: np.ndarray, present: np.ndarray) -> Sample:
    return {"crop": crop, "joints": joints.astype("f4"), "present": present.astype("f4")}


def _extent(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points.min(0), points.max(0)])


def _within(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.asarray(((points >= box[:2]) & (points <= box[2:])).all(1))


def _random_turn(joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(3, 3). Gymnasts are often stood upright, where they teach more about everyone else."""
    angle = rng.normal(0, 30 if rng.random() < 0.25 else 9)
    if joints[_SHOULDERS + _HIPS, 2].all() and rng.random() < 0.65:
        x, y = joints[_HIPS, :2].sum(0) - joints[_SHOULDERS, :2].sum(0)
        lean = np.degrees(np.arctan2(x, y))
        angle -= lean - np.clip(lean, -25, 25)
    stretch = np.diag([np.exp(rng.normal(0, 0.07)), 1, 1])
    return stretch @ np.vstack([cv2.getRotationMatrix2D((0, 0), angle, 1), [0, 0, 1]])


def _cut(subject: Subject, rng: np.random.Generator) -> float | None:
    """The share of the person's height to keep. Half of those in everyday photos show no knees."""
    if subject.joints[_KNEES, 2].any():
        return rng.uniform(0.35, 0.92) if rng.random() < 0.36 else None
    if subject.image.shape[2] == 4:  # A rendered close-up, whose lower edge would show.
        return rng.uniform(0.75, 0.95)
    return rng.uniform(0.55, 0.95) if rng.random() < 0.15 else None


def _random_window(
    outline: np.ndarray, joints: np.ndarray, cut: float | None, rng: np.random.Generator
) -> np.ndarray:
    """The box that is left in view."""
    left, top, right, bottom = _extent(outline)
    width, height = right - left, bottom - top
    whole = np.array([left, top, right, bottom]) + 10 * (width + height) * np.array([-1, -1, 1, 1])
    window = whole.copy()
    if cut is not None:
        window[3] = top + height * cut
    if rng.random() < 0.05:
        window[1] = top + height * rng.uniform(0, 0.3)
    if rng.random() < 0.07:
        window[0] = left + width * rng.uniform(0, 0.5)
    elif rng.random() < 0.07:
        window[2] = right - width * rng.uniform(0, 0.5)
    enough = _within(joints, window).sum() >= 2 and _within(outline, window).sum() >= 8
    return window if enough else whole


def _stage(
    image: np.ndarray, matrix: np.ndarray, size: Size, props: Props, rng: np.random.Generator
) -> np.ndarray:
    """The subject's crop with other people in it. A cut-out also needs something behind it."""
    if image.shape[2] == 3:
        crop = crops.warp(image, matrix, size)
    else:
        crop = _scenery(props, size, rng)
        for _ in range(rng.poisson(0.6 * props.augment_strength)):
            crop = _add_bystander(crop, props, rng, aside=rng.uniform(0.12, 0.5))
        crop = _lay_over(crop, image, matrix)
    if rng.random() < 0.25 * props.augment_strength:
        crop = _add_bystander(crop, props, rng, aside=rng.uniform(0.25, 0.6))
    return crop


def _scenery(props: Props, size: Size, rng: np.random.Generator) -> np.ndarray:
    picture = props.scenery(rng)
    share = rng.uniform(0.3, 1) * min(np.divide(picture.shape[:2], size))
    height, width = np.ceil(share * np.array(size) - 1e-6).astype(int)
    top, left = rng.integers(0, np.subtract(picture.shape[:2], (height, width)) + 1)
    return cv2.resize(picture[top : top + height, left : left + width], size[::-1])


def _add_bystander(
    crop: np.ndarray, props: Props, rng: np.random.Generator, *, aside: float
) -> np.ndarray:
    """Put someone `aside` of the middle, by that share of the crop's width."""
    if props.bystander is None:
        return crop
    other, (height, width) = props.bystander(rng), crop.shape[:2]
    scale = height * rng.uniform(0.6, 1.6) / max(other.shape[:2])
    x = width * (0.5 + aside * rng.choice([-1, 1])) - scale * other.shape[1] / 2
    y = height * rng.normal(0.12, 0.16)
    return _lay_over(crop, other, np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]]))


def _lay_over(crop: np.ndarray, cut_out: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    layer = crops.warp(cut_out, matrix, crop.shape[:2], fill=(0, 0, 0, 0))
    clear = cv2.cvtColor(255 - cv2.extractChannel(layer, 3), cv2.COLOR_GRAY2RGB)
    behind = cv2.multiply(crop, clear, scale=1 / 255)
    return cv2.add(behind, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB))


def _hide(crop: np.ndarray, near: np.ndarray, cover: np.ndarray, rng: np.random.Generator) -> None:
    """Paint a patch of `cover` over the crop, somewhere `near` a joint."""
    reach = len(crop) * rng.uniform(0.03, 0.11)
    corners = rng.normal(near, reach) + rng.normal(0, reach, (rng.integers(4, 12), 2))
    mask = np.zeros(crop.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(corners.astype(np.int32)), (1,))
    cv2.copyTo(cover, mask, crop)


def _photograph(crop: np.ndarray, augment_strength: float, rng: np.random.Generator) -> np.ndarray:
    """Degrade the crop, often at the few pixels that a distant person has."""
    size = crop.shape[1::-1]
    if rng.random() < 0.12 * augment_strength:
        crop = cv2.transform(crop, np.eye(3)[rng.permutation(3)])
    if rng.random() < 0.35 * augment_strength:
        shrink = rng.uniform(0.22, 0.7)
        crop = cv2.resize(crop, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return cv2.resize(
        degrade(crop, rng, strength=augment_strength * (1.2 if len(crop) > 150 else 0.8)), size
    )
