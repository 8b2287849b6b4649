"""Generated stereo pairs with exact disparity."""

from dataclasses import dataclass

import numpy as np

from theodolite.geometry.camera import Camera, Size
from theodolite.synthetic.photography import develop
from theodolite.synthetic.worlds import cluttered_scene
from theodolite.tasks.stereo.pair import Pair
from theodolite.training.generated import Generated


@dataclass(frozen=True, kw_only=True)
class GeneratedPair(Generated):
    """A rectified pair of a random scene. `size` is its (height, width)."""

    KIND, VERSION = "stereo-scenes", 2

    size: Size

    def load(self) -> Pair:
        arrays = self.read()
        truth = arrays["truth"].astype(np.float32)
        return Pair(left=arrays["left"], right=arrays["right"], truth=truth)

    def render(self) -> dict[str, np.ndarray]:
        pair = generate_pair(np.random.default_rng((self.series, self.index)), self.size)
        return {"left": pair.left, "right": pair.right, "truth": np.asarray(pair.truth, "f2")}


def generate_pair(rng: np.random.Generator, size: Size) -> Pair:
    """Render a random scene from two parallel cameras. The sky has a disparity of 0."""
    height, width = size
    focal = width * rng.uniform(0.7, 1.6)
    camera = Camera(fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2, size=size)
    scene, lighting, position, rotation = cluttered_scene(rng, camera)

    # Traced light has noise that differs between the views, and a matcher must not learn from it.
    left = scene.render(camera, position, rotation, lighting, trace=False)
    nearest = np.percentile(left.depth[::4, ::4].clip(max=100), 1)
    baseline = width * rng.uniform(0.03, 0.22) * nearest / focal
    # The right camera must stay in front of any wall beside the left one.
    _, sideways = scene.visible(camera.resized((3, 3)), position, rotation[:, ::-1])
    baseline = min(baseline, 0.7 * sideways.min())
    right_position = position + baseline * rotation[:, 0]
    right = scene.render(camera, right_position, rotation, lighting, trace=False)

    light = np.vstack([left.light, right.light])  # One exposure for both.
    images = develop(light ** rng.uniform(1, 1.5), grey=rng.uniform(0.12, 0.35))
    disparity = np.float32(focal * baseline) / left.depth
    return Pair(left=images[:height], right=images[height:], truth=disparity)
