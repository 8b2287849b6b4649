"""The steps between the default network's layers, compiled for the CPU.

They give the numbers of `candidates.py` and `network.py`, which serve training, GPUs and export.
As tensor operations these steps take longer than the layers, mostly to move memory.
Arrays are contiguous and have no batch axis. K counts candidates, and N cells. Unsigned indices
skip numba's test for negative ones.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from theodolite.core.kernels import njit
from theodolite.tasks.stereo.selector.layout import EVIDENCE, HEAD_GAIN, SAME_SURFACE

DIFFERENCE, COST, RESIDUAL, NEARER, TRUST, COLOUR_GAP, SUPPORT = range(EVIDENCE)
"""The kinds of evidence, in the order in which the network reads them."""

f32 = np.float32
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return types.int32(types.int32), lambda _, builder, __, values: builder.ctpop(values[0])


@kernel
def signed_log(values: np.ndarray) -> None:
    """Replace x by sign(x) log(1 + |x|). The C library's logarithm would not be vectorised."""
    flat = values.reshape(-1)
    for n in range(len(flat)):
        # Split 1 + |x| into a power of 2 and a factor near 1, for which the series is short.
        bits = f32(f32(1) + abs(flat[n])).view(np.int32)
        power = np.int32(bits - 0x3F3504F3) >> 23
        factor = np.int32(bits - (power << 23)).view(np.float32)
        ratio = (factor - f32(1)) / (factor + f32(1))
        square = ratio * ratio
        series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
        flat[n] = np.copysign(f32(np.int32(power)) * f32(np.log(2)) + ratio * series, flat[n])


