"""Face alignment: crop a face so that its five points match ArcFace's template."""

import cv2
import numpy as np

SIDE = 112
TEMPLATE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)
"""Left eye, right eye, nose tip, and left and right mouth corner, in a crop of `SIDE` pixels."""


def template(side: int = SIDE, zoom: float = 1.0) -> np.ndarray:
    """The (5, 2) template points for a crop of `side` pixels. A `zoom` under 1 adds a margin."""
    return ((TEMPLATE - SIDE / 2) * zoom + SIDE / 2) * (side / SIDE)


def fit_similarity(source: np.ndarray, target: np.ndarray, *, scale: bool = True) -> np.ndarray:
    """Fit a (D, D + 1) similarity transform, without reflection, to (N, D) points (Umeyama)."""
    source, target = np.asarray(source, float), np.asarray(target, float)
    centred = source - source.mean(axis=0)
    left, singular, right = np.linalg.svd((target - target.mean(axis=0)).T @ centred)
    signs = np.r_[np.ones(len(singular) - 1), np.sign(np.linalg.det(left @ right))]
    linear = left * signs @ right * (singular @ signs / np.square(centred).sum() if scale else 1)
    return np.c_[linear, target.mean(axis=0) - linear @ source.mean(axis=0)]


def transform(target_from_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (D, D + 1) affine transform to (..., D) points."""
    return points @ target_from_source[:, :-1].T + target_from_source[:, -1]


def warp(
    image: np.ndarray, crop_from_image: np.ndarray, side: int, *, smooth: bool = False
) -> np.ndarray:
    """Cut out a square crop with a (2, 3) similarity transform. It is black outside the image.

    Args:
        smooth: downsample a large face first, to avoid aliasing. The published code does not.
    """
    zoom = np.sqrt(np.abs(np.linalg.det(crop_from_image[:, :2])))
    step = max(int(1 / zoom), 1) if smooth else 1
    # Only the pixels under the crop are read, so a large photo takes no longer.
    image_from_crop = cv2.invertAffineTransform(crop_from_image)
    corners = transform(image_from_crop, side * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))
    low = np.floor(corners.min(axis=0) - 2 * step).clip(0, image.shape[1::-1]).astype(int)
    high = np.ceil(corners.max(axis=0) + 2 * step).clip(0, image.shape[1::-1]).astype(int)
    width, height = (high - low) // step
    if not (width and height):
        return np.zeros((side, side, *image.shape[2:]), image.dtype)
    part = image[low[1] : low[1] + height * step, low[0] : low[0] + width * step]
    if step > 1:
        part = cv2.resize(part, (width, height), interpolation=cv2.INTER_AREA)
    crop_from_part = np.c_[
        crop_from_image[:, :2] * step, transform(crop_from_image, low + (step - 1) / 2)
    ]
    return cv2.warpAffine(part, crop_from_part, (side, side))


def align(
    image: np.ndarray,
    points: np.ndarray,
    *,
    side: int = SIDE,
    zoom: float = 1.0,
    smooth: bool = False,
) -> np.ndarray:
    """Crop and align the face at (5, 2) `points`. The defaults give ArcFace's published crop."""
    return warp(image, fit_similarity(points, template(side, zoom)), side, smooth=smooth)


def face_size(points: np.ndarray) -> float:
    """The root mean square distance of a face's (5, 2) points from their centre."""
    return float(np.sqrt(points.var(axis=0).sum()))


def five_of_68(points: np.ndarray) -> np.ndarray:
    """Reduce (68, 2) iBUG landmarks to the five alignment points, as MICA does."""
    return points[[[38, 41], [44, 46], [30, 30], [60, 60], [64, 64]]].mean(axis=1)
