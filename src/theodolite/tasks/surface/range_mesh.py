"""Mesh a scan that was taken from one place, in the sensor's angular domain.

Such a scan has one range for each direction. Its points thin out with distance, so no single grid
suits them, but their directions are evenly spread. The directions are triangulated on the unit
sphere, and the triangles that cross a gap or a jump in range are removed. Every face that remains
is turned to the sensor. All points here are float64, relative to the sensor.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.kdtree import NeighbourSearch
from theodolite.geometry.mesh import Mesh, dots, lengths, unit
from theodolite.geometry.topology import diffuse, next_on_border, outgoing_edges
from theodolite.tasks.surface.coverage import draw_probes
from theodolite.tasks.surface.neighbours import one_per_voxel
from theodolite.tasks.surface.sampling import MIN_POINTS, SEED
from theodolite.tasks.surface.scan_lines import line_gap

MAX_VERTICES = 500_000
MAX_TESTED = 20_000
"""The number of points that are used to test a viewpoint."""
MAX_SLOPE, MAX_GRAZING_SLOPE = np.tan(np.radians([80, 89])).tolist()
"""How steeply any surface may recede from the sensor, and how steeply a plane may."""
GAP_NEIGHBOURS = 64
"""A triangle crosses a gap if its circumcircle is wider than a circle around this many points."""
MAX_JUMPS = 0.35
"""If a larger share of the triangles cross a jump, some surfaces are hidden behind others."""
MIN_BLIND_SPOT = np.radians(20)
"""A scanner does not see a cone at least this wide on each side of its own mount."""
MIN_PART = 12
"""A part with fewer vertices is dropped."""


def seen_from(cloud: PointCloud, viewpoint: np.ndarray) -> bool:
    """Test if a sensor at `viewpoint` could see the whole cloud."""
    points = _draw(cloud, viewpoint, MAX_TESTED)[0]
    return _is_solid_angle(points) and _Triangulation(points).single_layer


def is_scene(cloud: PointCloud, viewpoint: np.ndarray) -> bool:
    """Test if a cloud is large for its distance, unlike an object that a grid would suit."""
    points = draw_probes(cloud.positions) - viewpoint
    centre = np.median(points, axis=0)
    return bool(np.percentile(lengths(points - centre), 98) > 0.5 * lengths(centre))


def scanned_from_origin(cloud: PointCloud) -> bool:
    """Test if a cloud without a viewpoint is a scan in its sensor's own frame.

    Its points must thin out with range, unlike those of an object that merely lies near the origin.
    A surface that encloses the origin with hardly a gap or shadow is also taken for an object.
    """
    points, drawn = _draw(cloud, np.zeros(3), MAX_TESTED)
    if not _is_solid_angle(points):
        return False
    if cloud.normals is not None and np.mean(dots(cloud.normals[drawn], points) > 0) > 0.9:
        return False
    probes = points[:: len(points) // 2000 + 1]
    spacings = NeighbourSearch(points).reach(probes, 16)
    ranks = np.argsort(np.argsort([spacings, lengths(probes)]))
    if np.min(np.corrcoef(ranks)) < 0.5:
        return False
    triangles = _Triangulation(points)
    return triangles.single_layer and not triangles.encloses


def mesh_from_viewpoint(
    cloud: PointCloud,
    viewpoint: np.ndarray,
    *,
    cell: float | None,
    max_vertices: int = MAX_VERTICES,
) -> Mesh:
    """Make an open mesh in the cloud's coordinates. Points closer than `cell` are thinned."""
    points, drawn = _draw(cloud, viewpoint, 8 * MAX_VERTICES)
    chosen = _thin(points, cell, max_vertices)
    points, drawn = points[chosen], drawn[chosen]
    if not _is_solid_angle(points):
        return Mesh(vertices=np.empty((0, 3)), faces=np.empty((0, 3), np.int32))
    triangles = _Triangulation(points)
    faces = triangles.faces[~(triangles.gaps | triangles.jumps)]
    mesh = Mesh(
        vertices=_widen(_denoise(points, faces, triangles.step), faces) + viewpoint,
        faces=faces,
        colours=None if cloud.colours is None else cloud.colours[drawn],
    )
    sizes = np.bincount(mesh.part_of_vertex)
    return mesh.select(sizes[mesh.part_of_vertex[faces[:, 0]]] >= MIN_PART)


