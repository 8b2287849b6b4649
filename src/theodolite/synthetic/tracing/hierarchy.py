"""A bounding volume hierarchy over triangles, and the walk of a ray through it."""

from typing import NamedTuple

import numpy as np

from theodolite.synthetic.tracing.mipmaps import Vector
from theodolite.synthetic.tracing.vectors import inlined, kernel

MAX_DEPTH = 64
_BINS = 12
_LEAF = 4


class Hierarchy(NamedTuple):
    """Node 0 is the root. A node's two children follow each other."""

    boxes: np.ndarray
    """(nodes, 6): the least corner, then the greatest."""
    links: np.ndarray
    """(nodes, 2): a leaf's first triangle and their count, or the first child and 0."""
    triangles: np.ndarray
    """(F, 9): a corner and the two edges from it, in the leaves' order."""
    order: np.ndarray
    """(F,): which face each of those is."""


def build_hierarchy(corners: np.ndarray) -> Hierarchy:
    """Sort (F, 3, 3) float32 triangles into boxes."""
    boxes, links, order = _split(corners)
    triangles = corners[order]
    triangles[:, 1:] -= triangles[:, :1]
    return Hierarchy(boxes, links, triangles.reshape(-1, 9), order)


@inlined
def _empty(boxes: np.ndarray, row: int) -> None:
    for axis in range(3):
        boxes[row, axis], boxes[row, axis + 3] = 1e18, -1e18


@inlined
def _grow(boxes: np.ndarray, row: int, others: np.ndarray, other: int) -> None:
    for axis in range(3):
        boxes[row, axis] = min(boxes[row, axis], others[other, axis])
        boxes[row, axis + 3] = max(boxes[row, axis + 3], others[other, axis + 3])


@inlined
def _area(boxes: np.ndarray, row: int) -> float:
    x, y = boxes[row, 3] - boxes[row, 0], boxes[row, 4] - boxes[row, 1]
    return x * y + (x + y) * (boxes[row, 5] - boxes[row, 2])


