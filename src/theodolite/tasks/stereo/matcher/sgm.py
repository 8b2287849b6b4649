"""Semi-global matching (Hirschmüller, 2008) of census codes, with 32 disparities per instruction.

Costs are aggregated along four paths: down, up, rightwards and leftwards. Costs are bytes and sums
saturate at 255. That loses nothing, because only sums near a pixel's minimum are ever read.
The image is matched in independent bands of rows. So memory does not grow with the height, all
cores can be used, and the result does not depend on how many there are.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil

import cv2
import numpy as np

from theodolite.core import threads
from theodolite.core.kernels import njit
from theodolite.tasks.stereo.matcher import simd
from theodolite.tasks.stereo.matcher.simd import LANES, Lanes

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
KEPT_BYTES = 64 << 20
"""A larger band's memory is freed after the match, which leaves room for the network."""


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
        # The margin on the right has room for a vector that starts at the last column.
        top, right = CENSUS_RADIUS, CENSUS_RADIUS + LANES
        padded = cv2.copyMakeBorder(grey, top, top, top, right, cv2.BORDER_REPLICATE)
        _census(padded, CENSUS_WINDOW @ (padded.shape[1], 1), census)
        if unseen is not None:
            census[:, CENSUS_BYTES] = unseen
        return cls(np.ascontiguousarray(grey), census)

    def resized(self, size: tuple[int, int]) -> "CensusImage":
        """Shrink the image to (height, width), and transform it again."""

        def shrink(image: np.ndarray) -> np.ndarray:
            return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)

        unseen = shrink(self.unseen * np.uint8(255)) > 0 if self.unseen.any() else None
        return CensusImage.of(shrink(self.grey), unseen)

    def rows(self, chosen: slice) -> "CensusImage":
        """Some of the rows. Their codes are still those of the whole image."""
        return CensusImage(*map(np.ascontiguousarray, (self.grey[chosen], self.census[chosen])))

    @property
    def unseen(self) -> np.ndarray:
        """(H, W) mask of the pixels that show no scene, such as a black border."""
        return self.census[:, CENSUS_BYTES].view(bool)


class Workspace:
    """Memory for cost volumes, reused between calls: allocating is as slow as filling it."""

    def __init__(self) -> None:
        self._spare: deque[np.ndarray] = deque()

    def reserve(self, count: int, size: int) -> None:
        """Have `count` blocks of at least `size` bytes to lend.

        The caller's thread allocates them, since it could not reuse what another thread frees.
        """
        self._spare = deque(memory for memory in self._spare if memory.size >= size)
        for _ in range(count - len(self._spare)):
            memory = np.empty(size + LANES, np.uint8)
            self._spare.append(memory[-memory.ctypes.data % LANES :][:size])  # Aligned is faster.

    @contextmanager
    def borrow(self, size: int) -> Iterator[np.ndarray]:
        """Lend `size` reserved bytes that no other thread is using."""
        memory = self._spare.pop()
        yield memory[:size]
        self._spare.append(memory)


