"""Shape As Points' differentiable Poisson solver, and the gradient of its meshes.

Grids are indexed [x, y, z]. Node i of R sits at i / R, and the domain is periodic.
"""

from functools import lru_cache
from math import pi
from typing import Any

import numpy as np
import torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError

_SPACE = (-3, -2, -1)


def solve_poisson(
    points: Tensor, normals: Tensor, *, resolution: int = 128, smoothing: float = 2.0
) -> Tensor:
    """The indicator field of oriented points. Gradients reach both, once.

    Args:
        points: (B, N, 3) in [0, 1). Others wrap round.
        normals: (B, N, 3), pointing outwards. Their lengths are weights.
        smoothing: of a Gaussian of `smoothing` / pi cells.

    Returns:
        (B, R, R, R): negative inside, 0 on the surface, and 0.5 at node (0, 0, 0), which must be
        well outside.
    """
    if points.ndim != 3 or points.shape[2] != 3 or normals.shape != points.shape:
        shapes = f"{tuple(points.shape)} and {tuple(normals.shape)}"
        raise TheodoliteError(f"points and normals are {shapes}; give two of shape (B, N, 3).")
    with torch.autocast(points.device.type, enabled=False):
        dtype = torch.promote_types(points.dtype, torch.float32)
        return _Solver.apply(points.to(dtype), normals.to(dtype), resolution, smoothing)


def splat(points: Tensor, values: Tensor, resolution: int) -> Tensor:
    """Add (B, N, C) values to the eight nodes around each point: (B, C, R, R, R)."""
    nodes, sides = _corners(points, resolution)
    terms = (values.mT[:, :, None] * _weights(sides)[:, None]).flatten(2)
    grid = terms.new_zeros(*terms.shape[:2], resolution**3)
    grid.scatter_add_(2, nodes.flatten(1)[:, None].expand_as(terms), terms)
    return grid.unflatten(2, (resolution,) * 3)


