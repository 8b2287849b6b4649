"""Correct small errors in the directions of the cameras, from the people whom they see."""

from dataclasses import replace

import numpy as np

from theodolite.geometry import se3
from theodolite.geometry.multiview import CalibratedCamera, project
from theodolite.geometry.rotations import rotation
from theodolite.tasks.pose.mocap.multiview.association import match_people
from theodolite.tasks.pose.mocap.multiview.observations import Observations, midpoints, sample_all
from theodolite.tasks.pose.mocap.multiview.synchronisation import sample_times
from theodolite.tasks.pose.mocap.multiview.triangulation import (
    relative_errors,
    triangulate_robustly,
)
from theodolite.tasks.pose.mocap.signals import nan_median

_ROUNDS = 5
_MIN_ERROR = 0.004
"""If the keypoints are this near to their 3D points, the calibration is left as it is."""
_MIN_GAIN = 0.1
"""The cameras are turned only if that removes this fraction of the reprojection error."""


def refine_orientations(cameras: list[Observations]) -> np.ndarray | None:
    """Pan and tilt the cameras until they agree, by alternating with triangulation.

    Returns:
        Their (C, 4, 4) `camera_from_world`, or None if the calibration is as good.
    """
    if len(cameras) < 3:
        return None
    times_s = sample_times(cameras)
    matches, poses = match_people(cameras, times_s), np.stack([c.pose for c in cameras])
    points, sizes = sample_all(cameras, matches.tracks, times_s[matches.frames])
    points, errors = midpoints(points, cameras[0].mirror), []
    for _ in range(_ROUNDS):
        world, _ = triangulate_robustly(points, sizes, poses)
        errors.append(nan_median(relative_errors(world, points, sizes, poses).ravel()))
        for pose, seen in zip(poses, points, strict=True):
            shifts = (seen[..., :2] - project(world, pose)).reshape(-1, 2)
            right, down = np.nan_to_num(nan_median(shifts, axis=0))
            pose[:] = se3.compose(rotation(yaw=right, pitch=-down), np.zeros(3)) @ pose
    return poses if errors[0] > _MIN_ERROR and errors[-1] < (1 - _MIN_GAIN) * errors[0] else None


def angle_between(first: CalibratedCamera, second: CalibratedCamera) -> float:
    """The degrees between two cameras' optical axes."""
    chord = np.linalg.norm(first.camera_from_world[2, :3] - second.camera_from_world[2, :3])
    return float(np.degrees(2 * np.arcsin(chord / 2)))


def with_poses(cameras: list[Observations], poses: np.ndarray) -> list[Observations]:
    """Give the cameras other (C, 4, 4) `camera_from_world`."""
    return [
        replace(camera, camera=replace(camera.camera, camera_from_world=pose))
        for camera, pose in zip(cameras, poses, strict=True)
    ]
