"""Cut a face out of a photo so that its five points lie where ArcFace expects them."""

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
"""The left and right eye, the nose's tip, and the mouth's corners, in a crop of `SIDE` pixels."""


def template(side: int = SIDE, zoom: float = 1.0) -> np.ndarray:
    """The (5, 2) points for a crop of any side. A `zoom` under 1 leaves a margin all round."""
    return ((TEMPLATE - SIDE / 2) * zoom + SIDE / 2) * (side / SIDE)


def fit_similarity(source: np.ndarray, target: np.ndarray, *, scale: bool = True) -> np.ndarray:
    """The (D, D + 1) map that takes (N, D) points closest to others (Umeyama). It never mirrors."""
    source, target = np.asarray(source, float), np.asarray(target, float)
    arms = source - source.mean(axis=0)
    left, spread, right = np.linalg.svd((target - target.mean(axis=0)).T @ arms)
    signs = np.r_[np.ones(len(spread) - 1), np.sign(np.linalg.det(left @ right))]
    linear = left * signs @ right * (spread @ signs / np.square(arms).sum() if scale else 1)
    return np.c_[linear, target.mean(axis=0) - linear @ source.mean(axis=0)]


def transform(target_from_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (D, D + 1) map to (..., D) points."""
    return points @ target_from_source[:, :-1].T + target_from_source[:, -1]


def invert(target_from_source: np.ndarray) -> np.ndarray:
    """The inverse of a (D, D + 1) map."""
    linear = np.linalg.inv(target_from_source[:, :-1])
    return np.c_[linear, -linear @ target_from_source[:, -1]]


def warp(
    image: np.ndarray, crop_from_image: np.ndarray, side: int, *, smooth: bool = False
) -> np.ndarray:
    """A square crop through a (2, 3) similarity: bilinear, and black outside the picture.

    Args:
        smooth: average the pixels of a large face first. Without it, as published, they alias.
    """
    zoom = np.sqrt(np.abs(np.linalg.det(crop_from_image[:, :2])))
    step = max(int(1 / zoom), 1) if smooth else 1
    # Only the part under the crop is touched, so that the photo's size costs nothing.
    corners = transform(invert(crop_from_image), side * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))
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
    """The crop of the face that has these (5, 2) points. The defaults are the published ones."""
    return warp(image, fit_similarity(points, template(side, zoom)), side, smooth=smooth)


def five_of_68(points: np.ndarray) -> np.ndarray:
    """The five points from (68, 2) in iBUG order, as MICA takes them."""
    return points[[[38, 41], [44, 46], [30, 30], [60, 60], [64, 64]]].mean(axis=1)
