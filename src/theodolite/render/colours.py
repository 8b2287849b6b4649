"""Colour maps and contact sheets."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

Palette = Literal["turbo", "viridis", "hot"]
_PALETTES = {
    "turbo": cv2.COLORMAP_TURBO,
    "viridis": cv2.COLORMAP_VIRIDIS,
    "hot": cv2.COLORMAP_INFERNO,
}


def value_range(values: np.ndarray) -> tuple[float, float]:
    """Choose limits for a colour map: the 1st and 99th percentiles of the finite values."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]) if known.size else (0, 1)
    return float(low), float(max(high, low + 1e-3))


def colourise(
    values: np.ndarray,
    limits: tuple[float, float] | None = None,
    palette: Palette = "turbo",
) -> np.ndarray:
    """Turn (H, W) values into an (H, W, 3) uint8 RGB picture. NaN becomes black."""
    low, high = limits or value_range(values)
    levels = np.nan_to_num((values - low) / (high - low)).clip(0, 1) * 255
    colours = cv2.applyColorMap(levels.astype(np.uint8), _PALETTES[palette])[..., ::-1]
    return colours * np.isfinite(values)[..., None]


def contact_sheet(pictures: Sequence[np.ndarray], *, columns: int) -> np.ndarray:
    """Arrange (H, W, 3) pictures in a grid, resizing each to the size of the first."""
    height, width = pictures[0].shape[:2]
    sheet = np.zeros((-(-len(pictures) // columns) * height, columns * width, 3), np.uint8)
    for place, picture in enumerate(pictures):
        top, left = place // columns * height, place % columns * width
        cell = cv2.resize(picture, (width, height), interpolation=cv2.INTER_NEAREST)
        sheet[top : top + height, left : left + width] = cell
    return sheet
