"""What the network says of a pair from several points of view, fused into one map.

A map of the pair turned over, rescaled or seen from the right has other mistakes than the plain
one. What they agree on is better than any of them: a slow prediction, or a label to learn from.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.cache import cache_folder
from theodolite.core.errors import TheodoliteError
from theodolite.tasks.stereo.config import StereoConfig
from theodolite.tasks.stereo.data.frame import Frame
from theodolite.tasks.stereo.loading import load_network
from theodolite.tasks.stereo.matcher.alignment import Drift
from theodolite.tasks.stereo.matcher.holes import seen_from_right
from theodolite.tasks.stereo.matcher.inspection import Inspection, inspect_pair
from theodolite.tasks.stereo.matcher.matching import Matches, match, view_of
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.running import run_selector
from theodolite.tasks.stereo.selector.network import Selector
from theodolite.training.prepared import prepare_files

VERSION = 1
"""Part of the cache's key: raise it when a change here changes the labels."""
LARGEST_PIXELS = 3_000_000
"""A pair is not enlarged beyond this."""


@dataclass(frozen=True, kw_only=True)
class Viewpoint:
    """A change to a pair that leaves it a rectified pair of the same scene."""

    across: float = 1.0
    down: float = 1.0
    upside_down: bool = False
    from_right: bool = False


VIEWPOINTS = (
    Viewpoint(),
    Viewpoint(across=1.7, down=1.7, upside_down=True),
    Viewpoint(across=1.3, down=1.3, from_right=True),
    Viewpoint(down=1.6),
    Viewpoint(across=1.5),
    Viewpoint(down=0.6),
)
AGREEING = 2.5
"""Opinions within this many pixels of the median are averaged."""


def make_labels(network: Selector, pair: Pair) -> dict[str, np.ndarray]:
    """A pair's `disparity` by consensus, and the `drift` that was undone for it."""
    seen = inspect_pair(pair.left, pair.right)
    drift = np.zeros(4) if seen.drift is None else seen.drift.coefficients
    disparity = np.full(pair.left.shape[:2], np.nan, np.float32)
    if seen.survey is not None:
        limits = seen.survey.low, seen.survey.high
        disparity = consensus(network, pair, seen, limits)[0]
        disparity[seen.left.unseen] = np.nan
    return {"disparity": disparity, "drift": drift}


def with_labels(pair: Pair, labels: Mapping[str, np.ndarray]) -> Pair:
    """The pair with its drift undone, and the consensus as its truth."""
    right = Drift(labels["drift"], 0).undo(pair.right) if labels["drift"].any() else pair.right
    return replace(pair, right=right, truth=labels.get("disparity"))


def prepare_labels(frames: Sequence[Frame], config: StereoConfig) -> dict[object, Path]:
    """Label frames with the weights of `config.init`, unless the cache has. Returns the files."""
    if not frames or config.init is None:
        return {}
    teacher = load_network(config.init, {}).eval()
    if not isinstance(teacher, Selector):
        raise TheodoliteError(f"{config.init} is CRD-Fusion; tune it with a published preset.")
    weights = b"".join(tensor.numpy().tobytes() for tensor in teacher.state_dict().values())
    key = hashlib.sha256(weights).hexdigest()
    folder = cache_folder("stereo-consensus", version=VERSION, weights=key)
    paths = [folder / f"{frame.fingerprint}.npz" for frame in frames]

    def make(index: int) -> dict[str, np.ndarray] | None:
        try:
            pair = frames[index].load()
        except TheodoliteError:
            if not config.max_unreadable:
                raise
            return None  # The loop counts it when its turn comes.
        return make_labels(teacher, pair)

    prepare_files(paths, make, what="labels")
    return dict(zip(frames, paths, strict=True))


def consensus(
    network: Selector, pair: Pair, seen: Inspection, limits: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The (H, W) disparity and confidence. An opinion that dissents counts as confidence 0."""
    if seen.drift is not None:
        pair = replace(pair, right=seen.drift.undo(pair.right))
    most = max(1, LARGEST_PIXELS / seen.left.grey.size)
    opinions = [opinion(network, pair, limits, v) for v in VIEWPOINTS if v.across * v.down <= most]
    if pair.raw is not None:
        given = Matches.from_map(seen.left, seen.right, pair.raw)
        opinions.append(run_selector(network, pair.left, given))
    maps, confidences = (np.stack(arrays) for arrays in zip(*opinions, strict=True))
    known = ~np.isnan(maps)
    odds = known * (confidences + 1e-6) / (1.05 - confidences)
    agrees = np.abs(maps - weighted_median(maps, odds)) < AGREEING
    disparity = np.average(np.nan_to_num(maps), axis=0, weights=odds * agrees)
    return disparity, np.mean(confidences * agrees, axis=0, where=known)


def opinion(
    network: Selector, pair: Pair, limits: tuple[int, int], viewpoint: Viewpoint
) -> tuple[np.ndarray, np.ndarray]:
    """The disparity and confidence from one viewpoint, carried back to the left view."""
    height, width = pair.left.shape[:2]
    size = max(1, round(width * viewpoint.across)), max(1, round(height * viewpoint.down))
    scale = size[0] / width
    turn = np.s_[:: -1 if viewpoint.upside_down else 1, :: -1 if viewpoint.from_right else 1]
    left, right = (
        cv2.resize(view[turn], size, interpolation=cv2.INTER_CUBIC)
        for view in (pair.left, pair.right)[turn[1]]
    )
    low, high = floor(limits[0] * scale), ceil(limits[1] * scale)
    found = run_selector(network, left, match(view_of(left), view_of(right), low, high))
    disparity, confidence = (
        cv2.resize(values, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        for values in found
    )
    disparity = disparity / np.float32(scale)
    if viewpoint.from_right:
        disparity = seen_from_right(disparity)
        columns = np.rint(np.arange(width) + np.nan_to_num(disparity)).clip(0, width - 1)
        confidence = np.take_along_axis(confidence, columns.astype(int), axis=1)
        confidence *= ~np.isnan(disparity)
    return disparity[turn], confidence[turn]


def weighted_median(maps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the first axis. NaN, which sorts last, must have no weight."""
    order = maps.argsort(axis=0)
    below = np.take_along_axis(weights, order, axis=0).cumsum(axis=0)
    middle = (below < below[-1] / 2).sum(axis=0, keepdims=True)
    return np.take_along_axis(maps, np.take_along_axis(order, middle, axis=0), axis=0)[0]
