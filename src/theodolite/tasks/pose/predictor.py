"""The predictor: from a photo or a video to the joints of everyone in it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.reads import files_read_by, remembers_reads
from theodolite.core.renamed import KeepsOldNames
from theodolite.inference.batch import BatchReport
from theodolite.inference.inputs import Inputs
from theodolite.io.images import ImageLike, read_image
from theodolite.io.video import Video
from theodolite.tasks.pose.batch import PoseJob
from theodolite.tasks.pose.interfaces import Detector, as_result
from theodolite.tasks.pose.result import Format, PoseResult
from theodolite.tasks.pose.selection import MIN_SCORE, Selection
from theodolite.tasks.pose.skeleton import Skeleton
from theodolite.tasks.pose.top_down.runner import TopDownRunner
from theodolite.tasks.pose.tracking.buffer import LOOKAHEAD_S, BufferedTracker

if TYPE_CHECKING:
    from torch import nn


class Pose(metaclass=KeepsOldNames):
    """Estimates the 2D pose of every person in a photo or a video.

    Args:
        weights: a model file, a run folder, `hf://OWNER/REPO/FILE` or a published checkpoint.
            By default, the weights that ship with Theodolite.
        detector: the person detector of a top-down model: a file, `hf://OWNER/REPO`, or a function
            from an RGB image to (N, 4) boxes and (N,) probabilities. By default, DETR.
        min_score: leave out people with a lower score, from 0 to 1. Unless it is 0, a person also
            needs three visible joints.
        max_people: keep only this many people: those with the largest score times size. In a
            video, the others are not followed, which saves their time.
        precise: also run the joint network on each person's mirror image, and average the two.
            It is more accurate and up to twice as slow. Other people's models ignore it.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        settings: changes to OpenPose's settings, such as `{"decoder": "torch"}`.
        backbone: a new instance of the custom backbone that `weights` were trained with.
    """

    @remembers_reads
    def __init__(
        self,
        *,
        weights: PathLike | None = None,
        detector: PathLike | Detector | None = None,
        min_score: float = MIN_SCORE,
        max_people: int | None = None,
        precise: bool = False,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
        backbone: "nn.Module | None" = None,
    ) -> None:
        from theodolite.tasks.pose.loading import load_runner

        self._selection = Selection(min_score=min_score, max_people=max_people)
        self._runner = load_runner(weights, device, settings or {}, backbone, detector)
        if precise and isinstance(self._runner, TopDownRunner):
            self._runner = self._runner.precise()

    @property
    def skeleton(self) -> Skeleton:
        """The keypoints that the model predicts, which a result's `keypoints` holds."""
        return self._runner.skeleton

    def predict(self, image: ImageLike, *, boxes: ArrayLike | None = None) -> PoseResult:
        """Find the people in one photo, sorted by decreasing score unless `boxes` is given.

        Args:
            image: a path, an RGB array or a PIL image.
            boxes: (N, 4) as x0, y0, x1, y1, from your own detector. Each box gives one person, in
                the same order, whatever `min_score` and `max_people` are.
        """
        pixels = read_image(image)
        if boxes is None:
            people = self._selection.apply(self._runner(pixels))
        elif isinstance(self._runner, TopDownRunner):
            people = self._runner.estimate(pixels, _check_boxes(boxes))
        else:
            raise TheodoliteError("this model finds people by itself, and takes no boxes.")
        return as_result(people, image=pixels, sources=self._sources(image))

    def track(
        self,
        video: PathLike | Iterable[ImageLike],
        *,
        detect_every: int | None = None,
        smooth: bool = False,
        rate: float | None = None,
        lookahead_s: float | None = None,
    ) -> Iterator[PoseResult]:
        """Track people through a video. Frames are read as results are requested.

        Args:
            video: a file, or frames in order.
            detect_every: run the person detector every this many frames, to find new people. By
                default it runs as often as changes in the picture call for.
            smooth: smooth the joints over time, which adds a slight lag.
            rate: frames per second. By default a file's own timestamps are used, or else 30.
            lookahead_s: how many seconds of later frames inform each result. By default 0.5 for a
                file or a list, and 0 for any other iterable, which may be a live camera.
        """
        if lookahead_s is None:
            lookahead_s = LOOKAHEAD_S if isinstance(video, os.PathLike | Sequence) else 0
        file_rate = None
        if isinstance(video, str | os.PathLike):
            file = Video(Path(video))
            video, file_rate = file.frames(), file.rate
        tracker = self.buffered_tracker(
            detect_every=detect_every,
            smooth=smooth,
            rate=rate or file_rate or 30,
            lookahead_s=lookahead_s,
        )

        def results(frames: Iterable[ImageLike]) -> Iterator[PoseResult]:
            try:
                for index, frame in enumerate(frames):
                    yield from tracker.push(frame, time_s=index / rate if rate else None)
            except TheodoliteError:  # A video that breaks off keeps its frames.
                yield from tracker.flush()
                raise
            yield from tracker.flush()

        return results(video)

    def tracker(
        self, *, detect_every: int | None = None, smooth: bool = False, rate: float = 30
    ) -> Callable[..., PoseResult]:
        """Return a function to call with each frame of a live camera. See `track`.

        If frames come at uneven times, also pass it `time_s=`, in seconds on any clock.
        """
        tracker = self.buffered_tracker(
            detect_every=detect_every, smooth=smooth, rate=rate, lookahead_s=0
        )

        def update(frame: ImageLike, *, time_s: float | None = None) -> PoseResult:
            return tracker.push(frame, time_s=time_s)[0]

        return update

    def buffered_tracker(
        self,
        *,
        detect_every: int | None = None,
        smooth: bool = False,
        rate: float = 30,
        lookahead_s: float = LOOKAHEAD_S,
    ) -> BufferedTracker:
        """Return a tracker whose results wait for later frames. See `track`.

        Its `push(frame, time_s=None)` returns a list of the results that have become final, and
        its `flush()` the rest. It keeps the frames, so do not reuse their arrays.
        """
        if detect_every is not None and detect_every < 1:
            raise TheodoliteError(f"cannot detect every {detect_every} frames; give 1 or more.")
        if not rate > 0:
            raise TheodoliteError(f"a video cannot have {rate} frames per second.")
        if not lookahead_s >= 0:
            raise TheodoliteError(f"cannot look {lookahead_s} seconds ahead; give 0 or more.")
        return BufferedTracker(
            self._runner,
            self._selection,
            self._sources,
            rate=rate,
            detect_every=detect_every,
            smooth=smooth,
            lookahead_s=lookahead_s,
        )

    def process(
        self,
        inputs: Inputs,
        output: PathLike,
        *,
        format: Format = "overlay",
        joints: int = 18,
        smooth: bool = False,
        detect_every: int | None = None,
        skip_existing: bool = False,
    ) -> BatchReport[Path]:
        """Write the poses in many inputs. If one input fails, the others are still processed.

        Args:
            inputs: photos, videos or folders of them.
            output: a folder, or the file for a single input. For "coco", a `.json` file.
            format: "overlay", "openpose", "controlnet", "json" or "coco".
            joints: the number of joints in OpenPose's JSON, 18 or 25.
            smooth: as in `track`.
            detect_every: as in `track`.
            skip_existing: skip inputs whose outputs exist, to resume a batch.
        """
        tracking = {"smooth": smooth, "detect_every": detect_every}
        return PoseJob(inputs, output, format, joints, tracking, skip_existing).run(self)

    def _sources(self, image: ImageLike) -> tuple[Path, ...]:
        return (Path(image), *files_read_by(self)) if isinstance(image, str | os.PathLike) else ()


def _check_boxes(boxes: ArrayLike) -> np.ndarray:
    given = np.asarray(boxes, np.float32)
    given = given.reshape(-1, 4) if given.shape in ((0,), (4,)) else given
    if given.shape[1:] == (4,) and np.isfinite(given).all() and (given[:, 2:] > given[:, :2]).all():
        return given
    raise TheodoliteError("give boxes as (N, 4) pixels x0, y0, x1, y1, with x0 < x1 and y0 < y1.")
