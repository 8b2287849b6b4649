"""Find a camera that disagrees with the others, because it was moved or has the wrong video.

A pose network's errors scatter around zero, however large they are. A camera that was moved shifts
all its keypoints in the same way, and the wrong video has them nowhere near.
"""

import numpy as np

from theodolite.geometry.multiview import project
from theodolite.tasks.pose.mocap.multiview.association import match_people
from theodolite.tasks.pose.mocap.multiview.observations import Observations, sample_all
from theodolite.tasks.pose.mocap.multiview.synchronisation import sample_times
from theodolite.tasks.pose.mocap.multiview.triangulation import (
    misfit,
    relative_errors,
    triangulate_robustly,
)
from theodolite.tasks.pose.mocap.signals import nan_median

MAX_SHIFT = 0.04
"""A camera disagrees if its keypoints are shifted by more than this, and more than they scatter."""
_MAX_ERROR = 0.09
"""It also disagrees if half of them are farther off than this."""


def odd_one_out(cameras: list[Observations], *, max_shift: float = MAX_SHIFT) -> int | None:
    """Return the index of a camera that clearly does not fit, if there is one.

    Such a camera also spoils what the others are compared with. So the one to blame is the one
    without which the rest agree best.
    """
    if len(cameras) < 3:
        return None
    times_s, suspects, support = sample_times(cameras), [], np.zeros(len(cameras))
    for number, camera in enumerate(cameras):
        others = cameras[:number] + cameras[number + 1 :]
        matches, poses = match_people(others, times_s), np.stack([c.pose for c in others])
        points, sizes = sample_all(others, matches.tracks, times_s[matches.frames])
        world, _ = triangulate_robustly(points, sizes, poses)
        if np.isnan(world).all():
            continue
        fits = 1 - misfit(relative_errors(world, points, sizes, poses))
        support[number] = np.nansum(fits.sum(axis=2) * sizes**2)  # Bystanders count for little.
        offsets = _offsets(camera, world, times_s[matches.frames])
        shift = nan_median(offsets, axis=0)
        error, scatter = (nan_median(np.linalg.norm(o, axis=1)) for o in (offsets, offsets - shift))
        if error > _MAX_ERROR or np.linalg.norm(shift) > max(max_shift, 1.5 * scatter):
            suspects.append(number)
    suspects = [number for number in suspects if support[number] > 0.8 * support.max()]
    return max(suspects, key=lambda number: support[number], default=None)


def _offsets(camera: Observations, world: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """The (M, 2) vectors from a camera's keypoints to (N, K, 3) points that the others see."""
    points, sizes = camera.sample(camera.tracks_at(times_s), times_s[:, None])
    projected, lens = project(world, camera.pose), camera.camera.intrinsics
    in_view = (np.abs(projected) < [lens.cx / lens.fx, lens.cy / lens.fy]).all(axis=-1)
    if not in_view.any():  # It disagrees if it sees people all the same.
        return np.ones((int((sizes > 0).sum()), 2))
    projected[~in_view] = np.nan
    options = np.stack([points[..., :2], points[..., camera.mirror, :2]])
    offsets = (projected[:, None] - options) / sizes[..., None, None]
    distances = nan_median(np.linalg.norm(offsets, axis=-1))
    # The camera need not see everyone, so each moment is judged by the person who fits best.
    found = np.argwhere(~np.isnan(distances))
    found = found[np.lexsort([distances[tuple(found.T)], times_s[found[:, 1]]])]
    best = found[np.unique(times_s[found[:, 1]], return_index=True)[1]]
    return offsets[tuple(best.T)].reshape(-1, 2)
