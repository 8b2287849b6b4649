"""Generated stereo pairs with exact disparity."""

from dataclasses import dataclass

import cv2
import numpy as np

from theodolite.geometry.camera import Camera, Size
from theodolite.synthetic.scenes import random_scene
from theodolite.tasks.stereo.pair import Pair
from theodolite.training.generated import Generated


@dataclass(frozen=True, kw_only=True)
class GeneratedPair(Generated):
    """A rectified pair of a random scene, `size` pixels large."""

    KIND, VERSION = "stereo-scenes", 1

    size: Size

    def load(self) -> Pair:
        arrays = self.read()
        truth = arrays["truth"].astype(np.float32)
        return Pair(left=arrays["left"], right=arrays["right"], truth=truth)

    def render(self) -> dict[str, np.ndarray]:
        pair = generate_pair(np.random.default_rng((self.series, self.index)), self.size)
        return {"left": pair.left, "right": pair.right, "truth": np.asarray(pair.truth, "f2")}


def generate_pair(rng: np.random.Generator, size: Size) -> Pair:
    """Render a random scene from two cameras, with four rays a pixel."""
    height, width = size
    focal = width * rng.uniform(0.7, 1.6)
    camera = Camera(fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2, size=size)
    fine = camera.resized((2 * height, 2 * width))
    scene, world_from_camera = random_scene(rng)

    left, depth = scene.render(fine, np.zeros(3), world_from_camera)
    nearest = float(np.percentile(depth[::8, ::8], 1))
    baseline = width * rng.uniform(0.03, 0.22) * nearest / focal
    right, _ = scene.render(fine, baseline * world_from_camera[:, 0], world_from_camera)

    # The mean of a pixel's rays is right on a surface; across an outline, one ray must decide.
    rays = (focal * baseline / depth).astype(np.float32)
    mean = _halve(rays)
    one = rays[::2, ::2]
    disparity = np.where(np.abs(mean - one) < 0.5, mean, one)

    exposure = rng.uniform(170, 290) / max(np.percentile(left[::8, ::8], 97), 0.2)
    left, right = (cv2.convertScaleAbs(_halve(view), alpha=exposure) for view in (left, right))
    return Pair(left=left, right=right, truth=disparity)


def _halve(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
