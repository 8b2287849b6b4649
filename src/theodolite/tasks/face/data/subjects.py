"""Real photos for training. Their shapes are unknown, but all photos of a person share one."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.errors import TheodoliteError, reading
from theodolite.io.images import read_image
from theodolite.tasks.face.alignment import fit_similarity, template, transform, warp
from theodolite.tasks.face.data.folders import find_people
from theodolite.tasks.face.loading import DEFAULT_WEIGHTS, load_detector

OUTLINES = "london_neutral_points189.npz"
"""The London set's landmarks for each person's `neutral` photo, by the name of their folder."""

FIVE_OF_189 = [[18, 22], [23, 27], [54, 60], [87, 87], [93, 93]]
_MAX_PHOTOS = 16
_ZOOM = 0.6
_cached_detector = cache(load_detector)


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingSubject:
    """The photos of one person."""

    photos: tuple[Path, ...]
    outline: np.ndarray | None = None
    """(189, 2) landmarks in the first photo, in pixels, if known."""

    @cached_property
    def key(self) -> str:
        """A cache key that changes with the photos, and with what locates the face in them."""
        detector = [DEFAULT_WEIGHTS] if self.outline is None else []
        return fingerprint(*self.photos, *detector, part=self.outline)

    def path(self, side: int) -> Path:
        """The cache file of the `cutouts`."""
        return cache_folder("subjects", side=side, version=1) / f"{self.key}.npz"

    def cutouts(self, side: int) -> dict[str, np.ndarray]:
        """Make (K, side, side, 4) `pictures`, framed like the renders, and (K, 5, 2) `points`."""
        pictures, points = [], []
        for path in self.photos:
            photo = read_image(path)
            alpha = np.full(photo.shape[:2], 255, np.uint8)
            if self.outline is None:
                five = _largest_face(photo, path)
            else:
                outline = _track(self.outline, read_image(self.photos[0]), photo)
                five = outline[FIVE_OF_189].mean(axis=1)
                hull = cv2.convexHull(outline.astype(np.int32))
                alpha[:] = cv2.blur(cv2.fillConvexPoly(0 * alpha, hull, 255), (9, 9))
            crop_from_photo = fit_similarity(five, template(side, _ZOOM))
            # Warp at twice the size and then halve, so that the crop is sharp and does not alias.
            doubled = 2 * crop_from_photo + [0, 0, 0.5]
            large = warp(np.dstack([photo, alpha]), doubled, 2 * side, smooth=True)
            pictures.append(cv2.resize(large, (side, side), interpolation=cv2.INTER_AREA))
            points.append(transform(crop_from_photo, five))
        return {"pictures": np.stack(pictures), "points": np.array(points, np.float32)}


def find_subjects(root: str) -> list[TrainingSubject]:
    """List one subject for each folder of photos in `root`."""
    people, outlines = find_people(root), {}
    if (path := Path(root).expanduser() / OUTLINES).exists():
        with reading(path, "outlines of faces", ValueError), np.load(path) as arrays:
            outlines = dict(arrays)
    subjects = []
    for person in people:
        photos = sorted(person.photos, key=lambda photo: photo.stem != "neutral")[:_MAX_PHOTOS]
        outline = outlines.get(person.name) if photos[0].stem == "neutral" else None
        subjects.append(TrainingSubject(photos=tuple(photos), outline=outline))
    return subjects


def _track(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Track points into another photo from the same sitting, by optical flow."""
    before, after = (cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) for photo in (first, second))
    sizes = np.divide(after.shape, before.shape)[::-1]
    tracker = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = tracker.calc(before, cv2.resize(after, before.shape[::-1]), None)  # type: ignore[call-overload]
    x, y = points.round().clip(0, np.subtract(before.shape[::-1], 1)).astype(int).T
    return (points + flow[y, x]) * sizes


def _largest_face(photo: np.ndarray, path: Path) -> np.ndarray:
    faces, _ = _cached_detector("cpu")(photo)
    if not len(faces):
        raise TheodoliteError(f"no face was found in {path}; take it out of the training data.")
    return faces[faces.var(axis=1).sum(axis=1).argmax()]
