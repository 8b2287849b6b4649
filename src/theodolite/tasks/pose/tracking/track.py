"""One person in one frame, and what is remembered of them from frame to frame."""

from dataclasses import dataclass, replace

import numpy as np

from theodolite.tasks.pose.body.anatomy import body_size
from theodolite.tasks.pose.body.decoder import PathDecoder
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.top_down.views import View
from theodolite.tasks.pose.tracking.looks import blend_looks, look_difference, look_of
from theodolite.tasks.pose.tracking.smoothing import OneEuroFilter

FAINT, CLEAR = 0.3, 0.7
"""As fractions of a person's usual evidence: less is not that person, and more is fully trusted."""
SURE_SCORE = 0.55
"""A person with a lower score may be imagined, so only the detector can confirm them."""
MAX_COST = 4.0
"""A sighting that costs a track more than this is someone else."""
_MAX_GROWTH = 1.25
"""A doubtful sighting is imagined if its box is this many times as long as the last sure one."""
_LOOK_SPREAD = 12.0
"""A `look_difference` that is still usual for one person."""
_MEMORY_S = 0.3
"""The time over which a person's look, size, score and missing keypoints are remembered."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Sighting:
    """One person in one frame, who has at least one visible keypoint."""

    person: People
    """As the model gave them, with N = 1."""
    size: float
    look: np.ndarray
    probability: float | None = None
    """The detector's probability, or None for someone who was only followed from frame to frame."""

    @staticmethod
    def of(image: np.ndarray, person: People, probability: float | None = None) -> "Sighting":
        [keypoints], [box], skeleton = person.keypoints, person.boxes, person.skeleton
        size, look = body_size(keypoints, skeleton, box), look_of(image, keypoints, skeleton)
        return Sighting(person=person, size=size, look=look, probability=probability)

    @property
    def keypoints(self) -> np.ndarray:
        return self.person.keypoints[0]

    @property
    def box(self) -> np.ndarray:
        return self.person.boxes[0]

    @property
    def length(self) -> float:
        """The longer side of the box."""
        return float((self.box[2:] - self.box[:2]).max())

    @property
    def score(self) -> float:
        return float(self.person.scores[0])

    @property
    def doubtful(self) -> bool:
        """Whether the score is low, and the detector has not confirmed the person."""
        return self.probability is None and self.score < SURE_SCORE

    @property
    def evidence(self) -> float:
        """The sum of the confidences. Unlike the score, it is low for a part of a body."""
        return float(self.keypoints[:, 2].sum())


