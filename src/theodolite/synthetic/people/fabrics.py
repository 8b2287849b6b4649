"""Random fabrics. Colours are gamma-encoded RGB from 0 to 1."""

import colorsys
import string
from functools import cache

import cv2
import numpy as np

from theodolite.synthetic.people.postures import weighted_choice
from theodolite.synthetic.textures import SIZE, noise, random_texture

_PATTERNS = {"plain": 13, "stripes": 1.5, "checks": 1.2, "panels": 2.5, "print": 1.5}
_SWATCHES = 24


def random_colour(rng: np.random.Generator, *, neutral: float = 0.5) -> np.ndarray:
    """Draw a (3,) colour. With probability `neutral`, it is black, white, grey, denim or khaki."""
    if rng.random() < neutral:
        usual = [(13, 13, 15), (17, 18, 26), (88, 88, 88), (45, 45, 47), (24, 32, 47), (60, 53, 41)]
        colour = rng.choice(usual) / 100 * rng.uniform(0.75, 1.2)
        return (colour + rng.normal(0, 0.012, 3)).clip(0, 1)
    return np.array(colorsys.hsv_to_rgb(rng.random(), *rng.uniform([0.15, 0.25], 0.9)))


def random_fabric(rng: np.random.Generator, *, neutral: float = 0.5) -> np.ndarray:
    """Make a (SIZE, SIZE, 3) texture of about a metre of cloth, with painted creases."""
    ground, other = (random_colour(rng, neutral=neutral).astype(np.float32) for _ in range(2))
    cloth = cv2.resize(ground[None, None], (SIZE, SIZE), interpolation=cv2.INTER_NEAREST)
    bands = np.arange(SIZE) / rng.uniform(5, 28) % 1 < rng.uniform(0.15, 0.6)
    match weighted_choice(rng, _PATTERNS):
        case "stripes":
            (cloth if rng.random() < 0.7 else cloth.swapaxes(0, 1))[bands] = other
        case "checks":
            cloth[bands] = (ground + other) / 2
            cloth[:, bands] = (cloth[:, bands] + other) / 2
        case "panels":
            for start, end in rng.integers(-40, SIZE + 40, (rng.integers(2, 9), 2, 2)).tolist():
                cv2.line(cloth, start, end, other.tolist(), int(rng.integers(2, 45)))
        case "print":
            cloth = np.float32(0.7) * _print(rng.integers(_SWATCHES)) + np.float32(0.3) * cloth
    if rng.random() < 0.3:
        cloth[_lettering(rng) > 0] = random_colour(rng)
    creases = np.roll(_creases(rng.integers(_SWATCHES)), rng.integers(SIZE, size=2), axis=(0, 1))
    return (cloth * (1 + rng.uniform(0.04, 0.17) * creases)[..., None]).clip(0, 1)


def _lettering(rng: np.random.Generator) -> np.ndarray:
    mask = np.zeros((SIZE, SIZE), np.uint8)
    for line in range(rng.integers(1, 3)):
        text = "".join(rng.choice(list(string.ascii_uppercase + string.digits), rng.integers(2, 6)))
        place = int(rng.integers(90, 125)), int(rng.integers(135, 150)) + 22 * line
        cv2.putText(mask, text, place, cv2.FONT_HERSHEY_SIMPLEX, 2.4 / len(text), (1,), 2)
    return mask


@cache
def _print(number: int) -> np.ndarray:
    return random_texture(np.random.default_rng(number))


@cache
def _creases(number: int) -> np.ndarray:
    """A (SIZE, SIZE) pattern of thin, mostly parallel ridges over broad shading."""
    rng = np.random.default_rng(number)
    drawn_out = cv2.blur(noise(rng, 1.5), (25, 2) if number % 2 else (2, 25))
    ridges = np.exp(-((4 * drawn_out / drawn_out.std()) ** 2))
    return (0.6 * noise(rng, 1.2) - 2.2 * ridges + np.roll(ridges, 2, (0, 1))).astype(np.float32)
