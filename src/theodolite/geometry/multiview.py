"""Cameras at known places, and the triangulation of points that several of them see.

Image points are normalised: (x / z, y / z) in the camera's frame, with no lens distortion.
"""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from theodolite.geometry.camera import Camera, Size

_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-8)


@dataclass(frozen=True, kw_only=True, eq=False)
class CalibratedCamera:
    """One of several cameras that were calibrated together."""

    name: str
    intrinsics: Camera
    distortion: np.ndarray
    """The distortion coefficients, in OpenCV's order."""
    fisheye: bool = False
    """Whether `distortion` holds the four coefficients of the equidistant fisheye model."""
    camera_from_world: np.ndarray
    """(4, 4) rigid transform."""

    @property
    def position(self) -> np.ndarray:
        """(3,) the camera's centre in the world."""
        return -self.camera_from_world[:3, 3] @ self.camera_from_world[:3, :3]

    @property
    def _lens(self) -> tuple[np.ndarray, np.ndarray]:
        return self.intrinsics.matrix.astype(float), self.distortion.astype(float)

    def resized(self, size: Size) -> "CalibratedCamera":
        """The same camera, for images that were resized to (height, width)."""
        return replace(self, intrinsics=self.intrinsics.resized(size))

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """Convert (..., 2) pixels to normalised image points."""
        if not pixels.size:
            return pixels.copy()
        given: Any = pixels.reshape(-1, 1, 2).astype(float), *self._lens
        # OpenCV stops after five iterations, which is too few for a wide lens. Version 4 takes
        # other criteria only in `undistortPointsIter`, which version 5 does not have.
        pinhole = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        undistort: Any = cv2.fisheye.undistortPoints if self.fisheye else pinhole
        points = undistort(*given, R=np.eye(3), P=np.eye(3), criteria=_CONVERGED)
        return points.reshape(pixels.shape).astype(pixels.dtype)

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Project (..., 3) world points to (..., 2) pixels, through the lens."""
        seen = points @ self.camera_from_world[:3, :3].T + self.camera_from_world[:3, 3]
        model: Any = cv2.fisheye if self.fisheye else cv2
        still = np.zeros(3)
        pixels, _ = model.projectPoints(seen.reshape(-1, 1, 3), still, still, *self._lens)
        return pixels.reshape(*points.shape[:-1], 2)


def project(points: np.ndarray, camera_from_world: np.ndarray) -> np.ndarray:
    """Project (..., 3) points into one camera. Those that lie behind it give NaN."""
    seen = points @ camera_from_world[:3, :3].T + camera_from_world[:3, 3]
    return seen[..., :2] / np.where(seen[..., 2:] > 0, seen[..., 2:], np.nan)


def epipolar_lines(points: np.ndarray, second_from_first: np.ndarray) -> np.ndarray:
    """Find where a first camera's (..., 2) points may appear in a second camera.

    Returns:
        (..., 3) lines (a, b, c), for which a x + b y + c is the signed distance of a point (x, y).
    """
    rotation, translation = second_from_first[:3, :3], second_from_first[:3, 3]
    lines = np.cross(translation, points @ rotation[:, :2].T + rotation[:, 2])
    return lines / np.maximum(np.hypot(lines[..., :1], lines[..., 1:2]), 1e-12)


def triangulate(points: np.ndarray, weights: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Find the points that are nearest to the cameras' rays, by weighted least squares.

    Args:
        points: (C, ..., 2) image points in each of C cameras.
        weights: (C, ...) of each ray's squared distance. Where it is 0, the point may be NaN.
        poses: (C, 4, 4) each camera's `camera_from_world`.

    Returns:
        (..., 3); NaN where fewer than two rays have weight, or where they are parallel.
    """
    matrix, target = np.zeros((3, 3, *weights.shape[1:])), np.zeros((3, *weights.shape[1:]))
    for seen, weight, pose in zip(points, weights, poses, strict=True):
        rotation, centre = pose[:3, :3], -pose[:3, 3] @ pose[:3, :3]
        ray = np.moveaxis(np.nan_to_num(seen) @ rotation[:2] + rotation[2], -1, 0)
        scaled = ray * (weight / np.square(ray).sum(axis=0))
        across = np.multiply.outer(np.eye(3), weight) - scaled[:, None] * ray
        matrix += across
        target += np.tensordot(centre, across, 1)
    # Cramer's rule is several times as fast as LAPACK on so many small systems.
    adjugate = np.cross(matrix[[1, 2, 0]], matrix[[2, 0, 1]], axis=1)
    determinant = (matrix[0] * adjugate[0]).sum(axis=0)
    solvable = ((weights > 0).sum(axis=0) > 1) & (determinant > 1e-10 * weights.sum(axis=0) ** 3)
    solution = (adjugate * target).sum(axis=1) / np.where(solvable, determinant, np.nan)
    return np.moveaxis(solution, 0, -1)


def reprojection_errors(world: np.ndarray, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """The (C, ...) distances between (..., 3) projected world points and (C, ..., 2) points."""
    offsets = np.stack([project(world, pose) for pose in poses]) - points
    return np.hypot(offsets[..., 0], offsets[..., 1])
