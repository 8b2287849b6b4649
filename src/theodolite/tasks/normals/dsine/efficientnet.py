"""EfficientNet B0 to B7 (Tan and Le, 2019), with TensorFlow's padding and timm's layer names."""

from math import ceil

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

_FACTORS = (1, 1), (1, 1.1), (1.1, 1.2), (1.2, 1.4), (1.4, 1.8), (1.6, 2.2), (1.8, 2.6), (2, 3.1)
"""The width and depth multipliers of B0 to B7."""
_STAGES = (
    (1, 16, 3, 1),
    (2, 24, 3, 2),
    (2, 40, 5, 2),
    (3, 80, 3, 2),
    (3, 112, 5, 1),
    (4, 192, 5, 2),
    (1, 320, 3, 1),
)
"""For each stage of B0: its blocks, channels, kernel size, and the stride of its first block."""
_OUT_STAGES = {2: 0, 4: 1, 8: 2, 16: 4}
"""The stage whose output is taken at each stride."""


def block_count(size: int) -> int:
    """How many blocks the EfficientNet B`size` has."""
    return sum(ceil(repeats * _FACTORS[size][1]) for repeats, *_ in _STAGES)


def scaled_width(channels: int, size: int) -> int:
    """Scale a channel count of B0 to the EfficientNet B`size`."""
    wanted = channels * _FACTORS[size][0]
    width = int(wanted + 4) // 8 * 8
    return width + 8 * (width < 0.9 * wanted)


class EfficientNet(nn.Module):
    """Maps normalised (N, 3, H, W) images to features, keyed by stride: 2, 4, 8, 16 and 32."""

    def __init__(self, size: int) -> None:
        super().__init__()
        width = scaled_width(32, size)
        self.conv_stem = _SameConv(3, width, 3, stride=2)
        self.bn1: nn.Module = _norm(width)
        self.blocks = nn.ModuleList()
        for number, (repeats, channels, kernel, stride) in enumerate(_STAGES):
            stage, out = nn.Sequential(), scaled_width(channels, size)
            for place in range(ceil(repeats * _FACTORS[size][1])):
                kind = _InvertedBlock if number else _SeparableBlock
                stage.append(kind(width, out, kernel, 1 if place else stride))
                width = out
            self.blocks.append(stage)
        self.conv_head = nn.Conv2d(width, scaled_width(1280, size), 1, bias=False)
        # Checkpoints have it, but the features are taken before it.
        self.bn2 = _norm(self.conv_head.out_channels).requires_grad_(False)
        self.widths = {
            step: scaled_width(_STAGES[tap][1], size) for step, tap in _OUT_STAGES.items()
        }
        self.widths[32] = self.conv_head.out_channels

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        x, stages = _activate(self.bn1(self.conv_stem(images))), []
        for stage in self.blocks:
            stages.append(x := stage(x))
        return {stride: stages[tap] for stride, tap in _OUT_STAGES.items()} | {
            32: self.conv_head(x)
        }

    def fold(self) -> None:
        """Fuse each batch norm into the convolution before it, for inference."""
        _fold(self, "conv_stem", "bn1")
        for block in list(self.modules()):
            if isinstance(block, _SeparableBlock | _InvertedBlock):
                for number, conv in enumerate(block.convolutions, start=1):
                    _fold(block, conv, f"bn{number}")


class _SameConv(nn.Conv2d):
    """A convolution with TensorFlow's "same" padding, which pads more at the bottom and right."""

    def __init__(self, width: int, out: int, kernel: int, stride: int, groups: int = 1) -> None:
        padding = kernel // 2 if stride == 1 else 0
        super().__init__(width, out, kernel, stride, padding, groups=groups, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if (stride := self.stride[0]) > 1:
            rows, columns = (self.kernel_size[0] - 1 - (side - 1) % stride for side in x.shape[2:])
            x = functional.pad(
                x, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
            )
        return super().forward(x)


class _SqueezeExcite(nn.Module):
    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(width, squeezed, 1)
        self.conv_expand = nn.Conv2d(squeezed, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.conv_expand(_activate(self.conv_reduce(x.mean((2, 3), keepdim=True)))).sigmoid()
        return x * gate if x.requires_grad else x.mul_(gate)


class _SeparableBlock(nn.Module):
    convolutions = "conv_dw", "conv_pw"

    def __init__(self, width: int, out: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.conv_dw, self.bn1 = _SameConv(width, width, kernel, stride, width), _norm(width)
        self.se = _SqueezeExcite(width, width // 4)
        self.conv_pw, self.bn2 = nn.Conv2d(width, out, 1, bias=False), _norm(out)
        self.residual = stride == 1 and width == out

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv_pw(self.se(_activate(self.bn1(self.conv_dw(x))))))
        return y.add_(x) if self.residual else y


class _InvertedBlock(nn.Module):
    convolutions = "conv_pw", "conv_dw", "conv_pwl"

    def __init__(self, width: int, out: int, kernel: int, stride: int) -> None:
        super().__init__()
        wide = 6 * width
        self.conv_pw, self.bn1 = nn.Conv2d(width, wide, 1, bias=False), _norm(wide)
        self.conv_dw, self.bn2 = _SameConv(wide, wide, kernel, stride, wide), _norm(wide)
        self.se = _SqueezeExcite(wide, width // 4)
        self.conv_pwl, self.bn3 = nn.Conv2d(wide, out, 1, bias=False), _norm(out)
        self.residual = stride == 1 and width == out

    def forward(self, x: Tensor) -> Tensor:
        y = _activate(self.bn2(self.conv_dw(_activate(self.bn1(self.conv_pw(x))))))
        y = self.bn3(self.conv_pwl(self.se(y)))
        return y.add_(x) if self.residual else y


def _norm(width: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(width, eps=1e-3)


def _activate(x: Tensor) -> Tensor:
    return functional.silu(x, inplace=not x.requires_grad)


def _fold(owner: nn.Module, conv: str, norm: str) -> None:
    setattr(owner, conv, fuse_conv_bn_eval(getattr(owner, conv), getattr(owner, norm)))
    setattr(owner, norm, nn.Identity())
