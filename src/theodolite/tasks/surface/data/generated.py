"""Generated solids: blends of ellipsoids, boxes, cylinders and tori, some with holes."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from theodolite.geometry.mesh import Mesh
from theodolite.tasks.surface.data.datasets import ShapeFiles, sample_shape
from theodolite.tasks.surface.extraction import level_set
from theodolite.training.generated import Generated

NODES = 64
POINTS = 40_000


@dataclass(frozen=True, kw_only=True)
class GeneratedShape(Generated):
    """One random solid. It is cached as oriented points, like a ShapeNet model."""

    KIND, VERSION = "surface-shapes", 1

    @property
    def files(self) -> ShapeFiles:
        name = f"{self.series}-{self.index}"
        return ShapeFiles(name=name, category="generated", clouds=(self.path,))

    def render(self) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self.series, self.index])
        points, normals = sample_shape(generate_mesh(rng), POINTS, rng)
        return {"points": points.astype(np.float16), "normals": normals.astype(np.float16)}


def generate_mesh(rng: np.random.Generator) -> Mesh:
    """Generate a random closed mesh, in units of its grid's cells."""
    nodes = np.indices((NODES,) * 3, np.float32).reshape(3, -1) * (2 / NODES) - 1
    distance, blend = _primitive(nodes, rng), float(rng.choice([0.005, 0.05, 0.15]))
    for _ in range(rng.integers(1, 7)):
        other = _primitive(nodes, rng)
        if rng.random() < 0.2 and np.mean(np.maximum(distance, -other) < 0) > 0.01:
            distance = np.maximum(distance, -other)
        else:
            overlap = np.maximum(blend - np.abs(distance - other), 0)
            distance = np.minimum(distance, other) - overlap**2 / (4 * blend)
    return level_set(-distance.astype(np.float32).reshape((NODES,) * 3))


def _primitive(nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Compute the approximate signed distance from (3, N) nodes to a random primitive."""
    rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix().astype(np.float32)
    local = rotation @ (nodes - rng.uniform(-0.35, 0.35, (3, 1)).astype(np.float32))
    sizes = np.exp(rng.uniform(np.log(0.06), np.log(0.55), (3, 1))).astype(np.float32)
    match rng.integers(4):
        case 0:
            return (np.linalg.norm(local / sizes, axis=0) - 1) * sizes.min()
        case 1:
            return (np.abs(local) - sizes).max(axis=0)
        case 2:
            return np.maximum(np.hypot(*local[:2]) - sizes.min(), np.abs(local[2]) - 0.5)
    return np.hypot(np.hypot(*local[:2]) - sizes.max(), local[2]) - min(sizes.min(), 0.12)
