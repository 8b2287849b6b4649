"""DSINE's refinement: each normal becomes a weighted mean of its neighbours', turned."""

from collections.abc import Callable
from math import isqrt, pi

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.tasks.normals.rays import ray_relu, unit


class ConvGru(nn.Module):
    """A convolutional GRU whose input, the context, is the same in every round."""

    def __init__(self, hidden: int, context: int, kernel: int) -> None:
        super().__init__()
        self.convz, self.convr, self.convq = (
            nn.Conv2d(hidden + context, hidden, kernel, padding=kernel // 2) for _ in range(3)
        )

    def forward(self, context: Tensor) -> Callable[[Tensor], Tensor]:
        """The function from one state to the next. The context is convolved once, here."""
        gates = self.convz, self.convr, self.convq
        width, padding = self.convz.out_channels, self.convz.padding
        weight = torch.cat([gate.weight for gate in gates])
        bias = torch.cat([gate.get_parameter("bias") for gate in gates])
        fixed = functional.conv2d(context, weight[:, width:], bias, padding=padding)
        fixed_gates, fixed_candidate = fixed.split(2 * width, dim=1)
        of_gates, of_candidate = (part.clone() for part in weight[:, :width].split(2 * width))

        def step(state: Tensor) -> Tensor:
            opened = functional.conv2d(state, of_gates, padding=padding) + fixed_gates
            update, reset = opened.sigmoid().chunk(2, dim=1)
            candidate = functional.conv2d(reset * state, of_candidate, padding=padding)
            return state + update * ((candidate + fixed_candidate).tanh() - state)

        return step


def neighbourhoods(values: Tensor, side: int) -> Tensor:
    """(N, C, side x side, h, w): the cells around each cell of a map, whose edge is repeated."""
    padded = functional.pad(values, (side // 2,) * 4, mode="replicate")
    return functional.unfold(padded, side).view(*values.shape[:2], -1, *values.shape[2:])


def turn_neighbours(
    normals: Tensor, places: Tensor, directions: Tensor, angles: Tensor, focal: Tensor
) -> Tensor:
    """Turn each normal about the line in its tangent plane that the picture shows as a direction.

    Args:
        normals: (N, 3, T, h, w), of the T neighbours of each cell.
        places: (N, 2, T, h, w), their ray encodings.
        directions: (N, 2, T, h, w) unit vectors in the map.
        angles: (N, T, h, w) radians.
        focal: (N, 2) focal lengths in cells.
    """
    (mx, my, mz), steps = normals.unbind(1), directions / focal[..., None, None, None]
    (ax, ay), (px, py) = steps.unbind(1), (places + steps).unbind(1)
    facing = px * mx + py * my + mz
    ratio = (ax * mx + ay * my) / torch.where(
        facing < 0, facing.clamp(max=-1e-8), facing.clamp(1e-8)
    )
    ex, ey, ez = ax - px * ratio, ay - py * ratio, -ratio
    squared = ex * ex + ey * ey + ez * ez
    # The axis is at right angles to the normal, so Rodrigues' formula has two terms.
    sine, cosine = angles.sin() * squared.clamp_min(1e-24).rsqrt(), angles.cos()
    across = torch.stack([ey * mz - ez * my, ez * mx - ex * mz, ex * my - ey * mx], dim=1)
    turned = normals * cosine[:, None] + across * sine[:, None]
    return torch.where(squared.isfinite()[:, None], unit(turned), normals)


def refine(
    normals: Tensor,
    votes: tuple[Tensor, Tensor, Tensor],
    *,
    places: Tensor,
    focal: Tensor,
    rays: Tensor | None,
) -> Tensor:
    """One round on (N, 3, h, w) normals, through which no gradient passes.

    Args:
        votes: the outputs of the heads for weights, directions and angles, before activation.
        rays: (N, 3, h, w) for the ray ReLU, if there is one.
    """
    weights, directions, angles = (vote.to(normals.dtype).contiguous() for vote in votes)
    neighbours = neighbourhoods(normals.detach(), isqrt(int(weights.shape[1])))
    directions = unit(directions.unflatten(1, (2, -1)))
    turned = turn_neighbours(neighbours, places, directions, pi * angles.sigmoid(), focal)
    if rays is not None:
        turned = ray_relu(turned, rays[:, :, None])
    return unit((turned * weights.sigmoid()[:, None]).sum(2))
