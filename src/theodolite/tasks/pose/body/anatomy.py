"""A skeleton's bones and their lengths, and what they say about a person's size, lean and box."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from theodolite.tasks.pose.skeleton import JOINTS, Skeleton

HEIGHT_M = 1.7
"""The height of the person whose measures are given below."""

_BONES_M = {
    ("shoulder", "hip"): 0.50,
    ("shoulder", "elbow"): 0.29,
    ("elbow", "wrist"): 0.25,
    ("hip", "knee"): 0.41,
    ("knee", "ankle"): 0.40,
    ("ankle", "heel"): 0.09,
    ("ankle", "big_toe"): 0.18,
    ("big_toe", "small_toe"): 0.07,
    ("shoulder", "ear"): 0.23,
    ("ear", "eye"): 0.10,
    ("eye", "nose"): 0.05,
}
"""Each bone of one side, from the part that is nearer to the shoulders to the other."""
_REACH_M = {"nose": 0.04, "eye": 0.10, "ear": 0.11, "shoulder": 0.07, "elbow": 0.06}
_REACH_M |= {"wrist": 0.09, "hip": 0.11, "knee": 0.08, "ankle": 0.10}
"""How far the outline of a body is from each joint. From any other keypoint, it is 3 cm."""
_STIFFNESS = {"left_hip": 4.0, "left_knee": 2.0, "left_elbow": 2.0, "left_ear": 1.0}
"""A trunk never twists by half a turn, and thighs and upper arms seldom cross."""
_ABOVE_M = 0.15, 0.7, 0.41, 0.4
"""How far a body continues above its shoulders, hips, knees or ankles, if nothing shows there."""
_BELOW_M = 0.27
"""The same below. It is less, since legs are often behind something for good."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Anatomy:
    """A skeleton's keypoints as a forest of G pairs, each of a keypoint and its mirror image.

    A keypoint on the midline is paired with itself. A pair comes after its parent.
    """

    pairs: np.ndarray
    """(G, 2) indices of keypoints."""
    parents: np.ndarray
    """(G,) the pair that each pair's two bones lead to, side for side. A root has -1."""
    lengths: np.ndarray
    """(G,) those bones' length as a fraction of the body's height, or NaN if it is unknown."""
    stiffness: np.ndarray
    """(G,) the cost of a pair whose left and right are the other way round from its parent's."""
    legs: list[int]
    """A human's pairs from the knees down. The ankles are the second."""
    human: bool
    """Whether the skeleton has COCO's joints."""


@cache
def anatomy_of(skeleton: Skeleton) -> Anatomy:
    """Arrange a skeleton by its limbs and its names. Only a human's bones have known lengths."""
    names, mirror, human = skeleton.names, skeleton.mirror, set(JOINTS) <= set(skeleton.names)
    known = {}
    for (near, far), metres in _BONES_M.items() if human else ():
        ends = f"left_{near}", far if far == "nose" else f"left_{far}"
        if set(ends) <= set(names):
            known[names.index(ends[0]), names.index(ends[1])] = metres / HEIGHT_M

    parents: dict[int, int] = {}  # By the first keypoint of each pair.
    for root in [*(near for near, _ in known), *range(len(names))]:
        waiting = [(root, -1)]
        while waiting:
            point, parent = waiting.pop(0)
            if point not in parents and mirror[point] not in parents:
                parents[point] = parent
                bones = [*known, *skeleton.limbs, *(limb[::-1] for limb in skeleton.limbs)]
                waiting += [(far, point) for near, far in bones if near == point]
    order = [*parents]
    legs = [names.index("left_knee")] if human else []
    for point, parent in parents.items():
        legs += [point] if parent in legs else []
    return Anatomy(
        pairs=np.column_stack([order, mirror[order]]),
        stiffness=np.array([human * _STIFFNESS.get(names[point], 0.0) for point in order]),
        legs=[order.index(point) for point in legs],
        parents=np.array([order.index(p) if p >= 0 else -1 for p in parents.values()]),
        lengths=np.array([known.get((parents[point], point), np.nan) for point in order]),
        human=human,
    )


def body_size(keypoints: np.ndarray, skeleton: Skeleton, box: np.ndarray) -> float:
    """Estimate how many pixels tall a person would be if they stood upright and were whole.

    Most bones look shorter than they are, so the estimate follows the longer ones.

    Args:
        keypoints: (K, 3) x, y and confidence.
        box: (4,) the person's box. Its longer side is the answer if no bone of known length shows.
    """
    anatomy, side = anatomy_of(skeleton), max(float(np.max(box[2:] - box[:2])), 1)
    known = np.isfinite(anatomy.lengths)
    ends, starts = (keypoints[anatomy.pairs[i]] for i in (known, anatomy.parents[known]))
    lengths = anatomy.lengths[known, None]
    sizes = (np.linalg.norm(ends[..., :2] - starts[..., :2], axis=2) / lengths).ravel()
    weights = (ends[..., 2] * starts[..., 2] * lengths).ravel()
    if not weights.any():
        return side
    order = np.argsort(sizes)
    size = sizes[order][np.searchsorted(np.cumsum(weights[order]), 0.65 * weights.sum())]
    return float(np.clip(size, 0.7 * side, 8 * side))


def lean(keypoints: np.ndarray, skeleton: Skeleton) -> float:
    """The angle of a person from upright, in radians clockwise. It is 0 if it cannot be told."""
    if not anatomy_of(skeleton).human:
        return 0.0
    joints = skeleton.select(keypoints, JOINTS)
    upper, lower = joints[:7], joints[11:15]  # The head and shoulders; the hips and knees.
    if not (upper[:, 2].any() and lower[:, 2].any()):
        return 0.0
    top, bottom = (np.average(part[:, :2], 0, part[:, 2]) for part in (upper, lower))
    return float(np.arctan2(top[0] - bottom[0], bottom[1] - top[1]))


def outline(keypoints: np.ndarray, skeleton: Skeleton, size: float) -> np.ndarray:
    """Make (M, 2) points whose bounds, at any angle, are about the box that a detector would give.

    Where the visible body ends, it is taken to continue, so that a box can grow back over it.

    Args:
        keypoints: (K, 3) x, y and confidence. At least one is visible.
        size: as from `body_size`.
    """
    points, seen = keypoints[:, :2].astype(float), keypoints[:, 2] > 0
    reach = np.full(len(points), 0.08 * size)
    if anatomy_of(skeleton).human:
        parts = [name.removeprefix("left_").removeprefix("right_") for name in skeleton.names]
        reach = np.array([_REACH_M.get(part, 0.03) for part in parts]) * size / HEIGHT_M
        levels = [np.isin(parts, part) for part in ("eye", "shoulder", "hip", "knee", "ankle")]
        middles = {n: points[own & seen].mean(0) for n, own in enumerate(levels) if seen[own].any()}
        down = np.array([0, 1])
        if len(middles) > 1:
            down = middles[max(middles)] - middles[min(middles)]
        down = down / max(np.linalg.norm(down), 1e-9) * size / HEIGHT_M
        for n, level in enumerate(levels):
            if n not in middles and n + 1 in middles and n < min(middles):
                points[level] = middles[n + 1] - _ABOVE_M[n] * down
            elif n not in middles and n - 1 in middles and n > 1:
                points[level] = middles[n - 1] + _BELOW_M * down
            else:
                continue
            seen |= level
    angles = np.arange(8) * np.pi / 4
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return (points[seen, None] + reach[seen, None, None] * circle).reshape(-1, 2)
