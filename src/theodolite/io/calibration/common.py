"""What the readers of several calibration formats share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.limits import MAX_PIXELS
from theodolite.geometry.camera import Camera, Size, describe_size
from theodolite.geometry.rig import Lens, Rig

_FISHEYE_MODELS = "fisheye", "equidistant", "equi", "kannala_brandt", "kannalabrandt4", "kb4"
_PINHOLE_MODELS = "", "none", "plumb_bob", "rational_polynomial", "radtan", "radial-tangential"


@dataclass(frozen=True, kw_only=True, eq=False)
class StereoCalibration:
    """Two unrectified cameras, as `cv2.stereoCalibrate` describes them: X_right = R X_left + T."""

    lenses: tuple[Lens, Lens]
    """The left and right cameras. `rectified` computes their rectifying rotations."""
    rotation: np.ndarray
    translation: np.ndarray
    """(3,) metres."""

    def rectified(self) -> Rig:
        """Compute the rectified rig with the widest view that has no black border."""
        (x, y, _), (left, right) = self.translation, self.lenses
        if not self.translation.any():
            raise TheodoliteError("its two cameras are in one place, so it has no baseline.")
        if x >= 0 or abs(y) > abs(x):
            place = "above or below" if abs(y) > abs(x) else "to the left of"
            raise TheodoliteError(
                f"its second camera is {place} its first (T = {self.translation.round(4)}). "
                "Calibrate again with the left view first: they may be swapped."
            )
        if not np.allclose(self.rotation @ self.rotation.T, np.eye(3), atol=0.05):
            raise TheodoliteError("the matrix between its two cameras is not a rotation.")
        height, width = size = common_size(left, right)
        # OpenCV's fisheye rectification picks a useless focal length for wide lenses. So take the
        # rotations as if there were no distortion, and keep the left camera's focal length.
        fisheye = left.fisheye or right.fisheye
        d1, d2 = (np.zeros(4) if fisheye else lens.distortion for lens in self.lenses)
        m1, m2, shift = left.camera.matrix, right.camera.matrix, self.translation[:, None]
        r1, r2, p1, *_ = cv2.stereoRectify(
            m1, d1, m2, d2, (width, height), self.rotation, shift, alpha=0
        )
        focal, cx, cy = p1[0, 0], p1[0, 2], p1[1, 2]
        if fisheye:
            focal, cx, cy = m1[0, 0], (width - 1) / 2, (height - 1) / 2
        return Rig(
            focal_length=float(focal),
            baseline=float(np.linalg.norm(self.translation)),
            principal_point=(float(cx), float(cy)),
            size=size,
            lenses=(
                replace(left, rectified_from_camera=r1),
                replace(right, rectified_from_camera=r2),
            ),
        )


def camera_of(matrix: np.ndarray, size: Size) -> Camera:
    """Make a `Camera` from a (3, 3) camera matrix or a (3, 4) projection matrix."""
    fx, fy, cx, cy = map(float, (matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2]))
    return Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=size)


def lens_of(camera: Camera, distortion: Sequence[float] | np.ndarray, model: str = "") -> Lens:
    """Make a lens that is not rotated. Raise if the distortion `model` is unknown."""
    fisheye = model in _FISHEYE_MODELS
    if not fisheye and model not in (*_PINHOLE_MODELS, "pinhole"):
        raise TheodoliteError(
            f"its distortion model '{model}' is not supported; use plumb_bob (radtan), "
            "rational_polynomial or fisheye (equidistant)."
        )
    distortion = np.array(distortion if len(distortion) else [0] * 4, float)
    if fisheye and not distortion[4:].any():  # Some drivers pad the four coefficients with zeros.
        distortion = distortion[:4]
    if distortion.size not in ((4,) if fisheye else (4, 5, 8, 12, 14)):
        raise TheodoliteError(
            f"{distortion.size} coefficients do not fit the model '{model or 'plumb_bob'}'."
        )
    return Lens(
        camera=camera, distortion=distortion, rectified_from_camera=np.eye(3), fisheye=fisheye
    )


def common_size(left: Lens, right: Lens) -> Size:
    """The (height, width) that both cameras were calibrated for."""
    size, other = left.camera.size, right.camera.size
    assert size is not None
    assert other is not None
    if size != other:
        raise TheodoliteError(
            f"its cameras are for pictures of two sizes, {describe_size(size)} and "
            f"{describe_size(other)}."
        )
    if size[0] * size[1] > MAX_PIXELS:
        raise TheodoliteError(f"it is for pictures of {describe_size(size)}, which are too large.")
    return size


def require_central(
    point: tuple[float, float], size: Size | None, *, within: float, add: str
) -> None:
    """Check a calibration that states no image size: its principal point must be near the centre.

    Args:
        within: the largest allowed offset, as a fraction of the image's width or height.
        add: the entries that state the size in this format, for the error message.
    """
    if size is not None and np.abs(np.divide(point, size[::-1]) - 0.5).max() > within:
        raise TheodoliteError(
            f"it seems made at another resolution: its principal point ({point[0]:.0f}, "
            f"{point[1]:.0f}) is far from the centre of these {describe_size(size)} images. "
            f"Add the size that it was made for: {add}."
        )


def inverse(pose: np.ndarray) -> np.ndarray:
    """Invert a (4, 4) rigid transform."""
    rotation = pose[:3, :3].T
    return np.block([[rotation, -rotation @ pose[:3, 3:]], [np.eye(4)[3]]])
