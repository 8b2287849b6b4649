"""Decode each joint's heatmap into a position, in the pixels of the crop."""

import torch
from torch import Tensor

from theodolite.tasks.pose.skeleton import COCO, Skeleton
from theodolite.tasks.pose.top_down.network import STRIDE, JointMaps
from theodolite.tasks.pose.top_down.peaks import PERSON_SCALE


def cell_centres(cells: int, device: torch.device) -> Tensor:
    """Compute the (cells,) pixel coordinates of the cells along one side of a heatmap."""
    return (torch.arange(cells, dtype=torch.float32, device=device) + 0.5) * STRIDE - 0.5


def gaussian(centres: Tensor, means: Tensor, sigmas: Tensor) -> Tensor:
    """Evaluate Gaussians of height 1 with (...) `means` at (C,) `centres`, giving (..., C)."""
    return torch.exp(-0.5 * ((centres - means[..., None]) / sigmas[..., None]) ** 2)


def oks_sigmas(maps: Tensor, skeleton: Skeleton) -> Tensor:
    """Compute the (K,) standard deviations of COCO's keypoint similarity (OKS), in pixels."""
    sigmas = torch.tensor(skeleton.sigmas).to(maps.device, non_blocking=True)
    return 2 * PERSON_SCALE * STRIDE * maps.shape[2] * sigmas


def decode(maps: JointMaps, skeleton: Skeleton = COCO) -> tuple[Tensor, Tensor]:
    """Find the position of each joint that has the highest expected keypoint similarity (OKS).

    That is the peak of the heatmap after blurring with the OKS kernel, refined by mean shift.

    Returns:
        (N, K, 2) positions as x, y; and the (N, K) expected OKS there, from 0 to 1.
    """
    heatmaps = maps.places.flatten(2).softmax(2).view(-1, *maps.places.shape[1:])
    ys, xs = (cell_centres(cells, heatmaps.device) for cells in heatmaps.shape[2:])
    sigmas = oks_sigmas(heatmaps, skeleton)
    blurred = gaussian(ys, ys, sigmas[:, None]) @ heatmaps @ gaussian(xs, xs, sigmas[:, None])
    peaks = blurred.flatten(2).argmax(2)
    x, y = xs[peaks % len(xs)], ys[peaks // len(xs)]
    for _ in range(4):
        rows, columns = gaussian(ys, y, sigmas), gaussian(xs, x, sigmas)
        weighted = heatmaps * rows[..., None] * columns[..., None, :]
        mass = weighted.sum((2, 3))
        x, y = weighted.sum(2) @ xs / mass, weighted.sum(3) @ ys / mass
    return torch.stack([x, y], dim=2), mass
