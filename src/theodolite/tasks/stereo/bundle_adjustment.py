"""Fit two cameras to a board's corners by bundle adjustment, with each parameter's uncertainty.

The parameters form one vector: each camera's fx, fy, cx, cy and distortion, the pose of the left
camera in the right one's frame, and each board's pose in the left one's. A pose is a rotation
vector and a translation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Camera, Size
from theodolite.io.calibration.common import StereoCalibration, lens_of

Model = Literal["pinhole", "fisheye"]

_INTRINSICS = {
    "pinhole": ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3"),
    "fisheye": ("fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4"),
}
_MAX_STEPS = 50


@dataclass(frozen=True, kw_only=True, eq=False)
class Boards:
    """What both cameras saw of a board, and the lens model that should explain it."""

    points: np.ndarray
    """(N, 3) corners in the board's own frame, in metres."""
    corners: np.ndarray
    """(pairs, 2, N, 2) pixels of those corners in the left and the right view."""
    size: Size
    model: Model

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Split parameters into both intrinsics, the rig's pose and the boards' poses."""
        end = 2 * len(_INTRINSICS[self.model])
        return values[:end].reshape(2, -1), values[end : end + 6], values[end + 6 :].reshape(-1, 6)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """The reprojection errors in pixels, in the shape of `corners`."""
        intrinsics, rig, boards = self.split(values)
        in_left = self.points @ Rotation.from_rotvec(boards[:, :3]).as_matrix().swapaxes(1, 2)
        in_left += boards[:, None, 3:]
        in_right = in_left @ Rotation.from_rotvec(rig[:3]).as_matrix().T + rig[3:]
        pixels = map(self._project, (in_left, in_right), intrinsics)
        return np.stack([*pixels], axis=1) - self.corners

    def jacobian(self, values: np.ndarray) -> sparse.csr_array:
        """Differentiate the residuals. A board affects only its own, so all are moved at once."""

        def slope(indices: int | slice) -> np.ndarray:
            step = np.zeros_like(values)
            step[indices] = 1e-6
            change = self.residuals(values + step) - self.residuals(values - step)
            return change.reshape(len(self.corners), -1) / 2e-6

        shared = len(values) - 6 * len(self.corners)
        cameras = np.stack([slope(index).ravel() for index in range(shared)], axis=1)
        boards = np.stack([slope(slice(shared + axis, None, 6)) for axis in range(6)], axis=2)
        return sparse.csr_array(sparse.hstack([cameras, sparse.block_diag(list(boards))]))

    def _project(self, points: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
        """OpenCV's two lens models. Its own functions also compute derivatives, which is slow."""
        x, y, z = np.moveaxis(points, -1, 0)
        if self.model == "fisheye":
            radius = np.hypot(x, y) + 1e-12
            angle = np.arctan2(radius, z)
            scale = angle * np.polyval([*intrinsics[:3:-1], 1], angle**2) / radius
            x, y = x * scale, y * scale
        else:
            (k1, k2, p1, p2, k3), x, y = intrinsics[4:], x / z, y / z
            r2 = x * x + y * y
            scale = np.polyval([k3, k2, k1, 1], r2) + 2 * (p1 * y + p2 * x)
            x, y = x * scale + p2 * r2, y * scale + p1 * r2
        return np.stack([x, y], axis=-1) * intrinsics[:2] + intrinsics[2:4]


