"""A Gauss-Newton fit of one identity, and a pose and an expression for each view of it.

Everything is in millimetres. A measurement is a `Term`: anything that says how far some points of
the head are from where a sensor saw them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy import sparse

from theodolite.geometry import se3
from theodolite.tasks.face.head_models.linear import HeadModel

_LOG_ZOOM_STD = 0.5
"""The prior on a focal length that was guessed: the standard deviation of its logarithm."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Residuals:
    """N errors, each of one point of the head, and each divided by its standard deviation."""

    values: np.ndarray
    """(N,) errors."""
    points: sparse.csr_array
    """(N, V) weight of each vertex in each error's point."""
    gradients: np.ndarray
    """(N, 3) derivative of each error by its point, in the sensor's frame."""


class Term(Protocol):
    """A measurement of a head by one sensor."""

    def __call__(self, vertices: np.ndarray) -> Residuals:
        """Compare the measurement with a head's (V, 3) vertices in the sensor's frame."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FitView:
    """The head at one moment, as one sensor saw it."""

    terms: Sequence[Term]
    sensor_from_head: np.ndarray
    """(4, 4) pose."""
    expression: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """(E,) weights of the fitter's expressions. It may be empty, for a neutral face."""
    expected_expression: np.ndarray | float = 0.0
    """The mean of the Gaussian prior on those weights."""
    expression_std: np.ndarray | float = 0.3
    """Its standard deviation."""
    varying: np.ndarray | bool = True
    """(E,) bool mask of the weights that the fit may change, or one value for all."""
    turning: bool = True
    """Whether the fit may change the pose's rotation."""
    lens: int | None = None
    """If the sensor is a camera whose focal length is fitted: its index in `log_zooms`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class HeadFit:
    """The unknowns of a fit, with the measurements of each view."""

    identity: np.ndarray
    """(M,) coefficients of the head model."""
    views: Sequence[FitView]
    log_zooms: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """The logarithm of each fitted focal length over the one that its terms were given."""

    def zoom(self, view: FitView) -> float:
        """The factor on the focal length of a view's camera."""
        return 1.0 if view.lens is None else float(np.exp(self.log_zooms[view.lens]))


class HeadFitter:
    """Fits a head model. The prior on identity is Gaussian, with a standard deviation of 1.

    Args:
        expressions: (E, V, 3) blend shapes in metres, whose weights are kept from 0 to 1.
        expected: the (M,) mean of the prior, such as a mapper's prediction. Unset: the mean head.
    """

    def __init__(
        self,
        head: HeadModel,
        expressions: np.ndarray,
        *,
        expected: np.ndarray | None = None,
    ) -> None:
        self.head = head
        self.expected = np.zeros(head.modes) if expected is None else expected
        shapes = np.concatenate([head.identity_basis, expressions])
        self._basis = np.ascontiguousarray(1000 * shapes.reshape(len(shapes), -1).T, np.float32)

    def vertices(self, identity: np.ndarray, expression: np.ndarray) -> np.ndarray:
        """The (V, 3) vertices in the head's own frame."""
        weights = np.r_[identity, expression].astype(np.float32)
        moves = self._basis[:, : len(weights)] @ weights
        return 1000 * self.head.mean.astype(float) + moves.reshape(-1, 3)

    def step(self, fit: HeadFit, modes: int | None = None) -> HeadFit:
        """Take one step. Only the first `modes` coefficients change; unset, all of them do.

        With no modes, the focal lengths stay too. Each view's unknowns are eliminated by a Schur
        complement, so time is linear in the views.
        """
        modes = self.head.modes if modes is None else min(modes, self.head.modes)
        precision = np.r_[np.ones(modes), np.full(len(fit.log_zooms), _LOG_ZOOM_STD**-2)]
        gradient = precision * np.r_[(fit.identity - self.expected)[:modes], fit.log_zooms]
        hessian, eliminated = np.diag(precision), []
        for view in fit.views:
            matrix, vector, free = self._normal_equations(fit, view, modes)
            shared = [
                *range(modes),
                *([] if view.lens is None or not modes else [modes + view.lens]),
            ]
            count = len(shared)
            coupling = matrix[count:, :count]
            solved = np.linalg.solve(matrix[count:, count:], np.c_[coupling, vector[count:]])
            hessian[np.ix_(shared, shared)] += matrix[:count, :count] - coupling.T @ solved[:, :-1]
            gradient[shared] += vector[:count] - coupling.T @ solved[:, -1]
            eliminated.append((solved, shared, free))
        change = -np.linalg.solve(hessian, gradient) if modes else 0 * gradient
        views = []
        for view, (solved, shared, free) in zip(fit.views, eliminated, strict=True):
            own, expression = -solved @ np.r_[change[shared], 1], view.expression.astype(float)
            expression[free] += own[6:]
            pose = view.sensor_from_head @ se3.from_vector(own[:6])
            pose[2, 3] *= np.exp(change[shared[modes:]].sum())
            views.append(replace(view, sensor_from_head=pose, expression=expression.clip(0, 1)))
        identity = fit.identity + np.pad(change[:modes], (0, self.head.modes - modes))
        return HeadFit(identity=identity, views=views, log_zooms=fit.log_zooms + change[modes:])

    def _normal_equations(
        self, fit: HeadFit, view: FitView, modes: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The system for identity, zoom, pose and the expressions that are free, and their mask."""
        vertices, weights = self.vertices(fit.identity, view.expression), view.expression
        # A longer lens sees what the given one would if everything were wider and taller.
        zoomed = np.diag([*[fit.zoom(view)] * 2, 1, 1]) @ view.sensor_from_head
        seen = se3.apply(zoomed, vertices)
        found = [term(seen) for term in view.terms]
        points = sparse.vstack([one.points for one in found], format="coo")
        in_sensor = np.vstack([one.gradients for one in found])
        gradients = in_sensor @ zoomed[:3, :3]
        values = np.concatenate([one.values for one in found])

        entries = (points.data[:, None] * gradients[points.row]).astype(np.float32).ravel()
        places = points.row.repeat(3), (3 * points.col[:, None] + np.arange(3)).ravel()
        by_vertex = sparse.csr_array((entries, places), shape=(len(values), vertices.size))
        by_shape = by_vertex @ self._basis
        by_expression = by_shape[:, self.head.modes :][:, : len(weights)]
        precision = np.ones(len(weights)) / np.square(view.expression_std)
        pulls = precision * (weights - view.expected_expression)
        # A weight stays at its limit while the errors push it outwards.
        slopes = values @ by_expression + pulls
        free = ~(((weights <= 0) & (slopes > 0)) | ((weights >= 1) & (slopes < 0)))
        free &= view.varying
        shared = by_shape[:, :modes]
        if view.lens is not None and modes:
            # The head moves away as the lens zooms in, so that it keeps its size in the photo.
            moves = (points @ seen) * [1, 1, 0] + [0, 0, zoomed[2, 3]]
            shared = np.c_[shared, (in_sensor * moves).sum(axis=1)]
        by_pose = np.c_[gradients, np.cross(points @ vertices, gradients) * view.turning]
        jacobian = np.hstack([shared, by_pose, by_expression[:, free]])

        prior = np.r_[np.zeros(shared.shape[1]), np.full(6, 1e-6), precision[free]]
        vector = values @ jacobian + np.r_[np.zeros(shared.shape[1] + 6), pulls[free]]
        return jacobian.T @ jacobian + np.diag(prior), vector, free