def match_views(
    left: CensusImage,
    right: CensusImage,
    low: int,
    high: int,
    workspace: Workspace | None = None,
    *,
    right_step: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """The best disparity in `low..high` for each pixel of each view: two (H, W) float32 maps.

    The right view's map has only every `right_step`-th row.
    """
    width, count = left.grey.shape[1], high - low + 1
    row_bytes = 2 * width * (count + -count % LANES)
    most = int(np.clip(BAND_BYTES // row_bytes, 4, BAND_ROWS))
    sparse = [view.rows(np.s_[::right_step]) for view in (right, left)]
    sides = (left, right, -high), (sparse[0], sparse[1], low)
    shifts = [np.empty(own.grey.shape, np.float32) for own, *_ in sides]
    band_rows = [ceil(len(shift) / ceil(len(shift) / most)) for shift in shifts]
    rows = max(band_rows)
    volumes = workspace if workspace and rows * row_bytes <= KEPT_BYTES else Workspace()

    def match_band(job: tuple[int, int]) -> None:
        side, top = job
        (own, other, first), shift = sides[side], shifts[side]
        with volumes.borrow(rows * row_bytes) as memory:
            volume = memory.reshape(rows, 2, -1)[: min(band_rows[side], len(shift) - top)]
            _match_band(own.grey, own.census, other.census, first, count, top, volume, shift)

    jobs = [(side, top) for side in (0, 1) for top in range(0, len(shifts[side]), band_rows[side])]
    at_once = min(threads.core_count(), len(jobs), max(1, ALL_BANDS_BYTES // (rows * row_bytes)))
    volumes.reserve(at_once, rows * row_bytes)
    threads.thread_map(match_band, jobs, at_most=at_once)
    return -shifts[0], shifts[1]


@njit(cache=True, nogil=True)
def _census(padded: np.ndarray, offsets: np.ndarray, census: np.ndarray) -> None:
    """Set each bit whose neighbour, `offsets[bit]` bytes away in `padded`, is darker."""
    height, _, width = census.shape
    row, nothing = np.empty(width + LANES, np.uint8), simd.splat(0)
    for y in range(height):
        start = (y + CENSUS_RADIUS) * padded.shape[1] + CENSUS_RADIUS
        for plane in range(CENSUS_BYTES):
            for x in range(0, width, LANES):
                centre, code = simd.load(padded, start + x), nothing
                for bit in range(8):
                    neighbour = simd.load(padded, start + x + offsets[8 * plane + bit])
                    darker = simd.subtract(centre, simd.minimum(centre, neighbour))
                    code = simd.add(code, simd.where(darker, simd.splat(1 << bit), nothing))
                simd.store(row, x, code)
            for x in range(width):
                census[y, plane, x] = row[x]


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
def _step(cost: Lanes, lower: Lanes, here: Lanes, higher: Lanes, base: Lanes, jump: Lanes) -> Lanes:
    """SGM's recurrence: a path's cost at a pixel, from its costs at the pixel before.

    There, `here` lies between the vectors `lower` and `higher`, and `base` is the minimum.
    """
    beside = simd.minimum(simd.lane_before(lower, here), simd.lane_after(here, higher))
    smooth = simd.minimum(here, simd.add(beside, simd.splat(SLANT_PENALTY)))
    return simd.add(cost, simd.minimum(simd.subtract(smooth, base), jump))


@njit(cache=True, nogil=True)
def _jump_penalties(grey: np.ndarray, grey_before: np.ndarray, jumps: np.ndarray) -> None:
    for x in range(len(grey)):
        jumps[x] = JUMP_PENALTY[max(grey[x], grey_before[x]) - min(grey[x], grey_before[x])]


@njit(cache=True, nogil=True)
def _extend_vertically(
    costs: np.ndarray, jumps: np.ndarray, before: np.ndarray, path: np.ndarray, bases: np.ndarray
) -> None:
    """Extend a path in every column, from the row `before` into `path`, which may be the same."""
    depth, infinite = len(costs) // len(bases), simd.splat(255)
    for x in range(len(bases)):
        base, jump, stop = simd.splat(bases[x]), simd.splat(jumps[x]), (x + 1) * depth
        lowest, lower, here = infinite, infinite, simd.load(before, x * depth)
        for at in range(x * depth, stop, LANES):
            higher = simd.load(before, at + LANES) if at + LANES < stop else infinite
            total = _step(simd.load(costs, at), lower, here, higher, base, jump)
            simd.store(path, at, total)
            lowest, lower, here = simd.minimum(lowest, total), here, higher
        bases[x] = simd.reduce_min(lowest)


@njit(cache=True, nogil=True)
def _add_horizontal_paths(costs: np.ndarray, jumps: np.ndarray, sums: np.ndarray) -> None:
    """Add a row's two paths to `sums`. Running both at once hides the latency of each minimum.

    `jumps[x]` is the penalty between the columns x - 1 and x.
    """
    width, infinite = len(jumps) - 1, simd.splat(255)
    depth = len(costs) // width
    # Each path is needed at one pixel only. An infinite vector follows it.
    path_a, path_b = np.zeros(depth + LANES, np.uint8), np.zeros(depth + LANES, np.uint8)
    path_a[depth:], path_b[depth:] = 255, 255
    base_a = base_b = simd.splat(0)
    for a in range(width):
        b = width - 1 - a
        jump_a, jump_b = simd.splat(jumps[a]), simd.splat(jumps[b + 1])
        lowest_a, lower_a, here_a = infinite, infinite, simd.load(path_a, 0)
        lowest_b, lower_b, here_b = infinite, infinite, simd.load(path_b, 0)
        for k in range(0, depth, LANES):
            at, higher = a * depth + k, simd.load(path_a, k + LANES)
            total = _step(simd.load(costs, at), lower_a, here_a, higher, base_a, jump_a)
            simd.store(path_a, k, total)
            simd.store(sums, at, simd.add(simd.load(sums, at), total))
            lowest_a, lower_a, here_a = simd.minimum(lowest_a, total), here_a, higher

            at, higher = b * depth + k, simd.load(path_b, k + LANES)
            total = _step(simd.load(costs, at), lower_b, here_b, higher, base_b, jump_b)
            simd.store(path_b, k, total)
            simd.store(sums, at, simd.add(simd.load(sums, at), total))
            lowest_b, lower_b, here_b = simd.minimum(lowest_b, total), here_b, higher
        base_a = simd.splat(simd.reduce_min(lowest_a))
        base_b = simd.splat(simd.reduce_min(lowest_b))


@njit(cache=True, nogil=True, error_model="numpy")
def _choose(sums: np.ndarray, down: np.ndarray, first: int, count: int, shift: np.ndarray) -> None:
    """Add the last path, and give each pixel the shift with the lowest sum, by a V-shaped fit."""
    width = len(shift)
    depth, minima = len(sums) // width, np.empty(width, np.uint8)
    for x in range(width):
        lowest = simd.splat(255)
        for at in range(x * depth, (x + 1) * depth, LANES):
            total = simd.add(simd.load(sums, at), simd.load(down, at))
            simd.store(sums, at, total)
            lowest = simd.minimum(lowest, total)
        minima[x] = simd.reduce_min(lowest)
    for x in range(width):
        best, lowest = 0, simd.splat(minima[x])
        for k in range(depth - LANES, -1, -LANES):  # Stopping early would be mispredicted.
            lane = simd.first_equal(simd.load(sums, x * depth + k), lowest)
            best = k + lane if lane < LANES else best
        fraction = np.float32(0)
        if 0 < best < count - 1:
            at = x * depth + best
            before, after = np.int32(sums[np.uintp(at - 1)]), np.int32(sums[np.uintp(at + 1)])
            fraction = np.float32(before - after) / np.float32(2 * (max(before, after) - minima[x]))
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
    """Fill `len(volume)` rows of `shift` from `top`: x matches the other view's x + shift.

    `volume` is (rows, 2, bytes): room for each row's costs, and for the sum of its paths.
    """
    height, width = grey.shape
    bottom, row_bytes = top + len(volume), volume.shape[2]
    padding_cost = np.zeros(row_bytes // width, np.uint8)
    padding_cost[count:] = 255
    outside, vertical = np.empty(row_bytes, np.uint8), np.zeros(row_bytes, np.uint8)
    bases, jumps = np.zeros(width, np.uint8), np.zeros(width + 1, np.uint8)

    before = vertical
    for y in range(min(bottom + OVERLAP_ROWS, height) - 1, top - 1, -1):
        costs = volume[y - top, 0] if y < bottom else outside
        path = volume[y - top, 1] if y < bottom else vertical
        _row_costs(own[y], other[y], first, padding_cost, costs)
        _jump_penalties(grey[y], grey[min(y + 1, height - 1)], jumps)
        _extend_vertically(costs, jumps, before, path, bases)
        before = path

    vertical[:], bases[:] = 0, 0
    for y in range(max(top - OVERLAP_ROWS, 0), bottom):
        costs = volume[y - top, 0] if y >= top else outside
        if y < top:
            _row_costs(own[y], other[y], first, padding_cost, costs)
        _jump_penalties(grey[y], grey[max(y - 1, 0)], jumps)
        _extend_vertically(costs, jumps, vertical, vertical, bases)
        if y >= top:
            _jump_penalties(grey[y, 1:], grey[y], jumps[1:])
            _add_horizontal_paths(costs, jumps, volume[y - top, 1])
            _choose(volume[y - top, 1], vertical, first, count, shift[y])
