"""Augment labelled pairs with random crops and the flaws of real cameras."""

from dataclasses import replace
from math import ceil, floor

import cv2
import numpy as np

from theodolite.geometry.camera import Size
from theodolite.tasks.stereo.matcher.matching import Matches, census_image, match
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.selector.inputs import make_inputs


def augment(pair: Pair, size: Size, rng: np.random.Generator) -> Pair:
    """Take a random crop of `size`, and add the flaws of two different cameras."""
    pair = random_crop(pair, size, rng)
    left, right = _camera_effects(pair.left, pair.right, rng)
    return replace(pair, left=left, right=right)


def training_sample(pair: Pair, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Match a labelled pair, and return the default network's inputs and the `truth`.

    The matcher searches a little more than the true range, as it does with an estimated range.
    """
    truth, left, right = np.asarray(pair.truth), census_image(pair.left), census_image(pair.right)
    raw = pair.raw
    if raw is None:
        known = truth[np.isfinite(truth)]
        low, high = (known.min(), known.max()) if known.size else (0, 32)
        low, high = floor(low - rng.uniform(1, 12)), ceil(high + rng.uniform(1, 20))
        matches = match(left, right, low, high)
        if rng.random() < 0.06:  # A depth camera gives a map with holes, and nothing else.
            raw = matches.checked
    if raw is not None:
        matches = Matches.from_map(left, right, raw)
    return make_inputs(pair.left, matches) | {"truth": truth[None]}


def random_crop(pair: Pair, size: Size, rng: np.random.Generator) -> Pair:
    """Take a random crop of `size`, rescaled and sheared. The colours are not changed."""
    height, width = size
    source_height, source_width = pair.left.shape[:2]
    step = np.exp(rng.uniform(-0.45, 0.3))  # Source pixels per pixel of the crop.
    across = min(step, source_width / width)
    down = min(step * np.exp(rng.normal(0, 0.1)), source_height / height)
    x = rng.uniform(0, max(source_width - width * across, 0))
    y = rng.uniform(0, max(source_height - height * down, 0))
    if rng.random() < 0.15:
        y, down = y + (height - 1) * down, -down
    source_from_left = np.array([[across, 0, x], [0, down, y]])

    def warp(image: np.ndarray, matrix: np.ndarray, interpolation: int) -> np.ndarray:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (width, height), None, flags, cv2.BORDER_REFLECT)

    # Sliding the right crop takes a constant off the disparities, and shearing it tilts the scene.
    slide, shear = 0.0, rng.normal(0, 0.04) * (rng.random() < 0.3)
    tilt = shear * (np.arange(height)[:, None] - height / 2)
    truth, raw = (
        None if values is None else warp(values, source_from_left, cv2.INTER_NEAREST) / across
        for values in (pair.truth, pair.raw)
    )
    if truth is not None and rng.random() < 0.7 and not np.isnan(truth).all():
        slide = min(float(np.nanmin(truth)) + rng.uniform(-5, 10), x / across)
    truth, raw = (None if v is None else (v - slide + tilt).astype("f4") for v in (truth, raw))
    drift, roll = rng.normal(0, [0.25, 0.0006]) * (rng.random() < 0.5)
    source_from_right = source_from_left + np.array(
        [[0, across * shear, across * (tilt[0, 0] - slide)], [roll, 0, drift - roll * width / 2]]
    )
    return Pair(
        left=warp(pair.left, source_from_left, cv2.INTER_CUBIC),
        right=warp(pair.right, source_from_right, cv2.INTER_CUBIC),
        truth=truth,
        raw=raw,
    )


def _camera_effects(
    left: np.ndarray, right: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    height, width = left.shape[:2]
    grey = rng.random() < 0.25
    saturation = 0 if grey else rng.uniform(0.3, 1.2)
    mixing = saturation * np.eye(3)[rng.permutation(3)] + (1 - saturation) / 3
    gamma, gain = np.exp(rng.normal([0, -0.05], [0.2, 0.18]))
    blur = rng.uniform(0.3, 1.0) * (rng.random() < 0.35)
    noise = 0.2 * 16 ** rng.random() ** 1.5
    quality = int(rng.integers(50, 98)) if rng.random() < 0.06 else None
    mismatch = rng.choice(
        [0.01, 0.04, 0.12], p=[0.5, 0.35, 0.15]
    )  # How far the two cameras differ.

    views = []
    for view in (left, right):
        curve = gain * 255 * np.linspace(0, 1, 256) ** (gamma * np.exp(rng.normal(0, mismatch)))
        light: np.ndarray = cv2.transform(cv2.LUT(view, curve.astype(np.float32)), mixing)
        patches = rng.normal(1, mismatch, (3, 4)).astype(np.float32)
        light *= cv2.resize(patches, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]
        if rng.random() < 0.06:  # Glare on one lens.
            glare = rng.normal(-0.7, 1, rng.integers(2, 12, 2)).astype(np.float32)
            glare = cv2.resize(glare, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 1.5)
            light += glare[..., None] * np.float32(rng.uniform(30, 200))
        if blur:
            light = cv2.GaussianBlur(light, (5, 5), blur * rng.uniform(0.8, 1.25))
        light += noise * rng.standard_normal((height, width, 1), np.float32)
        view = np.rint(light.clip(0, 255)).astype(np.uint8)
        if quality is not None:
            packed = cv2.imencode(".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            view = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
        views.append(view)
    return views
