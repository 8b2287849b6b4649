"""The `Normals` predictor."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from PIL import Image

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.reads import files_read_by, remembers_reads
from theodolite.core.settings import override
from theodolite.geometry.camera import Size
from theodolite.inference.batch import BatchReport
from theodolite.inference.inputs import Inputs
from theodolite.io.calibration.intrinsics import (
    DEFAULT_FOV_DEG,
    FOV_LIMITS_DEG,
    FoundCamera,
    IntrinsicsLike,
    as_camera,
    camera_from_fov,
    camera_warning,
    find_camera,
    intrinsics_beside,
)
from theodolite.io.images import (
    IMAGE_SUFFIXES,
    Decoded,
    ImageLike,
    read_image,
    read_transparency,
    time_of,
)
from theodolite.tasks.normals.batch import Format, NormalsJob
from theodolite.tasks.normals.config import DepthConfig, DepthMethod
from theodolite.tasks.normals.conventions import Convention, signs_between
from theodolite.tasks.normals.depth import normals_from_depth, read_depth
from theodolite.tasks.normals.maps import Detail, TemporalFilter
from theodolite.tasks.normals.result import NormalsResult

if TYPE_CHECKING:
    from torch import nn


class Normals:
    """Estimates surface normals from a photo or a depth map.

    Args:
        weights: a model file, a run folder, `hf://OWNER/REPO/FILE`, a published checkpoint or
            MoGe-2's ONNX file. Unset: the shipped weights.
        detail: "low", "medium" or "high". Each takes longer than the last. Unset: "medium".
        fill: where the normal is unknown, as in the sky, give that of a wall facing the camera.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps". Depth maps always use the CPU.
        intrinsics: (fx, fy, cx, cy) in pixels, a 3 x 3 matrix, a file of either, or a `Camera`.
            Unset: a file beside each photo, else its EXIF, else a field of view of 60 degrees.
        fov_deg: the field of view along the longer side, instead of `intrinsics`.
        convention: the axes of the results: "opencv", "opengl", "dsine" or "controlnet".
        from_depth: take depth maps instead of photos. This needs no network and no torch.
        method: the method for depth maps: "fit", "plane" or "cross". Unset: "fit".
        settings: changes to the settings of the network or of `method`, such as `{"tokens": 1000}`.
        backbone: a new instance of the custom backbone that `weights` were trained with.

    Attributes:
        tells_expected_error: whether results will have an `expected_error_deg`.
        has_intrinsics: whether `intrinsics` or `fov_deg` was given.
    """

    @remembers_reads
    def __init__(
        self,
        *,
        weights: PathLike | None = None,
        detail: Detail | None = None,
        fill: bool = False,
        device: str = "auto",
        intrinsics: IntrinsicsLike | None = None,
        fov_deg: float | None = None,
        convention: Convention = "opencv",
        from_depth: bool = False,
        method: DepthMethod | None = None,
        settings: Mapping[str, Any] | None = None,
        backbone: "nn.Module | None" = None,
    ) -> None:
        self._convention, self._signs = convention, signs_between("dsine", convention)
        if intrinsics is not None and fov_deg is not None:
            raise TheodoliteError("give the intrinsics or a field of view, not both.")
        if intrinsics is not None:
            as_camera(intrinsics)
        if fov_deg is not None and not FOV_LIMITS_DEG[0] <= fov_deg <= FOV_LIMITS_DEG[1]:
            limits = "{:g} to {:g}".format(*FOV_LIMITS_DEG)
            raise TheodoliteError(f"the field of view must be {limits} degrees, not {fov_deg:g}.")
        if detail not in (None, *get_args(Detail)):
            raise TheodoliteError(f"the detail must be low, medium or high, not {detail!r}.")
        self._intrinsics, self._fov_deg, self._fill = intrinsics, fov_deg, fill
        self.has_intrinsics = intrinsics is not None or fov_deg is not None
        self._last_warning: str | None = None

        self._depth: DepthConfig | None = None
        self.tells_expected_error = False
        if from_depth:
            if weights is not None:
                raise TheodoliteError("normals from depth need no weights; leave them out.")
            if detail is not None:
                raise TheodoliteError("a depth map has its own detail; leave out --detail.")
            self._depth = override(DepthConfig(), {"method": method or "fit"}, settings or {})
        elif method is not None:
            raise TheodoliteError(f"the method {method} is for depth maps; add --from-depth.")
        else:
            from theodolite.tasks.normals.loading import load_runner

            self._runner = load_runner(weights, device, settings or {}, backbone, detail)
            self.tells_expected_error = self._runner.has_expected_error

    def predict(
        self, image: ImageLike, *, intrinsics: IntrinsicsLike | None = None
    ) -> NormalsResult:
        """Estimate the normals of one photo, upright and at its own size.

        Args:
            image: a path, an RGB array or a PIL image. With `from_depth`, a map of depth along z in
                integer millimetres or float metres, with 0 or NaN where unknown.
            intrinsics: the intrinsics of this photo only. They describe the stored pixels, before
                any EXIF rotation.
        """
        return self._predict(None, image, intrinsics=intrinsics)

    def stream(self) -> Callable[..., NormalsResult]:
        """Return a function like `predict`, to call with each frame of one video in order.

        Where the picture stands still, it averages the normals over time, so they do not flicker.
        """
        return partial(self._predict, TemporalFilter())

    def _predict(
        self,
        steady: TemporalFilter | None,
        image: ImageLike,
        *,
        intrinsics: IntrinsicsLike | None = None,
    ) -> NormalsResult:
        path = Path(image) if isinstance(image, str | os.PathLike) else None
        intrinsics = self._intrinsics if intrinsics is None else intrinsics
        photo = image if isinstance(image, Image.Image) else path
        if self._depth is None:
            pixels = read_image(image)
            aspect = image.pixel_aspect if isinstance(image, Decoded) else 1
            found = self._find_camera(photo, (pixels.shape[0], pixels.shape[1]), intrinsics, aspect)
            maps = self._runner(pixels, found.camera)
            normals, error, sky = steady(pixels, maps) if steady else maps
            for unknown in sky, read_transparency(image):
                if unknown is not None:
                    np.copyto(normals, 0, where=unknown[..., None])
                    if error is not None:
                        np.copyto(error, np.nan, where=unknown)
        else:
            depth, pixels, error = read_depth(image), None, None
            if path is not None and path.suffix.lower() not in IMAGE_SUFFIXES:  # It has no EXIF.
                photo = None
                if intrinsics is None and self._fov_deg is None:
                    intrinsics = intrinsics_beside(path)
            found = self._find_camera(photo, (depth.shape[0], depth.shape[1]), intrinsics)
            normals = normals_from_depth(depth, found.camera, self._depth)
            if not normals.any():
                message = "no pixel has a normal; check the depth's unit and the setting max_depth."
                warnings.warn(message, TheodoliteWarning, stacklevel=2)
        mask = None
        if self._fill:
            mask = np.asarray(normals.any(axis=2))
            normals[..., 2][~mask] = 1
        for axis, sign in enumerate(self._signs):
            if sign < 0:  # Subtract, since negating would turn unknown pixels into -0.0.
                np.subtract(0, normals[..., axis], out=normals[..., axis])
        return NormalsResult(
            normals=normals,
            convention=self._convention,
            camera=found.camera,
            camera_origin=found.origin,
            camera_file=found.file,
            expected_error_deg=error,
            image=pixels,
            time_s=time_of(image),
            sources=(*filter(None, (path, found.file)), *files_read_by(self)),
            _mask=mask,
        )

    def process(
        self,
        inputs: Inputs,
        output: PathLike,
        *,
        format: Format = "png",
        bits: int = 8,
        expected_error: bool = False,
        mask: bool = False,
        picture: bool = False,
        skip_existing: bool = False,
    ) -> BatchReport[Path]:
        """Write the normal maps of many inputs. If one input fails, the others are still processed.

        Args:
            inputs: photos, videos or folders of them; with `from_depth`, depth maps.
            output: a folder, or the file for a single input.
            format: "png", "npy" or "exr"; with "mp4", a video gives a video.
            bits: bit depth of PNG output, 8 or 16.
            expected_error: also write `NAME-error.FORMAT`.
            mask: also write `NAME-mask.png`, which is white where there is a surface.
            picture: also write a preview, `NAME-picture.png`.
            skip_existing: skip inputs whose outputs exist, to resume a batch.
        """
        return NormalsJob(
            inputs,
            output,
            from_depth=self._depth is not None,
            format=format,
            bits=bits,
            expected_error=expected_error,
            mask=mask,
            picture=picture,
            skip_existing=skip_existing,
        ).run(self)

    def _find_camera(
        self,
        photo: Path | Image.Image | None,
        size: Size,
        given: IntrinsicsLike | None,
        pixel_aspect: float = 1,
    ) -> FoundCamera:
        if given is None and self._fov_deg is not None:
            return FoundCamera(camera_from_fov(self._fov_deg, size, pixel_aspect), "given")
        found = find_camera(photo, size, given)
        if found.origin == "guess":
            found = FoundCamera(camera_from_fov(DEFAULT_FOV_DEG, size, pixel_aspect), "guess")
        warning = camera_warning(found.camera)
        if found.origin == "guess" and self._depth is not None:
            warning = (
                "normals from depth need the true intrinsics, and these are a guess; give them."
            )
        if warning is not None and warning != self._last_warning:  # Warn once for a video.
            warnings.warn(warning, TheodoliteWarning, stacklevel=3)
        self._last_warning = warning
        return found
