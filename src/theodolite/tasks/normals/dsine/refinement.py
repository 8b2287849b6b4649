"""DSINE's refinement: each normal becomes a weighted mean of its neighbours' rotated normals."""

from collections.abc import Callable
from math import isqrt, pi

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.tasks.normals.ops import ray_relu, unit


class ConvGru(nn.Module):
    """A convolutional GRU whose input, the context, is the same in every round."""

    def __init__(self, hidden: int, context: int, kernel: int) -> None:
        super().__init__()
        self.convz, self.convr, self.convq = (
            nn.Conv2d(hidden + context, hidden, kernel, padding=kernel // 2) for _ in range(3)
        )

    def forward(self, context: Tensor) -> Callable[[Tensor], Tensor]:
        """Return the function that updates the hidden state. The context is convolved only once."""
        gates = self.convz, self.convr, self.convq
        width, padding = self.convz.out_channels, self.convz.padding
        weight = torch.cat([gate.weight for gate in gates])
        bias = torch.cat([gate.get_parameter("bias") for gate in gates])
        fixed = functional.conv2d(context, weight[:, width:], bias, padding=padding)
        fixed_gates, fixed_candidate = fixed.split(2 * width, dim=1)
        of_gates, of_candidate = (part.clone() for part in weight[:, :width].split(2 * width))

        def step(state: Tensor) -> Tensor:
            gate_inputs = functional.conv2d(state, of_gates, padding=padding) + fixed_gates
            update, reset = gate_inputs.sigmoid().chunk(2, dim=1)
            candidate = functional.conv2d(reset * state, of_candidate, padding=padding)
            return state + update * ((candidate + fixed_candidate).tanh() - state)

        return step


def neighbourhoods(values: Tensor, side: int) -> Tensor:
    """Gather the cells around each cell as (N, C, side x side, h, w), repeating the map's edge."""
    padded = functional.pad(values, (side // 2,) * 4, mode="replicate")
    return functional.unfold(padded, side).view(*values.shape[:2], -1, *values.shape[2:])


def rotate_neighbours(
    normals: Tensor, encodings: Tensor, directions: Tensor, angles: Tensor, focal: Tensor
) -> Tensor:
    """Rotate each normal about the axis in its tangent plane that projects to `directions`.

    Args:
        normals: (N, 3, T, h, w) normals of the T neighbours of each cell.
        encodings: (N, 2, T, h, w) ray encodings of those neighbours.
        directions: (N, 2, T, h, w) unit vectors in the image plane.
        angles: (N, T, h, w) radians.
        focal: (N, 2) focal lengths in cells.
    """
    (mx, my, mz), steps = normals.unbind(1), directions / focal[..., None, None, None]
    (ax, ay), (px, py) = steps.unbind(1), (encodings + steps).unbind(1)
    facing = px * mx + py * my + mz
    ratio = (ax * mx + ay * my) / torch.where(
        facing < 0, facing.clamp(max=-1e-8), facing.clamp(1e-8)
    )
    ex, ey, ez = ax - px * ratio, ay - py * ratio, -ratio
    squared = ex * ex + ey * ey + ez * ez
    # The axis is at right angles to the normal, so Rodrigues' formula has two terms.
    sine, cosine = angles.sin() * squared.clamp_min(1e-24).rsqrt(), angles.cos()
    across = torch.stack([ey * mz - ez * my, ez * mx - ex * mz, ex * my - ey * mx], dim=1)
    rotated = normals * cosine[:, None] + across * sine[:, None]
    return torch.where(squared.isfinite()[:, None], unit(rotated), normals)


def refine(
    normals: Tensor,
    predicted: tuple[Tensor, Tensor, Tensor],
    *,
    encodings: Tensor,
    focal: Tensor,
    rays: Tensor | None,
) -> Tensor:
    """Refine (N, 3, h, w) normals once. No gradient flows back into `normals`.

    Args:
        predicted: the outputs of the heads for weights, directions and angles, before activation.
        rays: (N, 3, h, w) for the ray ReLU, or None to skip it.
    """
    weights, directions, angles = (values.to(normals.dtype).contiguous() for values in predicted)
    neighbours = neighbourhoods(normals.detach(), isqrt(int(weights.shape[1])))
    directions = unit(directions.unflatten(1, (2, -1)))
    rotated = rotate_neighbours(neighbours, encodings, directions, pi * angles.sigmoid(), focal)
    if rays is not None:
        rotated = ray_relu(rotated, rays[:, :, None])
    return unit((rotated * weights.sigmoid()[:, None]).sum(2))