def extract_mesh(field: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The level 0 of one (R, R, R) field, by marching cubes.

    The vertices carry the paper's gradient: moving one outwards lowers the field around it. That
    is a direction of descent and not the derivative, so a finite-difference check fails.

    Returns:
        Vertices (V, 3) as index / R, faces (F, 3) wound outwards, and outward normals (V, 3).
    """
    from skimage.measure import marching_cubes

    values = field.detach().float().cpu().numpy()
    if not values.min() < 0 < values.max():
        raise TheodoliteError("the field does not cross 0, so it holds no surface.")
    places, faces, inwards, _ = marching_cubes(values, 0)
    places, inwards, faces = (
        torch.from_numpy(np.ascontiguousarray(array)).to(field.device)
        for array in (places, inwards, faces)
    )
    return on_level(field, places / len(field), -inwards), faces.long(), -inwards


def on_level(field: Tensor, vertices: Tensor, normals: Tensor) -> Tensor:
    """Give `extract_mesh`'s gradient to (V, 3) points of the field's level 0."""
    return _OnLevel.apply(field, vertices.to(field.dtype), normals.to(field.dtype))


class _OnLevel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, field: Tensor, vertices: Tensor, normals: Tensor) -> Tensor:
        ctx.save_for_backward(vertices, normals)
        ctx.resolution = len(field)
        return vertices.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        vertices, normals = ctx.saved_tensors
        outwards = (gradient * normals).sum(dim=1, keepdim=True)
        return splat(vertices[None], -outwards[None], ctx.resolution)[0, 0], None, None


class _Solver(torch.autograd.Function):
    """Differentiated by hand, so that neither pass keeps or makes a grid that it can do without."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, normals: Tensor, size: int, smoothing: float) -> Tensor:
        nodes, sides = _corners(points, size)
        weights = _weights(sides)
        frequencies, response = _filter(size, smoothing, points.dtype, points.device)
        field = _to_space(_divergence(nodes, weights, normals, frequencies).mul_(response), size)

        around = _gather(field, nodes)
        mean = (around * weights).sum(dim=(1, 2)) / points.shape[1]
        corner = field[:, 0, 0, 0] - mean
        gain = -0.5 / corner.abs()
        for one, offset, factor in zip(field, -mean * gain, gain, strict=True):
            torch.addcmul(offset, one, factor, out=one)
        ctx.save_for_backward(nodes, sides, weights, normals, around, field, corner, gain)
        ctx.smoothing = smoothing
        return field

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        nodes, sides, weights, normals, around, field, corner, gain = ctx.saved_tensors
        size, gradient = field.shape[1], gradient.flatten(1)
        frequencies, response = _filter(size, ctx.smoothing, field.dtype, field.device)

        products = [torch.dot(*pair) for pair in zip(gradient, field.flatten(1), strict=True)]
        of_corner = -torch.stack(products) / corner
        of_reading = -(gain * gradient.sum(dim=1) + of_corner)[:, None, None] / normals.shape[1]
        # One buffer holds this gradient, and then each component's spectrum.
        term = response.new_empty(len(field), *response.shape)
        of_raw = torch.view_as_real(term).flatten()[: field.numel()].view_as(gradient)
        torch.mul(gradient, gain[:, None], out=of_raw)
        of_raw[:, 0] += of_corner
        of_raw.scatter_add_(1, nodes.flatten(1), (of_reading * weights).flatten(1))

        # The filter is imaginary, so its adjoint is its negative.
        spectrum = torch.fft.rfftn(of_raw.view_as(field), dim=_SPACE).mul_(response)
        of_weights, of_normals = of_reading * around, []
        for component, frequency in zip(normals.mT.split(1, dim=1), frequencies, strict=True):
            torch.mul(torch.view_as_real(spectrum), -frequency, out=torch.view_as_real(term))
            of_splat = _gather(_to_space(term, size), nodes)
            of_normals.append((of_splat * weights).sum(dim=1))
            of_weights.addcmul_(of_splat, component)

        cube, (x, y, z) = of_weights.unflatten(1, (2, 2, 2)), sides.unbind(1)
        of_points = [
            (cube.diff(dim=axis).squeeze(axis) * first[:, :, None] * second[:, None]).sum((1, 2))
            for axis, first, second in ((1, y, z), (2, x, z), (3, x, y))
        ]
        return size * torch.stack(of_points, dim=2), torch.stack(of_normals, dim=2), None, None


def _divergence(
    nodes: Tensor, weights: Tensor, normals: Tensor, frequencies: list[Tensor]
) -> Tensor:
    """The spectra of the splatted normals' components, times their frequencies, summed."""
    size, nodes, terms = len(frequencies[0]), nodes.flatten(1), []
    grid = weights.new_empty(len(weights), size, size, size)  # Reused: page faults are dear.
    for component, frequency in zip(normals.mT.split(1, dim=1), frequencies, strict=True):
        grid.zero_().flatten(1).scatter_add_(1, nodes, (weights * component).flatten(1))
        terms.append(torch.view_as_real(torch.fft.rfftn(grid, dim=_SPACE)))
        if len(terms) == 1:
            terms[0].mul_(frequency)
        else:
            terms[0].addcmul_(terms.pop(), frequency)
    return torch.view_as_complex(terms[0])


def _corners(points: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The flat (B, 8, N) nodes around points, and (B, 3, 2, N) weights of each axis' two sides."""
    scaled = points.mT.contiguous() * size
    below = scaled.floor()
    share, first = scaled - below, below.remainder_(size).long()
    x, y, z = torch.stack([first, (first + 1).masked_fill_(first == size - 1, 0)], dim=2).unbind(1)
    nodes = (x[:, :, None] * size + y[:, None])[:, :, :, None] * size + z[:, None, None]
    return nodes.flatten(1, 3), torch.stack([1 - share, share], dim=2)


def _weights(sides: Tensor) -> Tensor:
    x, y, z = sides.unbind(1)
    return ((x[:, :, None] * y[:, None])[:, :, :, None] * z[:, None, None]).flatten(1, 3)


def _gather(field: Tensor, nodes: Tensor) -> Tensor:
    return field.flatten(1).gather(1, nodes.flatten(1)).view(nodes.shape)


def _to_space(spectrum: Tensor, size: int) -> Tensor:
    """Without the division by R cubed, which the filter holds."""
    return torch.fft.irfftn(spectrum, (size, size, size), dim=_SPACE, norm="forward")


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _filter(
    size: int, smoothing: float, dtype: torch.dtype, device: torch.device
) -> tuple[list[Tensor], Tensor]:
    """Each axis' angular frequency, for a spectrum seen as reals, and what they share."""
    full, half = (
        2 * pi * make(size, 1 / size, dtype=torch.float64)
        for make in (torch.fft.fftfreq, torch.fft.rfftfreq)
    )
    axes = [full[:, None, None], full[:, None], half]
    squared = axes[0] ** 2 + axes[1] ** 2 + axes[2] ** 2
    response = torch.exp(-squared * (smoothing / (pi * size)) ** 2 / 2) / (squared - 1e-6)
    response[0, 0, 0] = 0
    response = (response / size**3).to(device, dtype)
    pairs = [axis[..., None].to(device, dtype) for axis in axes]
    pairs[2] = pairs[2].repeat(1, 2)  # A contiguous row is multiplied with vector instructions.
    return pairs, torch.complex(torch.zeros_like(response), response)
