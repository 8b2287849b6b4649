"""The face detector's network: each token predicts whether it is on a face, and its points."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from theodolite.networks.backbone import extract_features, out_channels
from theodolite.networks.config import STRIDE
from theodolite.tasks.face.config import DetectorConfig


class TokenPredictions(NamedTuple):
    """The detector's output for the T tokens of each image, row by row."""

    logits: Tensor
    """(N, T) logit that the token is on a face."""
    points: Tensor
    """(N, T, 5, 2) points of that face, in pixels."""
    log_errors: Tensor
    """(N, T, 5) logarithm of each point's expected error in pixels."""


class DetectorNetwork(nn.Module):
    """A few convolutions over a backbone. A frozen backbone generalises best from renders."""

    def __init__(self, backbone: nn.Module, config: DetectorConfig) -> None:
        super().__init__()
        self.backbone, width = backbone, config.width
        self.narrow = nn.Conv2d(out_channels(backbone), width, 1)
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
        """Run the backbone on (N, H, W, 3) uint8 images, with sides in multiples of 14."""
        return extract_features(self.backbone, images.permute(0, 3, 1, 2) / 255)

    def forward(self, tokens: Tensor) -> TokenPredictions:
        features = self.narrow(tokens)
        for block in self.blocks:
            features = features + block(features)
        # Half precision would round the offsets to a quarter of a pixel.
        with torch.autocast(tokens.device.type, enabled=False):
            outputs = self.output(features.flatten(2).mT.float())
        logits, offsets, log_errors = outputs.split([1, 10, 5], dim=2)
        y, x = (torch.arange(n, device=tokens.device).float() for n in features.shape[2:])
        cells = torch.stack(torch.broadcast_tensors(x, y[:, None]), dim=2).flatten(0, 1)
        centres = cells * STRIDE + (STRIDE - 1) / 2
        points = centres[:, None] + STRIDE * offsets.unflatten(2, (5, 2))
        return TokenPredictions(logits[..., 0], points, log_errors + 2)
