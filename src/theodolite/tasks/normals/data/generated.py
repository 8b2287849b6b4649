"""Rendered views of random scenes with exact normals. Each is rendered once and then cached."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from theodolite.geometry.camera import Camera, Size
from theodolite.synthetic.photography import develop
from theodolite.synthetic.weather import with_weather
from theodolite.synthetic.worlds import (
    World,
    facade_world,
    gallery_world,
    portrait_world,
    product_world,
    random_world,
)
from theodolite.tasks.normals.data.sample import NormalsSample
from theodolite.training.generated import Generated
from theodolite.training.randomness import keyed_generator

VIEWS = 3
"""How many views are rendered of each scene."""
_STEPS = 127


@dataclass(frozen=True, kw_only=True)
class GeneratedView(Generated):
    """One view of a random scene. `NormalsDataConfig` describes the fields."""

    KIND, VERSION = "normals-views", 2

    size: Size
    people: float
    close_ups: float = 0.0

    def load(self) -> NormalsSample:
        stored = self.read()
        image, steps = (
            np.asarray(cv2.imdecode(stored[k], cv2.IMREAD_COLOR)) for k in ("image", "normals")
        )
        fx, fy, cx, cy = stored["camera"].tolist()
        camera = Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=self.size)
        normals, sky = steps * np.float32(1 / _STEPS) - 1, np.unpackbits(stored["sky"], axis=1)
        return NormalsSample(
            image=image, normals=normals, camera=camera, sky=sky[:, : self.size[1]].view(np.int8)
        )

    def render(self) -> dict[str, np.ndarray]:
        """Render the view. The sky is labelled as a wall that faces the camera."""
        rng = keyed_generator("view", self.series, self.index)
        world = self._world()
        view, camera = world.view(rng, self.size)
        light = with_weather(view, rng) if world.has_sky else view.light
        light = light.clip(0) ** np.float32(rng.uniform(0.9, 1.4))
        image = develop(light, grey=rng.uniform(0.1, 0.36))
        away = np.where(view.piece[..., None] < 0, (0, 0, 1), -view.normals)
        steps = np.rint((away + 1) * _STEPS).astype(np.uint8)
        return {
            "image": cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])[1],
            "normals": cv2.imencode(".png", steps, [cv2.IMWRITE_PNG_COMPRESSION, 5])[1],
            "sky": np.packbits((view.piece < 0) & world.has_sky, axis=1),
            "camera": np.array([camera.fx, camera.fy, camera.cx, camera.cy]),
        }

    def _world(self) -> World:
        return _world(self.series, self.index // VIEWS, self.people, self.close_ups)


@dataclass(frozen=True, kw_only=True)
class GalleryView(GeneratedView):
    """One view of sculptures and carved panels."""

    KIND, VERSION = "normals-galleries", 1

    people: float = 0.0

    def _world(self) -> World:
        return _gallery(self.series, self.index // VIEWS)


@lru_cache(maxsize=4)
def _gallery(series: int, index: int) -> World:
    return gallery_world(keyed_generator("gallery", series, index))


@lru_cache(maxsize=4)
def _world(series: int, index: int, people: float, close_ups: float) -> World:
    rng, kind = keyed_generator("world", series, index), keyed_generator("kind", series, index)
    if kind.random() >= close_ups:
        return random_world(rng, people=people)
    makers = [product_world] * 2 + [facade_world] + [portrait_world] * 2 * (people > 0)
    return makers[kind.integers(len(makers))](rng)
