"""Fit a head model to a photo with its depth map."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.geometry import se3
from theodolite.geometry.camera import describe_size
from theodolite.geometry.mesh import lengths
from theodolite.io.images import open_image
from theodolite.io.maps.scalar import read_map
from theodolite.io.video import is_video
from theodolite.tasks.face.fitting.scan import (
    EXPRESSIONS,
    HEAD_RADIUS_MM,
    MILLIMETRES,
    ScanFit,
    describe,
    fit_surface,
)
from theodolite.tasks.face.fitting.solver import HeadFitter
from theodolite.tasks.face.fitting.terms import LandmarkTerm
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.head_pose import FaceDetection, place_head, project
from theodolite.tasks.face.preprocess import Photo

DepthLike = PathLike | np.ndarray

_POINT_STD = 0.04
"""Expected error of a detected point, as a fraction of the distance between the eyes."""
_MAX_SIZE_RATIO = 1.35
"""A face that measures more than this times the usual size, or less, has wrong depth or camera."""


def read_depth(source: DepthLike, photo: Photo) -> np.ndarray:
    """Read a photo's depth map, in its own unit and at any resolution. Unknown depth is NaN."""
    name = _name(source)
    depth = source if isinstance(source, np.ndarray) else read_map(Path(source), scale=1)
    if depth.ndim != 2 or not depth.size:
        raise TheodoliteError(f"{name} has the shape {depth.shape}; give an H x W array.")
    depth = np.where(np.isfinite(depth) & (depth > 0), depth, np.nan).astype(np.float32)
    height, width = photo.pixels.shape[:2]

    def fits() -> bool:
        return abs(depth.shape[1] * height / (depth.shape[0] * width) - 1) < 0.02

    if not fits() and photo.files and not is_video(photo.files[0]):
        # It may be stored as the photo is, before its EXIF rotation.
        image = Image.fromarray(depth)
        with open_image(photo.files[0]) as file:
            tag = ExifTags.Base.Orientation
            image.getexif()[tag] = file.getexif().get(tag, 1)
        depth = np.asarray(ImageOps.exif_transpose(image))
    if not fits():
        raise TheodoliteError(
            f"{name} is {describe_size(depth.shape)} and {photo.name} is {width} x {height}; give "
            "a depth map that is aligned to the photo. It may have a lower resolution."
        )
    return depth


def fit_depth(
    head: HeadModel, source: DepthLike, photo: Photo, face: FaceDetection, expected: np.ndarray
) -> tuple[np.ndarray, ScanFit]:
    """Fit the face's depth and its five points. Return the coefficients and the head's place.

    Args:
        expected: the coefficients that were predicted from the photo, as the mean of the prior.
    """
    name, depth = _name(source), read_depth(source, photo)
    if face.camera_origin == "guess":
        raise TheodoliteError(
            f"{name} cannot be measured without the camera of {photo.name}; give --intrinsics."
        )
    camera = face.camera.resized((depth.shape[0], depth.shape[1]))
    vertices = 1000 * head.vertices(expected).astype(float)
    pose = place_head(head.points5(vertices), face.points, face.camera)
    seen = project(vertices[head.face_mask], pose, camera)
    pixels = seen[:, 1::-1].round().astype(int).clip(0, np.subtract(depth.shape, 1))
    ratios = depth[tuple(pixels.T)] / seen[:, 2]
    if np.isfinite(ratios).mean() < 0.2:
        raise TheodoliteError(f"{name} has no depth on the face; give a map that covers it.")
    ratio = float(np.nanmedian(ratios))
    unit = min(MILLIMETRES, key=lambda unit: abs(np.log(ratio * MILLIMETRES[unit])))
    ratio *= MILLIMETRES[unit]
    if not 1 / _MAX_SIZE_RATIO < ratio < _MAX_SIZE_RATIO:
        raise TheodoliteError(
            f"by {name}, read in {unit}, the face is {ratio:.2g} times the usual size; give depth "
            "in metres or millimetres, and check the intrinsics."
        )
    pose[:3, 3] *= ratio
    points = camera.unproject(depth * MILLIMETRES[unit]).reshape(-1, 3)
    points = points[lengths(points - se3.apply(pose, vertices).mean(axis=0)) < HEAD_RADIUS_MM]
    fitter = HeadFitter(head, head.expressions(*EXPRESSIONS), expected=expected)
    whitening = np.eye(2) / (_POINT_STD * face.eye_distance)
    term = LandmarkTerm(
        landmarks=head.points5, pixels=face.points, whitening=whitening, camera=face.camera
    )
    if (fit := fit_surface(fitter, points, pose, [term])) is None:
        raise TheodoliteError(
            f"{name} does not have the shape of a face where {photo.name} shows one; give the "
            "depth map of this photo, aligned to it."
        )
    return fit.identity.astype(np.float32), describe(fitter, fit, name, unit)


def _name(source: DepthLike) -> str:
    return "the depth map" if isinstance(source, np.ndarray) else str(source)
