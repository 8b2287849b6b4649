"""A pose graph, and its robust optimisation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from theodolite.geometry import se3

INLIER_ERROR = 16.8
"""The 99th percentile of chi-squared with six degrees of freedom."""
OUTLIER_ERROR = 25 * INLIER_ERROR
"""A loop closure with this error after optimisation is false. Real errors have heavy tails."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Edge:
    """A measured relative pose between two nodes."""

    target: int
    source: int
    target_from_source: np.ndarray
    information: np.ndarray
    """(6, 6) inverse covariance of a small motion in the target's frame."""
    offset_motion: np.ndarray = field(default_factory=lambda: np.zeros(6))
    """(6,) how the measurement would change per unit of an offset in inverse depth."""
    is_loop: bool = False
    """Whether the graph stays connected without it, so that it may be rejected."""


class PoseGraph:
    """Poses that are tied by edges. Each connected part has a world frame of its own."""

    def __init__(self) -> None:
        self.poses = np.zeros((0, 4, 4))
        """(N, 4, 4) world from camera."""
        self.parts = np.zeros(0, int)
        """(N,) the first node of each node's part. That node is held fixed."""
        self.edges: list[Edge] = []

    def add_node(self) -> int:
        """Add a node as a new part, and return its index."""
        self.poses = np.concatenate([self.poses, np.eye(4)[None]])
        self.parts = np.append(self.parts, len(self.parts))
        return len(self.parts) - 1

    def relative(self, target: int, source: int) -> np.ndarray:
        """The current estimate of `target_from_source`."""
        return se3.invert(self.poses[target]) @ self.poses[source]

    def connect(self, edge: Edge) -> None:
        """Add an edge. If it joins two parts, the later part moves into the earlier one's frame."""
        first, second = self.parts[edge.target], self.parts[edge.source]
        if first != second:
            pose = self.poses[edge.target] @ edge.target_from_source
            move = pose @ se3.invert(self.poses[edge.source])
            move = se3.orthonormalise(move if first < second else se3.invert(move))
            later = self.parts == max(first, second)
            self.poses[later], self.parts[later] = move @ self.poses[later], min(first, second)
        self.edges.append(replace(edge, is_loop=bool(first == second)))

    def with_offset(self, offset: float) -> "PoseGraph":
        """A copy whose edges are as if `offset` had been added to all inverse depths."""
        graph = PoseGraph()
        graph.poses, graph.parts = self.poses.copy(), self.parts.copy()
        for edge in self.edges:
            pose = se3.from_vector(offset * edge.offset_motion) @ edge.target_from_source
            graph.edges.append(replace(edge, target_from_source=pose))
        return graph

    def errors(self, edges: Sequence[Edge]) -> np.ndarray:
        """The squared Mahalanobis distance of each edge from the current poses."""
        _, residuals = self._residuals(edges)
        information = np.array([edge.information for edge in edges])
        return np.einsum("ei,eij,ej->e", residuals, information, residuals)

    def optimise(self) -> None:
        """Minimise the Cauchy loss of all edges, and remove the loop closures that do not fit.

        The loss starts wide and narrows (graduated non-convexity). Otherwise a true loop closure
        after a long drift would be ignored from the start.
        """
        if not self.edges:
            return
        width = max(self.errors(self.edges).max(), INLIER_ERROR)
        for _ in range(30):
            step = self._step(1 / (1 + self.errors(self.edges) / width))
            self.poses = self.poses @ se3.from_vector(step)
            if width == INLIER_ERROR and np.abs(step[:, 3:]).max() < 1e-4:
                break
            width = max(width / 8, INLIER_ERROR)
        fits = self.errors(self.edges) < OUTLIER_ERROR
        self.edges = [e for e, fit in zip(self.edges, fits, strict=True) if fit or not e.is_loop]

    def _residuals(self, edges: Sequence[Edge]) -> tuple[np.ndarray, np.ndarray]:
        targets, sources = np.array([(edge.target, edge.source) for edge in edges]).T
        relative = se3.invert(self.poses[targets]) @ self.poses[sources]
        measured = np.array([edge.target_from_source for edge in edges])
        return relative, se3.to_vector(relative @ se3.invert(measured))

    def _step(self, weights: np.ndarray) -> np.ndarray:
        """One Gauss-Newton step: an (N, 6) motion for each node, in its own frame."""
        count, nodes = len(self.edges), len(self.poses)
        relative, residuals = self._residuals(self.edges)
        blocks = np.stack([np.broadcast_to(-np.eye(6), (count, 6, 6)), se3.adjoint(relative)], 1)
        columns = np.array([(edge.target, edge.source) for edge in self.edges]).ravel()
        jacobian = sparse.bsr_array(
            (blocks.reshape(-1, 6, 6), columns, 2 * np.arange(count + 1)), (6 * count, 6 * nodes)
        )
        information = np.array([edge.information for edge in self.edges]) * weights[:, None, None]
        weighted = jacobian.T @ sparse.bsr_array(
            (information, np.arange(count), np.arange(count + 1))
        )
        free = np.flatnonzero(np.repeat(self.parts != np.arange(nodes), 6))
        hessian = (weighted @ jacobian).tocsc()[free][:, free]
        step = np.zeros(6 * nodes)
        step[free] = -spsolve(hessian, (weighted @ residuals.ravel())[free], "MMD_AT_PLUS_A")
        return step.reshape(-1, 6)
