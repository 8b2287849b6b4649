"""From a depth camera's or a stereo camera's output to checked, registered RGB-D frames."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.geometry.camera import Camera, Size, describe_size
from theodolite.geometry.rig import Rig
from theodolite.io.calibration.intrinsics import (
    IntrinsicsLike,
    as_camera,
    camera_warning,
    find_camera,
)
from theodolite.io.images import ImageLike, read_image
from theodolite.io.maps.scalar import read_map
from theodolite.io.sequences.recording import Calibration
from theodolite.pipelines.scan.colour_alignment import ColourOffset, find_colour_offset
from theodolite.pipelines.scan.rgbd import RgbdImage, estimate_noise, invert_depth

DepthLike = PathLike | np.ndarray
StereoMethod = Literal["network", "matcher"]

MIN_SIDE = 48
DEPTH_LIMITS = 0.05, 50.0
"""Metres. A median depth outside these means that the depth scale is wrong."""
USUAL_DEPTH_LIMIT = 8.0
MIN_RELATIVE_NOISE = 0.0005
"""Of the median depth. Smoothed or rendered depth is not trusted beyond this."""
DISPARITY_NOISE = 0.25
"""In pixels."""


class DepthCamera:
    """Reads the frames of one depth camera.

    Args:
        depth_scale: counts per metre. Unset: `usual_scale` for integers, and 1 for floats.
    """

    def __init__(
        self,
        intrinsics: IntrinsicsLike | None,
        depth_scale: float | None,
        usual_scale: float = 1000,
    ) -> None:
        if intrinsics is None:
            raise TheodoliteError(
                "the depth camera's intrinsics are missing; give --intrinsics fx,fy,cx,cy or a "
                "file of them, or put intrinsics.txt beside the frames."
            )
        self._intrinsics = as_camera(intrinsics)
        self._scale, self._usual_scale = depth_scale, usual_scale
        self._camera: Camera | None = None
        self._has_colour: bool | None = None
        self._is_calibrated = False
        self.colour_offset: ColourOffset | None = None

    def calibrate(self, samples: Iterable[RgbdImage]) -> None:
        """Check the depth scale and register the colour, on frames from `read_unregistered`."""
        usable = [image for image in samples if image.has_depth]
        if usable:
            _check_scale(float(np.median([image.median_depth for image in usable])))
            self.colour_offset, self._is_calibrated = find_colour_offset(usable), True

    def read(self, colour: ImageLike | None, depth: DepthLike) -> RgbdImage:
        """One frame, with its colour in register. The first one calibrates, if nothing has."""
        image = self.read_unregistered(colour, depth)
        if not self._is_calibrated:
            self.calibrate([image])
        return image if self.colour_offset is None else self.colour_offset.undo(image)

    def read_unregistered(self, colour: ImageLike | None, depth: DepthLike) -> RgbdImage:
        """One frame, with its colour at the size of its depth map but not yet registered."""
        name = str(depth) if isinstance(depth, str | os.PathLike) else "the depth map"
        inverse = invert_depth(self._metres(depth))
        size, picture = (inverse.shape[0], inverse.shape[1]), None
        if min(size) < MIN_SIDE:
            raise TheodoliteError(f"{name} is {describe_size(size)}, which is too small to scan.")
        if self._camera is not None and self._camera.size != size:
            raise TheodoliteError(
                f"{name} is {describe_size(size)}, and the first depth map was "
                f"{describe_size(self._camera.size or ())}; all must have one size."
            )
        if colour is not None:
            picture = read_image(colour)
            if abs(picture.shape[0] * size[1] / (picture.shape[1] * size[0]) - 1) > 0.02:
                raise TheodoliteError(
                    f"{name} is {describe_size(size)} and its colour picture is "
                    f"{describe_size(picture.shape)}, another aspect ratio. Align the depth to "
                    "the colour, or scan the depth alone."
                )
        has_colour = picture is not None
        if self._has_colour not in (None, has_colour):
            raise TheodoliteError("give a colour picture for every frame of a scan, or for none.")
        self._has_colour = has_colour
        if self._camera is None:
            self._camera = self._fit(size, size if picture is None else picture.shape[:2])
        if picture is not None and picture.shape[:2] != size:
            picture = cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)
        image = RgbdImage(camera=self._camera, inverse_depth=inverse, noise=0, colour=picture)
        floor = MIN_RELATIVE_NOISE / image.median_depth
        return replace(image, noise=max(estimate_noise(inverse), floor))

    def _metres(self, depth: DepthLike) -> np.ndarray:
        if isinstance(depth, np.ndarray):
            values, is_counts = np.squeeze(depth), depth.dtype.kind != "f"
            if values.ndim != 2 or values.dtype.kind not in "fiu" or values.itemsize == 1:
                raise TheodoliteError(
                    f"a {depth.dtype} array of shape {depth.shape} is not a depth map; give "
                    "(H, W) uint16 counts or float metres, after the colour picture."
                )
        else:
            values = read_map(Path(depth), scale=1)
            is_counts = not (values[::7, ::7] % 1 > 0).any()
        values = np.where(values == 65535, 0, values).astype(np.float32)  # Kinect's "unknown".
        return values / np.float32(self._scale or (self._usual_scale if is_counts else 1))

    def _fit(self, size: Size, colour_size: Size) -> Camera:
        """The camera for the depth maps. The intrinsics may be for the larger colour pictures."""
        given = self._intrinsics
        if given.size is None:
            meant = min(size, colour_size, key=lambda one: abs(given.cx / one[1] - 0.5))
            given = replace(given, size=meant)
        camera = find_camera(None, size, given).camera
        if doubt := camera_warning(camera):
            warnings.warn(doubt, TheodoliteWarning, stacklevel=2)
        return camera


class StereoCamera:
    """Makes frames from the pairs of one stereo camera. They are in its rectified left view."""

    def __init__(self, calibration: Calibration, method: StereoMethod) -> None:
        from theodolite.tasks.stereo.predictor import Stereo

        if not calibration:
            raise TheodoliteError(
                "the stereo camera's calibration is missing; give --calibration, or put calib.txt "
                "or rig.yaml beside the frames. A scan needs stereo pairs or depth maps: one "
                "ordinary camera is not enough."
            )
        self._stereo = Stereo(calibration=calibration, method=method)
        self.rig: Rig | None = None

    def read(self, left: ImageLike, right: ImageLike | None) -> RgbdImage:
        """Match one pair."""
        result = self._stereo.predict(left, right)
        assert result.rig is not None
        if self.rig is not None and self.rig.size != result.rig.size:
            raise TheodoliteError("this pair has another size than the first; all must have one.")
        self.rig = result.rig
        return RgbdImage(
            camera=result.camera,
            inverse_depth=invert_depth(result.depth),
            noise=DISPARITY_NOISE / (self.rig.focal_length * self.rig.baseline),
            colour=result.image,
            confidence=np.nan_to_num(result.confidence).astype(np.float32),
        )


def _check_scale(median: float) -> None:
    advice = (
        "--depth-scale is the number of counts per metre: 1000 for millimetres, 5000 for TUM's "
        "files, 1 for metres."
    )
    if not DEPTH_LIMITS[0] <= median <= DEPTH_LIMITS[1]:
        raise TheodoliteError(
            f"the depth scale makes no sense: the median depth would be {median:.3g} m. {advice}"
        )
    if median > USUAL_DEPTH_LIMIT:
        message = f"the median depth is {median:.3g} m, which is far for a depth camera. {advice}"
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
