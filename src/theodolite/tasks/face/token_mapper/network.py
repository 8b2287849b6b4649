"""The default mapper: from DINOv2's tokens of an aligned face to a head's coefficients."""

from torch import Tensor, nn

from theodolite.networks.backbone import build_backbone
from theodolite.networks.dinov2 import PATCH
from theodolite.tasks.face.config import MapperConfig
from theodolite.tasks.face.mica.mapping import MappingNetwork

ZOOM = 0.85
"""Of the alignment template, so that the chin and the ears are in the crop."""


class TokenMapper(nn.Module):
    """The tokens are narrowed and joined, not pooled: where a feature lies is what shape is."""

    def __init__(self, config: MapperConfig, modes: int) -> None:
        super().__init__()
        self.out_layers = sorted({-(-config.backbone.depth * third // 3) for third in (1, 2, 3)})
        self.backbone = build_backbone(config.backbone, self.out_layers)
        self.embed = nn.Sequential(
            nn.Conv2d(len(self.out_layers) * self.backbone.width, config.channels, 1),
            nn.Flatten(),
            nn.Dropout(config.dropout),
            nn.Linear(config.channels * (config.side // PATCH) ** 2, config.width),
            nn.LayerNorm(config.width),
        )
        self.mapping = MappingNetwork(config.width, modes, width=config.width, layers=0)

    def tokens(self, crops: Tensor) -> Tensor:
        """What the backbone makes of (N, side, side, 3) uint8 crops."""
        return self.backbone(crops.permute(0, 3, 1, 2) / 255)

    def forward(self, tokens: Tensor) -> Tensor:
        """(N, modes)."""
        return self.mapping(self.embed(tokens)).float()
