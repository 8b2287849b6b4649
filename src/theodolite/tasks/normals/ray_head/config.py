"""The settings of the default network."""

from dataclasses import dataclass
from math import sqrt
from typing import Annotated

from theodolite.core.config import BaseConfig, Positive, Range
from theodolite.geometry.camera import Size
from theodolite.networks.config import STRIDE

DETAIL_CELL = 24
"""With the detail path: pixels of the input for each of the backbone's tokens."""


@dataclass(frozen=True, kw_only=True)
class RayHeadConfig(BaseConfig):
    """The head of the default network, and the size of its input."""

    training_tokens: Positive[int] = 320
    """Approximate size of a training sample, in tokens of the backbone."""
    tokens: Annotated[int, Range(4, 5000)] = 480
    """Approximate input size for prediction. A little more than `training_tokens` works best."""
    out_layers: Positive[tuple[int, ...]] = (6, 9, 12)
    """The backbone blocks whose features the head reads, counted from 1."""
    widths: Positive[tuple[int, int, int, int]] = (128, 48, 24, 8)
    """Number of channels for each token, each quarter of one, and each 4 and 2 pixels."""
    detail: bool = False
    """Use the detail path, which sees three times as many pixels and also finds the sky."""

    @property
    def cell(self) -> int:
        """Pixels of the input for each token, along a side."""
        return DETAIL_CELL if self.detail else STRIDE

    @property
    def multiple(self) -> int:
        """The input's sides are multiples of this, so that every feature map tiles it."""
        return DETAIL_CELL if self.detail else 2 * STRIDE

    def input_size(self, aspect: float, tokens: float) -> Size:
        """The input's size for a width-to-height ratio, with about this many tokens."""
        blocks = max(int(tokens * self.cell**2 // self.multiple**2), 1)
        rows = min(max(round(sqrt(blocks / aspect)), 1), blocks)
        return rows * self.multiple, round(blocks / rows) * self.multiple
