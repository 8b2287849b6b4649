"""Close what stands on open ground against that ground.

The scan is mirrored in a plane below the ground. That makes a thick slab with the shape on both
sides, which any method meshes as it does a closed object. The slab is then cut off.
"""

from dataclasses import dataclass, replace

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.cutting import cut, stand_on_floor
from theodolite.geometry.mesh import Mesh, unit
from theodolite.tasks.surface.neighbours import fit_planes
from theodolite.tasks.surface.scan import Scan
from theodolite.tasks.surface.spectral.reconstruction import supported_parts

TRIALS = 400
SLAB = 0.08
"""Its thickness."""
LEAST_GROUND = 0.03
"""The share of the points."""


@dataclass(frozen=True)
class Ground:
    """A plane in a scan's frame."""

    origin: np.ndarray
    axes: np.ndarray
    """(3, 3): two rows that lie in it, and the one that points up."""
    roughness: float
    """The standard deviation of its points' heights."""

    @classmethod
    def find(cls, scan: Scan) -> "Ground":
        """The plane with the most points on it and the fewest below."""
        seen, rng = scan.survey, np.random.default_rng(0)
        points = seen.points[:: len(seen.points) // 5000 + 1].astype(float)
        band = max(2.5 * seen.noise, 0.002)
        # Planes through three points suit wide, rough ground; through neighbours, a narrow rim.
        a, b, c = rng.choice(points, (3, TRIALS))
        seeds = rng.integers(len(seen.points), size=TRIALS)
        normals = np.r_[
            unit(np.cross(b - a, c - a)), fit_planes(seen.points, seen.neighbours[seeds])[0]
        ]
        heights = points @ normals.T - np.sum(np.r_[a, seen.points[seeds]] * normals, axis=1)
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
        # A heap's long, low skirt lifts that plane. The commonest height is the ground's own.
        for _ in range(20):
            height = (seen.points - origin) @ axes[2]
            origin += axes[2] * np.average(
                height, weights=np.exp(-np.minimum((height / roughness) ** 2, 50))
            )
        axes[0] = np.cross(axes[1], axes[2])
        if (
            on.mean() < LEAST_GROUND
            or np.mean((points - origin) @ axes[2] < -4 * band - 3 * roughness) > 0.1
        ):
            raise TheodoliteError(
                "no ground was found: no plane has many points on it and few below. "
                "Keep some of the ground around the shape in the scan."
            )
        return cls(origin, axes, roughness)

    def level(self, points: np.ndarray) -> np.ndarray:
        """Into the frame in which the ground is z = 0."""
        return ((points - self.origin) @ self.axes.T).astype(np.float32)

    def raised(self, scan: Scan) -> np.ndarray:
        """The points of the survey's sample that are clearly above the ground."""
        points = scan.survey.points
        return points[self.level(points)[:, 2] > 5 * self.roughness + 1e-3]

    def mirrored(self, scan: Scan) -> Scan:
        """The slab. Its input frame is the ground's."""
        points = self.level(scan.cloud.positions)
        points = points[points[:, 2] > -SLAB / 4]
        image = points * np.array([1, 1, -1], np.float32) - np.array([0, 0, SLAB], np.float32)
        return Scan.of(PointCloud(positions=np.concatenate([points, image])))

    def close(self, slab: Mesh, scan: Scan) -> tuple[Mesh, Mesh]:
        """In the scan's frame: what stands on the ground, open below, and the same closed."""
        height, raised = slab.vertices[:, 2], self.level(self.raised(scan))
        flat = np.abs(height[np.abs(height) < 3 * self.roughness + 1e-3])
        clearance = max(3.5 * float(np.median(flat)) if len(flat) else 0, 1e-4)
        above = cut(slab, height - clearance)
        if len(raised) < 20 or not len(above.faces):
            raise TheodoliteError("nothing stands on the ground: all the points lie on a plane.")
        above = supported_parts(above, raised)
        return self._unlevel(above), self._unlevel(stand_on_floor(above))

    def _unlevel(self, mesh: Mesh) -> Mesh:
        return replace(mesh, vertices=mesh.vertices @ self.axes + self.origin)