@dataclass(frozen=True, eq=False)
class Fit:
    """The parameters that explain some boards best."""

    boards: Boards
    values: np.ndarray

    @cached_property
    def errors(self) -> np.ndarray:
        """Each pair's RMS reprojection error, in pixels."""
        return np.sqrt(2 * np.mean(self.boards.residuals(self.values) ** 2, axis=(1, 2, 3)))

    @property
    def rms(self) -> float:
        """The RMS reprojection error of all the corners, in pixels."""
        return float(np.sqrt(np.mean(self.errors**2)))

    @property
    def cameras(self) -> StereoCalibration:
        """The two cameras, as a rig file stores them."""
        (intrinsics, rig, _), size = self.boards.split(self.values), self.boards.size
        left, right = (
            lens_of(Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=size), distortion, self.boards.model)
            for fx, fy, cx, cy, *distortion in intrinsics.tolist()
        )
        rotation = Rotation.from_rotvec(rig[:3]).as_matrix()
        return StereoCalibration(lenses=(left, right), rotation=rotation, translation=rig[3:])

    @cached_property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """The value and the standard deviation of each camera parameter, and of the baseline."""
        jacobian = self.boards.jacobian(self.values)
        information = (jacobian.T @ jacobian).toarray()
        variance = np.sum(self.boards.residuals(self.values) ** 2) / np.subtract(*jacobian.shape)
        covariance = variance * np.linalg.inv(_damped(information, 1e-14))

        names = [
            f"{s} {name}" for s in ("left", "right") for name in _INTRINSICS[self.boards.model]
        ]
        names += "rx", "ry", "rz", "tx", "ty", "tz"
        deviations = np.sqrt(np.abs(covariance.diagonal()))
        found = {name: (self.values[i], deviations[i]) for i, name in enumerate(names)}
        shift = slice(len(names) - 3, len(names))
        baseline = np.linalg.norm(self.values[shift])
        along = self.values[shift] / baseline
        found["baseline"] = baseline, np.sqrt(abs(along @ covariance[shift, shift] @ along))
        return {name: (float(value), float(sigma)) for name, (value, sigma) in found.items()}


def fit_cameras(boards: Boards) -> Fit:
    """Minimise the reprojection error over all the parameters, by Levenberg-Marquardt."""
    try:
        starts = [Fit(boards, _with_poses(boards, guess)) for guess in _first_guesses(boards)]
        best, damping = min(starts, key=lambda fit: np.nan_to_num(fit.rms, nan=np.inf)), 1e-4
        for _ in range(_MAX_STEPS):
            jacobian, before = boards.jacobian(best.values), best.rms
            information = (jacobian.T @ jacobian).toarray()
            gradient = jacobian.T @ boards.residuals(best.values).ravel()
            while damping < 1e6:
                step = np.linalg.solve(_damped(information, damping), gradient)
                if (trial := Fit(boards, best.values - step)).rms < before:
                    best, damping = trial, damping / 10
                    break
                damping *= 10
            if best.rms > before * (1 - 1e-6):
                break
    except (cv2.error, ValueError) as error:
        raise TheodoliteError(
            "these pairs do not determine the cameras; show the board at more angles."
        ) from error
    return best


def _damped(information: np.ndarray, damping: float) -> np.ndarray:
    return information + damping * np.diag(information.diagonal())


def _first_guesses(boards: Boards) -> list[np.ndarray]:
    """Intrinsics to start from. OpenCV's fisheye calibration often diverges, so it is not used."""
    height, width = boards.size
    if boards.model == "fisheye":
        focal_lengths = max(boards.size) * np.geomspace(0.2, 1.6, 10)
        return [np.tile([f, f, width / 2, height / 2, 0, 0, 0, 0], (2, 1)) for f in focal_lengths]
    points, guess = [boards.points.astype(np.float32)] * len(boards.corners), []
    for side in boards.corners.astype(np.float32).swapaxes(0, 1):
        _, k, distortion, *_ = cv2.calibrateCamera(
            points, [*side], (width, height), np.eye(3), np.zeros(5)
        )
        guess.append([k[0, 0], k[1, 1], k[0, 2], k[1, 2], *distortion.ravel()])
    return [np.array(guess)]


def _with_poses(boards: Boards, intrinsics: np.ndarray) -> np.ndarray:
    """Complete the parameters: locate each board in each view, and take the rig's median pose."""

    def locate(pixels: np.ndarray, camera: np.ndarray) -> np.ndarray:
        rays, distortion = (pixels - camera[2:4]) / camera[:2], camera[4:]
        if boards.model == "fisheye":  # Without distortion, a pixel's radius is its angle.
            angle = np.linalg.norm(rays, axis=1, keepdims=True) + 1e-12
            rays = rays * np.tan(np.minimum(angle, 1.5)) / angle
        return np.concatenate(cv2.solvePnP(boards.points, rays, np.eye(3), distortion)[1:]).ravel()

    left, right = np.array([[*map(locate, pair, intrinsics)] for pair in boards.corners]).swapaxes(
        0, 1
    )
    turns = Rotation.from_rotvec(right[:, :3]) * Rotation.from_rotvec(left[:, :3]).inv()
    rigs = np.hstack([turns.as_rotvec(), right[:, 3:] - turns.apply(left[:, 3:])])
    return np.concatenate([intrinsics.ravel(), np.median(rigs, axis=0), left.ravel()])
