"""One camera's detections, without lens distortion and at any moment."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from theodolite.geometry.multiview import CalibratedCamera
from theodolite.tasks.pose.mocap.detections import Detections, extent
from theodolite.tasks.pose.mocap.markers import LIMB_JOINTS, has_human_limbs, plain_names
from theodolite.tasks.pose.skeleton import Skeleton

MAX_PEOPLE = 16
"""Only so many people in a frame, the largest, are matched with those of other cameras."""
_MAX_STEP = 0.25
"""A keypoint that moves farther than this between two frames is not interpolated."""
_MAX_CORE = 16


@dataclass(frozen=True, kw_only=True, eq=False)
class Observations:
    """A camera and its D detections, sorted by track and then by frame."""

    camera: CalibratedCamera
    times_s: np.ndarray
    """(T,) each frame's time in its own video."""
    rate: float
    start_s: float = 0.0
    """When the video starts, on the clock that all the cameras share."""
    keys: np.ndarray
    """(D,) track * T + frame."""
    points: np.ndarray
    """(D, K, 3) normalised image points, and their confidences."""
    sizes: np.ndarray
    """(D,) each person's size, in the unit of `points`."""
    table: np.ndarray
    """(T, P) the tracks in each frame, the largest first, and then -1."""
    mirror: np.ndarray
    """(K,) each keypoint's partner on the other side of the body."""

    @staticmethod
    def of(detections: Detections, camera: CalibratedCamera) -> "Observations":
        """Undo the lens distortion, and index the detections by frame."""
        points = detections.keypoints.copy()
        seen = points[..., 2] > 0
        points[seen, :2] = camera.normalise(points[seen, :2])
        # A few keypoints that lie close together still come from a person of some size.
        sizes = np.maximum(extent(points[..., :2]), 20 / camera.intrinsics.fx)
        tracks, frames = np.unique(detections.ids, return_inverse=True)[1], detections.frames
        order = np.lexsort([-sizes, frames])
        ranks = np.arange(len(order)) - np.searchsorted(frames[order], frames[order])
        table = np.full((len(detections.times_s), min(ranks.max(initial=0) + 1, MAX_PEOPLE)), -1)
        kept = ranks < MAX_PEOPLE
        table[frames[order][kept], ranks[kept]] = tracks[order][kept]
        return Observations(
            camera=camera,
            times_s=detections.times_s,
            rate=detections.rate,
            keys=tracks * len(table) + frames,
            points=points,
            sizes=sizes,
            table=table,
            mirror=detections.skeleton.mirror,
        )

    @property
    def pose(self) -> np.ndarray:
        """(4, 4) `camera_from_world`."""
        return self.camera.camera_from_world

    @cached_property
    def span_s(self) -> tuple[float, float]:
        """The first and the last moment that has a frame, on the shared clock."""
        margin = 0.55 / self.rate
        return self.start_s + self.times_s[0] - margin, self.start_s + self.times_s[-1] + margin

    def subset(self, keypoints: np.ndarray) -> "Observations":
        """Keep some keypoints, given in increasing order and with their partners."""
        mirror = np.searchsorted(keypoints, self.mirror[keypoints])
        return replace(self, points=self.points[:, keypoints], mirror=mirror)

    def tracks_at(self, times_s: np.ndarray) -> np.ndarray:
        """The (N, P) tracks that are in view at N moments, and then -1."""
        nearest, _, _, is_recorded = self._frames_at(times_s)
        return np.where(is_recorded[:, None], self.table[nearest], -1)

    def sample(self, tracks: np.ndarray, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate tracks at moments on the shared clock. The two arguments broadcast.

        Returns:
            The (..., K, 3) points and the (...) sizes. They are NaN where a track is not in view,
            but for the confidence, which is 0.
        """
        nearest, other, share, is_recorded = self._frames_at(times_s)
        points, sizes = self._look_up(np.where(is_recorded, tracks, -1), nearest)
        if share.max(initial=0) > 1e-3:
            neighbours, _ = self._look_up(tracks, other)
            # Left and right may have changed places between the two frames.
            steps = [(n - points)[..., :2] for n in (neighbours, neighbours[..., self.mirror, :])]
            lengths = [np.nan_to_num(np.linalg.norm(step, axis=-1), nan=1) for step in steps]
            direct, crossed = (length + length[..., self.mirror] for length in lengths)
            step = np.where((crossed < direct / 2)[..., None], steps[1], steps[0])
            is_small = np.linalg.norm(step, axis=-1) < _MAX_STEP * sizes[..., None]
            points[..., :2] += np.where(is_small[..., None], share[..., None, None] * step, 0)
        return points, sizes

    def _frames_at(self, times_s: np.ndarray) -> tuple[np.ndarray, ...]:
        """The nearest frame, the one on the other side, its weight, and whether any is near."""
        own_s = times_s - self.start_s
        place = np.interp(own_s, self.times_s, np.arange(len(self.times_s)))
        nearest = np.rint(place).astype(int)
        other = nearest + np.sign(place - nearest).astype(int)
        is_near = np.abs(own_s - self.times_s[nearest]) < 1.6 / self.rate  # Frames may be dropped.
        is_recorded = is_near & (self.span_s[0] <= times_s) & (times_s <= self.span_s[1])
        return nearest, other, np.abs(place - nearest), is_recorded

    def _look_up(self, tracks: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wanted = tracks * len(self.table) + frames
        rows = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        found, missing = self.keys[rows] == wanted, np.array([np.nan, np.nan, 0], np.float32)
        points = np.where(found[..., None, None], self.points[rows], missing)
        return points, np.where(found, self.sizes[rows], np.nan)


def core_keypoints(skeleton: Skeleton) -> np.ndarray:
    """Choose the few keypoints by which people are matched and videos are synchronised."""
    if has_human_limbs(skeleton):
        return np.flatnonzero(np.isin(plain_names(skeleton), ["nose", *LIMB_JOINTS]))
    chosen = np.linspace(0, len(skeleton) - 1, _MAX_CORE).round().astype(int)
    return np.union1d(chosen, skeleton.mirror[chosen])


def sample_all(
    cameras: list[Observations], tracks: np.ndarray, times_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sample (N, C) tracks at (N,) moments. Return (C, N, K, 3) points and (C, N) sizes."""
    samples = [camera.sample(own, times_s) for camera, own in zip(cameras, tracks.T, strict=True)]
    points, sizes = zip(*samples, strict=True)
    return np.stack(points), np.stack(sizes)


def midpoints(points: np.ndarray, mirror: np.ndarray) -> np.ndarray:
    """Average (..., K, D) points with their partners, so that left and right do not matter."""
    first = np.flatnonzero(np.arange(len(mirror)) <= mirror)
    return (points[..., first, :] + points[..., mirror[first], :]) / 2


def shared_times(cameras: list[Observations]) -> np.ndarray:
    """The moments at which two cameras or more are recording, in the first camera's steps."""
    starts, ends = np.sort([camera.span_s for camera in cameras], axis=0).T
    rate, zero = cameras[0].rate, cameras[0].start_s + cameras[0].times_s[0]
    steps = np.arange(np.ceil((starts[1] - zero) * rate), np.floor((ends[-2] - zero) * rate) + 1)
    return zero + steps / rate
