"""Test-time augmentation: predict a pair in several ways, and combine the maps.

A flipped or rescaled pair gives different mistakes from the original. The combined map is better
than any single one, so it serves both as a slow prediction and as a pseudo-label for training.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil, floor

import cv2
import numpy as np

from theodolite.tasks.stereo.matcher.alignment import Drift
from theodolite.tasks.stereo.matcher.holes import warp_to_right
from theodolite.tasks.stereo.matcher.inspection import Inspection, inspect_pair
from theodolite.tasks.stereo.matcher.matching import Matches, census_image, match
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.selector.runner import SelectorRunner

VERSION = 1
"""Part of the cache key. Raise it when a change here changes the pseudo-labels."""
MAX_PIXELS = 3_000_000
"""A pair is not enlarged beyond this many pixels."""


@dataclass(frozen=True, kw_only=True)
class Viewpoint:
    """A rescaling or flip that keeps a pair rectified. `from_right` mirrors and swaps its views."""

    scale_x: float = 1.0
    scale_y: float = 1.0
    upside_down: bool = False
    from_right: bool = False


VIEWPOINTS = (
    Viewpoint(),
    Viewpoint(scale_x=1.7, scale_y=1.7, upside_down=True),
    Viewpoint(scale_x=1.3, scale_y=1.3, from_right=True),
    Viewpoint(scale_y=1.6),
    Viewpoint(scale_x=1.5),
    Viewpoint(scale_y=0.6),
)
INLIER_DISTANCE = 2.5
"""Predictions within this many pixels of the median are averaged."""


def pseudo_labels(runner: SelectorRunner, pair: Pair) -> dict[str, np.ndarray]:
    """Label a pair by consensus. Returns its `disparity`, and the `drift` that was corrected."""
    inspection = inspect_pair(pair.left, pair.right)
    drift = np.zeros(4) if inspection.drift is None else inspection.drift.coefficients
    disparity = np.full(pair.left.shape[:2], np.nan, np.float32)
    if inspection.search is not None:
        disparity = consensus(runner, pair, inspection, inspection.limits)[0]
        disparity[inspection.left.unseen] = np.nan
    return {"disparity": disparity, "drift": drift}


def with_labels(pair: Pair, labels: Mapping[str, np.ndarray]) -> Pair:
    """Apply `pseudo_labels` to a pair: correct its drift, and use the disparity as its truth."""
    right = Drift(labels["drift"], 0).undo(pair.right) if labels["drift"].any() else pair.right
    return replace(pair, right=right, truth=labels.get("disparity"))


def consensus(
    runner: SelectorRunner, pair: Pair, inspection: Inspection, limits: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The combined (H, W) disparity and confidence. Outliers count as confidence 0."""
    runner = SelectorRunner(runner.everywhere or runner.runtime)
    if inspection.drift is not None:
        pair = replace(pair, right=inspection.drift.undo(pair.right))
    max_area = max(1, MAX_PIXELS / inspection.left.grey.size)
    viewpoints = [view for view in VIEWPOINTS if view.scale_x * view.scale_y <= max_area]
    predictions = [predict_from(runner, pair, limits, view) for view in viewpoints]
    if pair.raw is not None:
        given = Matches.from_map(inspection.left, inspection.right, pair.raw)
        predictions.append(runner(pair.left, given))
    maps, confidences = (np.stack(arrays) for arrays in zip(*predictions, strict=True))
    known = ~np.isnan(maps)
    odds = known * (confidences + 1e-6) / (1.05 - confidences)
    inliers = np.abs(maps - weighted_median(maps, odds)) < INLIER_DISTANCE
    disparity = np.average(np.nan_to_num(maps), axis=0, weights=odds * inliers)
    return disparity, np.mean(confidences * inliers, axis=0, where=known)


def predict_from(
    runner: SelectorRunner, pair: Pair, limits: tuple[int, int], viewpoint: Viewpoint
) -> tuple[np.ndarray, np.ndarray]:
    """Predict from one viewpoint, and map the disparity and confidence back to the left view."""
    height, width = pair.left.shape[:2]
    size = max(1, round(width * viewpoint.scale_x)), max(1, round(height * viewpoint.scale_y))
    scale = size[0] / width
    flip = np.s_[:: -1 if viewpoint.upside_down else 1, :: -1 if viewpoint.from_right else 1]
    left, right = (
        cv2.resize(view[flip], size, interpolation=cv2.INTER_CUBIC)
        for view in (pair.left, pair.right)[flip[1]]
    )
    low, high = floor(limits[0] * scale), ceil(limits[1] * scale)
    found = runner(left, match(census_image(left), census_image(right), low, high))
    disparity, confidence = (
        cv2.resize(values, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        for values in found
    )
    disparity = disparity / np.float32(scale)
    if viewpoint.from_right:
        disparity = warp_to_right(disparity)
        columns = np.rint(np.arange(width) + np.nan_to_num(disparity)).clip(0, width - 1)
        confidence = np.take_along_axis(confidence, columns.astype(int), axis=1)
        confidence *= ~np.isnan(disparity)
    return disparity[flip], confidence[flip]


def weighted_median(maps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted median along the first axis. NaN values must have zero weight."""
    order = maps.argsort(axis=0)
    below = np.take_along_axis(weights, order, axis=0).cumsum(axis=0)
    middle = (below < below[-1] / 2).sum(axis=0, keepdims=True)
    return np.take_along_axis(maps, np.take_along_axis(order, middle, axis=0), axis=0)[0]
