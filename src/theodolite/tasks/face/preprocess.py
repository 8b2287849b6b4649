"""Read a photo with its camera, and detect the faces in it."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.geometry.camera import Camera, describe_size
from theodolite.inference.inputs import Frame
from theodolite.io.calibration.intrinsics import Origin, camera_from_fov, find_camera
from theodolite.io.images import ImageLike, read_image, time_of, with_square_pixels
from theodolite.tasks.face.alignment import five_of_68
from theodolite.tasks.face.head_pose import FaceDetection
from theodolite.tasks.face.token_mapper.runner import MIN_SCORE, FaceDetector

PORTRAIT_FOV_DEG = 35.0
"""The field of view assumed without intrinsics. Most portraits are cropped, or use a long lens."""
PUPIL_DISTANCES_MM = 35, 90
MIN_SIDE = 24
MIN_EYE_DISTANCE = 20
"""With fewer pixels than this between the eyes, a face shows little of its shape."""

_MIN_ROTATED_SCORE = 0.9


@dataclass(frozen=True, kw_only=True, eq=False)
class Photo:
    """An upright RGB image with its camera and its source."""

    pixels: np.ndarray
    name: str
    """Names the photo in messages."""
    camera: Camera
    camera_origin: Origin = "guess"
    files: tuple[Path, ...] = ()
    """The photo's file and that of its intrinsics, if any."""
    time_s: float | None = None

    def face_at(self, points: np.ndarray, score: float = 1.0) -> FaceDetection:
        """Make the detection of a face at (5, 2) `points` of this photo."""
        return FaceDetection(
            photo=self.name,
            points=points,
            score=score,
            camera=self.camera,
            camera_origin=self.camera_origin,
            time_s=self.time_s,
        )


def read_photo(source: ImageLike | Frame, camera: Camera | None = None) -> Photo:
    """Read a photo or a video frame. Without `camera`, intrinsics are looked up or guessed."""
    path: Path | None
    if isinstance(source, Frame):
        path = source.source.path
        name = str(path) if source.index is None else f"frame {source.index} of {path}"
        source = source.picture
    else:
        path = None if isinstance(source, np.ndarray | Image.Image) else Path(source)
        name = str(path or "the picture")
    pixels = read_image(source)
    size = pixels.shape[0], pixels.shape[1]
    if min(size) < MIN_SIDE:
        raise TheodoliteError(
            f"{name} is {describe_size(size)}, too small to show a face; give a larger photo."
        )
    try:
        found, origin, file = find_camera(
            source if isinstance(source, Image.Image) else path, size, camera
        )
    except TheodoliteError as error:
        if camera is not None:
            raise
        # Only the pose needs the camera, and a file beside a portrait may be unrelated to it.
        warnings.warn(f"the camera is guessed, since {error}", TheodoliteWarning, stacklevel=2)
        origin, file = "guess", None
    if (time_s := time_of(source)) is not None:  # A squeezed face would give a narrow head.
        pixels = with_square_pixels(source)
        size = pixels.shape[0], pixels.shape[1]
    found = camera_from_fov(PORTRAIT_FOV_DEG, size) if origin == "guess" else found.resized(size)
    files = tuple(filter(None, (path, file)))
    return Photo(
        pixels=pixels, name=name, camera=found, camera_origin=origin, files=files, time_s=time_s
    )


def find_faces(
    detector: FaceDetector, photo: Photo, *, thorough: bool = False, min_score: float = MIN_SCORE
) -> list[FaceDetection]:
    """Detect the faces in a photo, the most central first. If there is none, try rotating it."""
    height, width = photo.pixels.shape[:2]
    scales = None
    for quarters in (0, 1, 3, 2):
        rotated = np.ascontiguousarray(np.rot90(photo.pixels, quarters))
        if quarters:  # Most photos that get this far have no face, so search them less.
            min_score, scales = max(min_score, _MIN_ROTATED_SCORE), 2
        points, scores = detector(rotated, thorough, min_score=min_score, scales=scales)
        if len(scores):
            break
    else:
        raise TheodoliteError(
            f"no face was found in {photo.name}; give a photo that shows both eyes, at least "
            f"{MIN_EYE_DISTANCE} px apart."
        )
    offsets = (points - (np.array(rotated.shape[1::-1]) - 1) / 2) @ [1, 1j] * 1j**quarters
    points = np.stack([offsets.real + (width - 1) / 2, offsets.imag + (height - 1) / 2], axis=-1)
    order = np.abs(offsets.mean(axis=1)).argsort()
    return [photo.face_at(points[index], float(scores[index])) for index in order]


def given_face(points: np.ndarray, photo: Photo) -> FaceDetection:
    """Make a detection from the caller's (5, 2) points, or from (68, 2) in iBUG order."""
    points = np.asarray(points, float)
    if points.shape not in ((5, 2), (68, 2)) or not np.isfinite(points).all():
        raise TheodoliteError(
            f"give a face as (5, 2) or (68, 2) finite points, not as this array of {points.shape}."
        )
    face = photo.face_at(points if len(points) == 5 else five_of_68(points))
    centre = face.points.mean(axis=0)
    if face.eye_distance < 2 or centre.min() < 0 or (centre > photo.pixels.shape[1::-1]).any():
        raise TheodoliteError(
            f"the points do not outline a face in {photo.name}; give (x, y) in pixels."
        )
    return face


def check_pupil_distance(millimetres: float | None) -> None:
    """Raise if an interpupillary distance is implausible, as one in the wrong unit would be."""
    low, high = PUPIL_DISTANCES_MM
    if millimetres is not None and not low <= millimetres <= high:
        raise TheodoliteError(
            f"the distance between the pupils is {millimetres:g}; give it in millimetres, from "
            f"{low} to {high}, and for both eyes together. In most adults it is 54 to 74."
        )
