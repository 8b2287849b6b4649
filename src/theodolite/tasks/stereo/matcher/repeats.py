"""Mend the patches of a repeating pattern that were matched a period off.

Both views make that mistake, so it passes their check. It shows as a pit in a surface, across
which the surface itself would have matched just as well. A true gap does not.
"""

import numpy as np
from numba import njit

MIN_PIT_DEPTH = 6
"""Of a pit, in pixels of disparity."""
MAX_SLOPE = 0.15
"""The slope of a surface across a pit."""
MIN_CONTRAST = 12
"""Grey levels. A plain patch matches at any disparity, which proves nothing."""


@njit(cache=True, nogil=True)
def bridge_pits(
    checked: np.ndarray, of_right: np.ndarray, left: np.ndarray, right: np.ndarray
) -> None:
    """Change the left view's checked map and the right view's, given the two grey pictures."""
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
    """Whether a straight surface between two columns explains the pixels between them."""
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
