"""Skin to dress a head in: borrowed from photos or painted, with brows, lips and a beard."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator

from theodolite.io.images import read_image
from theodolite.synthetic.textures import noise
from theodolite.tasks.face.data.chart import SIDE, Chart, X, Y, draw
from theodolite.tasks.face.data.subjects import Sitter

_LONDON_FROM_68 = {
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
_BORROWED_SHARE = 0.7


class Skins:
    """Makes (SIDE, SIDE, 3) reflectances on a head's chart."""

    def __init__(self, chart: Chart, sitters: Sequence[Sitter]) -> None:
        self.features = chart.features
        outlined = [(s.photos[0], s.outline) for s in sitters if s.outline is not None]
        self.borrowed = [self._borrow(read_image(path), outline) for path, outline in outlined]
        # The set was taken from one distance, so a face's size in pixels is its true size.
        sizes = np.array([outline[_LONDON_FACE[11:]].std(axis=0).sum() for _, outline in outlined])
        self.sizes = (sizes - sizes.mean()) / (sizes.std() + 1e-9) if len(sizes) else sizes

    def paint(
        self, rng: np.random.Generator, *, size: float, hair: np.ndarray, bald: bool, smile: float
    ) -> np.ndarray:
        """One person's skin.

        Args:
            size: of their head, in standard deviations. Large heads get the skins of large faces
                and more beards, as among people, which is all that a photo tells of true size.
            hair: its colour.
        """
        if self.borrowed and rng.random() < _BORROWED_SHARE:
            skin = self._mixed(rng, size)
        else:
            skin = self._painted(rng, hair)
        tone, marks = skin[SIDE // 2, SIDE // 2 + 30].copy(), self.features
        skin *= (1 + rng.uniform(0, 0.05) * grain(rng, 0.4) + 0.03 * grain(rng, 1.3))[..., None]
        folds = [np.array([[21, -12], [31, -26], [37, -42], [35, -56]]) * [s, 1] for s in (-1, 1)]
        depth = min(rng.exponential(0.05) + smile * rng.uniform(0.1, 0.5), 0.6)
        _coat(skin, depth * draw(*folds, width=2, blur=1.5), tone * [0.4, 0.3, 0.3])
        if rng.random() < 0.25:
            _coat(skin, _wrinkles(rng), tone * 0.5)
        if rng.random() < 0.3 + 0.17 * size:
            _coat(skin, self._beard(rng), hair * rng.uniform(0.6, 1.2))
        if rng.random() < 0.12 - 0.08 * size:
            lipstick = rng.uniform([0.15, 0.01, 0.02], [0.6, 0.1, 0.14])
            _coat(skin, rng.uniform(0.4, 1) * draw(marks[48:60]), lipstick)
        _coat(skin, draw(marks[36:42], marks[42:48]), tone * [0.55, 0.38, 0.4])
        _coat(skin, _scalp(rng) * (rng.uniform(0, 0.5) ** 2 if bald else 1), hair)
        return skin.clip(0, 0.95)

    def _borrow(self, photo: np.ndarray, outline: np.ndarray) -> np.ndarray:
        """A frontal photo's face on the chart, carried on beyond its edge in its own colours."""
        targets = [outline[points].mean(axis=0) for points in _LONDON_FROM_68.values()]
        bend = RBFInterpolator(self.features[list(_LONDON_FROM_68)], targets, smoothing=5)
        coarse = [cv2.resize(axis, (64, 64), interpolation=cv2.INTER_AREA) for axis in (X, Y)]
        lookup = bend(np.dstack(coarse).reshape(-1, 2)).reshape(64, 64, 2).astype(np.float32)
        lookup = cv2.resize(lookup, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        inside = np.zeros(photo.shape[:2], np.float32)
        cv2.fillPoly(inside, [outline[_LONDON_FACE].astype(np.int32)], 1)
        layers = np.dstack([(cv2.blur(photo, (2, 2)) / np.float32(255)) ** 2.2, inside])
        layers = cv2.remap(layers, lookup[..., 0] + 0.5, lookup[..., 1] + 0.5, cv2.INTER_LINEAR)
        face = layers[..., :3].copy()
        cover = cv2.GaussianBlur(cv2.erode(layers[..., 3], np.ones((11, 11))), (0, 0), 2.5)
        tone = np.median(face[cover > 0.9], axis=0)

        def spread(weights: np.ndarray, sigma: float) -> np.ndarray:
            total = cv2.GaussianBlur(face * weights[..., None], (0, 0), sigma) + 0.03 * tone
            return total / (cv2.GaussianBlur(weights, (0, 0), sigma)[..., None] + 0.03)

        # The studio's broad shading goes, since the renderer adds its own.
        bare = cover * (face.sum(axis=2) > 0.4 * tone.sum())
        shading = (spread(bare, 9).sum(axis=2, keepdims=True) / tone.sum()) ** 0.8
        blended = cover[..., None] * face + (1 - cover[..., None]) * spread(bare, 7)
        return (blended / shading).astype(np.float32)

    def _mixed(self, rng: np.random.Generator, size: float) -> np.ndarray:
        """Two sitters' skins in one, so that there are far more faces than sitters."""
        odds = np.exp(-np.square(self.sizes - 0.7 * size) / 2) + 1e-3
        pair = rng.choice(len(odds), 2, p=odds / odds.sum())
        first, second = (self.borrowed[n][:, :: rng.choice([-1, 1])] for n in pair)
        share = (rng.normal(0.5, 0.5) + 0.3 * grain(rng, 2.5)).clip(0, 1)[..., None]
        tones = first[0, 0], second[0, 0]
        tone = _tone(rng) if rng.random() < 0.4 else tones[int(share.mean() < 0.5)]
        pattern = share * (first / tones[0]) + (1 - share) * (second / tones[1])
        return (pattern ** np.float32(rng.uniform(0.6, 1.15)) * tone).astype(np.float32)

    def _painted(self, rng: np.random.Generator, hair: np.ndarray) -> np.ndarray:
        marks, tone = self.features, _tone(rng)
        skin = np.tile(tone.astype(np.float32), (SIDE, SIDE, 1))
        flush = np.exp(-((np.abs(X) - 42) ** 2 + (Y + 5) ** 2) / 700) + np.exp(-(X**2 + Y**2) / 300)
        flush = rng.uniform(0, 0.6) * flush + 0.12 * grain(rng, 1.4)
        _coat(skin, flush.clip(0, 1), tone * [1, 0.68, 0.7])
        _coat(skin, (grain(rng, 0.6) - rng.uniform(1.5, 4)).clip(0, 0.6), tone * [0.5, 0.4, 0.3])
        eyes = marks[36:42], marks[42:48]
        _coat(skin, rng.uniform(0, 0.9) * draw(*eyes, width=7, blur=3), tone * [0.5, 0.42, 0.48])
        lips = tone * rng.uniform([0.7, 0.45, 0.55], [0.95, 0.65, 0.75])
        _coat(skin, draw(marks[48:60], blur=rng.uniform(0.6, 1.6)), lips)
        lashes = draw(*(eye[:4] for eye in eyes), width=rng.uniform(1, 3.5))
        _coat(skin, rng.uniform(0.5, 1) * lashes, hair * 0.15)

        line = marks[22:27] + np.array([0, rng.normal(-2, 2.2)]) + rng.normal(0, 0.8, (5, 2))
        half = rng.uniform(1.2, 4) * np.outer([0.9, 1.1, 1, 0.8, 0.2], [0, 1])
        brow = np.vstack([line + half, (line - half)[::-1]])
        brows = draw(brow, brow * [-1, 1], blur=1.2) * (rng.uniform(0.5, 1) + 0.2 * grain(rng, 0.3))
        _coat(skin, brows.clip(0, 1), np.minimum(hair, tone) * 0.5)
        return skin

    def _beard(self, rng: np.random.Generator) -> np.ndarray:
        """From stubble to a full beard, or only about the mouth."""
        top = np.interp(np.abs(X), [0, 15, 32, 60, 105, 120], [-25, -25, -34, -22, 15, -40])
        cover = ((top + rng.normal(0, 2) * (np.abs(X) > 20) - Y) / 7).clip(0, 1)
        cover *= ((Y + rng.uniform(95, 115)) / 15).clip(0, 1) * (np.abs(X) < 122)
        if rng.random() < 0.25:
            cover *= ((36 - np.abs(X)) / 6).clip(0, 1) * (rng.choice([-46, -100]) < Y)
        cover *= 1 - draw(self.features[48:60] * [1.05, 1], blur=1.2)
        return (cover * (rng.uniform(0.15, 1.05) + 0.2 * grain(rng, 0.2))).clip(0, 0.97)


def grain(rng: np.random.Generator, roughness: float) -> np.ndarray:
    """As `noise`, but cut from a stock, which is thirty times as quick."""
    top, left = rng.integers(SIDE, size=2)
    return _stock(roughness, int(rng.integers(8)))[top : top + SIDE, left : left + SIDE]


def eye_texture(rng: np.random.Generator) -> np.ndarray:
    """(64, 64, 3) an eyeball from the front, 32 mm across. Irises differ little in size."""
    radius = np.hypot(*(np.indices((64, 64), np.float32) - 31.5)) / 2
    irises = [0.03, 0.013, 0.006], [0.1, 0.045, 0.015], [0.1, 0.1, 0.05], [0.12, 0.18, 0.24]
    iris = np.multiply(irises[rng.choice(4, p=[0.4, 0.25, 0.12, 0.23])], rng.uniform(0.5, 1.4))
    eye = np.tile(
        np.array([0.7, 0.62, 0.57], "f4") * np.float32(rng.uniform(0.6, 1.1)), (64, 64, 1)
    )
    edge = rng.normal(6, 0.25)
    _coat(eye, ((radius - 9) / 6).clip(0, 0.7), np.array([0.5, 0.25, 0.22]))
    for reach, colour in (edge, 0.4 * iris), (edge - 0.9, iris), (rng.uniform(1.3, 3), 0 * iris):
        _coat(eye, (2 * (reach - radius) + 0.5).clip(0, 1), colour)
    return eye


@cache
def _stock(roughness: float, number: int) -> np.ndarray:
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
    return ((Y - line) / 8 + 0.25 * grain(rng, 0.6)).clip(0, 1)


def _coat(canvas: np.ndarray, cover: np.ndarray, colour: np.ndarray) -> None:
    """Lay `colour` over a float32 picture, in place, by an (H, W) cover from 0 to 1."""
    cover = cover.astype(np.float32)
    flat = cv2.merge([np.full(cover.shape, channel, np.float32) for channel in colour])
    canvas[:] = cv2.blendLinear(flat, canvas, cover, 1 - cover)
