"""Move a mesh's vertices onto the points, to recover detail that is finer than the grid.

This is expectation-maximisation, with the points as noisy samples of the surface. Each point is
softly assigned to the vertices near it, and each vertex moves along its normal by the mean offset
of its points. Offsets are smoothed along the mesh, so the two sides of a thin wall do not mix.
Smoothing the offsets, and not the positions, keeps the mesh from shrinking.
"""

import numpy as np

from theodolite.core.threads import together
from theodolite.geometry.kdtree import NeighbourSearch
from theodolite.geometry.mesh import Mesh, lengths, unit
from theodolite.geometry.topology import diffuse, kernel, outgoing_edges, split_faces

VARIANCE_PER_ROUND = 0.3
"""The variance of the blur, in square cells, from one round of averaging with neighbours."""
MAX_ROUNDS = 60

Edges = tuple[np.ndarray, np.ndarray]


def refine(
    mesh: Mesh, points: np.ndarray, counts: np.ndarray, *, cell: float, spacing: float, noise: float
) -> Mesh:
    """Move the vertices towards (N, 3) points, which each represent `counts` measurements."""
    assigned = int(np.clip(20 * (noise / cell) ** 2, 1, 24))
    reach = 2 * cell + spacing + 3 * noise

    def smooth() -> tuple[Edges, Mesh, tuple[np.ndarray, np.ndarray]]:
        edges = outgoing_edges(mesh.faces, len(mesh.vertices))
        smoothed = _smooth(mesh, edges, _rounds((2 * noise * max(noise, spacing)) ** 0.5, cell))
        return edges, smoothed, _normals_and_areas(smoothed, edges)

    near, prepared = together(
        lambda: NeighbourSearch(mesh.vertices).query(points, assigned, within=reach)[1], smooth
    )
    edges, mesh, (normals, areas) = prepared
    # Noise is averaged over a hundred points or so, however close they are.
    rounds = max(1, _rounds(max(0.7 * spacing, min(2.3 * noise, 4 * spacing)), cell))
    limit = cell + noise / 2
    for step in range(2 if assigned == 1 else 4):
        if step:
            normals, areas = _normals_and_areas(mesh, edges)
        sums = np.zeros((len(normals), 2), np.float32)
        _offsets(mesh.vertices, normals, areas, points, counts, near, 1.1 * noise + 1e-9, sums)
        offsets, weights = diffuse(sums, *edges, rounds).T
        damping = 0.1 * np.median(weights[weights > 0]) if weights.any() else 1
        steps = (offsets / (weights + damping)).clip(-limit, limit)
        mesh = Mesh(vertices=mesh.vertices + normals * steps[:, None], faces=mesh.faces)
    return mesh


def _normals_and_areas(mesh: Mesh, edges: Edges) -> tuple[np.ndarray, np.ndarray]:
    """Compute each vertex's smoothed normal, and the area of the faces around it."""
    vectors = mesh.area_vectors
    normals, areas = together(
        lambda: unit(mesh.gather(vectors)), lambda: mesh.gather(lengths(vectors)[:, None])[:, 0]
    )
    return unit(diffuse(normals, *edges, 1)), areas


def _rounds(width: float, cell: float) -> int:
    return min(round((width / cell) ** 2 / VARIANCE_PER_ROUND), MAX_ROUNDS)


def _smooth(mesh: Mesh, edges: Edges, rounds: int) -> Mesh:
    """Smooth a mesh, then add back the smoothed residual so that the mesh does not shrink."""
    if not rounds:
        return mesh
    smooth = diffuse(mesh.vertices, *edges, rounds)
    for _ in range(2):
        smooth += diffuse(mesh.vertices - smooth, *edges, rounds)
    return Mesh(vertices=smooth, faces=mesh.faces)


def subdivide(mesh: Mesh) -> Mesh:
    """Split each face in four. New vertices follow the curvature that the normals imply."""
    split, normals = together(
        lambda: split_faces(mesh.faces, len(mesh.vertices)), lambda: mesh.vertex_normals
    )
    faces, parents = split
    midpoints = np.empty((len(parents), 3), np.float32)
    _midpoints(mesh.vertices, normals, parents, midpoints)
    return Mesh(vertices=np.concatenate([mesh.vertices, midpoints]), faces=faces)


@kernel
def _midpoints(
    vertices: np.ndarray, normals: np.ndarray, parents: np.ndarray, midpoints: np.ndarray
) -> None:
    for row in range(len(parents)):
        a, b, bend = parents[row, 0], parents[row, 1], 0.0
        for k in range(3):
            bend += (normals[a, k] - normals[b, k]) * (vertices[a, k] - vertices[b, k])
        for k in range(3):
            rise = bend * (normals[a, k] + normals[b, k]) / 16
            midpoints[row, k] = (vertices[a, k] + vertices[b, k]) / 2 + rise


@kernel
def _offsets(
    vertices: np.ndarray,
    normals: np.ndarray,
    areas: np.ndarray,
    points: np.ndarray,
    counts: np.ndarray,
    near: np.ndarray,
    noise: float,
    sums: np.ndarray,
) -> None:
    """For each vertex, sum its points' weighted offsets along the normal, and their weights."""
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
