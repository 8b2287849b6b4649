"""Choose among the peaks of a person's heatmaps together: over the body, and along time.

The left and the right keypoint of a pair are chosen at once, so a pair's state is one candidate
for each. Costs are negative log-likelihoods. In a photo, the choice is the exact minimum over the
tree of pairs. In a video, each pair in turn, from the root outwards, takes its cheapest path
through time (Viterbi's algorithm), given its parent's path and what its children would cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from theodolite.tasks.pose.body.anatomy import anatomy_of, body_size
from theodolite.tasks.pose.body.sides import SideKeeper
from theodolite.tasks.pose.interfaces import PeopleWithPeaks
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import Skeleton

MIN_CONFIDENCE = 0.2
"""A keypoint with a lower confidence is reported as not visible."""

_SIDE_ERROR = 0.1
"""The odds that a peak belongs to the keypoint of the other side."""
_SHARING_COST, _SHARING_COST_IN_VIDEO = 2.0, 3.5
"""The cost of two limbs in one place. A video can trust fainter peaks, as they must also last."""
_LONGER, _SHORTER = 0.25, 0.8
"""How much a bone's length varies, relative to it. Bones that point at the camera look short."""
_BONE_WEIGHT = 0.7
"""Less than 1, because the heatmaps already know something of the bones."""
_WIDE = 0.1
"""Left and right keypoints that are this many body heights apart are seen from front or back."""
_NOISE = 0.03
"""The jitter in a keypoint's second difference from frame to frame, in body heights."""
_ACCELERATION = 20.0
"""A brisk acceleration of a hand or a foot, in body heights per second squared."""
_INDEPENDENT_S = 0.1
"""The network repeats its mistakes in frames that are closer than this, so they count for less."""
_TURN_RATE = 18.0
"""How fast a facing can change, per second. It goes from 1 in a front view to -1 in a back view."""
_ABOUT_TURN_COST = 150.0
"""The cost of each unit by which it changes faster.

It is large because all of the heatmaps repeat the mistake when the network takes one for the other.
"""
_REVISION_COST = 1.5
"""The cost of continuing another path than the one that has been returned."""
_MAX_GAP_S = 0.25
"""A path through time starts anew after a longer gap."""
_NEAR = 0.5
"""Peaks within this fraction of the OKS kernel's width are in one place."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidates:
    """The C places that each keypoint of one person may take in one image, and their costs."""

    points: np.ndarray
    """(G, 2, C, 3) x, y and confidence, by pair and side as in `Anatomy.pairs`."""
    costs: np.ndarray
    """(G, C, C) of each state of a pair, with the best states of all its descendants."""
    bones: np.ndarray
    """(G, C, C, C, C) of the two bones, for each state of the parent and each of the pair."""
    facings: np.ndarray
    """(C * C,) for each state of the first pair, its direction from right to left, as x + iy."""
    sureness: np.ndarray
    """(G, 2, C) how much more a candidate would cost the keypoint of the other side."""
    size: float
    """The person's height in pixels."""

    @staticmethod
    def of(peaks: np.ndarray, skeleton: Skeleton, box: np.ndarray, *, video: bool) -> "Candidates":
        """Weigh (K, P, 3) peaks, best first. The other side's best peak is a candidate too."""
        anatomy, size = anatomy_of(skeleton), body_size(peaks[:, 0], skeleton, box)
        own = peaks[anatomy.pairs]
        other, single = own[:, ::-1], anatomy.pairs[:, 0] == anatomy.pairs[:, 1]
        places = np.concatenate([own[..., :2], other[:, :, :1, :2]], axis=2)
        # The OKS kernel's width, for a person whose area is a sixth of their height squared.
        widths = 0.8 * size * np.array(skeleton.sigmas)[anatomy.pairs[:, :1, None, None]]

        def nearness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.exp(-0.5 * (_distances(first, second) / (_NEAR * widths)) ** 2)

        mine, theirs = (
            (nearness(places, side) * side[:, :, None, :, 2]).max(3) for side in (own, other)
        )
        best = own[:, :, :1, 2]
        unary = -np.log(mine + _SIDE_ERROR * theirs + 1e-3)
        unary[..., :-1][own[..., 2] == 0] += 1e3
        # A keypoint that is not in the picture takes no place, and stretches no bone.
        visible = np.minimum(best / MIN_CONFIDENCE, 1)[..., None]
        sharing = nearness(places[:, :1], places[:, 1:])[:, 0] * visible.prod(1)
        sharing *= _SHARING_COST_IN_VIDEO if video else _SHARING_COST
        costs = unary[:, 0, :, None] + unary[:, 1, None, :] + sharing
        diagonal = np.eye(places.shape[2], dtype=bool)
        costs[single] = np.where(diagonal, unary[single, 0, :, None], 1e3)

        ratios = _distances(places[anatomy.parents], places) / size
        known = np.isfinite(anatomy.lengths)[:, None, None, None]
        ratios = ratios / np.nan_to_num(anatomy.lengths, nan=0.3)[:, None, None, None] - 1
        errors = np.where(ratios > 0, ratios / _LONGER, known * ratios / _SHORTER)
        bones = _BONE_WEIGHT * np.log1p(errors**2) * visible * visible[anatomy.parents]
        bones = bones[:, 0, :, None, :, None] + bones[:, 1, None, :, None, :]
        # From the side, left and right are close together, and their order says nothing.
        across = (places[:, 0, :, None] - places[:, 1, None, :]) @ [1, 1j] / (_WIDE * size)
        facings = _fading(across[0].ravel() / 1.5) * anatomy.human * visible[0].prod()
        across = _fading(across) * visible.prod(1)
        twists = -(across[anatomy.parents, :, :, None, None] * across[:, None, None].conj()).real
        bones += anatomy.stiffness[:, None, None, None, None] * twists.clip(0)
        for pair in reversed(np.flatnonzero(anatomy.parents >= 0)):
            costs[anatomy.parents[pair]] += (bones[pair] + costs[pair]).min((2, 3))

        # Once the sides are settled, either side's peak is evidence that a limb is there.
        confidences = np.minimum(mine + theirs, best)
        points = np.concatenate([places, confidences[..., None]], axis=3)
        sureness = np.log(
            (mine + _SIDE_ERROR * theirs + 1e-3) / (theirs + _SIDE_ERROR * mine + 1e-3)
        )
        return Candidates(
            points=points, costs=costs, bones=bones, facings=facings, sureness=sureness, size=size
        )

    def pick(self, chosen: np.ndarray) -> np.ndarray:
        """The (G, 2, 3) keypoints that (G, 2) indices choose. Unsure ones get confidence 0."""
        points = np.take_along_axis(self.points, chosen[..., None, None], axis=2)[:, :, 0]
        points[points[..., 2] < MIN_CONFIDENCE, 2] = 0
        return points


