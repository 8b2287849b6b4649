"""Basic meshes. Each roughly fills the cube from -1 to 1."""

from functools import cache
from typing import NamedTuple

import numpy as np
import trimesh


class Shape(NamedTuple):
    """A triangle mesh, and whether it is smooth-shaded."""

    vertices: np.ndarray
    faces: np.ndarray
    smooth: bool


@cache
def box() -> Shape:
    cube = trimesh.creation.box((2, 2, 2))
    return Shape(np.array(cube.vertices), np.array(cube.faces), smooth=False)


@cache
def ball(detail: int = 3) -> Shape:
    sphere = trimesh.creation.icosphere(detail)
    return Shape(np.array(sphere.vertices), np.array(sphere.faces), smooth=True)


@cache
def cylinder() -> Shape:
    return lathe(np.ones(2))


@cache
def ring() -> Shape:
    torus = trimesh.creation.torus(0.85, 0.15, 24, 8)
    return Shape(np.array(torus.vertices), np.array(torus.faces), smooth=True)


def cushion(rng: np.random.Generator, *, creases: float = 0.01) -> Shape:
    """A box with round edges."""
    directions, power = ball().vertices, rng.uniform(4, 12)
    vertices = directions / np.linalg.norm(directions, power, axis=1, keepdims=True)
    return ball()._replace(vertices=vertices * (1 + creases * waves(vertices, 4, rng))[:, None])


def lump(rng: np.random.Generator) -> Shape:
    """A randomly deformed ball, like a stone or a fruit."""
    smooth = rng.random() < 0.8
    points, faces, _ = ball(3 if smooth else 1)
    swell = sum(rng.uniform(0, 0.28) / k * waves(points, 1.3 * k, rng) for k in (1, 2, 4))
    return Shape(points * np.exp(swell)[:, None], faces, smooth)


def lathe(radii: np.ndarray, *, hollow: bool = False) -> Shape:
    """A surface of revolution about y, with `radii` from bottom to top. `hollow` omits the lid."""
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    heights = np.linspace(-1, 1, len(radii))

    def band(radii: np.ndarray, heights: np.ndarray) -> Shape:
        x, z = np.outer(radii, np.sin(angles)), np.outer(radii, np.cos(angles))
        return grid(np.dstack([x, heights[:, None] + 0 * x, z]), closed=True)

    lid = band(np.array([radii[-1], 0]), np.ones(2))
    base = band(np.array([0, radii[0]]), -np.ones(2))
    return joined([band(radii, heights), base, *([] if hollow else [lid])])


def vessel(rng: np.random.Generator) -> Shape:
    """A bottle, a vase, a cup or a bowl."""
    knots = rng.uniform(0.3, 1, rng.integers(2, 7))
    radii = np.interp(np.linspace(0, len(knots) - 1, 16), range(len(knots)), knots / knots.max())
    return lathe(np.convolve(radii, [0.25, 0.5, 0.25], "valid"), hollow=rng.random() < 0.5)


def prism(rng: np.random.Generator, sides: int) -> Shape:
    """A prism along z whose first corner points up. Some taper."""
    angles = np.arange(sides) * 2 * np.pi / sides
    outline = np.c_[np.sin(angles), np.cos(angles)]
    taper = 1 if rng.random() < 0.7 else rng.random()
    rows = [
        np.c_[outline * r, np.full(sides, z)] for r, z in [(0, -1), (1, -1), (taper, 1), (0, 1)]
    ]
    return grid(np.array(rows), closed=True)._replace(smooth=False)


def relief(heights: np.ndarray) -> Shape:
    """A height field over x and z, from (rows, columns) heights."""
    z, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in heights.shape), indexing="ij")
    return grid(np.dstack([x, heights, z]), closed=False)


def cloth(rng: np.random.Generator, *, pleats: float | None = None) -> Shape:
    """A crumpled sheet, or a curtain with this many `pleats` along z."""
    points = np.indices((10, 90) if pleats else (40, 40)).transpose(1, 2, 0) / 20
    if pleats:
        drift = 0.8 * waves(points * [2, 1], 1.5, rng)
        return relief(np.sin(1.4 * pleats * points[..., 1] + drift))
    folds = sum(np.abs(waves(points, 2 * k, rng)) / k for k in (1, 2, 4))
    return relief(0.6 - 0.6 * np.asarray(folds))


def leaves(rng: np.random.Generator, count: int, size: float) -> Shape:
    """Diamond-shaped leaves scattered through a ball, mostly facing outwards and up."""
    centres = rng.normal(size=(count, 3))
    centres *= rng.uniform(0.3, 1, (count, 1)) ** 0.5 / np.linalg.norm(centres, axis=1)[:, None]
    facing = centres + rng.normal([0, 0.4, 0], 0.35, (count, 3))
    along = np.cross(facing, rng.normal(size=(count, 3)))
    across = np.cross(facing, along)
    along, across = (size * a / np.linalg.norm(a, axis=1)[:, None] for a in (along, across))
    corners = centres[:, None] + np.stack([along, 0.5 * across, -along, -0.5 * across], axis=1)
    faces = 4 * np.arange(count)[:, None, None] + np.array([[0, 1, 2], [0, 2, 3]])
    return Shape(corners.reshape(-1, 3), faces.reshape(-1, 3), smooth=False)


def cutout(rng: np.random.Generator) -> Shape:
    """A flat card in the plane z = 0, with a ragged outline."""
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    circle = np.c_[np.sin(angles), np.cos(angles), 0 * angles]
    swell = sum(rng.uniform(0, 0.35) / k * waves(circle, 1.5 * k, rng) for k in (1, 3, 9))
    return grid(np.array([0 * circle, 0.7 * np.exp(swell)[:, None] * circle]), closed=True)


def joined(shapes: list[Shape]) -> Shape:
    """Join shapes into one mesh. They share no vertices, so their seams stay sharp."""
    starts = np.cumsum([0, *(len(shape.vertices) for shape in shapes)])
    faces = [shape.faces + start for shape, start in zip(shapes, starts, strict=False)]
    return Shape(np.vstack([s.vertices for s in shapes]), np.vstack(faces), shapes[0].smooth)


def waves(points: np.ndarray, frequency: float, rng: np.random.Generator) -> np.ndarray:
    """Evaluate smooth random noise, of about unit variance, at (..., D) points."""
    directions = rng.normal(0, frequency, (points.shape[-1], 6))
    return 0.58 * np.sin(points @ directions + rng.uniform(0, 7, 6)).sum(axis=-1)


def grid(points: np.ndarray, *, closed: bool) -> Shape:
    """Triangulate (rows, columns, 3) points. `closed` joins the last column to the first."""
    numbers = np.arange(points[..., 0].size).reshape(points.shape[:2])
    numbers = np.c_[numbers, numbers[:, 0]] if closed else numbers
    a, b, c, d = numbers[:-1, :-1], numbers[:-1, 1:], numbers[1:, 1:], numbers[1:, :-1]
    return Shape(points.reshape(-1, 3), np.dstack([a, b, c, a, c, d]).reshape(-1, 3), smooth=True)
