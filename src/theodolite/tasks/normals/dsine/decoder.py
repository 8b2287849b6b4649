"""DSINE's decoder. Its layers have the same names as in the published checkpoints."""

from collections.abc import Mapping
from math import isqrt
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.tasks.normals.dsine.config import DsineConfig


def head(width: int, hidden: int, out: int) -> nn.Sequential:
    """Build a prediction head: one 3 x 3 convolution, then two 1 x 1 convolutions."""
    return nn.Sequential(
        nn.Conv2d(width, hidden, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(hidden, hidden, 1),
        nn.ReLU(inplace=True),
        nn.Conv2d(hidden, out, 1),
    )


class StandardisedConv(nn.Conv2d):
    """A convolution with weight standardisation: each filter has zero mean and unit variance."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.standardised(), self.bias, padding=self.padding)

    def standardised(self) -> Tensor:
        """Compute the standardised filters."""
        centred = self.weight - self.weight.mean((1, 2, 3), keepdim=True)
        variance = centred.square().sum((1, 2, 3), keepdim=True) / (self.weight[0].numel() - 1)
        return centred / (variance.sqrt() + 1e-5)


class Up(nn.Module):
    """Upsamples a feature map and merges it with a skip connection."""

    def __init__(self, width: int, out: int, *, batch_norm: bool) -> None:
        super().__init__()
        self._net = nn.Sequential()
        for inputs in (width, out):
            self._net.append((nn.Conv2d if batch_norm else StandardisedConv)(inputs, out, 3, 1, 1))
            self._net.append(nn.BatchNorm2d(out) if batch_norm else nn.GroupNorm(8, out))
            self._net.append(nn.LeakyReLU(inplace=True))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        upsampled = functional.interpolate(coarse, skip.shape[2:], mode="bilinear")
        return self._net(torch.cat([upsampled, skip], dim=1))


class FoldedUp(nn.Module):
    """Computes the same as a trained `Up` with half the work. It is for inference only.

    Upsampling commutes with mixing channels. So each of the first convolution's nine kernel taps is
    applied to the coarse map, which has a quarter of the cells, and then upsampled and shifted.
    """

    def __init__(self, up: Up) -> None:
        super().__init__()
        first, second = up._net[0], up._net[3]
        assert isinstance(first, nn.Conv2d)
        assert isinstance(second, nn.Conv2d)
        weight, coarse = _applied(first), 2 * first.out_channels
        self.taps = _conv(weight[:, :coarse].permute(2, 3, 0, 1).reshape(-1, coarse, 1, 1), None)
        self.skip = _conv(weight[:, coarse:], first.bias)
        self.rest = cast(nn.Sequential, up._net[1:])
        self.rest[2] = _conv(_applied(second), second.bias)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        height, width = skip.shape[2:]
        total = functional.pad(self.skip(skip), (1, 1, 1, 1))
        for number, tap in enumerate(self.taps(coarse).chunk(9, dim=1)):
            top, left = divmod(8 - number, 3)
            tap = tap.contiguous(memory_format=torch.channels_last)
            upsampled = functional.interpolate(tap, (height, width), mode="bilinear")
            if torch.compiler.is_exporting():  # Adding to a slice exports as a slow scatter.
                total = total + functional.pad(upsampled, (left, 2 - left, top, 2 - top))
            else:
                total[..., top : top + height, left : left + width] += upsampled
        return self.rest(total[..., 1:-1, 1:-1].contiguous(memory_format=torch.channels_last))


def _applied(conv: nn.Module) -> Tensor:
    return (
        conv.standardised() if isinstance(conv, StandardisedConv) else conv.get_parameter("weight")
    )


def _conv(weight: Tensor, bias: Tensor | None) -> nn.Conv2d:
    out, width, kernel, _ = weight.shape
    conv = nn.Conv2d(width, out, kernel, padding=kernel // 2, bias=False, device="meta")
    conv.weight, conv.bias = nn.Parameter(weight), None if bias is None else nn.Parameter(bias)
    return conv


class Decoder(nn.Module):
    """Maps the encoder's features to the input of the heads. It also holds the first heads."""

    def __init__(self, config: DsineConfig, widths: Mapping[int, int]) -> None:
        super().__init__()
        self.strides = [stride for stride in (16, 8, 4, 2) if stride >= config.decoder_down]
        rays, width = 0 if config.architecture == "v00" else 2, config.width
        self.conv2 = nn.Conv2d(widths[32] + rays, width, 1)
        for number, stride in enumerate(self.strides, start=1):
            up = Up(width + widths[stride] + rays, width // 2, batch_norm=config.decoder_bn)
            self.add_module(f"up{number}", up)
            width //= 2
        width += rays
        if config.refines:
            self.normal_head = head(width, 128, 3)
            self.feature_head = head(width, 128, config.feature_width)
            self.hidden_head = head(width, 128, config.hidden_width)
            if config.has_kappa:
                self.kappa_head = head(width, 128, 1)
        else:
            self.pred_head = head(width, 128, 3 + config.has_kappa)
            if config.learned_upsampling:
                self.mask_head = head(width, 128, 9 * config.decoder_down**2)

    def forward(self, features: Mapping[int, Tensor], encodings: Mapping[int, Tensor]) -> Tensor:
        """Decode `features` with the ray `encodings`, both keyed by stride. v00 has no rays."""

        def with_rays(x: Tensor, stride: int) -> Tensor:
            return torch.cat([x, encodings[stride].to(x.dtype)], dim=1) if encodings else x

        x = self.conv2(with_rays(features[32], 32))
        for number, stride in enumerate(self.strides, start=1):
            x = self.get_submodule(f"up{number}")(x, with_rays(features[stride], stride))
        return with_rays(x, self.strides[-1])

    def fold(self) -> None:
        """Replace each `Up` by a `FoldedUp`, for inference."""
        for name, child in list(self.named_children()):
            if isinstance(child, Up):
                self.add_module(name, FoldedUp(child))


def convex_upsample(
    values: Tensor, mask: Tensor, padding: Literal["replicate", "constant"] = "replicate"
) -> Tensor:
    """Upsample so that each fine pixel is a weighted mean of the 3 x 3 coarse cells around it.

    Args:
        values: (N, C, h, w).
        mask: (N, 9 k k, h, w) logits, ordered by neighbour, then the fine pixel's row and column.
        padding: whether to repeat the map's edge or to pad with zeros.

    Returns:
        (N, C, k h, k w).
    """
    height, width = values.shape[2:]
    weights = mask.unflatten(1, (9, -1)).softmax(1)
    padded = functional.pad(values, (1, 1, 1, 1), mode=padding)[:, :, None]
    fine = weights[:, None, 0] * padded[..., :height, :width]
    for neighbour in range(1, 9):
        top, left = divmod(neighbour, 3)
        shifted = padded[..., top : top + height, left : left + width]
        fine = fine.addcmul(weights[:, None, neighbour], shifted)
    return functional.pixel_shuffle(fine.flatten(1, 2), isqrt(int(weights.shape[2])))
