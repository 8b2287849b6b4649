"""Layers that the heads of several tasks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def linear(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Apply `functional.linear` to (N, T, C) tokens, faster on some CPUs.

    On a CPU PyTorch gives float32 products to MKL, which runs at half speed on AMD's processors.
    As a 1 x 1 convolution the same product goes to oneDNN, which does not.
    """
    if (
        tokens.device.type != "cpu"
        or torch.is_autocast_enabled("cpu")
        or torch.compiler.is_exporting()
    ):
        return functional.linear(tokens, weight, bias)
    image = tokens.contiguous()[None].permute(0, 3, 1, 2)
    return functional.conv2d(image, weight[..., None, None], bias).permute(0, 2, 3, 1)[0]


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Apply `scaled_dot_product_attention`, faster in mixed-precision training on a CPU.

    There the backward pass of PyTorch's fused kernel takes four times as long as plain products.
    """
    if queries.device.type == "cpu" and torch.is_autocast_enabled("cpu") and queries.requires_grad:
        return (queries * queries.shape[-1] ** -0.5 @ keys.mT).softmax(-1) @ values
    return functional.scaled_dot_product_attention(queries, keys, values)


class Residual(nn.Module):
    """A residual block: a 3 x 3 convolution, GELU and a 1 x 1 convolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, 3, padding=1)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.mix(functional.gelu(self.spread(maps)))
