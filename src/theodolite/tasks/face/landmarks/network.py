"""The network that finds dense landmarks: a guess from the whole face, then three refinements.

A frozen backbone's tokens say what is where, and carry over from renders to photos. They are
coarse, so each refinement also reads a small patch of pixels around each landmark.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.networks.backbone import extract_features, out_channels
from theodolite.networks.config import STRIDE
from theodolite.tasks.face.config import LandmarksConfig
from theodolite.tasks.face.landmarks.runner import SIDE

_SPACINGS = 2.5, 1.5, 1.0
"""Pixels between the samples of a patch, in each refinement."""
_PATCH = 8
_MAP_CHANNELS = 48


class LandmarkPredictions(NamedTuple):
    """The network's output for N crops."""

    points: list[Tensor]
    """(N, L, 2) pixels, after the guess and after each refinement."""
    log_errors: Tensor
    """(N, L, 2) logarithms of the last points' expected errors, along `LandmarkLayout.axes`."""
    expression: Tensor
    """(N, E) weights of the blend shapes. A negative one means zero."""


class LandmarkNetwork(nn.Module):
    """Predicts landmarks from `start`, their usual (L, 2) places in a crop."""

    def __init__(
        self, backbone: nn.Module, config: LandmarksConfig, start: Tensor, expressions: int
    ) -> None:
        super().__init__()
        self.config, self.backbone = config, backbone
        width, context = 4 * config.width // 3, 2 * config.width
        self.start: Tensor
        self.register_buffer("start", start.float())
        self.narrow = nn.Sequential(nn.Dropout2d(0.05), nn.Conv2d(out_channels(backbone), width, 1))
        self.block = nn.Sequential(
            nn.GroupNorm(1, width),
            nn.Conv2d(width, width, 3, padding=1),
            nn.GELU(),
            nn.Conv2d(width, width, 1),
        )
        self.enlarge = nn.Sequential(nn.Conv2d(width, 4 * _MAP_CHANNELS, 1), nn.PixelShuffle(2))
        self.summarise = nn.Sequential(
            nn.Conv2d(width, 12, 1),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(12 * config.grid**2, context),
            nn.LayerNorm(context),
        )
        self.guess = _zeroed(nn.Linear(context, start.numel()))
        self.stages = nn.ModuleList(_Refinement(start, config.width, s) for s in _SPACINGS)
        self.expression = nn.Sequential(
            nn.Linear(2 * context, context), nn.GELU(), _zeroed(nn.Linear(context, expressions))
        )

    def tokens(self, crops: Tensor) -> Tensor:
        """Run the backbone on (N, `SIDE`, `SIDE`, 3) uint8 crops."""
        side = STRIDE * self.config.grid
        images = functional.interpolate(_planes(crops), (side, side), mode="bilinear")
        return extract_features(self.backbone, images)

    def forward(self, crops: Tensor, tokens: Tensor | None = None) -> LandmarkPredictions:
        features = self.narrow(self.tokens(crops) if tokens is None else tokens)
        features = features + self.block(features)
        summary, features, image = self.summarise(features), self.enlarge(features), _planes(crops)
        found = [self.start + 3 * self.guess(summary).float().unflatten(1, (-1, 2))]
        context, hidden = summary, summary.new_zeros(1)
        for stage, spacing in zip(self.stages, _SPACINGS, strict=True):
            points = found[-1].detach()
            if self.training:  # Cached crops repeat, but their patches should not.
                points = points + _jitter(points, spacing)
            moves, log_errors, context, hidden = stage(image, features, points, context, hidden)
            found.append(points + moves)
        expression = self.expression(torch.cat([summary, context], dim=1)).float() / 4
        return LandmarkPredictions(found, log_errors, expression)


class _Refinement(nn.Module):
    """Moves each landmark by what it sees, what its neighbours see, and the whole face."""

    def __init__(self, start: Tensor, width: int, spacing: float) -> None:
        super().__init__()
        count, context, self.spacing = len(start), 2 * width, spacing
        self.read = nn.Linear(3 * _PATCH**2 + _MAP_CHANNELS, width)
        self.embedding = nn.Parameter(0.3 * torch.randn(count, width))
        self.neighbours = nn.Parameter(10 * (-torch.cdist(start, start).square() / 200).softmax(1))
        self.share = nn.Linear(width, width // 3)
        self.mix = nn.Linear(width + width // 3, width)
        self.report = nn.Linear(width, 4)
        self.gather = nn.Linear(6 * count, context)
        self.norm = nn.LayerNorm(context)
        self.together = _zeroed(nn.Linear(context, 4 * count))
        self.alone = _zeroed(nn.Linear(width, 4))
        self.own = nn.Parameter(torch.zeros(count, width, 4))
        self.start: Tensor
        self.register_buffer("start", start.float())

    def forward(
        self, image: Tensor, features: Tensor, points: Tensor, context: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        seen = torch.cat([self._patches(image, points), _sample(features, points[:, :, None])], 2)
        hidden = hidden + functional.gelu(self.read(seen) + self.embedding)
        nearby = self.neighbours @ self.share(hidden) / 10
        hidden = hidden + functional.gelu(self.mix(torch.cat([hidden, nearby], dim=2)))
        reports = torch.cat([self.report(hidden), (points - self.start) / 10], dim=2)
        context = self.norm(context + functional.gelu(self.gather(reports.flatten(1))))
        outputs = self.alone(hidden) + torch.einsum("nlc,lco->nlo", hidden, self.own) / 4
        outputs = (outputs + self.together(context).unflatten(1, (-1, 4)) / 4).float()
        return self.spacing * outputs[..., :2], outputs[..., 2:] / 2, context, hidden / 2

    def _patches(self, image: Tensor, points: Tensor) -> Tensor:
        """Sample around each point, and remove the brightness and most of the contrast."""
        steps = self.spacing * (torch.arange(_PATCH, device=image.device) - (_PATCH - 1) / 2)
        offsets = torch.stack(torch.broadcast_tensors(steps, steps[:, None]), dim=2).flatten(0, 1)
        if self.spacing > 2:
            image = functional.avg_pool2d(image, 2)
        patches = _sample(image, points[:, :, None] + offsets).unflatten(2, (3, -1))
        patches = (patches - patches.mean(dim=3, keepdim=True)).flatten(2)
        return patches * (patches.square().mean(dim=2, keepdim=True) + 0.02**2).rsqrt()


def _sample(planes: Tensor, pixels: Tensor) -> Tensor:
    """Interpolate (N, C, h, w) planes that span a crop at (N, L, K, 2) pixels: (N, L, C * K)."""
    grid = (pixels + 0.5) * (2 / SIDE) - 1
    found = functional.grid_sample(planes.float(), grid, padding_mode="border", align_corners=False)
    return found.transpose(1, 2).flatten(2)


def _jitter(points: Tensor, spacing: float) -> Tensor:
    """Random errors: a shift and a stretch of the whole face, and a little for each point."""
    stretch = torch.randn(len(points), 2, 2, device=points.device) / 100
    errors = (points - SIDE / 2) @ stretch + torch.randn_like(points[:, :1]) / 2
    errors += torch.randn_like(points) / 2
    return spacing * errors * torch.rand_like(points[:, :1, :1])


def _planes(crops: Tensor) -> Tensor:
    return crops.permute(0, 3, 1, 2).contiguous() / 255


def _zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
