"""Find which detections in different cameras are the same person, and follow them in 3D."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from theodolite.geometry import se3
from theodolite.geometry.multiview import epipolar_lines, project, triangulate
from theodolite.tasks.pose.mocap.detections import extent
from theodolite.tasks.pose.mocap.multiview.observations import Observations, midpoints
from theodolite.tasks.pose.mocap.signals import nan_median, runs

_BLOCK = 60
"""Frames are matched in blocks of this many. How well two tracks agree in a block counts too."""
_EPIPOLAR_SCALE = 0.04
_MIN_AFFINITY = 0.45
_MAX_DISTANCE = 0.1
"""A detection belongs to a person if it lies this near to their projection, by the median."""
_MIN_SEPARATION = 0.25
"""Two people who are nearer than this are one, unless some camera sees them both."""
_MAX_HIDDEN_S = 1.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Matches:
    """M sightings of a person by two or more of C cameras, in order of time."""

    frames: np.ndarray
    """(M,) indices of the moments."""
    tracks: np.ndarray
    """(M, C) the person's track in each camera, or -1."""
    centres: np.ndarray
    """(M, J, 3) the `midpoints` of their keypoints, roughly."""


def match_people(cameras: list[Observations], times_s: np.ndarray) -> Matches:
    """Match people across the cameras at each moment."""
    starts = range(0, max(len(times_s), 1), _BLOCK)
    blocks = [_match_block(cameras, times_s[start : start + _BLOCK]) for start in starts]
    return Matches(
        frames=np.concatenate([b.frames + start for b, start in zip(blocks, starts, strict=True)]),
        tracks=np.concatenate([block.tracks for block in blocks]),
        centres=np.concatenate([block.centres for block in blocks]),
    )


def epipolar_distances(lines: np.ndarray, points: np.ndarray, mirror: np.ndarray) -> np.ndarray:
    """The distances of (..., K, 2+) points from their (..., K, 3) lines, or their partners'."""
    a, b, c = np.moveaxis(lines.astype(np.float32), -1, 0)
    x, y = points[..., 0], points[..., 1]
    direct, crossed = np.abs(a * x + b * y + c), np.abs(a * x[..., mirror] + b * y[..., mirror] + c)
    return np.where(crossed < direct, crossed, direct)


