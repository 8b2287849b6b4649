"""Run the finder and the default mapper on photos."""

from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from scipy.special import expit

from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import Part, load_exactly
from theodolite.networks.config import BackboneConfig
from theodolite.networks.dinov2 import PATCH
from theodolite.tasks.face.alignment import align, fit_similarity, invert, template, transform, warp
from theodolite.tasks.face.config import FinderConfig, MapperConfig
from theodolite.tasks.face.token_mapper import detector as finder
from theodolite.tasks.face.token_mapper import network as token_mapper

DEFAULT_WEIGHTS = Path(__file__).parent / "default.safetensors"
LEAST_SCORE = 0.5

_SEARCH_SIDES = 168, 336, 672
"""The picture's longer side in the quick search, and in the wider ones."""
_LEAST_HINT = -2.0
"""The logit from which a token is worth a close look."""
_MOST_HINTS = 64
_MOST_LOOKS = 4
_SETTLED = 0.15
"""A look that moves the points by less than this share of the face's size is the last."""

Config = TypeVar("Config", FinderConfig, MapperConfig)
Network = TypeVar("Network", finder.PointFinder, token_mapper.TokenMapper)


class Finder:
    """Finds faces: the whole picture gives hints, and close looks confirm and sharpen each."""

    def __init__(self, part: Part, device: torch.device) -> None:
        network = finder.PointFinder(_settings(FinderConfig, part, "point_finder"))
        self.network, self.device = _loaded(network, part, "finder").to(device), device

    def __call__(
        self,
        image: np.ndarray,
        thorough: bool = False,
        *,
        least: float = LEAST_SCORE,
        searches: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (N, 5, 2) points of the faces in an RGB picture, and their scores, highest first.

        Args:
            thorough: also seek small faces when there are large ones.
            least: the score, from 0 to 1, that a face must reach.
            searches: at most so many, each twice as fine as the one before. Unset: all three.
        """
        faces: list[tuple[float, np.ndarray]] = []
        for side in _SEARCH_SIDES[:searches]:
            for hint in self._hints(image, side):
                if not any(_same_face(hint, known) for _, known in faces):
                    score, points = self._confirm(image, hint, least)
                    faces += [(score, points)] * (score >= least)
            if (faces and not thorough) or side >= 2 * max(image.shape):
                break
        kept: list[tuple[float, np.ndarray]] = []
        for score, points in sorted(faces, key=lambda face: -face[0]):
            if not any(_same_face(points, known) for _, known in kept):
                kept.append((score, points))
        return np.reshape([p for _, p in kept], (-1, 5, 2)), np.array([s for s, _ in kept])

    def _hints(self, image: np.ndarray, side: int) -> list[np.ndarray]:
        """Rough points of whatever looks like a face with the picture `side` pixels long."""
        size = np.array(image.shape[1::-1])
        shrunk = np.maximum(np.round(size * side / size.max() / PATCH), 1).astype(int) * PATCH
        how = cv2.INTER_AREA if side < size.max() else cv2.INTER_LINEAR
        logits, points, errors = self._votes(cv2.resize(image, shrunk.tolist(), interpolation=how))
        weights = _weights(logits, errors)
        hints: list[np.ndarray] = []
        waiting, centres = logits > _LEAST_HINT, points.mean(axis=1)
        while waiting.any() and len(hints) < _MOST_HINTS:
            surest = np.where(waiting, weights.sum(axis=1), -1).argmax()
            apart = np.linalg.norm(centres - centres[surest], axis=1) / face_size(points[surest])
            hint = (_pooled(points, weights, waiting & (apart < 0.6)) + 0.5) * size / shrunk - 0.5
            hints.append(hint)
            waiting &= apart >= 1.5
        return hints

    def _confirm(
        self, image: np.ndarray, points: np.ndarray, least: float
    ) -> tuple[float, np.ndarray]:
        """Align a crop on `points` and find them in it, until they stay put or the face fades."""
        wanted = template(finder.SIDE, finder.ZOOM)
        centres = finder.token_centres(finder.SIDE // PATCH, finder.SIDE // PATCH).numpy()
        middle = np.linalg.norm(centres - wanted.mean(axis=0), axis=1) < 1.3 * face_size(wanted)
        for _ in range(_MOST_LOOKS):
            if face_size(points) < 2:
                return 0.0, points
            crop_from_image = fit_similarity(points, wanted)
            crop = warp(image, crop_from_image, finder.SIDE, smooth=True)
            logits, votes, errors = self._votes(crop)
            pooled = _pooled(votes, _weights(logits, errors), middle)
            found = transform(invert(crop_from_image), pooled)
            moved = np.linalg.norm(found - points, axis=1).mean() / face_size(points)
            score, points = float(expit(logits[middle].mean())), found
            if moved < _SETTLED or score < least / 10:
                break
        # Bare skin passes for a face, but the tokens cannot say where its eyes are.
        return score * max(0.0, 1 - float(errors[middle].mean()) / face_size(wanted)), points

    @torch.inference_mode()
    def _votes(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each token's logit, its (5, 2) points, and how far off it expects them to be."""
        votes = self.network(self.network.tokens(torch.from_numpy(picture[None]).to(self.device)))
        logits, points, log_errors = (values[0].cpu().double().numpy() for values in votes)
        return logits, points, np.exp(log_errors)


class Mapper:
    """Gives the coefficients of a face, for the head model that the weights record."""

    def __init__(self, part: Part, device: torch.device) -> None:
        self.config, self.device = _settings(MapperConfig, part, "token_mapper"), device
        network = token_mapper.TokenMapper(self.config, part.architecture["modes"])
        self.network = _loaded(network, part, "mapper").to(device)

    @torch.inference_mode()
    def __call__(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(M,) float32, from an RGB picture and the (5, 2) points of a face in it."""
        crop = align(image, points, side=self.config.side, zoom=token_mapper.ZOOM, smooth=True)
        tokens = self.network.tokens(torch.from_numpy(crop[None]).to(self.device))
        return self.config.trust * self.network(tokens)[0].cpu().numpy()


def face_size(points: np.ndarray) -> float:
    """The root mean square distance of (5, 2) points from their middle."""
    return float(np.sqrt(points.var(axis=0).sum()))


def _same_face(first: np.ndarray, second: np.ndarray) -> bool:
    apart = np.linalg.norm(first.mean(axis=0) - second.mean(axis=0))
    return bool(apart < 1.6 * max(face_size(first), face_size(second)))


def _weights(logits: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return expit(logits)[:, None] / errors**2


def _pooled(points: np.ndarray, weights: np.ndarray, voters: np.ndarray) -> np.ndarray:
    shares = weights[voters, :, None] + 1e-30
    return (points[voters] * shares).sum(axis=0) / shares.sum(axis=0)


def _settings(kind: type[Config], part: Part, name: str) -> Config:
    if (given := part.architecture.get("name")) != name:
        raise TheodoliteError(f"these weights hold a network '{given}'; update Theodolite.")
    settings: dict[str, Any] = part.architecture["settings"]
    settings = settings | {"backbone": BackboneConfig(**settings["backbone"])}
    return kind(**settings)


def _loaded(network: Network, part: Part, name: str) -> Network:
    load_exactly(network, part.weights, f"the weights' {name}")
    network.backbone.merge_lora()
    return network.eval()
