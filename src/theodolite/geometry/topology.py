"""Kernels on the faces of a triangle mesh. Each takes time in proportion to their number."""

import numpy as np
from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy")


@kernel
def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Half the cross product of two sides of each face."""
    out = np.empty((len(faces), 3), vertices.dtype)
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        for k in range(3):
            i, j = (k + 1) % 3, (k + 2) % 3
            out[f, k] = 0.5 * (
                (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
                - (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            )
    return out


@kernel
def sum_at_vertices(faces: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count, C) sums of the (F, C) values of the faces around each vertex."""
    out = np.zeros((count, values.shape[1]), values.dtype)
    for f in range(len(faces)):
        for corner in range(3):
            for k in range(values.shape[1]):
                out[faces[f, corner], k] += values[f, k]
    return out


@kernel
def outgoing_edges(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The faces' sides from vertex v end at `ends[starts[v] : starts[v + 1]]`."""
    starts = np.zeros(count + 1, np.int32)
    for vertex in faces.ravel():
        starts[vertex + 1] += 1
    for vertex in range(count):
        starts[vertex + 1] += starts[vertex]
    filled, ends = starts.copy(), np.empty(faces.size, np.int32)
    for f in range(len(faces)):
        for corner in range(3):
            ends[filled[faces[f, corner]]] = faces[f, (corner + 1) % 3]
            filled[faces[f, corner]] += 1
    return starts, ends


@kernel
def is_closed(faces: np.ndarray, count: int) -> bool:
    """Whether each side of a face is met by exactly one that runs the other way."""
    starts, ends = outgoing_edges(faces, count)
    for vertex in range(count):
        for edge in range(starts[vertex], starts[vertex + 1]):
            opposite = 0
            for back in range(starts[ends[edge]], starts[ends[edge] + 1]):
                opposite += ends[back] == vertex
            if opposite != 1:
                return False
    return True


@kernel
def label_parts(links: np.ndarray, count: int) -> np.ndarray:
    """Number the sets of vertices that the rows of `links` join, in order of their first."""
    parent = np.arange(count, dtype=np.int32)
    for row in range(len(links)):
        for other in range(1, links.shape[1]):
            a, b = _root(parent, links[row, 0]), _root(parent, links[row, other])
            parent[max(a, b)] = min(a, b)
    labels, found = np.empty(count, np.int32), 0
    for vertex in range(count):
        labels[vertex] = found if parent[vertex] == vertex else labels[parent[vertex]]
        found += parent[vertex] == vertex
    return labels


@kernel
def _root(parent: np.ndarray, vertex: int) -> int:
    while parent[vertex] != vertex:
        parent[vertex] = parent[parent[vertex]]
        vertex = parent[vertex]
    return vertex


@kernel
def diffuse(values: np.ndarray, starts: np.ndarray, ends: np.ndarray, rounds: int) -> np.ndarray:
    """Replace (V, C) values by the mean of themselves and their neighbours', `rounds` times."""
    values, out = values.copy(), np.empty_like(values)
    for _ in range(rounds):
        for vertex in range(len(values)):
            for k in range(values.shape[1]):
                total = values[vertex, k]
                for edge in range(starts[vertex], starts[vertex + 1]):
                    total += values[ends[edge], k]
                out[vertex, k] = total / (1 + starts[vertex + 1] - starts[vertex])
        values, out = out, values
    return values


@kernel
def split_faces(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut each face of a closed mesh in four. Returns the faces, and each new vertex's parents."""
    starts, ends = outgoing_edges(faces, count)
    middle, parents, made = np.empty_like(ends), np.empty((len(ends) // 2, 2), np.int32), 0
    for vertex in range(count):
        for edge in range(starts[vertex], starts[vertex + 1]):
            if vertex < ends[edge]:
                middle[edge], parents[made, 0], parents[made, 1] = count + made, vertex, ends[edge]
                made += 1
    out, new = np.empty((4 * len(faces), 3), np.int32), np.empty(3, np.int32)
    for f in range(len(faces)):
        for corner in range(3):
            a, b = faces[f, corner], faces[f, (corner + 1) % 3]
            edge = starts[min(a, b)]
            while ends[edge] != max(a, b):
                edge += 1
            new[corner] = middle[edge]
        for corner in range(3):
            row = 4 * f + corner
            out[row, 0], out[row, 1], out[row, 2] = faces[f, corner], new[corner], new[corner - 1]
            out[4 * f + 3, corner] = new[corner]
    return out, parents
