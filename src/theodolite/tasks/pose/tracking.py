"""Follow people through a video: who is who, where to look next, and steadier joints."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from theodolite.tasks.pose.loading import Runner
from theodolite.tasks.pose.people import People
from theodolite.tasks.pose.skeleton import extent, oks
from theodolite.tasks.pose.top_down.runner import DefaultRunner

MEMORY_S = 1.0
"""Someone who is hidden for no longer than this keeps their number."""
_LEAST_LIKENESS = 0.15
_FADED = 0.6
"""A score that falls to this share of what it was at the last search calls for another."""
_CUT = 28
"""A mean change of so many grey levels is a new shot."""


@dataclass(kw_only=True, eq=False)
class _Track:
    number: int
    joints: np.ndarray
    shown: np.ndarray
    """(17, 2) the smoothed places."""
    box: np.ndarray
    score: float
    velocity: np.ndarray
    """(2,) pixels a frame."""
    unseen: int = 0


class Tracker:
    """Takes a video's frames in order.

    The default network searches the whole frame only every so often, and when it loses someone.
    In between it looks where each person was heading. OpenPose sees every frame whole.
    """

    def __init__(self, runner: Runner, *, rate: float, detect_every: int, smooth: bool) -> None:
        self._runner, self._rate = runner, rate
        self._detect_every, self._smooth = detect_every, smooth
        self._tracks: list[_Track] = []
        self._count = self._until_search = 0
        self._thumbnail: np.ndarray | None = None

    def update(self, image: np.ndarray) -> tuple[People, np.ndarray]:
        """The people in the next frame and their (N,) numbers, which count from 0."""
        followed = None if self._is_cut(image) else self._follow(image)
        people = self._runner(image) if followed is None else followed
        self._until_search = (self._detect_every if followed is None else self._until_search) - 1
        tracks = self._match(people)
        for track in self._tracks:
            track.unseen += 1
        for track, joints, box, score in zip(
            tracks, people.joints, people.boxes, people.scores, strict=True
        ):
            if followed is None:
                track.score = score
            else:  # The box that was looked in is a frame old; its sides go with the joints.
                box = track.box + extent(joints) - extent(track.joints)
            self._advance(track, joints, box)
        self._tracks = [t for t in self._tracks if t.unseen <= MEMORY_S * self._rate]
        if self._smooth and tracks:
            places = np.array([track.shown for track in tracks])
            people = replace(people, joints=np.dstack([places, people.joints[..., 2]]), necks=None)
        return people, np.array([track.number for track in tracks], int)

    def _is_cut(self, image: np.ndarray) -> bool:
        before = self._thumbnail
        self._thumbnail = cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA)
        return before is None or cv2.absdiff(before, self._thumbnail).mean() > _CUT

    def _follow(self, image: np.ndarray) -> People | None:
        """Those who were in the last frame; or None if it is time to search."""
        if self._until_search <= 0 or not isinstance(self._runner, DefaultRunner):
            return None
        present = [track for track in self._tracks if not track.unseen]
        boxes = np.reshape([track.box + np.tile(track.velocity, 2) for track in present], (-1, 4))
        boxes = boxes.clip(0, np.tile(image.shape[1::-1], 2))
        if (boxes[:, 2:] - boxes[:, :2] < 2).any():
            return None
        people = self._runner.place(image, boxes)
        faded = people.scores < _FADED * np.array([track.score for track in present])
        merged = len(self._runner.distinct(people)) < len(people)
        return None if faded.any() or merged else people

    def _match(self, people: People) -> list[_Track]:
        """Each person's track, which may be a new one."""
        likeness = np.zeros((len(people), len(self._tracks)))
        for column, track in enumerate(self._tracks):
            expected = track.joints + np.r_[track.velocity * min(track.unseen + 1, 5), 0]
            # Far more lenient than in scoring, since people move.
            area = 8 * np.prod(track.box[2:] - track.box[:2])
            likeness[:, column] = oks(people.joints, expected, area, weighted=True)
        pairs = dict(zip(*linear_sum_assignment(likeness, maximize=True), strict=True))
        tracks = []
        for row, (joints, box) in enumerate(zip(people.joints, people.boxes, strict=True)):
            if row in pairs and likeness[row, pairs[row]] >= _LEAST_LIKENESS:
                tracks.append(self._tracks[pairs[row]])
                continue
            tracks.append(
                _Track(
                    number=self._count,
                    joints=joints,
                    shown=joints[:, :2],
                    box=box,
                    score=0,
                    velocity=np.zeros(2),
                )
            )
            self._tracks.append(tracks[-1])
            self._count += 1
        return tracks

    def _advance(self, track: _Track, joints: np.ndarray, box: np.ndarray) -> None:
        steps = (joints[:, :2] - track.joints[:, :2]) / track.unseen
        both = (joints[:, 2] > 0) & (track.joints[:, 2] > 0)
        if both.any():
            track.velocity = (track.velocity + np.median(steps[both], axis=0)) / 2
        # As in the one-euro filter (Casiez et al., 2012), a joint that moves fast is not held back.
        gaps = joints[:, :2] - track.shown
        speeds = np.linalg.norm(gaps, axis=1) * self._rate / max(np.max(box[2:] - box[:2]), 1)
        cutoffs_hz = 0.8 + 3 * speeds**2
        shares = np.where(both, 1 / (1 + self._rate / (2 * np.pi * cutoffs_hz * track.unseen)), 1)
        track.shown = (track.shown + shares[:, None] * gaps).astype(np.float32)
        track.joints, track.box, track.unseen = joints, box, 0
