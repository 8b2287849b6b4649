"""The default method: orient the points, solve for the surface, and refine the mesh.

Lengths are for a scan whose longest side is 1.
"""

from dataclasses import replace
from math import ceil, floor, log2

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.limits import MAX_FACES
from theodolite.core.threads import together
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.kdtree import NeighbourSearch
from theodolite.geometry.mesh import Mesh, dots, lengths, unit
from theodolite.tasks.surface.coverage import drop_unsupported_parts, trim
from theodolite.tasks.surface.extraction import level_set
from theodolite.tasks.surface.neighbours import bounds
from theodolite.tasks.surface.range_mesh import mesh_from_viewpoint, seen_from
from theodolite.tasks.surface.sampling import CloudSample, find_outliers
from theodolite.tasks.surface.scan import PreparedScan
from theodolite.tasks.surface.spectral import orientation
from theodolite.tasks.surface.spectral.grid import PoissonGrid, add_scaled, cell_for
from theodolite.tasks.surface.spectral.orientation import fitted_normals
from theodolite.tasks.surface.spectral.refinement import refine, subdivide

PADDING = 0.04
SPARSE_NODES, DENSE_NODES = 4e6, 12e6
"""The number of grid nodes for a cloud that fits in the sample, and for a denser one."""
SCREENING_STEPS = 5
FACES_PER_CELL = 3
"""About how many faces marching cubes makes for one square cell of surface."""
MAX_AUTO_FACES = 4e6
MAX_FIT_NOISE = 0.3
"""The largest noise, in cells, at which a plane through a few neighbours gives a useful normal."""


def reconstruct(scan: PreparedScan, cell: float | None = None) -> tuple[Mesh, float]:
    """Make a closed mesh. Also return its cell size, which is automatic if `cell` is None."""
    sample = scan.sample
    coarse, subdivisions = _choose_cells(scan, cell)
    points, moments, spacing = _oriented_points(scan, coarse, coarse / 2**subdivisions)
    noise = sample.noise if spacing == sample.spacing else 0.0
    mesh = _solve(points, moments, cell=coarse, spacing=spacing, noise=noise)
    mesh = drop_unsupported_parts(mesh, sample.points)
    for level in range(subdivisions + 1):
        cell = coarse / 2**level
        mesh = subdivide(mesh) if level else mesh
        if level in (0, subdivisions):
            cloud, counts = scan.downsample(cell)
            points = cloud.positions
            mesh = refine(mesh, points, counts, cell=cell, spacing=scan.spacing, noise=sample.noise)
    return mesh, coarse / 2**subdivisions


def reconstruct_open(scan: PreparedScan, cell: float | None = None) -> tuple[Mesh, float]:
    """Make a mesh that ends where the points end. Also return its cell size."""
    sample, viewpoint = scan.sample, _single_viewpoint(scan)
    if viewpoint is not None and sample.line_gap is not None:
        # Joining the lines directly is exact. A solve would add a rim as wide as their gap.
        lines = scan.cloud.select(sample.inliers)
        return mesh_from_viewpoint(lines, viewpoint, cell=cell), cell or sample.spacing
    if viewpoint is not None:
        stations = np.broadcast_to(viewpoint, scan.cloud.positions.shape)
        scan = replace(scan, cloud=replace(scan.cloud, viewpoint=stations))
    mesh, cell = reconstruct(scan, cell)
    return trim(mesh, scan, cell), cell


def _single_viewpoint(scan: PreparedScan) -> np.ndarray | None:
    """Find a place from which the whole scan is seen, unless its normals or stations orient it."""
    sample, cloud, origin = scan.sample, scan.cloud, -scan.centre / scan.size
    if scan.stations is not None:
        return None
    if cloud.viewpoint is not None and seen_from(cloud, cloud.viewpoint):
        return cloud.viewpoint
    if cloud.normals is not None and orientation.normals_sign(
        sample, cloud.normals[sample.indices]
    ):
        return None
    found = orientation.find_viewpoint(sample, origin)
    return orientation.find_frontal_viewpoint(sample, origin) if found is None else found


def _choose_cells(scan: PreparedScan, wanted: float | None) -> tuple[float, int]:
    """Choose the grid's cell size, and how many times the mesh is subdivided afterwards."""
    sample, box = scan.sample, bounds(scan.sample.points)
    area, finest = float(sample.areas.sum()), cell_for(*box, PADDING, DENSE_NODES)
    if wanted is not None:
        limit = (FACES_PER_CELL * area / MAX_FACES) ** 0.5
        if not limit <= wanted <= 0.25:
            raise TheodoliteError(
                f"a cell of {wanted * scan.size:.3g} is out of range for a cloud {scan.size:.3g} "
                f"long; give one from {1.01 * limit * scan.size:.3g} to {0.249 * scan.size:.3g}."
            )
        subdivisions = max(0, ceil(log2(0.85 * finest / wanted)))
        return wanted * 2**subdivisions, subdivisions
    cell = min(0.9 * _blur(sample.spacing, sample.noise), max(0.01, sample.spacing / 4))
    cell = max(cell, cell_for(*box, PADDING, SPARSE_NODES))
    if scan.dense:
        cell = min(cell, max(finest, scan.spacing, sample.noise / MAX_FIT_NOISE))
    limit = (FACES_PER_CELL * area / MAX_AUTO_FACES) ** 0.5
    detail = max(1.1 * scan.spacing, 2 * sample.noise, limit)
    return cell, max(0, floor(log2(cell / detail)))


