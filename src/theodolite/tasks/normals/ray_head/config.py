"""The settings of the default network."""

from dataclasses import dataclass
from typing import Annotated

from theodolite.core.config import BaseConfig, Positive, Range
from theodolite.networks.config import STRIDE

MULTIPLE = 2 * STRIDE
"""The input's height and width are multiples of this, so that every feature map tiles it."""


@dataclass(frozen=True, kw_only=True)
class RayHeadConfig(BaseConfig):
    """The head of the default network, and the size of its input."""

    training_tokens: Positive[int] = 320
    """Approximate size of a training sample, in patches of 14 x 14 pixels."""
    tokens: Annotated[int, Range(4, 5000)] = 480
    """Approximate input size for prediction. A little more than `training_tokens` works best."""
    out_layers: Positive[tuple[int, ...]] = (6, 9, 12)
    """The backbone blocks whose features the head reads, counted from 1."""
    widths: Positive[tuple[int, int, int, int]] = (128, 48, 24, 8)
    """Number of channels at strides 14, 7, 4 and 2."""
