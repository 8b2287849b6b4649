"""Fewer faces by collapsing edges in the order of their quadric error (Garland and Heckbert, 1997).

A collapse that would change the topology or turn a face over is not made, so a closed mesh stays
closed. The libraries that have wheels everywhere do not promise that.
"""

from dataclasses import replace

import numpy as np

from theodolite.geometry.mesh import Mesh, unit
from theodolite.geometry.topology import kernel, outgoing_edges

BORDER_WEIGHT = 100
"""How much more it costs to move an open mesh's border than its surface."""


def simplify(mesh: Mesh, most_faces: int) -> Mesh:
    """A mesh of at most `most_faces`, or of as few as its parts and holes allow."""
    if len(mesh.faces) <= most_faces:
        return mesh
    centre, size = mesh.vertices.mean(axis=0), np.ptp(mesh.vertices, axis=0).max()
    vertices, faces = (mesh.vertices.astype(float) - centre) / size, mesh.faces.copy()
    quadrics = _quadrics(vertices, faces, unit(mesh.area_vectors.astype(float)))
    share = 0.3
    while len(faces) > most_faces:
        edges, costs, places = _plan(vertices, faces, quadrics)
        order = np.argsort(costs)[: int(share * len(costs)) + 1]
        before = len(faces)
        faces = _collapse(vertices, faces, quadrics, edges[order], places[order], most_faces)
        if len(faces) == before and share >= 1:
            break
        usual = 0.3 if len(faces) > max(4 * most_faces, 2000) else 0.1
        share = usual if len(faces) < 0.995 * before else 2 * share
    smaller = replace(mesh, vertices=vertices * size + centre, faces=faces)
    return smaller.select(np.ones(len(faces), bool))


