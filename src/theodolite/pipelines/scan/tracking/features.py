"""SIFT features with depth: relative poses across large steps, and place recognition."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from theodolite.geometry import se3
from theodolite.pipelines.scan.tracking.pyramid import DEPTH, MAX_PIXELS, Pyramid

MAX_FEATURES = 700
MAX_DISTANCE_RATIO = 0.85
"""Lowe's test: of the nearest descriptor's distance to the second nearest's."""
MAX_REPROJECTION_PIXELS = 2.5
MIN_INLIERS = 10
_HASH_BITS = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class Features:
    """The keypoints of a frame that have a depth."""

    points: np.ndarray
    """(N, 3) in the camera's frame."""
    descriptors: np.ndarray
    """(N, 128) uint8."""
    focal_length: float
    """Of the picture in which they were found."""

    @classmethod
    def detect(cls, frame: Pyramid) -> "Features":
        """Find the features of a frame. One without colour has none."""
        index = next(i for i, grey in enumerate(frame.pictures) if grey.size <= MAX_PIXELS)
        fx, fy, cx, cy = frame.levels[index].camera
        grey, depth = frame.pictures[index], frame.levels[index].maps[..., DEPTH]
        sift = cv2.SIFT.create(contrastThreshold=0.015)
        mask = (depth > 0).astype(np.uint8)
        keypoints, descriptors = (
            sift.detectAndCompute(grey, mask) if frame.has_colour else ((), None)
        )
        if descriptors is None or not keypoints:
            empty = np.zeros((0, 128), np.uint8)
            return cls(points=np.zeros((0, 3)), descriptors=empty, focal_length=fx)
        u, v = np.array([keypoint.pt for keypoint in keypoints]).T
        z = depth[(v + 0.5).astype(int), (u + 0.5).astype(int)]
        points = np.column_stack([(u - cx) / fx * z, (v - cy) / fy * z, z])
        # SIFT's own limit would count the keypoints outside the mask too.
        order = np.argsort([-keypoint.response for keypoint in keypoints])
        kept = order[z[order] > 0][:MAX_FEATURES]
        return cls(
            points=points[kept], descriptors=descriptors[kept].astype(np.uint8), focal_length=fx
        )

    def root_sift(self) -> np.ndarray:
        """The descriptors as unit vectors, whose dot product is the Hellinger kernel."""
        values = self.descriptors.astype(np.float32)
        return np.sqrt(values / (values.sum(axis=1, keepdims=True) + 1e-6))

    def signature(self) -> np.ndarray:
        """One unit vector for the whole frame, to find other views of the same place.

        This is VLAD, with random hyperplanes in place of a trained vocabulary.
        """
        sums = np.zeros((2**_HASH_BITS, 128), np.float32)
        if len(self.points):
            descriptors = self.root_sift()
            descriptors -= descriptors.mean(axis=0)
            words = (descriptors @ _hyperplanes() > 0) @ (1 << np.arange(_HASH_BITS))
            np.add.at(sums, words, descriptors)
        sums = np.sign(sums) * np.sqrt(np.abs(sums))
        return sums.ravel() / (np.linalg.norm(sums) + 1e-9)


def estimate_pose(source: Features, target: Features) -> tuple[np.ndarray, int] | None:
    """`target_from_source` by PnP with RANSAC, and its number of inliers. None if too few."""
    if min(len(source.points), len(target.points)) < MIN_INLIERS:
        return None
    similarity = source.root_sift() @ target.root_sift().T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(axis=1)
    best = similarity[rows, nearest]
    mutual = best >= similarity.max(axis=0)[nearest]
    similarity[rows, nearest] = 0
    matched = mutual & (1 - best < MAX_DISTANCE_RATIO**2 * (1 - similarity.max(axis=1)))
    if matched.sum() < MIN_INLIERS:
        return None
    points, seen = source.points[matched], target.points[nearest[matched]]
    found, rotation, translation, inliers = cv2.solvePnPRansac(
        points,
        target.focal_length * seen[:, :2] / seen[:, 2:],
        np.diag([target.focal_length, target.focal_length, 1]),
        None,
        iterationsCount=500,
        reprojectionError=MAX_REPROJECTION_PIXELS,
        confidence=0.999,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(inliers) < MIN_INLIERS or not np.isfinite([rotation, translation]).all():
        return None
    points, seen = points[inliers.ravel()], seen[inliers.ravel()]
    rotation, translation = cv2.solvePnPRefineLM(
        points, seen[:, :2] / seen[:, 2:], np.eye(3), None, rotation, translation
    )
    # On a plane, PnP has a second, mirrored solution. The target's own depths tell them apart.
    poses = se3.from_vector(np.append(translation, rotation)), se3.fit(points, seen)
    errors = [np.median(np.linalg.norm(se3.apply(pose, points) - seen, axis=1)) for pose in poses]
    return poses[int(errors[0] > 2 * errors[1])], len(inliers)


@cache
def _hyperplanes() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((128, _HASH_BITS), np.float32)
