"""The joints of a person, in COCO's order and in OpenPose's. Left and right are the person's own.

People are arrays (..., joints, 3) of x, y and a third number that is 0 for a missing joint: a
confidence in a prediction, and COCO's flag (1 hidden, 2 visible) in a label.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

JOINTS = (
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
)
"""The names of COCO's 17 joints, in order."""
MIRROR = np.array([0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15])
"""For each joint, the index of the joint that it becomes in a horizontal flip."""
SIGMAS = np.array([0.026, *np.repeat([0.025, 0.035, 0.079, 0.072, 0.062, 0.107, 0.087, 0.089], 2)])
"""The standard deviation of COCO's labels of each joint, relative to the person's scale."""
FEET = tuple(
    f"{side}_{part}" for side in ("left", "right") for part in ("big_toe", "small_toe", "heel")
)
"""The names of the six points on the feet, in the order of COCO-WholeBody and of BODY_25."""

_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


@dataclass(frozen=True, kw_only=True)
class Skeleton:
    """The K keypoints that a network predicts or a data set labels."""

    names: tuple[str, ...]
    """Each keypoint's name, such as "left_heel"."""
    limbs: tuple[tuple[int, int], ...]
    """The pairs of keypoints, by index, that are joined in a drawing."""
    sigmas: tuple[float, ...]
    """Each keypoint's standard deviation in COCO's keypoint similarity (OKS)."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def mirror(self) -> np.ndarray:
        """(K,) the keypoint that each becomes in a horizontal flip, going by their names."""
        return np.array(_mirror_of(tuple(self.names)))

    def select(self, points: np.ndarray, names: Sequence[str], *, fill: float = 0) -> np.ndarray:
        """Pick from (..., K, C) points by name. A name that this skeleton lacks gives `fill`."""
        indices = np.array([self.names.index(n) if n in self.names else -1 for n in names], int)
        return np.where(indices[:, None] < 0, points.dtype.type(fill), points[..., indices, :])


COCO = Skeleton(
    names=JOINTS,
    limbs=(
        *((0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10)),
        *((5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16)),
    ),
    sigmas=tuple(SIGMAS.tolist()),
)
"""COCO's 17 joints."""
WITH_FEET = Skeleton(
    names=JOINTS + FEET,
    limbs=(*COCO.limbs, (15, 17), (17, 18), (15, 19), (16, 20), (20, 21), (16, 22)),
    sigmas=(*COCO.sigmas, *2 * (0.068, 0.066, 0.066)),
)
"""COCO's joints, and then the toes and heels: the first 23 points of COCO-WholeBody."""

NECK = 1
FROM_COCO = np.array([0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10])
"""The index of each COCO joint among OpenPose's 18 joints, which add the neck."""
LIMBS = np.array(
    [
        [1, 8, 9, 1, 11, 12, 1, 2, 3, 2, 1, 5, 6, 5, 1, 0, 0, 14, 15],
        [8, 9, 10, 11, 12, 13, 2, 3, 4, 16, 5, 6, 7, 17, 0, 14, 15, 16, 17],
    ]
).T.copy()
"""(19, 2) indices of OpenPose's joints. Each limb points from its first joint to its second."""
LOOP_LIMBS = (9, 13)
"""The shoulder-to-ear limbs. They close loops, so they never start a person and are not drawn."""
TORCH_LIMB_ORDER = (6, 10, 7, 8, 11, 12, 0, 1, 2, 3, 4, 5, 14, 15, 17, 16, 18, 9, 13)

# Approximate positions of COCO's joints on a standing person, in centimetres from the nose.
_REST_X = np.array([0, *np.outer([3, 7, 17, 22, 22, 11, 11, 11], [1, -1]).flat])
_REST_Y = np.array([0, *np.repeat([-3, -1, 20, 48, 72, 72, 115, 155], 2)])
_DISTANCES = np.hypot(_REST_X[:, None] - _REST_X, _REST_Y[:, None] - _REST_Y)


