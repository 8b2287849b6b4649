"""Resizing and augmentation of training samples for the default network."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from theodolite.geometry.camera import Size
from theodolite.synthetic.photography import degrade
from theodolite.tasks.normals.data.sample import NormalsSample
from theodolite.tasks.normals.ray_head.runner import resize_photo

ASPECTS = (4 / 3, 4 / 3, 4 / 3, 3 / 2, 16 / 9, 1.0, 3 / 4, 5 / 2)
"""Width-to-height ratios. Each training batch draws one."""


def resize_whole(sample: NormalsSample, size: Size) -> NormalsSample:
    """Resize the whole sample, in the same way as prediction does."""
    nearest = partial(cv2.resize, dsize=size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return NormalsSample(
        image=resize_photo(sample.image, size),
        normals=nearest(sample.normals),
        camera=replace(sample.camera, size=sample.size).resized(size),
        sky=None if sample.sky is None else nearest(sample.sky),
    )


def random_crop(sample: NormalsSample, size: Size, rng: np.random.Generator) -> NormalsSample:
    """Take a random crop, flip it half of the time, and change its colours, blur and noise."""
    zoom = min(np.divide(sample.size, size)) * (1 - 0.35 * rng.random() ** 2)
    window = np.minimum(zoom * np.multiply(size, np.exp(rng.normal(0, 0.03, 2))), sample.size)
    height, width = np.ceil(window).astype(int).tolist()
    top, left = rng.integers(np.subtract(sample.size, (height, width)) + 1).tolist()
    sample = resize_whole(sample.cropped(top, left, (height, width)), size)
    if rng.random() < 0.5:
        sample = sample.mirrored()
    return replace(sample, image=degrade(sample.image, rng, strength=rng.uniform(0.3, 1.2)))
