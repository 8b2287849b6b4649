"""OpenPose's augmentation, of a picture together with its ignore mask and its people."""

from typing import NamedTuple

import cv2
import numpy as np

from theodolite.tasks.pose.skeleton import extent, mirrored

GREY = (127, 127, 127)


class Scene(NamedTuple):
    image: np.ndarray
    """(H, W, 3) uint8 RGB."""
    ignored: np.ndarray
    """(H, W) uint8."""
    joints: np.ndarray
    """(N, 17, 3)."""


def augment(scene: Scene, crop: int, rng: np.random.Generator) -> Scene:
    """A square around one person: scaled, turned, shifted, tinted and mirrored at random."""
    scene = _resized(scene, rng.uniform(*scale_range(scene.joints)))

    # Turning onto a larger canvas and cropping that is one warp, of far fewer pixels.
    crop_from_image = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 40 / 3), 1)
    box = extent(_moved(scene.joints[rng.integers(len(scene.joints))], crop_from_image))
    centre = (box[:2] + box[2:]) / 2 + rng.uniform(-40, 40, 2)
    crop_from_image[:, 2] = (crop - 1) / 2 - centre
    image, ignored, joints = _warped(scene, crop_from_image, crop)

    if rng.random() < 0.5:
        image = shift_colour(image, *(int(rng.integers(-n, n + 1)) for n in (10, 40, 30)))
    if rng.random() < 0.5:
        image, ignored, joints = image[:, ::-1], ignored[:, ::-1], mirrored(joints, crop)
    return Scene(image, ignored, joints)


def fit(scene: Scene, crop: int) -> Scene:
    """The whole picture in the top left of a square."""
    return _warped(_resized(scene, crop / max(scene.ignored.shape)), np.eye(2, 3), crop)


def scale_range(joints: np.ndarray) -> tuple[float, float]:
    """The scales that leave the smallest person 64 px across and the largest 512, within limits."""
    boxes = extent(joints)
    diagonals = np.hypot(*(boxes[:, 2:] - boxes[:, :2] + 1).T)
    return float(np.clip(64 / diagonals.min(), 0.5, 1)), float(np.clip(512 / diagonals.max(), 1, 2))


def shift_colour(image: np.ndarray, hue: int, saturation: int, value: int) -> np.ndarray:
    """Add to OpenCV's 8-bit HSV, in which the hue goes round at 180."""
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV) + np.array([hue, saturation, value], np.int16)
    hsv[..., 0] = hsv[..., 0] % 180
    return cv2.cvtColor(hsv.clip(0, 255).astype(np.uint8), cv2.COLOR_HSV2RGB)


def _resized(scene: Scene, factor: float) -> Scene:
    old = np.array(scene.ignored.shape[::-1])
    new = np.maximum(np.rint(old * factor), 1).astype(int)
    # Augmentation never goes under a half, where bilinear sampling begins to skip pixels.
    how = cv2.INTER_LINEAR if factor >= 0.5 else cv2.INTER_AREA
    return Scene(
        cv2.resize(scene.image, new.tolist(), interpolation=how),
        cv2.resize(scene.ignored, new.tolist(), interpolation=cv2.INTER_NEAREST_EXACT),
        _moved(scene.joints, np.column_stack([np.diag(new / old), (new / old - 1) / 2])),
    )


def _warped(scene: Scene, matrix: np.ndarray, crop: int) -> Scene:
    return Scene(
        cv2.warpAffine(scene.image, matrix, (crop, crop), flags=cv2.INTER_CUBIC, borderValue=GREY),
        cv2.warpAffine(scene.ignored, matrix, (crop, crop), flags=cv2.INTER_NEAREST),
        _moved(scene.joints, matrix),
    )


def _moved(joints: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    points = joints[..., :2] @ matrix[:, :2].T + matrix[:, 2]
    return np.concatenate([points, joints[..., 2:]], axis=-1)
