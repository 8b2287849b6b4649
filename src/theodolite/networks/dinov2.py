"""DINOv2-small (Oquab et al., 2023), fine-tuned with LoRA (Hu et al., 2021)."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from theodolite.networks import imagenet
from theodolite.networks.blocks import attention, linear
from theodolite.networks.config import BackboneConfig

PATCH = 14
"""Side of the square that becomes one token, in pixels."""

_HEAD_WIDTH = 64
_MATRICES = {"qkv": (3, 1), "out": (1, 1), "widen": (4, 1), "narrow": (1, 4)}
"""A block's linear layers by their stored names, with (outputs, inputs) in units of the width."""


class Dinov2(nn.Module):
    """A vision transformer that maps images to patch features.

    The pretrained weights are non-persistent buffers. So optimisers, checkpoints and model files
    hold only the LoRA factors `down` and `up`, whose product is added to each weight matrix.

    Args:
        out_layers: the blocks whose outputs are concatenated, counted from 1.
        weights: the pretrained weights, from `dinov2_arrays` or `random_weights`.
    """

    class_token: Tensor
    positions: Tensor

    def __init__(
        self, config: BackboneConfig, out_layers: Sequence[int], weights: Mapping[str, Tensor]
    ) -> None:
        super().__init__()
        self.config, self.out_layers = config, tuple(out_layers)
        self.width = width = len(weights["patch.weight"])
        self.out_channels = len(out_layers) * width
        with torch.device("meta"):
            self.class_token = nn.Parameter(torch.empty(1, 1, width))
            self.positions = nn.Parameter(torch.empty(weights["positions"].shape))
            self.patch = nn.Conv2d(3, width, PATCH, stride=PATCH)
            self.blocks = nn.ModuleList(_Block(width) for _ in range(config.depth))
            self.norm = nn.LayerNorm(width, eps=1e-6)
        self.load_state_dict(weights, assign=True)
        _parameters_to_buffers(self)

        tuned = config.depth - config.frozen_blocks
        self.down, self.up = nn.ParameterDict(), nn.ParameterDict()
        for name, (rows, columns) in _MATRICES.items() if config.lora_rank else ():
            inputs = columns * width
            self.down[name] = torch.randn(tuned, config.lora_rank, inputs) / inputs**0.5
            self.up[name] = torch.zeros(tuned, rows * width, config.lora_rank)

    def forward(self, images: Tensor, *, added: Tensor | None = None) -> Tensor:
        """Compute (N, out_channels, H / 14, W / 14) features, channels last in memory.

        Args:
            images: (N, 3, H, W) RGB from 0 to 1, with sides in multiples of 14.
            added: (N, width, H / 14, W / 14), to add to the tokens before the first block.
        """
        patches = self.patch(imagenet.normalise(images))
        grid = patches.shape[2:]
        patches = patches if added is None else patches + added
        tokens = (patches + self._resized_positions(grid)).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(tokens.shape[0], -1, -1), tokens], dim=1)

        outputs, tuned = [], self._tuned_weights()
        for number, block in enumerate(self.blocks, start=1):
            drop_path = self.training * self.config.drop_path * number / self.config.depth
            tokens = block(tokens, tuned[number - 1], drop_path)
            if number in self.out_layers:
                outputs.append(self.norm(tokens[:, 1:]))
        return torch.cat(outputs, dim=2).unflatten(1, grid).permute(0, 3, 1, 2)

    @torch.no_grad()
    def merge_lora(self) -> Self:
        """Add the LoRA updates into the pretrained weights, so that inference costs no more."""
        for block, tuned in zip(self.blocks, self._tuned_weights(), strict=True):
            for name, weight in tuned.items():
                block.get_submodule(name).weight = weight
        self.down, self.up = nn.ParameterDict(), nn.ParameterDict()
        return self

    def _resized_positions(self, grid: torch.Size) -> Tensor:
        if not torch.compiler.is_exporting():
            return F.interpolate(self.positions, grid, mode="bicubic")
        # ONNX Runtime's bicubic resizing is slow. It is linear and separable, so two products
        # with resized identity matrices give the same.
        side = self.positions.shape[2]
        identity = torch.eye(side)[None, None]
        rows, columns = (F.interpolate(identity, (n, side), mode="bicubic")[0, 0] for n in grid)
        return rows @ (self.positions @ columns.T)

    def _tuned_weights(self) -> list[dict[str, Tensor]]:
        """For each block, the matrices that have a LoRA update, with that update added."""
        tuned: list[dict[str, Tensor]] = [{} for _ in self.blocks]
        for name, ups in self.up.items():
            factors = zip(ups.unbind(), self.down[name].unbind(), strict=True)
            # In half precision a small update would be lost in the sum.
            with torch.autocast(ups.device.type, enabled=False):
                for index, (up, down) in enumerate(factors, start=self.config.frozen_blocks):
                    tuned[index][name] = self.get_buffer(f"blocks.{index}.{name}.weight").addmm(
                        up, down
                    )
        return tuned


