"""From a stereo pair to disparity, depth and points."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.limits import MAX_DISPARITIES
from theodolite.core.threads import together
from theodolite.geometry.camera import describe_size
from theodolite.geometry.rig import Rectifier, Rig
from theodolite.io.calibration import read_rig
from theodolite.io.disparity import read_map
from theodolite.io.footage import read_pair
from theodolite.io.images import ImageLike
from theodolite.tasks.stereo.diagnosis import diagnose
from theodolite.tasks.stereo.matcher.inspection import Inspection, inspect_pair
from theodolite.tasks.stereo.matcher.matching import Matches, match
from theodolite.tasks.stereo.matcher.sgm import Workspace
from theodolite.tasks.stereo.result import StereoResult

if TYPE_CHECKING:
    from torch import nn

Method = Literal["network", "matcher"]

NOTABLE_DRIFT = 0.5
"""Pixels. A smaller drift is corrected without a word, and not at all for a published network."""


@dataclass(frozen=True, kw_only=True)
class _Views:
    """A pair as it is matched: of one size, and rectified."""

    left: np.ndarray
    right: np.ndarray
    raw: np.ndarray | None
    rig: Rig | None


class Stereo:
    """Depth from two cameras. Keep one object for a camera's frames; it is not thread-safe.

    Args:
        calibration: a `Rig`, or the one or two files that describe it. Metres need it.
        method: "matcher" is the matcher alone, which is several times as fast and needs no torch.
        weights: a model file, a run folder, `hf://OWNER/REPO/FILE`, a published checkpoint's
            folder, or a network itself. Unset: ours.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps". The matcher always runs on the CPU.
        min_disparity, max_disparity: the range to search, in pixels. Unset: found from the pair.
        min_confidence: less confident pixels become unknown.
        settings: changes to a published network's settings, such as `{"post_processing": True}`.
    """

    def __init__(
        self,
        *,
        calibration: Rig | PathLike | Sequence[PathLike] | None = None,
        method: Method = "network",
        weights: "PathLike | nn.Module | None" = None,
        device: str = "auto",
        min_disparity: int | None = None,
        max_disparity: int | None = None,
        min_confidence: float | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if method not in ("network", "matcher"):
            raise TheodoliteError(f"'{method}' is not a method; choose network or matcher.")
        if method == "matcher" and (weights is not None or settings):
            raise TheodoliteError("the matcher has no weights or settings; use the method network.")
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise TheodoliteError(
                f"the least confidence is {min_confidence}; give one from 0 to 1."
            )
        if min_disparity is not None and max_disparity is not None:
            _check_range(min_disparity, max_disparity)
        self._limits, self._min_confidence = (min_disparity, max_disparity), min_confidence

        self._given_rig = calibration if isinstance(calibration, Rig) else None
        files = [calibration] if isinstance(calibration, str | os.PathLike) else calibration
        self._calibration = [] if files is None or isinstance(files, Rig) else [*map(Path, files)]
        if self._calibration:
            read_rig(self._calibration)
        self._fitted: tuple[Rig, Rectifier | None] | None = None
        self._workspace = Workspace()
        self._kept_range: tuple[int, int] | None = None

        self.network = None
        if method == "network":
            from theodolite.tasks.stereo.loading import ready_network

            self.network = ready_network(weights, device, settings or {}, self._limits)

    def predict(
        self,
        left: ImageLike,
        right: ImageLike | None = None,
        *,
        raw_depth: PathLike | np.ndarray | None = None,
    ) -> StereoResult:
        """Match a pair. A doubtful one gives a `TheodoliteWarning`, and still a result.

        Args:
            left, right: paths, RGB arrays or PIL images. Without `right`, `left` holds both
                views side by side.
            raw_depth: a depth camera's map of the left view, to use in place of the matcher's:
                integer millimetres or float metres, with 0 or NaN where unknown.
        """
        views = self._views(left, right, raw_depth)
        seen = inspect_pair(views.left, views.right, self._workspace)
        search, matches = None, None
        if self.network is not None and not hasattr(self.network, "predict"):
            disparity, confidence = self._run_published(views, seen)
        else:
            if views.raw is None:
                search = self._search_range(seen)
                matches = match(seen.left, seen.right, *search, self._workspace)
            disparity, confidence = self._complete(views, seen, matches)

        faults = diagnose(seen, matches)
        for fault in faults:
            warnings.warn(fault, TheodoliteWarning, stacklevel=2)
        if not faults:
            self._kept_range = search
        confidence = np.where(seen.left.unseen | (seen.survey is None), np.float32(0), confidence)
        if self._min_confidence is not None:
            disparity = np.where(confidence < self._min_confidence, np.float32(np.nan), disparity)
        files = (
            Path(file) for file in (left, right, raw_depth) if isinstance(file, str | os.PathLike)
        )
        return StereoResult(
            disparity=disparity,
            confidence=confidence,
            image=views.left,
            rig=views.rig,
            search_range=search,
            drift=seen.drift.size if seen.drift else 0.0,
            min_confidence=self._min_confidence,
            sources=(*files, *self._calibration),
        )

    def reset(self) -> None:
        """Forget the range of earlier frames, before a pair that has nothing to do with them."""
        self._kept_range = None

    def _views(
        self, left: ImageLike, right: ImageLike | None, raw_depth: PathLike | np.ndarray | None
    ) -> _Views:
        first, second = read_pair(left, right)
        depth = None if raw_depth is None else read_depth(raw_depth, first.shape[:2])
        if not self._calibration and self._given_rig is None:
            if depth is not None:
                raise TheodoliteError("a raw depth map needs a calibration, to become disparity.")
            return _Views(left=first, right=second, raw=None, rig=None)

        size = first.shape[:2]
        if self._fitted is None or self._fitted[0].size != size:
            grey = bool((first[::8, ::8, 0] == first[::8, ::8, 1]).all())
            rig = (self._given_rig or read_rig(self._calibration, size=size, grey=grey)).resized(
                size
            )
            self._fitted = rig, Rectifier(rig) if rig.lenses else None
        rig, rectifier = self._fitted
        if rectifier is not None:
            first, second = rectifier.pictures(first, second)
            depth = None if depth is None else rectifier.depth(depth)
        raw = None if depth is None else rig.disparity(depth)
        return _Views(left=first, right=second, raw=raw, rig=rig)

    def _search_range(self, seen: Inspection) -> tuple[int, int]:
        """The user's limits, or else the pair's own. A steady scene keeps the last frame's range."""
        low, high = (seen.survey.low, seen.survey.high) if seen.survey else (0, 0)
        if self._kept_range is not None:
            kept_low, kept_high = self._kept_range
            if (
                kept_low <= low
                and high <= kept_high
                and 4 * (high - low) >= 3 * (kept_high - kept_low)
            ):
                low, high = kept_low, kept_high
        least, most = self._limits
        width = seen.left.grey.shape[1]
        low = least if least is not None else low if most is None else min(low, most - 1)
        high = most if most is not None else max(high, low + 1)
        _check_range(low, high)
        return int(np.clip(low, -width, width - 1)), int(np.clip(high, 1 - width, width))

    def _complete(
        self, views: _Views, seen: Inspection, matches: Matches | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Make a dense map and its confidence of the matcher's, or else of the depth camera's."""
        if matches is None:
            assert views.raw is not None
            matches = Matches.from_map(seen.left, seen.right, views.raw)
        if self.network is None:
            return together(matches.dense, matches.confidence)
        from theodolite.tasks.stereo.running import run_selector

        return run_selector(self.network, views.left, matches)  # type: ignore[arg-type]

    def _run_published(self, views: _Views, seen: Inspection) -> tuple[np.ndarray, np.ndarray]:
        from theodolite.tasks.stereo.running import run_crd_fusion

        drifted = seen.drift is not None and seen.drift.size >= NOTABLE_DRIFT
        right = seen.drift.undo(views.right) if seen.drift and drifted else views.right
        return run_crd_fusion(self.network, views.left, right, views.raw)  # type: ignore[arg-type]


def read_depth(source: PathLike | np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A depth camera's map in metres, which must be of the left view's `size`."""
    if isinstance(source, np.ndarray):
        name, depth = "the raw depth", np.squeeze(source).astype(np.float32)
        depth /= 1 if source.dtype.kind == "f" else 1000
    else:
        name, depth = str(source), read_map(Path(source), scale=1000)
    if depth.shape != size:
        shape = describe_size(depth.shape) if depth.ndim == 2 else depth.shape
        raise TheodoliteError(
            f"{name} is {shape} and the left view is {describe_size(size)}; give a depth map "
            "that is aligned with the left view."
        )
    return depth


def _check_range(low: int, high: int) -> None:
    if not 0 < high - low <= MAX_DISPARITIES:
        raise TheodoliteError(
            f"cannot search disparities from {low} to {high}: the greatest must be above the "
            f"least, by at most {MAX_DISPARITIES}."
        )
