"""Find the few best peaks of each heatmap, in NumPy, and merge those of several views."""

from functools import lru_cache

import numpy as np

PERSON_SCALE = 0.5
"""The square root of a typical person's area, as a fraction of the crop's height."""
PEAKS = 3
"""How many peaks of each heatmap are kept."""
_NARROW, _WIDE = 0.25, 0.8
"""Widths of the OKS kernel. The first tells two close feet apart; the second places a lone peak."""
_RIVAL = 0.2
"""A peak that has this fraction of another's height is its rival."""


def find_peaks(heatmaps: np.ndarray, sigmas: tuple[float, ...]) -> np.ndarray:
    """Find the peaks of each blurred heatmap, and refine them by mean shift.

    Args:
        heatmaps: (K, H, W) probabilities, which add up to 1 in each map. H and W are even.
        sigmas: `Skeleton.sigmas`.

    Returns:
        (K, PEAKS, 3) x and y in cells, and confidence, best first. The best peak's confidence is
        its expected keypoint similarity (OKS). If a map has fewer peaks, the rest have 0.
    """
    count, height, width = heatmaps.shape
    ys, xs = np.arange(height, dtype=np.float32), np.arange(width, dtype=np.float32)
    widths, down, across = _kernels(height, width, sigmas)
    heatmaps = np.maximum(heatmaps, 1e-12)  # Denormal numbers would be slow.
    blurred = down @ heatmaps @ across
    padded = np.pad(blurred, [(0, 0), (1, 1), (1, 1)])
    around = np.maximum(np.maximum(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])
    around = np.maximum(np.maximum(around[..., :-2], around[..., 1:-1]), around[..., 2:])
    heights = (blurred * (blurred == around)).reshape(count, -1)
    every = np.arange(count)
    cells, tops = np.zeros((count, PEAKS), int), np.zeros((count, PEAKS), np.float32)
    for rank in range(PEAKS):
        cells[:, rank] = best = heights.argmax(1)
        tops[:, rank] = heights[every, best]
        heights[every, best] = 0

    y, x = (2 * index.astype(np.float32) + 0.5 for index in np.divmod(cells, width // 2))
    # A peak's kernel stays clear of any rival, so that the two do not drift together.
    gaps = np.hypot(x[..., None] - x[:, None], y[..., None] - y[:, None])
    rivals = (tops[:, None] > _RIVAL * tops[..., None]) & (gaps > 0)
    nearest = np.min(gaps, axis=2, where=rivals, initial=np.inf, keepdims=True)
    own = np.clip(
        nearest / 4, np.maximum(_NARROW * widths, np.minimum(_WIDE * widths, 1)), _WIDE * widths
    )
    for _ in range(4):
        rows, columns = _gaussian(ys, y, own), _gaussian(xs, x, own)
        by_column, by_row = (rows @ heatmaps) * columns, (columns @ heatmaps.swapaxes(1, 2)) * rows
        mass = by_column.sum(2)
        x, y = by_column @ xs / mass, by_row @ ys / mass
    peaks = np.stack([x, y, mass * (tops > 2e-3 * tops[:, :1])], axis=2)
    peaks = np.take_along_axis(peaks, np.argsort(-peaks[..., 2:], axis=1, kind="stable"), axis=1)
    rows, columns = _gaussian(ys, peaks[:, :1, 1], widths), _gaussian(xs, peaks[:, :1, 0], widths)
    peaks[..., 2] *= ((rows @ heatmaps) * columns).sum(2) / peaks[:, :1, 2]
    return peaks


def merge_peaks(peaks: np.ndarray, weights: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Find the peaks of the weighted mean of V views' heatmaps, from their own peaks.

    Args:
        peaks: (V, K, P, 3) in the same pixels.
        weights: (V,) which add up to 1.
        widths: (K,) peaks that are closer than about this many pixels are one.

    Returns:
        (K, P, 3), best first.
    """
    points = np.concatenate(peaks[..., :2], axis=1)
    masses = np.concatenate(peaks[..., 2] * weights[:, None, None], axis=1)
    squared = np.square(points[:, :, None] - points[:, None]).sum(3) / widths[:, None, None] ** 2
    near, every, merged = np.exp(-0.5 * squared), np.arange(len(points)), np.zeros_like(peaks[0])
    for rank in range(peaks.shape[2]):
        best = (near * masses[:, None]).sum(2).argmax(1)
        shares = near[every, best] * masses + 1e-9 * near[every, best]
        merged[:, rank, :2] = (shares[..., None] * points).sum(1) / shares.sum(1, keepdims=True)
        merged[:, rank, 2] = (near[every, best] * masses).sum(1).clip(max=1)
        masses = masses * (near[every, best] < 0.5)
    return merged


@lru_cache(maxsize=8)
def _kernels(height: int, width: int, sigmas: tuple[float, ...]) -> tuple[np.ndarray, ...]:
    """The OKS kernels' (K, 1, 1) widths, and the two matrices that blur a map and halve it."""
    widths = 2 * PERSON_SCALE * height * np.array(sigmas, np.float32)[:, None, None]
    down, across = (
        _gaussian(cells, cells[::2] + 0.5, np.maximum(_NARROW * widths, 0.8))
        for cells in (np.arange(side, dtype=np.float32) for side in (height, width))
    )
    return widths, down, across.swapaxes(1, 2).copy()


def _gaussian(centres: np.ndarray, means: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(((centres - means[..., None]) / widths) ** 2, 40))
