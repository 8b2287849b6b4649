"""Tensor operations of both networks: camera rays, the ray ReLU, and parts of their losses."""

from math import pi

import torch
from torch import Tensor
from torch.nn import functional

from theodolite.geometry.camera import Size

_MIN_COSINE = 0.01
"""The smallest cosine allowed between a visible surface's normal and its viewing ray."""
_MAX_COSINE = 1 - 1e-7
"""Beyond this, the gradient of the arc cosine is too steep to train with."""


def ray_encoding(intrinsics: Tensor, size: Size, grid: Size) -> Tensor:
    """Compute where the ray through each cell of a feature map meets the plane z = 1.

    Args:
        intrinsics: (N, 3, 3) pinhole matrices.
        size: the (height, width) of the images that `intrinsics` describe.
        grid: the (h, w) of a feature map that covers such an image.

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
    """Normalise (N, 3, ...) vectors to length 1. A zero vector stays zero."""
    # `normalize` is ten times slower on a CPU, over any axis but the last.
    return vectors * (vectors * vectors).sum(1, keepdim=True).clamp_min(1e-24).rsqrt()


def unit_rays(encoding: Tensor) -> Tensor:
    """Convert a ray encoding to (N, 3, h, w) unit directions."""
    return unit(torch.cat([encoding, torch.ones_like(encoding[:, :1])], dim=1))


def ray_relu(normals: Tensor, rays: Tensor) -> Tensor:
    """DSINE's ray ReLU: tilt each unit normal just enough to be visible along its ray."""
    cosine = (normals * rays).sum(1, keepdim=True)
    return unit(normals + (cosine.clamp_min(_MIN_COSINE) - cosine) * rays)


def expected_error(kappa: Tensor) -> Tensor:
    """The expected angular error in radians, under the angular von Mises-Fisher distribution."""
    return 2 * kappa / (kappa * kappa + 1) + pi * torch.sigmoid(-pi * kappa)


def masked_cosines(normals: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The cosines between (N, 3, ...) normals and labels, and the mask of pixels to train on."""
    cosines = (unit(normals) * unit(labels)).sum(1)
    mask = (labels != 0).any(dim=1) & (cosines.abs() < _MAX_COSINE)
    return cosines * mask, mask


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of `values` where `mask` is true. It is zero if the mask is empty."""
    return (values * mask).sum() / mask.sum().clamp_min(1)


def angular_nll(angles: Tensor, kappa: Tensor) -> Tensor:
    """The negative log likelihood of `angles` under the angular von Mises-Fisher distribution."""
    return kappa * angles - torch.log1p(kappa * kappa) + functional.softplus(-pi * kappa)
