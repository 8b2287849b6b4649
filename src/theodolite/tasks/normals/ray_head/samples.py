"""What the default network sees of a labelled view."""

from dataclasses import replace
from math import sqrt

import cv2
import numpy as np

from theodolite.geometry.camera import Size
from theodolite.networks.config import STRIDE
from theodolite.synthetic.photography import degrade
from theodolite.tasks.normals.data.view import View

MULTIPLE = 2 * STRIDE
"""An input's sides are multiples of this, so that all the head's grids tile it."""
ASPECTS = (4 / 3, 4 / 3, 4 / 3, 3 / 2, 16 / 9, 1.0, 3 / 4, 5 / 2)
"""Widths over heights, of which each training batch takes one."""


def working_size(aspect: float, tokens: int) -> Size:
    """The size at which a picture of this width over height has about so many tokens."""
    cells = max(tokens * STRIDE**2 // MULTIPLE**2, 1)
    rows = min(max(round(sqrt(cells / aspect)), 1), cells)
    return rows * MULTIPLE, round(cells / rows) * MULTIPLE


def shrunk(image: np.ndarray, size: Size) -> np.ndarray:
    """A picture at another size, without aliasing."""
    halves = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(
        image, size[::-1], interpolation=cv2.INTER_AREA if halves else cv2.INTER_CUBIC
    )


def whole(view: View, size: Size) -> View:
    """All of the view, as prediction sees it."""
    return View(
        image=shrunk(view.image, size),
        normals=cv2.resize(view.normals, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT),
        camera=replace(view.camera, size=view.size).resized(size),
    )


def random_part(view: View, size: Size, rng: np.random.Generator) -> View:
    """A window of the view, perhaps mirrored, as some other camera might have taken it."""
    zoom = min(np.divide(view.size, size)) * (1 - 0.35 * rng.random() ** 2)
    window = np.minimum(zoom * np.multiply(size, np.exp(rng.normal(0, 0.03, 2))), view.size)
    height, width = np.ceil(window).astype(int).tolist()
    top, left = rng.integers(np.subtract(view.size, (height, width)) + 1).tolist()
    view = whole(view.cropped(top, left, (height, width)), size)
    if rng.random() < 0.5:
        camera = replace(view.camera, cx=size[1] - 1 - view.camera.cx)
        view = View(image=cv2.flip(view.image, 1), normals=cv2.flip(view.normals, 1), camera=camera)
        view.normals[..., 0] *= -1
    return replace(view, image=degrade(view.image, rng, strength=rng.uniform(0.3, 1.2)))
