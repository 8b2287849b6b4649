"""Views of random worlds with their exact normals, rendered once and then read from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.cache import cache_folder
from theodolite.geometry.camera import Camera, Size
from theodolite.render.photography import develop
from theodolite.synthetic.people import read_figure
from theodolite.synthetic.worlds import World, random_world
from theodolite.tasks.normals.config import DataConfig
from theodolite.tasks.normals.view import View
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator

VERSION = 1
"""Part of the cache's key: raise it when a change to the worlds changes the pictures."""
VIEWS = 3
"""Of each world."""
_STEPS = 127


@dataclass(frozen=True, kw_only=True)
class Generated:
    """One view of an endless series."""

    series: int
    index: int
    size: Size
    people: float
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / f"{self.index:06}.npz"

    def load(self) -> View:
        stored = read_prepared(self.path)
        image, steps = (
            np.asarray(cv2.imdecode(stored[k], cv2.IMREAD_COLOR)) for k in ("image", "normals")
        )
        fx, fy, cx, cy = stored["camera"].tolist()
        camera = Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=self.size)
        return View(image=image, normals=steps * np.float32(1 / _STEPS) - 1, camera=camera)

    def render(self) -> dict[str, np.ndarray]:
        """The sky is labelled as a wall ahead, so that it comes out as one colour."""
        rng = keyed_generator("view", self.series, self.index)
        view, camera = _world(self.series, self.index // VIEWS, self.people).view(rng, self.size)
        light = view.light.clip(0) ** np.float32(rng.uniform(0.9, 1.4))
        image = develop(light, grey=rng.uniform(0.1, 0.36))
        away = np.where(view.piece[..., None] < 0, (0, 0, 1), -view.normals)
        steps = np.rint((away + 1) * _STEPS).astype(np.uint8)
        return {
            "image": cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])[1],
            "normals": cv2.imencode(".png", steps, [cv2.IMWRITE_PNG_COMPRESSION, 5])[1],
            "camera": np.array([camera.fx, camera.fy, camera.cx, camera.cy]),
        }


def series(data: DataConfig, count: int, *, number: int = 0) -> list[Generated]:
    """The first of a series, so that a larger set reuses a smaller one's files."""
    size, people = data.generated_size, data.people
    folder = cache_folder("normals", version=VERSION, series=number, size=size, people=people)
    return [
        Generated(series=number, index=index, size=size, people=people, folder=folder)
        for index in range(count)
    ]


def render_missing(views: Sequence[Generated]) -> None:
    """Render those that are not in the cache yet."""
    if any(view.people and not view.path.exists() for view in views):
        read_figure()  # Once, before the threads all want it.
    prepare_files([view.path for view in views], lambda i: views[i].render(), what="views")


@lru_cache(maxsize=4)
def _world(series: int, index: int, people: float) -> World:
    return random_world(keyed_generator("world", series, index), people=people)
