"""Track people through a video: keep their IDs, predict their boxes and smooth their joints."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import bounding_box, oks
from theodolite.tasks.pose.top_down.runner import TopDownRunner, suppress_duplicates

Runner = Callable[[np.ndarray], People]

MAX_AGE_S = 1.0
"""A person who is hidden for at most this many seconds keeps their ID."""
_MIN_OKS = 0.15
_MIN_SCORE_RATIO = 0.6
"""Run the detector again once a score falls below this fraction of its score at detection."""
_CUT_THRESHOLD = 28
"""A mean change of this many grey levels between two frames is a cut to a new shot."""


@dataclass(eq=False)
class _Track:
    id: int
    joints: np.ndarray
    smoothed: np.ndarray
    """(K, 2) smoothed joint positions."""
    box: np.ndarray
    seen_s: float
    """When the person was last seen."""
    score: float = 0
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """(2,) pixels per second."""


class Tracker:
    """Tracks people through a video's frames, which it takes in order.

    The default method runs its detector only every few frames, and when it loses someone. In
    between, it predicts each person's box from their motion. OpenPose runs on every whole frame.

    Attributes:
        time_s: the time of the last frame, in seconds.
    """

    def __init__(self, runner: Runner, *, rate: float, detect_every: int, smooth: bool) -> None:
        self._runner, self._rate = runner, rate
        self._detect_every, self._smooth = detect_every, smooth
        self._tracks: list[_Track] = []
        self._next_id = self._countdown = 0
        self._thumbnail: np.ndarray | None = None
        self.time_s = self._previous_s = -1 / rate

    def update(self, image: np.ndarray, time_s: float | None = None) -> tuple[People, np.ndarray]:
        """Return the people in the next frame and their (N,) IDs, which count from 0.

        A frame with no time, or with one that is not later, comes one period after the last.
        """
        if time_s is None or (self._thumbnail is not None and time_s <= self.time_s):
            time_s = self.time_s + 1 / self._rate
        self._previous_s, self.time_s = self.time_s, time_s
        tracked = None if self._is_cut(image) else self._propagate(image)
        people = self._runner(image) if tracked is None else tracked
        self._countdown = (self._detect_every if tracked is None else self._countdown) - 1
        tracks = self._match(people)
        for track, joints, box, score in zip(
            tracks, people.keypoints, people.boxes, people.scores, strict=True
        ):
            if tracked is None:
                track.score = score
            else:  # This box is from the previous frame, so move its sides with the joints.
                box = track.box + bounding_box(joints) - bounding_box(track.joints)
            self._update_track(track, joints, box)
        self._tracks = [t for t in self._tracks if time_s - t.seen_s < MAX_AGE_S + 1e-3]
        if self._smooth and tracks:
            joints = np.dstack([[track.smoothed for track in tracks], people.keypoints[..., 2]])
            people = People.of(joints, people.skeleton, scores=people.scores, boxes=people.boxes)
        return people, np.array([track.id for track in tracks], int)

    def _is_cut(self, image: np.ndarray) -> bool:
        before = self._thumbnail
        self._thumbnail = cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA)
        return before is None or cv2.absdiff(before, self._thumbnail).mean() > _CUT_THRESHOLD

    def _propagate(self, image: np.ndarray) -> People | None:
        """Estimate the last frame's people in this one. Return None if the detector must run."""
        if self._countdown <= 0 or not isinstance(self._runner, TopDownRunner):
            return None
        present = [track for track in self._tracks if track.seen_s == self._previous_s]
        boxes = np.reshape([t.box + np.tile(self._motion(t), 2) for t in present], (-1, 4))
        boxes = boxes.clip(0, np.tile(image.shape[1::-1], 2))
        if (boxes[:, 2:] - boxes[:, :2] < 2).any():
            return None
        people = self._runner.estimate(image, boxes)
        lost = people.scores < _MIN_SCORE_RATIO * np.array([track.score for track in present])
        merged = len(suppress_duplicates(people)) < len(people)
        return None if lost.any() or merged else people

    def _match(self, people: People) -> list[_Track]:
        """Assign each person to a track by Hungarian matching, or start a new track."""
        similarity = np.zeros((len(people), len(self._tracks)))
        for column, track in enumerate(self._tracks):
            expected = track.joints + np.r_[self._motion(track), 0]
            # The area is far larger than in scoring, to tolerate movement.
            area = 8 * np.prod(track.box[2:] - track.box[:2])
            similarity[:, column] = oks(
                people.keypoints, expected, area, weighted=True, skeleton=people.skeleton
            )
        pairs = dict(zip(*linear_sum_assignment(similarity, maximize=True), strict=True))
        tracks = []
        for row, (joints, box) in enumerate(zip(people.keypoints, people.boxes, strict=True)):
            if row in pairs and similarity[row, pairs[row]] >= _MIN_OKS:
                tracks.append(self._tracks[pairs[row]])
            else:
                tracks.append(_Track(self._next_id, joints, joints[:, :2], box, self.time_s))
                self._tracks.append(tracks[-1])
                self._next_id += 1
        return tracks

    def _motion(self, track: _Track) -> np.ndarray:
        """How far a person has probably moved. Someone hidden is followed for five frames."""
        step_s = self.time_s - self._previous_s
        return track.velocity * min(self.time_s - track.seen_s, 5 * step_s)

    def _update_track(self, track: _Track, joints: np.ndarray, box: np.ndarray) -> None:
        elapsed_s = self.time_s - track.seen_s or 1 / self._rate
        steps = (joints[:, :2] - track.joints[:, :2]) / elapsed_s
        both = (joints[:, 2] > 0) & (track.joints[:, 2] > 0)
        if both.any():
            track.velocity = (track.velocity + np.median(steps[both], axis=0)) / 2
        # As in the one-euro filter (Casiez et al., 2012), fast joints are smoothed less.
        gaps = joints[:, :2] - track.smoothed
        speeds = np.linalg.norm(gaps, axis=1) / elapsed_s / max(np.max(box[2:] - box[:2]), 1)
        cutoffs_hz = 0.8 + 3 * speeds**2
        alphas = np.where(both, 1 / (1 + 1 / (2 * np.pi * cutoffs_hz * elapsed_s)), 1)
        track.smoothed = (track.smoothed + alphas[:, None] * gaps).astype(np.float32)
        track.joints, track.box, track.seen_s = joints, box, self.time_s
