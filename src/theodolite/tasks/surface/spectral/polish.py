"""Move a mesh's vertices onto the points, past the resolution of the grid that it came from.

This is expectation-maximisation for points that are a noisy sample of the surface. Each point is
shared among the vertices near it, and each vertex moves along its normal by the mean offset of its
shares. Offsets are smoothed along the mesh, so the two sides of a thin wall do not mix, and they
are offsets from a curved surface, so it does not shrink.
"""

import numpy as np

from theodolite.geometry.mesh import Mesh, unit
from theodolite.geometry.topology import diffuse, kernel, outgoing_edges, split_faces
from theodolite.tasks.surface.neighbours import Neighbours

SPREAD_OF_A_ROUND = 0.3
"""The variance, in square cells, that one round of averaging with neighbours adds."""
MOST_ROUNDS = 60


def polish(
    mesh: Mesh, points: np.ndarray, counts: np.ndarray, *, cell: float, spacing: float, noise: float
) -> Mesh:
    """The mesh nearer to (N, 3) points, which each stand for `counts` measurements."""
    shared = int(np.clip(20 * (noise / cell) ** 2, 1, 24))
    reach = 2 * cell + spacing + 3 * noise
    near = Neighbours(mesh.vertices).of(points, shared, within=reach)[1]
    edges = outgoing_edges(mesh.faces, len(mesh.vertices))
    mesh = _without_bumps(mesh, edges, _rounds((2 * noise * max(noise, spacing)) ** 0.5, cell))
    # Noise is averaged over a hundred points or so, however close they are.
    rounds = max(1, _rounds(max(0.7 * spacing, min(2.3 * noise, 4 * spacing)), cell))
    limit = cell + noise / 2
    for _ in range(2 if shared == 1 else 4):
        normals = unit(diffuse(mesh.vertex_normals, *edges, 1))
        areas = mesh.gather(mesh.face_areas[:, None])[:, 0]
        sums = _offsets(mesh.vertices, normals, areas, points, counts, near, 1.1 * noise + 1e-9)
        offsets, weights = diffuse(sums, *edges, rounds).T
        doubt = 0.1 * np.median(weights[weights > 0]) if weights.any() else 1
        steps = (offsets / (weights + doubt)).clip(-limit, limit)
        mesh = Mesh(vertices=mesh.vertices + normals * steps[:, None], faces=mesh.faces)
    return mesh


def _rounds(width: float, cell: float) -> int:
    return min(round((width / cell) ** 2 / SPREAD_OF_A_ROUND), MOST_ROUNDS)


def _without_bumps(mesh: Mesh, edges: tuple[np.ndarray, np.ndarray], rounds: int) -> Mesh:
    """Smooth, and add back the smooth part of what that took, so that nothing shrinks."""
    if not rounds:
        return mesh
    smooth = diffuse(mesh.vertices, *edges, rounds)
    for _ in range(2):
        smooth += diffuse(mesh.vertices - smooth, *edges, rounds)
    return Mesh(vertices=smooth, faces=mesh.faces)


def subdivide(mesh: Mesh) -> Mesh:
    """Four faces for each. New vertices rise from their edges as the ends' normals suggest."""
    faces, parents = split_faces(mesh.faces, len(mesh.vertices))
    middles = _middles(mesh.vertices, mesh.vertex_normals, parents)
    return Mesh(vertices=np.concatenate([mesh.vertices, middles]), faces=faces)


@kernel
def _middles(vertices: np.ndarray, normals: np.ndarray, parents: np.ndarray) -> np.ndarray:
    middles = np.empty((len(parents), 3), np.float32)
    for row in range(len(parents)):
        a, b, bend = parents[row, 0], parents[row, 1], 0.0
        for k in range(3):
            bend += (normals[a, k] - normals[b, k]) * (vertices[a, k] - vertices[b, k])
        for k in range(3):
            rise = bend * (normals[a, k] + normals[b, k]) / 16
            middles[row, k] = (vertices[a, k] + vertices[b, k]) / 2 + rise
    return middles


@kernel
def _offsets(
    vertices: np.ndarray,
    normals: np.ndarray,
    areas: np.ndarray,
    points: np.ndarray,
    counts: np.ndarray,
    near: np.ndarray,
    noise: float,
) -> np.ndarray:
    """(V, 2): the summed heights of each vertex's shares of points, and the summed shares."""
    sums = np.zeros((len(vertices), 2), np.float32)
    squares, heights = np.empty(near.shape[1]), np.empty(near.shape[1])
    for point in range(len(points)):
        found, least = 0, np.inf
        while found < near.shape[1] and near[point, found] < len(vertices):
            vertex, square, height = near[point, found], 0.0, 0.0
            for k in range(3):
                offset = points[point, k] - vertices[vertex, k]
                square, height = square + offset**2, height + offset * normals[vertex, k]
            squares[found], heights[found], least = square, height, min(least, square)
            found += 1
        total = 1e-30
        for at in range(found):
            squares[at] = areas[near[point, at]] * np.exp((least - squares[at]) / (2 * noise**2))
            total += squares[at]
        for at in range(found):
            share = counts[point] * squares[at] / total
            sums[near[point, at], 0] += share * heights[at]
            sums[near[point, at], 1] += share
    return sums
