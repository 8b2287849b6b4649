"""Find the few best peaks of each heatmap, in NumPy."""

import numpy as np

PERSON_SCALE = 0.5
"""The square root of a typical person's area, as a fraction of the crop's height."""
PEAKS = 4
"""How many peaks of each heatmap are kept."""


def find_peaks(heatmaps: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Find the places that have the highest expected keypoint similarity (OKS).

    Those are the peaks of a heatmap after blurring with the OKS kernel, refined by mean shift.

    Args:
        heatmaps: (K, H, W) probabilities, which add up to 1 in each map.
        sigmas: (K,) as in `Skeleton.sigmas`.

    Returns:
        (K, PEAKS, 3) x and y in cells, and the expected OKS there. The best peak comes first. If
        a map has fewer peaks, the rest have an expected OKS of 0.
    """
    count, height, width = heatmaps.shape
    ys, xs = np.arange(height, dtype=np.float32), np.arange(width, dtype=np.float32)
    widths = (2 * PERSON_SCALE * height * sigmas).astype(np.float32)[:, None, None]

    def gaussian(centres: np.ndarray, means: np.ndarray) -> np.ndarray:
        # The bound keeps the values from becoming denormal numbers, which are slow.
        return np.exp(-0.5 * np.minimum(((centres - means[..., None]) / widths) ** 2, 40))

    heatmaps = np.maximum(heatmaps, 1e-12)
    blurred = gaussian(ys, ys) @ heatmaps @ gaussian(xs, xs)
    padded = np.pad(blurred, [(0, 0), (1, 1), (1, 1)])
    around = np.maximum(np.maximum(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])
    around = np.maximum(np.maximum(around[..., :-2], around[..., 1:-1]), around[..., 2:])
    heights = np.where(blurred == around, blurred, 0).reshape(count, -1)
    cells, found = np.zeros((count, PEAKS), int), np.zeros((count, PEAKS), bool)
    for rank in range(PEAKS):
        cells[:, rank] = best = heights.argmax(1)
        found[:, rank] = heights[range(count), best] > 1e-3
        heights[range(count), best] = 0

    x, y = xs[cells % width], ys[cells // width]
    for _ in range(4):
        rows, columns = gaussian(ys, y), gaussian(xs, x)
        by_column, by_row = (rows @ heatmaps) * columns, (columns @ heatmaps.swapaxes(1, 2)) * rows
        mass = by_column.sum(2)
        x, y = by_column @ xs / mass, by_row @ ys / mass
    return np.stack([x, y, mass * found], axis=2)
