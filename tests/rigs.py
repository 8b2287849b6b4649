"""An unrectified stereo camera whose every number is known, and what it sees of a plane."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import yaml

from tests.scenes import texture

SIZE = 240, 320


def rotation(x, y, z):
    return cv2.Rodrigues(np.array([x, y, z], float))[0]


@dataclass
class Cameras:
    """In OpenCV's terms: X_right = R X_left + T."""

    M1: np.ndarray = field(
        default_factory=lambda: np.array([[300.0, 0, 162], [0, 302, 118], [0, 0, 1]])
    )
    M2: np.ndarray = field(
        default_factory=lambda: np.array([[306.0, 0, 157], [0, 305, 123], [0, 0, 1]])
    )
    D1: np.ndarray = field(default_factory=lambda: np.array([[-0.2, 0.05, 0, 0.001, 0]]))
    D2: np.ndarray = field(default_factory=lambda: np.array([[-0.17, 0.04, 0.001, 0, 0]]))
    R: np.ndarray = field(default_factory=lambda: rotation(0.02, 0.015, -0.02))
    T: np.ndarray = field(default_factory=lambda: np.array([[-0.1], [0.002], [0.001]]))
    fisheye: bool = False

    def photograph(self, picture, metres_a_pixel, turn=(0, 0, 0), centre=(0, 0, 1.5)):
        """Both views of a flat `picture`, centred at `centre` in the left camera's frame."""
        height, width = SIZE
        pixels = (np.mgrid[: 2 * width, : 2 * height].T.reshape(-1, 1, 2) - 0.5) / 2
        undistort = (cv2.fisheye if self.fisheye else cv2).undistortPoints
        views = []
        for matrix, bend, turned, moved in (
            (self.M1, self.D1, np.eye(3), np.zeros(3)),
            (self.M2, self.D2, self.R, self.T.ravel()),
        ):
            rays = cv2.convertPointsToHomogeneous(undistort(pixels, matrix, bend)).reshape(-1, 3)
            axes = turned @ rotation(*turn)[:, :2] * metres_a_pixel
            found = rays @ np.linalg.inv(np.column_stack([axes, turned @ centre + moved])).T
            found = found[:, :2] / found[:, 2:] + (np.array(picture.shape[1::-1]) - 1) / 2
            places = found.reshape(2 * height, 2 * width, 2).astype(np.float32)
            fine = cv2.remap(picture, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            views.append(cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA))
        return views

    def wall(self, distance=1.5, seed=0):
        return self.photograph(texture(400, 500, seed), distance / 250, centre=(0, 0, distance))

    def boards(self, count, board=(9, 6), square=0.04, tilt=0.5, distance=0.75, spread=1):
        squares = np.indices((board[1] + 1, board[0] + 1)).sum(axis=0) % 2
        picture = np.kron(np.pad(squares, 1, constant_values=1), np.ones((32, 32))) * 220 + 20
        picture = np.dstack([picture.astype(np.uint8)] * 3)
        rng = np.random.default_rng(0)
        return [
            self.photograph(
                picture,
                square / 32,
                rng.uniform(-1, 1, 3) * [tilt, tilt, 0.2],
                rng.uniform([-0.07, -0.07, 0], [0.07, 0.07, 0.15]) * [spread, spread, 1]
                + [0.05, 0, distance],
            )
            for _ in range(count)
        ]

    def save_opencv(self, path, names=("M1", "D1", "M2", "D2", "R", "T"), **more):
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        for name, value in {**{name: getattr(self, name) for name in names}, **more}.items():
            storage.write(name, value)
        storage.release()
        return path

    def save_ros(self, folder):
        """As the `camera_calibration` package writes them."""
        height, width = SIZE
        lenses = self.M1, self.D1, self.M2, self.D2
        rectified = cv2.stereoRectify(*lenses, (width, height), self.R, self.T, alpha=0)
        for number, side in enumerate(("left", "right")):
            matrices = {
                "camera_matrix": lenses[2 * number],
                "distortion_coefficients": lenses[2 * number + 1],
                "rectification_matrix": rectified[number],
                "projection_matrix": rectified[2 + number],
            }
            info = {"image_width": width, "image_height": height, "distortion_model": "plumb_bob"}
            for name, m in matrices.items():
                info[name] = {"rows": len(m), "cols": m.shape[1], "data": m.ravel().tolist()}
            (folder / f"{side}.yaml").write_text(yaml.safe_dump(info, default_flow_style=None))
        return folder / "left.yaml", folder / "right.yaml"


def distance_to_plane(points):
    """From the camera to the plane that most of the points lie on, whichever way it is turned."""
    near = points[np.abs(points[:, 2] / np.median(points[:, 2]) - 1) < 0.1].astype(float)
    return 1 / np.linalg.norm(np.linalg.lstsq(near, np.ones(len(near)))[0])
