"""One labelled person, real or rendered, from which training samples are made."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from theodolite.tasks.pose.data.annotations import Picture
from theodolite.tasks.pose.skeleton import COCO, FEET, JOINTS, Skeleton

MAX_CACHED = 400
"""Each loader keeps a data set's pictures decoded if it has at most this many."""


@dataclass(frozen=True, kw_only=True)
class LabelledPerson:
    """An image with the labels of one person, in that image's pixels."""

    image: np.ndarray
    """(H, W, 3) uint8 RGB, or for a cut-out (H, W, 4) RGBA with premultiplied alpha."""
    joints: np.ndarray
    """(K, 3) x, y, and 1 if that position is known or else 0."""
    present: np.ndarray
    """(K,) 1 if the joint can be located, 0 if not, NaN if the data set does not label it."""
    outline: np.ndarray
    """(M, 2) points that cover the person. They give the box after any rotation or truncation."""
    area: float
    skeleton: Skeleton = COCO

    def as_skeleton(self, skeleton: Skeleton) -> "LabelledPerson":
        """The same person with another skeleton's keypoints. Those it lacks are unlabelled."""
        joints = self.skeleton.select(self.joints, skeleton.names)
        present = self.skeleton.select(self.present[:, None], skeleton.names, fill=np.nan)[:, 0]
        return replace(self, joints=joints, present=present, skeleton=skeleton)

    def cut_out(self) -> np.ndarray:
        """Return the person as premultiplied RGBA. A photo is masked roughly, around the limbs."""
        if self.image.shape[2] == 4:
            return self.image
        radius = max(2, round(0.11 * self.area**0.5))
        left, top = np.maximum(self.outline.min(0) - radius, 0).astype(int)
        right, bottom = (self.outline.max(0) + radius + 1).astype(int)
        image = self.image[top:bottom, left:right]
        alpha = np.zeros(image.shape[:2], np.uint8)
        joints = self.joints - [left, top, 0]
        cv2.polylines(
            alpha, list(_bones(joints, self.skeleton).astype(np.int32)), False, (255,), 2 * radius
        )
        torso = self.skeleton.select(joints, JOINTS)[[0, 3, 4, 5, 6, 11, 12]]
        if len(corners := torso[torso[:, 2] > 0, :2].astype(np.int32)):
            cv2.fillConvexPoly(alpha, cv2.convexHull(corners), (255,))
        soft = cv2.blur(alpha, (3, 3))
        return np.dstack([cv2.multiply(image, cv2.merge([soft] * 3), scale=1 / 255), soft])


@dataclass(frozen=True)
class RealPerson:
    """One of the people in a labelled picture, which is read on demand."""

    picture: Picture
    index: int
    cached: bool = False
    """Whether to keep the picture decoded, because it is used often."""

    def load(self) -> LabelledPerson:
        skeleton, joints = self.picture.skeleton, self.picture.keypoints[self.index].copy()
        joints[:, 2] = joints[:, 2] > 0
        present, index = joints[:, 2].copy(), {name: i for i, name in enumerate(skeleton.names)}
        for name, labelled in zip(JOINTS, self.picture.labelled, strict=True):
            if name in index and not labelled:
                present[index[name]] = np.nan
        # Data sets label the feet of only some people. The others' are somewhere near the ankle.
        for name in FEET:
            ankle = f"{name.partition('_')[0]}_ankle"
            if name in index and ankle in index and not present[index[name]]:
                joints[index[name], :2] = joints[index[ankle], :2]
                present[index[name]] = present[index[ankle]]
        return LabelledPerson(
            image=_load_cached(self.picture) if self.cached else self.picture.load(),
            joints=joints,
            present=present,
            outline=guess_outline(joints, self.picture.boxes[self.index], skeleton),
            area=float(self.picture.areas[self.index]),
            skeleton=skeleton,
        )


def guess_outline(joints: np.ndarray, box: np.ndarray, skeleton: Skeleton = COCO) -> np.ndarray:
    """Estimate (M, 2) points around the limbs, which stay inside `box` and touch all its sides."""
    bones, along = _bones(joints, skeleton), np.array([0.25, 0.5, 0.75])[:, None, None]
    between = (along * bones[:, 0] + (1 - along) * bones[:, 1]).reshape(-1, 2)
    points = np.vstack([joints[joints[:, 2] > 0, :2], between])
    margins = 0.05 * (box[2:] - box[:2]).max() * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    points = (points[:, None] + margins).reshape(-1, 2).clip(box[:2], box[2:])
    touching = points[np.concatenate([points.argmin(0), points.argmax(0)])]
    touching[range(4), [0, 1, 0, 1]] = box
    return np.vstack([points, touching])


def _bones(joints: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """Return the (B, 2, 2) end points of the limbs that have both joints."""
    ends = joints[np.array(skeleton.limbs, int).reshape(-1, 2)]
    return ends[(ends[..., 2] > 0).all(1), :, :2]


@lru_cache(maxsize=MAX_CACHED)
def _load_cached(picture: Picture) -> np.ndarray:
    return picture.load()
