"""Compiled loops over the faces of a triangle mesh. Each runs in linear time."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from theodolite.core.kernels import njit
from theodolite.core.threads import thread_map

Function = TypeVar("Function")
kernel: Callable[[Function], Function] = njit(cache=True, nogil=True, error_model="numpy")
"""Compiles a function with numba. It releases the GIL, and divides by zero as NumPy does."""

VERTICES_PER_TASK = 50_000


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Compute each face's (F, 3) normal times its area."""
    out = np.empty((len(faces), 3), vertices.dtype)
    _area_vectors(vertices, faces, out)
    return out


@kernel
def _area_vectors(vertices: np.ndarray, faces: np.ndarray, out: np.ndarray) -> None:
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        for k in range(3):
            i, j = (k + 1) % 3, (k + 2) % 3
            out[f, k] = 0.5 * (
                (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
                - (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            )


def sum_at_vertices(faces: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Sum (F, C) face values over the faces around each of `count` vertices."""
    out = np.zeros((count, values.shape[1]), values.dtype)
    _sum_at_vertices(faces, values, out)
    return out


@kernel
def _sum_at_vertices(faces: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for k in range(values.shape[1]):
        for f in range(len(faces)):
            value = values[f, k]
            for corner in range(3):
                out[np.uint32(faces[f, corner]), k] += value


@kernel
def outgoing_edges(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """List the directed edges. Those from vertex v end at `ends[starts[v] : starts[v + 1]]`."""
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
def count_edges(starts: np.ndarray, ends: np.ndarray, a: int, b: int) -> int:
    """Count the `outgoing_edges` that run from vertex `a` to vertex `b`."""
    found = 0
    for edge in range(starts[a], starts[a + 1]):
        found += ends[edge] == b
    return found


@kernel
def is_closed(starts: np.ndarray, ends: np.ndarray) -> bool:
    """Whether each of the `outgoing_edges` has exactly one that runs the opposite way."""
    for vertex in range(len(starts) - 1):
        for edge in range(starts[vertex], starts[vertex + 1]):
            if count_edges(starts, ends, ends[edge], vertex) != 1:
                return False
    return True


@kernel
def next_on_border(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Find the next vertex along the border for each border vertex. The others get -1."""
    following = np.full(len(starts) - 1, -1)
    for vertex in range(len(following)):
        for edge in range(starts[vertex], starts[vertex + 1]):
            if not count_edges(starts, ends, ends[edge], vertex):
                following[vertex] = ends[edge]
    return following


@kernel
def label_parts(links: np.ndarray, count: int) -> np.ndarray:
    """Label connected components from 0, by union-find. Each row of `links` joins its vertices."""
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


def diffuse(values: np.ndarray, starts: np.ndarray, ends: np.ndarray, rounds: int) -> np.ndarray:
    """Smooth (V, C) vertex values by averaging each with its neighbours, `rounds` times."""
    values = np.ascontiguousarray(values) if rounds else values.copy()
    firsts = range(0, len(values), VERTICES_PER_TASK)
    for _ in range(rounds):
        out = np.empty_like(values)
        thread_map(partial(_average, values, starts, ends, out), firsts, at_most=len(firsts))
        values = out
    return values


@kernel
def _average(
    values: np.ndarray, starts: np.ndarray, ends: np.ndarray, out: np.ndarray, first: int
) -> None:
    """Average one task's vertices with their neighbours, three channels at a time."""
    last = values.shape[1] - 1
    for i in range(0, last + 1, 3):
        j, k = min(i + 1, last), min(i + 2, last)
        for vertex in range(first, min(first + VERTICES_PER_TASK, len(values))):
            a, b, c = values[vertex, i], values[vertex, j], values[vertex, k]
            for edge in range(starts[vertex], starts[vertex + 1]):
                other = np.uint32(ends[np.uint32(edge)])  # Unsigned indices need no test for < 0.
                a, b, c = a + values[other, i], b + values[other, j], c + values[other, k]
            count = 1 + starts[vertex + 1] - starts[vertex]
            out[vertex, i], out[vertex, j], out[vertex, k] = a / count, b / count, c / count


@kernel
def split_faces(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Split each face of a closed mesh in four. Also return the edge that each new vertex is on."""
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
