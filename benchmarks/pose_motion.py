"""Measures of pose on videos that have no labels, for `pose.py`."""

import tomllib
from itertools import combinations, product

import cv2
import numpy as np

BODY, TRUNK, LEGS = list(range(5, 17)), [5, 6, 11, 12], [13, 14, 15, 16]
"""Indices of COCO's joints."""


def tallest(people, count):
    """The (17, 2) joints of a frame's tallest people, with NaN for those that are left out."""
    people = np.reshape(people, (-1, 17, 3))
    people = people[(people[..., 2] > 0).sum(1) >= 6]
    points = np.where(people[..., 2:] > 0, people[..., :2], np.nan)
    return sorted(points, key=height)[::-1][:count] or [np.full((17, 2), np.nan)]


def height(person):
    rows = person[np.isfinite(person[:, 1]), 1]
    return np.ptp(rows) if len(rows) else 1


def leg_jumps(frames):
    """Count the walker's knees and ankles that are missing, or swerve by 15 % of their height.

    The walker is the tallest person in the first frame, and then whoever is nearest to them.
    """
    walker = tallest(frames[0][0], 1)
    for people, _ in frames[1:]:
        candidates = tallest(people, 3)
        distances = np.nan_to_num(np.abs(np.array(candidates) - walker[-1]), nan=1e4)
        walker.append(candidates[np.median(distances, axis=(1, 2)).argmin()])
    walker = np.array(walker)
    swerves = np.linalg.norm(np.diff(walker[:, LEGS], n=2, axis=0), axis=2)
    return swerves.size - np.sum(swerves < 0.15 * np.median([*map(height, walker)]))


def read_cameras(path):
    """Each camera's name, projection matrix, and a function that undistorts (N, 2) pixels."""
    for camera in tomllib.loads(path.read_text()).values():
        matrix, distortion = np.array(camera["matrix"]), np.array(camera["distortions"])
        pose = np.column_stack(
            [cv2.Rodrigues(np.array(camera["rotation"]))[0], camera["translation"]]
        )

        def undistort(pixels, matrix=matrix, distortion=distortion):
            return cv2.undistortPoints(pixels[:, None], matrix, distortion, P=matrix)[:, 0]

        yield camera["name"], matrix @ pose, undistort


def agreement(videos, cameras):
    """The percentage of body joints within 5 % of height of the point that the views agree on."""
    _, projections, undistorters = zip(*cameras, strict=True)
    near = []
    for moment in zip(*videos, strict=True):
        views = [
            [*map(undistort, tallest(people, 3))]
            for (people, _), undistort in zip(moment, undistorters, strict=True)
        ]
        options = [reprojection_errors(people, projections) for people in product(*views)]
        athlete = min(options, key=lambda errors: np.minimum(errors[:, TRUNK], 0.2).sum())
        near.append(athlete[:, BODY] < 0.05)
    return 100 * np.mean(near)


def reprojection_errors(people, projections):
    """(V, 17) errors in heights. Each joint is triangulated from the two views that fit best."""
    points, heights = np.array(people), np.array([*map(height, people)])
    best = np.full(points.shape[:2], np.inf)
    for pair in combinations(range(len(points)), 2):
        pixels = [np.nan_to_num(points[view]).T for view in pair]
        seen = np.array(projections) @ cv2.triangulatePoints(
            *(projections[v] for v in pair), *pixels
        )
        offsets = (seen[:, :2] / seen[:, 2:]).swapaxes(1, 2) - points
        errors = np.nan_to_num(np.linalg.norm(offsets, axis=2) / heights[:, None], nan=1)
        better = np.minimum(errors, 0.1).sum(0) < np.minimum(best, 0.1).sum(0)
        best[:, better] = errors[:, better]
    return best
