"""Find the matches that cannot be trusted, and fill their places. NaN marks a hole."""

import cv2
import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def cross_check(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Keep the left view's disparities that the right view's confirm to within a pixel."""
    height, width = left.shape
    checked = np.full_like(left, np.nan)
    for y in range(height):
        for x in range(width):
            column = x - left[y, x] + 0.5
            if 0 <= column < width and abs(right[y, int(column)] - left[y, x]) <= 1:
                checked[y, x] = left[y, x]
    return checked


def remove_speckles(disparity: np.ndarray, size: int) -> np.ndarray:
    """Make holes of the regions of up to `size` pixels that steps of 1 px do not lead out of."""
    hole = np.iinfo(np.int16).min
    quarters = np.fmax(disparity * 4, hole).astype(np.int16)
    cv2.filterSpeckles(quarters, hole, size, 4)
    return np.where(quarters == hole, np.float32(np.nan), disparity)


@njit(cache=True, nogil=True)
def fill_from_left(disparity: np.ndarray) -> np.ndarray:
    """Give each hole the nearest value to its left, if there is one. Takes any view of a map."""
    carried = np.empty(disparity.shape, np.float32)
    for y in range(disparity.shape[0]):
        last = np.float32(np.nan)
        for x in range(disparity.shape[1]):
            if not np.isnan(disparity[y, x]):
                last = disparity[y, x]
            carried[y, x] = last
    return carried


def nearest_in_row(disparity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest value at or to the left of each pixel, and at or to the right."""
    return fill_from_left(disparity), fill_from_left(disparity[:, ::-1])[:, ::-1]


def fill_holes(disparity: np.ndarray) -> np.ndarray:
    """Give each hole the smaller of its neighbours in the row: an occlusion hides the farther.

    Rows with no value are filled in the same way along columns. An empty map becomes 0.
    """
    filled = np.fmin(*nearest_in_row(disparity))
    if np.isnan(filled[:, 0]).any():
        filled = np.nan_to_num(np.fmin(*nearest_in_row(filled.T)).T)
    return np.ascontiguousarray(filled)


@njit(cache=True, nogil=True)
def warp_to_right(disparity: np.ndarray) -> np.ndarray:
    """Carry the left view's map over to the right view, where nearer points hide farther ones."""
    height, width = disparity.shape
    carried = np.full_like(disparity, np.nan)
    for y in range(height):
        for x in range(width):
            column = x - disparity[y, x] + 0.5
            if 0 <= column < width and not carried[y, int(column)] > disparity[y, x]:
                carried[y, int(column)] = disparity[y, x]
    return carried
