"""Shape As Points' differentiable Poisson solver, and differentiable marching cubes.

Grids are indexed [x, y, z]. Node i of R is at i / R, and the domain is periodic.
"""

from functools import lru_cache
from math import pi
from typing import Any

import numpy as np
import torch
from skimage.measure import marching_cubes
from torch import Tensor

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.mesh import Mesh
from theodolite.tasks.surface.extraction import level_set

_SPACE = (-3, -2, -1)


def solve_poisson(
    points: Tensor, normals: Tensor, *, resolution: int = 128, smoothing: float = 2.0
) -> Tensor:
    """Solve for the indicator field of oriented points. It has first derivatives in both inputs.

    Args:
        points: (B, N, 3) in [0, 1). Points outside that range wrap around.
        normals: (B, N, 3), pointing outwards. Their lengths act as weights.
        resolution: the grid size R.
        smoothing: the field is blurred by a Gaussian with a sigma of `smoothing` / pi cells.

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
    """Spread (B, N, C) values over the eight nodes around each point, giving (B, C, R, R, R)."""
    nodes, sides = _corners(points, resolution)
    terms = (values.mT[:, :, None] * _weights(sides)[:, None]).flatten(2)
    grid = terms.new_zeros(*terms.shape[:2], resolution**3)
    grid.scatter_add_(2, nodes.flatten(1)[:, None].expand_as(terms), terms)
    return grid.unflatten(2, (resolution,) * 3)


def extract_mesh(field: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Extract the zero level set of one (R, R, R) field, by differentiable marching cubes.

    The vertices have the paper's gradient: moving one outwards lowers the field around it. This
    is a descent direction and not the exact derivative, so a finite-difference check fails.

    Returns:
        Vertices (V, 3) as index / R, faces (F, 3) wound outwards, and outward normals (V, 3).
    """

    values = field.detach().float().cpu().numpy()
    if not values.min() < 0 < values.max():
        raise TheodoliteError("the field does not cross 0, so it holds no surface.")
    coords, faces, inwards, _ = marching_cubes(values, 0)
    coords, inwards, faces = (
        torch.from_numpy(np.ascontiguousarray(array)).to(field.device)
        for array in (coords, inwards, faces)
    )
    return attach_gradient(field, coords / len(field), -inwards), faces.long(), -inwards


def closed_mesh(field: Tensor) -> Mesh:
    """Mesh an (R, R, R) field in the unit cube, without gradients. The mesh is always closed."""
    mesh = level_set(-field.detach().cpu().numpy())
    return Mesh(vertices=mesh.vertices / len(field), faces=mesh.faces)


def attach_gradient(field: Tensor, vertices: Tensor, normals: Tensor) -> Tensor:
    """Give the gradient of `extract_mesh` to (V, 3) points on the field's zero level set."""
    return _SurfaceGradient.apply(field, vertices.to(field.dtype), normals.to(field.dtype))


class _SurfaceGradient(torch.autograd.Function):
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
    """The solver with an explicit backward pass, which keeps fewer grids than autograd does."""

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
        d_corner = -torch.stack(products) / corner
        d_values = -(gain * gradient.sum(dim=1) + d_corner)[:, None, None] / normals.shape[1]
        # One buffer holds this gradient, and then each component's spectrum.
        term = response.new_empty(len(field), *response.shape)
        d_raw = torch.view_as_real(term).flatten()[: field.numel()].view_as(gradient)
        torch.mul(gradient, gain[:, None], out=d_raw)
        d_raw[:, 0] += d_corner
        d_raw.scatter_add_(1, nodes.flatten(1), (d_values * weights).flatten(1))

        # The filter is imaginary, so its adjoint is its negative.
        spectrum = torch.fft.rfftn(d_raw.view_as(field), dim=_SPACE).mul_(response)
        d_weights, d_normals = d_values * around, []
        for component, frequency in zip(normals.mT.split(1, dim=1), frequencies, strict=True):
            torch.mul(torch.view_as_real(spectrum), -frequency, out=torch.view_as_real(term))
            d_splat = _gather(_to_space(term, size), nodes)
            d_normals.append((d_splat * weights).sum(dim=1))
            d_weights.addcmul_(d_splat, component)

        cube, (x, y, z) = d_weights.unflatten(1, (2, 2, 2)), sides.unbind(1)
        d_points = [
            (cube.diff(dim=axis).squeeze(axis) * first[:, :, None] * second[:, None]).sum((1, 2))
            for axis, first, second in ((1, y, z), (2, x, z), (3, x, y))
        ]
        return size * torch.stack(d_points, dim=2), torch.stack(d_normals, dim=2), None, None


def _divergence(
    nodes: Tensor, weights: Tensor, normals: Tensor, frequencies: list[Tensor]
) -> Tensor:
    """Compute the spectrum of the splatted normals' divergence, without its factor of i."""
    size, nodes, terms = len(frequencies[0]), nodes.flatten(1), []
    grid = weights.new_empty(len(weights), size, size, size)  # Reused, to avoid page faults.
    for component, frequency in zip(normals.mT.split(1, dim=1), frequencies, strict=True):
        grid.zero_().flatten(1).scatter_add_(1, nodes, (weights * component).flatten(1))
        terms.append(torch.view_as_real(torch.fft.rfftn(grid, dim=_SPACE)))
        if len(terms) == 1:
            terms[0].mul_(frequency)
        else:
            terms[0].addcmul_(terms.pop(), frequency)
    return torch.view_as_complex(terms[0])


def _corners(points: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Find the (B, 8, N) flat indices of the nodes around points, and (B, 3, 2, N) axis weights."""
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
    """Apply the inverse FFT, without the division by R cubed, which is part of the filter."""
    return torch.fft.irfftn(spectrum, (size, size, size), dim=_SPACE, norm="forward")


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _filter(
    size: int, smoothing: float, dtype: torch.dtype, device: torch.device
) -> tuple[list[Tensor], Tensor]:
    """Make each axis' angular frequencies (for `view_as_real` spectra) and the Poisson filter."""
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
