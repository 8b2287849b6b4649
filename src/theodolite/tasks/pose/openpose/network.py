"""OpenPose's network: VGG features, then stages that refine heatmaps and part affinity fields."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from theodolite.inference.graph import Graph, random_images
from theodolite.tasks.pose.openpose.config import FIELDS, HEATMAPS, OpenPoseConfig
from theodolite.tasks.pose.skeleton import LIMBS

VGG_BLOCKS = ((64, 64), (128, 128), (256, 256, 256, 256), (512, 512))
"""The channels of VGG-19's first ten layers, grouped between its pooling layers."""


class Maps(NamedTuple):
    """A pair of tensors for the network's two branches, such as its outputs at stride 8."""

    fields: Tensor
    """(..., 38, h, w) part affinity fields: x and y of each limb's direction."""
    heat: Tensor
    """(..., 19, h, w) heatmaps of the 18 joints and of the background."""


class OpenPose(nn.Module):
    """The published network. New weights are drawn from N(0, 0.01^2), as in CMU's code."""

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
        self.adapter = _conv_stack([inputs, hidden(256), width], [3, 3]).append(
            nn.ReLU(inplace=True)
        )

        first = [width] * 4 + [hidden(512)], [3, 3, 3, 1, 1]
        later = [FIELDS + HEATMAPS + width] + [width] * 6, [7, 7, 7, 7, 7, 1, 1]
        layouts = [first] + [later] * (config.stages - 1)
        self.fields = nn.ModuleList(
            _conv_stack([*ins, FIELDS], kernels) for ins, kernels in layouts
        )
        self.heat = nn.ModuleList(
            _conv_stack([*ins, HEATMAPS], kernels) for ins, kernels in layouts
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.normal_(layer.weight, std=0.01)
                nn.init.zeros_(layer.bias)

    def draw_as_he(self) -> None:
        """Apply He initialisation to the hidden layers, to train without ImageNet's weights."""
        output_layers = [list(branch.children())[-1] for branch in (*self.fields, *self.heat)]
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer not in output_layers:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, images: Tensor) -> Maps:
        """Predict the maps of every stage, each (stages, N, channels, H / 8, W / 8).

        Args:
            images: (N, 3, H, W) RGB from 0 to 255, with sides that are multiples of 8.
        """
        white = 256 if self.config.lineage == "torch" else 255
        scaled = images.flip(1).to(next(self.parameters()).dtype) / white - 0.5  # To BGR.
        features = inputs = self.adapter(self.vgg(scaled))
        fields, heat = [], []
        for field_branch, heat_branch in zip(self.fields, self.heat, strict=True):
            fields.append(field_branch(inputs))
            heat.append(heat_branch(inputs))
            inputs = torch.cat([fields[-1], heat[-1], features], dim=1)
        return Maps(torch.stack(fields), torch.stack(heat))


def openpose_graph(network: OpenPose) -> Graph:
    """Wrap the network's last stage, for a runtime or for export."""
    return Graph(
        name="openpose",
        network=network,
        forward=_last_stage,
        examples=lambda: ((random_images(1, 136, 200),), (random_images(1, 224, 168),)),
        inputs={"image": "(1, H, W, 3) RGB"},
        outputs={
            "fields": "(1, 38, H / 8, W / 8): x and y of the direction of each of `limbs`",
            "heat": "(1, 19, H / 8, W / 8): OpenPose's 18 joints, and the background",
        },
        notes={
            "preprocessing": f"Resize the short side to {network.config.size}, and pad below and "
            "to the right with 128, to multiples of 8.",
            "limbs": LIMBS.tolist(),
        },
    )


def _last_stage(network: nn.Module, image: Tensor) -> list[Tensor]:
    return [maps[-1] for maps in network(image.permute(0, 3, 1, 2))]


def _conv_stack(channels: list[int], kernels: list[int]) -> nn.Sequential:
    """Build a sequence of convolutions with ReLUs between them, and none after the last."""
    layers: list[nn.Module] = []
    for (inputs, outputs), kernel in zip(pairwise(channels), kernels, strict=True):
        layers += [nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
