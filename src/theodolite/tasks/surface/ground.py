"""Close an object that stands on open ground against the ground plane.

The scan is mirrored in a plane just below the ground. This makes a closed slab with the object on
both sides, which any method can mesh. The mesh is then cut at the ground and given a flat base.
A pit is measured in the same way, with the ground upside down.
"""

from dataclasses import dataclass, replace

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.cutting import cut, stand_on_floor
from theodolite.geometry.mesh import Mesh, unit
from theodolite.tasks.surface.coverage import drop_unsupported_parts
from theodolite.tasks.surface.neighbours import fit_planes
from theodolite.tasks.surface.scan import PreparedScan

TRIALS = 400
"""The number of RANSAC hypotheses of each of two kinds."""
SLAB = 0.08
"""The thickness of the slab, for a scan whose longest side is 1."""
MIN_GROUND = 0.03
"""The smallest share of the points that must lie on the ground."""
UP_VECTORS = {"z": (0, 0, 1), "-y": (0, -1, 0)}


@dataclass(frozen=True)
class GroundPlane:
    """The ground plane, in a prepared scan's coordinates."""

    origin: np.ndarray
    axes: np.ndarray
    """(3, 3) rotation. The first two rows lie in the plane, and the third points up."""
    roughness: float
    """The standard deviation of the ground points' heights."""
    up_known: bool
    """Whether the cloud told which side is up. If not, it is the side with the larger shapes."""

    @classmethod
    def find(cls, scan: PreparedScan) -> "GroundPlane":
        """Find the plane that has the most points on it and surrounds the others, by RANSAC."""
        sample, rng = scan.sample, np.random.default_rng(0)
        subset = np.s_[:: len(sample.points) // 5000 + 1]
        points = sample.points[subset].astype(float)
        fitted = fit_planes(sample.points, sample.neighbours)[0]
        band = max(2.5 * sample.noise, 0.002)
        # Planes through three points find wide, rough ground. Local fits find a narrow rim.
        a, b, c = rng.choice(points, (3, TRIALS))
        seeds = rng.integers(len(sample.points), size=TRIALS)
        normals = np.r_[unit(np.cross(b - a, c - a)), fitted[seeds]]
        heights = points @ normals.T - np.sum(np.r_[a, sample.points[seeds]] * normals, axis=1)
        few = np.s_[:: len(points) // 1500 + 1]
        scores = [
            _score(points[few], fitted[subset][few], normal, height / band)
            for normal, height in zip(normals, heights[few].T, strict=True)
        ]
        on = np.abs(heights[:, np.argmax(scores)]) < band
        exact = on.mean()  # The refits can grow from a small patch into any curved surface.
        for _ in range(8):
            origin = points[on].mean(axis=0)
            axes = np.linalg.eigh(np.cov(points[on].T))[1].T[::-1]
            height = (points - origin) @ axes[2]
            roughness = 1.48 * float(np.median(np.abs(height[on]))) + 1e-6
            on = np.abs(height) < 3 * roughness
        side = _known_side(scan, origin, axes[2])
        axes[2] *= side or (1 if height.mean() > 0 else -1)
        # The low edge of a heap lifts that fit, so move it to the most common height by mean shift.
        for _ in range(20):
            height = (sample.points - origin) @ axes[2]
            weights = np.exp(-np.minimum((height / roughness) ** 2, 50))
            origin += axes[2] * np.average(height, weights=weights)
        axes[0] = np.cross(axes[1], axes[2])
        buried = (points - origin) @ axes[2] < -4 * band - 3 * roughness
        buried &= _beyond(points, axes[2], on)
        if min(3 * exact, on.mean()) < MIN_GROUND or roughness > SLAB / 3 or buried.mean() > 0.1:
            raise TheodoliteError(
                "no ground was found: no plane with many points on it surrounds the shape. "
                "Keep some of the ground around the shape in the scan."
            )
        return cls(origin, axes, roughness, up_known=bool(side))

    def flipped(self) -> "GroundPlane":
        """Turn the plane upside down, so that pits stand on it."""
        return replace(self, axes=self.axes * np.array([[-1], [1], [-1]]))

    def to_ground(self, points: np.ndarray) -> np.ndarray:
        """Convert points to the frame in which the ground is z = 0."""
        return ((points - self.origin) @ self.axes.T).astype(np.float32)

    def points_above(self, scan: PreparedScan) -> np.ndarray:
        """Select the points of the scan's sample that are clearly above the ground."""
        points = scan.sample.points
        return points[self.to_ground(points)[:, 2] > 5 * self.roughness + 1e-3]

    def mirrored(self, scan: PreparedScan) -> PreparedScan:
        """Make the slab. Its `to_input` converts to the ground's frame."""
        points = self.to_ground(scan.cloud.positions)
        sunk = points[:, 2] < -4 * self.roughness  # Fill the pits with ground.
        points[sunk, 2] = np.random.default_rng(0).normal(0, self.roughness, sunk.sum())
        image = points * np.array([1, 1, -1], np.float32) - np.array([0, 0, SLAB], np.float32)
        return PreparedScan.from_cloud(PointCloud(positions=np.concatenate([points, image])))

    def close(self, slab: Mesh, scan: PreparedScan) -> tuple[Mesh, Mesh]:
        """Cut the slab's mesh at the ground. Return it open and closed, in the scan's frame."""
        height, raised = slab.vertices[:, 2], self.to_ground(self.points_above(scan))
        flat = np.abs(height[np.abs(height) < 3 * self.roughness + 1e-3])
        clearance = max(3.5 * float(np.median(flat)) if len(flat) else 0, 1e-4)
        above = cut(slab, height - clearance)
        if not len(above.faces):
            return above, above
        above = drop_unsupported_parts(above, raised)
        return self._to_scan(above), self._to_scan(stand_on_floor(above))

    def _to_scan(self, mesh: Mesh) -> Mesh:
        return replace(mesh, vertices=mesh.vertices @ self.axes + self.origin)


def _score(
    points: np.ndarray, fitted: np.ndarray, normal: np.ndarray, heights: np.ndarray
) -> float:
    """Score a plane as the ground, given the points' normals and heights in plane thicknesses.

    Heaps and pits within the ground cost nothing. Points beyond its outline cost a little on one
    side of it, where they may be a wall or an overhang, and more on the other side.
    """
    on = (np.abs(heights) < 1) & (np.abs(fitted @ normal) > 0.7)  # Not a slice through a shape.
    if not on.any():
        return -np.inf
    outside = heights[_beyond(points, normal, on)]
    fewer, more = sorted([np.sum(outside < -4), np.sum(outside > 4)])
    return float(on.sum() - 3 * fewer - more)


def _beyond(points: np.ndarray, normal: np.ndarray, on: np.ndarray) -> np.ndarray:
    """Mark the points that, seen along `normal`, are outside an octagon around those `on` it."""
    u = unit(np.cross(normal, np.eye(3)[np.abs(normal).argmin()]))
    v = np.cross(normal, u)
    along = np.array([u, v, u + v, u - v]) @ points.T
    low, high = along[:, on].min(axis=1), along[:, on].max(axis=1)
    return ((along < low[:, None]) | (along > high[:, None])).any(axis=0)


def _known_side(scan: PreparedScan, origin: np.ndarray, normal: np.ndarray) -> int:
    """Tell if a plane's normal points up (1) or down (-1), or 0 if the cloud does not say."""
    cloud = scan.cloud
    if cloud.up is not None and abs(cosine := normal @ UP_VECTORS[cloud.up]) > 0.7:
        return int(np.sign(cosine))
    if cloud.viewpoint is not None:
        return int(np.sign(np.mean((cloud.viewpoint - origin) @ normal)))
    return 0
