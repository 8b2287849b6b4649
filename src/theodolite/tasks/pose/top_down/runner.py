"""Run a top-down method on a photo: detect the people, then estimate each one's keypoints."""

from dataclasses import dataclass, replace

import numpy as np

from theodolite.tasks.pose.interfaces import Detector, Estimator, SomePeople, take
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import Skeleton, oks

NMS_OKS = 0.6
"""Two skeletons whose keypoint similarity (OKS) is at least this are the same person."""


@dataclass(frozen=True)
class TopDownRunner:
    """A `Runner` that is made of any estimator and any detector."""

    estimator: Estimator
    detector: Detector

    @property
    def skeleton(self) -> Skeleton:
        return self.estimator.skeleton

    def __call__(self, image: np.ndarray) -> People:
        """Find everyone in an image, sorted by decreasing score."""
        boxes, probabilities = self.detector(image)
        people = self.estimate(image, boxes)
        return suppress_duplicates(replace(people, scores=people.scores * probabilities))

    def estimate(self, image: np.ndarray, boxes: np.ndarray) -> People:
        """Estimate one person in each of the (N, 4) boxes."""
        return self.estimator(image, boxes)


def suppress_duplicates(people: SomePeople) -> SomePeople:
    """Apply non-maximum suppression by OKS, and drop people who have no visible keypoint."""
    points, areas = people.keypoints, 0.5 * (people.boxes[:, 2:] - people.boxes[:, :2]).prod(1)
    kept: list[int] = []
    for index in np.argsort(-people.scores, kind="stable"):
        similarity = oks(
            points[kept], points[index], areas[kept], weighted=True, skeleton=people.skeleton
        )
        if points[index, :, 2].any() and not (similarity >= NMS_OKS).any():
            kept.append(int(index))
    return take(people, kept)
