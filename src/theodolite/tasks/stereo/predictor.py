"""From a stereo pair to disparity, depth and points."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.limits import MAX_DISPARITIES
from theodolite.core.threads import together
from theodolite.io.images import ImageLike
from theodolite.tasks.stereo.diagnosis import diagnose
from theodolite.tasks.stereo.matcher.inspection import Inspection, inspect_pair
from theodolite.tasks.stereo.matcher.matching import Matches, match
from theodolite.tasks.stereo.matcher.sgm import Workspace
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.preprocess import Calibration, DepthLike, Intake
from theodolite.tasks.stereo.result import StereoResult

if TYPE_CHECKING:
    from theodolite.tasks.stereo.loading import Network

Method = Literal["network", "matcher"]

NOTABLE_DRIFT = 0.5
"""Pixels. A smaller drift is corrected without a word, and not at all for a published network."""


@dataclass(frozen=True)
class _Estimate:
    disparity: np.ndarray
    confidence: np.ndarray
    matches: Matches | None = None
    """The matcher's own, if it ran."""
    search_range: tuple[int, int] | None = None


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
        consensus: fuse the default network's maps from six viewpoints, which is more accurate
            and takes about ten times as long. A frame with a raw depth map gets the plain pass.
            Unset: only after `adapt`.
    """

    def __init__(
        self,
        *,
        calibration: Calibration = None,
        method: Method = "network",
        weights: "PathLike | Network | None" = None,
        device: str = "auto",
        min_disparity: int | None = None,
        max_disparity: int | None = None,
        min_confidence: float | None = None,
        settings: Mapping[str, Any] | None = None,
        consensus: bool | None = None,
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

        self._intake = Intake(calibration)
        self._workspace = Workspace()
        self._kept_range: tuple[int, int] | None = None

        self.network: Network | None = None
        if method == "network":
            from theodolite.tasks.stereo.loading import ready_network

            self.network = ready_network(weights, device, settings or {}, self._limits)
        self._consensus = consensus
        if consensus and not self._has_selector():
            raise TheodoliteError("only the default kind of network can predict by consensus.")

    def predict(
        self,
        left: ImageLike,
        right: ImageLike | None = None,
        *,
        raw_depth: DepthLike | None = None,
    ) -> StereoResult:
        """Match a pair. A doubtful one gives a `TheodoliteWarning`, and still a result.

        Args:
            left, right: paths, RGB arrays or PIL images. Without `right`, `left` holds both
                views side by side.
            raw_depth: a depth camera's map of the left view, to use in place of the matcher's:
                integer millimetres or float metres, with 0 or NaN where unknown.
        """
        pair = self._intake.read(left, right, raw_depth)
        seen = inspect_pair(pair.left, pair.right, self._workspace)
        estimate = self._estimate(pair, seen)

        faults = diagnose(seen, estimate.matches)
        for fault in faults:
            warnings.warn(fault, TheodoliteWarning, stacklevel=2)
        if not faults:
            self._kept_range = estimate.search_range
        disparity, confidence = estimate.disparity, estimate.confidence
        confidence[seen.left.unseen if seen.survey else ...] = 0
        if self._min_confidence is not None:
            disparity[confidence < self._min_confidence] = np.nan
        files = (
            Path(file) for file in (left, right, raw_depth) if isinstance(file, str | os.PathLike)
        )
        return StereoResult(
            disparity=disparity,
            confidence=confidence,
            image=pair.left,
            rig=pair.rig,
            search_range=estimate.search_range,
            drift=seen.drift.size if seen.drift else 0.0,
            min_confidence=self._min_confidence,
            sources=(*files, *self._intake.files),
        )

    def adapt(
        self,
        pairs: Iterable[tuple[ImageLike, ImageLike | None]],
        *,
        raw_depths: Iterable[DepthLike | None] | None = None,
        steps: int | None = None,
    ) -> None:
        """Tune this object's network to a few typical pairs, with no ground truth.

        All of them are held in memory. For many, or to keep the weights, use `theodolite train`.

        Args:
            pairs: (left, right) as `predict` takes them.
            raw_depths: one for each pair.
            steps: how many updates to make. Unset: 40, and 20 for each further pair.
        """
        if self.network is None:
            raise TheodoliteError("the matcher has nothing to adapt; use the method network.")
        from theodolite.tasks.stereo import adaptation

        pairs = list(pairs)
        depths = [None] * len(pairs) if raw_depths is None else list(raw_depths)
        if not pairs or len(depths) != len(pairs) or (steps is not None and steps < 1):
            raise TheodoliteError(
                "adapting needs one pair or more, one step or more, and a raw depth map for "
                "every pair or for none."
            )
        read = [self._intake.read(*views, raw) for views, raw in zip(pairs, depths, strict=True)]
        adaptation.adapt(self.network, read, steps)
        if self._consensus is None:
            self._consensus = self._has_selector()

    def reset(self) -> None:
        """Forget the range of earlier frames, before a pair that has nothing to do with them."""
        self._kept_range = None

    def _has_selector(self) -> bool:
        if self.network is None:
            return False
        from theodolite.tasks.stereo.selector.network import Selector

        return isinstance(self.network, Selector)

    def _estimate(self, pair: Pair, seen: Inspection) -> _Estimate:
        if self.network is not None:
            from theodolite.tasks.stereo import running

            if isinstance(self.network, running.CrdFusion):
                drift = seen.drift if seen.drift and seen.drift.size >= NOTABLE_DRIFT else None
                right = pair.right if drift is None else drift.undo(pair.right)
                return _Estimate(*running.run_crd_fusion(self.network, pair.left, right, pair.raw))

        if pair.raw is None:
            search = self._search_range(seen)
            matches = match(seen.left, seen.right, *search, self._workspace)
        else:
            search, matches = None, Matches.from_map(seen.left, seen.right, pair.raw)
        if self.network is None:
            maps = together(matches.dense, matches.confidence)
        elif self._consensus and search:
            from theodolite.tasks.stereo.selector.consensus import consensus

            maps = consensus(self.network, pair, seen, search)
        else:
            maps = running.run_selector(self.network, pair.left, matches)
        return _Estimate(*maps, matches if search else None, search)

    def _search_range(self, seen: Inspection) -> tuple[int, int]:
        """The user's limits, or else the pair's own. A steady scene keeps its last range."""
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


def _check_range(low: int, high: int) -> None:
    if not 0 < high - low <= MAX_DISPARITIES:
        raise TheodoliteError(
            f"cannot search disparities from {low} to {high}: the greatest must be above the "
            f"least, by at most {MAX_DISPARITIES}."
        )
