"""One labelled person, from a photo or rendered: what a training sample is made from."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import cv2
import numpy as np

from theodolite.tasks.pose.data.picture import Picture
from theodolite.tasks.pose.skeleton import LIMBS, to_openpose

MOST_DECODED = 400
"""The pictures of a data set no larger than this stay decoded in each loader."""


@dataclass(frozen=True, kw_only=True)
class Subject:
    """All coordinates are pixels of `image`."""

    image: np.ndarray
    """(H, W, 3) uint8 RGB; or, for a cut-out, (H, W, 4) with its colours multiplied by alpha."""
    joints: np.ndarray
    """(17, 3) x, y, and 1 if that place is known or else 0."""
    present: np.ndarray
    """(17,) 1 for a joint that one can point at, 0 for one that one cannot; NaN if not stated."""
    outline: np.ndarray
    """(M, 2) points all over the person, whose extent is the box however they are turned or cut."""
    area: float

    def cut_out(self) -> np.ndarray:
        """As a cut-out's `image`. From a photo it is cut roughly, around the bones."""
        if self.image.shape[2] == 4:
            return self.image
        reach = max(2, round(0.11 * self.area**0.5))
        left, top = np.maximum(self.outline.min(0) - reach, 0).astype(int)
        right, bottom = (self.outline.max(0) + reach + 1).astype(int)
        image = self.image[top:bottom, left:right]
        alpha = np.zeros(image.shape[:2], np.uint8)
        joints = self.joints - [left, top, 0]
        cv2.polylines(alpha, list(_bones(joints).astype(np.int32)), False, (255,), 2 * reach)
        trunk = joints[[0, 3, 4, 5, 6, 11, 12]]
        if len(corners := trunk[trunk[:, 2] > 0, :2].astype(np.int32)):
            cv2.fillConvexPoly(alpha, cv2.convexHull(corners), (255,))
        soft = cv2.blur(alpha, (3, 3))
        return np.dstack([cv2.multiply(image, cv2.merge([soft] * 3), scale=1 / 255), soft])


class Source(Protocol):
    """A subject that is read when it is needed."""

    def __hash__(self) -> int: ...
    def load(self) -> Subject: ...


@dataclass(frozen=True)
class Photographed:
    """One of the people in a labelled picture."""

    picture: Picture
    index: int
    recurs: bool = False
    """Whether the picture is wanted so often that it is worth keeping decoded."""

    def load(self) -> Subject:
        joints = self.picture.joints[self.index].copy()
        joints[:, 2] = joints[:, 2] > 0
        return Subject(
            image=_decoded(self.picture) if self.recurs else self.picture.load(),
            joints=joints,
            present=np.where(self.picture.labelled, joints[:, 2], np.nan),
            outline=guess_outline(joints, self.picture.boxes[self.index]),
            area=float(self.picture.areas[self.index]),
        )


def guess_outline(joints: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(M, 2) points around the bones, which reach every side of the box and stay inside it."""
    bones, along = _bones(joints), np.array([0.25, 0.5, 0.75])[:, None, None]
    between = (along * bones[:, 0] + (1 - along) * bones[:, 1]).reshape(-1, 2)
    points = np.vstack([joints[joints[:, 2] > 0, :2], between])
    flesh = 0.05 * (box[2:] - box[:2]).max() * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    points = (points[:, None] + flesh).reshape(-1, 2).clip(box[:2], box[2:])
    touching = points[np.concatenate([points.argmin(0), points.argmax(0)])]
    touching[range(4), [0, 1, 0, 1]] = box
    return np.vstack([points, touching])


def _bones(joints: np.ndarray) -> np.ndarray:
    """(B, 2, 2) the ends of each limb that has both."""
    ends = to_openpose(joints)[LIMBS]
    return ends[(ends[..., 2] > 0).all(1), :, :2]


@lru_cache(maxsize=MOST_DECODED)
def _decoded(picture: Picture) -> np.ndarray:
    return picture.load()
