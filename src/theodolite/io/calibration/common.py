"""What the readers of several calibration formats share."""

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Camera, Size, describe_size

_FISHEYE_MODELS = "fisheye", "equidistant", "kannala_brandt", "kannalabrandt4", "kb4"
_PINHOLE_MODELS = "", "plumb_bob", "rational_polynomial", "radtan", "pinhole"


def camera_of(matrix: np.ndarray, size: Size) -> Camera:
    """Make a `Camera` from a (3, 3) camera matrix or a (3, 4) projection matrix."""
    fx, fy, cx, cy = map(float, (matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2]))
    return Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=size)


def is_fisheye(model: str, distortion: np.ndarray) -> bool:
    """Whether a distortion model is the equidistant (fisheye) one. Raise if it is unknown."""
    fisheye = model.lower() in _FISHEYE_MODELS
    if not fisheye and model.lower() not in _PINHOLE_MODELS:
        raise TheodoliteError(
            f"its distortion model '{model}' is not supported; use plumb_bob, "
            "rational_polynomial or fisheye (equidistant)."
        )
    if distortion.size not in ((4,) if fisheye else (4, 5, 8, 12, 14)):
        raise TheodoliteError(
            f"{distortion.size} coefficients do not fit the model '{model or 'plumb_bob'}'."
        )
    return fisheye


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
