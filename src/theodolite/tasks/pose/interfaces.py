"""What a model implements to be run by `Pose`, and so to get its tracking and its formats.

A one-stage model is a `Runner`. A top-down model is an `Estimator`, which `TopDownRunner` joins
with a `Detector`. All of them take (H, W, 3) uint8 RGB images, and answer in the image's pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from theodolite.tasks.pose.result import People, PoseResult
from theodolite.tasks.pose.skeleton import Skeleton

Detections = tuple[np.ndarray, np.ndarray]
"""(N, 4) boxes as x0, y0, x1, y1 in pixels, and (N,) probabilities."""
SomePeople = TypeVar("SomePeople", bound=People)


class Runner(Protocol):
    """Finds everyone in an image, sorted by decreasing score."""

    @property
    def skeleton(self) -> Skeleton: ...

    def __call__(self, image: np.ndarray, /) -> People: ...


class Detector(Protocol):
    """Finds the box of each person in an image. It leaves out unlikely and repeated boxes."""

    def __call__(self, image: np.ndarray, /) -> Detections: ...


class Estimator(Protocol):
    """Estimates one person in each of (N, 4) boxes, in their order. N may be 0.

    Scores run from 0 to about 1. A keypoint that is not visible has confidence 0, and a guessed
    position. An estimator that has alternatives to offer returns `PeopleWithPeaks`.
    """

    @property
    def skeleton(self) -> Skeleton: ...

    def __call__(self, image: np.ndarray, boxes: np.ndarray, /) -> People: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class PeopleWithPeaks(People):
    """People with a few possible places for each keypoint, among which a tracker can choose."""

    peaks: np.ndarray
    """(N, K, P, 3) x, y and confidence of the P best peaks of each heatmap. Unused ones have 0."""


def take(people: SomePeople, indices: Sequence[int] | np.ndarray) -> SomePeople:
    """Pick some of the people by their indices, in that order."""
    indices = np.asarray(indices, int)
    values = {field.name: getattr(people, field.name) for field in fields(people)}
    rows = {name: v[indices] for name, v in values.items() if isinstance(v, np.ndarray)}
    return replace(people, **rows)


def as_result(people: People, **more: Any) -> PoseResult:
    """Add the image and the rest of a result's fields to the people."""
    return PoseResult(
        **{field.name: getattr(people, field.name) for field in fields(People)}, **more
    )
