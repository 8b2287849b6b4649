"""DSINE's decoder, under the names of its checkpoints."""

from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.tasks.normals.dsine.config import DsineConfig


def head(width: int, hidden: int, out: int) -> nn.Sequential:
    """Three layers, of which only the first looks at its neighbours."""
    return nn.Sequential(
        nn.Conv2d(width, hidden, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(hidden, hidden, 1),
        nn.ReLU(inplace=True),
        nn.Conv2d(hidden, out, 1),
    )


class StandardisedConv(nn.Conv2d):
    """A convolution whose filters are brought to zero mean and unit spread each time."""

    def forward(self, x: Tensor) -> Tensor:
        return self._conv_forward(x, self.standardised(), self.bias)

    def standardised(self) -> Tensor:
        """The filters as they are applied."""
        centred = self.weight - self.weight.mean((1, 2, 3), keepdim=True)
        variance = centred.square().sum((1, 2, 3), keepdim=True) / (self.weight[0].numel() - 1)
        return centred / (variance.sqrt() + 1e-5)


class Up(nn.Module):
    """Enlarge a map to the size of a finer one, and merge the two."""

    def __init__(self, width: int, out: int, *, batch_norm: bool) -> None:
        super().__init__()
        self._net = nn.Sequential()
        for inputs in (width, out):
            self._net.append((nn.Conv2d if batch_norm else StandardisedConv)(inputs, out, 3, 1, 1))
            self._net.append(nn.BatchNorm2d(out) if batch_norm else nn.GroupNorm(8, out))
            self._net.append(nn.LeakyReLU(inplace=True))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        enlarged = functional.interpolate(coarse, skip.shape[2:], mode="bilinear")
        return self._net(torch.cat([enlarged, skip], dim=1))


class FoldedUp(nn.Module):
    """What a trained `Up` computes, with half the work. For inference alone.

    Enlarging commutes with mixing channels. So each of the first convolution's nine taps is applied
    to the coarse map, which has a quarter of the cells, and only then enlarged and shifted.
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
            enlarged = functional.interpolate(tap, (height, width), mode="bilinear")
            total[..., top : top + height, left : left + width] += enlarged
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
    """From the encoder's features to the input of the heads, which it also holds."""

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
        """Both are by stride. v00 has no `encodings`."""

        def with_rays(x: Tensor, stride: int) -> Tensor:
            return torch.cat([x, encodings[stride].to(x.dtype)], dim=1) if encodings else x

        x = self.conv2(with_rays(features[32], 32))
        for number, stride in enumerate(self.strides, start=1):
            x = self.get_submodule(f"up{number}")(x, with_rays(features[stride], stride))
        return with_rays(x, self.strides[-1])

    def fold(self) -> None:
        """Replace each `Up`. For inference alone."""
        for name, child in list(self.named_children()):
            if isinstance(child, Up):
                self.add_module(name, FoldedUp(child))
