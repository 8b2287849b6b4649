"""The detail path: a small U-Net that adds the photo's edges and relief to a coarse layout."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_OUTPUTS = 5
"""A normal's offset from its ray, the logarithm of kappa, and the logit of the sky."""


class DetailPath(nn.Module):
    """Predicts at a stride of 8, and adds corrections at a stride of 4 and at full resolution.

    The layout decides whether a change of brightness is shape or paint, so every block is gated.

    Args:
        fine: channels of the layout, and at a stride of 4. There are twice as many at 8.
        finest: channels at a stride of 2.
    """

    def __init__(self, fine: int, finest: int) -> None:
        super().__init__()
        widths = 4, finest, fine, 2 * fine
        self.down = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 4, 2, 1) for inputs, outputs in pairwise(widths)
        )
        self.widen = nn.Conv2d(fine, 2 * fine, 1)
        self.eighth = nn.Sequential(
            _Gated(2 * fine), _Gated(2 * fine), nn.Conv2d(2 * fine, _OUTPUTS + fine, 1)
        )
        self.quarter = nn.Sequential(
            _Gated(fine), _Gated(fine), nn.Conv2d(fine, _OUTPUTS + finest, 1)
        )
        self.halved = _Gated(finest)
        self.full = nn.Conv2d(finest, 4 * _OUTPUTS, 3, padding=1)
        for parameter in self.full.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor, layout: Tensor) -> Tensor:
        """Map (N, 3, H, W) images and their (N, fine, h, w) layout to (N, 5, H, W)."""
        levels = [_contrast(images)]
        for down in self.down:
            levels.append(functional.gelu(down(levels[-1])))
        _, half, quarter, eighth = levels

        coarse, features = _split(self.eighth(resize_like(self.widen(layout), eighth) + eighth))
        correction, features = _split(self.quarter(resize_like(features, quarter) + quarter))
        coarse = resize_like(coarse, quarter) + correction / 2
        features = self.halved(resize_like(features, half) + half)
        detail = functional.pixel_shuffle(self.full(features).contiguous(), 2)
        return resize_like(coarse.contiguous(), images) + detail.float() / 2


class _Gated(nn.Module):
    """A residual block in which half of the channels scale the others."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, 3, padding=1)
        self.gate = nn.Conv2d(width, width, 1)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.mix(functional.gelu(self.spread(maps)) * 2 * self.gate(maps).sigmoid())


def resize_like(values: Tensor, like: Tensor) -> Tensor:
    """Resize (N, C, h, w) values bilinearly, and keep their type."""
    with torch.autocast(values.device.type, enabled=False):  # Autocast would force float32.
        return functional.interpolate(values, like.shape[2:], mode="bilinear")


def _split(maps: Tensor) -> tuple[Tensor, Tensor]:
    outputs, features = maps.split([_OUTPUTS, maps.shape[1] - _OUTPUTS], dim=1)
    return outputs.float(), features.contiguous(memory_format=torch.channels_last)


def _contrast(images: Tensor) -> Tensor:
    """The colours, and the brightness relative to its surroundings, which is what shading moves."""
    brightness = (images.mean(dim=1, keepdim=True) + 0.08).log()
    around = functional.avg_pool2d(functional.avg_pool2d(brightness, 4), 3, 1, 1, False, False)
    relative = (6 * (brightness - resize_like(around, brightness))).tanh()
    inputs = torch.cat([4 * images - 2, 3 * relative], dim=1)
    return inputs.contiguous(memory_format=torch.channels_last)
