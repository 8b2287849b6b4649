"""The default network: DINOv2's tokens and the camera's rays, sharpened by the photo itself."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.networks.backbone import extract_features, out_channels
from theodolite.networks.blocks import Residual
from theodolite.networks.config import STRIDE
from theodolite.networks.dinov2 import Dinov2
from theodolite.tasks.normals.config import RayHeadConfig
from theodolite.tasks.normals.rays import ray_encoding, ray_relu, unit, unit_rays


class RayNetwork(nn.Module):
    """Tokens give the layout; two small convolutions over the photo say where its edges are.

    A tuned backbone is told the rays too, so that its attention can reason about the lens.
    """

    def __init__(self, backbone: nn.Module, config: RayHeadConfig) -> None:
        super().__init__()
        self.config, self.backbone = config, backbone
        coarse, middle, fine, finest = config.widths
        self.lens = None
        if isinstance(backbone, Dinov2) and backbone.config.lora_rank:
            silent = nn.Conv2d(64, backbone.width, 1)
            nn.init.zeros_(silent.weight)
            self.lens = nn.Sequential(nn.Conv2d(3, 64, 1), nn.GELU(), silent)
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
        """(N, 4, H, W): unit normals that point away from the camera, and their kappa.

        Args:
            images: (N, 3, H, W) RGB from 0 to 1.
            intrinsics: (N, 3, 3).
            tokens: those of a frozen backbone, if they are at hand.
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
        shapes = self.shapes(_enlarged(layout, quarter) + quarter)
        # The last layers only correct the coarse answer, and so leave a flat wall flat.
        detail = self.edges(_enlarged(shapes[:, 4:], half) + half)
        answer = _enlarged(shapes[:, :4].float(), images) + detail.float()
        rays = unit_rays(ray_encoding(intrinsics, size, size))
        normals = ray_relu(unit(answer[:, :3] + rays), rays)
        return torch.cat([normals, (answer[:, 3:] + 1).clamp(max=6).exp()], dim=1)


def _enlarged(values: Tensor, like: Tensor) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):  # It would ask for full precision.
        return functional.interpolate(values, like.shape[2:], mode="bilinear")
