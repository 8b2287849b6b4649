"""OpenPose's augmentation, which transforms an image, its ignore mask and its joints together."""

from typing import NamedTuple

import cv2
import numpy as np

from theodolite.tasks.pose.skeleton import MIRROR, bounding_box, transform_points

GREY = (127, 127, 127)


class MaskedImage(NamedTuple):
    """An image with its ignore mask and its people."""

    image: np.ndarray
    """(H, W, 3) uint8 RGB."""
    ignored: np.ndarray
    """(H, W) uint8."""
    joints: np.ndarray
    """(N, 17, 3)."""


def augment(sample: MaskedImage, crop: int, rng: np.random.Generator) -> MaskedImage:
    """Crop a square around one person, with a random scale, rotation, shift, colour and flip."""
    sample = _resize(sample, rng.uniform(*scale_range(sample.joints)))

    # One warp both rotates and crops, which touches far fewer pixels than two steps would.
    crop_from_image = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 40 / 3), 1)
    box = bounding_box(_transform(sample.joints[rng.integers(len(sample.joints))], crop_from_image))
    centre = (box[:2] + box[2:]) / 2 + rng.uniform(-40, 40, 2)
    crop_from_image[:, 2] = (crop - 1) / 2 - centre
    image, ignored, joints = _warp(sample, crop_from_image, crop)

    if rng.random() < 0.5:
        image = shift_colour(image, *(int(rng.integers(-n, n + 1)) for n in (10, 40, 30)))
    if rng.random() < 0.5:
        image, ignored, joints = image[:, ::-1], ignored[:, ::-1], joints[:, MIRROR]
        joints[..., 0] = crop - 1 - joints[..., 0]
    return MaskedImage(image, ignored, joints)


def fit(sample: MaskedImage, crop: int) -> MaskedImage:
    """Resize the whole image to fit into the top left of a square."""
    return _warp(_resize(sample, crop / max(sample.ignored.shape)), np.eye(2, 3), crop)


def scale_range(joints: np.ndarray) -> tuple[float, float]:
    """Find the scales at which the smallest person spans 64 px and the largest 512, clamped."""
    boxes = bounding_box(joints)
    diagonals = np.hypot(*(boxes[:, 2:] - boxes[:, :2] + 1).T)
    return float(np.clip(64 / diagonals.min(), 0.5, 1)), float(np.clip(512 / diagonals.max(), 1, 2))


def shift_colour(image: np.ndarray, hue: int, saturation: int, value: int) -> np.ndarray:
    """Add offsets to OpenCV's 8-bit HSV channels. The hue wraps around at 180."""
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV) + np.array([hue, saturation, value], np.int16)
    hsv[..., 0] = hsv[..., 0] % 180
    return cv2.cvtColor(hsv.clip(0, 255).astype(np.uint8), cv2.COLOR_HSV2RGB)


def _resize(sample: MaskedImage, factor: float) -> MaskedImage:
    old = np.array(sample.ignored.shape[::-1])
    new = np.maximum(np.rint(old * factor), 1).astype(int)
    # Below a half, bilinear sampling skips pixels. Only `fit` shrinks that much.
    interpolation = cv2.INTER_LINEAR if factor >= 0.5 else cv2.INTER_AREA
    return MaskedImage(
        cv2.resize(sample.image, new.tolist(), interpolation=interpolation),
        cv2.resize(sample.ignored, new.tolist(), interpolation=cv2.INTER_NEAREST_EXACT),
        _transform(sample.joints, np.column_stack([np.diag(new / old), (new / old - 1) / 2])),
    )


def _warp(sample: MaskedImage, matrix: np.ndarray, crop: int) -> MaskedImage:
    return MaskedImage(
        cv2.warpAffine(sample.image, matrix, (crop, crop), flags=cv2.INTER_CUBIC, borderValue=GREY),
        cv2.warpAffine(sample.ignored, matrix, (crop, crop), flags=cv2.INTER_NEAREST),
        _transform(sample.joints, matrix),
    )


def _transform(joints: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.concatenate([transform_points(joints[..., :2], matrix), joints[..., 2:]], axis=-1)
