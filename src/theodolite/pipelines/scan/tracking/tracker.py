"""Frame-to-keyframe tracking."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from theodolite.geometry import se3
from theodolite.pipelines.scan.rgbd import RgbdImage
from theodolite.pipelines.scan.store import FrameStore
from theodolite.pipelines.scan.tracking import odometry
from theodolite.pipelines.scan.tracking.features import Features, estimate_pose
from theodolite.pipelines.scan.tracking.keyframes import KeyframeMap, is_certain, is_loop_closure
from theodolite.pipelines.scan.tracking.moving import MovingObjects
from theodolite.pipelines.scan.tracking.odometry import Alignment
from theodolite.pipelines.scan.tracking.pose_graph import PoseGraph
from theodolite.pipelines.scan.tracking.pyramid import Pyramid

KEYFRAME_MOTION = 0.2
"""A frame that is this far from its keyframe, as `se3.magnitude`, needs another keyframe."""
KEYFRAME_OVERLAP = 0.5
"""So does a frame with less overlap than this."""
FUSION_MOTION = 0.02
"""Frames that move less than this show nothing new, and only every fifth of them is fused."""


@dataclass(kw_only=True, eq=False, slots=True)
class Placement:
    """Where a frame is. It follows its keyframe when the pose graph is optimised."""

    keyframe: int
    keyframe_from_camera: np.ndarray
    offset_motion: np.ndarray | None = None
    """See `Alignment.offset_motion`. None for a keyframe itself."""
    stored: int | None = None
    """Its index in the frame store, if it is kept for fusion."""
    is_weak: bool = False
    """Whether the view left one direction of motion unmeasured."""

    def pose(self, graph: PoseGraph, offset: float = 0.0) -> np.ndarray:
        """The frame's `world_from_camera`, in a graph that was corrected by `offset`."""
        pose = self.keyframe_from_camera
        if offset and self.offset_motion is not None:
            pose = se3.from_vector(offset * self.offset_motion) @ pose
        return graph.poses[self.keyframe] @ pose


@dataclass(eq=False)
class _Current:
    """A frame while it is being tracked, and while it is the previous one."""

    image: RgbdImage
    pyramid: Pyramid
    placement: Placement
    alignment: Alignment | None = None
    """To its keyframe. None if it is a keyframe itself."""

    @cached_property
    def features(self) -> Features:
        return Features.detect(self.pyramid)


def is_tracked(alignment: Alignment) -> bool:
    """Whether consecutive frames agree well enough. Something may be moving in view."""
    allowed = 0.03 + 0.25 * max(alignment.correlation, 0) ** 2
    return alignment.overlap > 0.2 and alignment.conflict < allowed and alignment.correlation > 0.3


