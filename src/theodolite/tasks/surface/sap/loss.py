"""Shape As Points' losses."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from theodolite.core.threads import core_count


def nearest(queries: Tensor, points: Tensor | KDTree) -> Tensor:
    """The index of the nearest of (M, 3) `points`, or of a tree of them, to each (N, 3) query."""
    if isinstance(points, Tensor):
        points = KDTree(_plain(points), balanced_tree=False, compact_nodes=False)
    found = points.query(_plain(queries), workers=core_count())[1]
    return torch.from_numpy(found).to(queries.device)


def chamfer_loss(points: Tensor, target: Tensor, *, tree: KDTree | None = None) -> Tensor:
    """The mean squared distance from (N, 3) `points` to (M, 3) `target`, plus the reverse.

    Args:
        tree: of `target`, if it is used many times.
    """
    there = points - target[nearest(points, target if tree is None else tree)]
    back = target - points.index_select(0, nearest(target, points))
    return there.square().sum(dim=1).mean() + back.square().sum(dim=1).mean()


def normal_loss(points: Tensor, normals: Tensor, target: Tensor, target_normals: Tensor) -> Tensor:
    """The mean absolute difference, per component, from the normal of the nearest target point."""
    return F.l1_loss(normals, target_normals[nearest(points, target)])


def field_loss(
    field: Tensor, truth: Tensor, *, tanh: bool = True, weighted: bool = False
) -> Tensor:
    """The mean squared difference of (B, R, R, R) fields. `weighted`: near the true surface."""
    if tanh:
        field, truth = field.tanh(), truth.tanh()
    return ((field - truth) * _surface_weight(truth) if weighted else field - truth).square().mean()


def _surface_weight(truth: Tensor) -> Tensor:
    padded = F.pad(truth[:, None], (1,) * 6, mode="replicate")
    slopes = torch.stack(torch.gradient(padded, dim=(2, 3, 4)))[..., 1:-1, 1:-1, 1:-1]
    weight = F.pad(slopes.square().sum(dim=0).sqrt(), (3,) * 6, mode="replicate")
    bell = torch.exp(-(torch.arange(-3, 4, device=truth.device).to(truth.dtype) ** 2) / 8)
    for axis in (2, 3, 4):
        taps = enumerate(bell / bell.sum())
        weight = torch.stack([weight.narrow(axis, at, truth.shape[1]) * t for at, t in taps]).sum(0)
    return 2 * weight[:, 0]


def _plain(points: Tensor) -> np.ndarray:
    """A tree refuses what is not finite. The loss made from it still shows it."""
    return points.detach().float().nan_to_num(0, 0, 0).cpu().numpy()
