"""The joints of a person, in COCO's order and in OpenPose's. Left and right are the person's own.

People are arrays (..., joints, 3) of x, y and a third number that is 0 for a missing joint: a
confidence in a prediction, and COCO's flag (1 hidden, 2 visible) in a label.
"""

import numpy as np

JOINTS = (
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
)
"""COCO's 17."""
MIRROR = np.array([0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15])
"""Which joint each one becomes in a mirror."""
SIGMAS = np.array([0.026, *np.repeat([0.025, 0.035, 0.079, 0.072, 0.062, 0.107, 0.087, 0.089], 2)])
"""How far COCO's labels of each joint scatter, as a share of the root of the person's area."""

NECK = 1
FROM_COCO = np.array([0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10])
"""Where each of COCO's joints stands among OpenPose's 18, which add the neck."""
LIMBS = np.array(
    [
        [1, 8, 9, 1, 11, 12, 1, 2, 3, 2, 1, 5, 6, 5, 1, 0, 0, 14, 15],
        [8, 9, 10, 11, 12, 13, 2, 3, 4, 16, 5, 6, 7, 17, 0, 14, 15, 16, 17],
    ]
).T.copy()
"""(19, 2) of OpenPose's joints. Limb l points from the first to the second."""
LOOP_LIMBS = (9, 13)
"""From shoulder to ear. They close loops, so they never start a person and are never drawn."""
TORCH_LIMB_ORDER = (6, 10, 7, 8, 11, 12, 0, 1, 2, 3, 4, 5, 14, 15, 17, 16, 18, 9, 13)

# Roughly where COCO's joints are on someone who stands, in centimetres from the nose.
_ASIDE = np.array([0, *np.outer([3, 7, 17, 22, 22, 11, 11, 11], [1, -1]).flat])
_BELOW = np.array([0, *np.repeat([-3, -1, 20, 48, 72, 72, 115, 155], 2)])
_DISTANCES = np.hypot(_ASIDE[:, None] - _ASIDE, _BELOW[:, None] - _BELOW)


def mirrored(joints: np.ndarray, width: int) -> np.ndarray:
    """People (..., 17, 3) as they are in the mirror image of a picture of this width."""
    joints = joints[..., MIRROR, :]
    joints[..., 0] = width - 1 - joints[..., 0]
    return joints


def to_openpose(joints: np.ndarray) -> np.ndarray:
    """(..., 17, 3) as (..., 18, 3). The neck is midway between the shoulders, if both are there."""
    result = np.zeros((*joints.shape[:-2], 18, 3), joints.dtype)
    result[..., FROM_COCO, :] = joints
    result[..., NECK, :] = _midpoint(result[..., 2, :], result[..., 5, :])
    return result


def to_body_25(joints: np.ndarray) -> np.ndarray:
    """(..., 18, 3) in the order of CMU's 25 joints, which add the mid-hip. The feet are missing."""
    hip = _midpoint(joints[..., 8:9, :], joints[..., 11:12, :])
    feet = np.zeros((*joints.shape[:-2], 6, 3), joints.dtype)
    return np.concatenate([joints[..., :8, :], hip, joints[..., 8:, :], feet], axis=-2)


def with_guesses(joints: np.ndarray) -> np.ndarray:
    """People (N, 17, 3) with each missing joint laid on a near one, and still of confidence 0.

    COCO scores a joint wherever it lies, so any guess is better than the corner of the picture.
    """
    distances = np.where(joints[:, None, :, 2] > 0, _DISTANCES, np.inf)
    nearest = np.take_along_axis(joints[..., :2], distances.argmin(axis=2)[..., None], axis=1)
    return np.concatenate([nearest, joints[..., 2:]], axis=2)


def extent(joints: np.ndarray) -> np.ndarray:
    """The box (..., 4), x0 y0 x1 y1, around the joints that are there. Zeros if none is."""
    there, points = joints[..., 2:] > 0, joints[..., :2]
    low = np.min(points, axis=-2, where=there, initial=np.inf)
    high = np.max(points, axis=-2, where=there, initial=-np.inf)
    return np.where(there.any(axis=-2), np.concatenate([low, high], axis=-1), 0)


def oks(
    found: np.ndarray, truth: np.ndarray, area: np.ndarray | float, *, weighted: bool = False
) -> np.ndarray:
    """COCO's object keypoint similarity, from 0 to 1, over the joints that `truth` has.

    Args:
        found, truth: (..., 17, 3), which broadcast. The third number of `found` is not read.
        area: (...) of the true person, in square pixels.
        weighted: weigh each joint by the third number of `truth`, to compare two predictions.

    Returns:
        (...); 0 where `truth` has no joint.
    """
    squared = np.square(found[..., :2] - truth[..., :2]).sum(axis=-1)
    spread = 2 * np.maximum(area, 1e-9)[..., None] * (2 * SIGMAS) ** 2
    weights = truth[..., 2] if weighted else truth[..., 2] > 0
    return (np.exp(-squared / spread) * weights).sum(-1) / np.maximum(weights.sum(-1), 1e-9)


def _midpoint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    middle = (first + second) / 2
    middle[..., 2] = np.minimum(first[..., 2], second[..., 2])
    return np.where(middle[..., 2:] > 0, middle, 0)
