"""Semi-global matching (Hirschmüller, 2008) of census codes, with 32 disparities per instruction.

Costs are aggregated along four paths: down, up, rightwards and leftwards. Costs are bytes and sums
saturate at 255. That loses nothing, because only sums near a pixel's minimum are ever read.
The image is matched in independent bands of rows. So memory does not grow with the height, all
cores can be used, and the result does not depend on how many there are.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from theodolite.core.threads import thread_map
from theodolite.tasks.stereo.matcher import simd
from theodolite.tasks.stereo.matcher.simd import LANES

CENSUS_RADIUS = 3
CENSUS_BYTES = 6
CENSUS_WINDOW = np.array(
    sorted(
        ((y, x) for y in range(-3, 4) for x in range(-3, 4) if y or x),
        key=lambda offset: max(map(abs, offset)),
    )
)
"""The (y, x) offset of each bit, ring by ring: the first 24 are the 5 x 5 window's."""

UNSEEN_COST = 20
"""The cost of a pixel outside the image or masked: worse than a match, better than chance."""
SLANT_PENALTY = 22
"""SGM's penalty P1, for a step of one disparity."""
JUMP_PENALTY = np.maximum(SLANT_PENALTY, 130 / (1 + np.arange(256) / 14)).astype(np.uint8)
"""SGM's penalty P2 for larger steps, by grey-level difference: it is lower at image edges."""

BAND_ROWS = 64
OVERLAP_ROWS = 12
"""A vertical path starts this many rows outside its band."""
BAND_BYTES = 256 << 20
ALL_BANDS_BYTES = 1024 << 20


@dataclass(frozen=True)
class CensusImage:
    """A grey image with its census transform, which is what the matcher compares."""

    grey: np.ndarray
    """(H, W) uint8."""
    census: np.ndarray
    """(H, 7, W) uint8: six bytes of census code, and a seventh that holds the `unseen` mask."""

    @classmethod
    def of(cls, grey: np.ndarray, unseen: np.ndarray | None = None) -> "CensusImage":
        """Transform an (H, W) uint8 image. `unseen` masks the pixels that show no scene."""
        height, width = grey.shape
        census = np.zeros((height, CENSUS_BYTES + 1, width), np.uint8)
        padded = np.pad(grey, CENSUS_RADIUS, "edge")
        _census(padded, CENSUS_WINDOW + CENSUS_RADIUS, census)
        if unseen is not None:
            census[:, CENSUS_BYTES] = unseen
        return cls(np.ascontiguousarray(grey), census)

    def resized(self, size: tuple[int, int]) -> "CensusImage":
        """Shrink the image to (height, width), and transform it again."""

        def shrink(image: np.ndarray) -> np.ndarray:
            return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)

        unseen = shrink(self.unseen * np.uint8(255)) > 0 if self.unseen.any() else None
        return CensusImage.of(shrink(self.grey), unseen)

    @property
    def unseen(self) -> np.ndarray:
        """(H, W) mask of the pixels that show no scene, such as a black border."""
        return self.census[:, CENSUS_BYTES].view(bool)


class Workspace:
    """Memory for cost volumes, reused between calls: allocating is as slow as filling it."""

    def __init__(self) -> None:
        self._spare: deque[np.ndarray] = deque()

    @contextmanager
    def borrow(self, size: int) -> Iterator[np.ndarray]:
        """Lend `size` bytes that no other thread is using."""
        memory = np.empty(0, np.uint8)
        with suppress(IndexError):
            memory = self._spare.pop()
        if memory.size < size:
            memory = np.empty(size, np.uint8)
        yield memory[:size]
        self._spare.append(memory)


