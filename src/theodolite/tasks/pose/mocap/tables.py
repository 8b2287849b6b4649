"""From the people in one video to its table, its plot, and a video that shows both."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.io.video import Video, writing_video
from theodolite.io.video.header import read_header
from theodolite.tasks.pose.mocap.detections import Detections
from theodolite.tasks.pose.mocap.motion import Motion, motions_in, prominence
from theodolite.tasks.pose.mocap.signals import check_cutoff
from theodolite.tasks.pose.result import People, PoseResult

MAX_GAP_S = 0.2
_MAX_WIDTH = 1280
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

    def check(self, video: Video) -> None:
        """Raise if the video cannot be filtered so. Call it before the slow work."""
        if self.cutoff_hz is not None:
            check_cutoff(self.cutoff_hz, video.rate, video.path)

    def apply(self, motion: Motion) -> Motion:
        """Fill the gaps, and then filter."""
        motion = motion.with_gaps_filled(self.max_gap_s)
        return motion if self.cutoff_hz is None else motion.filtered(self.cutoff_hz)

    def motions(self, detections: Detections, video: Video | None) -> list[Motion]:
        """Make each person's 2D motion, the most prominent first."""
        aspect = 1.0 if video is None else float(read_header(video.path).pixel_aspect)
        return [*map(self.apply, motions_in(detections, pixel_aspect=aspect))]


def main_people(people: Sequence[Motion]) -> list[Motion]:
    """Those of the 2D motions, the most prominent first, whose angles are worth plotting."""
    least = _MIN_PROMINENCE * prominence(people[0]) if people else 0
    return [motion for motion in people if prominence(motion) >= least and motion.angles_deg]


def write_angle_video(
    path: Path, video: Video, people: Sequence[Motion], times_s: np.ndarray
) -> np.ndarray:
    """Write the video with the people drawn on it, beside the plot. Return the plot's image."""
    from theodolite.tasks.pose.mocap.plot import plot_angles

    plot, height = plot_angles(main_people(people), (times_s[0], times_s[-1])), 720
    with writing_video(path, video) as write:
        # The frames end with `times_s`, before the error of a video that is cut short.
        for number, (time_s, frame) in enumerate(zip(times_s, video.frames(), strict=False)):
            scale = min(height / frame.pixels.shape[0], _MAX_WIDTH / frame.pixels.shape[1])
            small = cv2.resize(frame.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            overlay, spare = _overlay(small, people, number, scale), height - len(small)
            overlay = np.pad(overlay, [(spare // 2, spare - spare // 2), (0, 0), (0, 0)])
            panel = cv2.resize(plot.at(time_s), None, fx=1 / frame.pixel_aspect, fy=1)
            write(np.hstack([overlay, panel]), time_s)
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
