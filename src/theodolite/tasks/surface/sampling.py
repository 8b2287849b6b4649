"""Draw an even sample of a cloud without its outliers, and estimate its spacing and noise."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.kdtree import NeighbourSearch
from theodolite.tasks.surface.neighbours import bounds, fit_planes, one_per_voxel
from theodolite.tasks.surface.scan_lines import line_gap
from theodolite.tasks.surface.spectral.grid import PoissonGrid

MAX_EXAMINED = 200_000
"""At most this many points, drawn at random, are checked for outliers."""
MAX_SAMPLED = 30_000
"""At most this many of those points, spread evenly, make up the sample."""
SEED = 0x7E0D0117E
"""An unusual seed, since a cloud that was generated with the same one gets a biased sample."""
MIN_POINTS = 50
ISOLATION = 2.2
"""A point is isolated if its neighbours are this many times farther away than is typical."""
MAX_FLAT_ROUGHNESS = 0.02
POINTS_PER_GAP = 3
"""Scan lines are thinned to about this many points in the length of the gap between them."""


@dataclass(frozen=True, kw_only=True)
class CloudSample:
    """An evenly spread sample of a cloud's inliers, with the cloud's point spacing and noise."""

    inliers: np.ndarray
    """The indices in the cloud of all the points that were checked and are not outliers.

    Scan lines are thinned.
    """
    indices: np.ndarray
    """(M,) indices in the cloud of the sample's `points`."""
    points: np.ndarray
    neighbours: np.ndarray
    """(M, K) indices of each point's nearest neighbours in the sample, starting with itself."""
    areas: np.ndarray
    """(M,) surface area that each point represents."""
    spacing: float
    """The typical distance between points: the square root of the area per point."""
    noise: float
    """The standard deviation of the points about the surface."""
    outlier_share: float
    line_gap: float | None
    """The distance between the lines or rings, if the surface was scanned in that way."""


def sample_cloud(points: np.ndarray) -> CloudSample:
    """Sample (N, 3) float32 points. Duplicate points count once."""
    rng, indices = np.random.default_rng(SEED), np.arange(len(points))
    if len(points) > MAX_EXAMINED:
        indices = np.sort(rng.choice(len(points), MAX_EXAMINED, replace=False))
    indices = indices[_distinct(points[indices])]
    check_count(len(indices))
    sample = points[indices]
    search = NeighbourSearch(sample)
    distances, near = search.neighbours(13)
    outlier = find_outliers(sample, distances, near)
    indices = indices[~outlier]
    if (gap := line_gap(points[indices])) is not None:
        thinned = indices[one_per_voxel(points[indices] / (gap / POINTS_PER_GAP))]
        indices = thinned if len(thinned) >= MIN_POINTS else indices
    inliers = indices
    if len(indices) > MAX_SAMPLED:
        indices = indices[_spread_evenly(points[indices], rng)]
    if len(indices) < len(sample):
        sample = points[indices]
        search = NeighbourSearch(sample)
        distances, near = search.neighbours(13)

    reach, patches = search.query(sample[:: len(sample) // 1000 + 1], min(64, len(sample) // 4 + 8))
    spacing = float(np.median(reach[:, -1]) * np.sqrt(np.pi / reach.shape[1]))
    areas = np.pi * distances[:, -1] ** 2 / (distances.shape[1] - 2)
    return CloudSample(
        inliers=inliers,
        indices=indices,
        points=sample,
        neighbours=near,
        areas=areas,
        spacing=spacing,
        noise=1.2 * float(np.percentile(_quadric_residuals(sample[patches].astype(float)), 7)),
        outlier_share=float(outlier.mean()),
        line_gap=gap,
    )


def check_count(count: int) -> None:
    """Raise an error if `count` points are too few to describe a surface."""
    if count < MIN_POINTS:
        raise TheodoliteError(
            f"there are too few points: {count}, and a surface needs at least {MIN_POINTS}."
        )


def find_outliers(points: np.ndarray, distances: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Mark the isolated points, except those that form a plane, such as a distant wall."""
    gaps = distances[:, 1:].mean(axis=1)
    isolated = np.flatnonzero(gaps > ISOLATION * np.median(gaps))
    flat = fit_planes(points, near[isolated])[1] < MAX_FLAT_ROUGHNESS
    flat &= gaps[isolated] < ISOLATION * np.median(gaps[near[isolated]], axis=1)
    outlier = np.zeros(len(points), bool)
    outlier[isolated[~flat]] = True
    # The edges and corners of a sparse surface are not flat, but their neighbours are.
    on_plane = np.zeros(len(points), bool)
    on_plane[isolated[flat]] = True
    outlier[isolated[on_plane[near[isolated]].mean(axis=1) > 0.15]] = False
    return outlier


def _distinct(points: np.ndarray) -> np.ndarray:
    """Mark the first of each set of equal (N, 3) float32 points."""
    # Whole rows are slow to sort, so compare only those that have the same hash as another.
    hashes = points.view(np.uint32) @ np.array([1, 1 << 32, 0x9E3779B97F4A7C15], np.uint64)
    _, groups, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    distinct = counts[groups] == 1
    shared = np.flatnonzero(~distinct)
    distinct[shared[np.unique(points[shared].view("V12").ravel(), return_index=True)[1]]] = True
    return distinct


def _spread_evenly(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Choose `MAX_SAMPLED` points, preferring those in regions of low density."""
    low, high = bounds(points)
    grid = PoissonGrid(low, high, (high - low).max() / 96, 0)
    coords = grid.to_indices(points)
    counts = grid.splat(coords, np.ones(len(points), np.float32))
    # OpenCV blurs in 2D: each plane, and then across the planes. It loads faster than SciPy.
    blur = partial(cv2.GaussianBlur, sigmaX=1, borderType=cv2.BORDER_REFLECT)
    across = np.stack([blur(plane, (5, 5)).ravel() for plane in counts])
    counts = blur(across, (1, 5)).reshape(grid.shape)
    keys = rng.random(len(points)) * grid.interpolate(counts, coords)
    return np.sort(np.argpartition(keys, MAX_SAMPLED)[:MAX_SAMPLED])


def _quadric_residuals(patches: np.ndarray) -> np.ndarray:
    """Fit a paraboloid to each of (P, K, 3) patches. Return each fit's standard deviation."""
    patches = patches - patches.mean(axis=1, keepdims=True)
    height, u, v = np.moveaxis(patches @ np.linalg.eigh(patches.mT @ patches)[1], 2, 0)
    u, v = (side / (side.std(axis=1, keepdims=True) + 1e-12) for side in (u, v))
    terms = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=2)
    weights = np.linalg.solve(terms.mT @ terms + 1e-9 * np.eye(6), terms.mT @ height[..., None])
    return (height - (terms @ weights)[..., 0]).std(axis=1)
