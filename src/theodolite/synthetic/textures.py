"""Random textures, from blank paint to dense clutter, for generated scenes."""

from collections.abc import Callable
from functools import cache, partial

import cv2
import numpy as np

SIZE = 256

PHOTOS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket")
"""Pictures that come with scikit-image, all CC0 or in the public domain."""


def random_texture(rng: np.random.Generator, *, faces: bool = True) -> np.ndarray:
    """(SIZE, SIZE, 3) float32 reflectances in [0, 1]. Some are photos, and may show `faces`."""
    photos = [name for name in PHOTOS if faces or name not in ("astronaut", "camera")]
    makers: dict[Callable[[np.random.Generator], np.ndarray], float] = {
        _clouds: 0.22,
        _dead_leaves: 0.2,
        partial(_photo, photos): 0.24,
        _print: 0.1,
        _tiles: 0.08,
        _paint: 0.16,
    }
    texture = list(makers)[rng.choice(len(makers), p=list(makers.values()))](rng)
    mean = texture.mean(axis=(0, 1))
    contrast = 1.0 if rng.random() < 0.6 else rng.uniform(0.1, 0.8)
    grain = 1 + rng.uniform(0, 0.3) ** 2 * noise(rng, roughness=rng.uniform(0.2, 1))[..., None]
    return np.clip((mean + contrast * (texture - mean)) * grain, 0, 1).astype(np.float32)


def random_stencil(rng: np.random.Generator, kind: str) -> np.ndarray:
    """(SIZE, SIZE) bool: what is left of a card cut as an "outline", "foliage" or a "fence"."""
    y, x = np.indices((SIZE, SIZE)) / (SIZE / 2) - 1
    if kind == "fence":
        bars = [(axis * rng.uniform(1, 6)) % 1 < rng.uniform(0.08, 0.5) for axis in (x, y)]
        return bars[0] | bars[1] if rng.random() < 0.6 else bars[0]
    if kind == "foliage":
        return noise(rng, rng.uniform(0.7, 1.2)) > 3 * (x**2 + y**2) - rng.uniform(0.5, 1.5)
    return noise(rng, rng.uniform(1.8, 2.6)) > 4 * (x**2 + y**2) - 1.8


def noise(rng: np.random.Generator, roughness: float) -> np.ndarray:
    """(SIZE, SIZE) noise of unit deviation whose amplitude falls as frequency ** -roughness."""
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE))
    frequency[0, 0] = np.inf
    spectrum = rng.standard_normal((*frequency.shape, 2)) @ [1, 1j] * frequency**-roughness
    field = np.fft.irfft2(spectrum)
    return (field / field.std()).astype(np.float32)


def _colour(rng: np.random.Generator) -> np.ndarray:
    return np.clip(rng.uniform(0.08, 0.9) + rng.normal(0, rng.uniform(0, 0.25), 3), 0.02, 1)


def _paint(rng: np.random.Generator) -> np.ndarray:
    return _colour(rng) * (1 + rng.uniform(0, 0.04) * noise(rng, rng.uniform(0.8, 2))[..., None])


def _clouds(rng: np.random.Generator) -> np.ndarray:
    field = noise(rng, rng.uniform(0.6, 1.8))
    if rng.random() < 0.3:  # Drawn out into wood grain or weave.
        field = cv2.blur(field, (int(rng.integers(5, 60)), 1))
    blend = np.clip(0.5 + rng.uniform(0.15, 0.8) * field / field.std(), 0, 1)[..., None]
    return blend * _colour(rng) + (1 - blend) * _colour(rng)


def _dead_leaves(rng: np.random.Generator) -> np.ndarray:
    palette = [_colour(rng) for _ in range(rng.integers(2, 10))]
    texture = np.full((SIZE, SIZE, 3), palette[0], np.float32)
    for radius in np.sort(3 / np.sqrt(rng.uniform(0.001, 1, int(10 ** rng.uniform(1, 3)))))[::-1]:
        corners = rng.uniform(0, SIZE, 2) + rng.normal(0, radius, (rng.integers(3, 8), 2))
        colour = palette[rng.integers(len(palette))] * rng.uniform(0.7, 1.1)
        cv2.fillConvexPoly(texture, cv2.convexHull(corners.astype(np.int32)), colour.tolist())
    return texture


def _print(rng: np.random.Generator) -> np.ndarray:
    """Labels, signs and road markings: a few sharp strokes on a plain ground."""
    texture = _paint(rng).astype(np.float32)
    for _ in range(rng.integers(1, 25)):
        start = rng.integers(0, SIZE, 2)
        strokes = start + np.cumsum(rng.normal(0, 10 ** rng.uniform(0.5, 2), (6, 2)), axis=0)
        if rng.random() < 0.5:
            axis = rng.integers(2)
            strokes[:, axis] = start[axis]
        thickness = int(rng.integers(1, 7))
        cv2.polylines(texture, [strokes.astype(np.int32)], False, _colour(rng).tolist(), thickness)
    return texture


def _tiles(rng: np.random.Generator) -> np.ndarray:
    counts = rng.integers(1, 14, 2)
    y, x = np.indices((SIZE, SIZE)) * counts[:, None, None] / SIZE
    shades = 1 + rng.normal(0, rng.uniform(0, 0.25), (*counts, 1))
    joint = (y % 1 < rng.uniform(0, 0.4)) | (x % 1 < rng.uniform(0, 0.4))
    tiles = _colour(rng) * shades[y.astype(int), x.astype(int)]
    return np.where(joint[..., None], _colour(rng), tiles)


def _photo(names: list[str], rng: np.random.Generator) -> np.ndarray:
    photo = _load_photo(names[rng.integers(len(names))])
    side = rng.integers(120, min(photo.shape[:2]))
    top, left = (rng.integers(length - side) for length in photo.shape[:2])
    crop = np.rot90(photo[top : top + side, left : left + side], int(rng.integers(4)))
    crop = cv2.resize(crop, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return np.atleast_3d(crop) / 255 * rng.uniform(0.6, 1.2, 3)


@cache
def _load_photo(name: str) -> np.ndarray:
    from skimage import data

    return getattr(data, name)()
