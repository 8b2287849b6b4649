"""Find everyone in a picture: one look with DETR, and closer ones where there is a crowd."""

import itertools
from collections.abc import Callable

import cv2
import numpy as np
import torch

from theodolite.tasks.pose.top_down.detr import Detr

Found = tuple[np.ndarray, np.ndarray]
"""(N, 4) boxes as x0, y0, x1, y1 in pixels, and (N,) probabilities."""

PIXELS = 640 * 448
"""What every picture is resized to hold, so that a look costs the same whatever its shape."""
LEAST_PROBABILITY = 0.7
LEAST_LENGTH = 32
"""Of a box's longer side, in pixels. Smaller people have no joints to see."""
CROWD = 22
"""A sum of boxes' probabilities. However many people there are, DETR reports about 25."""
CLOSER_LOOKS = 2
"""How many times over a crowd is split into tiles."""
TILE = 2 / 3
"""A tile's share of each side that is split. The rest is overlap."""


@torch.inference_mode()
def look(network: Detr, image: np.ndarray) -> Found:
    """Every box that DETR proposes for an (H, W, 3) uint8 RGB picture."""
    height, width = image.shape[:2]
    scale = (PIXELS / (height * width)) ** 0.5
    size = max(1, round(width * scale)), max(1, round(height * scale))
    resized = cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR
    )
    batch = torch.from_numpy(resized).to(next(network.parameters()).device)[None]
    boxes, scores = (found[0].cpu().numpy() for found in network(batch.permute(0, 3, 1, 2) / 255))
    return boxes.clip(0, 1) * np.array([width, height, width, height], np.float32), scores


def find_people(
    image: np.ndarray, look: Callable[[np.ndarray], Found], closer_looks: int = CLOSER_LOOKS
) -> Found:
    """The people that `look` sees in a picture or, in a crowd, in its tiles. Likeliest first."""
    boxes, scores = look(image)
    sizes = boxes[:, 2:] - boxes[:, :2]
    large = (sizes.max(1) >= LEAST_LENGTH) & (sizes.min(1) > 1)
    crowded, real = scores[large].sum() >= CROWD, large & (scores > LEAST_PROBABILITY)
    boxes, scores = _distinct(boxes[real], scores[real], most_overlap=0.75)
    if not (crowded and closer_looks):
        return boxes, scores

    found, (height, width) = [(boxes, scores)], image.shape[:2]
    for tile in _tiles(height, width):
        left, top, right, bottom = tile
        boxes, scores = find_people(image[top:bottom, left:right], look, closer_looks - 1)
        boxes = boxes + np.array([left, top, left, top], np.float32)
        # Whoever is cut by a tile's inner edge is whole in its neighbour, or in the wider view.
        inner = np.not_equal(tile, [0, 0, width, height])
        cut = (inner & (np.abs(boxes - tile) < 0.01 * max(right - left, bottom - top))).any(1)
        found.append((boxes[~cut], scores[~cut]))
    boxes, scores = (np.concatenate(column) for column in zip(*found, strict=True))
    return _distinct(boxes, scores, most_overlap=0.55)


def _tiles(height: int, width: int) -> list[tuple[int, int, int, int]]:
    """Four overlapping quarters as x0, y0, x1, y1; of a long picture, its two halves."""

    def spans(side: int, other: int) -> list[tuple[int, int]]:
        length = round(TILE * side)
        return [(0, side)] if 2 * side < other else [(0, length), (side - length, side)]

    grid = itertools.product(spans(width, height), spans(height, width))
    return [(left, top, right, bottom) for (left, right), (top, bottom) in grid]


def _distinct(boxes: np.ndarray, scores: np.ndarray, *, most_overlap: float) -> Found:
    """Drop each box whose intersection over union with a likelier one is too great."""
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept = np.array(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0, most_overlap), int)
    return boxes[kept], scores[kept]