def match_views(
    left: CensusImage, right: CensusImage, low: int, high: int, workspace: Workspace | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The best disparity in `low..high` for each pixel of each view: two (H, W) float32 maps."""
    height, width = left.grey.shape
    count = high - low + 1
    row_bytes = width * (count + -count % LANES)
    bands = -(-height // int(np.clip(BAND_BYTES // row_bytes, 4, BAND_ROWS)))
    rows = -(-height // bands)
    shifts, volumes = np.empty((2, height, width), np.float32), workspace or Workspace()

    def match_band(job: tuple[int, int]) -> None:
        side, top = job
        own, other, first = (right, left, low) if side else (left, right, -high)
        with volumes.borrow(rows * row_bytes) as memory:
            volume = memory.reshape(rows, row_bytes)[: height - top]
            _match_band(own.grey, own.census, other.census, first, count, top, volume, shifts[side])

    jobs = [(side, top) for top in range(0, height, rows) for side in (0, 1)]
    thread_map(match_band, jobs, at_most=max(1, ALL_BANDS_BYTES // (rows * row_bytes)))
    return -shifts[0], shifts[1]


@njit(cache=True, nogil=True)
def _census(padded: np.ndarray, window: np.ndarray, census: np.ndarray) -> None:
    height, _, width = census.shape
    for y in range(height):
        centre = padded[y + CENSUS_RADIUS, CENSUS_RADIUS:]
        for bit in range(len(window)):
            neighbour = padded[y + window[bit, 0], window[bit, 1] :]
            code, value = census[y, bit // 8], np.uint8(1 << bit % 8)
            for x in range(width):
                code[x] |= value if neighbour[x] < centre[x] else np.uint8(0)


@njit(cache=True, nogil=True)
def _row_costs(
    own: np.ndarray, other: np.ndarray, first: int, padding_cost: np.ndarray, costs: np.ndarray
) -> None:
    """Fill `costs[x, k]` with the cost of matching column x to the other's x + first + k."""
    width, depth = own.shape[1], len(padding_cost)
    span = width + depth
    shifted = np.zeros((CENSUS_BYTES + 1, span), np.uint8)
    shifted[CENSUS_BYTES] = 1
    start, stop = max(first, 0), min(first + span, width)
    for plane in range(CENSUS_BYTES + 1):
        source, target = other[plane, start:], shifted[plane, start - first :]
        for x in range(stop - start):
            target[x] = source[x]

    unseen_cost = simd.splat(UNSEEN_COST)
    for x in range(width):
        own_unseen = simd.splat(own[CENSUS_BYTES, x])
        code = (
            simd.splat(own[0, x]),
            simd.splat(own[1, x]),
            simd.splat(own[2, x]),
            simd.splat(own[3, x]),
            simd.splat(own[4, x]),
            simd.splat(own[5, x]),
        )
        for k in range(0, depth, LANES):
            cost = simd.splat(0)
            for plane in range(CENSUS_BYTES):
                theirs = simd.load(shifted, plane * span + x + k)
                cost = simd.add(cost, simd.hamming(code[plane], theirs))
            unseen = simd.add(own_unseen, simd.load(shifted, CENSUS_BYTES * span + x + k))
            cost = simd.where(unseen, unseen_cost, cost)
            simd.store(costs, x * depth + k, simd.add(cost, simd.load(padding_cost, k)))


@njit(inline="always")
def _extend(
    costs: np.ndarray, path: np.ndarray, at: int, before: int, depth: int, min_cost: int, jump: int
) -> int:
    """Extend a path by one pixel, from offset `before` to offset `at`, which may be the same.

    `min_cost` is the minimum cost at `before`, and `jump` is P2. Returns the new minimum cost.
    """
    infinite, slant, cap = simd.splat(255), simd.splat(SLANT_PENALTY), simd.splat(jump)
    base = simd.splat(min_cost)
    lowest, lower, here = infinite, infinite, simd.load(path, before)
    for k in range(0, depth, LANES):
        higher = simd.load(path, before + k + LANES) if k + LANES < depth else infinite
        beside = simd.minimum(simd.lane_before(lower, here), simd.lane_after(here, higher))
        penalty = simd.subtract(simd.minimum(here, simd.add(beside, slant)), base)
        total = simd.add(simd.load(costs, at + k), simd.minimum(penalty, cap))
        simd.store(path, at + k, total)
        lowest = simd.minimum(lowest, total)
        lower, here = here, higher
    return simd.reduce_min(lowest)


@njit(cache=True, nogil=True)
def _extend_vertically(
    costs: np.ndarray,
    grey: np.ndarray,
    grey_before: np.ndarray,
    path: np.ndarray,
    min_costs: np.ndarray,
) -> None:
    depth = len(costs) // len(grey)
    for x in range(len(grey)):
        jump = JUMP_PENALTY[abs(np.int64(grey[x]) - np.int64(grey_before[x]))]
        min_costs[x] = _extend(costs, path, x * depth, x * depth, depth, min_costs[x], jump)


@njit(cache=True, nogil=True)
def _extend_horizontally(
    costs: np.ndarray, grey: np.ndarray, rightwards: np.ndarray, leftwards: np.ndarray
) -> None:
    """Aggregate a row in both directions at once, which hides the latency of each minimum."""
    width = len(grey)
    depth, last = len(costs) // width, width - 1
    # With no penalty for a jump, a path forgets what came before.
    min_a = _extend(costs, rightwards, 0, 0, depth, 0, 0)
    min_b = _extend(costs, leftwards, last * depth, last * depth, depth, 0, 0)
    for a in range(1, width):
        b = last - a
        jump_a = JUMP_PENALTY[abs(np.int64(grey[a]) - np.int64(grey[a - 1]))]
        jump_b = JUMP_PENALTY[abs(np.int64(grey[b]) - np.int64(grey[b + 1]))]
        min_a = _extend(costs, rightwards, a * depth, (a - 1) * depth, depth, min_a, jump_a)
        min_b = _extend(costs, leftwards, b * depth, (b + 1) * depth, depth, min_b, jump_b)


@njit(cache=True, nogil=True, error_model="numpy")
def _choose(
    up: np.ndarray,
    down: np.ndarray,
    rightwards: np.ndarray,
    leftwards: np.ndarray,
    first: int,
    count: int,
    shift: np.ndarray,
) -> None:
    """Give each pixel of a row the shift with the lowest sum, refined by a V-shaped fit."""
    depth = len(up) // len(shift)
    sums = np.empty(depth, np.uint8)
    for x in range(len(shift)):
        lowest = simd.splat(255)
        for k in range(0, depth, LANES):
            at = x * depth + k
            total = simd.add(
                simd.add(simd.load(up, at), simd.load(down, at)),
                simd.add(simd.load(rightwards, at), simd.load(leftwards, at)),
            )
            simd.store(sums, k, total)
            lowest = simd.minimum(lowest, total)
        min_cost, best = simd.reduce_min(lowest), 0
        for k in range(0, depth, LANES):
            lane = simd.first_equal(simd.load(sums, k), simd.splat(min_cost))
            if lane < LANES:
                best = k + lane
                break
        fraction = np.float32(0)
        if 0 < best < count - 1:
            before, after = np.float32(sums[best - 1]), np.float32(sums[best + 1])
            fraction = (before - after) / (
                np.float32(2) * (max(before, after) - np.float32(min_cost))
            )
        shift[x] = np.float32(first + best) + fraction


@njit(cache=True, nogil=True)
def _match_band(
    grey: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    first: int,
    count: int,
    top: int,
    volume: np.ndarray,
    shift: np.ndarray,
) -> None:
    """Fill `len(volume)` rows of `shift` from `top`: x matches the other view's x + shift."""
    height, width = grey.shape
    bottom, row_bytes = top + len(volume), volume.shape[1]
    padding_cost = np.zeros(row_bytes // width, np.uint8)
    padding_cost[count:] = 255
    costs, min_costs = np.empty(row_bytes, np.uint8), np.zeros(width, np.uint8)
    vertical = np.zeros(row_bytes, np.uint8)
    rightwards, leftwards = np.zeros_like(vertical), np.zeros_like(vertical)

    for y in range(min(bottom + OVERLAP_ROWS, height) - 1, top - 1, -1):
        _row_costs(own[y], other[y], first, padding_cost, costs)
        _extend_vertically(costs, grey[y], grey[min(y + 1, height - 1)], vertical, min_costs)
        if y < bottom:
            for at in range(0, row_bytes, LANES):
                simd.store(volume, (y - top) * row_bytes + at, simd.load(vertical, at))

    vertical[:], min_costs[:] = 0, 0
    for y in range(max(top - OVERLAP_ROWS, 0), bottom):
        # Computing the costs again is faster than fetching them from memory.
        _row_costs(own[y], other[y], first, padding_cost, costs)
        _extend_vertically(costs, grey[y], grey[max(y - 1, 0)], vertical, min_costs)
        if y >= top:
            _extend_horizontally(costs, grey[y], rightwards, leftwards)
            _choose(volume[y - top], vertical, rightwards, leftwards, first, count, shift[y])
