"""Clouds, haze and the colours of the sky, painted into a rendered picture."""

import cv2
import numpy as np

from theodolite.synthetic.textures import noise
from theodolite.synthetic.tracing import Rendering


def with_weather(view: Rendering, rng: np.random.Generator) -> np.ndarray:
    """Return the (H, W, 3) light of an outdoor view under a random sky."""
    (height, width), sky = view.depth.shape, (1 - view.coverage)[..., None]
    if not (open_sky := view.piece < 0).any():
        return view.light

    def field() -> np.ndarray:
        part = noise(rng, rng.uniform(1.3, 1.9))[:, : rng.integers(60, 200)]
        return cv2.resize(part / part.std(), (width, height))[..., None]

    usual = view.light[open_sky].mean(axis=0)
    cover = (0.5 + rng.uniform(0.3, 2.5) * (field() + rng.normal(0, 1.2))).clip(0, 1)
    clouds = usual.max() * np.exp(rng.normal(0.2, 0.25) + rng.uniform(0, 0.3) * field())
    gain = np.exp(rng.normal(0.1, 0.55)) * np.array([0.7, 0.88, 1.1]) ** rng.normal(0.3, 0.6)
    if rng.random() < 0.25:  # It is overexposed.
        gain *= rng.uniform(2, 6)
    elif rng.random() < 0.15:  # At dusk the horizon is orange.
        lowest = np.flatnonzero(open_sky.any(axis=1))[-1] + 1
        gain = gain * np.array([1.8, 0.9, 0.4]) ** (np.arange(height) / lowest)[:, None, None].clip(
            0, 1
        )
    new_sky = gain * (view.light + cover * (rng.random() < 0.7) * (clouds - view.light))
    haze = 1 - np.exp(-np.nan_to_num(view.depth, posinf=0) / 10 ** rng.uniform(2.2, 3.6))
    land = view.light + haze[..., None] * (usual - view.light)
    return (land + sky * (new_sky - land)).astype(np.float32)
