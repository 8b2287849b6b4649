"""From the people in one video to its table, its plot, and a video that shows both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import refuse_overwriting, write_atomically
from theodolite.inference.inputs import Source
from theodolite.io.images import encode_png
from theodolite.io.video import Video, writing_video
from theodolite.io.video.header import read_header
from theodolite.tasks.pose.mocap.detections import Detections, until_error
from theodolite.tasks.pose.mocap.files import to_csv
from theodolite.tasks.pose.mocap.motion import Motion, motions_in, prominence
from theodolite.tasks.pose.mocap.signals import check_cutoff
from theodolite.tasks.pose.result import People, PoseResult

MAX_GAP_S = 0.2
_HEIGHT, _MAX_WIDTH = 720, 1280
_MIN_PROMINENCE = 0.3
"""A second person is plotted if they are at least this prominent, relative to the first."""


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    """What is done to the measured points."""

    max_gap_s: float = MAX_GAP_S
    """Gaps of up to so many seconds are filled."""
    cutoff_hz: float | None = None
    """The cutoff of the low-pass filter, or None for no filter."""

    def __post_init__(self) -> None:
        if not self.max_gap_s >= 0:
            raise TheodoliteError(f"a gap cannot last {self.max_gap_s:g} s; give 0 or more.")
        if self.cutoff_hz is not None and not self.cutoff_hz > 0:
            raise TheodoliteError(f"a cutoff cannot be {self.cutoff_hz:g} Hz; try 6 for walking.")

    def check(self, video: Video | None) -> None:
        """Raise if a video's rate is too low for the filter. Call it before the slow work."""
        if self.cutoff_hz is None or video is None:
            return
        try:
            rate = video.rate
        except TheodoliteError:  # An unreadable video is reported in its turn.
            return
        check_cutoff(self.cutoff_hz, rate, video.path)

    def apply(self, motion: Motion) -> Motion:
        """Fill the gaps, and then filter."""
        motion = motion.with_gaps_filled(self.max_gap_s)
        if self.cutoff_hz is None or len(motion) == 1:
            return motion
        return motion.filtered(self.cutoff_hz)

    def motions(self, detections: Detections, video: Video | None) -> list[Motion]:
        """Make each person's 2D motion, the most prominent first."""
        aspect = 1.0 if video is None else float(read_header(video.path).pixel_aspect)
        return [*map(self.apply, motions_in(detections, pixel_aspect=aspect))]


class TableWriter:
    """Collects the frames of one input after another, and writes each input's table.

    Args:
        output: a folder, which also gets each video's plot and overlay, or one input's `.csv` file.
    """

    def __init__(self, output: Path, sources: Sequence[Source], cleaning: Cleaning) -> None:
        self._file = output if output.suffix.lower() == ".csv" and not output.is_dir() else None
        if self._file and len(sources) > 1:
            raise TheodoliteError(f"{output} cannot hold what these inputs give; name a folder.")
        self.folder, self._cleaning = output.parent if self._file else output, cleaning
        self._results: list[PoseResult] = []
        for source in sources:
            cleaning.check(source.video)

    def table(self, source: Source) -> Path:
        """The path of an input's table, which is the last of its files to be written."""
        return self._file or self.folder / f"{source.name}.csv"

    def add(self, result: PoseResult) -> None:
        """Keep a frame's people, but not its pixels."""
        blank = np.broadcast_to(np.uint8(0), result.image.shape)
        self._results.append(replace(result, image=blank))

    def finish(self, source: Source) -> None:
        """Write the files for the frames that were added, if any were."""
        results, self._results = self._results, []
        if not results:
            return
        people, files = self._cleaning.motions(Detections.of(results), source.video), {}
        plot, overlay = (self.folder / f"{source.name}_angles{end}" for end in (".png", ".mp4"))
        if source.video is not None and not self._file and people and people[0].angles_deg:
            refuse_overwriting([plot, overlay])
            files[plot] = encode_png(write_angle_video(overlay, source.video, people))
        files[self.table(source)] = to_csv(people, results[0].skeleton, is_3d=False)
        refuse_overwriting(files)
        write_atomically(files)


def write_angle_video(path: Path, video: Video, people: Sequence[Motion]) -> np.ndarray:
    """Write a video with the people drawn on it, beside a plot. Return the plot's image.

    Args:
        people: their 2D motions, the most prominent first.
    """
    from theodolite.tasks.pose.mocap.plot import plot_angles

    main = [p for p in people if prominence(p) >= _MIN_PROMINENCE * prominence(people[0])]
    plot = plot_angles(main, height=_HEIGHT)
    with writing_video(path, video) as write:
        for number, frame in enumerate(until_error(video.frames(), [])):
            scale = min(_HEIGHT / frame.pixels.shape[0], _MAX_WIDTH / frame.pixels.shape[1])
            small = cv2.resize(frame.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            overlay, spare = _overlay(small, people, number, scale), _HEIGHT - len(small)
            overlay = np.pad(overlay, [(spare // 2, spare - spare // 2), (0, 0), (0, 0)])
            panel = cv2.resize(plot.at(frame.time_s or 0), None, fx=1 / frame.pixel_aspect, fy=1)
            write(np.hstack([overlay, panel]), frame.time_s)
    return plot.image


def _overlay(image: np.ndarray, people: Sequence[Motion], frame: int, scale: float) -> np.ndarray:
    skeleton, present = (
        people[0].skeleton,
        [p for p in people if p.frames[0] <= frame <= p.frames[-1]],
    )
    points = np.reshape([p.points[frame - p.frames[0]] for p in present], (-1, len(skeleton), 2))
    keypoints = np.dstack([np.nan_to_num((points + 0.5) * scale - 0.5), ~np.isnan(points[..., 0])])
    count, ids = len(present), np.array([motion.person for motion in present], int)
    found = People.of(keypoints, skeleton, scores=np.ones(count), boxes=np.zeros((count, 4)))
    return PoseResult(**vars(found), image=image, ids=ids).picture()