def _draw(cloud: PointCloud, viewpoint: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw at most `count` points with distinct directions. Also return their indices."""
    drawn = np.arange(len(cloud))
    if len(cloud) > count:
        drawn = np.sort(np.random.default_rng(SEED).choice(len(cloud), count, replace=False))
    points = cloud.positions[drawn].astype(float) - viewpoint
    ranged = np.flatnonzero(points.any(axis=1))  # Sensors write a zero range for no return.
    chosen = ranged[one_per_voxel(unit(points[ranged]) / 1e-6, lengths(points[ranged]))]
    return points[chosen], drawn[chosen]


def _thin(points: np.ndarray, cell: float | None, count: int) -> np.ndarray:
    """Choose at most `count` points, dropping those whose directions or positions are closest.

    Of similar directions, the one with the median range is kept. A mean would float at an outline.
    """
    chosen = np.arange(len(points))
    if cell is not None:
        chosen = one_per_voxel(points / cell)
    directions, ranges = unit(points[chosen]), lengths(points[chosen])
    angle = _typical_step(directions) / 3
    if (gap := line_gap(directions)) is not None:
        angle = max(angle, 4 * gap / GAP_NEIGHBOURS)  # The neighbours must reach the next line.
    while len(kept := one_per_voxel(directions / angle, ranges)) > count:
        angle *= max(1.1, (len(kept) / count) ** 0.5)
    return chosen[kept]


def _typical_step(directions: np.ndarray) -> float:
    """Find the median angle between a direction and the nearest other one."""
    probes = directions[:: len(directions) // 2000 + 1]
    return float(np.median(NeighbourSearch(directions).reach(probes, 2))) + 1e-9


def _is_solid_angle(points: np.ndarray) -> bool:
    """Whether there are enough directions to triangulate, and they are not all in one plane."""
    if len(points) < MIN_POINTS:
        return False
    spreads = np.linalg.eigvalsh(np.cov(unit(points).T))
    return bool(spreads[0] > 1e-12 * spreads[2] > 0)


@dataclass(frozen=True)
class _Triangulation:
    """The spherical Delaunay triangulation of the directions of (N, 3) points."""

    points: np.ndarray

    @cached_property
    def directions(self) -> np.ndarray:
        return unit(self.points)

    @cached_property
    def step(self) -> float:
        return _typical_step(self.directions)

    @cached_property
    def faces(self) -> np.ndarray:
        """(F, 3) triangles, wound to face the sensor. They are the directions' convex hull."""
        from scipy.spatial import ConvexHull

        # Qhull is slow on a regular lattice, and imprecise on a narrow view unless it is whitened.
        jitter = np.random.default_rng(0).normal(0, 0.01 * self.step, self.points.shape)
        directions = unit(self.directions + jitter)
        centred = directions - directions.mean(axis=0)
        whitened = np.linalg.svd(centred, full_matrices=False)[0]
        faces = ConvexHull(whitened, qhull_options="QJ").simplices.astype(np.int32)
        outwards = Mesh(vertices=centred, faces=faces).area_vectors
        faces = np.where(dots(outwards, centred[faces[:, 0]])[:, None] > 0, faces[:, ::-1], faces)
        return faces[self._solid_angles(faces) > 0]

    def _solid_angles(self, faces: np.ndarray) -> np.ndarray:
        vectors = Mesh(vertices=self.directions, faces=faces).area_vectors
        return -dots(vectors, self.directions[faces[:, 0]])

    @cached_property
    def sides(self) -> np.ndarray:
        """(F, 3) angles between each corner and the one before it."""
        corners = self.directions[self.faces]
        return lengths(corners - np.roll(corners, 1, axis=1))

    @cached_property
    def radii(self) -> np.ndarray:
        """(F,) angular radii of the circumcircles."""
        areas = Mesh(vertices=self.directions, faces=self.faces).face_areas
        return self.sides.prod(axis=1) / (4 * areas)

    @cached_property
    def gaps(self) -> np.ndarray:
        """(F,) whether each triangle covers directions in which nothing was measured."""
        reach = np.full(len(self.points), np.inf)
        tested = np.unique(self.faces[self.radii > 2 * self.step])
        search = NeighbourSearch(self.directions)
        reach[tested] = search.reach(self.directions[tested], GAP_NEIGHBOURS)
        return self.radii > reach[self.faces].min(axis=1)

    @cached_property
    def jumps(self) -> np.ndarray:
        """(F,) whether each triangle joins an outline to what lies behind it."""
        ranges = lengths(self.points)[self.faces]
        before = np.roll(ranges, 1, axis=1)
        rises, distances = np.abs(ranges - before), np.sqrt(ranges * before)
        # Noise may exceed the spacing. The cap keeps a second layer from passing for noise.
        shortest = np.take_along_axis(rises, self.sides.argmin(axis=1)[:, None], axis=1)
        cap = 0.01 * np.median(ranges) * lengths(self.directions.std(axis=0))
        rises -= 4 * min(np.median(shortest), cap)
        # A wide triangle may cross the shadow beside an outline, which makes the jump look gentle.
        usual = self._usual_radii()
        wide = self.radii > 1.7 * usual
        angles = np.where(wide[:, None], np.minimum(self.sides, usual[:, None]), self.sides)
        steep = (rises > MAX_SLOPE * angles * distances).any(axis=1)
        steep[steep] = self._off_plane(self.faces[steep]) > np.where(wide[steep], 0.025, 0.4)
        return steep | (rises > MAX_GRAZING_SLOPE * self.sides * distances).any(axis=1)

    def _usual_radii(self) -> np.ndarray:
        """(F,) the mean radius of the triangles around each one, gaps apart."""
        mesh = Mesh(vertices=self.points, faces=self.faces[~self.gaps])
        sums = mesh.gather(np.c_[self.radii, np.ones(len(self.radii))][~self.gaps])
        total, count = diffuse(sums, *outgoing_edges(mesh.faces, len(sums)), 2)[self.faces].sum(1).T
        return total / count.clip(1e-9)

    def _off_plane(self, faces: np.ndarray) -> np.ndarray:
        """Measure how far (F, 3) faces are from continuing a nearby plane, such as a distant road.

        The result is relative to each face's own change in inverse range.
        """
        solid = self.faces[~self.gaps]
        edges = outgoing_edges(solid, len(self.points))
        planes, explained = _fit_local_planes(self.points, solid, 2, self.step)
        flat = diffuse((explained[:, None] > 0.97).astype(float), *edges, 1) > 0.6
        sums = diffuse(np.c_[planes, np.ones(len(planes))] * flat, *edges, 3)[faces].sum(axis=1)
        inverse = 1 / lengths(self.points[faces])
        fitted = dots(self.directions[faces], (sums[:, :3] / sums[:, 3:].clip(1e-9))[:, None])
        return np.abs(fitted - inverse).max(axis=1) / np.ptp(inverse, axis=1).clip(1e-30)

    @property
    def single_layer(self) -> bool:
        return bool(self.jumps[~self.gaps].mean() < MAX_JUMPS)

    @property
    def encloses(self) -> bool:
        """Whether there is surface all around, with no wide blind spot and hardly a jump."""
        around = self._solid_angles(self.faces[self.radii < MIN_BLIND_SPOT]).sum() / (4 * np.pi)
        return bool(around > 0.97 and self.jumps[~self.gaps].mean() < 0.01)


def _fit_local_planes(
    points: np.ndarray, faces: np.ndarray, rounds: int, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a plane around each vertex, to the points that are up to `rounds` edges away.

    On a plane, the inverse range is linear in the direction, so this is a linear regression.
    Returns the (N, 3) planes p, such that p . x = 1 for x on them, and the (N,) share of the
    local variance that each explains.
    """
    directions, inverse = unit(points), 1 / lengths(points)
    axes = np.linalg.eigh(directions.T @ directions)[1]  # A narrow view needs its own axes.
    values = np.c_[directions @ axes, inverse]
    terms = np.c_[(values[:, :, None] * values[:, None]).reshape(-1, 16), inverse]
    means = diffuse(terms, *outgoing_edges(faces, len(points)), rounds)
    moments = means[:, :16].reshape(-1, 4, 4)
    matrices = moments[:, :3, :3] + np.diag([1e-4 * step**2, 1e-4 * step**2, 1e-14])
    planes = np.linalg.solve(matrices, moments[:, :3, 3:])[..., 0]
    residual = moments[:, 3, 3] - dots(planes, moments[:, :3, 3])
    variance = moments[:, 3, 3] - means[:, 16] ** 2
    return planes @ axes.T, 1 - residual / variance.clip(1e-30)


def _denoise(points: np.ndarray, faces: np.ndarray, step: float) -> np.ndarray:
    """Move each point along its ray towards a local plane, by no more than the noise explains."""
    if not len(faces):
        return points
    ratios = dots(_fit_local_planes(points, faces, 1, step)[0], points)[:, None]
    # Curvature moves neighbouring points alike, and noise does not.
    random = ratios - diffuse(ratios, *outgoing_edges(faces, len(points)), 1)
    noise = 1.6 * float(np.median(np.abs(random[faces[:, 0]])))
    if (rounds := min(round(4 * noise / step), 12)) > 1:
        ratios = dots(_fit_local_planes(points, faces, rounds, step)[0], points)[:, None]
    return points / ratios.clip(max(1 - 3 * noise, 0.5), 1 + 3 * noise)


def _widen(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Move the border out a little within its plane, since each point measures a spot around it."""
    edges = outgoing_edges(faces, len(points))
    projective = np.c_[points, np.ones(len(points))] / lengths(points)[:, None]
    border = next_on_border(*edges) >= 0
    outwards = (projective - diffuse(projective, *edges, 1)) * border[:, None]
    moved = projective + 0.2 * outwards
    return moved[:, :3] / np.maximum(moved[:, 3:], 0.8 * projective[:, 3:])