@kernel
def _split(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut each node across its centres' longest side, where the children's area costs least."""
    total = len(corners)
    own = np.empty((total, 6), np.float32)
    for face, axis in np.ndindex(total, 3):
        a, b, c = corners[face, 0, axis], corners[face, 1, axis], corners[face, 2, axis]
        own[face, axis], own[face, axis + 3] = min(a, b, c), max(a, b, c)
    centres = own[:, :3] + own[:, 3:]
    centres = np.hstack((centres, centres))
    order, bin_of = np.arange(total).astype(np.int32), np.empty(total, np.int32)
    boxes, links = np.empty((2 * total, 6), np.float32), np.empty((2 * total, 2), np.int32)
    depths = np.ones(2 * total, np.int32)
    bins, spare = np.empty((_BINS, 6), np.float32), np.empty((1, 6), np.float32)
    counts, costs = np.empty(_BINS, np.int32), np.empty(_BINS)

    links[0, 0], links[0, 1] = 0, total
    node, nodes = -1, 1
    while (node := node + 1) < nodes:
        first, count = links[node, 0], links[node, 1]
        _empty(boxes, node)
        _empty(spare, 0)
        for place in range(first, first + count):
            _grow(boxes, node, own, order[place])
            _grow(spare, 0, centres, order[place])
        axis = 0
        for other in (1, 2):
            if spare[0, other + 3] - spare[0, other] > spare[0, axis + 3] - spare[0, axis]:
                axis = other
        low, extent = spare[0, axis], spare[0, axis + 3] - spare[0, axis]
        if count <= _LEAF or extent < 1e-9 or depths[node] == MAX_DEPTH:
            continue

        for slot in range(_BINS):
            _empty(bins, slot)
            counts[slot], costs[slot] = 0, 0
        for place in range(first, first + count):
            face = order[place]
            bin_of[face] = min(int((centres[face, axis] - low) / extent * _BINS), _BINS - 1)
            counts[bin_of[face]] += 1
            _grow(bins, bin_of[face], own, face)
        for backwards in range(2):  # costs[i] is that of a cut before bin i.
            _empty(spare, 0)
            inside = 0
            for step in range(_BINS - 1):
                slot = _BINS - 1 - step if backwards else step
                _grow(spare, 0, bins, slot)
                inside += counts[slot]
                costs[slot + 1 - backwards] += inside * _area(spare, 0)
        cut = 1
        for slot in range(2, _BINS):
            cut = slot if costs[slot] < costs[cut] else cut

        middle = first
        for place in range(first, first + count):
            if bin_of[order[place]] < cut:
                order[place], order[middle] = order[middle], order[place]
                middle += 1
        links[nodes, 0], links[nodes, 1] = first, middle - first
        links[nodes + 1, 0], links[nodes + 1, 1] = middle, first + count - middle
        depths[nodes] = depths[nodes + 1] = depths[node] + 1
        links[node, 0], links[node, 1] = nodes, 0
        nodes += 2
    return boxes[:nodes], links[:nodes], order


@inlined
def _entry(boxes: np.ndarray, node: int, origin: Vector, inverse: Vector, reach: float) -> float:
    """Where the ray enters a box, or `reach` if it does not before that."""
    x0, x1 = (boxes[node, 0] - origin[0]) * inverse[0], (boxes[node, 3] - origin[0]) * inverse[0]
    y0, y1 = (boxes[node, 1] - origin[1]) * inverse[1], (boxes[node, 4] - origin[1]) * inverse[1]
    z0, z1 = (boxes[node, 2] - origin[2]) * inverse[2], (boxes[node, 5] - origin[2]) * inverse[2]
    enter = max(max(min(x0, x1), min(y0, y1)), max(min(z0, z1), 0.0))
    leave = min(min(max(x0, x1), max(y0, y1)), max(z0, z1))
    return enter if enter <= leave * 1.000001 else reach


@inlined
def _inverse(value: float) -> float:
    return 1 / (value if abs(value) > 1e-12 else 1e-12)


@inlined
def cast(
    hierarchy: Hierarchy,
    stack: np.ndarray,
    origin: Vector,
    direction: Vector,
    reach: float,
    any_will_do: bool,
) -> tuple[int, float, float, float]:
    """The face that a ray meets first, or -1; the ray's parameter; the weights of corners 1 and 2.

    Args:
        stack: room for `MAX_DEPTH` integers.
    """
    boxes, links, triangles, order = hierarchy
    dx, dy, dz = direction
    inverse = _inverse(dx), _inverse(dy), _inverse(dz)
    found, found_u, found_v = -1, 0.0, 0.0
    node, waiting = 0, 0
    while True:
        first, count = links[node, 0], links[node, 1]
        if count == 0:
            near = _entry(boxes, first, origin, inverse, reach)
            far = _entry(boxes, first + 1, origin, inverse, reach)
            swapped = far < near
            if min(near, far) < reach:
                stack[waiting] = first + 1 - swapped
                waiting += max(near, far) < reach
                node = first + swapped
                continue
        for i in range(first, first + count):  # Möller and Trumbore, 1997.
            ax, ay, az = triangles[i, 3], triangles[i, 4], triangles[i, 5]
            bx, by, bz = triangles[i, 6], triangles[i, 7], triangles[i, 8]
            px, py, pz = dy * bz - dz * by, dz * bx - dx * bz, dx * by - dy * bx
            determinant = ax * px + ay * py + az * pz
            if abs(determinant) < 1e-20:
                continue
            sx, sy = origin[0] - triangles[i, 0], origin[1] - triangles[i, 1]
            sz, scale = origin[2] - triangles[i, 2], 1 / determinant
            qx, qy, qz = sy * az - sz * ay, sz * ax - sx * az, sx * ay - sy * ax
            u, v = (sx * px + sy * py + sz * pz) * scale, (dx * qx + dy * qy + dz * qz) * scale
            distance = (bx * qx + by * qy + bz * qz) * scale
            if min(min(u, v), 1 - u - v) > -1e-6 and 0 < distance < reach:
                found, reach, found_u, found_v = order[i], distance, u, v
        if waiting == 0 or (any_will_do and found >= 0):
            return found, reach, found_u, found_v
        waiting -= 1
        node = stack[waiting]
