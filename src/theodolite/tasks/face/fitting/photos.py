"""Fit a head to the dense landmarks of one photo or several. Lengths are in millimetres."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from theodolite.geometry import se3
from theodolite.geometry.camera import Camera
from theodolite.tasks.face.fitting.solver import FitView, HeadFit, HeadFitter
from theodolite.tasks.face.fitting.terms import LandmarkTerm
from theodolite.tasks.face.head_models.linear import HeadModel, Landmarks
from theodolite.tasks.face.head_pose import FaceDetection, HeadView, place_head, project
from theodolite.tasks.face.landmarks.layout import OUTLINE, LandmarkLayout
from theodolite.tasks.face.landmarks.runner import DenseLandmarks

_STD_FACTOR = 3.0
"""Neighbours share their errors, which on real photos are also 1.5 times the predicted ones."""
_ROBUST_STD = 2.0
_INDEPENDENT_VIEWS = 8
"""Views of one face share errors too, so any larger number weighs as much as this many."""
_MIN_EXPRESSION = 0.05
"""A smaller predicted weight is taken for zero."""
_EXPRESSION_STD = 0.01, 0.3
"""The prior's standard deviation for a blend shape: a constant, and a share of its prediction."""
_TRACKING_STD = 0.06
"""That constant once the identity is known, and expression is all that is left to explain."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Sighting:
    """A face in one photo, with its dense landmarks."""

    face: FaceDetection
    landmarks: DenseLandmarks
    lens: Hashable | None = None
    """Photos with equal values share one unknown focal length. None keeps the face's camera."""