class _Block(nn.Module):
    """A pre-norm transformer block with LayerScale and stochastic depth."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(width, eps=1e-6) for _ in range(2))
        self.scale1, self.scale2 = (nn.Parameter(torch.empty(width)) for _ in range(2))
        for name, (rows, columns) in _MATRICES.items():
            self.add_module(name, nn.Linear(columns * width, rows * width))

    def forward(self, tokens: Tensor, tuned: Mapping[str, Tensor], drop_path: float) -> Tensor:
        def project(name: str, values: Tensor) -> Tensor:
            layer = getattr(self, name)
            return linear(values, tuned.get(name, layer.weight), layer.bias)

        def add(scale: Tensor, branch: Tensor) -> Tensor:
            if drop_path:
                scale = scale * F.dropout(tokens.new_ones(len(tokens), 1, 1), drop_path)
            return torch.addcmul(tokens, scale, branch)

        qkv = project("qkv", self.norm1(tokens)).unflatten(2, (3, -1, _HEAD_WIDTH))
        attended = attention(*qkv.permute(2, 0, 3, 1, 4))
        tokens = add(self.scale1, project("out", attended.transpose(1, 2).flatten(2)))
        return add(self.scale2, project("narrow", F.gelu(project("widen", self.norm2(tokens)))))


def _parameters_to_buffers(network: nn.Module) -> None:
    for module in network.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            delattr(module, name)
            module.register_buffer(name, parameter.detach(), persistent=False)


def random_weights(depth: int) -> dict[str, Tensor]:
    """Weights for a narrow `Dinov2`. NumPy's legacy generator repeats them in every release."""
    rng, width = np.random.RandomState(0), _HEAD_WIDTH

    def draw(*shape: int, inputs: int) -> Tensor:
        return torch.from_numpy(rng.normal(0, inputs**-0.5, shape)).float()

    weights = {
        "class_token": draw(1, 1, width, inputs=1),
        "positions": draw(1, width, 4, 4, inputs=4),
        "patch.weight": draw(width, 3, PATCH, PATCH, inputs=3 * PATCH**2),
        "norm.weight": torch.ones(width),
    }
    for name, (rows, columns) in _MATRICES.items():
        matrices = draw(depth, rows * width, columns * width, inputs=columns * width)
        weights |= {f"blocks.{i}.{name}.weight": matrix for i, matrix in enumerate(matrices)}
    for index, n in np.ndindex(depth, 2):
        weights[f"blocks.{index}.scale{n + 1}"] = torch.full((width,), 0.5)
        weights[f"blocks.{index}.norm{n + 1}.weight"] = torch.ones(width)
    layers = [name.removesuffix("weight") for name in weights if name.endswith("weight")]
    return weights | {f"{name}bias": torch.zeros(len(weights[f"{name}weight"])) for name in layers}
