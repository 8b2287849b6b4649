"""From a scan to a closed mesh."""

from math import ceil, floor, log2

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.limits import MAX_FACES
from theodolite.geometry.mesh import Mesh, lengths, unit
from theodolite.tasks.surface.extraction import level_set
from theodolite.tasks.surface.neighbours import Neighbours, bounds
from theodolite.tasks.surface.scan import LEAST_SHARE, Scan
from theodolite.tasks.surface.spectral.grid import Grid, cell_for
from theodolite.tasks.surface.spectral.orientation import (
    fitted_normals,
    lone_viewpoint,
    orient,
    trusted_normals,
)
from theodolite.tasks.surface.spectral.polish import polish, subdivide
from theodolite.tasks.surface.survey import Survey, find_strays

PADDING = 0.04
SPARSE_NODES, DENSE_NODES = 4e6, 12e6
"""The grid's size when the survey's sample holds all the detail, and when it does not."""
SCREENING_STEPS = 5
FACES_A_CELL = 3
"""About how many marching cubes makes for a cell's square of surface."""
AUTOMATIC_FACES = 4e6
FITTING_NOISE = 0.3
"""In cells. With more noise than this, planes through a few neighbours mean nothing."""


def reconstruct(scan: Scan, cell: float | None = None) -> tuple[Mesh, float]:
    """The mesh, and the cell that it resolves: `cell`, or else what the points can bear."""
    seen = scan.survey
    coarse, halvings = _choose_cells(scan, cell)
    points, moments, spacing = _oriented_points(scan, coarse)
    noise = seen.noise if spacing == seen.spacing else 0.0
    mesh = _solve(points, moments, cell=coarse, spacing=spacing, noise=noise)
    mesh = supported_parts(mesh, seen.points)
    for level in range(halvings + 1):
        cell = coarse / 2**level
        mesh = subdivide(mesh) if level else mesh
        if level in (0, halvings):
            cloud, counts = scan.thinned(cell)
            mesh = polish(
                mesh, cloud.positions, counts, cell=cell, spacing=scan.spacing, noise=seen.noise
            )
    return mesh, coarse / 2**halvings


