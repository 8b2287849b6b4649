"""Our decoder: from OpenPose's maps to people, without ever enlarging the maps.

Peaks are placed between cells by fitting a Gaussian. Links are read from the cells that the limb
would have been taught in, and the best links of all limbs join first.
"""

import numpy as np
from numba import njit

from theodolite.tasks.pose.openpose.config import STRIDE
from theodolite.tasks.pose.skeleton import LIMBS

JOINTS = 18
LEAST_PEAK = 0.1
MOST_PEAKS = 500
"""Of each joint. It bounds the time that maps of noise can take."""
LEAST_AGREEMENT = 0.05
"""Of the field with a limb's direction, at all but one of the places where it is read."""
READINGS = 10
UNSEEN_LINK = 0.3
"""The score of a limb so short that it covers no cell."""
LEAST_JOINTS = 3
LEAST_MEAN = 0.2
"""Of a person's peaks and links, over the number of joints."""


def decode(fields: np.ndarray, heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The people in the maps (38, h, w) and (19, h, w).

    Returns:
        Joints (N, 18, 3) as x and y in pixels of the network's input and the peak's height, or
        zeros; and scores (N,), near 1 for a whole person who is plain to see.
    """
    fields, heat = (np.ascontiguousarray(maps, np.float32) for maps in (fields, heat))
    peaks, counts = _peaks(heat)
    links, strengths = _links(fields, peaks, counts, LIMBS)
    members, totals = _join(links, strengths, np.argsort(-strengths, kind="stable"), counts, LIMBS)

    held = members >= 0
    people = peaks[np.arange(JOINTS), members] * held[..., None]
    people[held, :2] = people[held, :2] * STRIDE + (STRIDE - 1) / 2
    totals, sizes = totals + people[..., 2].sum(axis=1), held.sum(axis=1)
    kept = (sizes >= LEAST_JOINTS) & (totals >= LEAST_MEAN * sizes)
    return people[kept], totals[kept] / (JOINTS + len(LIMBS))


@njit(cache=True, nogil=True)
def _peaks(heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(18, MOST_PEAKS, 3) as x, y in cells and height, and how many each joint has."""
    _, height, width = heat.shape
    peaks, counts = np.zeros((JOINTS, MOST_PEAKS, 3), np.float32), np.zeros(JOINTS, np.int64)
    for joint in range(JOINTS):
        values, own = heat[joint], peaks[joint]
        for y in range(height):
            for x in range(width):
                value = values[y, x]
                if not (value > LEAST_PEAK and _is_summit(values, y, x)):
                    continue
                dx, across = _refine(values[y, :], x)
                dy, down = _refine(values[:, x], y)
                value = min(value * across * down, 1.0)
                place = counts[joint]
                if place < MOST_PEAKS:
                    counts[joint] += 1
                else:
                    place = own[:, 2].argmin()
                if value > own[place, 2]:
                    own[place, 0], own[place, 1], own[place, 2] = x + dx, y + dy, value
    return peaks, counts


@njit(cache=True, nogil=True)
def _is_summit(values: np.ndarray, y: int, x: int) -> bool:
    """Whether no cell around is higher. Of equal cells, the first counts."""
    for row in range(max(y - 1, 0), min(y + 2, values.shape[0])):
        for column in range(max(x - 1, 0), min(x + 2, values.shape[1])):
            earlier = row < y or (row == y and column < x)
            if values[row, column] > values[y, x] or (
                earlier and values[row, column] == values[y, x]
            ):
                return False
    return True


@njit(cache=True, nogil=True)
def _refine(line: np.ndarray, at: int) -> tuple[float, float]:
    """How far from `at` the top of a Gaussian through three cells is, and how much higher."""
    if len(line) < 3:
        return 0.0, 1.0
    middle = min(max(at, 1), len(line) - 2)
    floor = 1e-3 * line[at]
    before = np.log(max(line[middle - 1], floor))
    centre = np.log(max(line[middle], floor))
    after = np.log(max(line[middle + 1], floor))
    bend = 2 * centre - before - after
    if not bend > 1e-6:
        return 0.0, 1.0
    top = middle - at + (after - before) / (2 * bend)
    shift = min(max(top, -0.5), 0.5)
    return shift, min(np.exp(bend * shift * (top - shift / 2)), 1.2)


@njit(cache=True, nogil=True)
def _links(
    fields: np.ndarray, peaks: np.ndarray, counts: np.ndarray, limbs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every plausible link (K, 3) as limb, first peak and second peak, and their scores (K,)."""
    most = 0
    for limb in range(len(limbs)):
        most += counts[limbs[limb, 0]] * counts[limbs[limb, 1]]
    links, strengths, found = np.empty((most, 3), np.int32), np.empty(most, np.float32), 0
    for limb in range(len(limbs)):
        a, b = limbs[limb, 0], limbs[limb, 1]
        field = fields[2 * limb : 2 * limb + 2]
        for first in range(counts[a]):
            for second in range(counts[b]):
                strength = _agreement(field, peaks[a, first], peaks[b, second])
                if strength > 0:
                    links[found, 0], links[found, 1], links[found, 2] = limb, first, second
                    strengths[found] = strength
                    found += 1
    return links[:found], strengths[:found]


@njit(cache=True, nogil=True)
def _agreement(field: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
    """The mean of a field (2, h, w) along a limb, or 0 if it has gaps.

    Cells beyond the limb's ends are left out of each reading. They are taught to be zero, and
    would drown the short limbs of a face.
    """
    _, height, width = field.shape
    length = np.hypot(end[0] - start[0], end[1] - start[1])
    if length < 1e-3:
        return UNSEEN_LINK
    ux, uy = (end[0] - start[0]) / length, (end[1] - start[1]) / length
    total, readings, gaps = 0.0, 0, 0
    for step in range(READINGS):
        along = length * (step + 0.5) / READINGS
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
            total, readings = total + value / weights, readings + 1
            gaps += value <= LEAST_AGREEMENT * weights
            if gaps > 1:
                return 0.0
    return min(total / readings, 1.0) if readings else UNSEEN_LINK


@njit(cache=True, nogil=True)
def _join(
    links: np.ndarray,
    strengths: np.ndarray,
    order: np.ndarray,
    counts: np.ndarray,
    limbs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's peak for each joint, or -1, and the sum of its links.

    Every peak starts as a group, and a link joins two groups that have no joint in common. So no
    peak ever has two holders.
    """
    members = np.full((counts.sum(), JOINTS), -1, np.int32)
    holders, totals, group = np.empty((JOINTS, MOST_PEAKS), np.int32), np.zeros(len(members)), 0
    for joint in range(JOINTS):
        for peak in range(counts[joint]):
            members[group, joint], holders[joint, peak] = peak, group
            group += 1
    for link in order:
        limb = links[link, 0]
        one, other = (
            holders[limbs[limb, 0], links[link, 1]],
            holders[limbs[limb, 1], links[link, 2]],
        )
        if one != other:
            clash = False
            for joint in range(JOINTS):
                clash |= members[one, joint] >= 0 and members[other, joint] >= 0
            if clash:
                continue
            for joint in range(JOINTS):
                peak = members[other, joint]
                if peak >= 0:
                    members[one, joint], members[other, joint], holders[joint, peak] = peak, -1, one
            totals[one] += totals[other]
        totals[one] += strengths[link]
    return members, totals
