"""Run a top-down method on a photo: detect the people, then estimate each one's keypoints."""

from dataclasses import dataclass, replace

import numpy as np

from theodolite.tasks.pose.body.anatomy import body_size
from theodolite.tasks.pose.body.decoder import decode_people
from theodolite.tasks.pose.interfaces import Detector, Estimator, PeopleWithPeaks, SomePeople, take
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import Skeleton, oks
from theodolite.tasks.pose.top_down.peaks import merge_peaks
from theodolite.tasks.pose.top_down.views import View, estimate_view

NMS_OKS = 0.6
"""Two skeletons whose keypoint similarity (OKS) is at least this are the same person."""
LARGE = 64
"""A person whose box is shorter than this many pixels gets no second look."""
SURE, LOST = 0.8, 0.5
"""A person with a lower score than the first is also seen mirrored; than the second, turned."""
_SHARPNESS = 4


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
        """Estimate one person in each of the (N, 4) boxes.

        If the estimator gives peaks, large people of whom it is unsure are looked at again.
        """
        people = self.estimator(image, boxes)
        if not isinstance(people, PeopleWithPeaks):
            return people
        peaks, scores = people.peaks.copy(), people.scores.copy()
        large = (boxes[:, 2:] - boxes[:, :2]).max(1) >= LARGE
        for index in np.flatnonzero(large & (scores < SURE) & people.keypoints[..., 2].any(1)):
            peaks[index], scores[index] = self._look_again(image, take(people, [index]))
        return decode_people(peaks, self.skeleton, scores=scores, boxes=people.boxes)

    def _look_again(self, image: np.ndarray, first: PeopleWithPeaks) -> tuple[np.ndarray, float]:
        """Merge the peaks and the score of one person with those of other views."""
        [box], looks = first.boxes, [first]

        def look(view: View) -> None:
            found = estimate_view(self.estimator, image, view)
            assert isinstance(found, PeopleWithPeaks)
            looks.append(found)

        if first.scores[0] < LOST:
            wide = box[2] - box[0] > box[3] - box[1]
            for angle in (np.pi / 2, -np.pi / 2) if wide else (np.pi,):
                look(View.of_box(box, angle))
        [keypoints] = max(
            looks, key=lambda found: found.scores[0] * found.keypoints[..., 2].any()
        ).keypoints
        size = body_size(keypoints, self.skeleton, box)
        view = View.of_person(keypoints, self.skeleton, size).within(image)
        # If no names tell left from right, it is unknown which keypoints a mirror would exchange.
        sided = (np.diff(self.skeleton.mirror) < 0).any()
        look(replace(view if view.angle else View.of_box(box), mirrored=sided))

        scores = np.array([found.scores[0] for found in looks])
        weights = (scores / scores.max()) ** _SHARPNESS
        weights /= weights.sum()
        widths = 0.6 * size * np.array(self.skeleton.sigmas)
        peaks = merge_peaks(np.vstack([found.peaks for found in looks]), weights, widths)
        agreement = peaks[:, 0, 2].sum() / (
            weights @ [found.peaks[0, :, 0, 2].sum() for found in looks]
        )
        return peaks, agreement * (weights @ scores)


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
