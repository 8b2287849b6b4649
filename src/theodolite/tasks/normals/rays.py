"""What the networks know of the camera, and the activations that they share."""

from math import isqrt, pi
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from theodolite.geometry.camera import Size

LEAST_COSINE = 0.01
"""Between a visible surface's normal and its ray."""


def ray_encoding(intrinsics: Tensor, size: Size, grid: Size) -> Tensor:
    """Where the ray through each cell of a map meets the plane z = 1.

    Args:
        intrinsics: (N, 3, 3) pinhole matrices for pictures of (height, width) `size`.
        grid: the (h, w) of a map that covers such a picture.

    Returns:
        (N, 2, h, w), as x and y.
    """

    def along(axis: int) -> Tensor:
        pixels, cells = size[1 - axis], grid[1 - axis]
        steps = torch.arange(cells, dtype=intrinsics.dtype, device=intrinsics.device)
        centres = (steps + 0.5) * (pixels / cells) - 0.5
        return (centres - intrinsics[:, axis, 2:]) / intrinsics[:, axis, axis, None]

    return torch.stack(torch.broadcast_tensors(along(0)[:, None], along(1)[:, :, None]), dim=1)


def unit(vectors: Tensor) -> Tensor:
    """(N, 3, ...) vectors at length 1. Zero stays zero."""
    # `normalize` is ten times slower on a CPU, over any axis but the last.
    return vectors * (vectors * vectors).sum(1, keepdim=True).clamp_min(1e-24).rsqrt()


def unit_rays(encoding: Tensor) -> Tensor:
    """The (N, 3, h, w) directions of a ray encoding."""
    return unit(torch.cat([encoding, torch.ones_like(encoding[:, :1])], dim=1))


def ray_relu(normals: Tensor, rays: Tensor) -> Tensor:
    """Bend the unit `normals` of surfaces that could not be seen along `rays` until they can."""
    cosine = (normals * rays).sum(1, keepdim=True)
    return unit(normals + (cosine.clamp_min(LEAST_COSINE) - cosine) * rays)


def convex_upsample(
    values: Tensor, mask: Tensor, padding: Literal["replicate", "constant"] = "replicate"
) -> Tensor:
    """Make each fine pixel a weighted mean of the 3 x 3 coarse cells around its own.

    Args:
        values: (N, C, h, w).
        mask: (N, 9 k k, h, w) logits, by neighbour, then by the fine pixel's row and column.
        padding: what lies beyond the map: its edge, or zero.

    Returns:
        (N, C, k h, k w).
    """
    height, width = values.shape[2:]
    weights = mask.unflatten(1, (9, -1)).softmax(1)
    padded = functional.pad(values, (1, 1, 1, 1), mode=padding)[:, :, None]
    fine = weights[:, None, 0] * padded[..., :height, :width]
    for neighbour in range(1, 9):
        top, left = divmod(neighbour, 3)
        shifted = padded[..., top : top + height, left : left + width]
        fine = fine.addcmul(weights[:, None, neighbour], shifted)
    return functional.pixel_shuffle(fine.flatten(1, 2), isqrt(int(weights.shape[2])))


def kappa_activation(values: Tensor) -> Tensor:
    """Make a positive concentration of any number."""
    return functional.elu(values) + 1


def expected_error(kappa: Tensor) -> Tensor:
    """The mean angle in radians of the angular von Mises-Fisher distribution."""
    return 2 * kappa / (kappa * kappa + 1) + pi * torch.sigmoid(-pi * kappa)
