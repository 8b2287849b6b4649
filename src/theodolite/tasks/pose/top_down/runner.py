"""Run the default method on a photo: detect the people, then estimate each one's joints."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from theodolite.geometry.camera import Size
from theodolite.inference.runtime import Runtime
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import JOINTS, oks, transform_points
from theodolite.tasks.pose.top_down.crops import crop_person
from theodolite.tasks.pose.top_down.detector import detect_people, run_detr

BATCH = 8
"""People in one forward pass. It bounds the memory that a crowd needs."""
MIN_CONFIDENCE = 0.2
"""A joint with a lower confidence is reported as not visible."""
NMS_OKS = 0.6
"""Two skeletons whose keypoint similarity (OKS) is at least this are the same person."""


class TopDownRunner:
    """Runs DETR and the joint network on (H, W, 3) uint8 RGB images.

    Args:
        load_detector: called on first use, since callers who bring boxes do not need DETR.
    """

    def __init__(self, joints: Runtime, crop: Size, load_detector: Callable[[], Runtime]) -> None:
        self._joints, self._crop, self._load_detector = joints, crop, load_detector

    @cached_property
    def _detector(self) -> Runtime:
        return self._load_detector()

    def __call__(self, image: np.ndarray) -> People:
        """Find everyone in an image, sorted by decreasing score."""
        boxes, probabilities = detect_people(image, partial(run_detr, self._detector))
        people = self.estimate(image, boxes)
        return suppress_duplicates(replace(people, scores=people.scores * probabilities))

    def estimate(self, image: np.ndarray, boxes: np.ndarray) -> People:
        """Estimate one person in each of the (N, 4) boxes. A score is the expected OKS."""
        joints = np.zeros((len(boxes), len(JOINTS), 3), np.float32)
        scores = np.zeros(len(boxes), np.float32)
        for first in range(0, len(boxes), BATCH):
            batch = slice(first, first + BATCH)
            crops = [crop_person(image, box, self._crop) for box in boxes[batch]]
            positions, confidences, presence = self._joints(np.stack([crop for crop, _ in crops]))
            for person, (_, matrix), points in zip(joints[batch], crops, positions, strict=True):
                person[:, :2] = transform_points(points, np.linalg.inv(matrix))
            joints[batch, :, 2] = confidences
            # Count one extra joint as wrong, so that a stray limb ranks below a whole person.
            scores[batch] = confidences.sum(1) / (presence.sum(1) + 1)
        joints[joints[..., 2] < MIN_CONFIDENCE, 2] = 0
        return People(joints=joints, scores=scores, boxes=boxes.astype(np.float32))


def suppress_duplicates(people: People) -> People:
    """Apply non-maximum suppression by OKS, and drop people who have no visible joint."""
    joints, areas = people.joints, 0.5 * (people.boxes[:, 2:] - people.boxes[:, :2]).prod(1)
    kept: list[int] = []
    for index in np.argsort(-people.scores, kind="stable"):
        repeats = oks(joints[kept], joints[index], areas[kept], weighted=True) >= NMS_OKS
        if joints[index, :, 2].any() and not repeats.any():
            kept.append(int(index))
    return People(joints=joints[kept], scores=people.scores[kept], boxes=people.boxes[kept])
