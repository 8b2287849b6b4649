"""Show a person to any estimator turned upright or mirrored, and map the answer back."""

from dataclasses import dataclass, replace

import numpy as np

from theodolite.tasks.pose.body.anatomy import lean, outline
from theodolite.tasks.pose.interfaces import Estimator, PeopleWithPeaks
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import JOINTS, Skeleton, transform_points
from theodolite.tasks.pose.top_down.crops import warp

MIN_TURN = np.radians(35)
"""A person who leans less than this is shown as they are."""
MAX_SIDE = 320
"""A turned person is shrunk to this many pixels, which is more than estimators use."""


@dataclass(frozen=True, eq=False)
class View:
    """A box around a person, which may be tilted."""

    corners: np.ndarray
    """(M, 2) points in the image, which the box just encloses."""
    angle: float = 0.0
    """The box's tilt, in radians clockwise."""
    mirrored: bool = False

    @staticmethod
    def of_box(box: np.ndarray, angle: float = 0.0) -> "View":
        """Enclose an upright box x0, y0, x1, y1."""
        return View(box[[[0, 1], [2, 1], [2, 3], [0, 3]]], angle)

    @staticmethod
    def of_person(keypoints: np.ndarray, skeleton: Skeleton, size: float) -> "View":
        """Enclose (K, 3) keypoints of a person `size` pixels tall, and tilt with the person."""
        angle = lean(keypoints, skeleton)
        return View(outline(keypoints, skeleton, size), angle if abs(angle) > MIN_TURN else 0.0)

    @property
    def box(self) -> np.ndarray:
        """The (4,) upright box around the same points."""
        return _bounds(self.corners)

    def squared(self, factor: float) -> "View":
        """An upright square with the same centre, whose side is `factor` times the longer one."""
        centre, half = (
            (self.box[:2] + self.box[2:]) / 2,
            factor * np.ptp(self.corners, axis=0).max() / 2,
        )
        return View.of_box(np.concatenate([centre - half, centre + half]))

    def within(self, image: np.ndarray) -> "View":
        """Cut off what is outside the image."""
        return replace(self, corners=self.corners.clip(0, image.shape[1::-1]))


def estimate_view(estimator: Estimator, image: np.ndarray, view: View) -> People:
    """Estimate the one person in a view. The result is in the image's pixels, with `view.box`."""
    boxes = view.box[None].astype(np.float32)
    if not (view.angle or view.mirrored):
        return estimator(image, boxes)
    cos, sin, sign = np.cos(view.angle), np.sin(view.angle), -1 if view.mirrored else 1
    matrix = np.array([[sign * cos, sign * sin, 0], [-sin, cos, 0], [0, 0, 1]])
    side = np.ptp(transform_points(view.corners, matrix), axis=0).max()
    scale = min(1, MAX_SIDE / max(side, 1))
    matrix[:2] *= scale
    # Estimators widen a box to their crop's shape, and add a margin.
    half, box = round(0.85 * scale * side) + 2, _bounds(transform_points(view.corners, matrix))
    matrix[:2, 2] = np.round(half - (box[:2] + box[2:]) / 2)
    patch = warp(image, matrix, (2 * half, 2 * half))
    found = estimator(patch, np.array([box + np.tile(matrix[:2, 2], 2)], np.float32))

    def mapped(points: np.ndarray) -> np.ndarray:
        points = points[:, found.skeleton.mirror] if view.mirrored else points.copy()
        points[..., :2] = transform_points(points[..., :2], np.linalg.inv(matrix))
        return points

    keypoints = mapped(found.keypoints)
    if isinstance(found, PeopleWithPeaks):
        found = replace(found, peaks=mapped(found.peaks))
    joints = found.skeleton.select(keypoints, JOINTS)
    return replace(found, keypoints=keypoints, joints=joints, boxes=boxes)


def _bounds(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points.min(0), points.max(0)])
