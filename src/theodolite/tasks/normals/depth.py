"""Compute normals from a depth map."""

from math import prod
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from theodolite.core.errors import TheodoliteError
from theodolite.core.limits import check_pixels
from theodolite.geometry.camera import Camera
from theodolite.geometry.normals import cross_normals, fitted_normals, plane_normals
from theodolite.io.images import ImageLike
from theodolite.io.maps.normals import read_stored
from theodolite.io.maps.scalar import MAP_SUFFIXES
from theodolite.tasks.normals.config import DepthConfig

DEPTH_SUFFIXES = (*MAP_SUFFIXES, ".exr")

_PUBLISHED_MAX_DEPTH = 10.0


def read_depth(source: ImageLike) -> np.ndarray:
    """Read an upright (H, W) depth map, and keep the data type that it was stored in."""
    if isinstance(source, np.ndarray):
        name, values = "the array", source
    elif isinstance(source, Image.Image):
        name, values = "the image", np.asarray(ImageOps.exif_transpose(source))
    else:
        name, values = str(source), read_stored(Path(source))
    if values.ndim == 3 and len(values) == 1:
        values = values[0]
    check_pixels(name, prod(values.shape[:2]))
    if values.ndim == 3 and values.shape[2] and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise TheodoliteError(
            f"{name} holds {values.dtype} {values.shape}, not one depth value per pixel. "
            "Give the sensor's own depth map, not a colour visualisation of it."
        )
    return values


def normals_from_depth(depth: np.ndarray, camera: Camera, config: DepthConfig) -> np.ndarray:
    """Compute (H, W, 3) float32 normals that point away from the camera. Unknown ones are zero.

    `depth` is (H, W) along z, in float metres or integer counts, and zero or NaN where unknown.
    """
    per_metre = 1 if depth.dtype.kind == "f" else config.counts_per_metre
    max_depth = config.max_depth or (np.inf if config.method == "fit" else _PUBLISHED_MAX_DEPTH)
    valid = (depth > config.min_depth * per_metre) & (depth < max_depth * per_metre)
    # 8-bit depth is so coarse that its rounding down matters, so add half a count.
    values = depth.astype(np.float32) + np.float32(0.5 * (depth.dtype == np.uint8))
    values[~valid] = 0
    if config.method == "fit":
        return fitted_normals(values, camera)
    if config.method == "cross":
        return cross_normals(values, camera, window=config.window or 3)
    return plane_normals(
        values / np.float64(per_metre),
        camera,
        window=config.window or 5,
        dilation=config.dilation,
        tolerance=config.tolerance,
        min_points=config.min_points,
        waive_tolerance=config.waive_tolerance,
    )
