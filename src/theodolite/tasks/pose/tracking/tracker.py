"""Find the people in each frame of a video, and tell who is who."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import count

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from theodolite.tasks.pose.interfaces import take
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.selection import Selection, prominence
from theodolite.tasks.pose.top_down.detector import ZOOM_PIXELS, box_iou
from theodolite.tasks.pose.top_down.runner import TopDownRunner, are_same
from theodolite.tasks.pose.top_down.views import View, estimate_view
from theodolite.tasks.pose.tracking.schedule import IDLE_S, URGENT_S, SearchSchedule
from theodolite.tasks.pose.tracking.track import CLEAR, FAINT, MAX_COST, SURE_SCORE, Sighting, Track

Sightings = dict[Track, Sighting]
"""The people in one frame."""

MAX_AGE_S = 1.0
"""A person who is hidden for at most this many seconds keeps their ID."""
_URGENT_SCORE = 0.35
"""The detector runs at once if someone with this score is lost."""
_TAKEOVER = 1.5
"""When `max_people` are followed, a newcomer replaces someone who is this much less prominent."""


class Tracker:
    """Tracks people through a video's frames, which it takes in order.

    A top-down model looks for each person where their motion leads, and runs its detector rarely.
    Any other model runs on every whole frame.
    """

    def __init__(
        self, runner: Callable[[np.ndarray], People], selection: Selection, detect_every: int | None
    ) -> None:
        self._runner, self._selection = runner, selection
        self._schedule, self._ids = SearchSchedule(detect_every), count()
        self._tracks: list[Track] = []
        self._previous_s = self._zoomed_s = self._cut_s = -np.inf

    def update(self, image: np.ndarray, time_s: float) -> Sightings:
        """Find the people in the next frame, whose time is later than the last one's."""
        if cut := self._schedule.is_cut(image):
            self._cut_s = time_s
        if isinstance(self._runner, TopDownRunner):
            found = self._follow_and_search(self._runner, image, time_s, cut=cut)
        else:
            people = self._runner(image)
            visible = np.flatnonzero(people.keypoints[..., 2].any(1))
            found = [Sighting.of(image, take(people, [int(index)]), 1.0) for index in visible]
        matched = self._match(found, time_s, cut=cut)
        for track, sighting in matched.items():
            alone = (box_iou(sighting.box, [other.box for other in found]) > 0.1).sum() <= 1
            track.update(sighting, time_s, alone=alone)
        self._tracks = [t for t in self._tracks if time_s - t.seen_s < MAX_AGE_S + 1e-3]
        if cut and self._selection.max_people:
            self._tracks = [*matched]
        unknown = [s for s in found if s.probability is not None and s not in matched.values()]
        for sighting in sorted(unknown, key=lambda s: -prominence(s.box, s.score)):
            if self._admit(sighting):
                self._tracks.append(Track(next(self._ids), sighting, time_s))
                matched[self._tracks[-1]] = sighting
        self._previous_s = time_s
        return {track: sighting for track, sighting in matched.items() if track in self._tracks}

    def trace_back(
        self, track: Track, earlier: Sequence[tuple[np.ndarray, float, Sightings]]
    ) -> None:
        """Follow someone who is clearly seen back through the frames that missed them.

        Args:
            earlier: each frame's image, time and people, from the last to the first. Sightings
                are added to them, or replace fainter ones.
        """
        clear = CLEAR * track.evidence
        if not isinstance(self._runner, TopDownRunner) or track.last.evidence < clear:
            return
        earlier = [frame for frame in earlier if frame[1] >= self._cut_s]
        seen = [track in others and others[track].evidence >= clear for *_, others in earlier]
        gap, ghost = seen.index(True) if any(seen) else None, copy(track)
        for image, time_s, others in earlier[:gap]:
            if gap is not None:
                _, goal_s, goal = earlier[gap]
                ghost.head_for(goal[track], goal_s)
            old, rivals = others.get(track), [s for t, s in others.items() if t is not track]
            if len(rivals) == self._selection.max_people:
                return
            new = self._follow(ghost, image, time_s, FAINT if gap is None else FAINT / 2)
            if (
                new is not None
                and ghost.cost(new, time_s, unbroken=True) < MAX_COST
                and not any(_repeats(new, rival) for rival in rivals)
            ):
                others[track] = new if old is None or new.evidence > old.evidence else old
                ghost.update(others[track], time_s, alone=False)
            elif gap is None:
                return

    def _follow_and_search(
        self, runner: TopDownRunner, image: np.ndarray, time_s: float, *, cut: bool
    ) -> list[Sighting]:
        followed: Sightings = {}
        lost = False
        for track in [] if cut else sorted(self._tracks, key=lambda track: -track.seen_s):
            recent = track.seen_s == self._previous_s
            ratio = FAINT if time_s - track.seen_s < URGENT_S else CLEAR
            sighting = self._follow(track, image, time_s, ratio)
            if sighting and track.cost(sighting, time_s, unbroken=recent) < MAX_COST:
                followed[track] = sighting
            else:
                lost |= recent and track.score > _URGENT_SCORE
        found = _distinct(followed.values())
        clear = sum(s in found and s.evidence > CLEAR * t.evidence for t, s in followed.items())
        missing, full = clear < len(self._tracks), len(found) == self._selection.max_people
        known = [sighting.box for sighting in found]
        if not (cut or lost or self._schedule.is_due(time_s, known, missing=missing, full=full)):
            return found

        boxes, probabilities = self._detect(runner, image, time_s, cut=cut)
        fresh = np.ones(len(boxes), bool)
        for track, sighting in followed.items():
            if sighting in found:
                overlaps = box_iou(sighting.box, boxes)
                track.doubted_s = np.inf if (overlaps > 0.3).any() else min(track.doubted_s, time_s)
                if time_s - track.doubted_s >= MAX_AGE_S and track.score < SURE_SCORE:
                    found.remove(sighting)
                    self._tracks.remove(track)
                elif (overlaps > 0.6).any() and sighting.evidence > CLEAR * track.evidence:
                    fresh[best := overlaps.argmax()] = False
                    found[found.index(sighting)] = replace(
                        sighting, probability=float(probabilities[best])
                    )
        order = np.argsort(-prominence(boxes, probabilities))
        limit = self._selection.max_people
        chosen = order[fresh[order]][: limit and 2 * limit + 1]
        people = runner.estimate(image, boxes[chosen])
        for index in np.flatnonzero(people.keypoints[..., 2].any(1)):
            probability = float(probabilities[chosen[index]])
            found.append(Sighting.of(image, take(people, [int(index)]), probability))
        found = _distinct(found)
        self._schedule.note_search(time_s, [sighting.box for sighting in found])
        return found

    def _detect(
        self, runner: TopDownRunner, image: np.ndarray, time_s: float, *, cut: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the detector. Most searches see a frame that is too small for it to zoom into."""
        size = np.array(image.shape[1::-1])
        scale = (ZOOM_PIXELS / 2 / size.prod()) ** 0.5
        if cut or size.prod() < ZOOM_PIXELS or time_s - self._zoomed_s > IDLE_S - 1e-3:
            self._zoomed_s = time_s
            return runner.detector(image)
        smaller = np.ceil(scale * size).astype(int)
        boxes, probabilities = runner.detector(
            cv2.resize(image, smaller, interpolation=cv2.INTER_AREA)
        )
        return boxes * np.tile(size / smaller, 2), probabilities

    def _follow(
        self, track: Track, image: np.ndarray, time_s: float, ratio: float
    ) -> Sighting | None:
        """Look for a person where they should be. If they are faint or beside that, look again.

        Args:
            ratio: the fraction of the person's usual evidence that a sighting needs.
        """
        used = track.view(time_s)
        best, fitted = self._look(track, image, time_s, used)
        faint = best is None or best.evidence < CLEAR * track.evidence
        if faint and abs(time_s - track.seen_s) < URGENT_S:
            wide = track.view((time_s + track.seen_s) / 2).squared(1.1)  # They may have slowed.
            other, other_fitted = self._look(track, image, time_s, wide)
            if other and (best is None or other.evidence > best.evidence):
                used, best, fitted = wide, other, other_fitted
        if best and fitted and box_iou(used.within(image).box, fitted.box)[0] < 0.5:
            other, _ = self._look(track, image, time_s, fitted)
            best = other if other and other.evidence > best.evidence else best
        return best if best is not None and best.evidence > ratio * track.evidence else None

    def _look(
        self, track: Track, image: np.ndarray, time_s: float, view: View
    ) -> tuple[Sighting | None, View | None]:
        """Run the estimator on one view. Return whom it shows, and the view that fits them."""
        assert isinstance(self._runner, TopDownRunner)
        view = view.within(image)
        if (view.box[2:] - view.box[:2] < 0.05 * track.size).any():
            return None, None
        person = estimate_view(self._runner.estimator, image, view)
        if not person.keypoints[..., 2].any():
            return None, None
        body = track.completed(person.keypoints[0], time_s)
        fitted = View.of_person(body, person.skeleton, track.size).within(image)
        sighting = Sighting.of(image, replace(person, boxes=fitted.box[None].astype("f4")))
        return (None, None) if track.is_outgrown_by(sighting) else (sighting, fitted)

    def _match(self, found: Sequence[Sighting], time_s: float, *, cut: bool) -> Sightings:
        """Assign sightings to tracks by Hungarian matching."""
        costs = np.zeros((len(self._tracks), len(found)))
        for row, track in zip(costs, self._tracks, strict=True):
            unbroken = track.seen_s == self._previous_s and not cut
            row[:] = [track.cost(sighting, time_s, unbroken=unbroken) for sighting in found]
        pairs = zip(*linear_sum_assignment(costs.clip(max=MAX_COST)), strict=True)
        return {self._tracks[t]: found[s] for t, s in pairs if costs[t, s] < MAX_COST}

    def _admit(self, sighting: Sighting) -> bool:
        """Tell whether a newcomer gets a track, and make room for it."""
        score = sighting.score * (sighting.probability or 1)
        if not self._selection.accepts(replace(sighting.person, scores=np.array([score])))[0]:
            return False
        if len(self._tracks) != self._selection.max_people:
            return True
        ranks = [prominence(track.last.box, track.score) for track in self._tracks]
        if prominence(sighting.box, score) < _TAKEOVER * min(ranks):
            return False
        del self._tracks[int(np.argmin(ranks))]
        return True


def _distinct(sightings: Iterable[Sighting]) -> list[Sighting]:
    """Keep the best of the sightings that show the same person."""
    kept: list[Sighting] = []
    for sighting in sorted(sightings, key=lambda sighting: -sighting.evidence):
        if not any(_repeats(sighting, other) for other in kept):
            kept.append(sighting)
    return kept


def _repeats(sighting: Sighting, other: Sighting) -> bool:
    """Tell whether a sighting is the other's person, or an undetected, faint part of them."""
    points = sighting.keypoints[sighting.keypoints[:, 2] > 0, :2]
    inside = ((points >= other.box[:2]) & (points <= other.box[2:])).all(1).mean() > 0.7
    part = inside and sighting.probability is None and sighting.evidence < 0.6 * other.evidence
    return bool(part or are_same(other.person, sighting.person)[0])
