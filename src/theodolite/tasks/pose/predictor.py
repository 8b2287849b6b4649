"""The predictor: from a photo or a video to the joints of everyone in it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.renamed import KeepsOldNames
from theodolite.inference.batch import BatchReport
from theodolite.inference.inputs import Inputs
from theodolite.io.images import ImageLike, read_image
from theodolite.io.video import Video
from theodolite.tasks.pose.batch import PoseJob
from theodolite.tasks.pose.result import Format, PoseResult
from theodolite.tasks.pose.top_down.runner import TopDownRunner
from theodolite.tasks.pose.tracking import Tracker

if TYPE_CHECKING:
    from torch import nn


class Pose(metaclass=KeepsOldNames):
    """Estimates the 2D pose of every person in a photo or a video.

    Args:
        weights: a model file, a run folder, `hf://OWNER/REPO/FILE` or a published checkpoint.
            By default, the weights that ship with Theodolite.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        settings: changes to OpenPose's settings, such as `{"decoder": "torch"}`.
        backbone: a new instance of the custom backbone that `weights` were trained with.
    """

    def __init__(
        self,
        *,
        weights: PathLike | None = None,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
        backbone: "nn.Module | None" = None,
    ) -> None:
        from theodolite.tasks.pose.loading import load_runner

        self._runner = load_runner(weights, device, settings or {}, backbone)

    def predict(self, image: ImageLike, *, boxes: ArrayLike | None = None) -> PoseResult:
        """Find the people in one photo, sorted by decreasing score unless `boxes` is given.

        Args:
            image: a path, an RGB array or a PIL image.
            boxes: (N, 4) as x0, y0, x1, y1, from your own detector. Each box gives one person, in
                the same order.
        """
        pixels = read_image(image)
        sources = (Path(image),) if isinstance(image, str | os.PathLike) else ()
        if boxes is None:
            people = self._runner(pixels)
        elif isinstance(self._runner, TopDownRunner):
            people = self._runner.estimate(pixels, _check_boxes(boxes))
        else:
            raise TheodoliteError("OpenPose finds people by itself, and takes no boxes.")
        return PoseResult(**vars(people), image=pixels, sources=sources)

    def track(
        self,
        video: PathLike | Iterable[ImageLike],
        *,
        detect_every: int = 8,
        smooth: bool = False,
        rate: float | None = None,
    ) -> Iterator[PoseResult]:
        """Track people through a video. Frames are read one at a time, as results are requested.

        Args:
            video: a file, or frames in order.
            detect_every: run the person detector every this many frames, to find new people.
            smooth: smooth the joints over time, which adds a slight lag.
            rate: frames per second. By default the file's, or 30.
        """
        if isinstance(video, str | os.PathLike):
            video = Video(Path(video))
            rate = rate or video.rate
        return map(self.tracker(detect_every=detect_every, smooth=smooth, rate=rate or 30), video)

    def tracker(
        self, *, detect_every: int = 8, smooth: bool = False, rate: float = 30
    ) -> Callable[[ImageLike], PoseResult]:
        """Return a function to call with each frame of a live camera. See `track`."""
        if detect_every < 1:
            raise TheodoliteError(f"cannot detect every {detect_every} frames; give 1 or more.")
        if not rate > 0:
            raise TheodoliteError(f"a video cannot have {rate} frames per second.")
        tracker = Tracker(self._runner, rate=rate, detect_every=detect_every, smooth=smooth)

        def update(frame: ImageLike) -> PoseResult:
            image = read_image(frame)
            people, ids = tracker.update(image)
            return PoseResult(**vars(people), image=image, ids=ids)

        return update

    def process(
        self,
        inputs: Inputs,
        output: PathLike,
        *,
        format: Format = "overlay",
        joints: int = 18,
        smooth: bool = False,
        detect_every: int = 8,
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


def _check_boxes(boxes: ArrayLike) -> np.ndarray:
    given = np.asarray(boxes, np.float32)
    given = given.reshape(-1, 4) if given.shape in ((0,), (4,)) else given
    if given.shape[1:] == (4,) and np.isfinite(given).all() and (given[:, 2:] > given[:, :2]).all():
        return given
    raise TheodoliteError("give boxes as (N, 4) pixels x0, y0, x1, y1, with x0 < x1 and y0 < y1.")
