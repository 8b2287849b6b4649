"""Make one head from what the networks see in one photo or several, and compare the photos."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from theodolite.core.errors import TheodoliteWarning
from theodolite.tasks.face.fitting.photos import Sighting
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.head_pose import FaceDetection, HeadView, angles_deg, place_head
from theodolite.tasks.face.painting import PhotoCrops
from theodolite.tasks.face.preprocess import Photo

if TYPE_CHECKING:
    from theodolite.tasks.face.loading import FaceModel

FUSED_FRAMES = 50
"""About how many frames of a video are fused. Neighbouring frames add little."""

_SECTOR_DEG = 20
_MAX_COMPARED = 2000
_MAX_NAMED = 5
_DOUBLING_DEG, _MAX_TURN_DEG = 40, 30
"""The mapper errs differently from each side, so the limit grows with the angle between views."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimate:
    """What the networks see in one photo, without the photo's pixels."""

    files: tuple[Path, ...]
    face: FaceDetection
    identity: np.ndarray
    """The mapper's coefficients."""
    sighting: Sighting | None
    """The dense landmarks, if the head model has any."""


class BestCrops:
    """Keeps the largest face in each sector of yaw for the texture, which limits memory."""

    def __init__(self, head: HeadModel) -> None:
        self._points = head.points5(head.mean)
        self._best: dict[int, tuple[Estimate, PhotoCrops]] = {}

    def offer(self, estimate: Estimate, photo: Photo) -> None:
        face = estimate.face
        yaw = angles_deg(place_head(self._points, face.points, face.camera))["yaw_deg"]
        previous = self._best.get(sector := round(yaw / _SECTOR_DEG))
        if previous is None or face.eye_distance > previous[0].face.eye_distance:
            self._best[sector] = estimate, PhotoCrops.of(photo.pixels, face.points)

    def kept(self) -> dict[Estimate, PhotoCrops]:
        """The crops, the most frontal first."""
        return dict(self._best[sector] for sector in sorted(self._best, key=abs))


def sight(model: "FaceModel", photo: Photo, face: FaceDetection) -> Sighting | None:
    """Find a face's dense landmarks. The frames of a video share a guessed focal length."""
    if model.landmarks is None:
        return None
    lens = face if photo.time_s is None else photo.files[:1]
    return Sighting(
        face=face,
        landmarks=model.landmarks(photo.pixels, face.points),
        lens=lens if face.camera_origin == "guess" else None,
    )


def estimate(model: "FaceModel", photo: Photo, face: FaceDetection) -> Estimate:
    """Run the mapper and the landmark network on a face."""
    identity, sighting = model.mapper(photo.pixels, face.points), sight(model, photo, face)
    return Estimate(files=photo.files, face=face, identity=identity, sighting=sighting)


def solve(model: "FaceModel", estimates: Sequence[Estimate]) -> tuple[np.ndarray, list[HeadView]]:
    """Return one head's coefficients, and its view in each photo.

    The mean of the mapper's predictions is the prior of a fit, or without landmarks the result.
    """
    identity = np.mean([one.identity for one in estimates], axis=0)
    if model.fitter is not None:
        return model.fitter.fit([one.sighting for one in estimates if one.sighting], identity)
    points, faces = (
        1000 * model.head.points5(model.head.vertices(identity)),
        [e.face for e in estimates],
    )
    poses = [place_head(points, face.points, face.camera) for face in faces]
    return identity, [
        HeadView(**vars(face), camera_from_head=pose)
        for face, pose in zip(faces, poses, strict=True)
    ]


def spread_mm(head: HeadModel, identities: np.ndarray) -> float:
    """The root mean square distance of (N, M) coefficients' faces from their mean."""
    return float(np.sqrt(_face_coordinates(head, identities).var(axis=0).sum()))


def warn_of_different_people(
    head: HeadModel, estimates: Mapping[str, Estimate], views: Sequence[HeadView], limit_mm: float
) -> None:
    """Name the photos whose faces are more than `limit_mm` from all those of the largest group.

    Groups grow from neighbour to neighbour, so that a head that slowly turns stays one person.
    """
    step = len(estimates) // _MAX_COMPARED + 1
    if len(names := [*estimates][::step]) < 2:
        return
    faces = _face_coordinates(head, np.stack([estimates[name].identity for name in names]))
    turns = pdist([(view.yaw_deg, view.pitch_deg) for view in views[::step]])
    gaps = pdist(faces) / (1 + np.minimum(turns, _MAX_TURN_DEG) / _DOUBLING_DEG)
    labels = hierarchy.fcluster(hierarchy.linkage(gaps), limit_mm, "distance")
    groups: dict[int, list[str]] = {}
    for name, label in zip(names, labels, strict=True):
        groups.setdefault(label, []).append(name)
    largest, *others = sorted(groups.values(), key=len, reverse=True)
    if others:
        warnings.warn(
            f"{_listed([name for group in others for name in group])} may not show the person in "
            f"{_listed(largest)}. All were fused; if they differ, leave those photos out.",
            TheodoliteWarning,
            stacklevel=3,
        )


def _face_coordinates(head: HeadModel, identities: np.ndarray) -> np.ndarray:
    """Coordinates in which distance is the root mean square millimetres between centred faces."""
    basis = head.identity_basis[:, head.face_mask]
    basis = (basis - basis.mean(axis=1, keepdims=True)).reshape(head.modes, -1)
    values, axes = np.linalg.eigh((basis @ basis.T).astype(float) / head.face_mask.sum())
    return 1000 * identities @ axes * np.sqrt(values.clip(0))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more