@kernel
def upsample_belief(coarse: np.ndarray, fine: np.ndarray) -> None:
    """Double a (2, h, w) disparity and confidence. Only smooth disparity is interpolated."""
    height, width = coarse.shape[1:]
    for y in range(fine.shape[1]):
        above, below = coarse[0, y // 2], coarse[0, min((y + 1) // 2, height - 1)]
        confidence = coarse[1, y // 2]
        for x in range(fine.shape[2]):
            left, right = np.uintp(x >> 1), np.uintp(min((x + 1) >> 1, width - 1))
            smooth = (above[left] + above[right] + (below[left] + below[right])) * f32(0.25)
            fine[0, y, x] = smooth if abs(smooth - above[left]) < f32(1.5) else above[left]
            fine[1, y, x] = confidence[left]


@kernel
def read_candidates(
    maps: np.ndarray,
    trusts: np.ndarray,
    colour: np.ndarray,
    sources: np.ndarray,
    cells: tuple[np.ndarray, np.ndarray],
    candidates: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """Fill the (K, N) candidates of some cells, and the evidence that needs no right view.

    Args:
        maps: the round's disparity maps. The first is the current estimate.
        trusts: the round's confidence maps.
        colour: the left view at the round's stride.
        sources: for each candidate, its map, its confidence map, and its (y, x) offset in them.
        cells: the row and the column of each cell.
        candidates: the result.
        evidence: (EVIDENCE, K, N). It gets the trust, and the difference and the colour gap
            before their logarithm.
    """
    (rows, columns), (height, width) = cells, maps.shape[1:]
    red, green, blue = colour[0].ravel(), colour[1].ravel(), colour[2].ravel()
    own, read = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    for n in range(len(rows)):
        own[n] = rows[n] * width + columns[n]
    for k in range(len(sources)):
        down, across = sources[k, 2], sources[k, 3]
        for n in range(len(rows)):
            y, x = min(max(rows[n] + down, 0), height - 1), max(columns[n] + across, 0)
            read[n] = y * width + min(x, width - 1)
        disparity, trust = maps[sources[k, 0]].ravel(), trusts[sources[k, 1]].ravel()
        for n in range(len(rows)):
            candidates[k, n] = disparity[read[n]]
            evidence[TRUST, k, n] = f32(2) * trust[read[n]] - f32(1)
        for n in range(len(rows)):
            evidence[DIFFERENCE, k, n] = candidates[k, n] - candidates[0, n]
            evidence[COLOUR_GAP, k, n] = 0
        for n in range(len(rows) if down or across else 0):
            a, b = own[n], read[n]
            gap = abs(red[a] - red[b]) + abs(green[a] - green[b]) + abs(blue[a] - blue[b])
            evidence[COLOUR_GAP, k, n] = f32(4) * gap


@kernel
def match_candidates(
    candidates: np.ndarray,
    pixels: tuple[np.ndarray, np.ndarray],
    codes: tuple[np.ndarray, np.ndarray],
    details: tuple[np.ndarray, np.ndarray],
    of_right: np.ndarray,
    wide: bool,
    measures: np.ndarray,
) -> None:
    """Fill the (3, K, N) measures of `match_evidence`, the last one before its logarithm.

    Args:
        candidates: (K, N) disparities.
        pixels: the row and the column of each cell's pixel.
        codes: both views' (2, H, W) census codes.
        details: both views' (1, H, W) normalised grey levels.
        of_right: the right view's (1, H, W) disparity.
        wide: whether to compare the outer half of the codes too.
        measures: the result.
    """
    (rows, columns), width, count = pixels, of_right.shape[2], candidates.shape[1]
    inner, outer = codes[1][0].ravel(), codes[1][1].ravel()
    detail, disparity = details[1].ravel(), of_right.ravel()
    own_code, own_detail = np.empty((2, count), np.int32), np.empty(count, np.float32)
    for n in range(count):
        y, x = np.uintp(rows[n]), np.uintp(columns[n])
        own_code[0, n], own_code[1, n] = codes[0][0, y, x], codes[0][1, y, x]
        own_detail[n] = details[0][0, y, x]

    # Only the middle loop reads scattered pixels, so the other two are vectorised.
    read, inside = np.empty(count, np.uint32), np.empty(count, np.bool_)
    code, seen = np.empty((2, count), np.int32), np.empty((2, count), np.float32)
    outer_bits, unit = np.int32(-1 if wide else 0), f32(1 / 8 if wide else 1 / 4)
    for k in range(len(candidates)):
        for n in range(count):
            column = f32(columns[n]) + f32(1.5) - candidates[k, n]
            inside[n] = (column >= f32(1)) & (column < f32(width + 1))
            read[n] = rows[n] * width + np.int32(column if inside[n] else f32(1)) - 1
        for n in range(count):
            at = read[n]
            code[0, n], code[1, n] = inner[at], outer[at]
            seen[0, n], seen[1, n] = detail[at], disparity[at]
        for n in range(count):
            bits = _count_bits(np.int32(code[0, n] ^ own_code[0, n]))
            bits += _count_bits(np.int32((code[1, n] ^ own_code[1, n]) & outer_bits))
            residual, nearer = abs(seen[0, n] - own_detail[n]), seen[1, n] - candidates[k, n]
            visible = inside[n] & (nearer == nearer)
            measures[0, k, n] = f32(np.int32(bits)) * unit - f32(2) if visible else f32(0)
            measures[1, k, n] = residual - f32(0.5) if visible else f32(0)
            measures[2, k, n] = nearer if visible else f32(0)


@kernel
def agreeing_weight(candidates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each of (K, N) candidates, sum the weights of those within 3 px, the nearer the more."""
    total = np.zeros(weights.shape, np.float32)
    for start in range(0, candidates.shape[1], 512):  # So many cells stay in the cache.
        for k in range(len(candidates)):
            for other in range(len(candidates)):
                for offset in range(min(512, candidates.shape[1] - start)):
                    n = np.uintp(start + offset)
                    distance = abs(candidates[k, n] - candidates[other, n]) * f32(1 / 3)
                    total[k, n] += max(f32(1) - distance, f32(0)) * weights[other, n]
    return total


@kernel
def find_windows(
    rows: np.ndarray, columns: np.ndarray, positions: np.ndarray, windows: np.ndarray
) -> None:
    """Fill the (M, 9) `windows` of a list's first cells with their neighbours' places, from 1.

    `positions` is a map of zeros to work in, with a border of one cell.
    """
    for n in range(len(rows)):
        positions[rows[n] + 1, columns[n] + 1] = n + 1
    for n in range(len(windows)):
        for tap in range(9):
            windows[n, tap] = positions[rows[n] + tap // 3, columns[n] + tap % 3]


@kernel
def relative_scores(evidence: np.ndarray, decided: np.ndarray) -> np.ndarray:
    """Each candidate's score minus the best, from (EVIDENCE, K, N) and the layers' output."""
    count, cells = evidence.shape[1], decided.shape[1]
    scores, best = np.empty((count, cells), np.float32), np.full(cells, -np.inf, np.float32)
    for k in range(count):
        for n in range(cells):
            score = decided[k, n]
            for kind in range(EVIDENCE):
                score += evidence[kind, k, n] * decided[np.uintp(count + kind), n]
            scores[k, n] = score
        for n in range(cells):
            best[n] = max(best[n], scores[k, n])
    for k in range(count):
        for n in range(cells):  # The limit keeps the odds clear of slow subnormal numbers.
            scores[k, n] = max((scores[k, n] - best[n]) * f32(HEAD_GAIN), f32(-50))
    return scores


@kernel
def choose(candidates: np.ndarray, odds: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Average the (K, N) candidates near the one with the most votes, weighted by their odds."""
    count, cells = odds.shape
    chosen, most = np.zeros(cells, np.float32), np.zeros(cells, np.float32)
    for k in range(count):
        for n in range(cells):
            candidate, leader = candidates[k, n], chosen[n]
            chosen[n] = candidate if votes[k, n] > most[n] else leader
            most[n] = max(most[n], votes[k, n])
    moment, total = np.zeros(cells, np.float32), np.zeros(cells, np.float32)
    for k in range(count):
        for n in range(cells):
            offset = candidates[k, n] - chosen[n]
            weight = (odds[k, n] + f32(1e-12)) * f32(abs(offset) < f32(SAME_SURFACE))
            moment[n] += weight * offset
            total[n] += weight
    for n in range(cells):
        chosen[n] += moment[n] / total[n]
    return chosen
