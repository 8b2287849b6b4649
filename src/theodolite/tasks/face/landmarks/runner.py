"""Find the dense landmarks of a face that has been detected."""

from dataclasses import dataclass

import cv2
import numpy as np

from theodolite.inference.runtime import Runtime
from theodolite.tasks.face.alignment import fit_similarity, template, transform, warp
from theodolite.tasks.face.landmarks.layout import FIRST_OF_68, LandmarkLayout

SIDE = 224
TEMPLATE = template(SIDE, 0.8) - [0, 8]
"""Where a crop has the five points. It leaves room for the chin of an open mouth."""

_FIVE_OF_68 = np.array([[36, 39], [42, 45], [30, 30], [48, 48], [54, 54]])


@dataclass(frozen=True, kw_only=True, eq=False)
class DenseLandmarks:
    """What the network sees of a face in one photo."""

    pixels: np.ndarray
    """(L, 2) positions in the photo."""
    whitening: np.ndarray
    """(L, 2, 2) matrices that turn each one's error in pixels into standard deviations."""
    expression: np.ndarray
    """(E,) rough weights of the blend shapes."""

    @property
    def points5(self) -> np.ndarray:
        """The (5, 2) points that the detector would give."""
        return five_points(self.pixels)


@dataclass(frozen=True)
class LandmarkFinder:
    """Runs the network on an aligned crop."""

    runtime: Runtime
    layout: LandmarkLayout

    def __call__(self, image: np.ndarray, points: np.ndarray) -> DenseLandmarks:
        """Find the landmarks of the face at (5, 2) `points` of an RGB image."""
        crop_from_image = fit_similarity(points, TEMPLATE)
        crop = warp(image, crop_from_image, SIDE, smooth=True)
        pixels, errors, expression = (x[0].astype(float) for x in self.runtime(crop[None]))
        std = np.sqrt(np.pi / 2) * errors  # The network predicts the mean absolute error.
        return DenseLandmarks(
            pixels=transform(cv2.invertAffineTransform(crop_from_image), pixels),
            whitening=self.layout.axes / std[..., None] @ crop_from_image[:, :2],
            expression=expression,
        )


def five_points(landmarks: np.ndarray) -> np.ndarray:
    """Reduce (L, 2) dense landmarks to the eyes' centres, the nose tip and the mouth corners."""
    return landmarks[_FIVE_OF_68 - FIRST_OF_68].mean(axis=1)
