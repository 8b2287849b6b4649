"""From photos to a head."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.geometry.camera import Camera
from theodolite.inference.batch import process_each
from theodolite.inference.inputs import Frame, count_frames, find_inputs, frames
from theodolite.io.calibration.intrinsics import IntrinsicsLike, Origin, as_camera
from theodolite.io.images import ImageLike
from theodolite.tasks.face import preprocess as intake
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.loading import load_model
from theodolite.tasks.face.painting import Excerpt, Shot
from theodolite.tasks.face.placement import angles_deg, place_head
from theodolite.tasks.face.preprocess import Photo, Sighting
from theodolite.tasks.face.result import FaceResult, View

PUPIL_DISTANCES_MM = 35, 90
FUSED_FRAMES = 50
"""About so many of a video's frames are fused. Neighbouring ones say the same."""

_SECTOR_DEG = 20
"""Colours come from the largest face in each such sector of yaw, so few photos are kept."""


@dataclass(frozen=True, kw_only=True, eq=False)
class _Look:
    """What one photo says, without its pixels."""

    name: str
    path: Path | None
    camera: Camera
    camera_origin: Origin
    face: Sighting
    identity: np.ndarray


class Face:
    """A neutral head from photos of a face.

    Args:
        weights: a model file, a run folder, `hf://OWNER/REPO/FILE` or `mica.tar`. Unset: ours.
        head_model: FLAME's file or folder, or an `.npz` file, if the weights were trained for one.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        intrinsics: a `Camera`, (fx, fy, cx, cy) or a file of them. They change the pose, not the
            head. Unset: from a file beside the photo or from its EXIF, or else a guess.
    """

    def __init__(
        self,
        *,
        weights: PathLike | None = None,
        head_model: PathLike | HeadModel | None = None,
        device: str = "auto",
        intrinsics: IntrinsicsLike | None = None,
    ) -> None:
        self._camera = None if intrinsics is None else as_camera(intrinsics)
        self.model = load_model(weights, head_model, choose_device(device))
        self.head_model = self.model.head

    def predict(
        self,
        image: ImageLike | Frame,
        *,
        pupil_distance_mm: float | None = None,
        points: np.ndarray | None = None,
    ) -> FaceResult:
        """The head in a photo. Of several it is the most central, with a `TheodoliteWarning`.

        Args:
            image: a path, an RGB array or a PIL image.
            pupil_distance_mm: the person's, looking far away. It sets the head's true size.
            points: the face's (5, 2) points, or (68, 2) in iBUG order, in place of the finder's.
        """
        check_pupil_distance(pupil_distance_mm)
        photo = intake.read_photo(image, self._camera)
        face = self._central(photo) if points is None else intake.given_face(points, photo)
        return self._single(photo, face, pupil_distance_mm)

    def predict_all(self, image: ImageLike | Frame) -> list[FaceResult]:
        """Every head in a photo, from left to right. The search is wider, and takes longer."""
        photo = intake.read_photo(image, self._camera)
        faces = intake.find_faces(self.model.finder, photo, thorough=True)
        faces.sort(key=lambda face: face.points[:, 0].mean())
        return [self._single(photo, face, None) for face in faces]

    def fuse(
        self,
        images: PathLike | Iterable[ImageLike],
        *,
        pupil_distance_mm: float | None = None,
        every: int | None = None,
    ) -> FaceResult:
        """One head from photos, folders or videos of one person. A bad one costs only itself.

        Args:
            every: take one in so many of a video's frames. Unset: about 50 in all.
        """
        check_pupil_distance(pupil_distance_mm)
        if every is not None and every < 1:
            raise TheodoliteError(f"one frame in {every} cannot be taken; give 1 or more.")
        if isinstance(images, str | os.PathLike | Image.Image) or getattr(images, "ndim", 4) < 4:
            images = [images]  # type: ignore[list-item]
        best: dict[int, tuple[_Look, Excerpt]] = {}
        mean_points = self.head_model.points5(self.head_model.mean)

        def take(_: str, image: ImageLike | Frame) -> _Look:
            photo = intake.read_photo(image, self._camera)
            look = self._look(photo, self._central(photo))
            yaw = angles_deg(place_head(mean_points, look.face.points, look.camera))["yaw_deg"]
            rival = best.get(sector := round(yaw / _SECTOR_DEG))
            if rival is None or look.face.eye_gap > rival[0].face.eye_gap:
                best[sector] = look, Excerpt.of(photo.pixels, look.face.points)
            return look

        tally = process_each(_named(images, every), take, total=None)
        if not tally.done:
            raise TheodoliteError("there is no photo to fuse; give at least one.")
        excerpts = dict(best[sector] for sector in sorted(best, key=abs))
        result = self._result([*tally.done.values()], excerpts, pupil_distance_mm)
        return replace(result, skipped=tally.failed)

    def _central(self, photo: Photo) -> Sighting:
        face, *others = intake.find_faces(self.model.finder, photo)
        if others:
            x, y = face.points.mean(axis=0)
            warnings.warn(
                f"{len(others) + 1} faces were found, and the most central was taken, at "
                f"({x:.0f}, {y:.0f}); --all-faces gives every one.",
                TheodoliteWarning,
                stacklevel=3,
            )
        return face

    def _look(self, photo: Photo, face: Sighting) -> _Look:
        if face.eye_gap < intake.SMALL_EYE_GAP:
            warnings.warn(
                f"a face has only about {face.eye_gap:.0f} px between the eyes, and shows little "
                "of its shape; give a closer photo.",
                TheodoliteWarning,
                stacklevel=4,
            )
        return _Look(
            name=photo.name,
            path=photo.path,
            camera=photo.camera,
            camera_origin=photo.camera_origin,
            face=face,
            identity=self.model.mapper(photo.pixels, face.points),
        )

    def _single(self, photo: Photo, face: Sighting, pupil_distance_mm: float | None) -> FaceResult:
        look = self._look(photo, face)
        return self._result(
            [look], {look: Excerpt.of(photo.pixels, face.points)}, pupil_distance_mm
        )

    def _result(
        self, looks: Sequence[_Look], excerpts: dict[_Look, Excerpt], measured_mm: float | None
    ) -> FaceResult:
        head, identities = self.head_model, np.stack([look.identity for look in looks])
        identity = identities.mean(axis=0)
        vertices = 1000 * head.vertices(identity)
        estimated_mm = float(np.linalg.norm(np.subtract(*head.pupils(vertices))))
        scale = 1.0 if measured_mm is None else measured_mm / estimated_mm
        vertices *= scale
        points5 = head.points5(vertices)
        views = {
            look: View(
                photo=look.name,
                points=look.face.points,
                score=look.face.score,
                camera=look.camera,
                camera_origin=look.camera_origin,
                camera_from_head=place_head(points5, look.face.points, look.camera),
            )
            for look in looks
        }
        shots = [
            Shot(
                excerpt=excerpt,
                camera=look.camera,
                camera_from_head=views[look].camera_from_head,
                points=look.face.points,
            )
            for look, excerpt in excerpts.items()
        ]
        return FaceResult(
            vertices=vertices,
            faces=head.triangles,
            identity=identity,
            landmarks7=head.landmarks7(vertices),
            landmarks68=None if head.landmarks68 is None else head.landmarks68(vertices),
            head_model=head.name,
            pupil_distance_mm=float(measured_mm or estimated_mm),
            size_is_measured=measured_mm is not None,
            scale=scale,
            views=tuple(views.values()),
            spread_mm=scale * _spread_mm(head, identities) if len(looks) > 1 else None,
            sources=tuple({look.path for look in looks if look.path is not None}),
            _points5=points5,
            _shots=tuple(shots),
        )


