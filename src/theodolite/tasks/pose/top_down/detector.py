"""Detect people with DETR. A distant scene is searched again closer, and a crowd in tiles."""

import itertools
from collections.abc import Callable
from functools import cached_property, partial

import cv2
import numpy as np
from numpy.typing import ArrayLike

from theodolite.inference.runtime import Runtime
from theodolite.tasks.pose.interfaces import Detections

PIXELS = 640 * 448
"""Every image is resized to this many pixels, so that detection costs the same for any shape."""
ZOOM_PIXELS = 4 * PIXELS
"""An image that has this many pixels is searched again at this size, if its scene is distant."""
FAINT = 32
"""DETR finds people down to about 20 of its own pixels. One under this many suggests smaller."""
MIN_PROBABILITY = 0.7
MIN_BOX_SIZE = 32
"""Minimum length of a box's longer side, in pixels. Smaller people have no visible joints."""
CROWD = 22
"""A crowd is an image whose boxes' probabilities add up to this. DETR saturates at about 25."""
MAX_SPLITS = 2
"""How many times a crowd may be split recursively into tiles."""
TILE = 2 / 3
"""A tile's size as a fraction of the side that is split. Neighbouring tiles overlap."""


class DetrDetector:
    """A `Detector` that runs `detector_graph`.

    Args:
        load: called on first use, since callers who bring boxes do not need DETR.
    """

    def __init__(self, load: Callable[[], Runtime]) -> None:
        self._load = load

    @cached_property
    def _runtime(self) -> Runtime:
        return self._load()

    def __call__(self, image: np.ndarray) -> Detections:
        return detect_people(image, partial(run_detr, self._runtime))


def run_detr(detr: Runtime, image: np.ndarray, pixels: int = PIXELS) -> Detections:
    """Run DETR once on an (H, W, 3) uint8 RGB image resized to `pixels`, and return all boxes."""
    height, width = image.shape[:2]
    scale = (pixels / (height * width)) ** 0.5
    size = max(1, round(width * scale)), max(1, round(height * scale))
    interpolation = cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR
    [boxes], [scores] = detr(cv2.resize(image, size, interpolation=interpolation)[None])
    return boxes.clip(0, 1) * np.array([width, height, width, height], np.float32), scores


def detect_people(image: np.ndarray, detect: Callable[[np.ndarray, int], Detections]) -> Detections:
    """Search an image with as few passes as it needs, and sort the likely boxes by score.

    Args:
        detect: gives all the boxes of an image, which it sees at the given number of pixels.
    """
    pixels, (boxes, scores) = PIXELS, detect(image, PIXELS)
    area = image.shape[0] * image.shape[1]
    faint = (boxes[:, 2:] - boxes[:, :2]).max(1) * (PIXELS / area) ** 0.5 < FAINT
    distant = (faint & (scores > 0.1)).any() or not (scores > MIN_PROBABILITY).any()
    if distant and area >= ZOOM_PIXELS:
        pixels, (boxes, scores) = ZOOM_PIXELS, detect(image, ZOOM_PIXELS)
    return _with_tiles(image, boxes, scores, detect, pixels, MAX_SPLITS)


def box_iou(box: np.ndarray, others: ArrayLike) -> np.ndarray:
    """The (N,) intersections over unions of a (4,) box with (N, 4) others."""
    boxes = np.reshape(others, (-1, 4))
    shared = (np.minimum(box, boxes)[:, 2:] - np.maximum(box, boxes)[:, :2]).clip(0).prod(1)
    areas = np.prod(box[2:] - box[:2]) + (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return shared / np.maximum(areas - shared, 1e-9)


def _with_tiles(
    image: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    detect: Callable[[np.ndarray, int], Detections],
    pixels: int,
    splits: int,
) -> Detections:
    """Filter the boxes of one pass at `pixels`. If they are a crowd, add those of its tiles."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    large = (sizes.max(1) >= MIN_BOX_SIZE) & (sizes.min(1) > 1)
    crowded, confident = scores[large].sum() >= CROWD, large & (scores > MIN_PROBABILITY)
    boxes, scores = _nms(boxes[confident], scores[confident], max_iou=0.75)
    if not (crowded and splits):
        return boxes, scores

    found, (height, width) = [(boxes, scores)], image.shape[:2]
    for tile in _tiles(height, width):
        left, top, right, bottom = tile
        # A tile is there to hold fewer people, so it needs no more detail than the whole.
        part = image[top:bottom, left:right]
        share = round(pixels * (right - left) * (bottom - top) / (width * height))
        boxes, scores = _with_tiles(part, *detect(part, share), detect, share, splits - 1)
        boxes = boxes + np.array([left, top, left, top], np.float32)
        # A person who is cut by a tile's inner edge is whole in another tile or in the full image.
        inner = np.not_equal(tile, [0, 0, width, height])
        cut = (inner & (np.abs(boxes - tile) < 0.01 * max(right - left, bottom - top))).any(1)
        found.append((boxes[~cut], scores[~cut]))
    boxes, scores = (np.concatenate(column) for column in zip(*found, strict=True))
    return _nms(boxes, scores, max_iou=0.55)


def _tiles(height: int, width: int) -> list[tuple[int, int, int, int]]:
    """Split an image into four overlapping tiles (x0, y0, x1, y1), or a long image into two."""

    def spans(side: int, other: int) -> list[tuple[int, int]]:
        length = round(TILE * side)
        return [(0, side)] if 2 * side < other else [(0, length), (side - length, side)]

    grid = itertools.product(spans(width, height), spans(height, width))
    return [(left, top, right, bottom) for (left, right), (top, bottom) in grid]


def _nms(boxes: np.ndarray, scores: np.ndarray, *, max_iou: float) -> Detections:
    """Apply non-maximum suppression: drop each box that overlaps a box with a higher score."""
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept = np.array(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0, max_iou), int)
    return boxes[kept], scores[kept]
