"""Mend left and right where a camera has them the wrong way round.

A network often swaps both legs, or the whole body. So each part of the body is handled by itself.
First the cameras are made to agree with each other. Then, which side is the left is decided for the
whole track, by the cameras' votes, by smooth motion, and by the part that it hangs from.
"""

from itertools import combinations

import numpy as np

from theodolite.geometry.multiview import triangulate
from theodolite.tasks.pose.mocap.markers import LIMB_JOINTS, is_human, plain_names
from theodolite.tasks.pose.mocap.multiview.triangulation import misfit, relative_errors
from theodolite.tasks.pose.mocap.signals import nan_mean
from theodolite.tasks.pose.skeleton import Skeleton

_PARTS = (
    ("shoulder",),
    ("hip",),
    ("knee", "ankle", "toe", "heel", "foot"),
    ("elbow", "wrist", "hand", "thumb", "finger", "pinky", "index"),
    ("eye", "ear"),
)
"""Words in the names of the keypoints that are swapped together. The trunk is decided first."""
_SWAP_COST = 0.15
"""By how much of an outlier's cost a swap must improve each keypoint."""
_VOTE_PER_S = 0.6
"""A camera's vote for one second weighs as much as a jump of this length."""
_USUAL_REACH = 0.6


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
        own = points[:, :, judged]
        swaps, world = _agree(own, sizes, poses, partners, centre, size)

        votes = (own[..., 2].mean(axis=2) * np.where(swaps, 1, -1)).sum(axis=0)
        options = world, world[:, partners]
        keep, turn = (_limb_lengths(o, judged, decided, skeleton) / size for o in options)
        preference = (votes + 10 * np.nan_to_num(keep - turn)) * _VOTE_PER_S / rate
        turned = _smoothest(world / size, partners, preference)
        decided[:, judged] = np.where(turned[:, None, None], options[1], options[0])

        cameras, frames = np.nonzero((swaps ^ turned) & own[..., 2].any(axis=2))
        rows = cameras[:, None], frames[:, None]
        points[(*rows, part)] = points[(*rows, mirror[part])]
        mended[cameras, frames] |= is_limb.any() or not is_human(skeleton)
    return mended


def _parts(skeleton: Skeleton) -> list[np.ndarray]:
    """Group the keypoints that have a partner. Those of an unknown skeleton go in pairs."""
    mirror, names = skeleton.mirror, plain_names(skeleton)
    paired = np.flatnonzero(mirror != np.arange(len(mirror)))
    if not is_human(skeleton):
        return [np.array([index, mirror[index]]) for index in paired if index < mirror[index]]
    found = [[k for k in paired if any(word in names[k] for word in words)] for words in _PARTS]
    taken: set[int] = set()
    for part in found:  # "left_forearm" has "ear" in it, so the first part to claim a name wins.
        part[:] = sorted({*part} - taken)
        taken.update(part)
    return [np.array(part) for part in found if part]


def _agree(
    points: np.ndarray,
    sizes: np.ndarray,
    poses: np.ndarray,
    partners: np.ndarray,
    centre: np.ndarray,
    size: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the (C, N) swaps after which the cameras agree best, and the (N, K, 3) points."""
    options = points, points[:, :, partners]
    weight, lowest = points[..., 2].sum(axis=2), np.full(points.shape[1], np.inf)
    best = np.zeros(weight.shape, bool)
    for a, b in combinations(range(len(poses)), 2):
        for option in options:
            pair = np.stack([points[a], option[b]])
            world = triangulate(pair[..., :2], pair[..., 2], poses[[a, b]])
            kept, swapped = (
                (o[..., 2] * misfit(relative_errors(world, o, sizes, poses))).sum(axis=2)
                for o in options
            )
            swaps = swapped < kept
            minority = np.minimum((weight * swaps).sum(axis=0), (weight * ~swaps).sum(axis=0))
            # A swap along the epipolar lines leaves no error, but puts the limbs far from the body.
            reach = nan_mean(np.linalg.norm(world - centre[:, None], axis=-1)) / size
            stray = np.nan_to_num(reach - _USUAL_REACH).clip(0, 1) * weight.sum(axis=0)
            cost = np.minimum(kept, swapped).sum(axis=0) + _SWAP_COST * minority + stray
            # A small gain is noise, so such a camera stays with the majority.
            majority = (weight * swaps).sum(axis=0) > weight.sum(axis=0) / 2
            swaps = np.where(np.abs(swapped - kept) > _SWAP_COST * weight, swaps, majority)
            best[:, cost < lowest] = swaps[:, cost < lowest]
            lowest = np.minimum(lowest, cost)
    agreed = np.where(best[..., None, None], options[1], options[0])
    return best, triangulate(agreed[..., :2], agreed[..., 2], poses)


def _limb_lengths(
    world: np.ndarray, keypoints: np.ndarray, decided: np.ndarray, skeleton: Skeleton
) -> np.ndarray:
    """The (N,) mean length of the limbs that join these keypoints to the decided ones."""
    links = [(a, b) for limb in skeleton.limbs for a, b in (limb, limb[::-1]) if a in keypoints]
    own, others = np.array(links, int).reshape(-1, 2).T
    offsets = world[:, np.searchsorted(keypoints, own)] - decided[:, others]
    return nan_mean(np.linalg.norm(offsets, axis=-1))


def _smoothest(world: np.ndarray, partners: np.ndarray, preference: np.ndarray) -> np.ndarray:
    """Choose the (N,) frames to turn round, by the Viterbi algorithm.

    Args:
        preference: (N,) what is gained by turning each frame round. Each step costs its length.
    """
    turned, known = preference > 0, np.flatnonzero(~np.isnan(world[..., 0]).all(axis=1))
    if not len(known):
        return turned
    steps = (
        world[known[1:]] - before for before in (world[known[:-1]], world[known[:-1]][:, partners])
    )
    stay, switch = (nan_mean(np.minimum(np.linalg.norm(step, axis=-1), 0.3)) for step in steps)
    # With two states, it is enough to carry by how much the turned one leads.
    extra, leads = np.nan_to_num(switch - stay).tolist(), [float(preference[known[0]])]
    for cost, gain in zip(extra, preference[known[1:]].tolist(), strict=True):
        leads.append(max(leads[-1], -cost) - max(0, leads[-1] - cost) + gain)
    states = [leads[-1] > 0]
    for cost, lead in zip(extra[::-1], leads[-2::-1], strict=True):
        states.append(lead > (-cost if states[-1] else cost))
    turned[known] = states[::-1]
    return turned
