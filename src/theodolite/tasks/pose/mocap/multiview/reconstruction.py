"""The steps from each camera's detections to each person's motion in 3D."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.geometry import se3
from theodolite.geometry.multiview import reprojection_errors
from theodolite.io.calibration.anipose import METRES_PER_UNIT, CameraGroup
from theodolite.tasks.pose.mocap.detections import Detections
from theodolite.tasks.pose.mocap.motion import Motion
from theodolite.tasks.pose.mocap.multiview.agreement import odd_one_out
from theodolite.tasks.pose.mocap.multiview.association import Matches, link_people, match_people
from theodolite.tasks.pose.mocap.multiview.observations import (
    Observations,
    core_keypoints,
    sample_all,
    shared_times,
)
from theodolite.tasks.pose.mocap.multiview.orientation import (
    angle_between,
    refine_orientations,
    with_poses,
)
from theodolite.tasks.pose.mocap.multiview.sides import mend_sides
from theodolite.tasks.pose.mocap.multiview.synchronisation import (
    refine_offsets,
    sample_times,
    search_offsets,
)
from theodolite.tasks.pose.mocap.multiview.triangulation import body_size, triangulate_track
from theodolite.tasks.pose.mocap.multiview.world import find_unit, upright_frame
from theodolite.tasks.pose.mocap.signals import nan_median
from theodolite.tasks.pose.skeleton import Skeleton

Tally = dict[str, np.ndarray]
"""Sums over the frames, by their names. Each has a value for each camera."""

_MIN_SEEN_S = 0.3
"""A person who is matched for less time than this is taken for a chance match."""
_POOR_PAIR = 0.015
"""Two cameras agree poorly if their reprojection error is this fraction of a person's size."""
_MIN_EXTENSION_S = 0.5
"""The results go beyond the first camera's video only if the others add more than this."""


@dataclass(frozen=True, kw_only=True)
class CameraFit:
    """How well one camera agrees with the triangulated people."""

    name: str
    offset_s: float
    """How much later than the first camera's video its own starts."""
    rate: float
    """Its frames per second."""
    error_px: float
    """The mean reprojection error of the keypoints that were used."""
    used: float
    """The fraction of its keypoints that were used, of those that it saw on matched people."""
    swapped: float
    """The fraction of its matched detections in which left and right were mended."""
    turned_deg: float = 0.0
    """How far its direction was corrected from the calibration's."""

    @property
    def offset_frames(self) -> float:
        """`offset_s` in this camera's frames."""
        return self.offset_s * self.rate


@dataclass(frozen=True, kw_only=True, eq=False)
class Reconstruction:
    """The people in 3D, and what was found out about the cameras."""

    people: list[Motion]
    cameras: list[CameraFit]
    left_out: dict[str, str]
    """Why a camera was not used, by its name."""
    world_from_calibration: np.ndarray
    """(4, 4), with the scale that converts to metres."""
    unit: str
    up: str
    """The calibration's upward axis, or "" if it had none."""


def reconstruct(
    group: CameraGroup,
    detections: Sequence[Detections],
    *,
    offsets_s: Sequence[float] | None = None,
    whole_frames: bool = False,
    max_people: int | None = None,
) -> Reconstruction:
    """Triangulate everyone whom two cameras saw, the most prominent person first.

    Args:
        group: the cameras, for images of the size that the people were found in.
        detections: those of each camera.
        offsets_s: when each video starts. By default they are found from the motion.
        whole_frames: round the offsets that are found to whole frames.
        max_people: keep at most so many people.
    """
    skeleton, pairs = detections[0].skeleton, [*zip(detections, group.cameras, strict=True)]
    starts = [0.0] * len(pairs) if offsets_s is None else offsets_s
    left_out = {
        camera.name: "nobody was found in its video" for d, camera in pairs if not d.ids.size
    }
    cameras = [
        replace(Observations.of(*pair), start_s=start)
        for pair, start in zip(pairs, starts, strict=True)
        if pair[1].name not in left_out
    ]
    if len(cameras) < 2:
        raise TheodoliteError(
            f"nobody was found in the video of {' or '.join(left_out)}, and 3D needs two cameras."
        )
    cameras = _align(cameras, core_keypoints(skeleton), offsets_s is None, left_out)
    if whole_frames and offsets_s is None:
        cameras = [replace(c, start_s=round(c.start_s * c.rate) / c.rate) for c in cameras]
    for name, reason in left_out.items():
        warnings.warn(f"camera {name} was left out: {reason}.", TheodoliteWarning, stacklevel=2)

    times_s = _timeline(cameras)
    matches = match_people([c.subset(core_keypoints(skeleton)) for c in cameras], times_s)
    shortest = min(_MIN_SEEN_S * cameras[0].rate, len(times_s) / 2)
    found = [
        _triangulate_person(cameras, skeleton, person, times_s[person.frames])
        for person in link_people(matches, times_s)
        if (person.tracks >= 0).any(axis=1).sum() >= shortest
    ]
    found = [(motion, tally) for motion, tally in found if motion.cameras.any()]
    found.sort(key=lambda person: -person[1]["prominence"].sum())
    names = ", ".join(camera.camera.name for camera in cameras)
    if not found:
        raise TheodoliteError(
            f"the cameras {names} disagree: no person is in the same place in two of them. Check "
            "that each video is its camera's, and that no camera has moved since the calibration."
        )
    people, tallies = zip(*found[:max_people], strict=True)
    totals = {name: np.sum([tally[name] for tally in tallies], axis=0) for name in tallies[0]}
    relative_error = totals["error"].sum() / totals["prominence"].sum()
    if len(cameras) == 2 and relative_error > _POOR_PAIR:
        message = f"the cameras {names} agree poorly. Has one moved since the calibration?"
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
    return _in_metres_upright(cameras, people, totals, group, left_out)


