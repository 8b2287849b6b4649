"""A bounding volume hierarchy (BVH) over triangles, and ray queries against it."""

from typing import NamedTuple

import numpy as np

from theodolite.synthetic.tracing.vectors import Vector, cross, dot, inlined, kernel, minus, row

MAX_DEPTH = 64
_BINS = 12
_MAX_LEAF_SIZE = 4


class Bvh(NamedTuple):
    """A binary tree of boxes. Node 0 is the root, and a node's two children are adjacent."""

    boxes: np.ndarray
    """(nodes, 6): the minimum corner, then the maximum corner."""
    links: np.ndarray
    """(nodes, 2): a leaf's first triangle and their count, or the first child and 0."""
    triangles: np.ndarray
    """(F, 9): a corner and the two edges from it, in the leaves' order."""
    order: np.ndarray
    """(F,): the original index of each triangle."""


def build_bvh(corners: np.ndarray) -> Bvh:
    """Build the tree for (F, 3, 3) float32 triangles."""
    boxes, links, order = _split(corners)
    triangles = corners[order]
    triangles[:, 1:] -= triangles[:, :1]
    return Bvh(boxes, links, triangles.reshape(-1, 9), order)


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
    """Split each node along its longest axis, by the binned surface area heuristic."""
    total = len(corners)
    face_boxes = np.empty((total, 6), np.float32)
    for face, axis in np.ndindex(total, 3):
        a, b, c = corners[face, 0, axis], corners[face, 1, axis], corners[face, 2, axis]
        face_boxes[face, axis], face_boxes[face, axis + 3] = min(a, b, c), max(a, b, c)
    centres = face_boxes[:, :3] + face_boxes[:, 3:]
    centres = np.hstack((centres, centres))
    order, bin_of = np.arange(total).astype(np.int32), np.empty(total, np.int32)
    boxes, links = np.empty((2 * total, 6), np.float32), np.empty((2 * total, 2), np.int32)
    depths = np.ones(2 * total, np.int32)
    bins, bounds = np.empty((_BINS, 6), np.float32), np.empty((1, 6), np.float32)
    counts, costs = np.empty(_BINS, np.int32), np.empty(_BINS)

    links[0, 0], links[0, 1] = 0, total
    node, nodes = -1, 1
    while (node := node + 1) < nodes:
        first, count = links[node, 0], links[node, 1]
        _empty(boxes, node)
        _empty(bounds, 0)
        for place in range(first, first + count):
            _grow(boxes, node, face_boxes, order[place])
            _grow(bounds, 0, centres, order[place])
        axis = 0
        for other in (1, 2):
            if bounds[0, other + 3] - bounds[0, other] > bounds[0, axis + 3] - bounds[0, axis]:
                axis = other
        low, extent = bounds[0, axis], bounds[0, axis + 3] - bounds[0, axis]
        if count <= _MAX_LEAF_SIZE or extent < 1e-9 or depths[node] == MAX_DEPTH:
            continue

        for slot in range(_BINS):
            _empty(bins, slot)
            counts[slot], costs[slot] = 0, 0
        for place in range(first, first + count):
            face = order[place]
            bin_of[face] = min(int((centres[face, axis] - low) / extent * _BINS), _BINS - 1)
            counts[bin_of[face]] += 1
            _grow(bins, bin_of[face], face_boxes, face)
        for backwards in range(2):  # costs[i] is that of a cut before bin i.
            _empty(bounds, 0)
            inside = 0
            for step in range(_BINS - 1):
                slot = _BINS - 1 - step if backwards else step
                _grow(bounds, 0, bins, slot)
                inside += counts[slot]
                costs[slot + 1 - backwards] += inside * _area(bounds, 0)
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
def _entry(boxes: np.ndarray, node: int, origin: Vector, inverse: Vector, max_t: float) -> float:
    """The ray parameter at which a ray enters a box, or `max_t` if it misses the box."""
    x0, x1 = (boxes[node, 0] - origin[0]) * inverse[0], (boxes[node, 3] - origin[0]) * inverse[0]
    y0, y1 = (boxes[node, 1] - origin[1]) * inverse[1], (boxes[node, 4] - origin[1]) * inverse[1]
    z0, z1 = (boxes[node, 2] - origin[2]) * inverse[2], (boxes[node, 5] - origin[2]) * inverse[2]
    enter = max(max(min(x0, x1), min(y0, y1)), max(min(z0, z1), 0.0))
    leave = min(min(max(x0, x1), max(y0, y1)), max(z0, z1))
    return enter if enter <= leave * 1.000001 else max_t


@inlined
def _inverse(value: float) -> float:
    return 1 / (value if abs(value) > 1e-12 else 1e-12)


@inlined
def cast(
    bvh: Bvh,
    stack: np.ndarray,
    origin: Vector,
    direction: Vector,
    max_t: float,
    any_hit: bool,
) -> tuple[int, float]:
    """Find the first face that a ray hits before `max_t`, or -1, and the ray parameter there.

    `stack` is scratch space for `MAX_DEPTH` integers. With `any_hit`, the search stops at the
    first hit that it finds, which is enough for a shadow ray.
    """
    boxes, links, triangles, order = bvh
    inverse = _inverse(direction[0]), _inverse(direction[1]), _inverse(direction[2])
    found, node, pending = -1, 0, 0
    while True:
        first, count = links[node, 0], links[node, 1]
        if count == 0:
            near = _entry(boxes, first, origin, inverse, max_t)
            far = _entry(boxes, first + 1, origin, inverse, max_t)
            swapped = far < near
            if min(near, far) < max_t:
                stack[pending] = first + 1 - swapped
                pending += max(near, far) < max_t
                node = first + swapped
                continue
        for i in range(first, first + count):  # Möller and Trumbore, 1997.
            ab, ac = row(triangles, i, 3), row(triangles, i, 6)
            p = cross(direction, ac)
            determinant = dot(ab, p)
            if abs(determinant) < 1e-20:
                continue
            offset, scale = minus(origin, row(triangles, i)), 1 / determinant
            q = cross(offset, ab)
            u, v, distance = dot(offset, p) * scale, dot(direction, q) * scale, dot(ac, q) * scale
            if min(min(u, v), 1 - u - v) > -1e-6 and 0 < distance < max_t:
                found, max_t = order[i], distance
        if pending == 0 or (any_hit and found >= 0):
            return found, max_t
        pending -= 1
        node = stack[pending]
