"""Generated stereo pairs with exact disparity."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.cache import cache_folder
from theodolite.geometry.camera import Camera, Size
from theodolite.render.scenes import random_scene
from theodolite.tasks.stereo.pair import Pair
from theodolite.training.prepared import prepare_files, read_prepared

VERSION = 1
"""Part of the cache's key: raise it when a change here or in `render` changes the pictures."""


@dataclass(frozen=True, kw_only=True)
class GeneratedPair:
    """A scene that is rendered once, by `render_missing`, and then read from the cache."""

    seed: tuple[int, int]
    size: Size
    path: Path

    def load(self) -> Pair:
        arrays = read_prepared(self.path)
        truth = arrays["truth"].astype(np.float32)
        return Pair(left=arrays["left"], right=arrays["right"], truth=truth)


def generated_pairs(count: int, size: Size, *, series: int = 0) -> list[GeneratedPair]:
    """The first scenes of an endless series, so that a larger set reuses a smaller one's files."""
    folder = cache_folder("stereo-scenes", version=VERSION, size=size, series=series)
    return [
        GeneratedPair(seed=(series, index), size=size, path=folder / f"{index:06}.npz")
        for index in range(count)
    ]


def render_missing(scenes: Sequence[GeneratedPair]) -> None:
    """Render the scenes that are not in the cache yet."""

    def render(index: int) -> dict[str, np.ndarray]:
        pair = generate_pair(np.random.default_rng(scenes[index].seed), scenes[index].size)
        return {"left": pair.left, "right": pair.right, "truth": np.asarray(pair.truth, "f2")}

    prepare_files([scene.path for scene in scenes], render, what="generated scenes")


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
