"""Run a top-down method on a photo: detect the people, then estimate each one's keypoints."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from theodolite.tasks.pose.body.anatomy import body_size
from theodolite.tasks.pose.body.decoder import decode_people
from theodolite.tasks.pose.interfaces import Detector, Estimator, PeopleWithPeaks, SomePeople, take
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import Skeleton, oks
from theodolite.tasks.pose.top_down.mirroring import MirrorAverage, has_sides, merge_widths
from theodolite.tasks.pose.top_down.peaks import merge_peaks
from theodolite.tasks.pose.top_down.views import View, estimate_view

NMS_OKS = 0.6
"""Two skeletons whose keypoint similarity (OKS) is at least this are the same person."""
LARGE = 90
"""A person whose box is at least this many pixels long gets a second look."""
LOST_SCORE = 0.4
"""A large person with a lower score may be upside down or lying, and is also tried turned."""


@dataclass(frozen=True)
class TopDownRunner:
    """A `Runner` that is made of any estimator and any detector."""

    estimator: Estimator
    detector: Detector
    quick: Estimator | None = None
    """A cheaper form of `estimator`, for a first look at someone."""

    @property
    def skeleton(self) -> Skeleton:
        return self.estimator.skeleton

    def precise(self) -> "TopDownRunner":
        """Return a slower runner, which skips `quick` and also mirrors every crop."""
        return TopDownRunner(MirrorAverage(self.estimator), self.detector)

    def __call__(self, image: np.ndarray) -> People:
        """Find everyone in an image, sorted by decreasing score."""
        boxes, probabilities = self.detector(image)
        people = self.estimate(image, boxes)
        return suppress_duplicates(replace(people, scores=people.scores * probabilities))

    def estimate(self, image: np.ndarray, boxes: np.ndarray) -> People:
        """Estimate one person in each of the (N, 4) boxes.

        If the estimator gives peaks, large people get a second look.
        """
        people = (self.quick or self.estimator)(image, boxes)
        if not isinstance(people, PeopleWithPeaks):
            return people
        peaks, scores = people.peaks.copy(), people.scores.copy()
        large = (boxes[:, 2:] - boxes[:, :2]).max(1) >= LARGE
        for index in np.flatnonzero(large & people.keypoints[..., 2].any(1)):
            peaks[index], scores[index] = self._look_again(image, take(people, [int(index)]))
        return decode_people(peaks, self.skeleton, scores=scores, boxes=people.boxes)

    def _look_again(self, image: np.ndarray, first: PeopleWithPeaks) -> tuple[np.ndarray, float]:
        """Look at one person upright, mirrored and in a box that fits. Merge peaks and scores."""

        def look(view: View, estimator: Estimator = self.estimator) -> PeopleWithPeaks:
            return cast(PeopleWithPeaks, estimate_view(estimator, image, view))

        [box], angle = first.boxes, 0.0
        if (score := first.scores[0]) < LOST_SCORE:
            for turn in (np.pi / 2, -np.pi / 2) if box[2] - box[0] > box[3] - box[1] else (np.pi,):
                turned = look(View.of_box(box, turn), self.quick or self.estimator)
                if (
                    turned.scores[0] > max(1.25 * score, first.scores[0])
                    and turned.keypoints[..., 2].any()
                ):
                    first, angle = turned, turn
        size = body_size(first.keypoints[0], self.skeleton, box)
        view = View.of_person(first.keypoints[0], self.skeleton, size).within(image)
        second = look(replace(view, mirrored=has_sides(self.skeleton)))

        peaks, scores = np.vstack([first.peaks, second.peaks]), np.r_[first.scores, second.scores]
        # The better look counts for much more, and so does the one in which the person is upright.
        weights = scores**4 * [0.6 + 0.4 * np.cos(view.angle - angle), 1]
        weights /= weights.sum()
        merged = merge_peaks(peaks, weights, merge_widths(self.skeleton, size))
        agreement = merged[:, 0, 2].sum() / (weights @ peaks[:, :, 0, 2].sum(1))
        return merged, agreement * (weights @ scores)


def are_same(first: People, second: People) -> np.ndarray:
    """Tell which of the N `first` people the one `second` person repeats."""
    areas = 0.5 * (first.boxes[:, 2:] - first.boxes[:, :2]).prod(1)
    found, [truth] = first.keypoints, second.keypoints
    return oks(found, truth, areas, weighted=True, skeleton=first.skeleton) >= NMS_OKS


def suppress_duplicates(people: SomePeople) -> SomePeople:
    """Apply non-maximum suppression by OKS, and drop people who have no visible keypoint."""
    kept: list[int] = []
    for index in np.argsort(-people.scores, kind="stable"):
        person = take(people, [index])
        if person.keypoints[..., 2].any() and not are_same(take(people, kept), person).any():
            kept.append(int(index))
    return take(people, kept)
