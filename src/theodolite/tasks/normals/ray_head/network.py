"""The default network: a convolutional head over backbone features, camera rays and the photo."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.networks.backbone import extract_features, out_channels
from theodolite.networks.blocks import Residual
from theodolite.networks.config import STRIDE
from theodolite.networks.dinov2 import Dinov2
from theodolite.tasks.normals.ops import ray_encoding, ray_relu, unit, unit_rays
from theodolite.tasks.normals.ray_head.config import RayHeadConfig
from theodolite.tasks.normals.ray_head.detail import DetailPath, resize_like


class RayNetwork(nn.Module):
    """Predicts coarse normals from backbone features, and sharpens their edges with the photo.

    Without the detail path, a fine-tuned DINOv2 also receives the rays. That makes every block,
    frozen or not, part of the backward pass.
    """

    def __init__(self, backbone: nn.Module, config: RayHeadConfig) -> None:
        super().__init__()
        self.config, self.backbone = config, backbone
        coarse, middle, fine, finest = config.widths
        self.lens = None
        if isinstance(backbone, Dinov2) and backbone.config.lora_rank and not config.detail:
            projection = nn.Conv2d(64, backbone.width, 1)
            nn.init.zeros_(projection.weight)
            self.lens = nn.Sequential(nn.Conv2d(3, 64, 1), nn.GELU(), projection)
        self.narrow = nn.Conv2d(out_channels(backbone), coarse, 1)
        self.rays = nn.Sequential(nn.Conv2d(3, coarse, 1), nn.GELU(), nn.Conv2d(coarse, coarse, 1))
        self.layout = nn.Sequential(
            Residual(coarse),
            Residual(coarse),
            nn.Conv2d(coarse, 4 * middle, 1),
            nn.PixelShuffle(2),
            Residual(middle),
            nn.Conv2d(middle, fine, 1),
        )
        self.detail = DetailPath(fine, finest) if config.detail else None
        if self.detail is None:
            self.half_size = nn.Sequential(nn.Conv2d(3, finest, 4, 2, 1), nn.GELU())
            self.quarter_size = nn.Sequential(nn.Conv2d(finest, fine, 4, 2, 1), nn.GELU())
            self.shapes = nn.Sequential(
                Residual(fine), Residual(fine), nn.Conv2d(fine, finest + 4, 1)
            )
            self.edges = nn.Sequential(
                Residual(finest), nn.GELU(), nn.Conv2d(finest, 16, 3, padding=1), nn.PixelShuffle(2)
            )

    def forward(self, images: Tensor, intrinsics: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Predict (N, 4, H, W): unit normals that point away from the camera, and their kappa.

        With the detail path, a fifth channel holds the logit of the sky.

        Args:
            images: (N, 3, H, W) RGB from 0 to 1.
            intrinsics: (N, 3, 3) pinhole matrices.
            tokens: cached features of a frozen backbone. Unset: the backbone is run.
        """
        size, cell = (images.shape[2], images.shape[3]), self.config.cell
        rays = unit_rays(ray_encoding(intrinsics, size, (size[0] // cell, size[1] // cell)))
        if self.lens is not None:
            tokens = self.backbone(for_backbone(images, cell), added=self.lens(3 * rays))
        elif tokens is None:
            tokens = extract_features(self.backbone, for_backbone(images, cell))
        layout = self.layout(self.narrow(tokens) + self.rays(3 * rays))
        output = (
            self._sharpen(images, layout) if self.detail is None else self.detail(images, layout)
        )
        rays = unit_rays(ray_encoding(intrinsics, size, size))
        offsets, kappa, sky = output.split([3, 1, output.shape[1] - 4], dim=1)
        normals = ray_relu(unit(offsets + rays), rays)
        return torch.cat([normals, (kappa + 1).clamp(max=6).exp(), sky], dim=1)

    def _sharpen(self, images: Tensor, layout: Tensor) -> Tensor:
        half = self.half_size(4 * images - 2)
        quarter = self.quarter_size(half)
        shapes = self.shapes(resize_like(layout, quarter) + quarter)
        # The last layers only add a correction to the coarse output, so flat walls stay flat.
        detail = self.edges(resize_like(shapes[:, 4:], half) + half)
        return resize_like(shapes[:, :4].float(), images) + detail.float()


def for_backbone(images: Tensor, cell: int) -> Tensor:
    """Shrink (N, 3, H, W) images so that each `cell` pixels become one token."""
    if cell == STRIDE:
        return images
    size = [side // cell * STRIDE for side in images.shape[2:]]
    with torch.autocast(images.device.type, enabled=False):
        return functional.interpolate(images, size, mode="bilinear")
