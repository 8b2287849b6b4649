"""Mend left and right where a camera has them the wrong way round.

A network often swaps both legs, or the whole body. So each part of the body is handled by itself.
In each frame, a few patterns of swaps make the cameras agree. The frame alone cannot decide between
them: cameras in a square also agree on a pair of points that is turned by 90 degrees. So they are
chosen along the whole track, by the fewest swaps, smooth motion, and the part that they hang from.
"""

from itertools import combinations

import numpy as np

from theodolite.geometry.multiview import triangulate
from theodolite.tasks.pose.mocap.markers import LIMB_JOINTS, has_human_limbs, plain_names
from theodolite.tasks.pose.mocap.multiview.triangulation import misfit, relative_errors
from theodolite.tasks.pose.mocap.signals import nan_mean
from theodolite.tasks.pose.skeleton import Skeleton

Options = tuple[np.ndarray, np.ndarray]
"""(C, N, K, 3) image points as they were found, and with left and right swapped."""

_PARTS = (
    ("shoulder",),
    ("hip",),
    ("knee", "ankle", "toe", "heel", "foot"),
    ("elbow", "wrist", "hand", "thumb", "finger", "pinky", "index"),
    ("eye", "ear"),
)
"""Words in the names of the keypoints that are swapped together. The trunk is decided first."""
_PATTERNS = 3
"""How many patterns of swaps are kept for each frame, beside their opposites and no swap at all."""
_SWAP_COST = 0.1
"""A swap in one camera costs this fraction of what it costs to ignore that camera."""
_COST_PER_S = 3.0
"""To ignore a camera for one second costs as much as a jump of this length."""
_LIMB_COST = 1.5
_USUAL_REACH = 0.6
_MAX_STEP = 0.3


def mend_sides(
    points: np.ndarray,
    sizes: np.ndarray,
    poses: np.ndarray,
    skeleton: Skeleton,
    *,
    centre: np.ndarray,
    size: float,
    rate: float,
) -> np.ndarray:
    """Swap left and right in one person's image points, in place.

    Args:
        points: (C, N, K, 3) normalised image points and confidences, in consecutive frames.
        sizes: (C, N) the person's size in each image.
        poses: (C, 4, 4) `camera_from_world`.
        skeleton: the K keypoints.
        centre: (N, 3) about where the person is.
        size: the person's size in the world.
        rate: frames per second.

    Returns:
        (C, N) whether any part but the head was swapped.
    """
    mirror, names = skeleton.mirror, np.array(plain_names(skeleton))
    decided, mended = (
        np.full((*points.shape[1:3], 3), np.nan, np.float32),
        np.zeros_like(sizes, bool),
    )
    for part in _parts(skeleton):
        is_limb = np.isin(names[part], LIMB_JOINTS)
        judged = part[is_limb] if is_limb.any() else part
        partners = np.searchsorted(judged, mirror[judged])
        options = points[:, :, judged], points[:, :, judged[partners]]
        patterns = _likely_patterns(options, sizes, poses)
        worlds, costs = map(
            np.stack, zip(*(_fit(options, p, sizes, poses) for p in patterns), strict=True)
        )
        # A swap along the epipolar lines leaves no error, but puts the limbs far from the body.
        reach = nan_mean(np.linalg.norm(worlds - centre[:, None], axis=-1)) / size
        costs += len(poses) * np.nan_to_num(reach - _USUAL_REACH).clip(0, 1)

        patterns, worlds = (
            np.vstack([patterns, ~patterns]),
            np.vstack([worlds, worlds[:, :, partners]]),
        )
        weights = options[0][..., 2].mean(axis=2)
        costs = np.vstack([costs, costs]) + _SWAP_COST * (patterns * weights).sum(axis=1)
        lengths = np.stack([_limb_lengths(w, judged, decided, skeleton) for w in worlds]) / size
        costs += _LIMB_COST * np.nan_to_num(lengths - np.fmin.reduce(lengths))
        chosen = _cheapest_path(worlds / size, costs * _COST_PER_S / rate), np.arange(len(centre))
        decided[:, judged] = worlds[chosen]

        frames, cameras = np.nonzero(patterns.swapaxes(1, 2)[chosen] & (weights.T > 0))
        rows = cameras[:, None], frames[:, None]
        points[(*rows, part)] = points[(*rows, mirror[part])]
        mended[cameras, frames] |= is_limb.any() or not has_human_limbs(skeleton)
    return mended


