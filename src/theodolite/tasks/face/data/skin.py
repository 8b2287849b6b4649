"""Skin textures for rendered heads, from photos or procedural, with brows, lips and beards."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator

from theodolite.io.images import read_image
from theodolite.synthetic.textures import noise
from theodolite.tasks.face.data.subjects import TrainingSubject
from theodolite.tasks.face.data.uv_layout import SIDE, UvLayout, X, Y, draw

LONDON_FROM_68 = {
    **{0: [109], 2: [111], 3: [125], 5: [126], 6: [127], 7: [128], 8: [129]},
    **{9: [130], 10: [131], 11: [132], 13: [133], 14: [114], 16: [112]},
    **{30: [54, 60], 31: [64], 33: [55], 35: [69]},
    **{36: [18], 37: [19, 20], 38: [20, 21], 39: [22], 40: [29, 30], 41: [28, 29]},
    **{42: [23], 43: [24, 25], 44: [25, 26], 45: [27], 46: [32, 33], 47: [31, 32]},
    **{48 + n: [87 + n] for n in range(7)},
    **{55 + n: [108 - n] for n in range(5)},
    62: [96, 101],
}
_LONDON_FACE = [*range(134, 145), 112, 113, 114, *range(133, 124, -1), 111, 110, 109]
_TONES = np.array([[0.66, 0.45, 0.36], [0.52, 0.31, 0.2], [0.27, 0.13, 0.07], [0.08, 0.04, 0.027]])
_PHOTO_TEXTURE_SHARE = 0.7


class SkinPainter:
    """Makes random (SIDE, SIDE, 3) albedo textures in a head's UV layout."""

    def __init__(self, layout: UvLayout, subjects: Sequence[TrainingSubject]) -> None:
        self.features = layout.features
        outlined = [(s.photos[0], s.outline) for s in subjects if s.outline is not None]
        self.photo_textures = [
            self._texture_from_photo(read_image(path), outline) for path, outline in outlined
        ]
        # All London photos were taken from one distance, so size in pixels gives true size.
        sizes = np.array([outline[_LONDON_FACE[11:]].std(axis=0).sum() for _, outline in outlined])
        self.sizes = (sizes - sizes.mean()) / (sizes.std() + 1e-9) if len(sizes) else sizes

    def paint(
        self, rng: np.random.Generator, *, size: float, hair: np.ndarray, bald: bool, smile: float
    ) -> np.ndarray:
        """Make one person's skin texture.

        Args:
            size: the head's size, in standard deviations. Large heads get textures from large
                faces, and more beards. That is all the evidence of true size in a real photo too.
            hair: the hair colour.
        """
        if self.photo_textures and rng.random() < _PHOTO_TEXTURE_SHARE:
            skin = self._mixed(rng, size)
        else:
            skin = self._painted(rng, hair)
        tone, marks = skin[SIDE // 2, SIDE // 2 + 30].copy(), self.features
        skin *= (1 + rng.uniform(0, 0.05) * cached_noise(rng, 0.4) + 0.03 * cached_noise(rng, 1.3))[
            ..., None
        ]
        folds = [np.array([[21, -12], [31, -26], [37, -42], [35, -56]]) * [s, 1] for s in (-1, 1)]
        depth = min(rng.exponential(0.05) + smile * rng.uniform(0.1, 0.5), 0.6)
        _blend(skin, depth * draw(*folds, width=2, blur=1.5), tone * [0.4, 0.3, 0.3])
        if rng.random() < 0.25:
            _blend(skin, _wrinkles(rng), tone * 0.5)
        if rng.random() < 0.3 + 0.17 * size:
            _blend(skin, self._beard(rng), hair * rng.uniform(0.6, 1.2))
        if rng.random() < 0.12 - 0.08 * size:
            lipstick = rng.uniform([0.15, 0.01, 0.02], [0.6, 0.1, 0.14])
            _blend(skin, rng.uniform(0.4, 1) * draw(marks[48:60]), lipstick)
        _blend(skin, draw(marks[36:42], marks[42:48]), tone * [0.55, 0.38, 0.4])
        _blend(skin, _scalp(rng) * (rng.uniform(0, 0.5) ** 2 if bald else 1), hair)
        return skin.clip(0, 0.95)

    def _texture_from_photo(self, photo: np.ndarray, outline: np.ndarray) -> np.ndarray:
        """Warp a frontal photo into the UV layout, and extend its colours beyond the face."""
        targets = [outline[points].mean(axis=0) for points in LONDON_FROM_68.values()]
        bend = RBFInterpolator(self.features[list(LONDON_FROM_68)], targets, smoothing=5)
        coarse = [cv2.resize(axis, (64, 64), interpolation=cv2.INTER_AREA) for axis in (X, Y)]
        lookup = bend(np.dstack(coarse).reshape(-1, 2)).reshape(64, 64, 2).astype(np.float32)
        lookup = cv2.resize(lookup, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        inside = np.zeros(photo.shape[:2], np.float32)
        cv2.fillPoly(inside, [outline[_LONDON_FACE].astype(np.int32)], 1)
        layers = np.dstack([(cv2.blur(photo, (2, 2)) / np.float32(255)) ** 2.2, inside])
        layers = cv2.remap(layers, lookup[..., 0] + 0.5, lookup[..., 1] + 0.5, cv2.INTER_LINEAR)
        face = layers[..., :3].copy()
        alpha = cv2.GaussianBlur(cv2.erode(layers[..., 3], np.ones((11, 11))), (0, 0), 2.5)
        tone = np.median(face[alpha > 0.9], axis=0)

        def spread(weights: np.ndarray, sigma: float) -> np.ndarray:
            total = cv2.GaussianBlur(face * weights[..., None], (0, 0), sigma) + 0.03 * tone
            return total / (cv2.GaussianBlur(weights, (0, 0), sigma)[..., None] + 0.03)

        # Remove the photo's low-frequency shading, since the renderer adds its own.
        bare = alpha * (face.sum(axis=2) > 0.4 * tone.sum())
        shading = (spread(bare, 9).sum(axis=2, keepdims=True) / tone.sum()) ** 0.8
        blended = alpha[..., None] * face + (1 - alpha[..., None]) * spread(bare, 7)
        return (blended / shading).astype(np.float32)

    def _mixed(self, rng: np.random.Generator, size: float) -> np.ndarray:
        """Blend the textures of two subjects, to get far more faces than there are subjects."""
        probabilities = np.exp(-np.square(self.sizes - 0.7 * size) / 2) + 1e-3
        pair = rng.choice(len(probabilities), 2, p=probabilities / probabilities.sum())
        first, second = (self.photo_textures[n][:, :: rng.choice([-1, 1])] for n in pair)
        share = (rng.normal(0.5, 0.5) + 0.3 * cached_noise(rng, 2.5)).clip(0, 1)[..., None]
        tones = first[0, 0], second[0, 0]
        tone = _tone(rng) if rng.random() < 0.4 else tones[int(share.mean() < 0.5)]
        pattern = share * (first / tones[0]) + (1 - share) * (second / tones[1])
        return (pattern ** np.float32(rng.uniform(0.6, 1.15)) * tone).astype(np.float32)

    def _painted(self, rng: np.random.Generator, hair: np.ndarray) -> np.ndarray:
        marks, tone = self.features, _tone(rng)
        skin = np.tile(tone.astype(np.float32), (SIDE, SIDE, 1))
        flush = np.exp(-((np.abs(X) - 42) ** 2 + (Y + 5) ** 2) / 700) + np.exp(-(X**2 + Y**2) / 300)
        flush = rng.uniform(0, 0.6) * flush + 0.12 * cached_noise(rng, 1.4)
        _blend(skin, flush.clip(0, 1), tone * [1, 0.68, 0.7])
        _blend(
            skin,
            (cached_noise(rng, 0.6) - rng.uniform(1.5, 4)).clip(0, 0.6),
            tone * [0.5, 0.4, 0.3],
        )
        eyes = marks[36:42], marks[42:48]
        _blend(skin, rng.uniform(0, 0.9) * draw(*eyes, width=7, blur=3), tone * [0.5, 0.42, 0.48])
        lips = tone * rng.uniform([0.7, 0.45, 0.55], [0.95, 0.65, 0.75])
        _blend(skin, draw(marks[48:60], blur=rng.uniform(0.6, 1.6)), lips)
        lashes = draw(*(eye[:4] for eye in eyes), width=rng.uniform(1, 3.5))
        _blend(skin, rng.uniform(0.5, 1) * lashes, hair * 0.15)

        line = marks[22:27] + np.array([0, rng.normal(-2, 2.2)]) + rng.normal(0, 0.8, (5, 2))
        half = rng.uniform(1.2, 4) * np.outer([0.9, 1.1, 1, 0.8, 0.2], [0, 1])
        brow = np.vstack([line + half, (line - half)[::-1]])
        brows = draw(brow, brow * [-1, 1], blur=1.2) * (
            rng.uniform(0.5, 1) + 0.2 * cached_noise(rng, 0.3)
        )
        _blend(skin, brows.clip(0, 1), np.minimum(hair, tone) * 0.5)
        return skin

    def _beard(self, rng: np.random.Generator) -> np.ndarray:
        """Make the alpha mask of a beard: from stubble to a full one, or only around the mouth."""
        top = np.interp(np.abs(X), [0, 15, 32, 60, 105, 120], [-25, -25, -34, -22, 15, -40])
        alpha = ((top + rng.normal(0, 2) * (np.abs(X) > 20) - Y) / 7).clip(0, 1)
        alpha *= ((Y + rng.uniform(95, 115)) / 15).clip(0, 1) * (np.abs(X) < 122)
        if rng.random() < 0.25:
            alpha *= ((36 - np.abs(X)) / 6).clip(0, 1) * (rng.choice([-46, -100]) < Y)
        alpha *= 1 - draw(self.features[48:60] * [1.05, 1], blur=1.2)
        return (alpha * (rng.uniform(0.15, 1.05) + 0.2 * cached_noise(rng, 0.2))).clip(0, 0.97)


def cached_noise(rng: np.random.Generator, roughness: float) -> np.ndarray:
    """Cut a random window from cached `noise`. It is thirty times faster than making new noise."""
    top, left = rng.integers(SIDE, size=2)
    return _noise_tile(roughness, int(rng.integers(8)))[top : top + SIDE, left : left + SIDE]


def eye_texture(rng: np.random.Generator) -> np.ndarray:
    """Make a (64, 64, 3) texture of an eyeball, 32 mm across. Irises vary little in size."""
    radius = np.hypot(*(np.indices((64, 64), np.float32) - 31.5)) / 2
    irises = [0.03, 0.013, 0.006], [0.1, 0.045, 0.015], [0.1, 0.1, 0.05], [0.12, 0.18, 0.24]
    iris = np.multiply(irises[rng.choice(4, p=[0.4, 0.25, 0.12, 0.23])], rng.uniform(0.5, 1.4))
    eye = np.tile(
        np.array([0.7, 0.62, 0.57], "f4") * np.float32(rng.uniform(0.6, 1.1)), (64, 64, 1)
    )
    edge = rng.normal(6, 0.25)
    _blend(eye, ((radius - 9) / 6).clip(0, 0.7), np.array([0.5, 0.25, 0.22]))
    for reach, colour in (edge, 0.4 * iris), (edge - 0.9, iris), (rng.uniform(1.3, 3), 0 * iris):
        _blend(eye, (2 * (reach - radius) + 0.5).clip(0, 1), colour)
    return eye


@cache
def _noise_tile(roughness: float, number: int) -> np.ndarray:
    return np.tile(noise(np.random.default_rng([number, round(10 * roughness)]), roughness), (2, 2))


def _tone(rng: np.random.Generator) -> np.ndarray:
    depth = 3 * rng.random() ** 1.5
    tone = [np.interp(depth, range(4), channel) for channel in _TONES.T]
    return np.array(tone) * np.exp(rng.normal(0, 0.04, 3))


def _wrinkles(rng: np.random.Generator) -> np.ndarray:
    across = np.linspace(-1, 1, 7)
    brow = [np.c_[45 * across, y + rng.normal(0, 1, 7)] for y in rng.uniform(56, 85, 4)]
    bags = [np.c_[s * 32 + 14 * across, rng.normal(15, 2) + 5 * across**2] for s in (-1, 1)]
    feet = [np.array([[s * 49, 28], [s * 62, rng.normal(26, 7)]]) for s in (-1, 1) * 3]
    return rng.uniform(0.3, 0.9) * draw(*brow, *bags, *feet, width=1, blur=0.9)


def _scalp(rng: np.random.Generator) -> np.ndarray:
    brow, temple = rng.normal(90, 9), rng.normal(88, 11)
    heights = [brow, temple, 60, 45, rng.uniform(-5, 30), 42, 42]
    line = np.interp(np.abs(X[0]), [0, 45, 72, 95, 112, 124, 160], heights).astype(np.float32)
    return ((Y - line) / 8 + 0.25 * cached_noise(rng, 0.6)).clip(0, 1)


def _blend(canvas: np.ndarray, alpha: np.ndarray, colour: np.ndarray) -> None:
    """Blend `colour` into a float32 image in place, with an (H, W) alpha from 0 to 1."""
    alpha = alpha.astype(np.float32)
    flat = cv2.merge([np.full(alpha.shape, channel, np.float32) for channel in colour])
    canvas[:] = cv2.blendLinear(flat, canvas, alpha, 1 - alpha)
