"""Estimate each person's keypoints with our joint network."""

from dataclasses import dataclass

import numpy as np

from theodolite.geometry.camera import Size
from theodolite.inference.runtime import Runtime
from theodolite.tasks.pose.body.decoder import decode_people
from theodolite.tasks.pose.interfaces import PeopleWithPeaks
from theodolite.tasks.pose.skeleton import Skeleton, transform_points
from theodolite.tasks.pose.top_down.crops import crop_from_image, crop_person
from theodolite.tasks.pose.top_down.peaks import PEAKS, find_peaks

BATCH = 8
"""People in one forward pass. It bounds the memory that a crowd needs."""
SMALL_ZOOM = 1.5
"""A person gets the small crop if even that enlarges them this many times."""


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
        sizes = [self._crop_for(box) for box in boxes]
        for size in set(sizes):
            rows = [row for row, own in enumerate(sizes) if own == size]
            for first in range(0, len(rows), BATCH):
                batch = rows[first : first + BATCH]
                peaks[batch], presence[batch] = self._run(image, boxes[batch], size)
        # Count one extra joint as wrong, so that a stray limb ranks below a whole person.
        scores = peaks[:, :, 0, 2].sum(1) / (presence.sum(1) + 1)
        return decode_people(peaks, self.skeleton, scores=scores, boxes=boxes.astype(np.float32))

    def _crop_for(self, box: np.ndarray) -> Size:
        small = self.small_crop or self.crop
        return (
            small if crop_from_image(box, small).diagonal()[:2].min() >= SMALL_ZOOM else self.crop
        )

    def _run(
        self, image: np.ndarray, boxes: np.ndarray, size: Size
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (N, K, PEAKS, 3) peaks in the image's pixels, and the (N, K) presence."""
        crops, matrices = zip(*(crop_person(image, box, size) for box in boxes), strict=True)
        heatmaps, presence = self.runtime(np.stack(crops))
        peaks = np.stack([find_peaks(maps, self.skeleton.sigmas) for maps in heatmaps])
        stride = size[0] / heatmaps.shape[2]
        for person, matrix in zip(peaks, matrices, strict=True):
            in_crop = (person[..., :2] + 0.5) * stride - 0.5
            person[..., :2] = transform_points(in_crop, np.linalg.inv(matrix))
        peaks[..., 2] *= presence[..., None]
        return peaks, presence
