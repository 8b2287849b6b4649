"""CRD-Fusion's fixed image operations, on (B, C, H, W) tensors. Filters pad with zeros."""

import torch
import torch.nn.functional as F
from torch import Tensor


def published_warp(image: Tensor, disparity: Tensor) -> Tensor:
    """Sample `image` near x - `disparity`, as the published code does.

    That code normalises coordinates for aligned corners and samples without, so it is off by up
    to half a pixel in both x and y. Its weights depend on this; new models should not use it.
    """
    height, width = image.shape[-2:]
    x = (torch.arange(width, device=image.device) - disparity[:, 0]) / max(width - 1, 1)
    y = torch.arange(height, device=image.device)[:, None].expand_as(x) / max(height - 1, 1)
    grid = 2 * torch.stack([x, y], dim=-1) - 1
    return F.grid_sample(image, grid.to(image.dtype), padding_mode="border", align_corners=False)


def enlarge(maps: Tensor, factor: int) -> Tensor:
    """Upsample bilinearly by a whole factor."""
    size = [factor * side for side in maps.shape[-2:]]  # A scale factor is slow to export.
    return maps if factor == 1 else F.interpolate(maps, size, mode="bilinear")


def box(maps: Tensor, size: int) -> Tensor:
    """The mean over a square window."""
    return F.avg_pool2d(F.pad(maps, (size // 2,) * 4), size, stride=1)


def sobel(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Unnormalised Sobel derivatives along x and along y."""
    padded = F.pad(maps, (1, 1, 1, 1))
    across, down = padded[..., 2:] - padded[..., :-2], padded[..., 2:, :] - padded[..., :-2, :]
    return (
        across[..., :-2, :] + 2 * across[..., 1:-1, :] + across[..., 2:, :],
        down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:],
    )
