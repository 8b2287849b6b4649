"""The state of one scan: its frames, their poses, and how they become a result."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry import se3
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.rig import Rig
from theodolite.pipelines.scan.fusion.meshing import choose_resolution, fuse
from theodolite.pipelines.scan.result import FramePose, ScanResult
from theodolite.pipelines.scan.rgbd import RgbdImage
from theodolite.pipelines.scan.store import FrameStore
from theodolite.pipelines.scan.tracking.keyframes import count_loop_closures
from theodolite.pipelines.scan.tracking.pose_graph import PoseGraph
from theodolite.pipelines.scan.tracking.pyramid import Pyramid
from theodolite.pipelines.scan.tracking.tracker import Placement, Tracker

MIN_PART_FRAMES = 5
"""Fewer frames that could not be joined to the rest count as not tracked."""


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class _Entry:
    """What is remembered of each frame that has a pose."""

    name: str
    time: float
    placement: Placement
    median_depth: float
    noise: float


class Reconstruction:
    """Tracks and stores frames, and fuses them on demand.

    A stereo camera's frames are in its rectified left view. The poses that go in and come out are
    those of the real left camera.
    """

    def __init__(self, *, cell: float | None, max_depth: float | None) -> None:
        self.untracked: dict[str, str] = {}
        """Why a frame has no pose, by its name."""
        self.rig: Rig | None = None
        """The stereo camera that the frames come from, if they do."""
        self._cell, self._max_depth = cell, max_depth
        self._store = FrameStore()
        self._tracker = Tracker(self._store)
        self._entries: list[_Entry] = []
        self._poses_are_given: bool | None = None
        self._focal_length = 0.0

    @property
    def stored_frames(self) -> int:
        """How many frames `result` will fuse."""
        return sum(entry.placement.stored is not None for entry in self._entries)

    def add(
        self,
        name: str,
        time: float,
        image: RgbdImage,
        *,
        pose: np.ndarray | None,
        pyramid: Pyramid | None = None,
    ) -> FramePose | None:
        """Add a frame at a known pose, or track it. None if it cannot be placed."""
        if self._poses_are_given == (pose is None):
            raise TheodoliteError("give a pose for every frame of a scan, or for none.")
        self._poses_are_given, self._focal_length = pose is not None, image.camera.fx
        if not image.has_depth:
            self.untracked[name] = "almost no depth was measured"
            return None
        if pose is None:
            placement = self._tracker.track(image, pyramid or Pyramid(image))
        else:
            pose, stored = pose @ self._rectified_from_camera.T, self._store.append(image)
            placement = Placement(keyframe=-1, keyframe_from_camera=pose, stored=stored)
        if placement is None:
            self.untracked[name] = "the view has too little shape or texture"
            return None
        entry = _Entry(
            name=name,
            time=float(time),
            placement=placement,
            median_depth=image.median_depth,
            noise=image.noise,
        )
        self._entries.append(entry)
        (pose,) = self._poses([entry], self._tracker.map.graph) @ self._rectified_from_camera
        return FramePose(world_from_camera=pose, part=self._part(entry))

    def preview(self) -> Mesh:
        """The mesh of the largest part's keyframes, at their present poses."""
        entries = self._parts()[0]
        stored = {keyframe.stored for keyframe in self._tracker.map.keyframes}
        entries = [entry for entry in entries if entry.placement.stored in stored] or entries
        return self._fuse(entries, self._tracker.map.graph).mesh

    def result(self, on_frame: Callable[[], None] | None = None) -> ScanResult:
        """Optimise a copy of the pose graph, and fuse each part. The largest is the result."""
        parts, untracked = self._parts(), dict(self.untracked)
        offset = self._tracker.map.estimate_offset() if self.rig else 0.0
        graph = self._tracker.map.graph.with_offset(offset)
        graph.optimise()
        main, others = self._fuse(parts[0], graph, offset, on_frame), []
        if not len(main.mesh.faces):
            raise TheodoliteError(
                f"no surface was found within {main.max_depth:g} m at a cell of {main.cell:g} m; "
                "raise --max-depth or lower --cell."
            )
        for entries in parts[1:]:
            if len(entries) >= MIN_PART_FRAMES:
                others.append(self._fuse(entries, graph, offset, on_frame))
            else:
                untracked |= {entry.name: "the view does not match the rest" for entry in entries}
        return replace(
            main,
            untracked=untracked,
            parts=tuple(others),
            loop_closures=count_loop_closures(graph),
            disparity_offset=offset * self.rig.focal_length * self.rig.baseline if self.rig else 0,
        )

    @property
    def _rectified_from_camera(self) -> np.ndarray:
        if self.rig is None or self.rig.lenses is None:
            return np.eye(4)
        return se3.compose(self.rig.lenses[0].rectified_from_camera, np.zeros(3))

    def _poses(
        self, entries: Sequence[_Entry], graph: PoseGraph, offset: float = 0.0
    ) -> np.ndarray:
        """(N, 4, 4) world from the cameras of the stored frames."""
        if self._poses_are_given:
            return np.array([entry.placement.keyframe_from_camera for entry in entries])
        poses = [entry.placement.pose(graph, offset) for entry in entries]
        return self._rectified_from_camera.T @ np.array(poses)

    def _part(self, entry: _Entry) -> int:
        return 0 if self._poses_are_given else self._tracker.part(entry.placement)

    def _parts(self) -> list[list[_Entry]]:
        """The groups of frames that share a world frame, with the largest first."""
        if not self._entries:
            reasons = Counter(self.untracked.values()).most_common(1)
            cause = reasons[0][0] if reasons else "no frame was added"
            raise TheodoliteError(f"no frame has a pose: {cause}.")
        parts: dict[int, list[_Entry]] = {}
        for entry in self._entries:
            parts.setdefault(self._part(entry), []).append(entry)
        return sorted(parts.values(), key=len, reverse=True)

    def _fuse(
        self,
        entries: Sequence[_Entry],
        graph: PoseGraph,
        offset: float = 0.0,
        on_frame: Callable[[], None] | None = None,
    ) -> ScanResult:
        poses = self._poses(entries, graph, offset)
        depth, noise = np.median([(entry.median_depth, entry.noise) for entry in entries], axis=0)
        resolution = choose_resolution(
            depth, noise, self._focal_length, self._cell, self._max_depth
        )
        stored = {
            entry.placement.stored: pose
            for entry, pose in zip(entries, poses, strict=True)
            if entry.placement.stored is not None
        }
        mesh, resolution = fuse(self._store, stored, resolution, offset=offset, on_frame=on_frame)
        return ScanResult(
            mesh=mesh,
            poses=poses @ self._rectified_from_camera,
            times=np.array([entry.time for entry in entries]),
            names=tuple(entry.name for entry in entries),
            uncertain=tuple(entry.name for entry in entries if entry.placement.is_weak),
            cell=resolution.cell,
            max_depth=resolution.max_depth,
        )
