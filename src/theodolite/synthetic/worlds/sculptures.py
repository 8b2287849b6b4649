"""Dense meshes with fine relief. Each roughly fills the cube from -1 to 1."""

import numpy as np
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from theodolite.geometry.mesh import Mesh, lengths, unit
from theodolite.geometry.rotations import rotation
from theodolite.synthetic.worlds.shapes import Shape, ball, grid, waves

_VOXELS = 64


def random_sculpture(rng: np.random.Generator) -> Shape:
    """A figurine, a machined part, a boulder, a fluted vase or a coil of rope."""
    makers = figurine, figurine, figurine, machined_part, boulder, fluted_vase, rope
    return makers[rng.integers(len(makers))](rng)


def carving(points: np.ndarray, rng: np.random.Generator, finest: float = 30) -> np.ndarray:
    """Heights of a random relief at (..., 3) points: folds, grooves, scales or embossing.

    `finest` is about its highest frequency, in radians for a unit of length.
    """
    frequency = finest * rng.uniform(0.25, 1)
    match rng.integers(5):
        case 0:
            stretched = points * np.exp(rng.normal(0, 0.6, 3))
            heights = sum(np.hypot(waves(stretched, frequency / k, rng), 0.1) * k for k in (2, 5))
            heights = -0.4 * np.asarray(heights)
        case 1:
            drift = rng.uniform(0, 3) * waves(points, 1.5, rng)
            heights = np.abs(np.sin(frequency / 2 * points @ unit(rng.normal(size=3)) + drift))
        case 2:
            seeds = rng.choice(points.reshape(-1, 3), int(frequency**2 / 2))
            heights = -np.square(KDTree(seeds).query(points)[0] * frequency / 4).clip(max=2)
        case 3:
            heights = 0.7 * np.tanh(4 * waves(points, frequency / 4, rng))
        case _:
            heights = 0.5 * waves(points, frequency / 2, rng)
    return rng.uniform(0.5, 1.8) * (heights - heights.mean()) / frequency


def carve(
    points: np.ndarray, faces: np.ndarray, rng: np.random.Generator, finest: float = 30
) -> np.ndarray:
    """Move a mesh's (V, 3) points so that up to two reliefs cover parts of it."""
    heights = np.zeros(len(points))
    for _ in range(rng.choice(3, p=[0.15, 0.45, 0.4])):
        heights += carving(points, rng, finest) * (0.8 + waves(points, 1.5, rng)).clip(0, 1)
    return points + heights[:, None] * Mesh(vertices=points, faces=faces).vertex_normals


def figurine(rng: np.random.Generator) -> Shape:
    """A body with limbs, as a smooth union of tapering rods. Most are mirror-symmetric."""
    points = _lattice()
    if rng.random() < 0.6:
        points[..., 0] = np.abs(points[..., 0])
    joints = [(rng.normal(0, 0.12, 3) * [0, 1, 1], rng.uniform(0.16, 0.34))]
    softness, total = rng.uniform(0.012, 0.04), np.zeros(points.shape[:3], np.float32)
    for _ in range(rng.integers(6, 15)):
        start, wide = joints[rng.integers(len(joints))]
        thin = max(wide * rng.uniform(0.35, 0.95), 0.06)
        end = (start + unit(rng.normal(size=3)) * rng.uniform(0.3, 0.7)).clip(
            thin - 0.9, 0.9 - thin
        )
        joints.append((end, thin))
        axis, offsets = (end - start).astype("f4"), points - start.astype("f4")
        along = (offsets @ axis / (axis @ axis + 1e-6)).clip(0, 1)
        gaps = lengths(offsets - along[..., None] * axis) - 0.8 * wide * (1 - along) - thin * along
        total += np.exp(-gaps.clip(max=40 * softness) / softness)
    return _carved(_surface(-softness * np.log(total)), rng)


