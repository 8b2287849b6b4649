"""Maps of numbers as pictures."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

_PALETTES = {
    "turbo": cv2.COLORMAP_TURBO,
    "viridis": cv2.COLORMAP_VIRIDIS,
    "hot": cv2.COLORMAP_INFERNO,
}


def value_range(values: np.ndarray) -> tuple[float, float]:
    """The limits that show a map well: all but its extreme hundredths."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]) if known.size else (0, 1)
    return float(low), float(max(high, low + 1e-3))


def colourise(
    values: np.ndarray,
    limits: tuple[float, float] | None = None,
    palette: Literal["turbo", "viridis", "hot"] = "turbo",
) -> np.ndarray:
    """An (H, W, 3) uint8 RGB picture of an (H, W) map, black where it is NaN."""
    low, high = limits or value_range(values)
    levels = np.nan_to_num((values - low) / (high - low)).clip(0, 1) * 255
    colours = cv2.applyColorMap(levels.astype(np.uint8), _PALETTES[palette])[..., ::-1]
    return colours * np.isfinite(values)[..., None]


def contact_sheet(pictures: Sequence[np.ndarray], *, columns: int) -> np.ndarray:
    """(H, W, 3) pictures in a grid, each at the size of the first."""
    height, width = pictures[0].shape[:2]
    sheet = np.zeros((-(-len(pictures) // columns) * height, columns * width, 3), np.uint8)
    for place, picture in enumerate(pictures):
        top, left = place // columns * height, place % columns * width
        cell = cv2.resize(picture, (width, height), interpolation=cv2.INTER_NEAREST)
        sheet[top : top + height, left : left + width] = cell
    return sheet
