"""Made-up solids: blended balls, boxes, rods and rings, some with holes."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from theodolite.core.cache import cache_folder
from theodolite.geometry.mesh import Mesh
from theodolite.tasks.surface.data.datasets import Shape, sample_shape
from theodolite.tasks.surface.extraction import level_set
from theodolite.training.prepared import prepare_files

VERSION = 1
"""Part of the cache's key: raise it when a change here changes the shapes."""
CATEGORY = "generated"
NODES = 64
POINTS = 40_000


def generated_shapes(count: int, *, series: int = 0) -> list[Shape]:
    """The first shapes of an endless series."""
    folder = cache_folder("surface-shapes", version=VERSION)
    names = (f"{series}-{index}" for index in range(count))
    return [Shape(name=name, category=CATEGORY, clouds=(folder / f"{name}.npz",)) for name in names]


def make_missing(shapes: Sequence[Shape]) -> None:
    """Make the generated shapes that are not in the cache yet."""

    def make(index: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([int(number) for number in shapes[index].name.split("-")])
        points, normals = sample_shape(generate_mesh(rng), POINTS, rng)
        return {"points": points.astype(np.float16), "normals": normals.astype(np.float16)}

    prepare_files([shape.clouds[0] for shape in shapes], make, what="generated shapes")


def generate_mesh(rng: np.random.Generator) -> Mesh:
    """A closed mesh, in cells of the grid that it was made on."""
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
    """About the signed distance from (3, N) nodes."""
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix().astype(np.float32)
    local = turn @ (nodes - rng.uniform(-0.35, 0.35, (3, 1)).astype(np.float32))
    sizes = np.exp(rng.uniform(np.log(0.06), np.log(0.55), (3, 1))).astype(np.float32)
    match rng.integers(4):
        case 0:
            return (np.linalg.norm(local / sizes, axis=0) - 1) * sizes.min()
        case 1:
            return (np.abs(local) - sizes).max(axis=0)
        case 2:
            return np.maximum(np.hypot(*local[:2]) - sizes.min(), np.abs(local[2]) - 0.5)
    return np.hypot(np.hypot(*local[:2]) - sizes.max(), local[2]) - min(sizes.min(), 0.12)
