"""The default network on a CPU, without torch: runtimes for its layers, and kernels between them.

The two coarse rounds run in overlapping tiles. The two fine rounds run on lists of cells, so that
they can skip most of them. The cores share the work, and the numbers are those of `Selector`.
"""

from collections.abc import Sequence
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
from theodolite.tasks.stereo.selector.layout import (
    HEAD_GAIN,
    LAYOUTS,
    CandidateLayout,
    receptive_radius,
)

TILE = 96, 160
"""The largest (rows, columns) of a coarse round's tile, before its overlap."""
BAND_CELLS = 24_000
"""A fine round lists its cells in bands of rows, of about this many cells."""


@dataclass(frozen=True)
class TiledSelector:
    """A `Runtime` for the whole default network, made of runtimes for each `layer_graph`."""

    config: SelectorConfig
    encoder: Runtime
    rounds: Sequence[Runtime]
    """The layers of each round, finest first. Several threads call each one at once."""

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        inputs = {name: array[0] for name, array in zip(INPUTS, arrays, strict=True)}
        pixels = pixel_features(inputs)[None]
        features, certainty, *skips = self.encoder(pixels)
        belief = np.stack([inputs["proposals"][0, ::8, ::8], _sigmoid(certainty[0, 0])])
        for level, skip in reversed([*enumerate([pixels, *skips])]):
            maps = CandidateMaps(LAYOUTS[level], belief, inputs)
            run_round = self._in_tiles if LAYOUTS[level].coarse else self._in_lists
            features, belief = run_round(level, maps, features, skip), maps.belief
        return [belief[None, :1], belief[None, 1:]]

    def _in_tiles(
        self, level: int, maps: CandidateMaps, coarser: np.ndarray, skip: np.ndarray
    ) -> np.ndarray:
        """Run a coarse round. It refines `maps.belief`, and returns the next round's features."""
        layout, (height, width) = LAYOUTS[level], skip.shape[2:]
        features = np.empty((1, self.config.widths[level - 1], height, width), np.float32)

        def refine(tile: tuple[_Span, ...]) -> None:
            rows, columns = tile
            cells = np.mgrid[rows.read, columns.read]
            candidates, evidence = maps.read(*cells)
            decided, passed_on = self.rounds[level](
                evidence.reshape(1, -1, *cells.shape[1:]),
                coarser[..., rows.halved, columns.halved].copy(),
                skip[..., rows.read, columns.read].copy(),
            )
            found = _decide(layout, candidates, evidence, decided.reshape(decided.shape[1], -1))
            for whole, part in (maps.belief, found.reshape(cells.shape)), (features, passed_on):
                whole[..., rows.kept, columns.kept] = part[..., rows.inner, columns.inner]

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
        layout, (height, width) = LAYOUTS[level], skip.shape[2:]
        chosen = maps.near_edges() if self.config.edges_only else np.ones((height, width), bool)
        channels = self.config.widths[level - 1] if level else 0
        features = np.zeros((1, channels, height, width), np.float32)

        def refine(band: _Span) -> None:
            if chosen[band.kept].any():
                rows, columns, windows = _list_cells(chosen, band)
                candidates, evidence = maps.read(rows, columns)
                decided, *passed_on = self.rounds[level](
                    evidence.reshape(-1, len(rows)),
                    _take(coarser[0], rows // 2, columns // 2),
                    _take(skip[0], rows, columns),
                    *windows,
                )
                cells = np.s_[:, rows[: decided.shape[1]], columns[: decided.shape[1]]]
                maps.belief[cells] = _decide(layout, candidates, evidence, decided)
                if passed_on:
                    features[0][cells] = passed_on[0]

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

    @property
    def halved(self) -> slice:
        """The cells of `read` at the coarser stride. The overlap must be even."""
        return slice(self.read.start // 2, (self.read.stop + 1) // 2)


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


def _take(maps: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return maps.reshape(len(maps), -1).take(rows * maps.shape[2] + columns, axis=1)


def _decide(
    layout: CandidateLayout, candidates: np.ndarray, evidence: np.ndarray, decided: np.ndarray
) -> np.ndarray:
    """The (2, N) disparity and confidence of the first N cells, from the last layer's output."""
    odds = kernels.relative_scores(evidence, decided)
    np.exp(odds, out=odds)
    votes = kernels.agreeing_weight(candidates, odds) if layout.coarse else odds
    chosen = kernels.choose(candidates, odds, votes)
    return np.stack([chosen + decided[-2], _sigmoid(HEAD_GAIN * decided[-1])])


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
