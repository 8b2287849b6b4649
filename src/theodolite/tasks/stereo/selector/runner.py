"""Run the default network on a matched pair."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from theodolite.inference.runtime import Runtime
from theodolite.tasks.stereo.matcher.matching import Matches
from theodolite.tasks.stereo.selector.inputs import INPUTS, make_inputs

WHOLE_PIXELS = 2_100_000
"""A pair larger than this, which is 1920 x 1080, runs in strips of rows to save memory."""
STRIP_PIXELS = 700_000
"""The size of a strip, or a ninth of the pair if that is more."""
STRIP_MARGIN = 32
"""The rows of context above and below a strip. It is also the network's largest stride."""


@dataclass(frozen=True)
class SelectorRunner:
    """Makes the network's inputs, runs it, and median-filters its disparity."""

    runtime: Runtime
    everywhere: Runtime | None = None
    """The same network without `edges_only`, if `runtime` has that setting."""

    def __call__(self, image: np.ndarray, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
        """The (H, W) disparity and confidence, from the left RGB image and its matches."""
        height, width = image.shape[:2]
        disparity, confidence = (np.empty((height, width), np.float32) for _ in range(2))
        for top, bottom in _strips(height, width):
            start = max(top - STRIP_MARGIN, 0)
            seen = np.s_[start : bottom + STRIP_MARGIN]
            disparity[top:bottom], confidence[top:bottom] = (
                values[0, 0, top - start : bottom - start]
                for values in self._run(image[seen], matches.rows(seen))
            )
        return cv2.medianBlur(disparity, 5), confidence

    def _run(self, image: np.ndarray, matches: Matches) -> list[np.ndarray]:
        inputs = make_inputs(image, matches)
        return self.runtime(*(inputs[name][None] for name in INPUTS))


def _strips(height: int, width: int) -> list[tuple[int, int]]:
    """The first row of each strip, and the row after its last."""
    if height * width <= WHOLE_PIXELS:
        return [(0, height)]
    rows = max(STRIP_PIXELS // width, height // 9, 4 * STRIP_MARGIN)
    rows -= rows % STRIP_MARGIN
    return list(pairwise([*range(0, height, rows), height]))
