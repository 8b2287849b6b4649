"""OpenPose (Cao, Simon, Wei and Sheikh, 2017): VGG features, refined into heat maps and fields."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from theodolite.tasks.pose.openpose.config import OpenPoseConfig

FIELDS, HEATS = 38, 19
VGG_BLOCKS = ((64, 64), (128, 128), (256, 256, 256, 256), (512, 512))
"""The channels of VGG-19's first ten layers, between its poolings."""


class Maps(NamedTuple):
    """Something for each channel that the network predicts, at stride 8."""

    fields: Tensor
    """(..., 38, h, w): x and y of the direction of each limb."""
    heat: Tensor
    """(..., 19, h, w): the 18 joints, and the background."""


class OpenPose(nn.Module):
    """The published network, with CMU's draw of new weights."""

    def __init__(self, config: OpenPoseConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or OpenPoseConfig()

        def hidden(channels: int) -> int:
            return max(1, round(channels * config.width))

        self.vgg, inputs = nn.Sequential(), 3
        for number, block in enumerate(VGG_BLOCKS):
            self.vgg.extend([nn.MaxPool2d(2)] if number else [])
            for outputs in map(hidden, block):
                self.vgg.append(nn.Conv2d(inputs, outputs, 3, padding=1))
                self.vgg.extend([nn.BatchNorm2d(outputs)] if config.batch_norm else [])
                self.vgg.append(nn.ReLU(inplace=True))
                inputs = outputs
        width = hidden(128)
        self.adapter = _chain([inputs, hidden(256), width], [3, 3]).append(nn.ReLU(inplace=True))

        first = [width] * 4 + [hidden(512)], [3, 3, 3, 1, 1]
        later = [FIELDS + HEATS + width] + [width] * 6, [7, 7, 7, 7, 7, 1, 1]
        layouts = [first] + [later] * (config.stages - 1)
        self.fields = nn.ModuleList(_chain([*ins, FIELDS], kernels) for ins, kernels in layouts)
        self.heat = nn.ModuleList(_chain([*ins, HEATS], kernels) for ins, kernels in layouts)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.normal_(layer.weight, std=0.01)
                nn.init.zeros_(layer.bias)

    def draw_as_he(self) -> None:
        """Draw the hidden layers anew so that a signal survives them without ImageNet's weights."""
        lasts = [list(branch.children())[-1] for branch in (*self.fields, *self.heat)]
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer not in lasts:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, images: Tensor) -> Maps:
        """The maps of every stage, each (stages, N, channels, H / 8, W / 8).

        Args:
            images: (N, 3, H, W) RGB from 0 to 255, with sides that are multiples of 8.
        """
        white = 256 if self.config.lineage == "torch" else 255
        scaled = images.flip(1).to(next(self.parameters()).dtype) / white - 0.5  # It takes BGR.
        features = inputs = self.adapter(self.vgg(scaled))
        fields, heat = [], []
        for field_branch, heat_branch in zip(self.fields, self.heat, strict=True):
            fields.append(field_branch(inputs))
            heat.append(heat_branch(inputs))
            inputs = torch.cat([fields[-1], heat[-1], features], dim=1)
        return Maps(torch.stack(fields), torch.stack(heat))


def _chain(channels: list[int], kernels: list[int]) -> nn.Sequential:
    """Convolutions with a ReLU between each two."""
    layers: list[nn.Module] = []
    for (inputs, outputs), kernel in zip(pairwise(channels), kernels, strict=True):
        layers += [nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