def _oriented_points(
    scan: PreparedScan, cell: float, final_cell: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Choose the points to solve with. Return them, their normals times areas, and the spacing.

    The scan's voxels of side `final_cell` are cached meanwhile, as there is a core to spare.
    """
    sample, given = scan.sample, scan.cloud.normals
    sign = 0 if given is None else orientation.normals_sign(sample, given[sample.indices])
    viewpoint = None if sign else orientation.find_viewpoint(sample, -scan.centre / scan.size)
    if not (scan.dense and sample.noise < 1.01 * MAX_FIT_NOISE * cell and cell < sample.spacing):
        points, near = sample.points, sample.neighbours
        # With noise, the distance to a neighbour says little about a point's area.
        areas = sample.areas if sample.noise < 0.3 * sample.spacing else _smoothed_areas(sample)
        if given is not None and sign:
            normals = sign * np.nan_to_num(given[sample.indices], posinf=0, neginf=0)
        elif scan.stations is not None:
            normals = _facing(points, near, scan.stations[sample.indices])
        elif viewpoint is not None:
            normals = _facing(points, near, viewpoint)
        else:
            normals = orientation.orient(sample)[0]
        return points, unit(normals) * areas[:, None], sample.spacing

    # The cloud has more detail than its sample, so use one point for each voxel.
    def examine_voxels() -> tuple[PointCloud, np.ndarray, np.ndarray, np.ndarray]:
        scan.downsample(final_cell)
        cloud, counts = scan.downsample(cell)
        distances, near = NeighbourSearch(cloud.positions).neighbours(10)
        areas = counts * np.pi * distances[:, -1] ** 2 / counts[near].sum(axis=1)
        return cloud, near, areas, ~find_outliers(cloud.positions, distances, near)

    oriented = bool(sign) or scan.stations is not None or viewpoint is not None
    outwards_at, voxels = together(
        lambda: None if oriented else orientation.orient(sample)[1], examine_voxels
    )
    cloud, near, areas, kept = voxels
    points = cloud.positions
    if outwards_at is not None:
        normals = fitted_normals(points, near, outwards_at(points))
    elif cloud.normals is not None and sign:
        normals = sign * unit(np.nan_to_num(cloud.normals, posinf=0, neginf=0))
    else:
        sensor = viewpoint if cloud.viewpoint is None else cloud.viewpoint
        assert sensor is not None
        normals = _facing(points, near, sensor)
    return points[kept], (normals * areas[:, None])[kept], float(np.median(areas)) ** 0.5


def _facing(points: np.ndarray, near: np.ndarray, viewpoint: np.ndarray) -> np.ndarray:
    return fitted_normals(points, near, unit(viewpoint - points).astype(np.float32))


def _smoothed_areas(sample: CloudSample) -> np.ndarray:
    """Estimate areas that follow the density of a region, and not of each single point."""
    around = sample.areas[sample.neighbours].min(axis=1)
    typical = np.median(around)
    return sample.spacing**2 * np.maximum(1, around / (2 * typical))


def _blur(spacing: float, noise: float) -> float:
    return max(0.25 * spacing, 0.7 * noise)


def _solve(
    points: np.ndarray, moments: np.ndarray, *, cell: float, spacing: float, noise: float
) -> Mesh:
    """Run screened Poisson reconstruction.

    The screening is solved by conjugate gradients. They find the sources at the points that pull
    the field to the same level at all of them.
    """
    width = max(_blur(spacing, noise), 0.5 * cell)
    grid = PoissonGrid(*bounds(points), cell, max(PADDING, 2 * width))
    coords = grid.to_indices(points)
    field = grid.solve(grid.splat_divergence(coords, moments), width)

    areas = lengths(moments).astype(float)
    scales = np.sqrt(areas / areas.mean())
    weights, ridge = areas / areas.sum(), (0.3 + 8 * noise / spacing) / spacing
    values = grid.interpolate(field, coords)
    level = float(dots(weights, values))  # Unlike `@`, it leaves no BLAS threads spinning.
    residual = direction = scales * (level - values)
    for _ in range(SCREENING_STEPS):
        change = grid.solve(grid.splat(coords, (scales * direction).astype(np.float32)), width)
        values = grid.interpolate(change, coords)
        mean, before = dots(weights, values), dots(residual, residual)
        effect = scales * (values - mean) + ridge * direction
        step = float(before / (dots(direction, effect) + 1e-30))
        add_scaled(field, change, step)
        del change  # Frees a grid before the next one is made.
        level += step * float(mean)
        residual = residual - step * effect
        direction = residual + dots(residual, residual) / (before + 1e-30) * direction
    field -= level
    mesh = level_set(field)
    return Mesh(vertices=mesh.vertices * np.float32(cell) + grid.origin, faces=mesh.faces)
