"""ROS `camera_info`: the calibrator's files, and messages of ROS 1 and 2, printed or in memory."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.geometry.camera import Camera, Size
from theodolite.geometry.rig import Lens, Rig
from theodolite.io.calibration.common import camera_of, common_size, lens_of
from theodolite.io.calibration.entries import Entries


@dataclass(frozen=True, eq=False)
class _Info:
    """One camera, at its full resolution."""

    entries: Entries
    lens: Lens
    projection: np.ndarray
    """P, the (3, 4) matrix of the rectified camera. The right camera's holds the baseline."""


def parse_rig(cameras: Sequence[Entries], size: Size | None) -> Rig:
    """Make a rig from the `camera_info` of two cameras, in either order."""
    if len(cameras) != 2:
        raise TheodoliteError("a camera_info describes one camera; give the left and the right.")
    left, right = sorted(map(_parse_camera, cameras), key=lambda info: -info.projection[0, 3])
    if left.projection[0, 3] == right.projection[0, 3]:
        raise TheodoliteError(
            "their projection matrices hold no baseline; calibrate the two as a stereo pair."
        )
    full = common_size(left.lens, right.lens)
    if left.lens.fisheye and left.projection[2, :2].any():
        rectified = [left.lens.camera] * 2
        baseline = right.entries.number("baseline", default=0) or _fisheye_baseline(left, right)
    else:
        rectified = [camera_of(info.projection, full) for info in (left, right)]
        baseline = float(left.projection[0, 3] / rectified[0].fx)
        baseline -= float(right.projection[0, 3] / rectified[1].fx)

    lenses = left.lens, right.lens
    if size != full:  # Pictures of the full size were neither cropped nor binned.
        rectified = [_as_read_out(rectified[0], left), _as_read_out(rectified[1], right)]
        lenses = (
            replace(left.lens, camera=_as_read_out(left.lens.camera, left)),
            replace(right.lens, camera=_as_read_out(right.lens.camera, right)),
        )
    camera = rectified[0]
    return Rig(
        focal_length=camera.fx,
        baseline=baseline,
        principal_point=(camera.cx, camera.cy),
        size=common_size(*lenses),
        disparity_offset=rectified[1].cx - camera.cx,
        pixel_aspect=camera.fy / camera.fx,
        lenses=lenses,
    )


def parse_lens(entries: Entries, *, rectified: bool) -> Lens:
    """One camera by itself, for its raw pictures or for those that ROS has rectified."""
    info = _parse_camera(entries)
    lens = replace(info.lens, rectified_from_camera=np.eye(3))
    if rectified and info.projection[0, 0] > 0:
        assert lens.camera.size is not None
        lens = lens_of(camera_of(info.projection, lens.camera.size), np.zeros(5), "")
    return replace(lens, camera=_as_read_out(lens.camera, info))


def _parse_camera(entries: Entries) -> _Info:
    size = (
        int(entries.number("image_height", "height")),
        int(entries.number("image_width", "width")),
    )
    matrix = entries.numbers("camera_matrix", "K", count=9).reshape(3, 3)
    if not matrix.any():
        raise TheodoliteError("its camera matrix is all zeros: the camera is not calibrated.")
    distortion = entries.numbers("distortion_coefficients", "D")
    lens = lens_of(camera_of(matrix, size), distortion, entries.text("distortion_model"))
    rotation = entries.numbers("rectification_matrix", "R", count=9).reshape(3, 3)
    projection = entries.numbers("projection_matrix", "P", count=12).reshape(3, 4)
    if rotation.any():  # Some drivers leave it at zero.
        lens = replace(lens, rectified_from_camera=rotation)
    return _Info(entries, lens, projection)


def _as_read_out(camera: Camera, info: _Info) -> Camera:
    """Crop a camera to the message's `roi`, and then apply its binning."""
    assert camera.size is not None
    roi = info.entries.section("roi") if "roi" in info.entries else Entries({})
    x, y, width, height = (
        int(roi.number(name, default=0)) for name in ("x_offset", "y_offset", "width", "height")
    )
    across, down = (max(int(info.entries.number(f"binning_{a}", default=1)), 1) for a in "xy")
    size = (height or camera.size[0]) // down, (width or camera.size[1]) // across
    whole_bins = size[0] * down, size[1] * across
    return replace(camera, cx=camera.cx - x, cy=camera.cy - y, size=whole_bins).resized(size)


def _fisheye_baseline(left: _Info, right: _Info) -> float:
    """Recover the baseline from a fisheye pair that ROS's calibrator wrote.

    It replaces P's first three columns with K R. The fourth still holds the baseline times the
    focal length that `cv2.fisheye.stereoRectify` chose, so that is computed again.
    """
    focal_length = min(
        cv2.fisheye.estimateNewCameraMatrixForUndistortRectify(
            lens.camera.matrix,
            lens.distortion[:4],
            common_size(left.lens, right.lens)[::-1],
            lens.rectified_from_camera,
        )[1, 1]
        for lens in (left.lens, right.lens)
    )
    remedy = "add the line 'baseline: METRES' to the right camera's file"
    if not focal_length > 1:
        raise TheodoliteError(f"ROS's calibrator stores no baseline for fisheye lenses; {remedy}.")
    baseline = float(-right.projection[0, 3] / focal_length)
    warnings.warn(
        f"ROS's calibrator stores no baseline for fisheye lenses. It is {baseline:.4g} m if the "
        f"calibrator's scale slider was left at 0. Check that with a ruler, and {remedy}.",
        TheodoliteWarning,
        stacklevel=2,
    )
    return baseline
