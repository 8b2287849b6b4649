"""The layers that both published variants share. Attribute names are the checkpoints' keys."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH = 32
SLOPE = 0.2


def plain(inputs: int, outputs: int) -> nn.Conv2d:
    """A 3 x 3 convolution with a bias and no activation."""
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class ConvNormAct(nn.Module):
    """Convolution, batch norm and leaky ReLU, in two or three dimensions."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        kernel: int = 3,
        stride: int = 1,
        dilation: int = 1,
        volume: bool = False,
    ) -> None:
        super().__init__()
        conv, padding = nn.Conv3d if volume else nn.Conv2d, dilation * (kernel // 2)
        self.conv = conv(inputs, outputs, kernel, stride, padding, dilation, bias=False)
        self.bn = nn.BatchNorm3d(outputs) if volume else nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return F.leaky_relu(self.bn(self.conv(features)), SLOPE, inplace=True)


class Residual(nn.Module):
    """Two dilated convolutions around a shortcut."""

    def __init__(self, dilation: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(WIDTH, WIDTH, 3, padding=dilation, dilation=dilation, bias=False)
        self.bn1 = nn.BatchNorm2d(WIDTH)
        self.conv2 = nn.Conv2d(WIDTH, WIDTH, 3, padding=dilation, dilation=dilation, bias=False)
        self.bn2 = nn.BatchNorm2d(WIDTH)

    def forward(self, features: Tensor) -> Tensor:
        hidden = F.leaky_relu(self.bn1(self.conv1(features)), SLOPE, inplace=True)
        return F.leaky_relu(self.bn2(self.conv2(hidden)) + features, SLOPE, inplace=True)


class CostVolume(nn.Module):
    """Turns the differences of two feature maps into a (B, disparities, h, w) matching cost."""

    def __init__(self) -> None:
        super().__init__()
        filters = (ConvNormAct(WIDTH, WIDTH, volume=True) for _ in range(4))
        self.conv = nn.Sequential(*filters, nn.Conv3d(WIDTH, 1, 3, padding=1))

    def forward(self, left: Tensor, right: Tensor, disparities: int) -> Tensor:
        width = left.shape[-1]
        shifts = (min(shift, width) for shift in range(disparities))
        slices = [F.pad(left[..., k:] - right[..., : width - k], (k, 0)) for k in shifts]
        return self.conv(torch.stack(slices, dim=2))[:, 0]
