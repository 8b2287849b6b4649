"""Rendered views of random scenes with exact normals. Each is rendered once and then cached."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from theodolite.geometry.camera import Camera, Size
from theodolite.synthetic.photography import develop
from theodolite.synthetic.worlds import World, random_world
from theodolite.tasks.normals.data.sample import NormalsSample
from theodolite.training.generated import Generated
from theodolite.training.randomness import keyed_generator

VIEWS = 3
"""How many views are rendered of each scene."""
_STEPS = 127


@dataclass(frozen=True, kw_only=True)
class GeneratedView(Generated):
    """One view of a random scene. `people` is the fraction of scenes that contain people."""

    KIND, VERSION = "normals-views", 1

    size: Size
    people: float

    def load(self) -> NormalsSample:
        stored = self.read()
        image, steps = (
            np.asarray(cv2.imdecode(stored[k], cv2.IMREAD_COLOR)) for k in ("image", "normals")
        )
        fx, fy, cx, cy = stored["camera"].tolist()
        camera = Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=self.size)
        return NormalsSample(image=image, normals=steps * np.float32(1 / _STEPS) - 1, camera=camera)

    def render(self) -> dict[str, np.ndarray]:
        """Render the view. The sky is labelled as a wall that faces the camera."""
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


@lru_cache(maxsize=4)
def _world(series: int, index: int, people: float) -> World:
    return random_world(keyed_generator("world", series, index), people=people)
