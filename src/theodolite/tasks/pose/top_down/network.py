"""The default network: DINOv2's tokens of one person's crop, turned into a map for each joint."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.networks.backbone import build_backbone, extract_features, out_channels
from theodolite.networks.blocks import Residual
from theodolite.networks.config import BackboneConfig
from theodolite.networks.dinov2 import PATCH
from theodolite.tasks.pose.config import JointHeadConfig
from theodolite.tasks.pose.skeleton import JOINTS, MIRROR

STRIDE = PATCH / 4
"""The side of a map's cell, in the crop's pixels."""

_NUMBERS = np.arange(len(JOINTS))
_SHARING = np.c_[
    np.eye(len(JOINTS)), 2 * np.eye(9)[(_NUMBERS + 1) // 2], np.sign(MIRROR - _NUMBERS)
]
"""A joint's map is its own, plus one that it shares with its twin, plus or minus one for left."""


class JointMaps(NamedTuple):
    """Where each joint is, and whether it is there at all, are separate questions."""

    places: Tensor
    """(N, 17, H / STRIDE, W / STRIDE) logits of a softmax over each map."""
    presence: Tensor
    """(N, 17) logits of the joint being one that can be pointed at in the crop."""


class JointNetwork(nn.Module):
    """The tuned backbone tells the parts of a body apart; a light head sharpens them fourfold."""

    sharing: Tensor

    def __init__(self, backbone: nn.Module | BackboneConfig, config: JointHeadConfig) -> None:
        super().__init__()
        self.config = config
        if isinstance(backbone, BackboneConfig):
            backbone = build_backbone(backbone, config.out_layers)
        self.backbone = backbone
        coarse, fine = config.widths
        self.coarse = nn.Sequential(
            nn.Conv2d(out_channels(backbone), coarse, 1),
            Residual(coarse),
            Residual(coarse),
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
        """The maps of (N, H, W, 3) uint8 RGB crops."""
        features = self.coarse(extract_features(self.backbone, crops.permute(0, 3, 1, 2) / 255))
        places = torch.einsum("jc,nchw->njhw", self.sharing, self.fine(features))
        return JointMaps(places.float(), self.presence(features).float().amax((2, 3)))
