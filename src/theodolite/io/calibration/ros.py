"""ROS `camera_info`: the files of ROS's calibrator, or a message as `topic echo` prints it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import yaml

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.rig import Lens, Rig
from theodolite.io.calibration.common import camera_of, is_fisheye

_PARSE_ERRORS = yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError, StopIteration


def parse_rig(texts: Sequence[str]) -> Rig:
    """Parse the files of two cameras, in either order. The right one's holds the baseline."""
    if len(texts) != 2:
        raise TheodoliteError(
            "a camera_info file describes one camera; give the left and the right."
        )
    (left, projection), (right, other) = sorted(
        map(_parse_camera, texts), key=lambda c: -c[1][0, 3]
    )
    if projection[0, 3] == other[0, 3]:
        raise TheodoliteError(
            "their projection matrices hold no baseline; calibrate the two as a stereo pair."
        )
    if left.camera.size != right.camera.size:
        raise TheodoliteError("they are for pictures of two different sizes.")
    assert left.camera.size is not None
    camera = camera_of(projection, left.camera.size)
    return Rig(
        focal_length=camera.fx,
        baseline=float(projection[0, 3] - other[0, 3]) / camera.fx,
        principal_point=(camera.cx, camera.cy),
        size=camera.size,
        disparity_offset=float(other[0, 2]) - camera.cx,
        pixel_aspect=camera.fy / camera.fx,
        lenses=(left, right),
    )


def _parse_camera(text: str) -> tuple[Lens, np.ndarray]:
    """Parse one camera, and its (3, 4) projection matrix after rectification."""

    def entry(long: str, short: str) -> Any:
        if long not in info and short not in info:
            raise TheodoliteError(f"it has no {long}; the file may be truncated.")
        value = info.get(long, info.get(short))
        return np.array(value["data"] if isinstance(value, dict) else value, float)

    try:
        info = {key.lower(): value for key, value in next(yaml.safe_load_all(text)).items()}
        size = int(entry("image_height", "height")), int(entry("image_width", "width"))
        distortion = entry("distortion_coefficients", "d").ravel()
        distortion = distortion if distortion.size else np.zeros(5)
        lens = Lens(
            camera=camera_of(entry("camera_matrix", "k").reshape(3, 3), size),
            distortion=distortion,
            rectified_from_camera=entry("rectification_matrix", "r").reshape(3, 3),
            fisheye=is_fisheye(info.get("distortion_model") or "", distortion),
        )
        return lens, entry("projection_matrix", "p").reshape(3, 4)
    except _PARSE_ERRORS as error:
        cause = " ".join(str(error).split()) or "a file is empty"
        raise TheodoliteError(f"it is not a complete camera_info ({cause}).") from error
