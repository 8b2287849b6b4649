"""Crop one person for the joint network. Training and prediction use the same code."""

import cv2
import numpy as np

from theodolite.geometry.camera import Size
from theodolite.tasks.pose.skeleton import transform_points

VERSION = 1
"""Stored with the weights. Raise it when a change to this file changes the crops."""

MARGIN = 1.2
"""The factor by which a person's box is enlarged."""
MAX_STRETCH = 1.3
"""The largest factor by which a box's aspect ratio is changed to fill the crop."""
GREY = (120, 120, 120)


def crop_from_image(box: np.ndarray, size: Size) -> np.ndarray:
    """Compute the (3, 3) affine matrix that centres a box (x0, y0, x1, y1) in a crop of `size`."""
    sides = np.array(size[::-1])
    filling = sides / (MARGIN * np.maximum(box[2:] - box[:2], 1))
    scale = np.minimum(filling, MAX_STRETCH * filling.min())
    matrix = np.diag([*scale, 1.0])
    matrix[:2, 2] = (sides - 1) / 2 - scale * (box[:2] + box[2:]) / 2
    return matrix


def warp(
    image: np.ndarray, matrix: np.ndarray, size: Size, fill: tuple[int, ...] = GREY
) -> np.ndarray:
    """Resample an image by a (3, 3) affine matrix, with anti-aliasing where it shrinks."""
    height, width = size
    shrink = int(1.4 / abs(np.linalg.det(matrix)) ** 0.5)
    if shrink > 1:
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]])
        region = transform_points(corners, np.linalg.inv(matrix))
        start = np.maximum(region.min(0) - shrink, 0).astype(int)
        stop = np.minimum(region.max(0) + 2 * shrink, image.shape[1::-1]).astype(int)
        cells = (stop - start) // shrink
        if cells.min() > 0:
            (left, top), (right, bottom) = start, start + cells * shrink
            image = cv2.resize(image[top:bottom, left:right], cells, interpolation=cv2.INTER_AREA)
            x, y = start + (shrink - 1) / 2
            matrix = matrix @ [[shrink, 0, x], [0, shrink, y], [0, 0, 1]]
    return cv2.warpAffine(image, matrix[:2], (width, height), borderValue=fill)


def fade_outside(crop: np.ndarray, box: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Halve the contrast outside the enlarged box, to show the network which person is meant."""
    centre, half = (box[:2] + box[2:]) / 2, MARGIN * (box[2:] - box[:2]) / 2
    corners = transform_points(np.array([centre - half, centre + half]), matrix)
    (left, top), (right, bottom) = np.maximum(corners.round().astype(int) + np.c_[[0, 1]], 0)
    faded = cv2.convertScaleAbs(crop, alpha=0.5, beta=GREY[0] / 2)
    faded[top:bottom, left:right] = crop[top:bottom, left:right]
    return faded


def crop_person(image: np.ndarray, box: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint8 crop for a box, and its `crop_from_image` matrix."""
    matrix = crop_from_image(box, size)
    return fade_outside(warp(image, matrix, size), box, matrix), matrix
