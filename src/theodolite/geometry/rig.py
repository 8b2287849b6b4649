"""A stereo rig: how its images are rectified, and how disparity converts to depth."""

from dataclasses import dataclass, replace
from math import isfinite

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Camera, Size, describe_size


@dataclass(frozen=True, kw_only=True, eq=False)
class Lens:
    """One physical camera of a rig, before rectification."""

    camera: Camera
    distortion: np.ndarray
    """The distortion coefficients, in OpenCV's order."""
    rectified_from_camera: np.ndarray
    """The (3, 3) rectifying rotation."""
    fisheye: bool = False
    """Whether `distortion` holds the four coefficients of the equidistant fisheye model."""

    def source_pixels(self, rectified: Camera) -> tuple[np.ndarray, np.ndarray]:
        """Compute the x and y maps with which `cv2.remap` makes the `rectified` camera's image."""
        assert rectified.size is not None
        model = cv2.fisheye if self.fisheye else cv2
        return model.initUndistortRectifyMap(
            self.camera.matrix,
            self.distortion,
            self.rectified_from_camera,
            rectified.matrix,
            rectified.size[::-1],
            cv2.CV_32FC1,
        )


@dataclass(frozen=True, kw_only=True)
class Rig:
    """A stereo pair of cameras, described as they are after rectification.

    `Rig(focal_length=700, baseline=0.12)` is enough for images that are already rectified.
    """

    focal_length: float
    """The focal length along x, in pixels."""
    baseline: float
    """The distance between the two cameras, in metres."""
    principal_point: tuple[float, float] | None = None
    """The principal point (x, y) of the left view, in pixels. None means the image's centre."""
    size: Size | None = None
    """(height, width) of the calibrated images. None accepts images of any size."""
    disparity_offset: float = 0.0
    """The right view's principal point x minus the left view's: Middlebury's `doffs`."""
    pixel_aspect: float = 1.0
    """The focal length along y divided by the focal length along x."""
    lenses: tuple[Lens, Lens] | None = None
    """The left and right cameras, if their images still have to be rectified."""

    def __post_init__(self) -> None:
        for name in ("focal_length", "baseline", "pixel_aspect"):
            if not 0 < (value := getattr(self, name)) < np.inf:
                raise TheodoliteError(f"a rig's {name} must be positive, not {value:g}.")
        if not all(map(isfinite, (self.disparity_offset, *(self.principal_point or ())))):
            raise TheodoliteError("a rig's principal point and disparity offset must be finite.")
        if self.size is not None and min(self.size) < 1:
            raise TheodoliteError(f"a rig cannot be for pictures of {describe_size(self.size)}.")

    @property
    def camera(self) -> Camera:
        """The intrinsics of the rectified left view."""
        if self.principal_point is not None:
            cx, cy = self.principal_point
        elif self.size is not None:
            cx, cy = (self.size[1] - 1) / 2, (self.size[0] - 1) / 2
        else:
            raise TheodoliteError("this rig has no principal point yet; call its `resized`.")
        fy = self.focal_length * self.pixel_aspect
        return Camera(fx=self.focal_length, fy=fy, cx=cx, cy=cy, size=self.size)

    def resized(self, size: Size) -> "Rig":
        """Scale the rig for images that were resized, but not cropped, to (height, width)."""
        known = self.size
        if known is None or tuple(known) == size:
            return replace(self, size=size)
        # Each side may have been rounded to a whole pixel.
        if abs(size[0] * known[1] - size[1] * known[0]) > max(*size, *known):
            raise TheodoliteError(
                f"the calibration is for {describe_size(known)} pictures, and these are "
                f"{describe_size(size)}, another aspect ratio. Give uncropped pictures, or their "
                "own calibration."
            )
        camera = self.camera.resized(size)
        lenses = [replace(lens, camera=lens.camera.resized(size)) for lens in self.lenses or ()]
        return Rig(
            focal_length=camera.fx,
            baseline=self.baseline,
            principal_point=(camera.cx, camera.cy),
            size=size,
            disparity_offset=self.disparity_offset * size[1] / known[1],
            pixel_aspect=camera.fy / camera.fx,
            lenses=(lenses[0], lenses[1]) if lenses else None,
        )

    def depth(self, disparity: np.ndarray) -> np.ndarray:
        """Convert disparity in pixels to metres along z. Points at or past infinity give NaN."""
        total = disparity + np.float32(self.disparity_offset)
        return np.float32(self.focal_length * self.baseline) / np.where(total > 0, total, np.nan)

    def disparity(self, depth: np.ndarray) -> np.ndarray:
        """Convert metres along z to disparity. Depths that are not positive and finite give NaN."""
        depth = np.where((depth > 0) & np.isfinite(depth), depth, np.nan)
        disparity = self.focal_length * self.baseline / depth - self.disparity_offset
        return disparity.astype(np.float32)


class Rectifier:
    """Rectifies the images of a rig that has `lenses`. The remapping tables are computed once."""

    def __init__(self, rig: Rig) -> None:
        assert rig.lenses is not None
        left = rig.camera
        right = replace(left, cx=left.cx + rig.disparity_offset)
        self._maps = rig.lenses[0].source_pixels(left), rig.lenses[1].source_pixels(right)
        # Rectification rotates the camera, which changes each point's depth by this ratio.
        rays = left.unproject(np.ones(self._maps[0][0].shape, np.float32))
        self._raw_z = (rays @ rig.lenses[0].rectified_from_camera[:, 2]).astype(np.float32)

    def pictures(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rectify a pair of images. Pixels that a camera did not see are black."""
        return (
            cv2.remap(left, *self._maps[0], cv2.INTER_CUBIC),
            cv2.remap(right, *self._maps[1], cv2.INTER_CUBIC),
        )

    def depth(self, depth: np.ndarray) -> np.ndarray:
        """Convert a depth map of the raw left camera to one of the rectified left camera."""
        depth = depth.astype(np.result_type(depth, np.float32), copy=False)
        moved = cv2.remap(depth, *self._maps[0], cv2.INTER_NEAREST, borderValue=(np.nan,))
        return moved / self._raw_z
