"""Remove unreliable matches, and fill the holes that they leave. NaN marks a hole."""

import cv2
import numpy as np

from theodolite.core.kernels import njit

SAME_SURFACE = 2
"""Pixels. Two rows whose disparities are closer than this are averaged."""


@njit(cache=True, nogil=True)
def cross_check(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The left-right check: keep the left disparities that the right map confirms within 1 px."""
    height, width = left.shape
    checked = np.full_like(left, np.nan)
    for y in range(height):
        for x in range(width):
            column = x - left[y, x] + 0.5
            if 0 <= column < width and abs(right[y, int(column)] - left[y, x]) <= 1:
                checked[y, x] = left[y, x]
    return checked


def remove_speckles(disparity: np.ndarray, size: int) -> np.ndarray:
    """Remove regions of up to `size` pixels that differ from all around them by over 1 px."""
    hole = np.iinfo(np.int16).min
    quarters = np.fmax(disparity * 4, hole).astype(np.int16)
    cv2.filterSpeckles(quarters, hole, size, 4)
    return np.where(quarters == hole, np.float32(np.nan), disparity)


@njit(cache=True, nogil=True)
def fill_from_left(disparity: np.ndarray) -> np.ndarray:
    """Give each hole the nearest value to its left, if any. The map need not be contiguous."""
    result = np.empty(disparity.shape, np.float32)
    for y in range(disparity.shape[0]):
        last = np.float32(np.nan)
        for x in range(disparity.shape[1]):
            if not np.isnan(disparity[y, x]):
                last = disparity[y, x]
            result[y, x] = last
    return result


def nearest_in_row(disparity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest value at or to the left of each pixel, and at or to the right."""
    return fill_from_left(disparity), fill_from_left(disparity[:, ::-1])[:, ::-1]


def fill_holes(disparity: np.ndarray) -> np.ndarray:
    """Give each hole the smaller of its two row neighbours, since occluded pixels are background.

    Rows with no value are filled in the same way along columns. An empty map becomes 0.
    """
    filled = np.fmin(*nearest_in_row(disparity))
    if np.isnan(filled[:, 0]).any():
        filled = np.nan_to_num(np.fmin(*nearest_in_row(filled.T)).T)
    return np.ascontiguousarray(filled)


@njit(cache=True, nogil=True)
def warp_to_right(disparity: np.ndarray) -> np.ndarray:
    """Warp the left disparity map to the right view. Nearer points hide farther ones."""
    height, width = disparity.shape
    result = np.full_like(disparity, np.nan)
    for y in range(height):
        for x in range(width):
            column = x - disparity[y, x] + 0.5
            if 0 <= column < width and not result[y, int(column)] > disparity[y, x]:
                result[y, int(column)] = disparity[y, x]
    return result


@njit(cache=True, nogil=True)
def with_odd_rows(even: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Interpolate (M, H, W) maps of the view `grey` from their even rows. The first is disparity.

    An odd row is the mean of its neighbours. At a depth edge it takes the one with the closer grey.
    """
    height, width = grey.shape
    maps, shares = np.empty((len(even), height, width), np.float32), np.empty(width, np.float32)
    for y in range(height):
        above, below = y // 2, min((y + 1) // 2, even.shape[1] - 1)
        for x in range(width):
            own = np.int32(grey[y, x])
            closer = abs(own - grey[2 * above, x]) <= abs(own - grey[2 * below, x])
            edge = abs(even[0, above, x] - even[0, below, x]) >= SAME_SURFACE
            shares[x] = np.float32(closer) if edge else np.float32(0.5)
        for n in range(len(even)):
            for x in range(width):
                rest = np.float32(1) - shares[x]
                maps[n, y, x] = shares[x] * even[n, above, x] + rest * even[n, below, x]
    return maps
