"""Mesh simplification by quadric edge collapse (Garland and Heckbert, 1997).

A collapse that would change the topology or flip a face is skipped, so a closed mesh stays
closed. The libraries that have wheels for all our platforms do not guarantee that.
"""

from dataclasses import replace

import numpy as np

from theodolite.geometry.mesh import Mesh, unit
from theodolite.geometry.topology import count_edges, kernel, next_on_border, outgoing_edges

BORDER_WEIGHT = 100
"""How much more it costs to move an open mesh's border than its surface."""


def simplify(mesh: Mesh, max_faces: int) -> Mesh:
    """Reduce a mesh to `max_faces` or fewer. It keeps more if its parts and holes need them."""
    if len(mesh.faces) <= max_faces:
        return mesh
    centre, size = mesh.vertices.mean(axis=0), np.ptp(mesh.vertices, axis=0).max()
    vertices, faces = (mesh.vertices.astype(float) - centre) / size, mesh.faces.copy()
    quadrics = _quadrics(vertices, faces, unit(mesh.area_vectors.astype(float)))
    share = 0.3
    while len(faces) > max_faces:
        edges, costs, places = _collapse_costs(vertices, faces, quadrics)
        order = np.argsort(costs)[: int(share * len(costs)) + 1]
        before = len(faces)
        faces = _collapse(vertices, faces, quadrics, edges[order], places[order], max_faces)
        if len(faces) == before and share >= 1:
            break
        usual = 0.3 if len(faces) > max(4 * max_faces, 2000) else 0.1
        share = usual if len(faces) < 0.995 * before else 2 * share
    return replace(mesh, vertices=vertices * size + centre, faces=faces).select(np.s_[:])


@kernel
def _cross(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[float, float, float]:
    ux, uy, uz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    vx, vy, vz = c[0] - a[0], c[1] - a[1], c[2] - a[2]
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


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
    """Sum each vertex's (4, 4) quadric: the area-weighted squared distance to its faces' planes."""
    quadrics = np.zeros((len(vertices), 4, 4))
    starts, ends = outgoing_edges(faces, len(vertices))
    for f in range(len(faces)):
        x, y, z = _cross(vertices[faces[f, 0]], vertices[faces[f, 1]], vertices[faces[f, 2]])
        area, normal = np.sqrt(x * x + y * y + z * z), (normals[f, 0], normals[f, 1], normals[f, 2])
        for corner in range(3):
            a, b = faces[f, corner], faces[f, (corner + 1) % 3]
            _add_plane(quadrics[a], normal, vertices[a], area)
            if not count_edges(starts, ends, b, a):
                sideways = _cross(vertices[a], vertices[b], vertices[a] + normals[f])
                _add_plane(quadrics[a], sideways, vertices[a], BORDER_WEIGHT)
                _add_plane(quadrics[b], sideways, vertices[a], BORDER_WEIGHT)
    return quadrics


@kernel
def _collapse_costs(
    vertices: np.ndarray, faces: np.ndarray, quadrics: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List each edge, the cost of collapsing it, and the position of the merged vertex."""
    starts, ends = outgoing_edges(faces, len(vertices))
    edges, costs = np.empty((len(ends), 2), np.int32), np.empty(len(ends))
    places, q, count = np.empty((len(ends), 3)), np.empty((4, 4)), 0
    for a in range(len(vertices)):
        for b in ends[starts[a] : starts[a + 1]]:
            if a > b and count_edges(starts, ends, b, a):
                continue
            place, span = places[count], 0.0
            for i in range(4):
                for j in range(4):
                    q[i, j] = quadrics[a, i, j] + quadrics[b, i, j]
            for i in range(3):
                place[i] = (vertices[a, i] + vertices[b, i]) / 2
                span += (vertices[a, i] - vertices[b, i]) ** 2
            scale = q[0, 0] + q[1, 1] + q[2, 2] + 1e-30
            _minimise_quadric(place, q, 1e-3 * scale)
            cost = q[3, 3] + 1e-6 * scale * span  # On a plane, short edges go first.
            for i in range(3):
                along = q[i, 0] * place[0] + q[i, 1] * place[1] + q[i, 2] * place[2]
                cost += place[i] * (along + 2 * q[i, 3])
            edges[count, 0], edges[count, 1], costs[count] = a, b, cost
            count += 1
    return edges[:count], costs[:count], places[:count]


@kernel
def _minimise_quadric(place: np.ndarray, q: np.ndarray, pull: float) -> None:
    """Move `place` to the minimum of `q`, by Cramer's rule. `pull` damps it where `q` is flat."""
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
    max_faces: int,
) -> np.ndarray:
    """Collapse the `edges` that are safe and share no face. Return the remaining faces."""
    count = len(vertices)
    starts, ends = outgoing_edges(faces, count)
    around, filled = np.empty_like(ends), starts.copy()
    for f in range(len(faces)):
        for vertex in faces[f]:
            around[filled[vertex]] = f
            filled[vertex] += 1
    border = next_on_border(starts, ends) >= 0

    touched, marks = np.zeros(count, np.bool_), np.full(count, -1)
    alive, left = np.ones(len(faces), np.bool_), len(faces)
    for e in range(len(edges)):
        a, b = edges[e, 0], edges[e, 1]
        if touched[a] or touched[b] or left <= max_faces:
            continue
        of_a, of_b = around[starts[a] : starts[a + 1]], around[starts[b] : starts[b + 1]]
        shared, common = 0, -2  # The faces, and the neighbours, that both vertices have.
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
        if _flips_a_face(vertices, faces, of_a, a, b, places[e]):
            continue
        if _flips_a_face(vertices, faces, of_b, b, a, places[e]):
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
def _flips_a_face(
    vertices: np.ndarray, faces: np.ndarray, own: np.ndarray, a: int, b: int, place: np.ndarray
) -> bool:
    """Whether moving `a` to `place` flips one of its `own` faces that does not contain `b`."""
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