def check_pupil_distance(millimetres: float | None) -> None:
    """Refuse a distance that nobody's pupils have, as one in another unit is."""
    least, most = PUPIL_DISTANCES_MM
    if millimetres is not None and not least <= millimetres <= most:
        raise TheodoliteError(
            f"the distance between the pupils is {millimetres:g}; give it in millimetres, from "
            f"{least} to {most}, and for both eyes together. Most adults' is 54 to 74."
        )


def _named(
    images: Iterable[ImageLike], every: int | None
) -> Iterator[tuple[str, ImageLike | Frame]]:
    """Pictures in memory as they come, and then the files."""
    paths = []
    for number, image in enumerate(images):
        if isinstance(image, np.ndarray | Image.Image):
            yield f"picture {number}", image
        else:
            paths.append(Path(image))
    for source in find_inputs(paths) if paths else ():
        usual = max(1, round(count_frames([source]) / FUSED_FRAMES))
        yield from frames([source], every or usual)


def _spread_mm(head: HeadModel, identities: np.ndarray) -> float:
    basis = head.identity_basis[:, head.face_mask]
    basis = (basis - basis.mean(axis=1, keepdims=True)).reshape(head.modes, -1)
    variance = (np.cov(identities.T, bias=True) * (basis @ basis.T)).sum() / head.face_mask.sum()
    return 1000 * float(np.sqrt(max(variance, 0)))
