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


class RayNetwork(nn.Module):
    """Predicts coarse normals from backbone features, and sharpens their edges with the photo.

    When DINOv2 is fine-tuned it also receives the rays, so that it can account for the lens.
    """

    def __init__(self, backbone: nn.Module, config: RayHeadConfig) -> None:
        super().__init__()
        self.config, self.backbone = config, backbone
        coarse, middle, fine, finest = config.widths
        self.lens = None
        if isinstance(backbone, Dinov2) and backbone.config.lora_rank:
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
        self.half_size = nn.Sequential(nn.Conv2d(3, finest, 4, 2, 1), nn.GELU())
        self.quarter_size = nn.Sequential(nn.Conv2d(finest, fine, 4, 2, 1), nn.GELU())
        self.shapes = nn.Sequential(Residual(fine), Residual(fine), nn.Conv2d(fine, finest + 4, 1))
        self.edges = nn.Sequential(
            Residual(finest), nn.GELU(), nn.Conv2d(finest, 4 * 4, 3, padding=1), nn.PixelShuffle(2)
        )

    def forward(self, images: Tensor, intrinsics: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Predict (N, 4, H, W): unit normals that point away from the camera, and their kappa.

        Args:
            images: (N, 3, H, W) RGB from 0 to 1.
            intrinsics: (N, 3, 3) pinhole matrices.
            tokens: cached features of a frozen backbone. Unset: the backbone is run.
        """
        size = images.shape[2], images.shape[3]
        rays = unit_rays(ray_encoding(intrinsics, size, (size[0] // STRIDE, size[1] // STRIDE)))
        if self.lens is not None:
            tokens = self.backbone(images, added=self.lens(3 * rays))
        elif tokens is None:
            tokens = extract_features(self.backbone, images)
        layout = self.layout(self.narrow(tokens) + self.rays(3 * rays))
        half = self.half_size(4 * images - 2)
        quarter = self.quarter_size(half)
        shapes = self.shapes(_resize_like(layout, quarter) + quarter)
        # The last layers only add a correction to the coarse output, so flat walls stay flat.
        detail = self.edges(_resize_like(shapes[:, 4:], half) + half)
        output = _resize_like(shapes[:, :4].float(), images) + detail.float()
        rays = unit_rays(ray_encoding(intrinsics, size, size))
        normals = ray_relu(unit(output[:, :3] + rays), rays)
        return torch.cat([normals, (output[:, 3:] + 1).clamp(max=6).exp()], dim=1)


def _resize_like(values: Tensor, like: Tensor) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):  # Autocast would force float32.
        return functional.interpolate(values, like.shape[2:], mode="bilinear")
