"""From a joint's probability map to its place. Both are in the pixels of the crop."""

import torch
from torch import Tensor

from theodolite.tasks.pose.skeleton import SIGMAS
from theodolite.tasks.pose.top_down.network import STRIDE, JointMaps

ROOT_AREA = 0.5
"""The root of a typical person's area, as a share of the crop's height."""


def cell_centres(cells: int, device: torch.device) -> Tensor:
    """(cells,) pixel coordinates along one side of a map."""
    return (torch.arange(cells, dtype=torch.float32, device=device) + 0.5) * STRIDE - 0.5


def bell(centres: Tensor, places: Tensor, deviations: Tensor) -> Tensor:
    """A Gaussian of height 1 over (C,) `centres` for each of (...) `places`, as (..., C)."""
    return torch.exp(-0.5 * ((centres - places[..., None]) / deviations[..., None]) ** 2)


def tolerances(maps: Tensor) -> Tensor:
    """(17,) the deviation of the kernel by which COCO's keypoint similarity scores each joint."""
    sigmas = torch.from_numpy(SIGMAS).float().to(maps.device, non_blocking=True)
    return 2 * ROOT_AREA * STRIDE * maps.shape[2] * sigmas


def decode(maps: JointMaps) -> tuple[Tensor, Tensor]:
    """For each joint, the place where its expected keypoint similarity is greatest.

    That is the peak of its map under the similarity's kernel, which mean shift finds between cells.

    Returns:
        (N, 17, 2) as x, y; and the (N, 17) expected similarity there, from 0 to 1.
    """
    chances = maps.places.flatten(2).softmax(2).view(-1, *maps.places.shape[1:])
    ys, xs = (cell_centres(cells, chances.device) for cells in chances.shape[2:])
    reach = tolerances(chances)
    blurred = bell(ys, ys, reach[:, None]) @ chances @ bell(xs, xs, reach[:, None])
    peaks = blurred.flatten(2).argmax(2)
    x, y = xs[peaks % len(xs)], ys[peaks // len(xs)]
    for _ in range(4):
        near = chances * bell(ys, y, reach)[..., None] * bell(xs, x, reach)[..., None, :]
        mass = near.sum((2, 3))
        x, y = near.sum(2) @ xs / mass, near.sum(3) @ ys / mass
    return torch.stack([x, y], dim=2), mass
