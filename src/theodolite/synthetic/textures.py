"""Random textures for generated scenes, from blank paint to dense detail."""

from collections.abc import Callable
from functools import cache, partial

import cv2
import numpy as np
from scipy import fft

SIZE = 256

PHOTOS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket")
"""Pictures that come with scikit-image, all CC0 or in the public domain."""
_FREQUENCIES = np.hypot(fft.fftfreq(SIZE)[:, None], fft.rfftfreq(SIZE), dtype=np.float32)
_FREQUENCIES[0, 0] = np.inf


def random_texture(rng: np.random.Generator, *, faces: bool = True) -> np.ndarray:
    """Make a (SIZE, SIZE, 3) float32 RGB texture, with values in [0, 1].

    Some are crops of photos. With `faces=False`, no photo shows a person.
    """
    photos = [name for name in PHOTOS if faces or name not in ("astronaut", "camera")]
    makers: dict[Callable[[np.random.Generator], np.ndarray], float] = {
        _clouds: 0.22,
        _dead_leaves: 0.2,
        partial(_photo, photos): 0.24,
        _print: 0.1,
        _tiles: 0.08,
        _paint: 0.16,
    }
    texture = list(makers)[rng.choice(len(makers), p=list(makers.values()))](rng).astype(np.float32)
    mean = np.array(cv2.mean(texture)[:3], np.float32)
    contrast = 1.0 if rng.random() < 0.6 else rng.uniform(0.1, 0.8)
    grain = 1 + rng.uniform(0, 0.3) ** 2 * noise(rng, roughness=rng.uniform(0.2, 1))[..., None]
    return np.clip((mean + contrast * (texture - mean)) * grain, 0, 1)


def noise(rng: np.random.Generator, roughness: float) -> np.ndarray:
    """Make (SIZE, SIZE) noise with unit variance and a spectrum of frequency ** -roughness."""
    spectrum = rng.standard_normal((*_FREQUENCIES.shape, 2)).astype(np.float32).view(np.complex64)
    field = fft.irfft2(spectrum[..., 0] * _FREQUENCIES ** np.float32(-roughness))
    return field / field.std()


def _colour(rng: np.random.Generator) -> np.ndarray:
    return np.clip(rng.uniform(0.08, 0.9) + rng.normal(0, rng.uniform(0, 0.25), 3), 0.02, 1)


def _paint(rng: np.random.Generator) -> np.ndarray:
    return _colour(rng) * (1 + rng.uniform(0, 0.04) * noise(rng, rng.uniform(0.8, 2))[..., None])


def _clouds(rng: np.random.Generator) -> np.ndarray:
    field = noise(rng, rng.uniform(0.6, 1.8))
    if rng.random() < 0.3:  # Stretch it into wood grain or weave.
        field = cv2.blur(field, (int(rng.integers(5, 60)), 1))
    blend = np.clip(0.5 + rng.uniform(0.15, 0.8) * field / field.std(), 0, 1)[..., None]
    return blend * _colour(rng) + (1 - blend) * _colour(rng)


def _dead_leaves(rng: np.random.Generator) -> np.ndarray:
    """Overlapping polygons of all sizes, which have the statistics of natural images."""
    palette = [_colour(rng) for _ in range(rng.integers(2, 10))]
    texture = np.full((SIZE, SIZE, 3), palette[0], np.float32)
    for radius in np.sort(3 / np.sqrt(rng.uniform(0.001, 1, int(10 ** rng.uniform(1, 3)))))[::-1]:
        corners = rng.uniform(0, SIZE, 2) + rng.normal(0, radius, (rng.integers(3, 8), 2))
        colour = palette[rng.integers(len(palette))] * rng.uniform(0.7, 1.1)
        cv2.fillConvexPoly(texture, cv2.convexHull(corners.astype(np.int32)), colour.tolist())
    return texture


def _print(rng: np.random.Generator) -> np.ndarray:
    """A few sharp strokes on a plain background, like a label, a sign or a road marking."""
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
