"""The face finder: each token says whether it lies on a face, and where that face's points are."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from theodolite.networks.backbone import build_backbone
from theodolite.networks.dinov2 import PATCH
from theodolite.tasks.face.config import FinderConfig

SIDE = 126
"""Of the pictures that it is trained on, and of a close look at one face."""
ZOOM = 0.8
"""Of the alignment template in a close look."""


class Votes(NamedTuple):
    """What the T tokens of each picture say, row by row."""

    logits: Tensor
    """(N, T) of lying on a face."""
    points: Tensor
    """(N, T, 5, 2) in pixels."""
    log_errors: Tensor
    """(N, T, 5) how far off, in pixels, the token expects each point to be."""


class PointFinder(nn.Module):
    """A few convolutions over DINOv2's tokens. Left frozen, those carry over from renders best."""

    def __init__(self, config: FinderConfig) -> None:
        super().__init__()
        self.out_layers = sorted({(config.backbone.depth + 1) // 2, config.backbone.depth})
        self.backbone = build_backbone(config.backbone, self.out_layers)
        width = config.width
        self.narrow = nn.Conv2d(len(self.out_layers) * self.backbone.width, width, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.GELU(),
                nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"),
                nn.GELU(),
                nn.Conv2d(width, width, 1),
            )
            for _ in range(config.blocks)
        )
        self.output = nn.Linear(width, 1 + 10 + 5)

    def tokens(self, images: Tensor) -> Tensor:
        """What the backbone makes of (N, H, W, 3) uint8 pictures, with sides in multiples of 14."""
        return self.backbone(images.permute(0, 3, 1, 2) / 255)

    def forward(self, tokens: Tensor) -> Votes:
        features = self.narrow(tokens)
        for block in self.blocks:
            features = features + block(features)
        # Half precision would round the offsets to a quarter of a pixel.
        with torch.autocast(tokens.device.type, enabled=False):
            outputs = self.output(features.flatten(2).mT.float())
        logits, offsets, log_errors = outputs.split([1, 10, 5], dim=2)
        centres = token_centres(*features.shape[2:], device=tokens.device)
        points = centres[:, None] + PATCH * offsets.unflatten(2, (5, 2))
        return Votes(logits[..., 0], points, log_errors + 2)


def token_centres(rows: int, columns: int, *, device: torch.device | None = None) -> Tensor:
    """(rows * columns, 2) as (x, y) in pixels."""
    y, x = (torch.arange(n, dtype=torch.float32, device=device) for n in (rows, columns))
    cells = torch.stack(torch.broadcast_tensors(x, y[:, None]), dim=2).flatten(0, 1)
    return cells * PATCH + (PATCH - 1) / 2
