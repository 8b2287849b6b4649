"""Nearest-neighbour search in a k-d tree.

It finds the same neighbours as SciPy's tree, but is about twice as fast on scanned surfaces:
the points of a leaf are adjacent in memory, and each node has a tight box.
"""

import numpy as np

from theodolite.core.threads import thread_map
from theodolite.geometry.topology import kernel

MIN_LEAF, MAX_LEAF = 4, 32
QUERIES_PER_TASK = 8192


class NeighbourSearch:
    """A k-d tree of (N, 3) or (N, 2) finite points."""

    def __init__(self, points: np.ndarray) -> None:
        self._points = _padded(points)
        self._order = np.arange(len(points), dtype=np.int32)
        max_nodes = 2 * len(points) // MIN_LEAF + 1
        self._nodes, self._boxes = np.empty((max_nodes, 3), np.int32), np.empty((max_nodes, 6))
        waiting = np.empty((max_nodes, 2), np.int32)
        self._depth = _build(self._points, self._order, self._nodes, self._boxes, waiting)

    def query(
        self, queries: np.ndarray, count: int = 1, *, within: float = np.inf, eps: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the (Q, count) float32 distances and int32 indices of the nearest points, in order.

        If a neighbour is not `within` range, its distance is infinite and its index is N. With
        `eps`, the search is much faster but may return a point up to 1 + `eps` times as far away.
        """
        return self._query(queries, None, count, within, eps)

    def neighbours(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Query the tree's own points. This is faster than `query`, since it goes leaf by leaf."""
        return self._query(self._points, self._order, count, np.inf, 0)

    def reach(self, queries: np.ndarray, count: int) -> np.ndarray:
        """Measure the (Q,) distances to the `count`-th nearest point."""
        return self.query(queries, count)[0][:, -1].astype(float)

    def _query(
        self, queries: np.ndarray, rows: np.ndarray | None, count: int, within: float, eps: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Answer each query in its own row of the results, or in the one that `rows` gives."""
        count = min(count, len(self._points))
        distances = np.empty((len(queries), count), np.float32)
        found = np.empty((len(queries), count), np.int32)
        tree = self._points, self._order, self._nodes, self._boxes
        mask = (1 << len(self._points).bit_length()) - 1
        limit = np.square(float(within)).view(np.int64) & ~mask

        def answer(start: int) -> None:
            part = np.s_[start : start + QUERIES_PER_TASK]
            asked = _padded(queries[part])
            keys = np.full((len(asked), count), limit)
            stack = np.empty(self._depth + 1, np.int32), np.empty(self._depth + 1)
            _search(*tree, *stack, asked, (1.0 + eps) ** 2, mask, keys)
            missing, target = keys == limit, part if rows is None else rows[part]
            distances[target] = np.where(missing, np.inf, np.sqrt((keys & ~mask).view(float)))
            found[target] = np.where(missing, len(self._points), keys & mask)

        if count:
            thread_map(answer, range(0, len(queries), QUERIES_PER_TASK))
        return distances, found


def _padded(points: np.ndarray) -> np.ndarray:
    """Copy points to an (N, 3) float64 array, so that the kernels are compiled only once."""
    if not np.isfinite(points).all():
        raise ValueError("the points of a neighbour search must be finite")
    padded = np.zeros((len(points), 3))
    padded[:, : points.shape[1]] = points
    return padded


@kernel
def _build(
    points: np.ndarray, order: np.ndarray, nodes: np.ndarray, boxes: np.ndarray, waiting: np.ndarray
) -> int:
    """Split boxes in the middle of their longest side, and return the tree's depth.

    Args:
        points: They are reordered in place, so that each node has a run of them.
        order: It is reordered with the points.
        nodes: Receives each node's first and end rows, and its first child, or 0 for a leaf. The
            second child follows the first.
        boxes: Receives each node's low and high corners.
        waiting: Room for a stack of nodes and their depths.
    """
    nodes[0, 0], nodes[0, 1], waiting[0, 0], waiting[0, 1] = 0, len(points), 0, 0
    made, top, deepest = 1, 1, 0
    while top > 0:
        top -= 1
        node, depth = waiting[top, 0], waiting[top, 1]
        start, end = nodes[node, 0], nodes[node, 1]
        run, indices = points[start:end], order[start:end]
        x0 = y0 = z0 = np.inf
        x1 = y1 = z1 = -np.inf
        for row in range(len(run)):
            x, y, z = run[row, 0], run[row, 1], run[row, 2]
            x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
            x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
        boxes[node, 0], boxes[node, 1], boxes[node, 2] = x0, y0, z0
        boxes[node, 3], boxes[node, 4], boxes[node, 5] = x1, y1, z1
        nodes[node, 2], deepest = 0, max(deepest, depth)
        if len(run) <= MAX_LEAF:
            continue

        axis = 0 if x1 - x0 >= max(y1 - y0, z1 - z0) else 1 if y1 - y0 >= z1 - z0 else 2
        middle, below = (boxes[node, axis] + boxes[node, axis + 3]) / 2, 0
        for row in range(len(run)):  # Swapping every row is faster than a branch.
            lower = run[row, axis] < middle
            for k in range(3):
                run[row, k], run[below, k] = run[below, k], run[row, k]
            indices[row], indices[below] = indices[below], indices[row]
            below += lower
        # Any split is correct, since the boxes are measured afterwards. Equal points are halved.
        if below in (0, len(run)):
            below = len(run) // 2
        split = start + min(max(below, MIN_LEAF), len(run) - MIN_LEAF)
        nodes[node, 2] = made
        nodes[made, 0], nodes[made, 1] = start, split
        nodes[made + 1, 0], nodes[made + 1, 1] = split, end
        for _ in range(2):
            waiting[top, 0], waiting[top, 1] = made, depth + 1
            top, made = top + 1, made + 1
    return deepest


@kernel
def _search(
    points: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    waiting: np.ndarray,
    gaps: np.ndarray,
    queries: np.ndarray,
    slack: float,
    mask: int,
    keys: np.ndarray,
) -> None:
    """Insert nearer points into each query's sorted row of `keys`.

    A key is the bits of a squared distance, with the point's index in those of the `mask`. Keys
    sort as their distances do, to single precision or better, so inserting one needs no branch.
    `waiting` and `gaps` are room for a stack of nodes, and the squared distances to their boxes.
    """
    last = keys.shape[1] - 1
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        best = keys[query]
        waiting[0], gaps[0], top, worst = 0, 0.0, 1, np.int64(best[last]).view(np.float64)
        while top > 0:
            top -= 1
            node = waiting[top]
            if gaps[top] * slack >= worst:
                continue
            child = nodes[node, 2]
            if child > 0:
                first, second = _gap(boxes, child, x, y, z), _gap(boxes, child + 1, x, y, z)
                nearer = int(second < first)
                waiting[top], gaps[top] = child + 1 - nearer, max(first, second)
                waiting[top + 1], gaps[top + 1] = child + nearer, min(first, second)
                top += 2
                continue
            for row in range(np.uint32(nodes[node, 0]), np.uint32(nodes[node, 1])):
                u, v, w = points[row, 0] - x, points[row, 1] - y, points[row, 2] - z
                square = u * u + v * v + w * w
                if square < worst:
                    key = np.float64(square).view(np.int64) & ~mask | order[row]
                    for at in range(len(best)):
                        best[at], key = min(best[at], key), max(best[at], key)
                    worst = np.int64(best[last] & ~mask).view(np.float64)


@kernel
def _gap(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    """Measure the squared distance from a point to a node's box."""
    u = x - min(max(x, boxes[node, 0]), boxes[node, 3])
    v = y - min(max(y, boxes[node, 1]), boxes[node, 4])
    w = z - min(max(z, boxes[node, 2]), boxes[node, 5])
    return u * u + v * v + w * w