def supported_parts(mesh: Mesh, points: np.ndarray, share: float = LEAST_SHARE) -> Mesh:
    """Without the parts that are nearest to hardly any of the points."""
    if mesh.parts <= 1:
        return mesh
    points = points[:: len(points) // 10_000 + 1]
    nearest = Neighbours(mesh.vertices).of(points)[1][:, 0]
    support = np.bincount(mesh.part_of_vertex[nearest], minlength=mesh.parts)
    kept = support >= min(share * len(points), support.max())
    return mesh.select(kept[mesh.part_of_vertex[mesh.faces[:, 0]]])


def _choose_cells(scan: Scan, wanted: float | None) -> tuple[float, int]:
    """The grid's cell, and how often the mesh is then subdivided."""
    seen, box = scan.survey, bounds(scan.survey.points)
    area, finest = float(seen.areas.sum()), cell_for(*box, PADDING, DENSE_NODES)
    if wanted is not None:
        least = (FACES_A_CELL * area / MAX_FACES) ** 0.5
        if not least <= wanted <= 0.25:
            raise TheodoliteError(
                f"a cell of {wanted * scan.size:.3g} does not suit a cloud that is {scan.size:.3g} "
                f"long; give one from {1.01 * least * scan.size:.3g} to {0.249 * scan.size:.3g}."
            )
        halvings = max(0, ceil(log2(0.85 * finest / wanted)))
        return wanted * 2**halvings, halvings
    cell = min(0.9 * _blur(seen.spacing, seen.noise), max(0.01, seen.spacing / 4))
    cell = max(cell, cell_for(*box, PADDING, SPARSE_NODES))
    if scan.dense:
        cell = min(cell, max(finest, scan.spacing, seen.noise / FITTING_NOISE))
    detail = max(1.1 * scan.spacing, 2 * seen.noise, (FACES_A_CELL * area / AUTOMATIC_FACES) ** 0.5)
    return cell, max(0, floor(log2(cell / detail)))


def _oriented_points(scan: Scan, cell: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Points, their outward normals times their areas, and their spacing."""
    seen, given = scan.survey, scan.cloud.normals
    sign = 0 if given is None else trusted_normals(seen, given[seen.chosen])
    viewpoint = None if sign else lone_viewpoint(seen, -scan.centre / scan.size)
    if not (scan.dense and seen.noise < 1.01 * FITTING_NOISE * cell and cell < seen.spacing):
        # Under noise, the distance to a neighbour says little about a point's area.
        areas = seen.areas if seen.noise < 0.3 * seen.spacing else _smoothed(seen)
        if given is not None and sign:
            normals = sign * np.nan_to_num(given[seen.chosen], posinf=0, neginf=0)
        elif viewpoint is not None:
            normals = fitted_normals(seen.points, seen.neighbours, _towards(viewpoint, seen.points))
        else:
            normals = orient(seen).moments
        return seen.points, unit(normals) * areas[:, None], seen.spacing

    cloud, counts = scan.thinned(cell)
    points = cloud.positions
    distances, near = Neighbours(points).of(points, 10)
    areas = counts * np.pi * distances[:, -1] ** 2 / counts[near].sum(axis=1)
    if cloud.normals is not None and sign:
        normals = sign * unit(np.nan_to_num(cloud.normals, posinf=0, neginf=0))
    elif viewpoint is not None:
        normals = fitted_normals(points, near, _towards(viewpoint, points))
    else:
        normals = fitted_normals(points, near, orient(seen).near(points))
    kept = ~find_strays(points, distances, near)
    return points[kept], (normals * areas[:, None])[kept], float(np.median(areas)) ** 0.5


def _towards(viewpoint: np.ndarray, points: np.ndarray) -> np.ndarray:
    return unit(viewpoint - points).astype(np.float32)


def _smoothed(seen: Survey) -> np.ndarray:
    """Areas that follow the density from region to region, and not from point to point."""
    around = seen.areas[seen.neighbours].min(axis=1)
    typical = np.median(around)
    return seen.spacing**2 * np.maximum(1, around / (2 * typical))


def _blur(spacing: float, noise: float) -> float:
    return max(0.25 * spacing, 0.7 * noise)


def _solve(
    points: np.ndarray, moments: np.ndarray, *, cell: float, spacing: float, noise: float
) -> Mesh:
    """Screened Poisson reconstruction.

    Conjugate gradients find charges on the points that pull the field there to one level.
    """
    width = max(_blur(spacing, noise), 0.5 * cell)
    grid = Grid(*bounds(points), cell, max(PADDING, 2 * width))
    places = grid.places(points)
    field = grid.potential(grid.dipoles(places, moments), width)

    areas = lengths(moments).astype(float)
    scales = np.sqrt(areas / areas.mean())
    weights, ridge = areas / areas.sum(), (0.3 + 8 * noise / spacing) / spacing
    values = grid.read(field, places)
    level = float(weights @ values)
    residual = direction = scales * (level - values)
    for _ in range(SCREENING_STEPS):
        change = grid.potential(
            grid.charges(places, (scales * direction).astype(np.float32)), width
        )
        values = grid.read(change, places)
        effect = scales * (values - weights @ values) + ridge * direction
        step = float(residual @ residual / (direction @ effect + 1e-30))
        change *= step
        field += change
        level += step * float(weights @ values)
        before, residual = residual, residual - step * effect
        direction = residual + (residual @ residual) / (before @ before + 1e-30) * direction
    field -= level
    mesh = level_set(field)
    return Mesh(vertices=mesh.vertices * np.float32(cell) + grid.origin, faces=mesh.faces)
