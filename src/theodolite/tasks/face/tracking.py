"""Follow one face through a video, and write its pose and expression over time."""

import csv
import io
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, refuse_overwriting, write_atomically
from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import Mesh
from theodolite.inference.batch import process_each
from theodolite.inference.inputs import Frame, count_frames, find_inputs, frames
from theodolite.io import video as videos
from theodolite.io.images import read_image, time_of
from theodolite.tasks.face import fusion, painting, preprocess
from theodolite.tasks.face.fitting.photos import PhotoFitter, Sighting
from theodolite.tasks.face.fusion import FUSED_FRAMES, BestCrops, Estimate
from theodolite.tasks.face.head_pose import FaceDetection, HeadView
from theodolite.tasks.face.preprocess import Photo
from theodolite.tasks.face.result import FaceResult
from theodolite.tasks.face.token_mapper.runner import MIN_SCORE, FaceDetector

if TYPE_CHECKING:
    from theodolite.tasks.face.loading import FaceModel

TABLE, OVERLAY = "track.csv", "overlay.mp4"

_OVERLAY_SIDE = 960


@dataclass(frozen=True, kw_only=True, eq=False)
class HeadTrack:
    """One head, with its pose and its expression in the frames of a video."""

    head: FaceResult
    """The neutral head."""
    video: Path
    frames: np.ndarray
    """(T,) index of each frame that was looked at."""
    times_s: np.ndarray
    """(T,) when each is shown, in seconds from the start of the video."""
    views: tuple[HeadView | None, ...]
    """The head in each of those frames, or None where no face was found."""
    names: tuple[str, ...]
    """The blend shapes' ARKit names."""

    @property
    def weights(self) -> np.ndarray:
        """(T, E) weights of the blend shapes, from 0 to 1. NaN where no face was found."""
        return np.array(
            [[v.expression.get(n, 0.0) if v else np.nan for n in self.names] for v in self.views]
        )

    def summary(self) -> str:
        """One line of text: the head's size, and how many frames show it."""
        found = sum(view is not None for view in self.views)
        return f"{self.head.summary()}; tracked in {found} of {len(self.views)} frames"

    def save(self, folder: PathLike) -> None:
        """Write the head's files, `track.csv` and `overlay.mp4` into `folder`."""
        folder = Path(folder)
        refuse_overwriting([folder / TABLE, folder / OVERLAY], self.head.sources)
        self.head.save_folder(folder)
        write_atomically({folder / TABLE: self._table()})
        video, every = videos.Video(self.video), int(np.diff(self.frames).min(initial=1 << 30))
        with videos.writing_video(folder / OVERLAY, video) as write:
            # The views come first, so that a video that is cut short is not read past its end.
            for view, frame in zip(self.views, video.frames(every), strict=False):
                write(self._overlay(read_image(frame), view), time_of(frame))

    def _table(self) -> bytes:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        pose = "yaw_deg", "pitch_deg", "roll_deg", "x_mm", "y_mm", "z_mm"
        writer.writerow(["frame", "time_s", *pose, *self.names])
        rows = zip(self.frames, self.times_s, self.views, self.weights, strict=True)
        for frame, time_s, view, weights in rows:
            cells = [""] * (len(pose) + len(weights))
            if view is not None:
                place = view.yaw_deg, view.pitch_deg, view.roll_deg, *view.camera_from_head[:3, 3]
                cells = [f"{value:.2f}" for value in place] + [f"{w:.3f}" for w in weights]
            writer.writerow([frame, f"{time_s:.4f}", *cells])
        return text.getvalue().encode()

    def _overlay(self, frame: np.ndarray, view: HeadView | None) -> np.ndarray:
        size = np.array(frame.shape[1::-1])
        shrunk = np.maximum(np.round(size * min(1, _OVERLAY_SIDE / size.max())), 2).astype(int)
        picture = cv2.resize(frame, shrunk.tolist(), interpolation=cv2.INTER_AREA)
        if view is None:
            return picture
        posed = Mesh(vertices=self.head.posed(view), faces=self.head.faces)
        return painting.overlay(posed, view, picture)


@dataclass(frozen=True, kw_only=True)
class VideoSightings:
    """What the networks saw in a video."""

    video: Path
    times_s: dict[int, float] = field(default_factory=dict)
    """When each frame that was looked at is shown, by its index."""
    sightings: dict[int, Sighting] = field(default_factory=dict)
    """The landmarks in the frames that show the face."""
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """Some of those frames, which the head is made from."""

    def track(self, fitter: PhotoFitter, head: FaceResult) -> HeadTrack:
        """Fit the pose and the expression of `head`, with its camera, in every frame."""
        camera = head.views[0].camera
        sightings = [
            replace(s, face=replace(s.face, camera=camera)) for s in self.sightings.values()
        ]
        views = dict(zip(self.sightings, fitter.follow(sightings, head.identity), strict=True))
        return HeadTrack(
            head=head,
            video=self.video,
            frames=np.array([*self.times_s]),
            times_s=np.array([*self.times_s.values()]),
            views=tuple(views[n].scaled(head.scale) if n in views else None for n in self.times_s),
            names=fitter.layout.head.expression_names,
        )


def sight_video(
    model: "FaceModel", path: Path, camera: Camera | None, every: int, best: BestCrops
) -> VideoSightings:
    """Follow the most central face. After a gap, take the face that is nearest to where it was."""
    if not videos.is_video(path):
        raise TheodoliteError(f"{path} is not a video; only a video can be tracked.")
    if every < 1:
        raise TheodoliteError(f"one frame in {every} cannot be taken; give 1 or more.")
    sources, seen = find_inputs(path), VideoSightings(video=path)
    total = -(-count_frames(sources) // every)
    step = max(1, round(total / FUSED_FRAMES))

    def take(name: str, frame: Frame) -> None:
        photo, index = preprocess.read_photo(frame, camera), frame.index or 0
        seen.times_s[index] = photo.time_s or 0.0
        last = next(reversed(seen.sightings.values()), None)
        face = _find_again(model.detector, photo, last, index - every in seen.sightings)
        if face is None:
            return
        if len(seen.sightings) % step:
            sighting = fusion.sight(model, photo, face)
        else:
            seen.estimates[name] = estimate = fusion.estimate(model, photo, face)
            best.offer(estimate, photo)
            sighting = estimate.sighting
        assert sighting is not None
        seen.sightings[index] = sighting

    process_each(frames(sources, every), take, total=total)
    if not seen.sightings:
        raise TheodoliteError(
            f"no face was found in {path}; give a video that shows both eyes, at least "
            f"{preprocess.MIN_EYE_DISTANCE} px apart."
        )
    return seen


def _find_again(
    detector: FaceDetector, photo: Photo, last: Sighting | None, just_seen: bool
) -> FaceDetection | None:
    if last is not None and just_seen:
        score, points = detector.refine(photo.pixels, last.face.points, MIN_SCORE)
        if score >= MIN_SCORE:
            return photo.face_at(points, score)
    try:
        faces = preprocess.find_faces(detector, photo)
    except TheodoliteError:
        return None
    if last is None:
        return faces[0]
    return min(faces, key=lambda face: np.abs(face.points - last.face.points).sum())
