"""The U-Nets for the feature volume and the feature planes. Layers have their published names."""

from collections import OrderedDict
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class VolumeUNet(nn.Module):
    """A 3D U-Net with three levels, for (B, width, r, r, r) features. r is a multiple of 4."""

    def __init__(self, width: int) -> None:
        super().__init__()
        w = width
        self.encoders = nn.ModuleList(
            [_stage(w, w, w), _stage(w, w, 2 * w), _stage(2 * w, 2 * w, 4 * w)]
        )
        self.decoders = nn.ModuleList([_stage(6 * w, 2 * w, 2 * w), _stage(3 * w, w, w)])
        self.final_conv = nn.Conv3d(w, w, 1)

    def forward(self, features: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for stage in self.encoders:
            skips.append(stage(F.max_pool3d(skips[-1], 2) if skips else features))
        features = skips.pop()
        for stage in self.decoders:
            features = stage(torch.cat([skips.pop(), F.interpolate(features, scale_factor=2.0)], 1))
        return self.final_conv(features)


class PlaneUNet(nn.Module):
    """A 2D U-Net with four levels, for (B, width, r, r) features. r is a multiple of 8."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width << level for level in range(4)]
        self.down_convs = nn.ModuleList(_DownBlock(*pair) for pair in pairwise([width, *widths]))
        self.up_convs = nn.ModuleList(_UpBlock(*pair) for pair in pairwise(widths[::-1]))
        self.conv_final = nn.Conv2d(width, width, 1)
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.bias is not None:
                nn.init.xavier_normal_(module.weight)
                nn.init.zeros_(module.bias)

    def forward(self, features: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for stage in self.down_convs:
            skips.append(stage(F.max_pool2d(skips[-1], 2) if skips else features))
        features = skips.pop()
        for stage in self.up_convs:
            features = stage(features, skips.pop())
        return self.conv_final(features)


class _DownBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.conv2(self.conv1(features).relu()).relu()


class _UpBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.upconv = nn.ConvTranspose2d(inputs, outputs, 2, stride=2)
        self.conv1 = nn.Conv2d(2 * outputs, outputs, 3, padding=1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.conv2(self.conv1(torch.cat([self.upconv(features), skip], 1)).relu()).relu()


def _stage(inputs: int, middle: int, outputs: int) -> nn.Module:
    def layer(before: int, after: int) -> nn.Module:
        conv = nn.Conv3d(before, after, 3, padding=1, bias=False)
        return _named(groupnorm=nn.GroupNorm(8, before), conv=conv, relu=nn.ReLU())

    pair = _named(SingleConv1=layer(inputs, middle), SingleConv2=layer(middle, outputs))
    return _named(basic_module=pair)


def _named(**modules: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(modules))
