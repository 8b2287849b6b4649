"""The picture of one person that the joint network sees. Training and prediction share it."""

import cv2
import numpy as np

from theodolite.geometry.camera import Size

VERSION = 1
"""Stored with the weights: raise it when a change here changes the crops."""

MARGIN = 1.2
"""The box is widened by this much."""
MOST_STRETCH = 1.3
"""How far a box's proportions may be changed to fill the crop."""
GREY = (120, 120, 120)


def crop_from_picture(box: np.ndarray, size: Size) -> np.ndarray:
    """The (3, 3) matrix that centres the box x0, y0, x1, y1 in a crop of `size`."""
    sides = np.array(size[::-1])
    filling = sides / (MARGIN * np.maximum(box[2:] - box[:2], 1))
    scale = np.minimum(filling, MOST_STRETCH * filling.min())
    matrix = np.diag([*scale, 1.0])
    matrix[:2, 2] = (sides - 1) / 2 - scale * (box[:2] + box[2:]) / 2
    return matrix


def move(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a (3, 3) affine matrix to (..., 2) points."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def warp(
    image: np.ndarray, matrix: np.ndarray, size: Size, fill: tuple[int, ...] = GREY
) -> np.ndarray:
    """Resample a picture by a (3, 3) affine matrix, without aliasing where it shrinks."""
    height, width = size
    shrink = int(1.4 / abs(np.linalg.det(matrix)) ** 0.5)
    if shrink > 1:
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]])
        seen = move(corners, np.linalg.inv(matrix))
        start = np.maximum(seen.min(0) - shrink, 0).astype(int)
        stop = np.minimum(seen.max(0) + 2 * shrink, image.shape[1::-1]).astype(int)
        cells = (stop - start) // shrink
        if cells.min() > 0:
            (left, top), (right, bottom) = start, start + cells * shrink
            image = cv2.resize(image[top:bottom, left:right], cells, interpolation=cv2.INTER_AREA)
            x, y = start + (shrink - 1) / 2
            matrix = matrix @ [[shrink, 0, x], [0, shrink, y], [0, 0, 1]]
    return cv2.warpAffine(image, matrix[:2], (width, height), borderValue=fill)


def fade_around(crop: np.ndarray, box: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Halve the contrast outside the widened box, which tells the network whom it is asked for."""
    centre, half = (box[:2] + box[2:]) / 2, MARGIN * (box[2:] - box[:2]) / 2
    corners = move(np.array([centre - half, centre + half]), matrix)
    (left, top), (right, bottom) = np.maximum(corners.round().astype(int) + np.c_[[0, 1]], 0)
    faded = cv2.convertScaleAbs(crop, alpha=0.5, beta=GREY[0] / 2)
    faded[top:bottom, left:right] = crop[top:bottom, left:right]
    return faded


def cut_out(image: np.ndarray, box: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """The uint8 crop for a box, and its `crop_from_picture` matrix."""
    matrix = crop_from_picture(box, size)
    return fade_around(warp(image, matrix, size), box, matrix), matrix
