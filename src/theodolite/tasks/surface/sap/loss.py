"""Shape As Points' losses."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from theodolite.core.threads import core_count


def nearest(queries: Tensor, points: Tensor | KDTree) -> Tensor:
    """Find the index of the nearest of (M, 3) `points`, or of their k-d tree, to each query."""
    if isinstance(points, Tensor):
        points = KDTree(_to_numpy(points), balanced_tree=False, compact_nodes=False)
    found = points.query(_to_numpy(queries), workers=core_count())[1]
    return torch.from_numpy(found).to(queries.device)


def chamfer_loss(points: Tensor, target: Tensor, *, tree: KDTree | None = None) -> Tensor:
    """Compute the Chamfer distance: the sum of the mean squared distances in both directions.

    Args:
        points: (N, 3) predicted points.
        target: (M, 3) true points.
        tree: a k-d tree of `target`, which saves time if it is used repeatedly.
    """
    forward = points - target[nearest(points, target if tree is None else tree)]
    backward = target - points.index_select(0, nearest(target, points))
    return forward.square().sum(dim=1).mean() + backward.square().sum(dim=1).mean()


def normal_loss(points: Tensor, normals: Tensor, target: Tensor, target_normals: Tensor) -> Tensor:
    """Compute the L1 loss between each point's normal and that of the nearest target point."""
    return F.l1_loss(normals, target_normals[nearest(points, target)])


def field_loss(
    field: Tensor, truth: Tensor, *, tanh: bool = True, weighted: bool = False
) -> Tensor:
    """Compute the mean squared error of (B, R, R, R) fields. `weighted` stresses the surface."""
    if tanh:
        field, truth = field.tanh(), truth.tanh()
    return ((field - truth) * _surface_weight(truth) if weighted else field - truth).square().mean()


def _surface_weight(truth: Tensor) -> Tensor:
    """Compute the length of the true field's gradient, blurred by a Gaussian."""
    padded = F.pad(truth[:, None], (1,) * 6, mode="replicate")
    slopes = torch.stack(torch.gradient(padded, dim=(2, 3, 4)))[..., 1:-1, 1:-1, 1:-1]
    weight = F.pad(slopes.square().sum(dim=0).sqrt(), (3,) * 6, mode="replicate")
    gaussian = torch.exp(-(torch.arange(-3, 4).to(truth) ** 2) / 8)
    for axis in (2, 3, 4):
        taps = enumerate(gaussian / gaussian.sum())
        weight = torch.stack([weight.narrow(axis, at, truth.shape[1]) * t for at, t in taps]).sum(0)
    return 2 * weight[:, 0]


def _to_numpy(points: Tensor) -> np.ndarray:
    """Convert points for a k-d tree, which refuses NaN and infinity. The loss still shows them."""
    return points.detach().float().nan_to_num(0, 0, 0).cpu().numpy()