def stored_skeleton(settings: Mapping[str, Any]) -> Skeleton:
    """The skeleton that a model file records. A file that records none has COCO's."""
    if not (stored := settings.get("skeleton")):
        return COCO
    limbs = tuple((first, second) for first, second in stored["limbs"])
    return Skeleton(names=tuple(stored["names"]), limbs=limbs, sigmas=tuple(stored["sigmas"]))


def words_of(name: str) -> list[str]:
    """Split a keypoint's name, such as "left_eye" or "LEye", into words in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


@lru_cache(maxsize=16)
def _mirror_of(names: tuple[str, ...]) -> tuple[int, ...]:
    words = [words_of(name) for name in names]
    swapped = [[_SIDES.get(word, word) for word in name] for name in words]
    return tuple(words.index(w) if w in words else i for i, w in enumerate(swapped))


def transform_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a (2, 3) or (3, 3) affine matrix to (..., 2) points."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def to_openpose(joints: np.ndarray) -> np.ndarray:
    """Convert (..., 17, 3) to OpenPose's (..., 18, 3). The neck is the shoulders' midpoint."""
    result = np.zeros((*joints.shape[:-2], 18, 3), joints.dtype)
    result[..., FROM_COCO, :] = joints
    result[..., NECK, :] = _midpoint(result[..., 2, :], result[..., 5, :])
    return result


def to_body_25(joints: np.ndarray) -> np.ndarray:
    """Convert (..., 18, 3) to OpenPose's BODY_25, which adds the mid-hip. The feet are zeros."""
    hip = _midpoint(joints[..., 8:9, :], joints[..., 11:12, :])
    feet = np.zeros((*joints.shape[:-2], 6, 3), joints.dtype)
    return np.concatenate([joints[..., :8, :], hip, joints[..., 8:, :], feet], axis=-2)


def guess_missing(joints: np.ndarray) -> np.ndarray:
    """Move each missing joint of (N, 17, 3) people to a nearby joint. Its confidence stays 0.

    COCO's metric ignores confidences, so any guess scores better than the corner of the image.
    """
    distances = np.where(joints[:, None, :, 2] > 0, _DISTANCES, np.inf)
    nearest = np.take_along_axis(joints[..., :2], distances.argmin(axis=2)[..., None], axis=1)
    return np.concatenate([nearest, joints[..., 2:]], axis=2)


def bounding_box(joints: np.ndarray) -> np.ndarray:
    """Compute the (..., 4) box x0, y0, x1, y1 around the present joints, or zeros if none is."""
    present, points = joints[..., 2:] > 0, joints[..., :2]
    low = np.min(points, axis=-2, where=present, initial=np.inf)
    high = np.max(points, axis=-2, where=present, initial=-np.inf)
    return np.where(present.any(axis=-2), np.concatenate([low, high], axis=-1), 0)


def oks(
    found: np.ndarray,
    truth: np.ndarray,
    area: np.ndarray | float,
    *,
    weighted: bool = False,
    skeleton: Skeleton = COCO,
) -> np.ndarray:
    """Compute COCO's object keypoint similarity (OKS), from 0 to 1, over the joints in `truth`.

    Args:
        found: (..., K, 3) predicted joints. Their confidences are ignored.
        truth: (..., K, 3) reference joints, which broadcast with `found`.
        area: (...) area of the reference person, in square pixels.
        weighted: weigh each joint by the third number of `truth`, to compare two predictions.
        skeleton: the K keypoints.

    Returns:
        (...); 0 where `truth` has no joint.
    """
    squared = np.square(found[..., :2] - truth[..., :2]).sum(axis=-1)
    variance = 2 * np.maximum(area, 1e-9)[..., None] * (2 * np.array(skeleton.sigmas)) ** 2
    weights = truth[..., 2] if weighted else truth[..., 2] > 0
    return (np.exp(-squared / variance) * weights).sum(-1) / np.maximum(weights.sum(-1), 1e-9)


def _midpoint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    middle = (first + second) / 2
    middle[..., 2] = np.minimum(first[..., 2], second[..., 2])
    return np.where(middle[..., 2:] > 0, middle, 0)