class Tracker:
    """Places each frame against a keyframe, trying the cheapest method first.

    1. Dense alignment, from the pose that constant velocity predicts.
    2. Dense alignment, from the pose that features give.
    3. Dense alignment, from many starting poses.

    If all fail, the frame starts a new part of the map, which a loop closure may join later.
    """

    def __init__(self, store: FrameStore) -> None:
        self.map = KeyframeMap(store)
        self._store = store
        self._moving = MovingObjects()
        self._previous: _Current | None = None
        self._before_loss: Placement | None = None
        self._velocity = np.eye(4)
        self._travelled = self._travelled_when_stored = 0.0
        self._frames_since_stored = 0

    def pose(self, placement: Placement) -> np.ndarray:
        """The current estimate of a frame's `world_from_camera`."""
        return placement.pose(self.map.graph)

    def part(self, placement: Placement) -> int:
        """A number that the frames in one world frame share."""
        return int(self.map.graph.parts[placement.keyframe])

    def track(self, image: RgbdImage, pyramid: Pyramid) -> Placement | None:
        """Place the next frame. None if its view cannot fix a pose, as on a blank wall."""
        free_directions = odometry.count_free_directions(pyramid)
        if free_directions > 1:
            self._velocity = np.eye(4)
            return None
        placement = Placement(
            keyframe=-1, keyframe_from_camera=np.eye(4), is_weak=free_directions > 0
        )
        frame, previous = _Current(image, pyramid, placement), self._previous
        alignment = None if previous is None else self._align(frame, previous)
        if previous is None or alignment is None:
            self._start_part(frame)
        else:
            keyframe = previous.placement.keyframe
            alignment = self._ignore_moving(frame, self.map.pyramid(keyframe), alignment)
            self._place(frame, keyframe, alignment)
            pose = previous.placement.keyframe_from_camera
            self._velocity = se3.invert(pose) @ placement.keyframe_from_camera
            self._travelled += float(se3.magnitude(self._velocity, pyramid.median_depth))
            if _needs_keyframe(alignment, pyramid) and not self._revisit(frame):
                self._make_keyframe(frame)
        self._frames_since_stored += 1
        moved = self._travelled - self._travelled_when_stored
        if moved > FUSION_MOTION or self._frames_since_stored >= 5:
            self._keep(frame)
        self._previous = frame
        return placement

    def _align(self, frame: _Current, previous: _Current) -> Alignment | None:
        """Align a frame with the previous frame's keyframe. That frame may become one first."""
        keyframe, last = previous.placement.keyframe, previous.placement.keyframe_from_camera
        source, target = frame.pyramid, self.map.pyramid(keyframe)
        is_fast = bool(se3.magnitude(self._velocity, source.median_depth) > KEYFRAME_MOTION / 4)
        best = odometry.align(source, target, [last @ self._velocity, last][: 1 + is_fast])
        step = se3.magnitude(se3.invert(last) @ best.target_from_source, source.median_depth)
        depth_fits = not best.has_colour and best.overlap > 0.7 and best.conflict < 0.002
        if (is_certain(best) or depth_fits) and step < KEYFRAME_MOTION / 2:
            return best
        if found := estimate_pose(frame.features, self.map.keyframes[keyframe].features):
            difference = se3.invert(found[0]) @ best.target_from_source
            if se3.magnitude(difference, source.median_depth) < 0.03 and is_tracked(best):
                return best
            best = _better(best, odometry.refine(source, target, found[0]))
        if is_certain(best):
            return best
        if previous.alignment is not None and not is_loop_closure(best):
            self._make_keyframe(previous)
            return self._align(frame, previous)
        best = _better(best, odometry.search(source, target, last))
        # Blur or a change of light can spoil the colour. Shape is enough if it fixes the pose.
        shape_fits = best.overlap > 0.5 and best.conflict < 0.005
        if shape_fits and not odometry.count_free_directions(
            source, use_texture=not best.has_colour
        ):
            return best
        return best if is_tracked(best) else None

    def _ignore_moving(self, frame: _Current, keyframe: Pyramid, alignment: Alignment) -> Alignment:
        """Remove what moved from a frame, for tracking and for fusion, and align it again."""
        image = self._moving.remove(frame.image, frame.pyramid, keyframe, alignment)
        if image is None:
            return alignment
        frame.image, frame.pyramid = image, Pyramid(image)
        return odometry.align(frame.pyramid, keyframe, [alignment.target_from_source])

    def _place(self, frame: _Current, keyframe: int, alignment: Alignment) -> None:
        if frame.placement.is_weak:  # Let a loop closure put its correction here.
            alignment = replace(alignment, information=alignment.information / 100)
        frame.alignment, frame.placement.keyframe = alignment, keyframe
        frame.placement.keyframe_from_camera = se3.orthonormalise(alignment.target_from_source)
        frame.placement.offset_motion = alignment.offset_motion

    def _revisit(self, frame: _Current) -> bool:
        """Move to an existing keyframe if one is near, so that the map grows only in new places."""
        old, pose = frame.placement.keyframe, self.pose(frame.placement)
        graph, first = self.map.graph, frame.alignment
        guesses = se3.invert(graph.poses) @ pose
        distances = se3.magnitude(guesses, frame.pyramid.median_depth)
        distances[graph.parts != graph.parts[old]] = distances[old] = np.inf
        new = int(distances.argmin())
        if first is None or distances[new] > 0.8 * KEYFRAME_MOTION:
            return False
        second = odometry.align(frame.pyramid, self.map.pyramid(new), [guesses[new]])
        if not is_loop_closure(second) or _needs_keyframe(second, frame.pyramid):
            return False
        if new not in self.map.linked(old):
            self.map.connect(new, old, _chain(second, first))
        self._place(frame, new, second)
        return True

    def _make_keyframe(self, frame: _Current) -> None:
        placement = frame.placement
        index = self.map.add(frame.pyramid, frame.features, self._keep(frame), self._travelled)
        if frame.alignment is not None:
            self.map.connect(placement.keyframe, index, frame.alignment)
        placement.keyframe, placement.keyframe_from_camera = index, np.eye(4)
        frame.alignment = placement.offset_motion = None
        self.map.close_loops(index)

    def _start_part(self, frame: _Current) -> None:
        """Make a lost frame a keyframe, and look for it where tracking last worked."""
        previous, graph = self._previous, self.map.graph
        self._velocity = np.eye(4)
        self._travelled += 1  # The camera may have gone anywhere.
        self._make_keyframe(frame)
        if previous is None:
            return
        if np.sum(graph.parts == self.part(previous.placement)) > 1 or previous.alignment:
            self._before_loss = previous.placement
        elif (last := self._before_loss) and self.part(last) != self.part(frame.placement):
            target = self.map.pyramid(last.keyframe)
            alignment = odometry.search(frame.pyramid, target, last.keyframe_from_camera)
            if is_loop_closure(alignment) and not frame.placement.is_weak:
                self.map.connect(last.keyframe, frame.placement.keyframe, alignment)

    def _keep(self, frame: _Current) -> int:
        if frame.placement.stored is None:
            frame.placement.stored = self._store.append(frame.image)
            self._travelled_when_stored, self._frames_since_stored = self._travelled, 0
        return frame.placement.stored


def _needs_keyframe(alignment: Alignment, frame: Pyramid) -> bool:
    motion = se3.magnitude(alignment.target_from_source, frame.median_depth)
    return bool(motion > KEYFRAME_MOTION) or alignment.overlap < KEYFRAME_OVERLAP


def _better(first: Alignment, second: Alignment) -> Alignment:
    return max(first, second, key=lambda alignment: (is_tracked(alignment), alignment.score))


def _chain(to_target: Alignment, to_source: Alignment) -> Alignment:
    """The alignment of two keyframes, from the alignments of one frame with each."""
    pose = to_target.target_from_source @ se3.invert(to_source.target_from_source)
    adjoint = se3.adjoint(pose)
    covariance = np.linalg.inv(to_target.information)
    covariance += adjoint @ np.linalg.inv(to_source.information) @ adjoint.T
    return replace(
        to_target,
        target_from_source=pose,
        information=np.linalg.inv(covariance),
        offset_motion=to_target.offset_motion - adjoint @ to_source.offset_motion,
    )
