"""Candidate disparities for each pixel, and the evidence for them. Nothing here is learned.

Maps are (B, C, h, w) at some stride: cell (i, j) stands for the pixel (stride i, stride j).
Disparities are always in pixels of the full picture.
"""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

EVIDENCE = 7
"""Numbers for each candidate."""


def signed_log(difference: Tensor) -> Tensor:
    """A signed logarithm, so that one pixel and a hundred both register."""
    return difference.abs().log1p_().mul_(difference.sign())


def shifted(maps: Tensor, reaches: Sequence[int]) -> Tensor:
    """(B, C, 4 len(reaches), h, w): the values that lie each reach away along the two axes."""
    pad, (height, width) = max(reaches), maps.shape[-2:]
    padded = F.pad(maps, (pad,) * 4, mode="replicate")
    corners = [
        (pad + y * reach, pad + x * reach)
        for reach in reaches
        for y, x in ((0, -1), (0, 1), (-1, 0), (1, 0))
    ]
    return torch.stack([padded[..., y : y + height, x : x + width] for y, x in corners], dim=2)


def fit_planes(disparity: Tensor, weight: Tensor, radius: int) -> Tensor:
    """The value at each cell of the plane that best fits the cells around it, by `weight`."""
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
    """What the right view says of each candidate. All three are 0 where it saw nothing.

    They are the census cost; the difference of grey levels; and by how much the right view's own
    disparity there is greater, which tells an occlusion (positive) from a contradiction.
    """
    width = inputs["of_right"].shape[-1]
    columns = stride * torch.arange(candidates.shape[-1], device=candidates.device) + 1.5
    columns = (columns - candidates).clamp_(0, width + 1).long()

    def right(plane: Tensor, outside: float = 0) -> Tensor:
        rows = F.pad(plane[..., ::stride, :], (1, 1), value=outside)
        return rows.expand(-1, candidates.shape[1], -1, -1).gather(3, columns)

    def left(plane: Tensor) -> Tensor:
        return plane[..., ::stride, ::stride]

    # At full size the 5 x 5 window alone is used: it blurs outlines less.
    words = [slice(word, word + 1) for word in range(1 if stride == 1 else 2)]
    differing = [right(inputs["right_code"][:, w]) ^ left(inputs["left_code"][:, w]) for w in words]
    cost = _count_bits(differing) / (4 * len(words)) - 2
    residual = (right(inputs["right_detail"]) - left(inputs["left_detail"])).abs_().sub_(0.5)
    nearer = right(inputs["of_right"], torch.nan).sub_(candidates)
    seen = (nearer == nearer).to(cost.dtype)
    return [cost.mul_(seen), residual.mul_(seen), signed_log(nearer.nan_to_num_(0))]


def wide_match_evidence(candidates: Tensor, inputs: Mapping[str, Tensor]) -> list[Tensor]:
    """The same at stride 8, where one window is too little: the mean of four, 4 px apart."""
    size = [(side + 3) // 4 for side in inputs["of_right"].shape[-2:]]
    windows = match_evidence(repeat(candidates, size), inputs, 4)
    return [F.avg_pool2d(values, 2, ceil_mode=True) for values in windows]


def agreeing_weight(candidates: Tensor, weights: Tensor) -> Tensor:
    """For each candidate, the summed weight of its likes: in full if equal, none from 3 px off."""
    if torch.compiler.is_exporting():  # The loop is faster to run, but slow to export.
        distances = (candidates[:, :, None] / 3 - candidates[:, None] / 3).abs().clamp(max=1)
        return ((1 - distances) * weights[:, None]).sum(dim=2)
    thirds, total = candidates / 3, weights.sum(dim=1, keepdim=True).expand_as(weights).clone()
    for other, weight in zip(thirds.split(1, dim=1), weights.split(1, dim=1), strict=True):
        total.addcmul_((thirds - other).abs_().clamp_(max=1), weight, value=-1)
    return total


def _count_bits(words: list[Tensor]) -> Tensor:
    """The set bits in one or two int32 words of 24 bits together. It overwrites them."""
    for word in words:
        word -= (word >> 1).bitwise_and_(0x555555)
        pairs = (word >> 2).bitwise_and_(0x333333)
        word.bitwise_and_(0x333333).add_(pairs)
    nibbles = words[0] if len(words) == 1 else words[0].add_(words[1])
    high = (nibbles >> 4).bitwise_and_(0x0F0F0F)
    octets = nibbles.bitwise_and_(0x0F0F0F).add_(high)
    return (octets + (octets >> 8)).add_(octets >> 16).bitwise_and_(0xFF)


def enlarge(disparity: Tensor, size: Sequence[int]) -> Tensor:
    """Halve the stride: interpolate on surfaces, and copy a neighbour across outlines."""
    height, width = disparity.shape[-2:]
    padded = F.pad(disparity, (0, 1, 0, 1), mode="replicate")
    smooth = F.interpolate(
        padded, (2 * height + 1, 2 * width + 1), mode="bilinear", align_corners=True
    )
    smooth, sharp = smooth[..., : size[0], : size[1]], repeat(disparity, size)
    return torch.where((smooth - sharp).abs() < 1.5, smooth, sharp)


def repeat(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Halve the stride by giving each cell's value to four."""
    # A scale factor would make the sizes symbolic floats, which are very slow to export.
    return F.interpolate(maps, [2 * side for side in maps.shape[-2:]])[..., : size[0], : size[1]]
