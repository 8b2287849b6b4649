"""The default network on a CPU, without torch: runtimes for its layers, and kernels between them.

The two coarse rounds run in overlapping tiles. The two fine rounds run on lists of cells, so that
they can skip most of them. The cores share the work, and the numbers are those of `Selector`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from theodolite.core.threads import core_count, thread_map
from theodolite.inference.runtime import Runtime
from theodolite.tasks.stereo.config import SelectorConfig
from theodolite.tasks.stereo.selector import kernels
from theodolite.tasks.stereo.selector.evidence import CandidateMaps, pixel_features
from theodolite.tasks.stereo.selector.inputs import INPUTS
from theodolite.tasks.stereo.selector.layout import HEAD_GAIN, LAYOUTS, receptive_radius
from theodolite.tasks.stereo.selector.sparse import Cells, RoundLayers

TILE = 96, 160
"""The largest (rows, columns) of a coarse round's tile, before its overlap."""
BAND_CELLS = 24_000
"""A fine round lists its cells in bands of rows, of about this many cells."""
PIECE_CELLS = 2000
"""The evidence of so many cells stays in the CPU's cache."""

Piece = tuple[np.ndarray, np.ndarray]
"""The candidates of some cells, and their evidence."""


@dataclass(frozen=True)
class TiledSelector:
    """A `Runtime` for the whole default network, made of its layers."""

    config: SelectorConfig
    encoder: Runtime
    rounds: Sequence[RoundLayers]
    """Finest first."""
    blocks: Mapping[int, Runtime]
    """The residual blocks of each coarse round, by level. Several threads call each at once."""

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        inputs = {name: array[0] for name, array in zip(INPUTS, arrays, strict=True)}
        pixels = pixel_features(inputs)[None]
        [features], [certainty], first, *deeper = self.encoder(pixels)
        skips = [np.moveaxis(maps, 1, 3) for maps in (pixels, first)] + deeper
        belief = np.stack([inputs["proposals"][0, ::8, ::8], _sigmoid(certainty[0])])
        for level, [skip] in reversed([*enumerate(skips)]):
            maps = CandidateMaps(LAYOUTS[level], belief, inputs)
            run_round = self._in_tiles if LAYOUTS[level].coarse else self._in_lists
            features, belief = run_round(level, maps, features, skip), maps.belief
        return [belief[None, :1], belief[None, 1:]]

    def _in_tiles(
        self, level: int, maps: CandidateMaps, coarser: np.ndarray, skip: np.ndarray
    ) -> np.ndarray:
        """Run a coarse round. It refines `maps.belief`, and returns (h, w, C) features."""
        layers, features, (height, width) = self.rounds[level], np.empty_like(skip), skip.shape[:2]

        def refine(tile: tuple[_Span, ...]) -> None:
            rows, columns = tile
            y, x = cells = np.mgrid[rows.read, columns.read]
            pieces, summed = _read(layers, maps, coarser, skip, y.ravel(), x.ravel())
            [[thought]] = self.blocks[level](summed[1:].reshape(1, *y.shape, -1))
            found = _decide(layers, pieces, thought.reshape(y.size, -1)).reshape(cells.shape)
            maps.belief[:, rows.kept, columns.kept] = found[:, rows.inner, columns.inner]
            features[rows.kept, columns.kept] = thought[rows.inner, columns.inner]

        overlap = 2 * ceil(receptive_radius(self.config.blocks[level]) / 2)
        rows = _spans(height, ceil(height / TILE[0]), overlap)
        # Narrower tiles keep more cores busy, until they would be mostly overlap.
        across = max(ceil(width / TILE[1]), min(core_count() // len(rows), width // (4 * overlap)))
        thread_map(refine, product(rows, _spans(width, across, overlap)))
        return features

    def _in_lists(
        self, level: int, maps: CandidateMaps, coarser: np.ndarray, skip: np.ndarray
    ) -> np.ndarray:
        """Run a fine round, like `_in_tiles`. The features of a cell that it skips are 0."""
        layers, (height, width) = self.rounds[level], skip.shape[:2]
        chosen = maps.near_edges() if self.config.edges_only else np.ones((height, width), bool)
        features = np.zeros((height, width, self.config.widths[level] if level else 0), np.float32)

        def refine(band: _Span) -> None:
            if chosen[band.kept].any():
                y, x, windows = _list_cells(chosen, band)
                pieces, summed = _read(layers, maps, coarser, skip, y, x)
                thought = layers.think(summed, windows)[1:]
                y, x = y[: len(thought)], x[: len(thought)]
                maps.belief[:, y, x] = _decide(layers, pieces, thought)
                if level:
                    features[y, x] = thought

        count = ceil(height / max(16, BAND_CELLS // width))
        thread_map(refine, _spans(height, count, receptive_radius(self.config.blocks[level])))
        return features


class _Span(NamedTuple):
    """A tile's extent along one axis."""

    kept: slice
    read: slice
    """The same with the overlap."""
    overlap: int

    @property
    def inner(self) -> slice:
        """Where `kept` lies in `read`."""
        return slice(self.kept.start - self.read.start, self.kept.stop - self.read.start)


def _spans(length: int, count: int, overlap: int) -> list[_Span]:
    """Split an axis at even cells, into at most `count` parts of about equal length."""
    edges = [*range(0, length, 2 * ceil(length / (2 * count))), length]
    return [
        _Span(slice(a, b), slice(max(a - overlap, 0), min(b + overlap, length)), overlap)
        for a, b in pairwise(edges)
    ]


def _list_cells(chosen: np.ndarray, band: _Span) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """List a band's `chosen` cells, and after them each ring of cells that the layers also read.

    Returns:
        The cells' rows, their columns, and the windows of each 3 x 3 layer, in order. A layer runs
        on the first M cells. Its (M, 9) windows hold positions in the list, which count from 1;
        0 is outside the image.
    """
    reached: np.ndarray = np.zeros_like(chosen[band.read], np.uint8)
    reached[band.inner] = chosen[band.kept]
    rings = [np.flatnonzero(reached.view(bool))]
    for _ in range(band.overlap):
        before, reached = reached, cv2.dilate(reached, np.ones((3, 3), np.uint8))
        rings.append(np.flatnonzero(reached > before))
    rows, columns = np.divmod(np.concatenate(rings), chosen.shape[1])

    counts = np.cumsum([len(ring) for ring in rings[:-1]])[::-1]
    positions = np.zeros((len(reached) + 2, chosen.shape[1] + 2), np.int64)
    windows = np.empty((counts[0], 9), np.int64)
    kernels.find_windows(rows, columns, positions, windows)
    return rows + band.read.start, columns, [windows[:count] for count in counts]


def _read(
    layers: RoundLayers,
    maps: CandidateMaps,
    coarser: np.ndarray,
    skip: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> tuple[list[Piece], np.ndarray]:
    """The pieces of a list of N cells, and their (1 + N, C) features before the 3 x 3 layers."""

    def at(features: np.ndarray, y: np.ndarray, x: np.ndarray) -> Cells:
        return features.reshape(-1, features.shape[2]), y * features.shape[1] + x

    pieces, summed = [], np.zeros((1 + len(rows), layers.width), np.float32)
    for start in range(0, len(rows), PIECE_CELLS):
        y, x, totals = (a[start : start + PIECE_CELLS] for a in (rows, columns, summed[1:]))
        pieces.append(maps.read(y, x))
        layers.read(pieces[-1][1], at(coarser, y // 2, x // 2), at(skip, y, x), totals)
    return pieces, summed


def _decide(layers: RoundLayers, pieces: list[Piece], features: np.ndarray) -> np.ndarray:
    """The (2, M) disparity and confidence of a list's first cells, from their (M, C) features."""
    beliefs = np.empty((2, len(features)), np.float32)
    starts = range(0, len(features), PIECE_CELLS)
    for start, (candidates, evidence) in zip(starts, pieces, strict=False):
        cells = slice(start, start + PIECE_CELLS)
        decided = layers.decide(features[cells])
        odds = kernels.relative_scores(evidence, decided)
        np.exp(odds, out=odds)
        votes = kernels.agreeing_weight(candidates, odds) if layers.layout.coarse else odds
        beliefs[0, cells] = kernels.choose(candidates, odds, votes) + decided[-2]
        beliefs[1, cells] = _sigmoid(HEAD_GAIN * decided[-1])
    return beliefs


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
