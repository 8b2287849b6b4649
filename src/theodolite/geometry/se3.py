"""Rigid transforms as (..., 4, 4) matrices, and small motions as (..., 6) vectors.

A motion vector is a translation followed by a rotation vector. The two are kept separate, which
agrees with the exponential map of SE(3) to first order. That is all that Gauss-Newton needs.
"""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation


def compose(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """The transforms that apply (..., 3, 3) rotations and then (..., 3) translations."""
    transform = np.zeros((*rotation.shape[:-2], 4, 4))
    transform[..., :3, :3], transform[..., :3, 3], transform[..., 3, 3] = rotation, translation, 1
    return transform


def from_vector(motion: np.ndarray) -> np.ndarray:
    """The transform of a (6,) motion vector, or the transforms of (N, 6) of them."""
    if motion.ndim == 1:  # OpenCV has a tenth of SciPy's overhead, and trackers call this often.
        return compose(cv2.Rodrigues(motion[3:])[0], motion[:3])
    return compose(Rotation.from_rotvec(motion[:, 3:]).as_matrix(), motion[:, :3])


def to_vector(transform: np.ndarray) -> np.ndarray:
    """The inverse of `from_vector`."""
    rotation = Rotation.from_matrix(transform[..., :3, :3]).as_rotvec()
    return np.concatenate([transform[..., :3, 3], rotation], axis=-1)


def invert(transform: np.ndarray) -> np.ndarray:
    """The inverse transforms."""
    rotation = np.swapaxes(transform[..., :3, :3], -1, -2)
    return compose(rotation, -(rotation @ transform[..., :3, 3:])[..., 0])


def adjoint(transform: np.ndarray) -> np.ndarray:
    """The (..., 6, 6) matrices that take small motions from the source frame to the target's."""
    rotation, translation = transform[..., :3, :3], transform[..., :3, 3:]
    matrix = np.zeros((*rotation.shape[:-2], 6, 6))
    matrix[..., :3, :3] = matrix[..., 3:, 3:] = rotation
    matrix[..., :3, 3:] = np.cross(translation, rotation, axis=-2)
    return matrix


def apply(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move (N, 3) points by one transform."""
    return points @ transform[:3, :3].T + transform[:3, 3]


def magnitude(transform: np.ndarray, length: float) -> np.ndarray:
    """The size of each motion in radians, with a translation of `length` counted as one radian.

    With the scene's depth as `length`, this is about how far the view moves, in focal lengths.
    """
    cosine = (np.trace(transform[..., :3, :3], axis1=-2, axis2=-1) - 1) / 2
    distance = np.linalg.norm(transform[..., :3, 3], axis=-1)
    return np.hypot(distance / length, np.arccos(np.clip(cosine, -1, 1)))


def orthonormalise(transform: np.ndarray) -> np.ndarray:
    """Remove the rounding errors that a long chain of products leaves in a rotation."""
    return from_vector(to_vector(transform))


def fit(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The transform that best moves (N, 3) `source` points onto `target` (Kabsch's method)."""
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    u, _, vt = np.linalg.svd((target - target_mean).T @ (source - source_mean))
    rotation = (u * [1, 1, np.linalg.det(u @ vt)]) @ vt
    return compose(rotation, target_mean - rotation @ source_mean)
