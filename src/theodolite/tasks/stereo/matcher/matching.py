"""Match two views in both directions, keep the consistent matches, and rate them."""

from dataclasses import dataclass

import cv2
import numpy as np

from theodolite.core.kernels import njit
from theodolite.core.threads import thread_map
from theodolite.tasks.stereo.matcher.holes import (
    cross_check,
    fill_holes,
    remove_speckles,
    warp_to_right,
    with_odd_rows,
)
from theodolite.tasks.stereo.matcher.repeats import bridge_pits
from theodolite.tasks.stereo.matcher.sgm import (
    CENSUS_BYTES,
    CENSUS_RADIUS,
    CensusImage,
    Workspace,
    match_views,
)

SPECKLE_PIXELS = 50
BLACK = 3
"""The highest grey level that counts as black, allowing for compression noise."""

_BITS_SET = np.bitwise_count(np.arange(256, dtype=np.uint8))


@dataclass(frozen=True)
class Matches:
    """The matcher's (H, W) float32 disparity maps, and the views that they came from."""

    left: CensusImage
    right: CensusImage
    unchecked: np.ndarray
    """The left view's best match at every pixel."""
    checked: np.ndarray
    """The left view's disparity, with NaN where the left-right check failed."""
    of_right: np.ndarray
    """The right view's best match, with NaN in its black border."""

    @classmethod
    def from_map(cls, left: CensusImage, right: CensusImage, raw: np.ndarray) -> "Matches":
        """Use a left disparity map from another source, such as a depth camera. NaN marks holes."""
        return cls(left, right, fill_holes(raw), raw, fill_holes(warp_to_right(raw)))

    def rows(self, chosen: slice) -> "Matches":
        """The matches in some rows."""
        maps = self.unchecked[chosen], self.checked[chosen], self.of_right[chosen]
        return Matches(self.left.rows(chosen), self.right.rows(chosen), *maps)

    def dense(self) -> np.ndarray:
        """The checked map with its holes filled."""
        return cv2.medianBlur(fill_holes(self.checked), 5)

    def confidence(self) -> np.ndarray:
        """A confidence from 0 (holes, blank surfaces) to 1 (nearby census codes all agree)."""
        costs = _match_costs(self.left.census, self.right.census, self.checked)
        agreement = np.clip((24 - cv2.blur(costs, (5, 5)).astype(np.float32)) / 16, 0, 1)
        return agreement * ~np.isnan(self.checked)


def census_image(image: np.ndarray) -> CensusImage:
    """Convert an (H, W, 3) uint8 RGB image for the matcher, and mask its black border."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return CensusImage.of(grey, black_border(grey))


def black_border(grey: np.ndarray) -> np.ndarray | None:
    """A mask of the black border that rectification leaves, grown by the census radius, or None.

    Its outline is the strongest edge in both views, and has nothing to do with the scene.
    """
    frame = np.ones(grey.shape, bool)
    frame[1:-1, 1:-1] = False
    black = grey <= BLACK
    enough = min(grey.shape) // 4
    if np.count_nonzero(black & frame) <= enough:
        return None
    count, regions = cv2.connectedComponents(black.view(np.uint8), connectivity=8)
    is_border = np.bincount(regions[frame & black], minlength=count) > enough
    kernel = np.ones((2 * CENSUS_RADIUS + 1,) * 2, np.uint8)
    return cv2.dilate(is_border[regions].view(np.uint8), kernel)


def match(
    left: CensusImage,
    right: CensusImage,
    low: int,
    high: int,
    workspace: Workspace | None = None,
    *,
    even_rows: bool = False,
) -> Matches:
    """Match two views over the disparities from `low` to `high`, both included.

    The right view's map only checks the left's, so every second row of it is interpolated. That is
    not done if the views are `even_rows` already, and then the filters are smaller too.
    """
    step, median, speckle = (1, 3, SPECKLE_PIXELS // 2) if even_rows else (2, 5, SPECKLE_PIXELS)
    of_left, of_right = match_views(left, right, low, high, workspace, right_step=step)
    if step > 1:
        [of_right] = with_odd_rows(of_right[None], right.grey)
    of_left, of_right = thread_map(lambda side: cv2.medianBlur(side, median), (of_left, of_right))
    of_right[right.unseen] = np.nan
    checked = cross_check(of_left, of_right)
    checked[left.unseen] = np.nan
    checked = remove_speckles(checked, speckle)
    bridge_pits(checked, of_right, left.grey, right.grey)
    return Matches(left, right, of_left, checked, of_right)


@njit(cache=True, nogil=True)
def _match_costs(left: np.ndarray, right: np.ndarray, checked: np.ndarray) -> np.ndarray:
    """The Hamming distance of each match. Holes and blank pixels get 24, as if by chance."""
    costs = np.full(checked.shape, 24, np.uint8)
    for y in range(checked.shape[0]):
        for x in range(checked.shape[1]):
            if 0 <= x - checked[y, x] + 0.5 < checked.shape[1]:
                column, cost, code = np.uintp(int(x - checked[y, x] + 0.5)), 0, 0
                for plane in range(CENSUS_BYTES):
                    cost += _BITS_SET[left[y, plane, x] ^ right[y, plane, column]]
                    code |= left[y, plane, x]
                if code:
                    costs[y, x] = cost
    return costs
