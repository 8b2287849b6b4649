"""Our decoder: it groups OpenPose's maps into people without upsampling them.

A Gaussian fit gives each peak a sub-cell position. A link is scored only on the cells that its
limb's training target would cover. The best links of all limbs are joined first.
"""

import numpy as np

from theodolite.core.kernels import njit
from theodolite.tasks.pose.openpose.config import STRIDE
from theodolite.tasks.pose.skeleton import LIMBS

JOINTS = 18
MIN_PEAK = 0.1
MAX_PEAKS = 500
"""The most peaks that are kept for each joint. It bounds the time spent on noisy maps."""
MIN_ALIGNMENT = 0.05
"""The field along a limb must exceed this at all but one of the limb's `SAMPLES` points."""
SAMPLES = 10
SHORT_LINK_SCORE = 0.3
"""The score of a limb that is too short to cover any cell."""
MIN_JOINTS = 3
MIN_MEAN_SCORE = 0.2
"""The minimum sum of a person's peak and link scores, divided by their number of joints."""


def decode(fields: np.ndarray, heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group part affinity fields (38, h, w) and heatmaps (19, h, w) into people.

    Returns:
        (N, 18, 3) joints as x and y in the pixels of the network's input and the peak's height,
        zero where missing; and (N,) scores, which are near 1 for a fully visible person.
    """
    fields, heat = (np.ascontiguousarray(maps, np.float32) for maps in (fields, heat))
    peaks, counts = _find_peaks(heat)
    links, scores = _find_links(fields, peaks, counts, LIMBS)
    members, totals = _group(links, scores, np.argsort(-scores, kind="stable"), counts, LIMBS)

    present = members >= 0
    people = peaks[np.arange(JOINTS), members] * present[..., None]
    people[present, :2] = people[present, :2] * STRIDE + (STRIDE - 1) / 2
    totals, sizes = totals + people[..., 2].sum(axis=1), present.sum(axis=1)
    kept = (sizes >= MIN_JOINTS) & (totals >= MIN_MEAN_SCORE * sizes)
    return people[kept], totals[kept] / (JOINTS + len(LIMBS))


@njit(cache=True, nogil=True)
def _find_peaks(heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (18, MAX_PEAKS, 3) peaks as x, y in cells and height, and each joint's count."""
    _, height, width = heat.shape
    peaks, counts = np.zeros((JOINTS, MAX_PEAKS, 3), np.float32), np.zeros(JOINTS, np.int64)
    for joint in range(JOINTS):
        values, own = heat[joint], peaks[joint]
        for y in range(height):
            for x in range(width):
                value = values[y, x]
                if not (value > MIN_PEAK and _is_local_max(values, y, x)):
                    continue
                dx, gain_x = _refine(values[y, :], x)
                dy, gain_y = _refine(values[:, x], y)
                value = min(value * gain_x * gain_y, 1.0)
                slot = counts[joint]
                if slot < MAX_PEAKS:
                    counts[joint] += 1
                else:
                    slot = own[:, 2].argmin()
                if value > own[slot, 2]:
                    own[slot, 0], own[slot, 1], own[slot, 2] = x + dx, y + dy, value
    return peaks, counts


@njit(cache=True, nogil=True)
def _is_local_max(values: np.ndarray, y: int, x: int) -> bool:
    """Whether no neighbouring cell is higher. Among equal cells, only the first is a maximum."""
    for row in range(max(y - 1, 0), min(y + 2, values.shape[0])):
        for column in range(max(x - 1, 0), min(x + 2, values.shape[1])):
            earlier = row < y or (row == y and column < x)
            neighbour = values[row, column]
            if neighbour > values[y, x] or (earlier and neighbour == values[y, x]):
                return False
    return True


@njit(cache=True, nogil=True)
def _refine(line: np.ndarray, at: int) -> tuple[float, float]:
    """Fit a Gaussian to three cells. Return its offset from `at`, and its relative height."""
    if len(line) < 3:
        return 0.0, 1.0
    middle = min(max(at, 1), len(line) - 2)
    floor = 1e-3 * line[at]
    before = np.log(max(line[middle - 1], floor))
    centre = np.log(max(line[middle], floor))
    after = np.log(max(line[middle + 1], floor))
    curvature = 2 * centre - before - after
    if not curvature > 1e-6:
        return 0.0, 1.0
    top = middle - at + (after - before) / (2 * curvature)
    shift = min(max(top, -0.5), 0.5)
    return shift, min(np.exp(curvature * shift * (top - shift / 2)), 1.2)


@njit(cache=True, nogil=True)
def _find_links(
    fields: np.ndarray, peaks: np.ndarray, counts: np.ndarray, limbs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return all plausible links as (K, 3) limb, first peak and second peak, and (K,) scores."""
    capacity = 0
    for limb in range(len(limbs)):
        capacity += counts[limbs[limb, 0]] * counts[limbs[limb, 1]]
    links, scores, found = np.empty((capacity, 3), np.int32), np.empty(capacity, np.float32), 0
    for limb in range(len(limbs)):
        a, b = limbs[limb, 0], limbs[limb, 1]
        field = fields[2 * limb : 2 * limb + 2]
        for first in range(counts[a]):
            for second in range(counts[b]):
                score = _line_integral(field, peaks[a, first], peaks[b, second])
                if score > 0:
                    links[found, 0], links[found, 1], links[found, 2] = limb, first, second
                    scores[found] = score
                    found += 1
    return links[:found], scores[:found]


@njit(cache=True, nogil=True)
def _line_integral(field: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
    """Average a (2, h, w) field's component along a limb. Return 0 if the field has gaps.

    Cells beyond the limb's ends are left out of the interpolation. They are trained to be zero,
    and would dominate the short limbs of a face.
    """
    _, height, width = field.shape
    length = np.hypot(end[0] - start[0], end[1] - start[1])
    if length < 1e-3:
        return SHORT_LINK_SCORE
    ux, uy = (end[0] - start[0]) / length, (end[1] - start[1]) / length
    total, samples, gaps = 0.0, 0, 0
    for step in range(SAMPLES):
        along = length * (step + 0.5) / SAMPLES
        x, y = start[0] + along * ux, start[1] + along * uy
        left, top = int(np.floor(x)), int(np.floor(y))
        value, weights = 0.0, 0.0
        for row in range(max(top, 0), min(top + 2, height)):
            for column in range(max(left, 0), min(left + 2, width)):
                if 0 <= (column - start[0]) * ux + (row - start[1]) * uy <= length:
                    weight = (1 - abs(x - column)) * (1 - abs(y - row))
                    value += weight * (field[0, row, column] * ux + field[1, row, column] * uy)
                    weights += weight
        if weights > 1e-3:
            total, samples = total + value / weights, samples + 1
            gaps += value <= MIN_ALIGNMENT * weights
            if gaps > 1:
                return 0.0
    return min(total / samples, 1.0) if samples else SHORT_LINK_SCORE


@njit(cache=True, nogil=True)
def _group(
    links: np.ndarray, scores: np.ndarray, order: np.ndarray, counts: np.ndarray, limbs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Join peaks into groups. Return each group's peak per joint, or -1, and its links' score.

    Every peak starts as its own group, and a link joins two groups that have no joint in common.
    So no peak ever belongs to two people.
    """
    members = np.full((counts.sum(), JOINTS), -1, np.int32)
    owners, totals, group = np.empty((JOINTS, MAX_PEAKS), np.int32), np.zeros(len(members)), 0
    for joint in range(JOINTS):
        for peak in range(counts[joint]):
            members[group, joint], owners[joint, peak] = peak, group
            group += 1
    for link in order:
        limb, first, second = links[link]
        one, other = owners[limbs[limb, 0], first], owners[limbs[limb, 1], second]
        if one != other:
            conflict = False
            for joint in range(JOINTS):
                conflict |= members[one, joint] >= 0 and members[other, joint] >= 0
            if conflict:
                continue
            for joint in range(JOINTS):
                peak = members[other, joint]
                if peak >= 0:
                    members[one, joint], members[other, joint], owners[joint, peak] = peak, -1, one
            totals[one] += totals[other]
        totals[one] += scores[link]
    return members, totals
