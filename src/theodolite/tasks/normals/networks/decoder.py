"""DSINE's decoder, under the names of its checkpoints."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.tasks.normals.published_config import DsineConfig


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
