"""The default joint network: a backbone and a small head, which predict a heatmap per joint."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from theodolite.networks.backbone import build_backbone, extract_features, out_channels
from theodolite.networks.blocks import Residual
from theodolite.networks.config import STRIDE as BACKBONE_STRIDE
from theodolite.networks.config import BackboneConfig
from theodolite.tasks.pose.config import JointHeadConfig
from theodolite.tasks.pose.skeleton import COCO, Skeleton

STRIDE = BACKBONE_STRIDE / 4
"""The side of a heatmap's cell, in the crop's pixels."""


class JointMaps(NamedTuple):
    """The network's output: where each joint is, and whether it is in the crop at all."""

    places: Tensor
    """(N, K, H / STRIDE, W / STRIDE) heatmap logits, for a softmax over each map."""
    presence: Tensor
    """(N, K) logits of the probability that the joint can be located in the crop."""


class JointNetwork(nn.Module):
    """Predicts one person's joint heatmaps from a crop, at four times the backbone's resolution.

    Args:
        backbone: a feature extractor, or the settings of the default one, DINOv2.
        config: the crop's size and the head's widths.
        skeleton: the K keypoints to predict.
    """

    sharing: Tensor

    def __init__(
        self,
        backbone: nn.Module | BackboneConfig,
        config: JointHeadConfig,
        skeleton: Skeleton = COCO,
    ) -> None:
        super().__init__()
        self.config, self.skeleton = config, skeleton
        channels = _channels(skeleton)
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
            nn.Conv2d(fine, 4 * len(channels), 3, padding=1),
            nn.PixelShuffle(2),
        )
        self.presence = nn.Conv2d(coarse, len(skeleton), 1)
        sharing = [
            [shares.get(name, 0.0) for shares in channels.values()] for name in skeleton.names
        ]
        self.register_buffer("sharing", torch.tensor(sharing), persistent=False)

    def forward(self, crops: Tensor) -> JointMaps:
        """Predict the heatmaps of (N, H, W, 3) uint8 RGB crops."""
        features = self.coarse(extract_features(self.backbone, crops.permute(0, 3, 1, 2) / 255))
        places = torch.einsum("jc,nchw->njhw", self.sharing, self.fine(features))
        return JointMaps(places.float(), self.presence(features).float().amax((2, 3)))


def transfer_head(
    weights: Mapping[str, Tensor], source: Skeleton, target: Skeleton
) -> dict[str, Tensor]:
    """Adapt a network's weights to another skeleton. Keypoints with new names start at zero."""
    layers = {
        "fine.3": ([*_channels(source)], [*_channels(target)]),
        "presence": ([*source.names], [*target.names]),
    }
    adapted = dict(weights)
    for key, tensor in weights.items():
        if (layer := key.rpartition(".")[0]) in layers:
            old, new = layers[layer]
            rows = dict(zip(old, tensor.chunk(len(old)), strict=True))
            adapted[key] = torch.cat([rows.get(name, 0 * rows[old[0]]) for name in new])
    return adapted


def _channels(skeleton: Skeleton) -> dict[str, dict[str, float]]:
    """Name the head's output channels, and give each one's weight in the keypoints' heatmaps.

    A heatmap is the sum of a channel of its own, one that its left and right keypoints share, and
    one that is added for left and subtracted for right.
    """
    names = skeleton.names
    pairs = [sorted({name, names[i]}) for name, i in zip(names, skeleton.mirror, strict=True)]
    sides = [dict(zip(pair, (1.0, -1.0), strict=True)) for pair in pairs if len(pair) == 2]
    return {
        **{f"own {name}": {name: 1.0} for name in names},
        **{f"shared {pair[0]}": dict.fromkeys(pair, 2.0) for pair in pairs},
        "side": {name: sign for side in sides for name, sign in side.items()},
    }
