"""From a photo or a video to everyone's joints."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.renamed import KeepsOldNames
from theodolite.io.images import ImageLike, read_image
from theodolite.io.video import Video
from theodolite.tasks.pose.loading import load_runner
from theodolite.tasks.pose.result import PoseResult
from theodolite.tasks.pose.top_down.runner import DefaultRunner
from theodolite.tasks.pose.tracking import Tracker


class Pose(metaclass=KeepsOldNames):
    """The joints of everyone in a picture.

    Args:
        weights: a model file, a run folder, `hf://OWNER/REPO/FILE` or a published checkpoint.
            Unset: ours.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        settings: changes to OpenPose's settings, such as `{"decoder": "torch"}`.
    """

    def __init__(
        self,
        *,
        weights: PathLike | None = None,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._runner = load_runner(
            "default" if weights is None else weights, device, settings or {}
        )

    def predict(self, image: ImageLike, *, boxes: ArrayLike | None = None) -> PoseResult:
        """The people in one photo, the surest first.

        Args:
            image: a path, an RGB array or a PIL image.
            boxes: (N, 4) as x0, y0, x1, y1, from a detector of your own. Each gives one person,
                in their order.
        """
        pixels = read_image(image)
        sources = (Path(image),) if isinstance(image, str | os.PathLike) else ()
        if boxes is None:
            return PoseResult(**vars(self._runner(pixels)), image=pixels, sources=sources)
        if not isinstance(self._runner, DefaultRunner):
            raise TheodoliteError("OpenPose finds people by itself, and takes no boxes.")
        people = self._runner.place(pixels, _checked(boxes))
        return PoseResult(**vars(people), image=pixels, sources=sources)

    def track(
        self,
        video: PathLike | Iterable[ImageLike],
        *,
        detect_every: int = 8,
        smooth: bool = False,
        rate: float | None = None,
    ) -> Iterator[PoseResult]:
        """A result with `ids` for each frame. A frame is not read until its result is asked for.

        Args:
            video: a file, or frames in order.
            detect_every: frames between searches for people who have just come into view.
            smooth: steady the joints, at the price of a slight lag.
            rate: frames a second. Unset: the file's, or 30.
        """
        if isinstance(video, str | os.PathLike):
            video = Video(Path(video))
            rate = rate or video.rate
        return map(self.tracker(detect_every=detect_every, smooth=smooth, rate=rate or 30), video)

    def tracker(
        self, *, detect_every: int = 8, smooth: bool = False, rate: float = 30
    ) -> Callable[[ImageLike], PoseResult]:
        """As `track`, for a live camera: a function to call with each frame in turn."""
        if detect_every < 1:
            raise TheodoliteError(
                f"people cannot be sought every {detect_every} frames; give 1 or more."
            )
        if not rate > 0:
            raise TheodoliteError(f"a video cannot have {rate} frames a second.")
        tracker = Tracker(self._runner, rate=rate, detect_every=detect_every, smooth=smooth)

        def follow(frame: ImageLike) -> PoseResult:
            image = read_image(frame)
            people, ids = tracker.update(image)
            return PoseResult(**vars(people), image=image, ids=ids)

        return follow


def _checked(boxes: ArrayLike) -> np.ndarray:
    given = np.asarray(boxes, np.float32)
    given = given.reshape(-1, 4) if given.shape in ((0,), (4,)) else given
    if given.shape[1:] != (4,) or not (
        np.isfinite(given).all() and (given[:, 2:] > given[:, :2]).all()
    ):
        raise TheodoliteError(
            "give boxes as (N, 4) pixels x0, y0, x1, y1, with x0 < x1 and y0 < y1."
        )
    return given
