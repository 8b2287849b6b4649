"""Take a photo in, and find the faces in it."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.geometry.camera import Camera, describe_size
from theodolite.inference.inputs import Frame
from theodolite.io.calibration.intrinsics import Origin, camera_from_fov, find_camera
from theodolite.io.images import ImageLike, read_image
from theodolite.tasks.face.alignment import five_of_68
from theodolite.tasks.face.token_mapper.runner import LEAST_SCORE, Finder, face_size

PORTRAIT_FOV_DEG = 35.0
"""Of a photo that does not tell. Portraits are mostly cropped, or taken with a long lens."""
LEAST_SIDE = 24
SMALL_EYE_GAP = 20
"""Pixels between the eyes, under which a face shows little of its shape."""

_EYE_GAP_IN_SIZES = 1.46
_LEAST_TURNED_SCORE = 0.9


@dataclass(frozen=True, kw_only=True, eq=False)
class Photo:
    """An upright RGB picture, and what is known of where it came from."""

    pixels: np.ndarray
    name: str
    """For messages."""
    camera: Camera
    camera_origin: Origin = "guess"
    path: Path | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Sighting:
    """A face in a photo."""

    points: np.ndarray
    """(5, 2): the eyes, the nose's tip and the mouth's corners, left first as it faces us."""
    score: float = 1.0

    @property
    def eye_gap(self) -> float:
        """About how many pixels there would be between the eyes, seen from the front."""
        return _EYE_GAP_IN_SIZES * face_size(self.points)


def read_photo(source: ImageLike | Frame, camera: Camera | None = None) -> Photo:
    """A photo or a video's frame, with `camera` or else the one that it tells of."""
    path: Path | None
    if isinstance(source, Frame):
        pixels, path = source.read(), source.source.path
        name = str(path) if source.index is None else f"frame {source.index} of {path}"
    else:
        pixels = read_image(source)
        path = None if isinstance(source, np.ndarray | Image.Image) else Path(source)
        name = str(path or "the picture")
    size = pixels.shape[0], pixels.shape[1]
    if min(size) < LEAST_SIDE:
        raise TheodoliteError(
            f"{name} is {describe_size(size)}, too small to show a face; give a larger photo."
        )
    try:
        found, origin, _ = find_camera(
            source if isinstance(source, Image.Image) else path, size, camera
        )
    except TheodoliteError as error:
        if camera is not None:
            raise
        # Only the pose depends on it, and a file beside a portrait may be about something else.
        warnings.warn(f"the camera is guessed, since {error}", TheodoliteWarning, stacklevel=2)
        origin = "guess"
    found = camera_from_fov(PORTRAIT_FOV_DEG, size) if origin == "guess" else found
    return Photo(pixels=pixels, name=name, camera=found, camera_origin=origin, path=path)


def find_faces(
    finder: Finder, photo: Photo, *, thorough: bool = False, least: float = LEAST_SCORE
) -> list[Sighting]:
    """The faces in a photo, the most central first. If none is upright, it is turned around."""
    height, width = photo.pixels.shape[:2]
    for quarters in (0, 1, 3, 2):
        turned = np.ascontiguousarray(np.rot90(photo.pixels, quarters))
        if quarters:  # Most photos that come this far have no face, so they get less time.
            least = max(least, _LEAST_TURNED_SCORE)
        points, scores = finder(turned, thorough, least=least, searches=2 if quarters else None)
        if len(scores):
            break
    else:
        raise TheodoliteError(
            f"no face was found in {photo.name}; give a photo that shows both eyes, at least "
            f"{SMALL_EYE_GAP} px apart."
        )
    arms = (points - (np.array(turned.shape[1::-1]) - 1) / 2) @ [1, 1j] * 1j**quarters
    points = np.stack([arms.real + (width - 1) / 2, arms.imag + (height - 1) / 2], axis=-1)
    order = np.abs(arms.mean(axis=1)).argsort()
    return [Sighting(points=points[index], score=float(scores[index])) for index in order]


def given_face(points: np.ndarray, photo: Photo) -> Sighting:
    """The face at a caller's own (5, 2) points, or at (68, 2) in iBUG order."""
    points = np.asarray(points, float)
    if points.shape not in ((5, 2), (68, 2)) or not np.isfinite(points).all():
        raise TheodoliteError(
            f"give a face as (5, 2) or (68, 2) finite points, not as this array of {points.shape}."
        )
    face = Sighting(points=points if len(points) == 5 else five_of_68(points))
    middle = face.points.mean(axis=0)
    if face.eye_gap < 2 or middle.min() < 0 or (middle > photo.pixels.shape[1::-1]).any():
        raise TheodoliteError(f"the points span no face in {photo.name}; give (x, y) in pixels.")
    return face
