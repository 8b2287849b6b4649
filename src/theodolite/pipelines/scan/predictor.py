"""From a sequence of frames to a trajectory and a mesh."""

import signal
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from theodolite.core.console import progress_bar
from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.threads import prefetched
from theodolite.geometry.mesh import Mesh
from theodolite.io.calibration.intrinsics import IntrinsicsLike, intrinsics_file
from theodolite.io.images import ImageLike
from theodolite.io.sequences import open_recording
from theodolite.io.sequences.recording import Calibration, Capture, Recording
from theodolite.io.trajectory import Trajectory, check_pose, read_trajectory
from theodolite.pipelines.scan.preprocess import DepthCamera, DepthLike, StereoCamera, StereoMethod
from theodolite.pipelines.scan.reconstruction import Reconstruction
from theodolite.pipelines.scan.result import FramePose, ScanResult
from theodolite.pipelines.scan.rgbd import RgbdImage
from theodolite.pipelines.scan.tracking.pyramid import Pyramid

CALIBRATION_FRAMES = 12
"""How many frames of a recording are used to check the depth scale and register the colour."""


class Scan:
    """Tracks a moving depth or stereo camera, and fuses its frames into one mesh.

    Call `predict` on a recording, or `add` frames one by one and then call `result`. Frames wait
    in a temporary file until they are fused. The object is not thread-safe.

    Args:
        intrinsics: the depth camera's fx, fy, cx, cy, its 3 x 3 matrix, a `Camera`, or a file.
            Unset: those in the recording.
        calibration: the stereo camera's `Rig`, or its one or two files. Unset: the recording's.
        depth_scale: counts per metre in the depth maps. Unset: 1000 for integers (5000 in TUM's
            layout), and 1 for floats.
        cell: the side of a voxel, in metres. Unset: about 1/200 of the median depth.
        max_depth: more distant measurements are not meshed. Unset: 2 to 4 median depths, by noise.
        closed: mesh only the object that the camera went around, watertight and with its volume.
        stereo_method: how pairs become depth; see `Stereo`.
    """

    def __init__(
        self,
        *,
        intrinsics: IntrinsicsLike | None = None,
        calibration: Calibration = None,
        depth_scale: float | None = None,
        cell: float | None = None,
        max_depth: float | None = None,
        closed: bool = False,
        stereo_method: StereoMethod = "matcher",
    ) -> None:
        for name, value in ("depth scale", depth_scale), ("cell", cell), ("max depth", max_depth):
            if value is not None and not 0 < value < np.inf:
                raise TheodoliteError(f"the {name} is {value:g}; give a positive number.")
        if intrinsics is not None and calibration:
            raise TheodoliteError(
                "give intrinsics for a depth camera or a calibration for a stereo camera, not both."
            )
        self._intrinsics, self._calibration = intrinsics, calibration
        self._depth_scale, self._stereo_method = depth_scale, stereo_method
        self._cell, self._max_depth, self._closed = cell, max_depth, closed
        self.reset()

    def reset(self) -> None:
        """Forget all frames, to start another scan."""
        self._scan = Reconstruction(cell=self._cell, max_depth=self._max_depth)
        self._camera: DepthCamera | StereoCamera | None = None
        self._count = 0

    def add(
        self,
        colour: ImageLike | None,
        depth: DepthLike,
        *,
        time: float | None = None,
        pose: np.ndarray | None = None,
    ) -> FramePose | None:
        """Track the next frame of a depth camera. Returns None if it cannot be tracked.

        Args:
            colour: a path, an RGB array or a PIL image. None scans the depth alone.
            depth: a path or an (H, W) array of depths along z, with 0 or NaN where unknown.
            time: in seconds. Unset: the frame's number, from 0.
            pose: (4, 4) world from camera, if it is known. Give it for all frames or for none.
        """
        self._camera = self._camera or DepthCamera(self._intrinsics, self._depth_scale)
        if not isinstance(self._camera, DepthCamera):
            raise TheodoliteError("this scan has stereo frames; call reset() before a new camera.")
        return self._add(self._camera.read(colour, depth), time, pose)

    def add_stereo(
        self,
        left: ImageLike,
        right: ImageLike | None = None,
        *,
        time: float | None = None,
        pose: np.ndarray | None = None,
    ) -> FramePose | None:
        """Track the next pair of a stereo camera. Returns None if it cannot be tracked.

        Args:
            left: a path, an RGB array or a PIL image.
            right: the same for the right view. Unset: `left` holds both, side by side.
            time: in seconds. Unset: the frame's number, from 0.
            pose: (4, 4) world from left camera, if known. Give it for all frames or for none.
        """
        self._camera = self._camera or StereoCamera(self._calibration, self._stereo_method)
        if not isinstance(self._camera, StereoCamera):
            raise TheodoliteError("this scan has depth frames; call reset() before a new camera.")
        return self._add(self._camera.read(left, right), time, pose)

    def mesh(self) -> Mesh:
        """A quick mesh of the largest part so far, from its keyframes alone."""
        return self._scan.preview()

    def result(self) -> ScanResult:
        """Optimise all poses and fuse all frames so far. More frames may be added afterwards."""
        return self._finish(self._scan.result())

    def predict(
        self,
        source: PathLike,
        second: PathLike | None = None,
        *,
        poses: PathLike | None = None,
        topics: Sequence[str] = (),
        progress: bool = False,
    ) -> ScanResult:
        """Scan a recording, in place of any earlier frames.

        A damaged frame is skipped, and listed in the result. After Ctrl-C, the frames so far are
        fused and the result says that it was `interrupted`. A second Ctrl-C stops at once.

        Args:
            source: a folder of frames, a video, a ROS bag, or one depth map.
            second: the depth or the right views, if `source` has only the colour or the left ones.
            poses: a file or folder of known poses. The frames are then only fused.
            topics: the image topics to use in a bag. Unset: they are found by name and encoding.
            progress: show a progress bar, if standard error is a terminal.
        """
        self.reset()
        is_stereo = None if self._intrinsics is None else False
        recording = open_recording(
            Path(source),
            None if second is None else Path(second),
            stereo=True if self._calibration else is_stereo,
            topics=topics,
        )
        trajectory = None if poses is None else read_trajectory(Path(poses))
        with _deferring_interrupt() as interrupted, progress_bar(enabled=progress) as bar:
            task = bar.add_task("Tracking" if poses is None else "Reading", total=recording.length)
            with _summarising_warnings():
                failed = self._add_all(
                    recording, trajectory, interrupted, partial(bar.advance, task)
                )
            if failed and not self._scan.stored_frames:
                raise TheodoliteError(next(iter(failed.values())))
            bar.reset(task, total=self._scan.stored_frames, description="Fusing")
            result = self._finish(self._scan.result(partial(bar.advance, task)))
        given = [poses, intrinsics_file(self._intrinsics) if self._intrinsics is not None else None]
        return replace(
            result,
            failed=failed,
            interrupted=interrupted.is_set() and self._count < recording.length,
            sources=(Path(source), *recording.files, *(Path(file) for file in given if file)),
        )

    def _open_camera(self, recording: Recording) -> DepthCamera | StereoCamera:
        if recording.is_stereo:
            return StereoCamera(self._calibration or recording.calibration, self._stereo_method)
        intrinsics = self._intrinsics
        if intrinsics is None:
            intrinsics = recording.intrinsics
            if recording.assumption:
                warnings.warn(recording.assumption, TheodoliteWarning, stacklevel=3)
        camera, samples = DepthCamera(intrinsics, self._depth_scale, recording.depth_scale), []
        for capture in recording.sample(CALIBRATION_FRAMES):
            with suppress(TheodoliteError):  # It is reported when its turn comes.
                samples.append(camera.read_unregistered(*capture.read()))
        camera.calibrate(samples)
        return camera

    def _add_all(
        self,
        recording: Recording,
        trajectory: Trajectory | None,
        interrupted: threading.Event,
        on_frame: Callable[[], None],
    ) -> dict[str, str]:
        """Add a recording's frames, and return the errors of those that cannot be read."""
        self._camera = camera = self._open_camera(recording)
        failed = {}

        def prepare(capture: Capture) -> tuple[Capture, RgbdImage | None, Pyramid | None]:
            try:
                image = camera.read(*capture.read())
            except TheodoliteError as error:
                failed[capture.name] = str(error)
                return capture, None, None
            return capture, image, Pyramid(image) if image.has_depth and not trajectory else None

        for capture, image, pyramid in prefetched(map(prepare, recording.captures())):
            # One frame needs no tracking, however little it shows.
            pose = np.eye(4) if recording.length == 1 else None
            if trajectory:
                pose = trajectory.pose_of(self._count, capture.time, recording.length)
            if image and (pose is not None or not trajectory):
                self._add(image, capture.time, pose, capture.name, pyramid)
            else:
                self._count += 1
                if image:
                    self._scan.untracked[capture.name] = "the given poses have none for that time"
            on_frame()
            if interrupted.is_set():
                break
        return failed

    def _add(
        self,
        image: RgbdImage,
        time: float | None,
        pose: np.ndarray | None,
        name: str | None = None,
        pyramid: Pyramid | None = None,
    ) -> FramePose | None:
        if isinstance(self._camera, StereoCamera):
            self._scan.rig = self._camera.rig
        placed = self._scan.add(
            name or str(self._count),
            self._count if time is None else time,
            image,
            pose=None if pose is None else check_pose(pose, "the pose"),
            pyramid=pyramid,
        )
        self._count += 1
        return placed

    def _finish(self, result: ScanResult) -> ScanResult:
        if isinstance(self._camera, DepthCamera) and self._camera.colour_offset:
            result = replace(result, colour_was_registered=True)
        for message in result.problems():
            warnings.warn(message, TheodoliteWarning, stacklevel=3)
        return _close(result) if self._closed else result


def _close(result: ScanResult) -> ScanResult:
    """The result with a watertight mesh. If that fails, the open mesh is not lost."""
    from theodolite.pipelines.scan.fusion.closing import close_object

    try:
        closed = close_object(result.mesh, result.poses, result.cell)
    except TheodoliteError as error:
        warnings.warn(f"the mesh was left open: {error}", TheodoliteWarning, stacklevel=4)
        return result
    if closed.volume is None:
        message = "too little of the object was seen to give its volume; scan it from all sides."
        warnings.warn(message, TheodoliteWarning, stacklevel=4)
    return replace(result, mesh=closed, volume=closed.volume, open_mesh=result.mesh)


@contextmanager
def _deferring_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into an event, so that the tracker is not stopped halfway."""
    event = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield event
        return

    def note(*_: object) -> None:
        event.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _summarising_warnings() -> Iterator[None]:
    """Hold warnings back, and then give the first three different ones. Frames repeat them."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TheodoliteWarning)
            yield
    finally:
        counts = Counter((str(warning.message), warning.category) for warning in caught)
        for (message, category), count in counts.most_common(3):
            warnings.warn(message + f" ({count} frames)" * (count > 1), category, stacklevel=4)
