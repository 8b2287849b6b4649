"""One person's keypoints and angles over time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.tasks.pose.mocap.angles import angles_deg
from theodolite.tasks.pose.mocap.detections import Detections, extent
from theodolite.tasks.pose.mocap.signals import fill_gaps, low_pass
from theodolite.tasks.pose.skeleton import Skeleton


@dataclass(frozen=True, kw_only=True, eq=False)
class Motion:
    """One person's K keypoints in the T frames from their first appearance to their last.

    `motion["left_knee"]` gives the points of one keypoint.
    """

    person: int
    """The person's number in the files. In 2D it is their track ID."""
    skeleton: Skeleton
    """The keypoints' `names`, and the `limbs` between them."""
    frames: np.ndarray
    """(T,) consecutive frame numbers."""
    times_s: np.ndarray
    """(T,) seconds from the start of the video. In 3D, that is the first camera's video."""
    rate: float
    """Frames per second."""
    points: np.ndarray
    """(T, K, 2) pixels, or (T, K, 3) metres with y up. NaN marks a missing point."""
    confidence: np.ndarray
    """(T, K) the model's confidence, averaged over the cameras. It is 0 if missing or filled."""
    cameras: np.ndarray
    """(T, K) how many cameras each point was measured from."""
    pixel_aspect: float = 1.0
    """In 2D, a pixel's width over its height."""

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in (names := self.skeleton.names):
            raise TheodoliteError(f"there is no keypoint '{name}'; choose {', '.join(names)}.")
        return self.points[:, names.index(name)]

    @property
    def is_3d(self) -> bool:
        """Whether the points are in space, and not in an image."""
        return self.points.shape[2] == 3

    @property
    def filled(self) -> np.ndarray:
        """(T, K) whether a point was interpolated across a gap."""
        return (self.cameras == 0) & ~np.isnan(self.points[..., 0])

    @cached_property
    def angles_deg(self) -> dict[str, np.ndarray]:
        """Each (T,) joint and segment angle by its name, such as "left_knee_flexion"."""
        points = self.points if self.is_3d else self.points * [self.pixel_aspect, 1]
        return angles_deg(points, self.skeleton, self.rate)

    def summary(self) -> str:
        """Say in which frames the person is, and how complete their points are."""
        missing = np.isnan(self.points[..., 0]).mean()
        return (
            f"frames {self.frames[0]} to {self.frames[-1]} at {self.rate:g} a second, "
            f"{self.filled.mean():.0%} of the points filled, {missing:.0%} missing"
        )

    def with_gaps_filled(self, max_gap_s: float) -> "Motion":
        """Interpolate each keypoint across the gaps that last at most `max_gap_s`."""
        return replace(self, points=fill_gaps(self.points, self.times_s, max_gap_s))

    def filtered(self, cutoff_hz: float) -> "Motion":
        """Smooth the points with a zero-lag, fourth-order Butterworth filter."""
        return replace(self, points=low_pass(self.points, self.times_s, self.rate, cutoff_hz))


def motions_in(detections: Detections, *, pixel_aspect: float = 1.0) -> list[Motion]:
    """Make a 2D motion of each track, the most prominent person first."""
    people, rate = [], detections.rate
    ids, starts, counts = np.unique(detections.ids, return_index=True, return_counts=True)
    for person, start, count in zip(ids, starts, counts, strict=True):
        seen = detections.frames[start : start + count]
        frames = np.arange(seen[0], seen[-1] + 1)
        keypoints = np.full((len(frames), len(detections.skeleton), 3), [np.nan, np.nan, 0], "f4")
        keypoints[seen - seen[0]] = detections.keypoints[start : start + count]
        people.append(
            Motion(
                person=int(person),
                skeleton=detections.skeleton,
                frames=frames,
                times_s=detections.times_s[frames],
                rate=rate,
                points=keypoints[..., :2],
                confidence=keypoints[..., 2],
                cameras=(keypoints[..., 2] > 0).astype(np.uint8),
                pixel_aspect=pixel_aspect,
            )
        )
    return sorted(people, key=prominence, reverse=True)


def prominence(motion: Motion) -> float:
    """How much of a person is seen in 2D: their measured points, weighted by their size."""
    return float(np.nansum(motion.cameras.sum(axis=1) * extent(motion.points)))