class Track:
    """A person's last sighting, motion and look. Time may also run backwards.

    Attributes:
        score: their recent scores, without the detector's probability.
        evidence: that of their recent good sightings.
        doubted_s: since when the detector has not found them where they are followed.
    """

    def __init__(self, id: int, sighting: Sighting, time_s: float) -> None:
        self.id, self.last, self.seen_s = id, sighting, time_s
        self.size, self.look, self.score = sighting.size, sighting.look, sighting.score
        self.probability, self.doubted_s = sighting.probability or 1.0, np.inf
        self.evidence = sighting.evidence
        self._body, self._sure_length = sighting.keypoints, sighting.length
        self.velocity: np.ndarray | None = None
        self.decoder, self.filter = PathDecoder(sighting.person.skeleton), OneEuroFilter()

    def shift(self, time_s: float) -> np.ndarray:
        """How far the person has probably moved since they were last seen, as (2,) pixels."""
        elapsed_s = np.clip(time_s - self.seen_s, -0.5, 0.5)
        return np.zeros(2) if self.velocity is None else self.velocity * elapsed_s

    def head_for(self, sighting: Sighting, time_s: float) -> None:
        """Set the velocity that leads to where the person is known to be at another time."""
        here, there = (box[:2] + box[2:] for box in (self.view(self.seen_s).box, sighting.box))
        self.velocity = (there - here) / 2 / (time_s - self.seen_s)

    def view(self, time_s: float) -> View:
        """Where to look for the person."""
        view = View.of_person(self._body, self.last.person.skeleton, self.size)
        # A network squeezes a whole body into too small a box, which then stays too small.
        centre, margin = (view.box[:2] + view.box[2:]) / 2, 1 + max(0.75 - self.last.score, 0)
        return replace(view, corners=centre + margin * (view.corners - centre) + self.shift(time_s))

    def completed(self, keypoints: np.ndarray, time_s: float) -> np.ndarray:
        """Fill in the keypoints that have just gone missing, so that the box does not lose them."""
        both, body = self._body[:, 2] * keypoints[:, 2] > 0, self._body.copy()
        steps = (keypoints - body)[both, :2]
        body[:, :2] += np.median(steps, axis=0) if both.any() else self.shift(time_s)
        body[:, 2] *= np.exp(-abs(time_s - self.seen_s) / _MEMORY_S)
        body[body[:, 2] < 0.1, 2] = 0
        return np.where(keypoints[:, 2:] > 0, keypoints, body)

    def is_outgrown_by(self, sighting: Sighting) -> bool:
        """Tell whether the network has filled a wide crop with a body that is not there.

        Following that would widen the next crop, and so on without end.
        """
        return sighting.doubtful and sighting.length > _MAX_GROWTH * self._sure_length

    def cost(self, sighting: Sighting, time_s: float, *, unbroken: bool) -> float:
        """How unlike this person a sighting is, in place, size and look.

        Args:
            unbroken: they were seen in the last frame, so another look may be just another light.
        """
        before, now = self._body, sighting.keypoints
        gaps = np.linalg.norm(now[:, :2] - before[:, :2] - self.shift(time_s), axis=1)
        distance = np.average(gaps, weights=before[:, 2] * now[:, 2] + 1e-4)
        spread = self.size * (0.1 + 1.5 * abs(time_s - self.seen_s) ** 0.5)
        spread += 0.5 * np.linalg.norm(self.shift(time_s))  # The faster, the less predictable.
        look = (look_difference(self.look, sighting.look) / _LOOK_SPREAD) ** 2
        if unbroken:
            look = look / (1 + look / (0.8 * MAX_COST))
        return float(
            (distance / spread) ** 2 + (np.log(sighting.size / self.size) / 0.7) ** 2 + look
        )

    def update(self, sighting: Sighting, time_s: float, *, alone: bool) -> None:
        """Take a new sighting.

        Args:
            alone: nobody overlaps the person, so their look is their own and their motion is sure.
        """
        if sighting.probability is not None:
            self.probability, self.doubted_s = sighting.probability, np.inf
            self.evidence = min(self.evidence, sighting.evidence / CLEAR)
        # A faint sighting is often a wrong reading of one limb. It moves the track only a little.
        trust = np.interp(sighting.evidence / self.evidence, [FAINT, CLEAR], [0.2, 1])
        elapsed_s, now = time_s - self.seen_s, sighting.keypoints
        share = trust * (1 - np.exp(-abs(elapsed_s) / _MEMORY_S))
        body, expected = self.completed(now, time_s), self._body + np.r_[self.shift(time_s), 0]
        body = np.where(expected[:, 2:] > 0, expected + trust * (body - expected), body)
        if (both := self._body[:, 2] * now[:, 2] > 0).any():
            velocity = np.median((body - self._body)[both, :2], axis=0) / elapsed_s
            old = velocity if self.velocity is None else self.velocity
            self.velocity = old + max(share, 0.6 if alone else 0.15) * (velocity - old)
        if alone:
            self.look = blend_looks(self.look, sighting.look, share)
        if not sighting.doubtful:
            self._sure_length = sighting.length
        self.size += share * (sighting.size - self.size)
        self.score += share * (sighting.score - self.score)
        gain = sighting.evidence - self.evidence
        self.evidence += gain * (share if gain > 0 else share / 3)
        self._body, self.last, self.seen_s = body, sighting, time_s
