"""The predictor: from the videos of one scene to each person's motion."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.console import progress_bar
from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.reads import files_read_by
from theodolite.geometry.camera import Size
from theodolite.geometry.rig import Rig
from theodolite.inference.inputs import Inputs, as_paths, find_inputs
from theodolite.io.calibration.anipose import CameraGroup
from theodolite.io.images import Decoded
from theodolite.io.video import VIDEO_SUFFIXES, Video
from theodolite.pipelines.mocap.cameras import Calibration
from theodolite.pipelines.mocap.result import MotionCaptureResult
from theodolite.tasks.pose.mocap.detections import Detections, until_error
from theodolite.tasks.pose.mocap.multiview.reconstruction import reconstruct
from theodolite.tasks.pose.mocap.tables import MAX_GAP_S, Cleaning
from theodolite.tasks.pose.predictor import Pose
from theodolite.tasks.pose.result import PoseResult


class MotionCapture:
    """Measures people's keypoints and angles over time: in 2D from one video, in 3D from several.

    Args:
        calibration: the TOML file of Anipose, FreeMoCap or Pose2Sim, or a stereo `Rig`, or the
            one or two files of such a rig. Without it, the results are in 2D.
        pose: what finds the people in each video. By default `Pose()`, with `precise` in 3D.
        max_gap_s: fill the gaps that last up to so many seconds.
        cutoff_hz: filter the points with this cutoff frequency, such as 6 for walking.
        max_people: keep at most so many people, the most prominent ones.
    """

    def __init__(
        self,
        *,
        calibration: PathLike | Sequence[PathLike] | Rig | None = None,
        pose: Pose | None = None,
        max_gap_s: float = MAX_GAP_S,
        cutoff_hz: float | None = None,
        max_people: int | None = None,
    ) -> None:
        if max_people is not None and max_people < 1:
            raise TheodoliteError(f"cannot keep at most {max_people} people; give 1 or more.")
        self._cleaning = Cleaning(max_gap_s=max_gap_s, cutoff_hz=cutoff_hz)
        self._given_pose, self._max_people = pose, max_people
        self._files = () if isinstance(calibration, Rig) else (*as_paths(calibration or ()),)
        source = calibration if isinstance(calibration, Rig) else self._files
        self._calibration = Calibration(source) if source else None

    def predict(
        self,
        videos: Inputs,
        *,
        offsets_frames: Sequence[float] | None = None,
        progress: bool = False,
        **tracking: Any,
    ) -> MotionCaptureResult:
        """Capture the motion in one scene.

        Args:
            videos: one video for each camera, or a folder of them. A stereo rig's may be one video
                with the two views side by side.
            offsets_frames: for each video, how many of its frames later than the first video it
                starts. By default they are found from the people's motion.
            progress: show a progress bar on a terminal.
            tracking: arguments for `Pose.track`, such as `detect_every`.
        """
        files = [Video(source.path) for source in find_inputs(videos, suffixes=VIDEO_SUFFIXES)]
        paths, sizes = [file.path for file in files], [file.frame(0).shape[:2] for file in files]
        self._cleaning.check(files[0])
        views: list[Path | Iterator[Decoded]] = [*paths]
        if self._calibration and self._calibration.is_stereo and len(files) == 1:
            views, files = [_half(files[0], side) for side in (0, 1)], files * 2
            sizes, offsets_frames = [(sizes[0][0], sizes[0][1] // 2)] * 2, [0, 0]
        group = self._cameras(sizes, [file.path for file in files], offsets_frames)

        found, failed = [], {}
        with progress_bar(enabled=progress) as bar:
            for view, file in zip(views, files, strict=True):
                frames = until_error(self._pose.track(view, **tracking), errors := list[str]())
                found.append(
                    Detections.of(bar.track(frames, len(file), description=file.path.name))
                )
                if errors:
                    failed[file.path.name] = errors[0]
        for error in failed.values():
            warnings.warn(f"{error} The frames so far were used.", TheodoliteWarning, stacklevel=2)
        result = self._capture(found, group, offsets_frames, files[0])
        sources = *paths, *self._files, *files_read_by(self._pose)
        return replace(result, videos=tuple(paths), sources=sources, failed=failed)

    def from_tracks(
        self,
        tracks: Iterable[Iterable[PoseResult]],
        *,
        offsets_frames: Sequence[float] | None = None,
    ) -> MotionCaptureResult:
        """Like `predict`, for people who were found already. Their images are not kept.

        Args:
            tracks: for each camera, in the calibration's order, what `Pose.track` yields.
            offsets_frames: as in `predict`.
        """
        found = [*map(Detections.of, tracks)]
        if len({detections.skeleton for detections in found}) != 1:
            raise TheodoliteError("give a track for each camera, all with the same skeleton.")
        group = self._cameras([detections.size for detections in found], [], offsets_frames)
        return replace(self._capture(found, group, offsets_frames, None), sources=self._files)

    @cached_property
    def _pose(self) -> Pose:
        return self._given_pose or Pose(precise=self._calibration is not None)

    def _cameras(
        self, sizes: Sequence[Size], paths: Sequence[Path], offsets: Sequence[float] | None
    ) -> CameraGroup | None:
        if offsets is not None and not (len(offsets) == len(sizes) and np.isfinite(offsets).all()):
            raise TheodoliteError(f"give {len(sizes)} offsets, one for each video, not {offsets}.")
        if self._calibration is None and len(sizes) > 1:
            raise TheodoliteError("several videos need a calibration; for 2D, give one at a time.")
        return self._calibration.cameras(sizes, paths) if self._calibration else None

    def _capture(
        self,
        found: list[Detections],
        group: CameraGroup | None,
        offsets_frames: Sequence[float] | None,
        video: Video | None,
    ) -> MotionCaptureResult:
        if group is None or self._calibration is None:
            people = self._cleaning.motions(found[0], video)[: self._max_people]
            return MotionCaptureResult(people=people, skeleton=found[0].skeleton)
        rates = [detections.rate for detections in found]
        solved = reconstruct(
            group,
            found,
            offsets_s=None if offsets_frames is None else np.divide(offsets_frames, rates).tolist(),
            # Along a rig's short baseline, a wrong fraction of a frame would ruin the depth.
            whole_frames=self._calibration.is_stereo,
            max_people=self._max_people,
        )
        solved = replace(solved, people=[*map(self._cleaning.apply, solved.people)])
        return MotionCaptureResult(**vars(solved), skeleton=found[0].skeleton)


def _half(video: Video, side: int) -> Iterator[Decoded]:
    for frame in video.frames():
        width = frame.pixels.shape[1] // 2
        yield replace(frame, pixels=frame.pixels[:, side * width :][:, :width].copy())
