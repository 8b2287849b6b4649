"""The default network's inputs: what the matcher found, and what is needed to doubt it."""

from math import ceil, floor

import cv2
import numpy as np

from theodolite.tasks.stereo.matcher.holes import nearest_in_row
from theodolite.tasks.stereo.matcher.matching import Matches, match
from theodolite.tasks.stereo.matcher.sgm import View

VERSION = 1
"""Recorded in model files. Weights are trained for one definition of these arrays."""


def network_inputs(
    left: np.ndarray, right: np.ndarray, *, min_disparity: int, max_disparity: int
) -> dict[str, np.ndarray]:
    """What the exported default network takes, for a rectified pair of uint8 RGB pictures."""
    first, second = (View.of(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)) for view in (left, right))
    guides = make_guides(left, match(first, second, min_disparity, max_disparity))
    return {name: values[None] for name, values in guides.items()}


def make_guides(image: np.ndarray, matches: Matches) -> dict[str, np.ndarray]:
    """Describe a matched pair by arrays of (C, H, W), float32 unless stated.

    Args:
        image: the left view, (H, W, 3) uint8.

    Returns:
        `colour` (3): the left view, from -1 to 1.
        `proposals` (3): the dense map, the unchecked one, and one matched at half size, where
            plain surfaces have more texture and less noise.
        `far_proposals` (5, of every fourth pixel): a map matched at quarter size, and the nearest
            checked disparity to the left, to the right, above and below.
        `trust` (2): in the dense and the half-size map; 0 in holes, up to 1 for a clear match.
        `left_code`, `right_code` (2, int32): the inner and outer 24 bits of the census codes.
        `left_detail`, `right_detail` (1): grey levels less their local mean, over their contrast.
        `of_right` (1): the right view's disparity; NaN where it saw nothing.
    """
    checked, dense = matches.checked, matches.dense()
    half, half_trust = _match_smaller(matches, dense, 2)
    along_rows = [side[:, ::4] for side in nearest_in_row(checked[::4])]
    along_columns = [side.T[::4] for side in nearest_in_row(checked[:, ::4].T)]
    far = np.stack([_match_smaller(matches, dense, 4)[0], *along_rows, *along_columns])

    def doubled(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, dense.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    return {
        "colour": np.moveaxis(image, 2, 0).astype(np.float32, order="C") / 127.5 - 1,
        "proposals": np.stack([dense, matches.unchecked, doubled(half)]),
        "far_proposals": np.where(np.isnan(far), dense[::4, ::4], far),
        "trust": np.stack([_trust(matches), doubled(half_trust)]),
        "left_code": _code(matches.left),
        "right_code": _code(matches.right),
        "left_detail": _detail(matches.left),
        "right_detail": _detail(matches.right),
        "of_right": matches.of_right[None],
    }


def _match_smaller(
    matches: Matches, dense: np.ndarray, factor: int
) -> tuple[np.ndarray, np.ndarray]:
    """A map of 1/`factor` the size, in pixels of the full picture, and the trust in it."""
    height, width = (-(-side // factor) for side in dense.shape)
    scale = dense.shape[1] / width
    low, high = floor(dense.min() / scale) - 2, ceil(dense.max() / scale) + 2
    views = (view.resized((height, width)) for view in (matches.left, matches.right))
    smaller = match(next(views), next(views), low, high)
    return smaller.dense() * np.float32(scale), _trust(smaller)


def _trust(matches: Matches) -> np.ndarray:
    return (0.25 + 0.75 * matches.confidence()) * ~np.isnan(matches.checked)


def _code(view: View) -> np.ndarray:
    nothing = np.zeros_like(view.grey)
    words = [cv2.merge([*np.moveaxis(view.census[:, at : at + 3], 1, 0), nothing]) for at in (0, 3)]
    return np.stack(words).view("<i4")[..., 0]


def _detail(view: View) -> np.ndarray:
    grey = view.grey.astype(np.float32)
    detail = grey - cv2.blur(grey, (15, 15))
    return (detail / (cv2.blur(np.abs(detail), (15, 15)) + 4))[None]
