"""Run the default network on a matched pair."""

from dataclasses import dataclass

import cv2
import numpy as np

from theodolite.inference.runtime import Runtime
from theodolite.tasks.stereo.matcher.matching import Matches
from theodolite.tasks.stereo.selector.inputs import INPUTS, make_inputs


@dataclass(frozen=True)
class SelectorRunner:
    """Makes the network's inputs, runs it, and median-filters its disparity."""

    runtime: Runtime

    def __call__(self, image: np.ndarray, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
        """The (H, W) disparity and confidence, from the left RGB image and its matches."""
        inputs = make_inputs(image, matches)
        disparity, confidence = self.runtime(*(inputs[name][None] for name in INPUTS))
        return cv2.medianBlur(disparity[0, 0], 5), confidence[0, 0]
