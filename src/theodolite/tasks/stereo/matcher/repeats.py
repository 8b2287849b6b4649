"""Repair the parts of a repeating pattern that were matched one period off.

Both views make the same mistake, so it passes the left-right check. It looks like a pit in a
surface. Unlike a real gap, the pit's pixels also match at the disparity of the surface around it.
"""

import numpy as np

from theodolite.core.kernels import njit

MIN_PIT_DEPTH = 6
"""How far a pit must lie below its surface, in pixels of disparity."""
MAX_SLOPE = 0.15
"""The steepest slope of the surface across a pit, in disparity per pixel."""
MIN_CONTRAST = 12
"""The least standard deviation of grey levels in a pit. Plain patches match at any disparity."""


@njit(cache=True, nogil=True)
def bridge_pits(
    checked: np.ndarray, of_right: np.ndarray, left: np.ndarray, right: np.ndarray
) -> None:
    """Fill the pits in both views' disparity maps, in place, given the two grey images."""
    for y in range(len(checked)):
        row, rim = checked[y], -1
        for x in range(len(row)):
            if np.isnan(row[x]):
                continue
            if rim >= 0 and row[x] < row[rim] - MIN_PIT_DEPTH:
                stop, end = min(len(row), x + 4 * int(row[rim] - row[x])), x
                while end < stop and not row[end] > (row[rim] + row[x]) / 2:
                    end += 1
                level = end < stop and abs(row[end] - row[rim]) <= 2 + MAX_SLOPE * (end - rim)
                if level and _matches_across(row, rim, end, left[y], right[y]):
                    for at in range(rim + 1, end):
                        row[at] = row[rim] + (row[end] - row[rim]) * (at - rim) / (end - rim)
                        of_right[y, int(at - row[at] + 0.5)] = row[at]
            rim = x


@njit(cache=True, nogil=True)
def _matches_across(
    row: np.ndarray, rim: int, end: int, left: np.ndarray, right: np.ndarray
) -> bool:
    """Whether the pixels between two columns match at linearly interpolated disparities."""
    count, slope = end - rim - 1, (row[end] - row[rim]) / (end - rim)
    a = b = aa = bb = ab = 0.0
    for x in range(rim + 1, end):
        column = int(x - row[rim] - slope * (x - rim) + 0.5)
        if not 0 <= column < len(right):
            return False
        ours, theirs = float(left[x]), float(right[column])
        a, b, aa, bb, ab = a + ours, b + theirs, aa + ours**2, bb + theirs**2, ab + ours * theirs
    aa, bb, ab = aa - a * a / count, bb - b * b / count, ab - a * b / count
    return count >= 8 and min(aa, bb) > count * MIN_CONTRAST**2 and ab > 0.9 * np.sqrt(aa * bb)
