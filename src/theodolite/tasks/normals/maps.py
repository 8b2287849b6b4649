"""What every method for photos gives, and the filter that keeps it steady through a video."""

from typing import Literal, NamedTuple, Protocol

import cv2
import numpy as np

from theodolite.geometry.camera import Camera

Detail = Literal["low", "medium", "high"]

_WATCHED_PIXELS = 320 * 240
_STILL_LEVELS, _MOVED_LEVELS = 4, 10
"""A place that changes by fewer grey levels than the first is still. At the second, it is new."""
_MIN_WEIGHT = 0.08
"""The least weight of a new frame, so that a slow change is followed too."""


class NormalMaps(NamedTuple):
    """A method's result at the photo's size."""

    normals: np.ndarray
    """(H, W, 3) float32 unit vectors that point away from the camera."""
    error: np.ndarray | None = None
    """(H, W) float32 expected error in degrees."""
    sky: np.ndarray | None = None
    """(H, W) bool, true where there is no surface."""


class Runner(Protocol):
    """Runs one method on an (H, W, 3) uint8 RGB photo."""

    @property
    def has_expected_error(self) -> bool: ...

    def __call__(self, image: np.ndarray, camera: Camera, /) -> NormalMaps: ...


class TemporalFilter:
    """Averages each pixel's maps over the frames since the picture last changed there.

    The picture is averaged with the same weights, and new frames are compared with that average.
    So a slow drift adds up until it is noticed, and leaves no trail.
    """

    def __init__(self) -> None:
        self._means: list[np.ndarray] = []
        self._picture: np.ndarray = np.zeros(0, np.float32)
        self._weights = self._picture

    def __call__(self, image: np.ndarray, maps: NormalMaps) -> NormalMaps:
        """Take the next frame and its maps."""
        scale = min(1, (_WATCHED_PIXELS / image[..., 0].size) ** 0.5)
        size = np.maximum(np.round(scale * np.array(image.shape[1::-1])), 1).astype(int)
        small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        picture = cv2.blur(small.astype(np.float32), (3, 3))
        new = [np.atleast_3d(one) for one in maps if one is not None]
        if not self._means or self._means[0].shape != maps.normals.shape:
            self._means = [one.astype(np.float32) for one in new]
            self._picture, self._weights = picture, np.ones(picture.shape[:2], np.float32)
            return maps

        change = cv2.dilate(np.abs(picture - self._picture).max(axis=2), np.ones((5, 5)))
        moved = (change - _STILL_LEVELS) / (_MOVED_LEVELS - _STILL_LEVELS)
        self._weights = np.maximum(self._weights / (1 + self._weights), moved).clip(_MIN_WEIGHT, 1)
        self._picture += self._weights[..., None] * (picture - self._picture)
        weights = cv2.resize(self._weights, image.shape[1::-1])[..., None]
        for mean, one in zip(self._means, new, strict=True):
            mean += weights * (one - mean)
        normals, *others = self._means
        return NormalMaps(
            normals / np.sqrt(np.einsum("...i,...i", normals, normals)).clip(1e-12)[..., None],
            None if maps.error is None else others[0][..., 0].copy(),
            None if maps.sky is None else others[-1][..., 0] > 0.5,
        )
