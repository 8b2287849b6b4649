"""Run the face detector and the default mapper on photos: their pre- and post-processing."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from theodolite.inference.runtime import Runtime
from theodolite.networks.config import STRIDE
from theodolite.tasks.face.alignment import (
    align,
    face_size,
    fit_similarity,
    template,
    transform,
    warp,
)
from theodolite.tasks.face.config import MapperConfig

MIN_SCORE = 0.5
DETECTOR_SIDE, DETECTOR_ZOOM = 126, 0.8
"""Side in pixels, and zoom of the alignment template, of the crops that the detector trains on."""
MAPPER_ZOOM = 0.85
"""Zoom of the alignment template for the mapper. It keeps the chin and the ears in the crop."""
TOKEN_CENTRES = np.mgrid[:DETECTOR_SIDE:STRIDE, :DETECTOR_SIDE:STRIDE][::-1].reshape(2, -1).T
TOKEN_CENTRES = (TOKEN_CENTRES + (STRIDE - 1) / 2).astype(np.float32)
"""(T, 2) centres of the tokens in a detector's crop, as (x, y) in pixels, row by row."""

_SEARCH_SIDES = 168, 336, 672
"""The image's longer side at each scale of the search."""
_MIN_PROPOSAL_LOGIT = -2.0
_MAX_PROPOSALS = 64
_MAX_REFINEMENTS = 4
_MIN_SIZE = 4
"""A few blurred pixels can look like anything. This is about 6 px between the eyes."""
_CONVERGED = 0.15
"""Refinement stops once the points move by less than this fraction of the face's size."""


@dataclass(frozen=True)
class FaceDetector:
    """Finds faces in two stages: proposals from the whole image, then refinement on crops."""

    runtime: Runtime

    def __call__(
        self,
        image: np.ndarray,
        thorough: bool = False,
        *,
        min_score: float = MIN_SCORE,
        scales: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 5, 2) points of the faces in an RGB image and their scores, best first.

        Args:
            thorough: search the finer scales even if a coarse one has found a face.
            min_score: the score, from 0 to 1, that a face must reach.
            scales: how many scales to search, each twice as fine as the last. Unset: all three.
        """
        faces: list[tuple[float, np.ndarray]] = []
        for side in _SEARCH_SIDES[:scales]:
            for proposal in self._propose(image, side):
                if not any(_same_face(proposal, known) for _, known in faces):
                    score, points = self.refine(image, proposal, min_score)
                    if score >= min_score:
                        faces.append((score, points))
            if (faces and not thorough) or side >= 2 * max(image.shape):
                break
        kept: list[tuple[float, np.ndarray]] = []
        for score, points in sorted(faces, key=lambda face: -face[0]):
            if not any(_same_face(points, known) for _, known in kept):
                kept.append((score, points))
        return np.reshape([p for _, p in kept], (-1, 5, 2)), np.array([s for s, _ in kept])

    def _propose(self, image: np.ndarray, side: int) -> list[np.ndarray]:
        """Find the rough points of possible faces, with the image's longer side at `side`."""
        size = np.array(image.shape[1::-1])
        resized = np.maximum(np.round(size * side / size.max() / STRIDE), 1).astype(int) * STRIDE
        how = cv2.INTER_AREA if side < size.max() else cv2.INTER_LINEAR
        logits, points, errors = self._run(cv2.resize(image, resized.tolist(), interpolation=how))
        weights = _weights(logits, errors)
        proposals: list[np.ndarray] = []
        remaining, centres = logits > _MIN_PROPOSAL_LOGIT, points.mean(axis=1)
        while remaining.any() and len(proposals) < _MAX_PROPOSALS:
            best = np.where(remaining, weights.sum(axis=1), -1).argmax()
            distances = np.linalg.norm(centres - centres[best], axis=1) / face_size(points[best])
            mean = _weighted_mean(points, weights, remaining & (distances < 0.6))
            proposals.append((mean + 0.5) * size / resized - 0.5)
            remaining &= distances >= 1.5
        return proposals

    def refine(
        self, image: np.ndarray, points: np.ndarray, min_score: float
    ) -> tuple[float, np.ndarray]:
        """Detect again on a crop aligned to `points`, until they converge or the score is low."""
        target = template(DETECTOR_SIDE, DETECTOR_ZOOM)
        size = face_size(target)
        central = np.linalg.norm(TOKEN_CENTRES - target.mean(axis=0), axis=1) < 1.3 * size
        for _ in range(_MAX_REFINEMENTS):
            if face_size(points) < _MIN_SIZE:
                break
            crop_from_image = fit_similarity(points, target)
            crop = warp(image, crop_from_image, DETECTOR_SIDE, smooth=True)
            logits, predicted, errors = self._run(crop)
            mean = _weighted_mean(predicted, _weights(logits, errors), central)
            found = transform(cv2.invertAffineTransform(crop_from_image), mean)
            moved = np.linalg.norm(found - points, axis=1).mean() / face_size(points)
            score, points = float(expit(logits[central].mean())), found
            if moved < _CONVERGED or score < min_score / 10:
                break
        if face_size(points) < _MIN_SIZE:
            return 0.0, points
        # Bare skin can get a high score, but its points have a large expected error.
        return score * max(0.0, 1 - float(errors[central].mean()) / size), points

    def _run(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each token's face logit, its (5, 2) points, and their expected errors."""
        logits, points, log_errors = (x[0].astype(float) for x in self.runtime(image[None]))
        return logits, points, np.exp(log_errors)


@dataclass(frozen=True)
class TokenMapperRunner:
    """Predicts a head model's coefficients with the default mapper."""

    runtime: Runtime
    config: MapperConfig
    change_of_basis: np.ndarray | None = None
    """The matrix that converts the network's coefficients to another head model's, if any."""

    def __call__(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return (M,) float32 coefficients for the face at (5, 2) `points` of an RGB image."""
        crop = align(image, points, side=self.config.side, zoom=MAPPER_ZOOM, smooth=True)
        identity = self.runtime(crop[None])[0][0]
        return identity if self.change_of_basis is None else identity @ self.change_of_basis


def _same_face(first: np.ndarray, second: np.ndarray) -> bool:
    distance = np.linalg.norm(first.mean(axis=0) - second.mean(axis=0))
    return bool(distance < 1.6 * max(face_size(first), face_size(second)))


def _weights(logits: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return expit(logits)[:, None] / errors**2


def _weighted_mean(points: np.ndarray, weights: np.ndarray, mask: np.ndarray) -> np.ndarray:
    chosen = weights[mask, :, None] + 1e-30
    return (points[mask] * chosen).sum(axis=0) / chosen.sum(axis=0)
