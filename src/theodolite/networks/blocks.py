"""Layers that the heads of several tasks are made of."""

from torch import Tensor, nn
from torch.nn import functional


class Residual(nn.Module):
    """Adds what a 3 x 3 and then a 1 x 1 convolution make of a map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, 3, padding=1)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.mix(functional.gelu(self.spread(maps)))
