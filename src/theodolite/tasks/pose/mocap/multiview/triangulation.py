"""Triangulate keypoints from the cameras that agree on them."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from theodolite.geometry.multiview import reprojection_errors, triangulate
from theodolite.tasks.pose.mocap.signals import moving_median, nan_median

_TOLERANCE = 0.06
"""A camera whose keypoint is farther than this from the projected point is not used for it."""
_TOLERANCES = 0.04, 0.1
"""For the final points, the tolerance follows the network's accuracy, within these limits."""
_TOLERANCE_PER_MEDIAN = 12
_MAX_REACH = 1.0
"""No keypoint is farther than this from the middle of the body."""
_MAX_JUMP = 0.15
"""A point that only two cameras agree on must be this near to its neighbours in time."""
_BLOCK = 1 << 15
"""How many points are triangulated at once."""


def relative_errors(
    world: np.ndarray, points: np.ndarray, sizes: np.ndarray, poses: np.ndarray
) -> np.ndarray:
    """The (C, N, K) reprojection errors of (N, K, 3) points, over the (C, N) people's sizes."""
    return reprojection_errors(world, points[..., :2], poses) / sizes[..., None]


def misfit(errors: np.ndarray, tolerance: float = _TOLERANCE) -> np.ndarray:
    """The cost of relative errors: 0 for none, and 1 for an outlier or a point that is missing."""
    return np.fmin(errors / tolerance, 1)


def body_size(centre: np.ndarray, sizes: np.ndarray, poses: np.ndarray) -> float:
    """A person's usual size in the world, from their (N, 3) places and (C, N) image sizes."""
    depths = poses[:, 2, :3] @ centre.T + poses[:, 2, 3:]
    return float(nan_median((depths * sizes).ravel()))


def triangulate_robustly(
    points: np.ndarray,
    sizes: np.ndarray,
    poses: np.ndarray,
    *,
    tolerance: float = _TOLERANCE,
    expected: np.ndarray | None = None,
    size: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Start from the pair of cameras that the others agree with best, and refine with them all.

    Args:
        points: (C, N, K, 3) normalised image points and confidences.
        sizes: (C, N) the people's sizes in the images.
        poses: (C, 4, 4) `camera_from_world`.
        tolerance: the relative error at which a camera is ignored.
        expected: (N, K, 3) where the points should be. It has a vote on which cameras are right,
            but does not move the result.
        size: the person's size in the world, for `expected`.

    Returns:
        (N, K, 3) points, NaN where no two cameras agree, and (C, N, K) which cameras were used.
    """
    pixels, confidence = points[..., :2], points[..., 2]

    def misfits(world: np.ndarray) -> np.ndarray:
        return misfit(relative_errors(world, points, sizes, poses), tolerance)

    def candidates() -> Iterator[np.ndarray]:
        for pair in map(list, combinations(range(len(poses)), 2)):
            yield triangulate(pixels[pair], confidence[pair], poses[pair])
        if len(poses) > 2:
            yield triangulate(pixels, confidence, poses)

    world, lowest = np.full((*points.shape[1:3], 3), np.nan), np.full(points.shape[1:3], np.inf)
    for candidate in candidates():
        cost = (confidence * misfits(candidate)).sum(axis=0)
        if expected is not None:
            jump = np.linalg.norm(candidate - expected, axis=-1) / size
            cost += confidence.max(axis=0) * misfit(jump, 2 * tolerance)
        better = (cost < lowest) & ~np.isnan(candidate[..., 0])
        world[better], lowest[better] = candidate[better], cost[better]
    for _ in range(4):
        weights = confidence * (1 - misfits(world) ** 2) ** 2  # Tukey's biweight.
        world = triangulate(pixels, weights, poses)
    return world, (weights > 0) & ~np.isnan(world[..., 0])


def triangulate_track(
    points: np.ndarray,
    sizes: np.ndarray,
    poses: np.ndarray,
    *,
    mirror: np.ndarray,
    rate: float,
    size: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Like `triangulate_robustly`, for one person in consecutive frames.

    It runs twice. The second time, the neighbouring frames help to tell which cameras are right.
    """
    count, radius = points.shape[1], max(2, round(rate / 15))
    world, used = np.empty((*points.shape[1:3], 3), np.float32), np.empty(points.shape[:3], bool)
    step = max(_BLOCK // points.shape[2], 1)
    for start in range(0, count, step):
        wide = slice(max(start - radius, 0), start + step + radius)
        own = slice(start - wide.start, start - wide.start + step)
        block = _weighted(points[:, wide], sizes[:, wide], mirror), sizes[:, wide], poses
        rough, _ = triangulate_robustly(*block)
        usual = nan_median(relative_errors(rough, *block).ravel())
        tolerance = float(np.clip(_TOLERANCE_PER_MEDIAN * np.nan_to_num(usual), *_TOLERANCES))
        expected = moving_median(rough, radius)
        found, agreed = triangulate_robustly(
            *block, tolerance=tolerance, expected=expected, size=size
        )
        jumps = np.linalg.norm(found - expected, axis=-1) > _MAX_JUMP * size
        strays = np.linalg.norm(found - nan_median(found, 1)[:, None], axis=-1) > _MAX_REACH * size
        wrong = (jumps | strays) & (agreed.sum(axis=0) < 3)
        found[wrong], agreed[:, wrong] = np.nan, False
        world[start : start + step], used[:, start : start + step] = found[own], agreed[:, own]
    return world, used


def _weighted(points: np.ndarray, sizes: np.ndarray, mirror: np.ndarray) -> np.ndarray:
    """Replace the confidences by weights.

    Where left and right coincide, one of them is hidden, or the network found the same limb twice.
    """
    apart = np.linalg.norm((points - points[:, :, mirror])[..., :2], axis=-1) / sizes[..., None]
    apart[..., mirror == np.arange(len(mirror))] = np.nan
    weights = points[..., 2] ** 2 * misfit(apart).clip(0.3)
    return np.concatenate([points[..., :2], weights[..., None]], axis=-1)
