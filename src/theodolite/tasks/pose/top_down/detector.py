"""Detect people with DETR. Far people are searched for again in windows, and a crowd in tiles."""

import itertools
from collections.abc import Callable
from functools import cached_property, partial

import cv2
import numpy as np
from numpy.typing import ArrayLike

from theodolite.geometry.camera import Size
from theodolite.inference.runtime import Runtime
from theodolite.tasks.pose.interfaces import Detections

PIXELS = 640 * 448
"""Every image is resized to this many pixels, so that detection costs the same for any shape."""
ZOOM_PIXELS = 4 * PIXELS
"""An image that has this many pixels is searched closer for far people, or all at this size."""
FAINT = 32
"""A box that is shorter than this in DETR's own pixels is only a hint that someone is there."""
MIN_HINT = 0.1
"""The lowest probability of a hint that is followed up."""
WINDOW_ZOOM, MAX_WINDOWS = 4, 4
"""A window shows its hints this many times larger than the first pass, or else at full size."""
MIN_PROBABILITY = 0.7
MIN_BOX_SIZE = 32
"""Minimum length of a box's longer side, in pixels. Smaller people have no visible joints."""
CROWD = 22
"""A crowd is an image whose boxes' probabilities add up to this. DETR saturates at about 25."""
MAX_SPLITS = 2
"""How many times a crowd may be split recursively into tiles."""
TILE = 2 / 3
"""A tile's size as a fraction of the side that is split. Neighbouring tiles overlap."""

Box = tuple[int, int, int, int]
Pass = Callable[[np.ndarray, int], Detections]
"""Gives all the boxes of an image, which it sees at the given number of pixels."""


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


def detect_people(image: np.ndarray, detect: Pass) -> Detections:
    """Search an image with as few passes as it needs, and sort the likely boxes by score."""
    size, pixels, (boxes, scores) = image.shape[:2], PIXELS, detect(image, PIXELS)
    if size[0] * size[1] < ZOOM_PIXELS:
        return _with_tiles(image, boxes, scores, detect, pixels, MAX_SPLITS)

    windows = _windows(boxes, scores, size, pixels)
    if len(windows) > MAX_WINDOWS or not (windows or (scores > MIN_PROBABILITY).any()):
        pixels, (boxes, scores) = ZOOM_PIXELS, detect(image, ZOOM_PIXELS)
        windows = _windows(boxes, scores, size, pixels)[:MAX_WINDOWS]
    for window in windows:
        inside = ((boxes[:, :2] >= window[:2]) & (boxes[:, 2:] <= window[2:])).all(1)
        scores = np.where(inside & _is_faint(boxes, size, pixels), 0, scores)
    whole = _with_tiles(image, boxes, scores, detect, pixels, MAX_SPLITS)
    parts = [_search_part(image, window, detect, PIXELS, 1) for window in windows]
    return _merge([whole, *parts]) if parts else whole


def box_iou(box: np.ndarray, others: ArrayLike) -> np.ndarray:
    """The (N,) intersections over unions of a (4,) box with (N, 4) others."""
    boxes = np.reshape(others, (-1, 4))
    shared = (np.minimum(box, boxes)[:, 2:] - np.maximum(box, boxes)[:, :2]).clip(0).prod(1)
    areas = np.prod(box[2:] - box[:2]) + (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return shared / np.maximum(areas - shared, 1e-9)


def _with_tiles(
    image: np.ndarray, boxes: np.ndarray, scores: np.ndarray, detect: Pass, pixels: int, splits: int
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
        share = round(pixels * (right - left) * (bottom - top) / (width * height))
        found.append(_search_part(image, tile, detect, share, splits - 1))
    return _merge(found)


def _search_part(
    image: np.ndarray, part: Box, detect: Pass, pixels: int, splits: int
) -> Detections:
    """Search one part of an image. Return the people who are whole in it, in the image's pixels."""
    left, top, right, bottom = part
    crop = image[top:bottom, left:right]
    boxes, scores = _with_tiles(crop, *detect(crop, pixels), detect, pixels, splits)
    boxes = boxes + np.array([left, top, left, top], np.float32)
    # A person who is cut by an inner edge is whole in another part or in the full image.
    inner = np.not_equal(part, [0, 0, *image.shape[1::-1]])
    cut = (inner & (np.abs(boxes - part) < 0.01 * max(crop.shape))).any(1)
    return boxes[~cut], scores[~cut]


def _merge(found: list[Detections]) -> Detections:
    boxes, scores = (np.concatenate(column) for column in zip(*found, strict=True))
    return _nms(boxes, scores, max_iou=0.55)


def _is_faint(boxes: np.ndarray, size: Size, pixels: int) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).max(1) * (pixels / (size[0] * size[1])) ** 0.5 < FAINT


def _windows(boxes: np.ndarray, scores: np.ndarray, size: Size, pixels: int) -> list[Box]:
    """Cover the hints among the boxes of a pass at `pixels` with windows, the likeliest first."""
    extent, area = np.array(size[::-1]), size[0] * size[1]
    shrink = max(1, (area / PIXELS) ** 0.5 / WINDOW_ZOOM)
    if shrink * (pixels / area) ** 0.5 > 2 / 3:
        return []  # They would show little more than this pass did.
    sides = np.minimum(np.round(shrink * np.array([640, 448])), extent)
    order = np.argsort(-scores)
    hints = boxes[order][(_is_faint(boxes, size, pixels) & (scores > MIN_HINT))[order]]
    windows = []
    while len(hints):
        low, high = hints[0, :2], hints[0, 2:]
        for hint in hints[np.argsort(np.abs(hints - hints[0]).sum(1))][1:]:
            bounds = np.minimum(low, hint[:2]), np.maximum(high, hint[2:])
            if (bounds[1] - bounds[0] <= 0.85 * sides).all():
                low, high = bounds
        corner = ((low + high - sides) // 2).clip(0, extent - sides)
        left, top, right, bottom = map(int, (*corner, *corner + sides))
        windows.append((left, top, right, bottom))
        hints = hints[((hints[:, :2] < low) | (hints[:, 2:] > high)).any(1)]
    return windows


def _tiles(height: int, width: int) -> list[Box]:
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
