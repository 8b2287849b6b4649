"""Estimate outward normals. Lengths are for a scan whose longest side is 1."""

from collections.abc import Callable

import numpy as np

from theodolite.geometry.kdtree import NeighbourSearch
from theodolite.geometry.mesh import dots, lengths, unit
from theodolite.geometry.topology import kernel
from theodolite.tasks.surface.neighbours import bounds, fit_planes
from theodolite.tasks.surface.sampling import CloudSample
from theodolite.tasks.surface.spectral.grid import PoissonGrid, add_scaled, cell_for

PADDING = 0.08
COARSE_CELL = 1 / 48
FINE_NODES = 1e6
ROUNDS = 15, 12
FAR = 1e4
"""The distance of a viewpoint from which all lines of sight are parallel."""
SAME_PATCH = 0.97
"""Neighbours are in the same smooth patch if the cosine between their normals exceeds this."""


def orient(sample: CloudSample) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Orient a sample by winding number normal consistency (Lin, Shi and Liu, 2024), using FFTs.

    Each round takes a gradient step towards a winding number of 1/2 at every point, and then
    aligns each normal with that number's negative gradient. The blur narrows from round to round.

    Returns:
        The sample's (M, 3) normals times their areas, and a function that gives outward vectors
        at any nearby points. Those vectors are longer where the direction is more certain.
    """
    box, moments = bounds(sample.points), np.zeros_like(sample.points)
    last = max(0.6 * sample.spacing, 1.6 * sample.noise)
    widths = np.geomspace(max(0.03, 1.5 * last), last, sum(ROUNDS))
    cells = COARSE_CELL, max(0.8 * last, cell_for(*box, PADDING, FINE_NODES))
    for cell, stretch in zip(cells, np.split(widths, ROUNDS[:1]), strict=True):
        grid = PoissonGrid(*box, cell, max(PADDING, 2 * last))
        coords = grid.to_indices(sample.points)
        for width in stretch.tolist():
            field, winding = _winding(grid, coords, moments, width)
            source = grid.splat(coords, 0.5 - winding)
            grid.add_to_boundary(source, float((winding - 0.5).sum()))
            direction = grid.negative_gradient(grid.solve(source, width), coords)
            change, effect = _winding(grid, coords, direction, width)
            step = float(np.square(direction).sum() / np.square(effect).sum())
            add_scaled(field, change, step)
            areas = lengths(moments + step * direction)
            moments = unit(grid.negative_gradient(field, coords)) * areas[:, None]
    return moments, lambda points: grid.negative_gradient(field, grid.to_indices(points))


def find_viewpoint(sample: CloudSample, origin: np.ndarray) -> np.ndarray | None:
    """Test if a scan was taken by a camera at `origin` that looks along z, or from far above.

    Such a scan is open, so the winding number cannot orient it. But it has only one point on each
    line of sight, and all its normals face the viewpoint. Returns that viewpoint, or None.
    """
    offsets = sample.points - origin
    views = [(np.array([0, 0, FAR]), sample.points[:, :2])]
    if (offsets[:, 2] > 0).all():
        views.insert(0, (origin, offsets[:, :2] / offsets[:, 2:]))
    return next((view[0] for view in views if _one_layer(sample, *view)), None)


def find_frontal_viewpoint(sample: CloudSample, origin: np.ndarray) -> np.ndarray | None:
    """Test if a scan is a single sheet, such as a wall, and return a viewpoint far in front of it.

    The front is the convex side. If the sheet is not clearly convex, it is the side of `origin`.
    """
    centred = sample.points - sample.points.mean(axis=0)
    axes = np.linalg.eigh(np.cov(centred.T))[1]
    heights, across = centred @ axes[:, 0], centred @ axes[:, 1:]
    radii = dots(across, across)
    bulge = -np.mean(heights * radii)
    side = bulge if abs(bulge) > 0.5 * heights.std() * radii.std() else origin @ axes[:, 0]
    viewpoint = axes[:, 0] * (FAR if side >= 0 else -FAR)
    return viewpoint if _one_layer(sample, viewpoint, across) else None


def _one_layer(sample: CloudSample, viewpoint: np.ndarray, projected: np.ndarray) -> bool:
    """Test if a sample, `projected` along its lines of sight, has no hidden or edge-on surface."""
    subset = np.s_[:: len(projected) // 2000 + 1]
    points, normals = sample.points[subset], fit_planes(sample.points, sample.neighbours)[0][subset]
    behind = sample.points[NeighbourSearch(projected).query(projected[subset], 2)[1][:, 1]]
    depths = np.abs(dots(behind - points, normals))
    edge_on = np.abs(dots(unit(viewpoint - points), normals)) < 0.1
    return bool(np.mean((depths > np.sqrt(sample.areas[subset])) | edge_on) < 0.1)


def normals_sign(sample: CloudSample, normals: np.ndarray) -> int:
    """Check a file's (M, 3) normals: 1 if they are usable, -1 if they all face inwards, else 0.

    Usable normals are perpendicular to the surface. They must also either enclose a volume, or
    have almost no neighbours that face the opposite way.
    """
    normals = unit(np.nan_to_num(normals, posinf=0, neginf=0))
    grid = PoissonGrid(*bounds(sample.points), COARSE_CELL, PADDING)
    winding = _winding(grid, grid.to_indices(sample.points), normals * sample.areas[:, None], 0.02)[
        1
    ]
    fitted, roughness = fit_planes(sample.points, sample.neighbours)
    upright = np.abs(dots(normals, fitted))[roughness <= np.median(roughness)]
    if np.mean(lengths(normals) == 0) > 0.1 or np.median(upright) < 0.8:
        return 0
    around = sample.neighbours[:, 1:7]
    offsets = sample.points[around] - sample.points[:, None]
    beside = np.abs(dots(offsets, normals[:, None])) < 0.3 * lengths(offsets)
    flipped = np.mean(beside & (dots(normals[around], normals[:, None]) < -0.5))
    sign = -1 if winding.mean() < -0.4 else 1
    encloses = np.percentile(sign * winding, 2) > 0.1 and flipped < 0.05
    return sign if encloses or flipped < 0.002 else 0


def fitted_normals(points: np.ndarray, near: np.ndarray, outwards: np.ndarray) -> np.ndarray:
    """Fit unit normals to each point's neighbours, and flip them to agree with `outwards`.

    Each smooth patch is flipped as a whole, by a vote. This corrects `outwards` where it is too
    blurred to resolve a hollow or a thin wall.
    """
    normals, roughness = fit_planes(points, near)
    patches = _align_patches(points, near, normals, roughness < 0.1)
    votes = np.bincount(patches, dots(normals, outwards))
    normals[votes[patches] < 0] *= -1
    return np.where(roughness[:, None] < 0.3, normals, unit(outwards))


def _winding(
    grid: PoissonGrid, coords: np.ndarray, moments: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the blurred winding number's field, and its values at the points."""
    field = grid.solve(grid.splat_divergence(coords, moments), width)
    return field, grid.interpolate(field, coords) - grid.boundary_mean(field)


@kernel
def _align_patches(
    points: np.ndarray, near: np.ndarray, normals: np.ndarray, flat: np.ndarray
) -> np.ndarray:
    """Label the smooth patches by flood fill, and flip `normals` to agree within each patch."""
    patches, queue = np.full(len(points), -1, np.int32), np.empty(len(points), np.int32)
    taken = added = 0
    for seed in range(len(points)):
        if patches[seed] < 0:
            patches[seed], queue[added] = seed, seed
            added += 1
        while taken < added:
            point = queue[taken]
            taken += 1
            for other in near[point]:
                if patches[other] >= 0 or not (flat[point] and flat[other]):
                    continue
                cosine = height = distance = 0.0
                for k in range(3):
                    offset = points[other, k] - points[point, k]
                    cosine += normals[point, k] * normals[other, k]
                    height += normals[point, k] * offset
                    distance += offset**2
                if abs(cosine) > SAME_PATCH and height**2 < 0.1 * distance:
                    for k in range(3):
                        normals[other, k] *= np.sign(cosine)
                    patches[other], queue[added] = seed, other
                    added += 1
    return patches
