"""Which way each point faces."""

from dataclasses import dataclass

import numpy as np

from theodolite.geometry.mesh import dots, lengths, unit
from theodolite.geometry.topology import kernel
from theodolite.tasks.surface.neighbours import Neighbours, bounds, fit_planes
from theodolite.tasks.surface.spectral.grid import Grid, cell_for
from theodolite.tasks.surface.survey import Survey

PADDING = 0.08
COARSE_CELL = 1 / 48
FINE_NODES = 1e6
ROUNDS = 15, 12
SAME_PATCH = 0.97
"""The cosine between neighbours' normals."""


@dataclass(frozen=True)
class Orientation:
    """Outward directions for a survey's sample, and near it."""

    moments: np.ndarray
    """(M, 3): each point's normal times its area."""
    grid: Grid
    field: np.ndarray

    def near(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) outward vectors, which are longer where they are surer."""
        return self.grid.descent(self.field, self.grid.places(points))


def orient(seen: Survey) -> Orientation:
    """Winding number normal consistency (Lin, Shi and Liu, 2024), with FFTs for its sums.

    It alternates a step towards a winding number of 1/2 at every point with turning each point
    down that number's gradient, while the blur narrows.
    """
    box, moments = bounds(seen.points), np.zeros_like(seen.points)
    last = max(0.6 * seen.spacing, 1.6 * seen.noise)
    widths = np.geomspace(max(0.03, 1.5 * last), last, sum(ROUNDS))
    cells = COARSE_CELL, max(0.8 * last, cell_for(*box, PADDING, FINE_NODES))
    for cell, stretch in zip(cells, np.split(widths, ROUNDS[:1]), strict=True):
        grid = Grid(*box, cell, max(PADDING, 2 * last))
        places = grid.places(seen.points)
        for width in stretch.tolist():
            field, winding = _winding(grid, places, moments, width)
            source = grid.charges(places, 0.5 - winding)
            grid.add_to_faces(source, float((winding - 0.5).sum()))
            direction = grid.descent(grid.potential(source, width), places)
            change, effect = _winding(grid, places, direction, width)
            step = np.square(direction).sum() / np.square(effect).sum()
            field += step * change
            areas = lengths(moments + step * direction)
            moments = unit(grid.descent(field, places)) * areas[:, None]
    return Orientation(moments, grid, field)


def lone_viewpoint(seen: Survey, origin: np.ndarray) -> np.ndarray | None:
    """Where an open scan was taken from: a camera at `origin` that looks along z, or far above.

    Such a scan encloses nothing for a winding number to find, but it has one point on each line
    of sight, and they all face the viewer.
    """
    offsets, normals = seen.points - origin, fit_planes(seen.points, seen.neighbours)[0]
    views = [(np.array([0, 0, 1e4]), seen.points[:, :2])]
    if (offsets[:, 2] > 0).all():
        views.insert(0, (origin, offsets[:, :2] / offsets[:, 2:]))
    some = np.s_[:: len(offsets) // 2000 + 1]
    for viewpoint, picture in views:
        behind = seen.points[Neighbours(picture).of(picture[some], 2)[1][:, 1]]
        depths = np.abs(dots(behind - seen.points[some], normals[some]))
        edge_on = np.abs(dots(unit(viewpoint - seen.points[some]), normals[some])) < 0.1
        if np.mean((depths > np.sqrt(seen.areas[some])) | edge_on) < 0.1:
            return viewpoint
    return None


def trusted_normals(seen: Survey, normals: np.ndarray) -> int:
    """1 if a file's (M, 3) normals for the sample are sound, -1 if they all face in, else 0.

    Sound ones stand upright on the surface. Either they wind once around a closed shape, or no
    seam runs between neighbours that face opposite ways.
    """
    normals = unit(np.nan_to_num(normals, posinf=0, neginf=0))
    grid = Grid(*bounds(seen.points), COARSE_CELL, PADDING)
    winding = _winding(grid, grid.places(seen.points), normals * seen.areas[:, None], 0.02)[1]
    fitted, roughness = fit_planes(seen.points, seen.neighbours)
    upright = np.abs(dots(normals, fitted))[roughness <= np.median(roughness)]
    if np.mean(lengths(normals) == 0) > 0.1 or np.median(upright) < 0.8:
        return 0
    around = seen.neighbours[:, 1:7]
    offsets = seen.points[around] - seen.points[:, None]
    beside = np.abs(np.einsum("ijk,ik->ij", offsets, normals)) < 0.3 * np.linalg.norm(
        offsets, axis=2
    )
    opposed = np.einsum("ijk,ik->ij", normals[around], normals) < -0.5
    sign = -1 if winding.mean() < -0.4 else 1
    encloses = np.percentile(sign * winding, 2) > 0.1 and np.mean(beside & opposed) < 0.05
    return sign if encloses or np.mean(beside & opposed) < 0.002 else 0


def fitted_normals(points: np.ndarray, near: np.ndarray, outwards: np.ndarray) -> np.ndarray:
    """Unit normals of planes through each point's neighbours, turned to agree with `outwards`.

    Each smooth patch is turned as a whole, which overrules the coarse field where it is too
    blurred to see a hollow or a thin wall.
    """
    normals, roughness = fit_planes(points, near)
    patches = _align_patches(points, near, normals, roughness < 0.1)
    votes = np.bincount(patches, dots(normals, outwards))
    normals[votes[patches] < 0] *= -1
    return np.where(roughness[:, None] < 0.3, normals, unit(outwards))


def _winding(
    grid: Grid, places: np.ndarray, moments: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """The blurred winding number's field, and its values at the points."""
    field = grid.potential(grid.dipoles(places, moments), width)
    return field, grid.read(field, places) - grid.on_faces(field)


@kernel
def _align_patches(
    points: np.ndarray, near: np.ndarray, normals: np.ndarray, flat: np.ndarray
) -> np.ndarray:
    """Number the smooth patches, and flip `normals` so that those of a patch agree."""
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
