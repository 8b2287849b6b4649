"""Average an estimator's answers for a person and for their mirror image."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from theodolite.tasks.pose.body.anatomy import body_size
from theodolite.tasks.pose.body.decoder import decode_people
from theodolite.tasks.pose.interfaces import Estimator, PeopleWithPeaks
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import Skeleton
from theodolite.tasks.pose.top_down.peaks import merge_peaks
from theodolite.tasks.pose.top_down.views import View, estimate_view


def has_sides(skeleton: Skeleton) -> bool:
    """Tell whether the keypoints' names say which of them a mirror exchanges."""
    return bool(min(np.diff(skeleton.mirror), default=0) < 0)


def merge_widths(skeleton: Skeleton, size: float) -> np.ndarray:
    """How near, in pixels, two looks' peaks must be to merge, for a person `size` pixels tall."""
    return 0.6 * size * np.array(skeleton.sigmas)


@dataclass(frozen=True)
class MirrorAverage:
    """An `Estimator` that also runs another on mirrored crops, if that one gives peaks."""

    estimator: Estimator

    @property
    def skeleton(self) -> Skeleton:
        return self.estimator.skeleton

    def __call__(self, image: np.ndarray, boxes: np.ndarray) -> People:
        people = self.estimator(image, boxes)
        if not (isinstance(people, PeopleWithPeaks) and has_sides(self.skeleton)):
            return people
        peaks, scores = people.peaks.copy(), people.scores.copy()
        for index, box in enumerate(boxes):
            view = replace(View.of_box(box), mirrored=True)
            other = cast(PeopleWithPeaks, estimate_view(self.estimator, image, view))
            size = body_size(people.keypoints[index], self.skeleton, box)
            both = np.stack([peaks[index], other.peaks[0]])
            peaks[index] = merge_peaks(both, np.full(2, 0.5), merge_widths(self.skeleton, size))
            scores[index] = (scores[index] + other.scores[0]) / 2
        return decode_people(peaks, self.skeleton, scores=scores, boxes=people.boxes)
