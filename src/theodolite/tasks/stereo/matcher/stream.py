"""Inspect the frames of one camera, and skip the checks that nothing calls for."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from theodolite.core.threads import together
from theodolite.tasks.stereo.matcher.alignment import MIN_MATCHES, Drift, refine_matches
from theodolite.tasks.stereo.matcher.inspection import (
    POOR_CONSISTENCY,
    Inspection,
    inspect_pair,
    without_drift,
)
from theodolite.tasks.stereo.matcher.matching import census_image
from theodolite.tasks.stereo.matcher.search_range import RangeEstimate, estimate_range
from theodolite.tasks.stereo.matcher.sgm import Workspace

MAX_AGE = 15
"""After this many frames with the short inspection, one gets the full one."""
MIN_LIKENESS = 0.7
"""If the thumbnails of two frames correlate less than this, there is a cut between them."""
MAX_OFFSET = 0.3
"""Pixels. A larger vertical offset, in any half of the corrected views, is a change of drift."""


@dataclass(frozen=True)
class _Frame:
    shape: tuple[int, ...]
    thumbnail: np.ndarray
    search: RangeEstimate | None
    drift: Drift | None
    age: int = 0


class StreamInspector:
    """Gives a frame that continues the last one a short inspection.

    That reuses the drift once a few points confirm it, and does not search far beyond the farthest
    surface of the last frame. Near objects are searched for in every frame.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._last: _Frame | None = None

    def __call__(self, left: np.ndarray, right: np.ndarray) -> Inspection:
        """Inspect two (H, W, 3) uint8 RGB images."""
        last, thumbnail = self._last, _thumbnail(left)
        if (
            last is not None
            and last.age < MAX_AGE
            and last.shape == left.shape
            and last.thumbnail @ thumbnail >= MIN_LIKENESS
            and (found := self._as_before(left, right, last))
        ):
            self._last = replace(last, thumbnail=thumbnail, search=found.search, age=last.age + 1)
            return found
        found = inspect_pair(left, right, self._workspace, last.drift if last else None)
        self._last = _Frame(left.shape, thumbnail, found.search, found.drift)
        return found

    def _as_before(
        self, left_image: np.ndarray, right_image: np.ndarray, last: _Frame
    ) -> Inspection | None:
        """The short inspection. None if something has changed."""
        if last.search is None or last.search.consistency < POOR_CONSISTENCY:
            return None
        left, right = together(
            lambda: census_image(left_image),
            lambda: (
                without_drift(cv2.cvtColor(right_image, cv2.COLOR_RGB2GRAY), last.drift)
                if last.drift
                else census_image(right_image)
            ),
        )
        margin = left.grey.shape[1] / 32
        found = estimate_range(left, right, self._workspace, last.search.low - margin)
        if found is None or found.consistency < 0.9 * last.search.consistency:
            return None
        if found.low < last.search.low - margin / 2:  # There may be more beyond the margin.
            return None
        starts, ends = found.correspondences
        starts, ends = refine_matches(left.grey, right.grey, (starts[::3], ends[::3]))
        if len(starts) < MIN_MATCHES:
            return None
        offsets = ends[:, 1] - starts[:, 1]
        halves = [part for axis in starts.T for part in np.array_split(offsets[axis.argsort()], 2)]
        aligned = max(abs(np.median(half)) for half in halves) <= MAX_OFFSET
        return Inspection(left, right, found, last.drift) if aligned else None


def _thumbnail(image: np.ndarray) -> np.ndarray:
    """A unit vector of coarse brightness. The product of two of them is their correlation."""
    cells = cv2.resize(image[::4, ::4, 1], (16, 8), interpolation=cv2.INTER_AREA).ravel()
    return (cells - cells.mean()) / (cells.std() * len(cells) ** 0.5 + 1e-6)