def _align(
    cameras: list[Observations], core: np.ndarray, find_offsets: bool, left_out: dict[str, str]
) -> list[Observations]:
    """Put the cameras on the first one's clock, and move those that disagree to `left_out`."""
    while True:
        light = [camera.subset(core) for camera in cameras]
        light, odd = search_offsets(light) if find_offsets else light, None
        if not len(sample_times(light)):
            names = ", ".join(camera.camera.name for camera in cameras)
            raise TheodoliteError(
                f"the cameras {names} never see someone at the same time. Check that the videos "
                "are of one scene, and any offsets that were given."
            )
        # A wrong video would spoil the refinement, so it must go first.
        if find_offsets and (odd := odd_one_out(light, max_shift=np.inf)) is None:
            light = refine_offsets(light)
        if odd is None and (odd := odd_one_out(light)) is None:
            if (poses := refine_orientations(light)) is not None:
                cameras, light = with_poses(cameras, poses), with_poses(light, poses)
                light = refine_offsets(light) if find_offsets else light
            starts = [camera.start_s - light[0].start_s for camera in light]
            return [replace(c, start_s=start) for c, start in zip(cameras, starts, strict=True)]
        left_out[cameras[odd].camera.name] = (
            "it disagrees with the other cameras. Check that the video is this camera's, and that "
            "the camera has not moved since the calibration"
        )
        cameras = cameras[:odd] + cameras[odd + 1 :]


def _timeline(cameras: list[Observations]) -> np.ndarray:
    times_s, (first, last) = shared_times(cameras), cameras[0].span_s
    if len(times_s) and times_s[0] > first - _MIN_EXTENSION_S:
        times_s = times_s[times_s >= first]
    if len(times_s) and times_s[-1] < last + _MIN_EXTENSION_S:
        times_s = times_s[times_s <= last]
    return times_s


def _triangulate_person(
    cameras: list[Observations], skeleton: Skeleton, person: Matches, times_s: np.ndarray
) -> tuple[Motion, Tally]:
    rate, centre = cameras[0].rate, nan_median(person.centres, axis=1)
    points, sizes = sample_all(cameras, person.tracks, times_s)
    poses = np.stack([camera.pose for camera in cameras])
    size = body_size(centre, sizes, poses)

    mended = mend_sides(points, sizes, poses, skeleton, centre=centre, size=size, rate=rate)
    world, used = triangulate_track(
        points, sizes, poses, mirror=skeleton.mirror, rate=rate, size=size
    )
    counts = used.sum(axis=0, dtype=np.uint8)
    motion = Motion(
        person=0,
        skeleton=skeleton,
        frames=np.rint(times_s * rate).astype(int),
        times_s=times_s,
        rate=rate,
        points=world,
        confidence=points[..., 2].sum(axis=0, where=used) / np.maximum(counts, 1),
        cameras=counts,
    )
    by_frame = {
        "seen": (points[..., 2] > 0).sum(axis=2),
        "used": used.sum(axis=2),
        "error": reprojection_errors(world, points[..., :2], poses).sum(axis=2, where=used),
        "prominence": used.sum(axis=2) * sizes,
        "detections": sizes > 0,
        "mended": mended,
    }
    return motion, {name: np.nansum(values, axis=1) for name, values in by_frame.items()}


def _in_metres_upright(
    cameras: list[Observations],
    people: Sequence[Motion],
    totals: Tally,
    group: CameraGroup,
    left_out: dict[str, str],
) -> Reconstruction:
    def share(part: str, whole: str) -> np.ndarray:
        return totals[part] / np.maximum(totals[whole], 1)

    calibrated = [camera.camera for camera in cameras]
    unit = find_unit(calibrated, people[0], group.unit)
    transform, up = upright_frame(calibrated, people[0])
    transform[:3] *= METRES_PER_UNIT[unit]
    given = {camera.name: camera for camera in group.cameras}
    fits = [
        CameraFit(
            name=camera.camera.name,
            offset_s=camera.start_s,
            rate=camera.rate,
            error_px=float(camera.camera.intrinsics.fx * share("error", "used")[number]),
            used=float(share("used", "seen")[number]),
            swapped=float(share("mended", "detections")[number]),
            turned_deg=angle_between(camera.camera, given[camera.camera.name]),
        )
        for number, camera in enumerate(cameras)
    ]
    return Reconstruction(
        people=[
            replace(motion, person=number, points=se3.apply(transform, motion.points))
            for number, motion in enumerate(people)
        ],
        cameras=fits,
        left_out=left_out,
        world_from_calibration=transform,
        unit=unit,
        up=up,
    )