def decode_people(
    peaks: np.ndarray, skeleton: Skeleton, *, scores: np.ndarray, boxes: np.ndarray
) -> PeopleWithPeaks:
    """Choose the keypoints of each person in one image from their (N, K, P, 3) peaks."""
    anatomy, keypoints = anatomy_of(skeleton), np.zeros((*peaks.shape[:2], 3), np.float32)
    for person, own, box in zip(keypoints, peaks, boxes, strict=True):
        candidates = Candidates.of(own, skeleton, box, video=False)
        chosen = np.zeros(anatomy.pairs.shape, int)
        for pair, parent in enumerate(anatomy.parents):
            costs = candidates.costs[pair]
            if parent >= 0:
                costs = costs + candidates.bones[pair, *chosen[parent]]
            chosen[pair] = divmod(costs.argmin(), len(costs))
        person[anatomy.pairs] = candidates.pick(chosen)
    people = People.of(keypoints, skeleton, scores=scores, boxes=boxes)
    return PeopleWithPeaks(**vars(people), peaks=peaks)


class PathDecoder:
    """Chooses one person's keypoints through a video, a few frames at a time."""

    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton, self._sides = skeleton, SideKeeper()
        self._past: list[tuple[Candidates, float]] = []
        """The last two frames that were returned, and their times."""
        self._totals: dict[int, np.ndarray] = {}
        """For each pair, the cost of the best path that ends in any two states of those frames."""

    def decode(
        self, frames: Sequence[Candidates], times_s: Sequence[float], count: int
    ) -> np.ndarray:
        """Return the (count, K, 3) keypoints of the next frames.

        Args:
            frames: the next frames in order. Those after the first `count` only inform the choice,
                and are to be given again.
            times_s: their increasing times.
        """
        anatomy, past = anatomy_of(self._skeleton), len(self._past)
        timeline = [*self._past, *zip(frames, times_s, strict=True)]
        motions = [
            _motion_costs(timeline[max(t - 2, 0) : t + 1]) for t in range(past, len(timeline))
        ]
        steps_s = np.diff([time_s for _, time_s in timeline], prepend=-np.inf)[past:]
        weights = np.minimum(steps_s / _INDEPENDENT_S, 1)[:, None, None]
        costs, bones = np.stack([f.costs for f in frames]), np.stack([f.bones for f in frames])
        facings = np.stack([frame.facings for frame, _ in [timeline[0], *timeline]])[past:]
        about_turns = _turn_costs(facings, steps_s)
        every, choices = np.arange(len(frames)), costs.shape[2]

        chosen = np.zeros((len(anatomy.pairs), 2, len(frames)), int)
        for pair, parent in enumerate(anatomy.parents):
            local = costs[:, pair]
            if parent >= 0:
                local = local + bones[every, pair, *chosen[parent]]
            start = self._totals.get(pair, np.zeros((1, 1)))
            turns = [None if motion is None else motion[pair] for motion in motions]
            local = (weights * local).reshape(len(frames), -1)
            states, totals = _viterbi(start, local, turns, about_turns if pair == 0 else None)
            last = totals[count - 1] - totals[count - 1].min()
            self._totals[pair] = last + _REVISION_COST * (np.arange(len(last)) != states[count - 1])
            chosen[pair] = np.divmod(states, choices)
        self._past = timeline[: past + count][-2:]

        picks = chosen.transpose(2, 0, 1)
        points = np.stack([frame.pick(pick) for frame, pick in zip(frames, picks, strict=True)])
        if legs := anatomy.legs:
            sureness = np.stack([frame.sureness for frame in frames])
            doubts = (weights * np.take_along_axis(sureness, picks[..., None], 3)[..., 0])[:, legs]
            left, right = (points[:, legs[1], side, :2] @ [1, 1j] for side in (0, 1))
            gaps = (left - right) / [frame.size for frame in frames]
            for t in np.flatnonzero(
                self._sides.exchanges(gaps, doubts.sum((1, 2)), times_s, count)
            ):
                points[t, legs] = points[t, legs, ::-1]
        keypoints = np.zeros((count, len(self._skeleton), 3), np.float32)
        keypoints[:, anatomy.pairs] = points[:count]
        return keypoints


