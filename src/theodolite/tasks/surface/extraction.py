"""Extract the surface of a field on a grid, by marching cubes. Positions are in grid indices."""

import numpy as np
from skimage.measure import marching_cubes

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.topology import kernel

CLEARANCE = 0.01
"""Vertices stay about this fraction of a cell away from the nodes, so that no two coincide."""


def level_set(field: np.ndarray) -> Mesh:
    """Mesh the positive region of a float32 field. The mesh is closed. `field` is overwritten."""
    outside = -np.abs(field[0]).max() - 1e-6
    for axis in range(3):
        np.moveaxis(field, axis, 0)[[0, -1]] = outside
    crossed = np.zeros(field.shape, bool)
    _mark_crossed(field, crossed)
    if not crossed.any():
        raise TheodoliteError("no surface was found: the points enclose nothing.")
    vertices, faces, _, _ = marching_cubes(field, 0, gradient_direction="ascent", mask=crossed)
    return Mesh(vertices=np.ascontiguousarray(vertices), faces=np.ascontiguousarray(faces))


@kernel
def _mark_crossed(field: np.ndarray, crossed: np.ndarray) -> None:
    """Mark the cells that the surface crosses. scikit-image indexes a cell by its last corner."""
    for x in range(1, field.shape[0]):
        for y in range(1, field.shape[1]):
            a, b, c, d = field[x - 1, y - 1], field[x - 1, y], field[x, y - 1], field[x, y]
            positive = False
            for z in range(field.shape[2]):  # Most rows miss the shape. This loop is vectorised.
                positive |= (a[z] > 0) | (b[z] > 0) | (c[z] > 0) | (d[z] > 0)
            if not positive:
                continue
            before = 0
            for z in range(field.shape[2]):
                inside = int(a[z] > 0) + int(b[z] > 0) + int(c[z] > 0) + int(d[z] > 0)
                if 0 < before + inside < 8:
                    crossed[x, y, z] = True
                    _keep_clear(field, x, y, z)
                before = inside


@kernel
def _keep_clear(field: np.ndarray, x: int, y: int, z: int) -> None:
    largest = 0.0
    for corner in range(8):
        largest = max(
            largest, abs(field[x - (corner >> 2), y - (corner >> 1 & 1), z - (corner & 1)])
        )
    for corner in range(8):
        node = x - (corner >> 2), y - (corner >> 1 & 1), z - (corner & 1)
        if abs(field[node]) < CLEARANCE * largest:
            field[node] = CLEARANCE * largest * (1 if field[node] > 0 else -1)


@kernel
def edge_crossings(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the (V, 3) vertices of marching cubes in a cubic field, and its unit gradients there."""
    size, found = len(field), []
    for x in range(size):
        for y in range(size):
            row, after = field[x, y], field[min(x + 1, size - 1), y]
            below = field[x, min(y + 1, size - 1)]
            for z in range(size):
                positive = row[z] > 0
                if (after[z] > 0) != positive:
                    found.append((x, y, z, 0))
                if (below[z] > 0) != positive:
                    found.append((x, y, z, 1))
                if z + 1 < size and (row[z + 1] > 0) != positive:
                    found.append((x, y, z, 2))
    coords, normals = np.empty((len(found), 3), np.float32), np.empty((len(found), 3), np.float32)
    for index, (x, y, z, axis) in enumerate(found):
        u, v, w = x + (axis == 0), y + (axis == 1), z + (axis == 2)
        share = field[x, y, z] / (field[x, y, z] - field[u, v, w])
        first, second, length = _gradient(field, x, y, z), _gradient(field, u, v, w), 1e-30
        for k in range(3):
            coords[index, k] = (x, y, z)[k] + share * (axis == k)
            normals[index, k] = first[k] + share * (second[k] - first[k])
            length += normals[index, k] ** 2
        for k in range(3):
            normals[index, k] /= np.sqrt(length)
    return coords, normals


@kernel
def _gradient(field: np.ndarray, x: int, y: int, z: int) -> tuple[float, float, float]:
    size = len(field)
    return (
        field[(x + 1) % size, y, z] - field[x - 1, y, z],
        field[x, (y + 1) % size, z] - field[x, y - 1, z],
        field[x, y, (z + 1) % size] - field[x, y, z - 1],
    )