def _parts(skeleton: Skeleton) -> list[np.ndarray]:
    """Group the keypoints that have a partner. Those of an unknown skeleton go in pairs."""
    mirror, names = skeleton.mirror, plain_names(skeleton)
    paired = np.flatnonzero(mirror != np.arange(len(mirror))).tolist()
    if not has_human_limbs(skeleton):
        return [np.array([index, mirror[index]]) for index in paired if index < mirror[index]]
    found = [[k for k in paired if any(word in names[k] for word in words)] for words in _PARTS]
    taken: set[int] = set()
    for part in found:  # "left_forearm" has "ear" in it, so the first part to claim a name wins.
        part[:] = sorted({*part} - taken)
        taken.update(part)
    return [np.array(part) for part in found if part]


def _likely_patterns(options: Options, sizes: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Find (S, C, N) swaps. Two cameras propose points, and the rest take the nearer side."""
    weights, frames = options[0][..., 2].sum(axis=2), np.arange(sizes.shape[1])
    patterns, costs = [], []
    for a, b in combinations(range(len(poses)), 2):
        for option in options:
            pair = np.stack([options[0][a], option[b]])
            world = triangulate(pair[..., :2], pair[..., 2], poses[[a, b]])
            kept, swapped = (_misfits(world, points, sizes, poses) for points in options)
            swaps = swapped < kept
            patterns.append((swaps ^ swaps[weights.argmax(axis=0), frames]) & (weights > 0))
            costs.append(np.minimum(kept, swapped).sum(axis=0))
    waiting, remaining, best = np.stack(patterns), np.stack(costs), [np.zeros_like(patterns[0])]
    for _ in range(min(_PATTERNS, 2 ** (len(poses) - 1) - 1)):
        remaining[(waiting == best[-1]).all(axis=1)] = np.inf
        best.append(waiting[remaining.argmin(axis=0), :, frames].T)
    return np.stack(best)


def _fit(
    options: Options, swaps: np.ndarray, sizes: np.ndarray, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate after (C, N) swaps. Return the (N, K, 3) points and their (N,) mean misfit."""
    points = np.where(swaps[..., None, None], options[1], options[0])
    world = triangulate(points[..., :2], points[..., 2], poses)
    for _ in range(2):
        errors = np.nan_to_num(relative_errors(world, points, sizes, poses), nan=1)
        world = triangulate(points[..., :2], points[..., 2] / (1 + (errors / 0.02) ** 2), poses)
    return world.astype(np.float32), _misfits(world, points, sizes, poses).sum(0) / points.shape[2]


def _misfits(
    world: np.ndarray, points: np.ndarray, sizes: np.ndarray, poses: np.ndarray
) -> np.ndarray:
    return (points[..., 2] * misfit(relative_errors(world, points, sizes, poses))).sum(axis=2)


def _limb_lengths(
    world: np.ndarray, keypoints: np.ndarray, decided: np.ndarray, skeleton: Skeleton
) -> np.ndarray:
    """The (N,) mean length of the limbs that join these keypoints to the decided ones."""
    links = [(a, b) for limb in skeleton.limbs for a, b in (limb, limb[::-1]) if a in keypoints]
    own, others = np.array(links, int).reshape(-1, 2).T
    offsets = world[:, np.searchsorted(keypoints, own)] - decided[:, others]
    return nan_mean(np.linalg.norm(offsets, axis=-1))


def _cheapest_path(worlds: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Choose one of S states in each of N frames, by the Viterbi algorithm.

    Args:
        worlds: (S, N, K, 3) the points in each state. A step between frames costs its mean length.
        costs: (S, N) of each state.
    """
    path, known = costs.argmin(axis=0), np.flatnonzero(~np.isnan(worlds).all(axis=(0, 2, 3)))
    if not len(known):
        return path
    before, steps = worlds[:, known[:-1]], []
    for after in worlds[:, known[1:]]:
        lengths = np.minimum(np.linalg.norm(after - before, axis=-1), _MAX_STEP)
        steps.append(np.nan_to_num(nan_mean(lengths), nan=_MAX_STEP))
    totals, sources = costs[:, known[0]], []
    for step, cost in zip(np.transpose(steps, (2, 0, 1)), costs.T[known[1:]], strict=True):
        sources.append((totals + step).argmin(axis=1))
        totals = (totals + step).min(axis=1) + cost
    states = [totals.argmin()]
    for source in reversed(sources):
        states.append(source[states[-1]])
    path[known] = states[::-1]
    return path
