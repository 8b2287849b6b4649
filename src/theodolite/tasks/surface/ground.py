"""Close an object that stands on open ground against the ground plane.

The scan is mirrored in a plane just below the ground. This makes a closed slab with the object on
both sides, which any method can mesh. The mesh is then cut at the ground and given a flat base.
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


@dataclass(frozen=True)
class GroundPlane:
    """The ground plane, in a prepared scan's coordinates."""

    origin: np.ndarray
    axes: np.ndarray
    """(3, 3) rotation. The first two rows lie in the plane, and the third points up."""
    roughness: float
    """The standard deviation of the ground points' heights."""

    @classmethod
    def find(cls, scan: PreparedScan) -> "GroundPlane":
        """Find the plane with the most points on it and the fewest below it, by RANSAC."""
        sample, rng = scan.sample, np.random.default_rng(0)
        points = sample.points[:: len(sample.points) // 5000 + 1].astype(float)
        band = max(2.5 * sample.noise, 0.002)
        # Planes through three points find wide, rough ground. Local fits find a narrow rim.
        a, b, c = rng.choice(points, (3, TRIALS))
        seeds = rng.integers(len(sample.points), size=TRIALS)
        local = fit_planes(sample.points, sample.neighbours[seeds])[0]
        normals = np.r_[unit(np.cross(b - a, c - a)), local]
        heights = points @ normals.T - np.sum(np.r_[a, sample.points[seeds]] * normals, axis=1)
        below = np.minimum((heights < -4 * band).sum(axis=0), (heights > 4 * band).sum(axis=0))
        scores = (np.abs(heights) < band).sum(axis=0) * normals.any(axis=1) - 3 * below
        on = np.abs(heights[:, scores.argmax()]) < band
        for _ in range(8):
            origin = points[on].mean(axis=0)
            axes = np.linalg.eigh(np.cov(points[on].T))[1].T[::-1]
            height = (points - origin) @ axes[2]
            roughness = 1.48 * float(np.median(np.abs(height[on]))) + 1e-6
            on = np.abs(height) < 3 * roughness
        axes[2] *= 1 if height.mean() > 0 else -1
        # The low edge of a heap lifts that fit, so move it to the most common height by mean shift.
        for _ in range(20):
            height = (sample.points - origin) @ axes[2]
            weights = np.exp(-np.minimum((height / roughness) ** 2, 50))
            origin += axes[2] * np.average(height, weights=weights)
        axes[0] = np.cross(axes[1], axes[2])
        buried = (points - origin) @ axes[2] < -4 * band - 3 * roughness
        if on.mean() < MIN_GROUND or buried.mean() > 0.1:
            raise TheodoliteError(
                "no ground was found: no plane has many points on it and few below. "
                "Keep some of the ground around the shape in the scan."
            )
        return cls(origin, axes, roughness)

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
        points = points[points[:, 2] > -SLAB / 4]
        image = points * np.array([1, 1, -1], np.float32) - np.array([0, 0, SLAB], np.float32)
        return PreparedScan.from_cloud(PointCloud(positions=np.concatenate([points, image])))

    def close(self, slab: Mesh, scan: PreparedScan) -> tuple[Mesh, Mesh]:
        """Cut the slab's mesh at the ground. Return it open and closed, in the scan's frame."""
        height, raised = slab.vertices[:, 2], self.to_ground(self.points_above(scan))
        flat = np.abs(height[np.abs(height) < 3 * self.roughness + 1e-3])
        clearance = max(3.5 * float(np.median(flat)) if len(flat) else 0, 1e-4)
        above = cut(slab, height - clearance)
        if len(raised) < 20 or not len(above.faces):
            raise TheodoliteError("nothing stands on the ground: all the points lie on a plane.")
        above = drop_unsupported_parts(above, raised)
        return self._to_scan(above), self._to_scan(stand_on_floor(above))

    def _to_scan(self, mesh: Mesh) -> Mesh:
        return replace(mesh, vertices=mesh.vertices @ self.axes + self.origin)
