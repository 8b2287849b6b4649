"""Candidate disparities for each pixel, and the evidence for them. Nothing here is learned.

Maps are (B, C, h, w) at some stride: cell (i, j) is the pixel (stride * i, stride * j).
Disparities are always in pixels of the full image.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from theodolite.tasks.stereo.selector.layout import EDGE_STEP, SURE_MATCH, CandidateLayout

_BITS_SET = torch.from_numpy(np.bitwise_count(np.arange(1 << 12))).float()


def signed_log(difference: Tensor) -> Tensor:
    """sign(x) log(1 + |x|), which keeps both small and large differences in a useful range."""
    return difference.abs().log1p_().mul_(difference.sign())


def neighbours(maps: Tensor, distances: Sequence[int]) -> Tensor:
    """Each cell's four neighbours at each of the `distances`: (B, C, 4 len(distances), h, w)."""
    pad, (height, width) = max(distances), maps.shape[-2:]
    padded = F.pad(maps, (pad,) * 4, mode="replicate")
    rows, columns = padded.narrow(2, pad, height), padded.narrow(3, pad, width)
    shifted = [
        source.narrow(axis, pad + sign * distance, length)
        for distance in distances
        for source, axis, length in ((rows, 3, width), (columns, 2, height))
        for sign in (-1, 1)
    ]
    return torch.stack(shifted, dim=2)


def near_edges(candidates: Tensor, trust: Tensor, layout: CandidateLayout) -> Tensor:
    """A (B, 1, h, w) mask of the cells whose nearest neighbours include another surface.

    At stride 2 it also has those where the matcher is sure of another one, by its full-size
    `trust`; that may be a thin object. The mask is then grown by a cell, because the next round
    needs features around each edge.
    """
    first = layout.count - 4 * len(layout.distances)
    steps = (candidates - candidates[:, :1]).abs()
    step = steps[:, first : first + 4].amax(dim=1, keepdim=True)
    if layout.stride == 2:
        missed = steps[:, 1:2] * (trust[:, :1, ::2, ::2] > SURE_MATCH)
        step = F.max_pool2d(torch.maximum(step, missed), 3, stride=1, padding=1)
    return step > EDGE_STEP


def fit_planes(disparity: Tensor, weight: Tensor, radius: int) -> Tensor:
    """Fit a plane around each cell by weighted least squares, and return its value there."""
    offsets = torch.linspace(-1, 1, 2 * radius + 1, device=disparity.device)
    powers = torch.stack([offsets**power for power in range(3)]) * (1.1 - offsets**2)
    mean = disparity.mean(dim=(2, 3), keepdim=True)
    maps = torch.cat([weight, weight * (disparity - mean)])
    rows = F.conv2d(maps, powers[:, None, None], padding=(0, radius))
    sums = F.conv2d(rows, powers.repeat(3, 1)[:, None, :, None], padding=(radius, 0), groups=3)
    # Channel 3 i + j holds the sum of x^i y^j: of the weights, then of weighted disparities.
    ones, values = (sums / sums[: len(weight), :1].repeat(2, 1, 1, 1)).chunk(2)
    x, y, d = ones[:, 3], ones[:, 1], values[:, 0]
    xx, xy, yy = ones[:, 6] - x * x + 1e-3, ones[:, 4] - x * y, ones[:, 2] - y * y + 1e-3
    xd, yd = values[:, 3] - x * d, values[:, 1] - y * d
    at_centre = d - (x * (yy * xd - xy * yd) + y * (xx * yd - xy * xd)) / (xx * yy - xy * xy)
    return at_centre[:, None] + mean


def match_evidence(candidates: Tensor, inputs: Mapping[str, Tensor], stride: int) -> list[Tensor]:
    """Three measures of how well each candidate matches. They are 0 outside the right view.

    They are the census cost, the grey-level difference, and the right view's disparity there minus
    the candidate. The last is positive for an occlusion, and negative for a contradiction.
    """
    width = inputs["of_right"].shape[-1]
    columns = stride * torch.arange(candidates.shape[-1], device=candidates.device) + 1.5
    columns = (columns - candidates).clamp_(0, width + 1).long()

    def right(plane: Tensor, outside: float = 0) -> Tensor:
        rows = F.pad(plane[..., ::stride, :], (1, 1), value=outside)
        return rows.expand(-1, candidates.shape[1], -1, -1).gather(3, columns)

    def left(plane: Tensor) -> Tensor:
        return plane[..., ::stride, ::stride]

    # At full size only the 5 x 5 window is used, because it blurs depth edges less.
    words = list(
        zip(inputs["left_code"].split(1, 1), inputs["right_code"].split(1, 1), strict=True)
    )
    costs = [_count_bits(right(b) ^ left(a)) for a, b in words[: 1 if stride == 1 else 2]]
    cost = (costs[0] / 4 if stride == 1 else costs[0].add_(costs[1]) / 8).sub_(2)
    residual = (right(inputs["right_detail"]) - left(inputs["left_detail"])).abs_().sub_(0.5)
    nearer = right(inputs["of_right"], torch.nan).sub_(candidates)
    seen = (nearer == nearer).to(cost.dtype)
    return [cost.mul_(seen), residual.mul_(seen), signed_log(nearer.nan_to_num_(0))]


def wide_match_evidence(candidates: Tensor, inputs: Mapping[str, Tensor]) -> list[Tensor]:
    """`match_evidence` at stride 8, averaged over four windows that are 4 px apart."""
    size = [(side + 3) // 4 for side in inputs["of_right"].shape[-2:]]
    windows = match_evidence(repeat(candidates, size), inputs, 4)
    return [F.avg_pool2d(values, 2, ceil_mode=True) for values in windows]


def agreeing_weight(candidates: Tensor, weights: Tensor) -> Tensor:
    """For each candidate, sum the weights of similar ones: fully if equal, not at all at 3 px."""
    if torch.compiler.is_exporting():  # The loop is faster to run, but slow to export.
        distances = (candidates[:, :, None] / 3 - candidates[:, None] / 3).abs().clamp(max=1)
        return ((1 - distances) * weights[:, None]).sum(dim=2)
    thirds, total = candidates / 3, weights.sum(dim=1, keepdim=True).expand_as(weights).clone()
    for other, weight in zip(thirds.split(1, dim=1), weights.split(1, dim=1), strict=True):
        total.addcmul_((thirds - other).abs_().clamp_(max=1), weight, value=-1)
    return total


def _count_bits(words: Tensor) -> Tensor:
    """Count the set bits in each 24-bit word, by looking up its two halves."""
    table, flat = _BITS_SET.to(words.device), words.flatten()
    return (table.index_select(0, flat & 0xFFF) + table.index_select(0, flat >> 12)).view_as(words)


def upsample_disparity(disparity: Tensor, size: Sequence[int]) -> Tensor:
    """Upsample disparity by 2: bilinear on smooth surfaces, and nearest across depth edges."""
    height, width = disparity.shape[-2:]
    padded = F.pad(disparity, (0, 1, 0, 1), mode="replicate")
    smooth = F.interpolate(
        padded, (2 * height + 1, 2 * width + 1), mode="bilinear", align_corners=True
    )
    smooth, sharp = smooth[..., : size[0], : size[1]], repeat(disparity, size)
    return torch.where((smooth - sharp).abs() < 1.5, smooth, sharp)


def repeat(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Upsample by 2 with nearest-neighbour interpolation, and crop to `size`."""
    # A scale factor would make the sizes symbolic floats, which are very slow to export.
    return F.interpolate(maps, [2 * side for side in maps.shape[-2:]])[..., : size[0], : size[1]]
