"""`Face`, which predicts a head from photos."""

import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.reads import files_read_by, remembers_reads
from theodolite.inference.batch import BatchReport, process_each
from theodolite.inference.inputs import Frame, Inputs, count_frames, find_inputs, frames
from theodolite.io.calibration.intrinsics import IntrinsicsLike, as_camera
from theodolite.io.images import ImageLike
from theodolite.tasks.face import preprocess
from theodolite.tasks.face.batch import FaceJob
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.head_pose import FaceDetection, HeadView, angles_deg, place_head
from theodolite.tasks.face.painting import PhotoCrops
from theodolite.tasks.face.preprocess import Photo
from theodolite.tasks.face.result import FaceResult

if TYPE_CHECKING:
    from torch import nn

FUSED_FRAMES = 50
"""About how many frames of a video are fused. Neighbouring frames add little."""

_SECTOR_DEG = 20
"""Only the largest face in each sector of yaw is kept for colouring, to limit memory."""


@dataclass(frozen=True, kw_only=True, eq=False)
class _Estimate:
    """The prediction from one photo, without the photo's pixels."""

    files: tuple[Path, ...]
    face: FaceDetection
    identity: np.ndarray


class Face:
    """Predicts a neutral 3D head, in millimetres, from photos of a face.

    Args:
        weights: a model file, a run folder, `hf://OWNER/REPO/FILE` or `mica.tar`. Unset: ours.
        head_model: FLAME's file or folder, or an `.npz` file, if the weights were trained for one.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        intrinsics: a `Camera`, (fx, fy, cx, cy) or a file of them. They affect the pose, not the
            shape. Unset: from a file beside the photo or from its EXIF, or else a guess.
        backbone: a new instance of the custom backbone that the mapper was trained with.
    """

    @remembers_reads
    def __init__(
        self,
        *,
        weights: PathLike | None = None,
        head_model: PathLike | HeadModel | None = None,
        device: str = "auto",
        intrinsics: IntrinsicsLike | None = None,
        backbone: "nn.Module | None" = None,
    ) -> None:
        from theodolite.tasks.face.loading import load_model

        self._camera = None if intrinsics is None else as_camera(intrinsics)
        self.model = load_model(weights, head_model, device, backbone)
        self.head_model = self.model.head

    def predict(
        self,
        image: ImageLike | Frame,
        *,
        pupil_distance_mm: float | None = None,
        points: np.ndarray | None = None,
    ) -> FaceResult:
        """Predict the head in a photo. Of several faces it takes the most central, and warns.

        Args:
            image: a path, an RGB array or a PIL image.
            pupil_distance_mm: the person's interpupillary distance, which sets the true size.
            points: the face's (5, 2) points, or (68, 2) in iBUG order, instead of detecting them.
        """
        preprocess.check_pupil_distance(pupil_distance_mm)
        photo = preprocess.read_photo(image, self._camera)
        face = self._central_face(photo) if points is None else preprocess.given_face(points, photo)
        return self._single(photo, face, pupil_distance_mm)

    def predict_all(self, image: ImageLike | Frame) -> list[FaceResult]:
        """Predict every head in a photo, from left to right. This search is wider and slower."""
        photo = preprocess.read_photo(image, self._camera)
        faces = preprocess.find_faces(self.model.detector, photo, thorough=True)
        faces.sort(key=lambda face: face.points[:, 0].mean())
        return [self._single(photo, face, None) for face in faces]

    def fuse(
        self,
        images: PathLike | Iterable[ImageLike],
        *,
        pupil_distance_mm: float | None = None,
        every: int | None = None,
    ) -> FaceResult:
        """Predict one head from many photos of one person. Photos that fail are skipped.

        Args:
            images: paths of photos, folders or videos; or RGB arrays or PIL images.
            pupil_distance_mm: the person's interpupillary distance, which sets the true size.
            every: use every n-th frame of a video. Unset: about 50 frames in all.
        """
        preprocess.check_pupil_distance(pupil_distance_mm)
        if every is not None and every < 1:
            raise TheodoliteError(f"one frame in {every} cannot be taken; give 1 or more.")
        if isinstance(images, str | os.PathLike | Image.Image) or getattr(images, "ndim", 4) < 4:
            images = [images]  # type: ignore[list-item]
        best: dict[int, tuple[_Estimate, PhotoCrops]] = {}
        mean_points = self.head_model.points5(self.head_model.mean)

        def take(_: str, image: ImageLike | Frame) -> _Estimate:
            photo = preprocess.read_photo(image, self._camera)
            face = self._central_face(photo)
            estimate = self._estimate(photo, face)
            yaw = angles_deg(place_head(mean_points, face.points, face.camera))["yaw_deg"]
            previous = best.get(sector := round(yaw / _SECTOR_DEG))
            if previous is None or face.eye_distance > previous[0].face.eye_distance:
                best[sector] = estimate, PhotoCrops.of(photo.pixels, face.points)
            return estimate

        report = process_each(_named_images(images, every), take, total=None)
        if not report.done:
            raise TheodoliteError("there is no photo to fuse; give at least one.")
        crops = dict(best[sector] for sector in sorted(best, key=abs))
        result = self._result([*report.done.values()], crops, pupil_distance_mm)
        return replace(result, skipped=report.failed)

    def process(
        self,
        inputs: Inputs,
        output: PathLike,
        *,
        same_person: bool = False,
        all_faces: bool = False,
        pupil_distance_mm: float | None = None,
        every: int | None = None,
        skip_existing: bool = False,
    ) -> BatchReport[Path]:
        """Write the heads of many inputs. If one input fails, the others are still processed.

        Args:
            inputs: photos, videos or folders of them.
            output: a folder, in which each head gets its own folder; or one head's mesh file.
            same_person: fuse all the inputs into one head, named after the first.
            all_faces: make a head for every face in a photo, not only the most central.
            pupil_distance_mm: the person's interpupillary distance, which sets the true size.
            every: use every n-th frame of a video. Unset: all frames, or about 50 when fusing.
            skip_existing: skip inputs whose outputs exist, to resume a batch.
        """
        return FaceJob(
            inputs,
            output,
            same_person=same_person,
            all_faces=all_faces,
            pupil_distance_mm=pupil_distance_mm,
            every=every,
            skip_existing=skip_existing,
        ).run(self)

    def _central_face(self, photo: Photo) -> FaceDetection:
        face, *others = preprocess.find_faces(self.model.detector, photo)
        if others:
            x, y = face.points.mean(axis=0)
            warnings.warn(
                f"{len(others) + 1} faces were found, and the most central was taken, at "
                f"({x:.0f}, {y:.0f}); --all-faces gives every one.",
                TheodoliteWarning,
                stacklevel=3,
            )
        return face

    def _estimate(self, photo: Photo, face: FaceDetection) -> _Estimate:
        if face.eye_distance < preprocess.MIN_EYE_DISTANCE:
            warnings.warn(
                f"a face has only about {face.eye_distance:.0f} px between the eyes, too few to "
                "show its shape well; give a closer photo.",
                TheodoliteWarning,
                stacklevel=4,
            )
        identity = self.model.mapper(photo.pixels, face.points)
        return _Estimate(files=photo.files, face=face, identity=identity)

    def _single(self, photo: Photo, face: FaceDetection, given_mm: float | None) -> FaceResult:
        estimate, crops = self._estimate(photo, face), PhotoCrops.of(photo.pixels, face.points)
        return self._result([estimate], {estimate: crops}, given_mm)

    def _result(
        self, estimates: list[_Estimate], crops: dict[_Estimate, PhotoCrops], given_mm: float | None
    ) -> FaceResult:
        head, identities = self.head_model, np.stack([estimate.identity for estimate in estimates])
        identity = identities.mean(axis=0)
        vertices = 1000 * head.vertices(identity)
        estimated_mm = float(np.linalg.norm(np.subtract(*head.pupils(vertices))))
        scale = 1.0 if given_mm is None else given_mm / estimated_mm
        vertices *= scale
        points5 = head.points5(vertices)
        views = {}
        for estimate in estimates:
            pose = place_head(points5, estimate.face.points, estimate.face.camera)
            views[estimate] = HeadView(**vars(estimate.face), camera_from_head=pose)
        return FaceResult(
            vertices=vertices,
            faces=head.triangles,
            identity=identity,
            landmarks7=head.landmarks7(vertices),
            landmarks68=None if head.landmarks68 is None else head.landmarks68(vertices),
            head_model=head.name,
            pupil_distance_mm=float(given_mm or estimated_mm),
            size_is_measured=given_mm is not None,
            scale=scale,
            views=tuple(views.values()),
            spread_mm=scale * _spread_mm(head, identities) if len(estimates) > 1 else None,
            sources=(*{file for e in estimates for file in e.files}, *files_read_by(self)),
            _points5=points5,
            _shots=tuple((views[estimate], crop) for estimate, crop in crops.items()),
        )


def _named_images(
    images: Iterable[ImageLike], every: int | None
) -> Iterator[tuple[str, ImageLike | Frame]]:
    """Yield each image with a name: first those in memory, then the files' frames."""
    paths = []
    for number, image in enumerate(images):
        if isinstance(image, np.ndarray | Image.Image):
            yield f"picture {number}", image
        else:
            paths.append(Path(image))
    for source in find_inputs(paths) if paths else ():
        automatic = max(1, round(count_frames([source]) / FUSED_FRAMES))
        yield from frames([source], every or automatic)


def _spread_mm(head: HeadModel, identities: np.ndarray) -> float:
    """The root mean square distance of the photos' centred faces from their mean."""
    basis = head.identity_basis[:, head.face_mask]
    basis = (basis - basis.mean(axis=1, keepdims=True)).reshape(head.modes, -1)
    variance = (np.cov(identities.T, bias=True) * (basis @ basis.T)).sum() / head.face_mask.sum()
    return 1000 * float(np.sqrt(max(variance, 0)))