def _distances_to(
    centres: np.ndarray, camera: Observations, points: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """How far (N, J, 3) midpoints project from each of (N, P, K, 3) people: (N, P), or infinity."""
    offsets = project(centres, camera.pose)[:, None] - midpoints(points[..., :2], camera.mirror)
    return np.nan_to_num(nan_median(np.linalg.norm(offsets, axis=-1)) / sizes, nan=np.inf)


def _match_block(cameras: list[Observations], times_s: np.ndarray) -> Matches:
    """Let each likely pair of detections propose a person, and accept the best supported first."""
    tracks = [camera.tracks_at(times_s) for camera in cameras]
    seen = [c.sample(own, times_s[:, None]) for c, own in zip(cameras, tracks, strict=True)]
    affinities, proposals = {}, []
    for a, b in combinations(range(len(cameras)), 2):
        affinity = _affinity(cameras[a], cameras[b], seen[a][0], *seen[b])
        frames, first, second = np.nonzero(affinity > _MIN_AFFINITY)
        pair = np.stack([seen[a][0][frames, first], seen[b][0][frames, second]])
        pair = midpoints(pair[..., :2], cameras[a].mirror)
        poses = np.stack([cameras[a].pose, cameras[b].pose])
        centres = triangulate(pair, 1.0 * ~np.isnan(pair[..., 0]), poses)
        proposals.append((frames, np.tile([a, b], (len(frames), 1)), centres))
        affinities[a, b] = (affinity + _track_means(affinity, tracks[a], tracks[b])) / 2
    frames, seeds, centres = map(np.concatenate, zip(*proposals, strict=True))

    slots = np.empty((len(frames), len(cameras)), int)
    for number, (camera, (points, sizes)) in enumerate(zip(cameras, seen, strict=True)):
        distances = _distances_to(centres, camera, points[frames], sizes[frames])
        slots[:, number] = np.where(distances.min(1) < _MAX_DISTANCE, distances.argmin(1), -1)
    scores = np.zeros(len(frames))
    for (a, b), affinity in affinities.items():
        both = (slots[:, a] >= 0) & (slots[:, b] >= 0)
        scores += both * affinity[frames, slots[:, a], slots[:, b]]
    members = [np.where(s < 0, -1, t[frames, s]) for s, t in zip(slots.T, tracks, strict=True)]
    proposed = Matches(frames=frames, tracks=np.column_stack(members), centres=centres)
    return _accept(proposed, seeds, scores)


def _affinity(
    first: Observations, second: Observations, a: np.ndarray, b: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """(N, Pa, Pb) how well each two detections obey the epipolar constraint, from 0 to 1."""
    lines = epipolar_lines(a[..., :2], second.pose @ se3.invert(first.pose))
    distances = epipolar_distances(lines[:, :, None], b[:, None], second.mirror)
    distances /= _EPIPOLAR_SCALE * sizes[:, None, :, None]
    common = np.maximum((~np.isnan(distances)).sum(axis=-1), len(second.mirror) / 2)
    return np.nansum(1 / (1 + distances**2), axis=-1) / common


def _track_means(affinity: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Replace each affinity by the mean over all frames of the same two tracks."""
    pairs = (first[:, :, None] + 1) * (second.max(initial=0) + 2) + second[:, None] + 1
    index = np.unique(pairs.ravel(), return_inverse=True)[1]
    return (np.bincount(index, affinity.ravel()) / np.bincount(index))[index].reshape(pairs.shape)


def _accept(proposed: Matches, seeds: np.ndarray, scores: np.ndarray) -> Matches:
    """Accept each proposal whose own two detections are free. It loses any others that are not."""
    accepted: dict[int, list[int]] = defaultdict(list)
    tracks, centres, sizes = proposed.tracks.copy(), proposed.centres, extent(proposed.centres)
    for row in np.lexsort([-scores, proposed.frames]):
        others = accepted[proposed.frames[row]]
        for other in others:
            tracks[row, tracks[row] == tracks[other]] = -1
        if tracks[row, seeds[row]].min() < 0:
            continue
        for other in others:
            apart = nan_median(np.linalg.norm(centres[other] - centres[row], axis=-1))
            if apart < _MIN_SEPARATION * sizes[other] and tracks[[row, other]].min(0).max() < 0:
                tracks[other] = tracks[[row, other]].max(0)
                break
        else:
            others.append(row)
    rows = np.array([row for rows in accepted.values() for row in rows], int)
    return Matches(frames=proposed.frames[rows], tracks=tracks[rows], centres=centres[rows])


def link_people(matches: Matches, times_s: np.ndarray) -> list[Matches]:
    """Join the sightings into people, by their places and their 2D tracks."""
    if not len(matches.frames):
        return []
    people: list[list[int]] = []
    owners: dict[tuple[int, int], int] = {}
    recent: set[int] = set()
    times, sizes = times_s[matches.frames], extent(matches.centres)
    for rows in np.split(np.arange(len(times)), np.flatnonzero(np.diff(matches.frames)) + 1):
        keys = [[key for key in enumerate(matches.tracks[row]) if key[1] >= 0] for row in rows]
        votes = [[owners.get(key) for key in own] for own in keys]
        recent = {p for p in recent if times[rows[0]] - times[people[p][-1]] <= _MAX_HIDDEN_S}
        known = sorted(recent | {p for own in votes for p in own if p is not None})
        last = [people[person][-1] for person in known]
        shared = np.array([[own.count(person) / len(own) for person in known] for own in votes])
        offsets = matches.centres[rows, None] - matches.centres[last]
        distances = nan_median(np.linalg.norm(offsets, axis=-1)) / sizes[rows, None]
        # With a 2D track to vouch for them, a person may have sprinted since they were last seen.
        reach = 0.4 + np.where(shared > 0, 7, 1) * (times[rows, None] - times[last])
        allowed = (distances < reach) | (shared == 1)
        costs = np.where(allowed, np.nan_to_num(distances) - 0.3 * shared, 1e6)
        chosen = dict(zip(*linear_sum_assignment(costs), strict=True))
        for number, row in enumerate(rows):
            if number in chosen and allowed[number, chosen[number]]:
                person = known[chosen[number]]
            else:
                person = len(people)
                people.append([])
            people[person].append(row)
            recent.add(person)
            owners |= dict.fromkeys(keys[number], person)
    taken = [np.sort(own * len(times_s) + matches.frames) for own in matches.tracks.T]
    return [_bridge(matches, np.array(rows), taken, len(times_s)) for rows in people]


def _bridge(matches: Matches, rows: np.ndarray, taken: list[np.ndarray], count: int) -> Matches:
    """Give one person a row for every frame, and each 2D track between two frames that it fits in.

    A detection with half of its keypoints wrong is not matched, but its other half is of use.

    Args:
        taken: for each camera, track * `count` + frame of all that is matched, sorted.
    """
    frames = np.arange(matches.frames[rows[0]], matches.frames[rows[-1]] + 1)
    tracks = np.full((len(frames), len(taken)), -1)
    centres = np.full((len(frames), *matches.centres.shape[1:]), np.nan)
    own = matches.frames[rows] - frames[0]
    tracks[own], centres[own] = matches.tracks[rows], matches.centres[rows]
    for column, keys in zip(tracks.T, taken, strict=True):
        for gap in runs(column < 0):
            if gap.start and gap.stop < len(frames) and column[gap.start - 1] == column[gap.stop]:
                wanted = column[gap.stop] * count + frames[gap]
                is_free = keys[np.searchsorted(keys, wanted)] != wanted
                column[gap] = np.where(is_free, column[gap.stop], -1)
    return Matches(frames=frames, tracks=tracks, centres=centres)
