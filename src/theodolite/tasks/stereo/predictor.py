"""From a stereo pair to disparity, depth and points."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from math import ceil, floor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.limits import MAX_DISPARITIES
from theodolite.core.reads import files_read_by, remembers_reads
from theodolite.core.threads import together
from theodolite.inference.batch import BatchReport
from theodolite.inference.inputs import Inputs
from theodolite.io.images import ImageLike, time_of
from theodolite.tasks.stereo.batch import Format, StereoJob
from theodolite.tasks.stereo.matcher.even_rows import all_rows, match_even_rows
from theodolite.tasks.stereo.matcher.inspection import NOTABLE_DRIFT, Inspection
from theodolite.tasks.stereo.matcher.matching import Matches, match
from theodolite.tasks.stereo.matcher.sgm import Workspace
from theodolite.tasks.stereo.matcher.stream import StreamInspector
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.preprocess import Calibration, DepthLike, PairReader
from theodolite.tasks.stereo.result import Quantity, StereoResult
from theodolite.tasks.stereo.scaling import enlarge_maps, shrink_pair
from theodolite.tasks.stereo.selector.consensus import consensus
from theodolite.tasks.stereo.selector.runner import SelectorRunner

if TYPE_CHECKING:
    from theodolite.tasks.stereo.loading import Network, Runner

Method = Literal["network", "matcher"]


class Stereo:
    """Disparity, depth and point clouds from two cameras.

    Keep one object for all the frames of a camera. It is not thread-safe.

    Args:
        calibration: a `Rig`, one or two calibration files, or two ROS `camera_info` messages or
            dictionaries. Results in metres need it.
        method: "network", or "matcher" for the classical matcher alone, which is several times
            faster and does not need torch.
        weights: a model file, a run folder, `hf://OWNER/REPO/FILE`, a published checkpoint's
            folder, or a network, which is copied. Unset: the shipped weights.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps". The matcher always runs on the CPU.
        min_disparity: the lowest disparity to search, in pixels. Unset: estimated from each pair.
        max_disparity: the highest disparity to search. Unset: estimated from each pair.
        min_confidence: pixels with a lower confidence become NaN.
        max_depth: more distant pixels become NaN, in metres. Unset: maps have no limit, and clouds
            end where the disparity falls to 5 px.
        depth_scale: the value for one metre in a `raw_depth` map, such as 10000 for tenths of a
            millimetre. Unset: 1000 for integers, and 1 for floats.
        settings: changes to the network's settings, such as `{"edges_only": False}` for the
            default, or `{"post_processing": True}` for CRD-Fusion.
        consensus: combine six flipped and rescaled predictions of the default network. That is
            more accurate and about 15 times slower. A frame with `raw_depth` is predicted only
            once. Unset: off until `adapt` is called.
        scale: work on views whose sides are multiplied by this, from 0 to 1, which trades detail
            for speed. Results, limits and warnings stay at the full size and in its pixels.
    """

    @remembers_reads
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
        max_depth: float | None = None,
        depth_scale: float | None = None,
        settings: Mapping[str, Any] | None = None,
        consensus: bool | None = None,
        scale: float = 1.0,
    ) -> None:
        if method not in ("network", "matcher"):
            raise TheodoliteError(f"'{method}' is not a method; choose network or matcher.")
        if method == "matcher" and (weights is not None or settings):
            raise TheodoliteError("the matcher has no weights or settings; use the method network.")
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise TheodoliteError(
                f"the minimum confidence is {min_confidence}; give one from 0 to 1."
            )
        if not 0 < scale <= 1:
            raise TheodoliteError(
                f"the scale is {scale:g}; give one above 0 and at most 1, such as 0.5."
            )
        if min_disparity is not None and max_disparity is not None:
            _check_range(min_disparity, max_disparity)
        self._limits, self._min_confidence = (min_disparity, max_disparity), min_confidence

        self._reader = PairReader(calibration, depth_scale)
        if max_depth is not None and not (max_depth > 0 and self._reader.calibrated):
            raise TheodoliteError(
                f"the maximum depth is {max_depth:g} m; it must be positive, and it needs a "
                "calibration."
            )
        self._max_depth, self._scale = max_depth, scale
        self._workspace = Workspace()
        self._kept_range: tuple[int, int] | None = None
        self._inspect = StreamInspector(self._workspace)

        self._device, self._consensus = device, consensus
        self._network: Network | None = None
        self._runner: Runner | None = None
        self._build_network: Callable[[], Network] | None = None
        if method == "network":
            from theodolite.tasks.stereo.loading import limit_range, load_shipped

            self._runner, self._build_network = load_shipped(weights, settings or {}, device)
            if self._runner is None:
                network = self._build_network()
                limit_range(network, min_disparity, max_disparity and ceil(max_disparity * scale))
                self.network = network
        if consensus and not isinstance(self._runner, SelectorRunner):
            raise TheodoliteError("only the default kind of network can predict by consensus.")

    @property
    def network(self) -> "Network | None":
        """The PyTorch module, which `adapt` tunes in place. None for the method "matcher".

        Once it has been asked for, this module makes the predictions, in place of ONNX Runtime.
        """
        if self._build_network is not None:
            self.network = self._build_network()
        return self._network

    @network.setter
    def network(self, network: "Network | None") -> None:
        from theodolite.tasks.stereo.loading import open_runner

        self._runner = None if network is None else open_runner(network, self._device)
        self._network, self._build_network = network, None

    def predict(
        self,
        left: ImageLike,
        right: ImageLike | None = None,
        *,
        raw_depth: DepthLike | None = None,
    ) -> StereoResult:
        """Estimate one pair's disparity. A suspect pair gives a result and a `TheodoliteWarning`.

        Args:
            left: a path, an RGB array or a PIL image. Without `right`, it holds both views side
                by side.
            right: the right view, in any of those forms.
            raw_depth: a depth camera's map of the left view, to use in place of the matcher's:
                integer millimetres or float metres (see `depth_scale`), with 0 or NaN where
                unknown.
        """
        pair = self._reader.read(left, right, raw_depth)
        small = shrink_pair(pair, self._scale)
        scale = small.left.shape[1] / pair.left.shape[1]
        inspection = self._inspect(small.left, small.right)
        searches = pair.raw is None and isinstance(self._runner, SelectorRunner | None)
        search = self._search_range(inspection, scale) if searches else None
        disparity, confidence, matches = self._estimate(small, inspection, search)

        problems = inspection.problems(matches, scale) + inspection.raw_depth_problems(small)
        if problems and right is None:
            problems[-1] += " The picture was split in half, as two views side by side."
        for problem in problems:
            warnings.warn(problem, TheodoliteWarning, stacklevel=2)
        if not problems:
            self._kept_range = search
        confidence[inspection.left.unseen if inspection.search else ...] = 0
        disparity, confidence = enlarge_maps(disparity, confidence, pair.left.shape[:2])
        if self._min_confidence is not None:
            disparity[confidence < self._min_confidence] = np.nan
        if self._max_depth is not None and pair.rig is not None:
            disparity[~(pair.rig.depth(disparity) <= self._max_depth)] = np.nan
        files = [Path(x) for x in (left, right, raw_depth) if isinstance(x, str | os.PathLike)]
        return StereoResult(
            disparity=disparity,
            confidence=confidence,
            image=pair.left,
            rig=pair.rig,
            search_range=search and (floor(search[0] / scale), ceil(search[1] / scale)),
            drift=inspection.drift.size / scale if inspection.drift else 0.0,
            min_confidence=self._min_confidence,
            max_depth=self._max_depth,
            time_s=time_of(left),
            sources=(*files, *self._reader.files, *files_read_by(self)),
        )

    def process(
        self,
        inputs: Inputs,
        output: PathLike,
        *,
        quantity: Quantity = "disparity",
        format: Format = "pfm",
        raw_depth: PathLike | None = None,
        adapt: bool = False,
        picture: bool = False,
        skip_existing: bool = False,
    ) -> BatchReport[Path]:
        """Write the results of many pairs. If one pair fails, the others are still processed.

        Args:
            inputs: a (left, right) pair of images, folders or videos, or one that holds both views.
            output: a folder, or the file for a single pair.
            quantity: what the maps hold: "disparity", "depth" or "confidence".
            format: the type of the files in an output folder: "pfm", "npy", "png" or "ply".
            raw_depth: a depth camera's map, or a folder of maps named like the frames.
            adapt: first call `adapt` on up to 8 evenly spaced frames.
            picture: also write a preview, `NAME-picture.png`.
            skip_existing: skip pairs whose outputs exist, to resume a batch.
        """
        return StereoJob(
            inputs,
            output,
            self._reader,
            quantity=quantity,
            format=format,
            raw_depth=raw_depth,
            adapt=adapt,
            picture=picture,
            skip_existing=skip_existing,
        ).run(self)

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
            raw_depths: a depth camera's map for each pair, as `predict` takes it.
            steps: how many updates to make. Unset: 40, and 20 for each further pair.
        """
        runner, private = self._runner, self._network is None
        if (network := self.network) is None or runner is None:
            raise TheodoliteError("the matcher has nothing to adapt; use the method network.")
        from theodolite.tasks.stereo import adaptation
        from theodolite.tasks.stereo.loading import load_network, load_tuned

        pairs = list(pairs)
        depths = [None] * len(pairs) if raw_depths is None else list(raw_depths)
        if not pairs or len(depths) != len(pairs) or (steps is not None and steps < 1):
            raise TheodoliteError(
                "adapting needs one pair or more, one step or more, and a raw depth map for "
                "every pair or for none."
            )
        read = [self._reader.read(*views, raw) for views, raw in zip(pairs, depths, strict=True)]
        read = [shrink_pair(pair, self._scale) for pair in read]
        adaptation.adapt(network, runner, read, steps)
        self.network = network  # A runtime other than PyTorch holds a copy of the weights.
        if private and (tuned := load_tuned(network, self._device)):
            self._runner, self._network = tuned, None
            self._build_network = partial(load_network, network, {})
        if self._consensus is None:
            self._consensus = isinstance(self._runner, SelectorRunner)

    def reset(self) -> None:
        """Forget the range and the drift of earlier frames. Call this before an unrelated pair."""
        self._kept_range, self._inspect = None, StreamInspector(self._workspace)

    def _estimate(
        self, pair: Pair, inspection: Inspection, search: tuple[int, int] | None
    ) -> tuple[np.ndarray, np.ndarray, Matches | None]:
        """The disparity and the confidence, and the matches if our matcher made them."""
        runner, left, right = self._runner, inspection.left, inspection.right
        if runner is not None and not isinstance(runner, SelectorRunner):  # CRD-Fusion.
            if inspection.drift and inspection.drift.size >= NOTABLE_DRIFT:
                pair = replace(pair, right=inspection.drift.undo(pair.right))
            return *runner(pair), None
        if search is None:
            given = Matches.from_map(left, right, np.asarray(pair.raw))
            maps = runner(pair.left, given) if runner else together(given.dense, given.confidence)
            return *maps, None
        if runner is None:
            matches = match_even_rows(left, right, *search, self._workspace)
            return *all_rows(matches, left.grey), matches
        matches = match(left, right, *search, self._workspace)
        if self._consensus:
            return *consensus(runner, pair, inspection, search), matches
        return *runner(pair.left, matches), matches

    def _search_range(self, inspection: Inspection, scale: float) -> tuple[int, int]:
        """The user's limits, or else the estimated ones. A steady scene keeps its last range."""
        low, high = inspection.limits
        if self._kept_range is not None:
            kept_low, kept_high = self._kept_range
            covers = kept_low <= low and high <= kept_high
            if covers and 4 * (high - low) >= 3 * (kept_high - kept_low):
                low, high = kept_low, kept_high
        min_given, max_given = self._limits
        min_given = min_given and floor(min_given * scale)
        max_given = max_given and ceil(max_given * scale)
        width = inspection.left.grey.shape[1]
        if min_given is not None:
            low = min_given
        elif max_given is not None:
            low = min(low, max_given - 1)
        high = max_given if max_given is not None else max(high, low + 1)
        _check_range(low, high)
        return int(np.clip(low, -width, width - 1)), int(np.clip(high, 1 - width, width))


def _check_range(low: int, high: int) -> None:
    if not 0 < high - low <= MAX_DISPARITIES:
        raise TheodoliteError(
            f"cannot search disparities from {low} to {high}: the maximum must be above the "
            f"minimum, by at most {MAX_DISPARITIES}."
        )
