"""Real people's photos for training: no shape is known, but a person has only one."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.errors import TheodoliteError, reading
from theodolite.io.images import read_image
from theodolite.io.model_file import ModelFile
from theodolite.tasks.face.alignment import fit_similarity, template, transform, warp
from theodolite.tasks.face.data.datasets import find_people
from theodolite.tasks.face.token_mapper.runner import DEFAULT_WEIGHTS, Finder

OUTLINES = "london_neutral_points189.npz"
"""The London set's own points on each person's `neutral` photo, by the name of their folder."""

_FIVE_OF_189 = [[18, 22], [23, 27], [54, 60], [87, 87], [93, 93]]
_MOST_PHOTOS = 16
_ZOOM = 0.6


@dataclass(frozen=True, kw_only=True, eq=False)
class Sitter:
    """One person. Where there is an `outline`, it is of the first photo."""

    photos: tuple[Path, ...]
    outline: np.ndarray | None = None
    """(189, 2) in pixels."""

    def path(self, side: int) -> Path:
        """Where the `cut_outs` are kept."""
        folder = cache_folder("sitters", side=side, outlined=self.outline is not None, version=1)
        return folder / f"{fingerprint(*self.photos)}.npz"

    def cut_outs(self, side: int) -> dict[str, np.ndarray]:
        """(K, side, side, 4) `pictures` framed as the renders are, and their (K, 5, 2) `points`."""
        pictures, points = [], []
        for path in self.photos:
            photo = read_image(path)
            cover = np.full(photo.shape[:2], 255, np.uint8)
            if self.outline is None:
                five = _largest_face(photo, path)
            else:
                outline = _track(self.outline, read_image(self.photos[0]), photo)
                five = outline[_FIVE_OF_189].mean(axis=1)
                hull = cv2.convexHull(outline.astype(np.int32))
                cover[:] = cv2.blur(cv2.fillConvexPoly(0 * cover, hull, 255), (9, 9))
            crop_from_photo = fit_similarity(five, template(side, _ZOOM))
            # Doubled and then halved, so that a crop of any zoom is sharp and does not alias.
            doubled = 2 * crop_from_photo + [0, 0, 0.5]
            large = warp(np.dstack([photo, cover]), doubled, 2 * side, smooth=True)
            pictures.append(cv2.resize(large, (side, side), interpolation=cv2.INTER_AREA))
            points.append(transform(crop_from_photo, five))
        return {"pictures": np.stack(pictures), "points": np.array(points, np.float32)}


def find_sitters(root: str) -> list[Sitter]:
    """A sitter for each folder of photos in `root`."""
    people, outlines = find_people(root), {}
    if (path := Path(root).expanduser() / OUTLINES).exists():
        with reading(path, "outlines of faces", ValueError), np.load(path) as arrays:
            outlines = dict(arrays)
    sitters = []
    for person in people:
        photos = sorted(person.photos, key=lambda photo: photo.stem != "neutral")[:_MOST_PHOTOS]
        outline = outlines.get(person.name) if photos[0].stem == "neutral" else None
        sitters.append(Sitter(photos=tuple(photos), outline=outline))
    return sitters


def _track(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Follow points into another photo of the same sitting, by optical flow."""
    before, after = (cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) for photo in (first, second))
    sizes = np.divide(after.shape, before.shape)[::-1]
    tracker = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = tracker.calc(before, cv2.resize(after, before.shape[::-1]), None)  # type: ignore[call-overload]
    x, y = points.round().clip(0, np.subtract(before.shape[::-1], 1)).astype(int).T
    return (points + flow[y, x]) * sizes


def _largest_face(photo: np.ndarray, path: Path) -> np.ndarray:
    faces, _ = _shipped_finder()(photo)
    if not len(faces):
        raise TheodoliteError(f"no face was found in {path}; take it out of the training data.")
    return faces[faces.var(axis=1).sum(axis=1).argmax()]


@cache
def _shipped_finder() -> Finder:
    return Finder(ModelFile.read(DEFAULT_WEIGHTS).parts["finder"], torch.device("cpu"))
