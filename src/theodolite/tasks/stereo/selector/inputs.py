"""The default network's inputs: the matcher's maps, and the features needed to check them."""

from collections import ChainMap
from math import ceil, floor

import cv2
import numpy as np

from theodolite.core.threads import together
from theodolite.tasks.stereo.matcher.holes import nearest_in_row
from theodolite.tasks.stereo.matcher.matching import Matches, match
from theodolite.tasks.stereo.matcher.sgm import CensusImage

VERSION = 1
"""The version of these inputs' definition. Model files record it, since weights depend on it."""

INPUTS = {
    "colour": "(1, 3, H, W) the left view, RGB from -1 to 1",
    "proposals": "(1, 3, H, W) the matcher's filled, unchecked and half-size disparities",
    "far_proposals": "(1, 5, H / 4, W / 4) its quarter-size disparity, and the nearest checked "
    "disparity to the left, to the right, above and below",
    "trust": "(1, 2, H, W) its confidence in the filled and the half-size map; 0 in holes",
    "left_code": "(1, 2, H, W) the inner and the outer 24 bits of the left view's census codes",
    "right_code": "(1, 2, H, W) the same for the right view",
    "left_detail": "(1, 1, H, W) the left view in grey, normalised by local mean and contrast",
    "right_detail": "(1, 1, H, W) the same for the right view",
    "of_right": "(1, 1, H, W) the right view's disparity; NaN where that view is empty",
}
"""The network's inputs, in order. The census codes are int32, and the others are float32."""


def network_inputs(
    left: np.ndarray, right: np.ndarray, *, min_disparity: int, max_disparity: int
) -> dict[str, np.ndarray]:
    """Make the exported default network's inputs, by name, from a rectified uint8 RGB pair."""
    first, second = (
        CensusImage.of(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)) for view in (left, right)
    )
    inputs = make_inputs(left, match(first, second, min_disparity, max_disparity))
    return {name: values[None] for name, values in inputs.items()}


def make_inputs(image: np.ndarray, matches: Matches) -> dict[str, np.ndarray]:
    """Make `INPUTS`, without the batch axis, from the left (H, W, 3) uint8 view and its matches.

    It also matches at smaller sizes, where plain surfaces have more texture and less noise.
    """
    dense = matches.dense()

    def doubled(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, dense.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def from_matches() -> dict[str, np.ndarray]:
        half, half_trust = _match_smaller(matches, dense, 2)
        return {
            "proposals": np.stack([dense, matches.unchecked, doubled(half)]),
            "trust": np.stack([_trust(matches), doubled(half_trust)]),
        }

    def the_rest() -> dict[str, np.ndarray]:
        along_rows = [side[:, ::4] for side in nearest_in_row(matches.checked[::4])]
        along_columns = [side.T[::4] for side in nearest_in_row(matches.checked[:, ::4].T)]
        far = np.stack([_match_smaller(matches, dense, 4)[0], *along_rows, *along_columns])
        return {
            "colour": np.moveaxis(image, 2, 0).astype(np.float32, order="C") / 127.5 - 1,
            "far_proposals": np.where(np.isnan(far), dense[::4, ::4], far),
            "left_code": _code(matches.left),
            "right_code": _code(matches.right),
            "left_detail": _detail(matches.left),
            "right_detail": _detail(matches.right),
            "of_right": matches.of_right[None],
        }

    inputs = ChainMap(*together(from_matches, the_rest))
    return {name: inputs[name] for name in INPUTS}


def _match_smaller(
    matches: Matches, dense: np.ndarray, factor: int
) -> tuple[np.ndarray, np.ndarray]:
    """Match at 1/`factor` of the size. Returns disparity in full-size pixels, and its trust."""
    height, width = (-(-side // factor) for side in dense.shape)
    scale = dense.shape[1] / width
    low, high = floor(dense.min() / scale) - 2, ceil(dense.max() / scale) + 2
    views = (view.resized((height, width)) for view in (matches.left, matches.right))
    smaller = match(next(views), next(views), low, high)
    return smaller.dense() * np.float32(scale), _trust(smaller)


def _trust(matches: Matches) -> np.ndarray:
    return (0.25 + 0.75 * matches.confidence()) * ~np.isnan(matches.checked)


def _code(view: CensusImage) -> np.ndarray:
    nothing = np.zeros_like(view.grey)
    words = [cv2.merge([*np.moveaxis(view.census[:, at : at + 3], 1, 0), nothing]) for at in (0, 3)]
    return np.stack(words).view("<i4")[..., 0]


def _detail(view: CensusImage) -> np.ndarray:
    detail = view.grey - cv2.boxFilter(view.grey, cv2.CV_32F, (15, 15))
    return (detail / (cv2.blur(np.abs(detail), (15, 15)) + 4))[None]
