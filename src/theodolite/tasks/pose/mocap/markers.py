"""Keypoints by their anatomical names, whichever skeleton they come from."""

import numpy as np

from theodolite.tasks.pose.skeleton import Skeleton, words_of

SIDES = "left", "right"
LIMB_JOINTS = tuple(
    f"{side}_{part}"
    for part in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in SIDES
)
_WORDS = {"l": "left", "r": "right"}
_FINGERS = {"Thumb2": "Thumb", "Forefinger1": "Index", "PinkyFinger1": "Pinky"}
"""The three points of COCO-WholeBody's hands that Pose2Sim uses, and its names for them."""


def plain_names(skeleton: Skeleton) -> list[str]:
    """Spell each keypoint's name as COCO does: "LBigToe" becomes "left_big_toe"."""
    return ["_".join(_WORDS.get(word, word) for word in words_of(name)) for name in skeleton.names]


def has_human_limbs(skeleton: Skeleton) -> bool:
    """Whether a skeleton has a person's arms and legs."""
    return {*LIMB_JOINTS} <= {*plain_names(skeleton)}


class Landmarks:
    """Gives the (T, D) track of a keypoint by its plain name: NaN if the skeleton lacks it."""

    def __init__(self, points: np.ndarray, skeleton: Skeleton) -> None:
        self._tracks = dict(zip(plain_names(skeleton), points.swapaxes(0, 1), strict=True))
        self._missing = np.full((len(points), points.shape[2]), np.nan)

    def __contains__(self, name: str) -> bool:
        return name in self._tracks

    def __getitem__(self, name: str) -> np.ndarray:
        return self._tracks.get(name, self._missing).astype(float)

    def middle(self, part: str) -> np.ndarray:
        """The point between the left and the right `part`, such as "hip"."""
        return (self[f"left_{part}"] + self[f"right_{part}"]) / 2

    def across(self, part: str) -> np.ndarray:
        """The vector from the right `part` to the left one."""
        return self[f"left_{part}"] - self[f"right_{part}"]


def as_markers(points: np.ndarray, skeleton: Skeleton) -> tuple[list[str], np.ndarray]:
    """Name (T, K, 3) keypoints as Pose2Sim does, and add its `Hip` and `Neck` if they lack."""
    names: list[str] = []
    for number, name in enumerate(plain_names(skeleton)):
        first, *rest = name.split("_")
        side, words = (first[0].upper(), rest) if first in SIDES and rest else ("", [first, *rest])
        part = "".join(word.capitalize() for word in words)
        marker = side + _FINGERS.get(part, part)
        names.append(marker if marker and marker not in names else f"{marker}_{number}")
    body = Landmarks(points, skeleton)
    parts = {"Hip": "hip", "Neck": "shoulder"} if has_human_limbs(skeleton) else {}
    added = {name: body.middle(part)[:, None] for name, part in parts.items() if name not in names}
    return [*names, *added], np.concatenate([points, *added.values()], axis=1)
