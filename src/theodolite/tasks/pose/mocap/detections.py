"""Everyone who was found in one video, without the video's images."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size
from theodolite.tasks.pose.result import PoseResult
from theodolite.tasks.pose.skeleton import Skeleton

Item = TypeVar("Item")


@dataclass(frozen=True, kw_only=True, eq=False)
class Detections:
    """D detections in a video of T frames, sorted by track and then by frame."""

    skeleton: Skeleton
    size: Size
    """(height, width) of the frames."""
    times_s: np.ndarray
    """(T,) increasing."""
    frames: np.ndarray
    """(D,) each detection's frame."""
    ids: np.ndarray
    """(D,) each detection's track."""
    keypoints: np.ndarray
    """(D, K, 3) x, y and confidence. A missing keypoint is NaN, NaN and 0."""

    @staticmethod
    def of(results: Iterable[PoseResult]) -> "Detections":
        """Collect what `Pose.track` yields. A photo's result counts as a frame at time 0."""
        times_s, ids, keypoints = [], [], []
        for result in results:
            times_s.append(result.time_s or 0.0)
            ids.append(np.arange(len(result.keypoints)) if result.ids is None else result.ids)
            keypoints.append(result.keypoints.reshape(-1, len(result.skeleton), 3))
        if not times_s or (np.diff(times_s) <= 0).any():
            raise TheodoliteError("motion needs frames with increasing times; use `Pose.track`.")
        frames = np.repeat(np.arange(len(ids)), [*map(len, ids)])
        tracks, points = np.concatenate(ids).astype(int), np.concatenate(keypoints, dtype="f4")
        points[~(points[..., 2] > 0)] = np.nan, np.nan, 0
        order = np.lexsort([frames, tracks])
        order = order[points[order, :, 2].any(axis=1)]
        return Detections(
            skeleton=result.skeleton,
            size=result.image.shape[:2],
            times_s=np.array(times_s),
            frames=frames[order],
            ids=tracks[order],
            keypoints=points[order],
        )

    @property
    def rate(self) -> float:
        """The usual number of frames per second. Dropped frames do not lower it."""
        if len(steps := np.diff(self.times_s)) == 0:
            return 30.0
        usual = steps[np.abs(steps / np.sort(steps)[len(steps) // 2] - 1) < 0.5]
        rate = float(1 / usual.mean())
        # Some containers round times to milliseconds. Prefer a standard rate that is as good.
        standard = min(round(rate), round(rate * 1.001) / 1.001, key=lambda r: abs(r - rate))
        return standard if abs(standard / rate - 1) * usual.sum() < 1e-3 else rate


def until_error(results: Iterable[Item], errors: list[str]) -> Iterator[Item]:
    """Yield the readable frames of a video. If it is damaged, add the message to `errors`."""
    has_started = False
    try:
        for result in results:
            has_started = True
            yield result
    except TheodoliteError as error:
        if not has_started:
            raise
        errors.append(str(error))


def extent(points: np.ndarray) -> np.ndarray:
    """The (...) diagonal of the box around (..., K, D) points, of which some may be NaN."""
    return np.linalg.norm(np.fmax.reduce(points, -2) - np.fmin.reduce(points, -2), axis=-1)
