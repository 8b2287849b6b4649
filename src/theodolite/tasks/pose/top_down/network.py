"""The default joint network: a backbone and a small head, which predict a heatmap per joint."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.networks.backbone import build_backbone, extract_features, out_channels
from theodolite.networks.blocks import Residual
from theodolite.networks.config import STRIDE as BACKBONE_STRIDE
from theodolite.networks.config import BackboneConfig
from theodolite.tasks.pose.config import JointHeadConfig
from theodolite.tasks.pose.skeleton import JOINTS, MIRROR

STRIDE = BACKBONE_STRIDE / 4
"""The side of a heatmap's cell, in the crop's pixels."""

_INDICES = np.arange(len(JOINTS))
_SHARING = np.c_[
    np.eye(len(JOINTS)), 2 * np.eye(9)[(_INDICES + 1) // 2], np.sign(MIRROR - _INDICES)
]
"""Mixes the head's 27 channels into 17 heatmaps. Each is the sum of a channel of its own, one
that its left and right joints share, and one that is added for left and subtracted for right.
"""


class JointMaps(NamedTuple):
    """The network's output: where each joint is, and whether it is in the crop at all."""

    places: Tensor
    """(N, 17, H / STRIDE, W / STRIDE) heatmap logits, for a softmax over each map."""
    presence: Tensor
    """(N, 17) logits of the probability that the joint can be located in the crop."""


class JointNetwork(nn.Module):
    """Predicts one person's joint heatmaps from a crop, at four times the backbone's resolution.

    Args:
        backbone: a feature extractor, or the settings of the default one, DINOv2.
        config: the crop's size and the head's widths.
    """

    sharing: Tensor

    def __init__(self, backbone: nn.Module | BackboneConfig, config: JointHeadConfig) -> None:
        super().__init__()
        self.config = config
        if isinstance(backbone, BackboneConfig):
            backbone = build_backbone(backbone, config.out_layers)
        self.backbone = backbone
        coarse, fine = config.widths
        self.coarse = nn.Sequential(
            nn.Conv2d(out_channels(backbone), coarse, 1), Residual(coarse), Residual(coarse)
        )
        self.fine = nn.Sequential(
            nn.Conv2d(coarse, 4 * fine, 1),
            nn.PixelShuffle(2),
            Residual(fine),
            nn.Conv2d(fine, 4 * _SHARING.shape[1], 3, padding=1),
            nn.PixelShuffle(2),
        )
        self.presence = nn.Conv2d(coarse, len(JOINTS), 1)
        self.register_buffer("sharing", torch.from_numpy(_SHARING).float(), persistent=False)

    def forward(self, crops: Tensor) -> JointMaps:
        """Predict the heatmaps of (N, H, W, 3) uint8 RGB crops."""
        features = self.coarse(extract_features(self.backbone, crops.permute(0, 3, 1, 2) / 255))
        places = torch.einsum("jc,nchw->njhw", self.sharing, self.fine(features))
        return JointMaps(places.float(), self.presence(features).float().amax((2, 3)))
