"""Recognise a surface that was scanned in lines or rings, and measure the gap between them.

In such a cloud, a point's nearest neighbours are all on its own line. They give neither a normal
nor the size of the holes to fill, so the lines have to be thinned until the neighbours span a gap.
"""

import numpy as np

from theodolite.geometry.kdtree import NeighbourSearch
from theodolite.geometry.mesh import lengths

NEIGHBOURS = 16
PROBES = 300
MAX_POINTS = 100_000
MAX_WIDTH = 0.3
"""Neighbours form a line if they are less than this wide, relative to their length."""


def line_gap(points: np.ndarray) -> float | None:
    """Measure the gap between the scan lines of (N, 3) points, or return None if there are none.

    Neighbourhoods grow as the points are halved. Those of scan lines are thin at first, and turn
    into flat patches when they reach the next line.
    """
    points = points[np.random.default_rng(1).permutation(len(points))[:MAX_POINTS]]
    gaps, lines = np.full(min(PROBES, len(points)), np.nan), False
    probes, count = points[: len(gaps)], len(points)
    while count >= 4 * NEIGHBOURS:
        distances, near = NeighbourSearch(points[:count]).query(probes, NEIGHBOURS)
        patches = points[near].astype(float)
        patches -= patches.mean(axis=1, keepdims=True)
        patches = patches @ np.linalg.eigh(patches.mT @ patches)[1]
        depth, width, length = patches.std(axis=1).T
        thin = width < MAX_WIDTH * length
        if not lines and thin.mean() > 0.6:
            radii = lengths(patches[thin, :, :2])
            if np.median(radii.std(axis=1) - 0.35 * radii.mean(axis=1)) < 0:
                return None  # The points keep their distance from the axis, so they are on tubes.
            lines = True
        if lines:
            gaps = np.where(thin, np.nan, np.fmin(gaps, distances[:, -1]))
            if thin.mean() < 0.1:
                flat = np.median(depth / (width + 1e-30)) < 0.5
                return float(np.nanpercentile(gaps, 80)) if flat else None
        count = int(count / (1.4 if lines else 2))
    return None
