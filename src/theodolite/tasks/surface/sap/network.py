"""The Shape As Points network, which turns noisy points into denser points with normals."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from theodolite.tasks.surface.sap.config import NetworkConfig
from theodolite.tasks.surface.sap.unets import PlaneUNet, VolumeUNet

BLOCKS = 5
OFFSET_SCALE = 1e-3
CUBE = 1.2
"""The side of the network's cube, for shapes whose longest side is 1."""


def to_cube(points: np.ndarray) -> np.ndarray:
    """Convert the points of a centred shape with a longest side of 1 to the unit cube."""
    return (points / CUBE + 0.5).astype(np.float32)


class ShapeAsPoints(nn.Module):
    """The Shape As Points network, which predicts oriented points for the Poisson solver.

    It takes (B, N, 3) points in about [0, 1). It returns (B, N K, 3) points on the surface and
    their normals, where K is `config.offsets`.
    """

    def __init__(self, config: NetworkConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or NetworkConfig()
        self.encoder = _Encoder(config)
        if config.offsets:
            self.decoder_offset = _Decoder(config, 3 * config.offsets)
        self.decoder_normal = _Decoder(config, 3)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        config, grids = self.config, self.encoder(points)
        if config.offsets:
            features = _sample(grids, points, config)
            offsets = self.decoder_offset(_within_cell(points, config), features)
            moved = points[:, :, None] + OFFSET_SCALE * offsets.float().unflatten(2, (-1, 3))
            points = moved.flatten(1, 2)
        normals = self.decoder_normal(points, _sample(grids, points, config)).float()
        if config.unit_normals:
            normals = normals / (normals.norm(dim=2, keepdim=True) + 1e-8)
        return points.clamp(0.0, 0.99), normals  # An integer bound does not export to ONNX.


class _Encoder(nn.Module):
    """Computes a feature grid for each of `config.axes`. A grid's axes are in reverse order."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.fc_pos = nn.Linear(3, 2 * width)
        self.blocks = nn.ModuleList(_Residual(2 * width, width) for _ in range(BLOCKS))
        self.fc_c = nn.Linear(width, width)
        self.unet3d = VolumeUNet(width) if config.unet and not config.planes else nn.Identity()
        self.unet = PlaneUNet(width) if config.unet and config.planes else nn.Identity()

    def forward(self, points: Tensor) -> list[Tensor]:
        config, size = self.config, self.config.cells
        coords = (_clip(points) * size).long()
        cells = [
            torch.stack([coords[..., axis] * size**n for n, axis in enumerate(axes)]).sum(dim=0)
            for axes in config.axes
        ]
        cells = [cell[..., None].expand(-1, -1, config.width) for cell in cells]
        shape = (size,) * len(config.axes[0])

        def pool(features: Tensor, cell: Tensor, how: str) -> Tensor:
            empty = features.new_zeros(len(features), size ** len(shape), config.width)
            if how == "max":
                return (empty - torch.inf).scatter_reduce(1, cell, features, "amax")
            ones = torch.ones_like(features[..., :1])
            counts = empty[..., :1].scatter_add(1, cell[..., :1], ones)
            return empty.scatter_add(1, cell, features) / counts.clamp(min=1)

        features = self.blocks[0](self.fc_pos(_within_cell(points, config)))
        for block in list(self.blocks)[1:]:
            pooled = [pool(features, cell, config.pooling).gather(1, cell) for cell in cells]
            features = block(torch.cat([features, torch.stack(pooled).sum(dim=0)], dim=2))
        features = self.fc_c(features)
        grids = [pool(features, cell, "mean").mT.unflatten(2, shape) for cell in cells]
        # Group norm is less exact on channels-last tensors.
        return [(self.unet if config.planes else self.unet3d)(grid.contiguous()) for grid in grids]


class _Decoder(nn.Module):
    def __init__(self, config: NetworkConfig, outputs: int) -> None:
        super().__init__()
        width, self.leak = config.width, 0.2 if config.leaky else 0.0
        self.fc_c = nn.ModuleList(nn.Linear(width, width) for _ in range(BLOCKS))
        self.fc_p = nn.Linear(3, width)
        self.blocks = nn.ModuleList(_Residual(width, width) for _ in range(BLOCKS))
        self.fc_out = nn.Linear(width, outputs)

    def forward(self, coords: Tensor, features: Tensor) -> Tensor:
        hidden = self.fc_p(coords)
        for condition, block in zip(self.fc_c, self.blocks, strict=True):
            hidden = block(hidden + condition(features))
        return self.fc_out(F.leaky_relu(hidden, self.leak))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.fc_0, self.fc_1 = nn.Linear(inputs, outputs), nn.Linear(outputs, outputs)
        same = inputs == outputs
        self.shortcut = nn.Identity() if same else nn.Linear(inputs, outputs, bias=False)
        nn.init.zeros_(self.fc_1.weight)

    def forward(self, features: Tensor) -> Tensor:
        return self.shortcut(features) + self.fc_1(self.fc_0(features.relu()).relu())


def _sample(grids: list[Tensor], points: Tensor, config: NetworkConfig) -> Tensor:
    """Interpolate (B, N, width) features. 0 is the first cell's centre, and 1 the last cell's."""
    coords, samples = 2 * _clip(points) - 1, []
    for grid, axes in zip(grids, config.axes, strict=True):
        where = coords[..., list(axes)].view(len(points), *[1] * (len(axes) - 1), -1, len(axes))
        found = F.grid_sample(grid.to(where.dtype), where, config.sampling, "border", True)
        samples.append(found.flatten(2).mT)
    return torch.stack(samples).sum(dim=0)


def _clip(points: Tensor) -> Tensor:
    return torch.where(points >= 1, 1 - 1e-5, points.clamp(min=0))


def _within_cell(points: Tensor, config: NetworkConfig) -> Tensor:
    return points.remainder(1 / config.cells) * config.cells if config.local else points