@kernel
def _cross(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[float, float, float]:
    ux, uy, uz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    vx, vy, vz = c[0] - a[0], c[1] - a[1], c[2] - a[2]
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


@kernel
def _has_edge(starts: np.ndarray, ends: np.ndarray, a: int, b: int) -> bool:
    found = False
    for edge in range(starts[a], starts[a + 1]):
        found |= ends[edge] == b
    return found


@kernel
def _add_plane(
    quadric: np.ndarray, normal: tuple[float, float, float], point: np.ndarray, weight: float
) -> None:
    x, y, z = normal
    plane = x, y, z, -(x * point[0] + y * point[1] + z * point[2])
    for i in range(4):
        for j in range(4):
            quadric[i, j] += weight * plane[i] * plane[j]


@kernel
def _quadrics(vertices: np.ndarray, faces: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """(V, 4, 4): the squared distance to the planes of a vertex's faces, by their areas."""
    quadrics = np.zeros((len(vertices), 4, 4))
    starts, ends = outgoing_edges(faces, len(vertices))
    for f in range(len(faces)):
        x, y, z = _cross(vertices[faces[f, 0]], vertices[faces[f, 1]], vertices[faces[f, 2]])
        area, normal = np.sqrt(x * x + y * y + z * z), (normals[f, 0], normals[f, 1], normals[f, 2])
        for corner in range(3):
            a, b = faces[f, corner], faces[f, (corner + 1) % 3]
            _add_plane(quadrics[a], normal, vertices[a], area)
            if not _has_edge(starts, ends, b, a):
                upright = _cross(vertices[a], vertices[b], vertices[a] + normals[f])
                _add_plane(quadrics[a], upright, vertices[a], BORDER_WEIGHT)
                _add_plane(quadrics[b], upright, vertices[a], BORDER_WEIGHT)
    return quadrics


@kernel
def _plan(
    vertices: np.ndarray, faces: np.ndarray, quadrics: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each edge, what collapsing it would cost, and where its ends would meet."""
    starts, ends = outgoing_edges(faces, len(vertices))
    edges, costs = np.empty((len(ends), 2), np.int32), np.empty(len(ends))
    places, q, count = np.empty((len(ends), 3)), np.empty((4, 4)), 0
    for a in range(len(vertices)):
        for b in ends[starts[a] : starts[a + 1]]:
            if a > b and _has_edge(starts, ends, b, a):
                continue
            place, span = places[count], 0.0
            for i in range(4):
                for j in range(4):
                    q[i, j] = quadrics[a, i, j] + quadrics[b, i, j]
            for i in range(3):
                place[i] = (vertices[a, i] + vertices[b, i]) / 2
                span += (vertices[a, i] - vertices[b, i]) ** 2
            scale = q[0, 0] + q[1, 1] + q[2, 2] + 1e-30
            _move_to_least(place, q, 1e-3 * scale)
            cost = q[3, 3] + 1e-6 * scale * span  # On a plane, short edges go first.
            for i in range(3):
                along = q[i, 0] * place[0] + q[i, 1] * place[1] + q[i, 2] * place[2]
                cost += place[i] * (along + 2 * q[i, 3])
            edges[count, 0], edges[count, 1], costs[count] = a, b, cost
            count += 1
    return edges[:count], costs[:count], places[:count]


@kernel
def _move_to_least(place: np.ndarray, q: np.ndarray, pull: float) -> None:
    """Minimise a quadric by Cramer's rule. `pull` keeps `place` where any place would do."""
    a, b, c, d, e, f = q[0, 0] + pull, q[1, 1] + pull, q[2, 2] + pull, q[0, 1], q[0, 2], q[1, 2]
    x, y, z = pull * place[0] - q[0, 3], pull * place[1] - q[1, 3], pull * place[2] - q[2, 3]
    aa, bb, cc = b * c - f * f, a * c - e * e, a * b - d * d
    ab, ac, bc = e * f - d * c, d * f - e * b, d * e - a * f
    determinant = a * aa + d * ab + e * ac
    place[0] = (aa * x + ab * y + ac * z) / determinant
    place[1] = (ab * x + bb * y + bc * z) / determinant
    place[2] = (ac * x + bc * y + cc * z) / determinant


@kernel
def _collapse(
    vertices: np.ndarray,
    faces: np.ndarray,
    quadrics: np.ndarray,
    edges: np.ndarray,
    places: np.ndarray,
    most_faces: int,
) -> np.ndarray:
    """Collapse those of `edges` that are safe and share no face. Returns the faces that remain."""
    count = len(vertices)
    starts, ends = outgoing_edges(faces, count)
    around, filled = np.empty_like(ends), starts.copy()
    for f in range(len(faces)):
        for vertex in faces[f]:
            around[filled[vertex]] = f
            filled[vertex] += 1
    border = np.zeros(count, np.bool_)
    for a in range(count):
        for b in ends[starts[a] : starts[a + 1]]:
            if not _has_edge(starts, ends, b, a):
                border[a] = border[b] = True

    touched, marks = np.zeros(count, np.bool_), np.full(count, -1)
    alive, left = np.ones(len(faces), np.bool_), len(faces)
    for e in range(len(edges)):
        a, b = edges[e, 0], edges[e, 1]
        if touched[a] or touched[b] or left <= most_faces:
            continue
        of_a, of_b = around[starts[a] : starts[a + 1]], around[starts[b] : starts[b + 1]]
        shared, common = 0, -2
        for f in of_a:
            for vertex in faces[f]:
                marks[vertex] = e
                shared += vertex == b
        for f in of_b:
            for vertex in faces[f]:
                common += marks[vertex] == e
                marks[vertex] = -1
        pinching = shared == 2 and border[a] and border[b]
        vanishing = len(of_a) + len(of_b) - 2 * shared < (1 if border[a] or border[b] else 3)
        if common != shared or pinching or vanishing:
            continue
        if _turns(vertices, faces, of_a, a, b, places[e]):
            continue
        if _turns(vertices, faces, of_b, b, a, places[e]):
            continue
        for k in range(3):
            vertices[a, k] = places[e, k]
        quadrics[a] += quadrics[b]
        for f in of_a:
            for vertex in faces[f]:
                touched[vertex] = True
        for f in of_b:
            for corner in range(3):
                touched[faces[f, corner]] = True
                alive[f] &= faces[f, corner] != a
            for corner in range(3):
                if faces[f, corner] == b:
                    faces[f, corner] = a
        left -= shared
    return faces[alive]


@kernel
def _turns(
    vertices: np.ndarray, faces: np.ndarray, own: np.ndarray, a: int, b: int, place: np.ndarray
) -> bool:
    """Whether moving `a` to `place` turns one of its `own` faces over, of those without `b`."""
    for f in own:
        corner = 0 if faces[f, 0] == a else 1 if faces[f, 1] == a else 2
        second, third = faces[f, (corner + 1) % 3], faces[f, (corner + 2) % 3]
        if second != b and third != b:
            x, y, z = _cross(vertices[a], vertices[second], vertices[third])
            u, v, w = _cross(place, vertices[second], vertices[third])
            sizes = np.sqrt((x * x + y * y + z * z) * (u * u + v * v + w * w))
            if x * u + y * v + z * w < 0.2 * sizes:
                return True
    return False
