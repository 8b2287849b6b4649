"""Estimate each person's keypoints with our joint network."""

from dataclasses import dataclass

import numpy as np

from theodolite.geometry.camera import Size
from theodolite.inference.runtime import Runtime
from theodolite.tasks.pose.interfaces import PeopleWithPeaks
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import Skeleton, transform_points
from theodolite.tasks.pose.top_down.crops import crop_person
from theodolite.tasks.pose.top_down.peaks import PEAKS, find_peaks

BATCH = 8
"""People in one forward pass. It bounds the memory that a crowd needs."""
MIN_CONFIDENCE = 0.2
"""A joint with a lower confidence is reported as not visible."""


@dataclass(frozen=True)
class JointEstimator:
    """An `Estimator` that runs `heatmaps_graph`. A person's score is their expected OKS."""

    runtime: Runtime
    skeleton: Skeleton
    crop: Size
    small_crop: Size | None = None
    """A cheaper size that the network was also trained at."""

    def __call__(self, image: np.ndarray, boxes: np.ndarray) -> PeopleWithPeaks:
        peaks = np.zeros((len(boxes), len(self.skeleton), PEAKS, 3), np.float32)
        presence = np.zeros(peaks.shape[:2], np.float32)
        for first in range(0, len(boxes), BATCH):
            batch = slice(first, first + BATCH)
            peaks[batch], presence[batch] = self._run(image, boxes[batch], self.crop)
        keypoints = peaks[:, :, 0].copy()
        # Count one extra joint as wrong, so that a stray limb ranks below a whole person.
        scores = keypoints[..., 2].sum(1) / (presence.sum(1) + 1)
        keypoints[keypoints[..., 2] < MIN_CONFIDENCE, 2] = 0
        people = People.of(keypoints, self.skeleton, scores=scores, boxes=boxes.astype(np.float32))
        return PeopleWithPeaks(**vars(people), peaks=peaks)

    def _run(
        self, image: np.ndarray, boxes: np.ndarray, size: Size
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (N, K, PEAKS, 3) peaks in the image's pixels, and the (N, K) presence."""
        crops, matrices = zip(*(crop_person(image, box, size) for box in boxes), strict=True)
        heatmaps, presence = self.runtime(np.stack(crops))
        peaks = np.stack([find_peaks(maps, np.array(self.skeleton.sigmas)) for maps in heatmaps])
        stride = size[0] / heatmaps.shape[2]
        for person, matrix in zip(peaks, matrices, strict=True):
            in_crop = (person[..., :2] + 0.5) * stride - 0.5
            person[..., :2] = transform_points(in_crop, np.linalg.inv(matrix))
        peaks[..., 2] *= presence[..., None]
        return peaks, presence
