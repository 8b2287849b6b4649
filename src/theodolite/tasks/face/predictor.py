"""`Face`, which predicts a head from photos or fits one to a scan."""

import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.reads import files_read_by, remembers_reads
from theodolite.geometry import se3
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import Mesh, lengths
from theodolite.inference.batch import BatchReport, process_each
from theodolite.inference.inputs import Frame, Inputs, count_frames, find_inputs, frames
from theodolite.io.calibration.intrinsics import IntrinsicsLike, as_camera
from theodolite.io.images import ImageLike
from theodolite.tasks.face import fusion, preprocess
from theodolite.tasks.face.avatar.layers import Shot
from theodolite.tasks.face.batch import FaceJob
from theodolite.tasks.face.fitting import scan as scans
from theodolite.tasks.face.fitting.depth import DepthLike, fit_depth
from theodolite.tasks.face.fusion import FUSED_FRAMES, Estimate
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.head_pose import FaceDetection, HeadView
from theodolite.tasks.face.painting import PhotoCrops
from theodolite.tasks.face.preprocess import Photo
from theodolite.tasks.face.result import FaceResult
from theodolite.tasks.face.tracking import HeadTrack, sight_video

if TYPE_CHECKING:
    from torch import nn


class Face:
    """Predicts a neutral 3D head, in millimetres, from photos of a face or a scan of it.

    Args:
        weights: a model file, a run folder, `hf://OWNER/REPO/FILE` or `mica.tar`. Unset: ours.
        head_model: "realistic" or "anny"; or FLAME's file or folder, or an `.npz` file, if the
            weights were trained for one. Unset: the one that `weights` record, or "realistic".
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        intrinsics: a `Camera`, (fx, fy, cx, cy) or a file of them. Unset: from a file beside the
            photo or from its EXIF, or else a guess that the fit refines.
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
        depth: DepthLike | None = None,
    ) -> FaceResult:
        """Predict the head in a photo. Of several faces it takes the most central, and warns.

        Args:
            image: a path, an RGB array or a PIL image. The path of a scan goes to `fit_scan`.
            pupil_distance_mm: the person's interpupillary distance, which sets the true size.
            points: the face's (5, 2) points, or (68, 2) in iBUG order, instead of detecting them.
            depth: the photo's depth map, as a file or an (H, W) array, in metres or millimetres.
                It gives the true size and shape, and needs the photo's intrinsics.
        """
        preprocess.check_pupil_distance(pupil_distance_mm)
        if isinstance(image, str | Path) and scans.is_scan(Path(image)):
            if points is not None or depth is not None:
                raise TheodoliteError(f"{image} is a scan; leave out the points and the depth map.")
            return self.fit_scan(image, pupil_distance_mm=pupil_distance_mm)
        photo = preprocess.read_photo(image, self._camera)
        face = self._central_face(photo) if points is None else preprocess.given_face(points, photo)
        if depth is not None:
            return self._with_depth(photo, face, depth, pupil_distance_mm)
        return self._single(photo, face, pupil_distance_mm)

    def fit_scan(
        self, scan: scans.ScanLike, *, pupil_distance_mm: float | None = None
    ) -> FaceResult:
        """Fit the head model to a scan of a head, which gives its true size and shape.

        The scan may be in any pose, in metres, centimetres or millimetres. It may be partial and
        noisy, and show other things too. `result.scan` says where the head lies in it.

        Args:
            scan: a point cloud or mesh file, a `PointCloud`, a `Mesh` or an (N, 3) array.
            pupil_distance_mm: the person's interpupillary distance, if it should set the size.
        """
        preprocess.check_pupil_distance(pupil_distance_mm)
        in_memory = isinstance(scan, PointCloud | Mesh | np.ndarray)
        cloud, name = scans.read_scan(scan), "the scan" if in_memory else str(scan)
        identity, found = scans.fit_scan(self.head_model, cloud.positions, name)
        result = self._measured(
            identity, found, pupil_distance_mm, () if in_memory else (Path(name),)
        )
        assert result.scan is not None
        positions = se3.apply(np.linalg.inv(result.scan.scan_from_head), cloud.positions)
        around = PointCloud(positions=positions, colours=cloud.colours)
        return replace(result, _cloud=around.select(lengths(positions) < scans.HEAD_RADIUS_MM))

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
        best = fusion.BestCrops(self.head_model)

        def take(_: str, image: ImageLike | Frame) -> Estimate:
            photo = preprocess.read_photo(image, self._camera)
            best.offer(estimate := self._estimate(photo, self._central_face(photo)), photo)
            return estimate

        report = process_each(_named_images(images, every), take, total=None)
        if not report.done:
            raise TheodoliteError("there is no photo to fuse; give at least one.")
        result = self._fused(report.done, best, pupil_distance_mm)
        return replace(result, skipped=report.failed)

    def track(
        self, video: PathLike, *, pupil_distance_mm: float | None = None, every: int = 1
    ) -> HeadTrack:
        """Make one head from a video, and find its pose and its expression in each frame.

        Args:
            video: the video's path. Of several faces, the one that starts most central is followed.
            pupil_distance_mm: the person's interpupillary distance, which sets the true size.
            every: use every n-th frame.
        """
        preprocess.check_pupil_distance(pupil_distance_mm)
        if (fitter := self.model.fitter) is None:
            raise TheodoliteError(
                f"the head model {self.head_model.name} cannot be tracked; use realistic."
            )
        best = fusion.BestCrops(self.head_model)
        seen = sight_video(self.model, Path(video), self._camera, every, best)
        head = self._fused(seen.estimates, best, pupil_distance_mm)
        return seen.track(fitter, head)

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
        depth: PathLike | None = None,
        track: bool = False,
    ) -> BatchReport[Path]:
        """Write the heads of many inputs. If one input fails, the others are still processed.

        Args:
            inputs: photos, videos, scans, or folders of them.
            output: a folder, in which each head gets its own folder; or one head's mesh file.
            same_person: fuse all the inputs into one head, named after the first.
            all_faces: make a head for every face in a photo, not only the most central.
            pupil_distance_mm: the person's interpupillary distance, which sets the true size.
            every: use every n-th frame of a video. Unset: all frames, or about 50 when fusing.
            skip_existing: skip inputs whose outputs exist, to resume a batch.
            depth: the depth map of the one photo in `inputs`.
            track: make one head for each video, with its pose and its expression over time.
        """
        return FaceJob(
            inputs,
            output,
            same_person=same_person,
            all_faces=all_faces,
            pupil_distance_mm=pupil_distance_mm,
            every=every,
            skip_existing=skip_existing,
            depth=depth,
            track=track,
        ).run(self)

    def _central_face(self, photo: Photo) -> FaceDetection:
        face, *others = preprocess.find_faces(self.model.detector, photo)
        if others:
            # The search stops at the first scale that finds a face, and misses smaller ones.
            face, *others = preprocess.find_faces(self.model.detector, photo, thorough=True)
            x, y = face.points.mean(axis=0)
            warnings.warn(
                f"{len(others) + 1} faces were found, and the most central was taken, at "
                f"({x:.0f}, {y:.0f}); --all-faces gives every one.",
                TheodoliteWarning,
                stacklevel=3,
            )
        return face

    def _estimate(self, photo: Photo, face: FaceDetection) -> Estimate:
        if face.eye_distance < preprocess.MIN_EYE_DISTANCE:
            warnings.warn(
                f"a face has only about {face.eye_distance:.0f} px between the eyes, too few to "
                "show its shape well; give a closer photo.",
                TheodoliteWarning,
                stacklevel=4,
            )
        return fusion.estimate(self.model, photo, face)

    def _single(self, photo: Photo, face: FaceDetection, given_mm: float | None) -> FaceResult:
        estimate, crops = self._estimate(photo, face), PhotoCrops.of(photo.pixels, face.points)
        return self._result([estimate], {estimate: crops}, given_mm)

    def _fused(
        self, estimates: dict[str, Estimate], best: fusion.BestCrops, given_mm: float | None
    ) -> FaceResult:
        result = self._result([*estimates.values()], best.kept(), given_mm)
        if (limit_mm := self.model.same_person_mm) is not None:
            fusion.warn_of_different_people(self.head_model, estimates, result.views, limit_mm)
        return result

    def _result(
        self, estimates: list[Estimate], crops: dict[Estimate, PhotoCrops], given_mm: float | None
    ) -> FaceResult:
        identity, found = fusion.solve(self.model, estimates)
        result = self._bare_head(identity, given_mm, [f for one in estimates for f in one.files])
        views = dict(zip(estimates, (view.scaled(result.scale) for view in found), strict=True))
        shots = [Shot(view=views[estimate], crops=crop) for estimate, crop in crops.items()]
        if self.model.fitter is not None:
            shots = [replace(shot, posed=result.posed(shot.view)) for shot in shots]
        if len(estimates) > 1:
            spread = fusion.spread_mm(self.head_model, np.stack([e.identity for e in estimates]))
            result = replace(result, spread_mm=result.scale * spread)
        return replace(result, views=tuple(views.values()), _shots=tuple(shots))

    def _with_depth(
        self, photo: Photo, face: FaceDetection, depth: DepthLike, given_mm: float | None
    ) -> FaceResult:
        head, expected = self.head_model, self._estimate(photo, face).identity
        identity, found = fit_depth(head, depth, photo, face, expected)
        files = photo.files if isinstance(depth, np.ndarray) else (*photo.files, Path(depth))
        result = self._measured(identity, found, given_mm, files)
        pose = np.diag([*[scans.MILLIMETRES[found.unit]] * 3, 1]) @ found.scan_from_head
        view = HeadView(**vars(face), camera_from_head=pose).scaled(result.scale)
        posed = result.posed(replace(view, expression=found.expression))
        shot = Shot(view=view, crops=PhotoCrops.of(photo.pixels, face.points), posed=posed)
        return replace(result, views=(view,), _shots=(shot,))

    def _measured(
        self,
        identity: np.ndarray,
        found: scans.ScanFit,
        given_mm: float | None,
        files: Iterable[Path],
    ) -> FaceResult:
        result = self._bare_head(identity, given_mm, files)
        scan_from_head = found.scan_from_head @ np.diag([*[1 / result.scale] * 3, 1])
        found = replace(found, scan_from_head=scan_from_head)
        return replace(result, size_is_measured=True, scan=found)

    def _bare_head(
        self, identity: np.ndarray, given_mm: float | None, files: Iterable[Path]
    ) -> FaceResult:
        """The head of these coefficients, without any photo or scan."""
        head = self.head_model
        vertices = 1000 * head.vertices(identity)
        estimated_mm = float(np.linalg.norm(np.subtract(*head.pupils(vertices))))
        scale = 1.0 if given_mm is None else given_mm / estimated_mm
        vertices *= scale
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
            views=(),
            sources=(*set(files), *files_read_by(self)),
            _head=head,
            _shots=(),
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
