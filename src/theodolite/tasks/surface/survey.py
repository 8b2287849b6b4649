"""A first look at a cloud: which points are stray, how far apart the rest are, and how noisy."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from theodolite.core.errors import TheodoliteError
from theodolite.tasks.surface.neighbours import Neighbours, bounds, fit_planes
from theodolite.tasks.surface.spectral.grid import Grid

EXAMINED = 200_000
"""At most so many points, drawn at random, are looked at."""
SAMPLED = 30_000
"""At most so many of those, spread evenly, stand for the cloud."""
SEED = 0x7E0D0117E
"""One that nobody types: in a cloud drawn with the same seed, lots would follow position."""
LEAST_POINTS = 50
LONELY = 2.2
FLAT = 0.02


@dataclass(frozen=True, kw_only=True)
class Survey:
    """A sample of a cloud without its strays."""

    sound: np.ndarray
    """Indices of the points that were examined and are not stray."""
    chosen: np.ndarray
    """(M,) indices of the sample."""
    points: np.ndarray
    neighbours: np.ndarray
    """(M, K) indices into the sample, each point first."""
    areas: np.ndarray
    """(M,): the surface that each point stands for."""
    spacing: float
    """The side of a typical point's square of surface."""
    noise: float
    """The standard deviation of the points about the surface."""
    stray_share: float


def survey(points: np.ndarray) -> Survey:
    """Look at (N, 3) float32 points."""
    rng, chosen = np.random.default_rng(SEED), np.arange(len(points))
    if len(points) > EXAMINED:
        chosen = np.sort(rng.choice(len(points), EXAMINED, replace=False))
    rows = np.ascontiguousarray(points[chosen]).view("V12").ravel()
    chosen = chosen[np.unique(rows, return_index=True)[1]]
    chosen.sort()
    check_count(len(chosen))
    sample = points[chosen]
    search = Neighbours(sample)
    distances, near = search.of(sample, 13)
    stray = find_strays(sample, distances, near)
    sound = chosen = chosen[~stray]
    if len(chosen) > SAMPLED:
        chosen = chosen[_spread_evenly(points[chosen], rng)]
    if len(chosen) < len(sample):
        sample = points[chosen]
        search = Neighbours(sample)
        distances, near = search.of(sample, 13)

    reach, patches = search.of(sample[:: len(sample) // 1000 + 1], min(64, len(sample) // 4 + 8))
    spacing = float(np.median(reach[:, -1]) * np.sqrt(np.pi / reach.shape[1]))
    areas = np.pi * distances[:, -1] ** 2 / (distances.shape[1] - 2)
    return Survey(
        sound=sound,
        chosen=chosen,
        points=sample,
        neighbours=near,
        areas=areas,
        spacing=spacing,
        noise=1.2 * float(np.percentile(_quadric_residuals(sample[patches].astype(float)), 7)),
        stray_share=float(stray.mean()),
    )


def check_count(count: int) -> None:
    """Raise if so many distinct points cannot describe a surface."""
    if count < LEAST_POINTS:
        raise TheodoliteError(
            f"there are too few points: {count}, and a surface needs at least {LEAST_POINTS}."
        )


def find_strays(points: np.ndarray, distances: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Points far from their neighbours, unless together they are flat, as a far wall is."""
    apart = distances[:, 1:].mean(axis=1)
    lonely = np.flatnonzero(apart > LONELY * np.median(apart))
    flat = fit_planes(points, near[lonely])[1] < FLAT
    flat &= apart[lonely] < LONELY * np.median(apart[near[lonely]], axis=1)
    stray = np.zeros(len(points), bool)
    stray[lonely[~flat]] = True
    # The edges and corners of a sparse surface are not flat, but their neighbours are.
    vouching = np.zeros(len(points), bool)
    vouching[lonely[flat]] = True
    stray[lonely[vouching[near[lonely]].mean(axis=1) > 0.15]] = False
    return stray


def _spread_evenly(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Choose `SAMPLED` points, each with odds that fall with the density around it."""
    low, high = bounds(points)
    grid = Grid(low, high, (high - low).max() / 96, 0)
    places = grid.places(points)
    counts = gaussian_filter(grid.charges(places, np.ones(len(points), np.float32)), 1, truncate=2)
    lots = rng.random(len(points)) * grid.read(counts, places)
    return np.sort(np.argpartition(lots, SAMPLED)[:SAMPLED])


def _quadric_residuals(patches: np.ndarray) -> np.ndarray:
    """The standard deviation of each of (P, K, 3) patches about the paraboloid that fits it."""
    patches = patches - patches.mean(axis=1, keepdims=True)
    height, u, v = np.moveaxis(patches @ np.linalg.eigh(patches.mT @ patches)[1], 2, 0)
    u, v = (side / (side.std(axis=1, keepdims=True) + 1e-12) for side in (u, v))
    terms = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=2)
    weights = np.linalg.solve(terms.mT @ terms + 1e-9 * np.eye(6), terms.mT @ height[..., None])
    return (height - (terms @ weights)[..., 0]).std(axis=1)
