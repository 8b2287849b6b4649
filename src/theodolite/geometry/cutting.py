"""Cut a mesh along a contour, and close a horizontal cut with a flat base."""

import numpy as np

from theodolite.geometry.mesh import Mesh
from theodolite.geometry.topology import kernel, next_on_border, outgoing_edges


def cut(mesh: Mesh, values: np.ndarray) -> Mesh:
    """Keep the part of a mesh where (V,) vertex values, interpolated along edges, are positive."""
    inside = (values > 0)[mesh.faces]
    kept = inside.sum(axis=1)
    crossed = (kept == 1) | (kept == 2)
    alone_inside = kept[crossed] == 1
    # Reorder each crossed face so that the corner that is alone on its side comes first.
    first = (inside[crossed] == alone_inside[:, None]).argmax(axis=1)
    a, b, c = np.take_along_axis(mesh.faces[crossed], (first[:, None] + [0, 1, 2]) % 3, axis=1).T
    edges = np.sort(np.stack([np.r_[a, a], np.r_[b, c]], axis=1), axis=1)
    edges, index = np.unique(edges, axis=0, return_inverse=True)
    ab, ac = index.reshape(2, -1) + len(mesh.vertices)

    start, end = values[edges].T
    share = (start / (start - end)).clip(0.01, 0.99).astype(mesh.vertices.dtype)[:, None]
    added = (1 - share) * mesh.vertices[edges[:, 0]] + share * mesh.vertices[edges[:, 1]]
    faces = [
        mesh.faces[kept == 3],
        np.stack([a, ab, ac], axis=1)[alone_inside],
        np.stack([ab, b, c], axis=1)[~alone_inside],
        np.stack([ab, c, ac], axis=1)[~alone_inside],
    ]
    vertices = np.concatenate([mesh.vertices, added])
    return Mesh(vertices=vertices, faces=np.concatenate(faces, dtype=np.int32)).select(np.s_[:])


def stand_on_floor(mesh: Mesh) -> Mesh:
    """Close each border that `cut` left, with a wall down to z = 0 and a flat base there."""
    following = next_on_border(*outgoing_edges(mesh.faces, len(mesh.vertices)))
    vertices, faces, count = [mesh.vertices], [mesh.faces], len(mesh.vertices)
    for start in np.flatnonzero(following >= 0):
        loop, vertex = [], start
        while following[vertex] >= 0:
            loop.append(vertex)
            following[vertex], vertex = -1, following[vertex]
        if loop:
            top, foot = np.array(loop), count + np.arange(len(loop))
            vertices.append(mesh.vertices[top] * np.array([1, 1, 0], mesh.vertices.dtype))
            faces += [
                np.stack([np.roll(top, -1), top, foot], axis=1),
                np.stack([np.roll(top, -1), foot, np.roll(foot, -1)], axis=1),
                count + _clip_ears(vertices[-1][:, :2].astype(float))[:, ::-1],
            ]
            count += len(loop)
    return Mesh(vertices=np.concatenate(vertices), faces=np.concatenate(faces).astype(np.int32))


@kernel
def _cross(points: np.ndarray, a: int, b: int, c: int) -> float:
    """Compute twice the signed area of a 2D triangle."""
    x, y = points[a, 0], points[a, 1]
    return (points[b, 0] - x) * (points[c, 1] - y) - (points[b, 1] - y) * (points[c, 0] - x)


@kernel
def _clip_ears(points: np.ndarray) -> np.ndarray:
    """Triangulate an (N, 2) polygon by ear clipping. The N - 2 triangles keep its winding."""
    count, area = len(points), 0.0
    following, faces = np.empty(count, np.int64), np.empty((count - 2, 3), np.int64)
    for corner in range(count):
        following[corner] = (corner + 1) % count
        area += _cross(points, 0, corner, following[corner])
    a = made = tried = 0
    while made < count - 2:
        b = following[a]
        c = following[b]
        ear, other = area * _cross(points, a, b, c) > 0, following[c]
        while ear and other != a:
            ear = (
                area * _cross(points, a, b, other) < 0
                or area * _cross(points, b, c, other) < 0
                or area * _cross(points, c, a, other) < 0
            )
            other = following[other]
        tried += 1
        if ear or tried > count - made:  # A polygon that crosses itself may have no ear.
            faces[made, 0], faces[made, 1], faces[made, 2] = a, b, c
            following[a], made, tried = c, made + 1, 0
        a = following[a]
    return faces