def _fading(vectors: np.ndarray) -> np.ndarray:
    """Shorten complex numbers to length 1, and square the length of those that are shorter."""
    return vectors * np.abs(vectors) / np.maximum(np.abs(vectors), 1) ** 2


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The (..., A, B) distances between (..., A, 2 or 3) and (..., B, 2 or 3) points."""
    x, y = (first[..., :, None, axis] - second[..., None, :, axis] for axis in (0, 1))
    return np.hypot(x, y)


def _turn_costs(facings: np.ndarray, steps_s: np.ndarray) -> np.ndarray:
    """The (T, S, S) costs of going from each of (T + 1, S) facings to each in the next frame."""
    widest = np.abs(facings).max(axis=1)
    # Shoulders that are hidden have no facing, and so they cannot change it.
    most = 2 * np.minimum(widest[:-1], widest[1:])[:, None, None]
    changes = np.minimum(np.abs(facings[:-1, :, None] - facings[1:, None]), most)
    return _ABOUT_TURN_COST * (changes - _TURN_RATE * steps_s[:, None, None]).clip(0)


def _motion_costs(three: Sequence[tuple[Candidates, float]]) -> np.ndarray | None:
    """The (G, 2, C, C, C) costs of each keypoint's acceleration through three frames."""
    steps_s = np.diff([time_s for _, time_s in three])
    if len(three) < 3 or steps_s.max() > _MAX_GAP_S:
        return None
    first, second, third = (frame.points[..., 0] + 1j * frame.points[..., 1] for frame, _ in three)
    ratio, size = steps_s[1] / steps_s[0], np.median([frame.size for frame, _ in three])
    expected = (1 + ratio) * second[:, :, None, :] - ratio * first[:, :, :, None]
    misses = third[:, :, None, None, :] - expected[..., None]
    # What all keypoints miss by is the camera's jerk.
    misses -= np.median(misses[..., 0, 0, 0].real) + 1j * np.median(misses[..., 0, 0, 0].imag)
    spread = np.hypot(_NOISE * (1 + ratio) / 2, _ACCELERATION * steps_s[1] * steps_s.mean())
    return np.log1p(np.abs(misses / (size * spread)) ** 2).astype(np.float32)


def _viterbi(
    start: np.ndarray,
    costs: np.ndarray,
    motions: Sequence[np.ndarray | None],
    changes: np.ndarray | None,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Find the cheapest path through S states, where each step's cost depends on the last two.

    Args:
        start: costs that broadcast to (S, S), of the states of the two frames before.
        costs: (T, S) of each state in each frame.
        motions: for each frame, one pair's part of `_motion_costs`.
        changes: (T, S, S) further costs of going from each state to each in that frame.

    Returns:
        The (T,) states, and for each frame the (S, S) totals that would be the next `start`.
    """
    states = costs.shape[1]
    totals, steps = [np.broadcast_to(start, (states, states))], []
    for t, (cost, motion) in enumerate(zip(costs.astype(np.float32), motions, strict=True)):
        step = totals[-1][:, :, None]
        if motion is not None:
            left, right = motion
            both = left[:, None, :, None, :, None] + right[None, :, None, :, None, :]
            step = step + both.reshape(states, states, states)
        steps.append(step)
        totals.append(step.min(0) + cost + (0 if changes is None else changes[t]))
    path = [*np.unravel_index(totals[-1].argmin(), (states, states))][::-1]
    for step in steps[:1:-1]:
        path.append(step[:, path[-1], path[-2] % step.shape[2]].argmin())
    return np.array(path[: len(costs)][::-1]), totals[1:]