class PhotoFitter:
    """Fits one identity, and for each photo a pose, an expression and perhaps a focal length."""

    def __init__(self, layout: LandmarkLayout) -> None:
        self.layout, head = layout, layout.head
        assert head.expression_basis is not None

        def reduced(shapes: np.ndarray) -> np.ndarray:
            """Keep only the fixed landmarks, and then the vertices that the outline slides on."""
            used = np.flatnonzero(layout.fixed.weights.any(axis=0))
            fixed = layout.fixed.weights[:, used] @ shapes[..., used, :]
            return np.concatenate([fixed, shapes[..., layout.strips, :]], axis=-2)

        small = replace(head, mean=reduced(head.mean), identity_basis=reduced(head.identity_basis))
        self._head, self._expressions = small, reduced(head.expression_basis)
        self._growth, self._sizes = _growth(head)

    def fit(
        self, sightings: Sequence[Sighting], expected: np.ndarray
    ) -> tuple[np.ndarray, list[HeadView]]:
        """Return the coefficients of a head of the mean size, and its view in each photo.

        Args:
            expected: the (M,) mean of the prior on identity, which a mapper predicts.
        """
        fitter = HeadFitter(self._head, self._expressions, expected=expected)
        lenses = [*dict.fromkeys(one.lens for one in sightings if one.lens is not None)]
        views = [
            replace(
                self._start(one, expected, _EXPRESSION_STD[0]),
                lens=None if one.lens is None else lenses.index(one.lens),
            )
            for one in sightings
        ]
        fit = HeadFit(identity=expected, views=views, log_zooms=np.zeros(len(lenses)))
        factor = _STD_FACTOR * max(1, len(views) / _INDEPENDENT_VIEWS) ** 0.5
        for modes in 0, 0, 30, None, None, None:
            fit = self._step(fitter, fit, sightings, factor, modes)
        # No photo can tell a small head from a distant one, so the size is set to the mean's.
        scale = 1 / (1 + self._sizes @ fit.identity)
        identity = (scale * fit.identity + (scale - 1) * self._growth).astype(np.float32)
        moved = 1000 * (scale * self._head.vertices(fit.identity) - self._head.vertices(identity))
        found = []
        for one, view in zip(sightings, fit.views, strict=True):
            pose = view.sensor_from_head.copy()
            pose[:3, 3] = scale * pose[:3, 3] + pose[:3, :3] @ moved.mean(axis=0)
            camera, zoom = one.face.camera, fit.zoom(view)
            camera = replace(camera, fx=zoom * camera.fx, fy=zoom * camera.fy)
            found.append(self._view(one.face, camera, identity, pose, view.expression))
        return identity, found

    def follow(self, sightings: Sequence[Sighting], identity: np.ndarray) -> list[HeadView]:
        """Fit the pose and the expression of a known head in each photo, with its own camera."""
        known = replace(self._head.truncated(1), mean=self._head.vertices(identity))
        fitter, found = HeadFitter(known, self._expressions), []
        for one in sightings:
            fit = HeadFit(identity=np.zeros(1), views=[self._start(one, identity, _TRACKING_STD)])
            for _ in range(5):
                fit = self._step(fitter, fit, [one], _STD_FACTOR, 0)
            pose, weights = fit.views[0].sensor_from_head, fit.views[0].expression
            found.append(self._view(one.face, one.face.camera, identity, pose, weights))
        return found

    def _start(self, sighting: Sighting, identity: np.ndarray, least_std: float) -> FitView:
        head, landmarks = self.layout.head, sighting.landmarks
        points = 1000 * head.points5(head.vertices(identity))
        weights = landmarks.expression.clip(0, 1) * (landmarks.expression > _MIN_EXPRESSION)
        # The eyes' blend shapes move nothing that identity could be confused with.
        eyes = np.char.startswith(head.expression_names, "eyeLook")
        return FitView(
            terms=(),
            sensor_from_head=place_head(points, landmarks.points5, sighting.face.camera),
            expression=weights,
            expected_expression=weights,
            expression_std=least_std + _EXPRESSION_STD[1] * np.maximum(weights, eyes / 2),
        )

    def _step(
        self,
        fitter: HeadFitter,
        fit: HeadFit,
        sightings: Sequence[Sighting],
        factor: float,
        modes: int | None,
    ) -> HeadFit:
        """Slide the outline to where each camera now sees it, and take a step."""
        fixed, views = len(self.layout) - OUTLINE, []
        for one, view in zip(sightings, fit.views, strict=True):
            vertices = fitter.vertices(fit.identity, view.expression)
            weights = np.eye(len(self.layout), len(vertices), dtype=np.float32)
            eye = se3.invert(view.sensor_from_head)[:3, 3]
            weights[fixed:, fixed:] = self.layout.outline(vertices[fixed:], eye)
            term = LandmarkTerm(
                landmarks=Landmarks(weights),
                pixels=one.landmarks.pixels,
                whitening=one.landmarks.whitening / factor,
                camera=one.face.camera,
                robust=np.inf if modes == 0 else _ROBUST_STD * _STD_FACTOR / factor,
            )
            views.append(replace(view, terms=[term]))
        stepped = fitter.step(replace(fit, views=views), modes)
        return replace(stepped, views=[replace(view, terms=()) for view in stepped.views])

    def _view(
        self,
        face: FaceDetection,
        camera: Camera,
        identity: np.ndarray,
        pose: np.ndarray,
        weights: np.ndarray,
    ) -> HeadView:
        head = self.layout.head
        assert head.landmarks68 is not None
        points = 1000 * head.landmarks68(head.vertices(identity, weights))
        named = zip(head.expression_names, weights.round(3).tolist(), strict=True)
        return HeadView(
            **vars(replace(face, camera=camera)),
            camera_from_head=pose,
            expression={name: weight for name, weight in named if weight},
            landmarks68=project(points, pose, camera)[:, :2],
        )


def _growth(head: HeadModel) -> tuple[np.ndarray, np.ndarray]:
    """The (M,) coefficients that double the mean head, and each mode's change of a face's size."""
    weights = np.where(head.face_mask, 1, 0.1).astype(np.float32)[:, None]

    def centred(shapes: np.ndarray) -> np.ndarray:
        shapes = shapes - shapes[:, head.face_mask].mean(axis=1, keepdims=True)
        return (weights * shapes).reshape(len(shapes), -1)

    modes, [mean] = centred(head.identity_basis), centred(head.mean[None])
    gram = (modes @ modes.T).astype(float)
    growth = np.linalg.solve(gram + 1e-7 * np.trace(gram) * np.eye(len(gram)), modes @ mean)
    on_face = mean * head.face_mask.repeat(3)
    return growth, modes @ on_face / (on_face @ on_face)