def machined_part(rng: np.random.Generator) -> Shape:
    """Boxes and cylinders, some of which are cut out of the others."""
    points, distances = _lattice(), np.full((_VOXELS,) * 3, 9, np.float32)
    for number in range(rng.integers(4, 10)):
        turn = rotation(roll=rng.normal(0, 0.6) * (rng.random() < 0.3))[rng.permutation(3)]
        cut = number > 1 and rng.random() < 0.45
        half = rng.uniform(0.1, 0.55, 3) * ([0.6, 0.6, 3] if cut else 1)
        beyond = np.abs((points - np.float32(rng.uniform(-0.25, 0.25, 3))) @ np.float32(turn.T))
        if rng.random() < 0.5:
            beyond[..., 0], beyond[..., 1] = np.hypot(beyond[..., 0], beyond[..., 1]), 0
        beyond -= np.float32(half)
        solid = lengths(beyond.clip(0)) + np.minimum(beyond.max(axis=3), 0) - 0.04
        changed = np.maximum(distances, -solid) if cut else np.minimum(distances, solid)
        distances = changed if changed.min() < -0.1 else distances
    return _surface(distances)


def boulder(rng: np.random.Generator) -> Shape:
    points, faces, _ = ball(5)
    swell = sum(rng.uniform(0, 0.22) / k * waves(points, 1.3 * k, rng) for k in (1, 2, 4))
    return _carved(Shape(0.8 * points * np.exp(swell)[:, None], faces, smooth=True), rng)


def fluted_vase(rng: np.random.Generator) -> Shape:
    heights, angles = np.linspace(-1, 1, 90)[:, None], np.linspace(0, 2 * np.pi, 160, False)
    radii = 0.65 * np.exp(0.25 * waves(heights, 2, rng))[:, None] + 0 * angles
    twist = rng.normal(0, 0.5) * (rng.random() < 0.4)
    flutes = np.abs(np.sin(rng.integers(3, 13) * (angles + twist * heights)))
    rings = np.exp(-np.square((heights - rng.uniform(-1, 1, 4)) / 0.035)).sum(1, keepdims=True)
    radii += rng.normal(0, 0.05) * flutes * (waves(heights, 2, rng)[:, None] > -0.3)
    radii += rng.normal(0, 0.04) * rings
    radii[[0, -1]] = 0
    heights = heights.clip(heights[1], heights[-2]) + 0 * angles
    return grid(np.dstack([radii * np.sin(angles), heights, radii * np.cos(angles)]), closed=True)


def rope(rng: np.random.Generator) -> Shape:
    """A tube along a tangled curve, like a cable or a lace."""
    along = np.linspace(0, rng.uniform(4, 14), 300)[:, None]
    path = np.stack([0.45 * waves(along, 1.5, rng) for _ in range(3)], axis=1)
    across = unit(np.cross(np.gradient(path, axis=0), rng.normal(size=3)))
    other = unit(np.cross(np.gradient(path, axis=0), across))
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)[:, None]
    ring = across[:, None] * np.cos(angles) + other[:, None] * np.sin(angles)
    return grid(path[:, None] + rng.uniform(0.025, 0.13) * ring, closed=True)


def panel(rng: np.random.Generator) -> Shape:
    """A carved slab in the plane z = 0."""
    points = np.dstack([*np.meshgrid(*[np.linspace(-1, 1, 150)] * 2), np.zeros((150, 150))])
    points[..., 2] = carving(points, rng, finest=55)
    return grid(points, closed=False)


def _lattice() -> np.ndarray:
    steps = np.linspace(-1, 1, _VOXELS, dtype=np.float32)
    return np.stack(np.meshgrid(steps, steps, steps, indexing="ij"), axis=3)


def _surface(distances: np.ndarray) -> Shape:
    vertices, faces, *_ = marching_cubes(np.pad(distances, 1, constant_values=0.1), 0)
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    return Shape((2 * vertices - low - high) / (high - low).max(), faces, smooth=True)


def _carved(shape: Shape, rng: np.random.Generator) -> Shape:
    return shape._replace(vertices=carve(shape.vertices, shape.faces, rng))
