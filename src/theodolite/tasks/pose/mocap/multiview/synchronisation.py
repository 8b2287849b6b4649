"""Find when each video starts, from the motion of the people in it."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from theodolite.geometry import se3
from theodolite.geometry.multiview import epipolar_lines, project
from theodolite.tasks.pose.mocap.multiview.association import epipolar_distances, match_people
from theodolite.tasks.pose.mocap.multiview.observations import (
    Observations,
    sample_all,
    shared_times,
)
from theodolite.tasks.pose.mocap.multiview.triangulation import triangulate_robustly
from theodolite.tasks.pose.mocap.signals import nan_mean, nan_median

_SAMPLES = 120
"""How many frames of a video are compared with the other videos."""
_PEOPLE = 4
_SCALE = 0.02
"""The usual error of a keypoint."""
_SHIFTS = np.arange(-6, 7)
"""The refinement tries these numbers of frames."""
_MIN_GAIN = 0.01
"""An offset must improve the fit by this fraction. Where nobody moves, none does."""


def search_offsets(cameras: list[Observations]) -> list[Observations]:
    """Set each camera's `start_s` to about a frame, on the first one's clock.

    All offsets at which two videos overlap are tried, by the epipolar constraint.
    """
    return [replace(c, start_s=s) for c, s in zip(cameras, _search(cameras), strict=True)]


def refine_offsets(cameras: list[Observations]) -> list[Observations]:
    """Refine them to a fraction of a frame, by comparing each camera with all the others."""
    cameras = [*cameras]
    tolerances = np.zeros(len(cameras))
    for _ in range(3):
        times_s = sample_times(cameras)
        matches, before = match_people(cameras, times_s), [c.start_s for c in cameras]
        for number, camera in enumerate(cameras):
            costs = _shift_costs(cameras, number, matches.tracks, times_s[matches.frames])
            shift, tolerances[number] = _minimum(costs)
            cameras[number] = replace(camera, start_s=camera.start_s + shift / camera.rate)
        if all(abs(c.start_s - s) * c.rate < 0.2 for c, s in zip(cameras, before, strict=True)):
            break
    for number, camera in reversed([*enumerate(cameras)]):
        frames = (camera.start_s - cameras[0].start_s) * camera.rate
        if abs(frames) <= tolerances[number] / 2:
            frames = 0
        elif abs(frames - round(frames)) <= tolerances[number]:
            frames = round(frames)
        cameras[number] = replace(camera, start_s=frames / camera.rate)
    return cameras


def sample_times(cameras: list[Observations]) -> np.ndarray:
    """Spread a limited number of moments over those at which two cameras see someone."""
    times_s = shared_times(cameras)
    return _spread(times_s[sum(c.tracks_at(times_s)[:, 0] >= 0 for c in cameras) > 1])


def _spread(values: np.ndarray) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(len(values), _SAMPLES)).round().astype(int)]


def _search(cameras: list[Observations]) -> list[float]:
    """Start from the pair with the clearest offset, and add one camera at a time."""
    step = 1 / max(camera.rate for camera in cameras)
    count = int(max(camera.times_s[-1] for camera in cameras) / step) + 1
    offsets, scores = step * np.arange(-count, count + 1), {}
    for a, b in combinations(range(len(cameras)), 2):
        if len(cameras[a].keys) <= len(cameras[b].keys):
            scores[a, b] = _correlate(cameras[a], cameras[b], offsets)
        else:
            scores[a, b] = _correlate(cameras[b], cameras[a], -offsets)
        scores[b, a] = scores[a, b][::-1]
    starts = {max(scores, key=lambda pair: scores[pair].max())[0]: 0.0}
    while waiting := [number for number in range(len(cameras)) if number not in starts]:
        totals = {
            b: np.mean(
                [np.interp(offsets - s, offsets, scores[a, b]) for a, s in starts.items()], 0
            )
            for b in waiting
        }
        number = max(totals, key=lambda b: totals[b].max())
        is_clear = totals[number].max() > totals[number][count] + _MIN_GAIN
        starts[number] = float(offsets[totals[number].argmax()]) if is_clear else 0.0
    return [starts[number] - starts[0] for number in range(len(cameras))]


def _correlate(first: Observations, second: Observations, offsets_s: np.ndarray) -> np.ndarray:
    """Score each time by which the second video may start after the first."""
    times_s = _spread(first.times_s[first.table[:, 0] >= 0])
    points, _ = first.sample(first.tracks_at(times_s)[:, :_PEOPLE], times_s[:, None])
    lines = epipolar_lines(points[..., :2], second.pose @ se3.invert(first.pose))
    occupied = second.table[:, 0] >= 0
    others, sizes = second.sample(second.table[occupied, :_PEOPLE], second.times_s[occupied, None])
    fits = np.empty((len(times_s), len(others)))
    for fit, people in zip(fits, lines, strict=True):
        people = people[~np.isnan(people[..., 0]).all(axis=1), None, None]
        distances = epipolar_distances(people, others, second.mirror) / (_SCALE * sizes[..., None])
        each = np.nansum(1 / (1 + distances**2), axis=-1) / len(second.mirror)
        fit[:] = each.max(axis=2).sum(axis=0)
    # What fits at all times, such as a bystander who stands still, says nothing about the offset.
    fits -= fits.mean(axis=0)
    fits -= fits.mean(axis=1, keepdims=True)
    scores, row = np.zeros(len(offsets_s)), np.zeros(len(occupied))
    for time_s, fit in zip(times_s, fits, strict=True):
        row[occupied] = fit
        scores += np.interp(time_s - offsets_s, second.times_s, row, left=0, right=0)
    return scores / len(times_s)


def _shift_costs(
    cameras: list[Observations], number: int, tracks: np.ndarray, times_s: np.ndarray
) -> np.ndarray:
    """How badly one camera fits the others if it starts later by each of `_SHIFTS`."""
    camera, others = cameras[number], cameras[:number] + cameras[number + 1 :]
    points, sizes = sample_all(others, np.delete(tracks, number, axis=1), times_s)
    own, own_sizes = camera.sample(tracks[:, number], times_s - _SHIFTS[:, None] / camera.rate)
    if len(others) == 1:
        lines = epipolar_lines(points[0, ..., :2], camera.pose @ se3.invert(others[0].pose))
        return _mean_costs(epipolar_distances(lines, own, camera.mirror), own_sizes)
    world, _ = triangulate_robustly(points, sizes, np.stack([c.pose for c in others]))
    offsets = project(world, camera.pose) - (own[..., :2], own[..., camera.mirror, :2])
    constant = nan_median(offsets.mean(axis=0).reshape(len(_SHIFTS), -1, 2), 1)[:, None, None]
    plain, centred = (
        _mean_costs(np.minimum(*np.linalg.norm(vectors, axis=-1)), own_sizes)
        for vectors in (offsets, offsets - constant)
    )
    # If the camera was turned, a wrong time would make up for some of that, and hide it.
    return centred if centred.min() < 0.75 * plain.min() else plain


def _mean_costs(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    costs = np.log1p((errors / (_SCALE * sizes[..., None])) ** 2).reshape(len(_SHIFTS), -1)
    # Each shift loses other frames at the ends, so compare it with no shift on the same keypoints.
    unshifted = costs[len(_SHIFTS) // 2]
    return nan_mean(costs - unshifted) + nan_mean(unshifted)


def _minimum(costs: np.ndarray) -> tuple[float, float]:
    """The best shift, and how far from it the fit is still as good. Both are in frames."""
    if np.isnan(costs).any():
        return 0, 0
    best = int(costs.argmin().clip(1, len(costs) - 2))
    before, lowest, after = costs[best - 1 : best + 2]
    curvature = max((before + after) / 2 - lowest, 1e-9)
    fraction = np.clip((before - after) / (4 * curvature), -1, 1)
    allowance = _MIN_GAIN * max(lowest, 0.02)
    tolerance = min(np.sqrt(2 * allowance / curvature), _SHIFTS[-1])
    is_flat = costs.max() - lowest < 5 * allowance
    return (0, 2 * _SHIFTS[-1]) if is_flat else (float(_SHIFTS[best] + fraction), float(tolerance))
