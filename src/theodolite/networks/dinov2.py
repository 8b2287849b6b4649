"""DINOv2-small (Oquab et al., 2023), with low-rank updates (Hu et al., 2021) to tune it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError
from theodolite.networks.blocks import linear
from theodolite.networks.config import BackboneConfig
from theodolite.networks.hub import DINOV2, read_hub_model

PATCH = 14
"""The side of a token's square, in pixels. Pictures' sides are multiples of it."""
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)

_HEAD_WIDTH = 64
_MATRICES = {"qkv": (3, 1), "out": (1, 1), "widen": (4, 1), "narrow": (1, 4)}
"""A block's matrices, with their rows and columns as multiples of the width."""


class Dinov2(nn.Module):
    """Patch tokens of pictures.

    The makers' weights are neither parameters nor buffers. So optimisers, checkpoints and model
    files hold only what is ours: `down` and `up`, whose product is added to each matrix.
    """

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.config = config
        self.fixed = _stand_in(config.depth) if config.stand_in else _pretrained(config.depth)
        """By name. Those of the blocks are stacked, so that one product updates them all."""
        self.fixed["mean"] = torch.tensor(IMAGENET_MEAN)[:, None, None]
        self.fixed["deviation"] = torch.tensor(IMAGENET_DEVIATION)[:, None, None]
        self.width = len(self.fixed["patch.weight"])
        self.down, self.up = nn.ParameterDict(), nn.ParameterDict()
        for name in _MATRICES if config.rank else ():
            depth, rows, columns = self.fixed[f"{name}.weight"][config.frozen_blocks :].shape
            self.down[name] = torch.randn(depth, config.rank, columns) / columns**0.5
            self.up[name] = torch.zeros(depth, rows, config.rank)

    @property
    def source(self) -> dict[str, str] | None:
        """What a model file says of its backbone."""
        return None if self.config.stand_in else asdict(DINOV2)

    def forward(
        self, images: Tensor, taps: Sequence[int], *, added: Tensor | None = None
    ) -> Tensor:
        """The tokens after some blocks, each through the final norm, side by side.

        Args:
            images: (N, 3, H, W) RGB from 0 to 1.
            taps: the blocks, counted from 1, in rising order. Later ones are not run.
            added: (N, width, H / 14, W / 14), to add to the tokens before the first block.

        Returns:
            (N, len(taps) * width, H / 14, W / 14), channels last in memory.
        """
        fixed = self.fixed
        images = (images - fixed["mean"]) / fixed["deviation"]
        patches = F.conv2d(images, fixed["patch.weight"], fixed["patch.bias"], stride=PATCH)
        grid = patches.shape[2:]
        positions = F.interpolate(fixed["positions"], grid, mode="bicubic")
        patches = patches if added is None else patches + added
        tokens = (patches + positions).flatten(2).mT
        tokens = torch.cat([fixed["class"].expand(tokens.shape[0], -1, -1), tokens], dim=1)

        tapped = []
        for number, block in enumerate(self._blocks()[: taps[-1]], start=1):
            skipping = self.training * self.config.drop_path * number / self.config.depth
            tokens = _run_block(tokens, block, skipping)
            if number in taps:
                tapped.append(_normalise(tokens[:, 1:], fixed, "final"))
        return torch.cat(tapped, dim=2).unflatten(1, grid).permute(0, 3, 1, 2)

    @torch.no_grad()
    def merge(self) -> Self:
        """Fold the updates into the fixed weights, after which they cost nothing and are gone."""
        for name, tuned in self._updated().items():
            self.fixed[name] = torch.cat([self.fixed[name][: self.config.frozen_blocks], tuned])
        self.down, self.up = nn.ParameterDict(), nn.ParameterDict()
        return self

    def _updated(self) -> dict[str, Tensor]:
        """The matrices of the tuned blocks."""
        tuned = slice(self.config.frozen_blocks, None)
        # In half precision a small update would be lost in the sum.
        with torch.autocast(self.fixed["class"].device.type, enabled=False):
            return {
                f"{name}.weight": self.fixed[f"{name}.weight"][tuned].baddbmm(up, self.down[name])
                for name, up in self.up.items()
            }

    def _blocks(self) -> list[dict[str, Tensor]]:
        layers = ("norm1", "norm2", *_MATRICES)
        names = [f"{layer}.{kind}" for layer in layers for kind in ("weight", "bias")]
        columns = {name: [*self.fixed[name].unbind()] for name in (*names, "scale1", "scale2")}
        for name, tuned in self._updated().items():
            columns[name][self.config.frozen_blocks :] = tuned.unbind()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Behind `to`, `cuda` and `double`."""
        self.fixed = {name: fn(tensor) for name, tensor in self.fixed.items()}
        return super()._apply(fn, recurse)


def require_known_backbone(source: Mapping[str, str] | None) -> None:
    """Refuse a model file's part that was trained on another backbone than this release builds."""
    if source not in (None, asdict(DINOV2)):
        raise TheodoliteError(f"these weights need the backbone {source}; update Theodolite.")


def _run_block(tokens: Tensor, block: Mapping[str, Tensor], skipping: float) -> Tensor:
    def scale(name: str) -> Tensor:
        if not skipping:
            return block[name]
        return block[name] * F.dropout(tokens.new_ones(len(tokens), 1, 1), skipping)

    def mix(values: Tensor, name: str) -> Tensor:
        return linear(values, block[f"{name}.weight"], block[f"{name}.bias"])

    joined = mix(_normalise(tokens, block, "norm1"), "qkv")
    query, key, value = joined.unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    tokens = torch.addcmul(tokens, scale("scale1"), mix(attended, "out"))
    hidden = F.gelu(mix(_normalise(tokens, block, "norm2"), "widen"))
    return torch.addcmul(tokens, scale("scale2"), mix(hidden, "narrow"))


def _normalise(tokens: Tensor, weights: Mapping[str, Tensor], name: str) -> Tensor:
    scale, shift = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return F.layer_norm(tokens, scale.shape, scale, shift, eps=1e-6)


def _pretrained(depth: int) -> dict[str, Tensor]:
    stored = read_hub_model(DINOV2)

    def stack(*names: str) -> Tensor:
        blocks = ([stored[f"encoder.layer.{i}.{name}"] for name in names] for i in range(depth))
        return torch.stack([torch.cat(block) for block in blocks]).float()

    layers = {
        "norm1": ["norm1"],
        "qkv": [f"attention.attention.{name}" for name in ("query", "key", "value")],
        "out": ["attention.output.dense"],
        "norm2": ["norm2"],
        "widen": ["mlp.fc1"],
        "narrow": ["mlp.fc2"],
    }
    try:
        table = stored["embeddings.position_embeddings"].float()
        fixed = {
            "class": stored["embeddings.cls_token"] + table[:, :1],
            "positions": table[:, 1:].mT.unflatten(2, (37, 37)).contiguous(),
            **{f"scale{i}": stack(f"layer_scale{i}.lambda1") for i in (1, 2)},
        }
        for kind in ("weight", "bias"):
            fixed[f"patch.{kind}"] = stored[f"embeddings.patch_embeddings.projection.{kind}"]
            fixed[f"final.{kind}"] = stored[f"layernorm.{kind}"]
            for ours, theirs in layers.items():
                fixed[f"{ours}.{kind}"] = stack(*(f"{name}.{kind}" for name in theirs))
    except (KeyError, RuntimeError) as error:
        raise TheodoliteError(
            f"the file given as {DINOV2.id} holds another model ({error}); replace it."
        ) from error
    # Copies, so that the file is not kept mapped.
    return {name: tensor.to(torch.float32, copy=True) for name, tensor in fixed.items()}


def _stand_in(depth: int) -> dict[str, Tensor]:
    """NumPy's old generator gives the same numbers in every release, so no file need hold them."""
    rng, width = np.random.RandomState(0), _HEAD_WIDTH

    def draw(*shape: int, inputs: int) -> Tensor:
        return torch.from_numpy(rng.normal(0, inputs**-0.5, shape)).float()

    fixed = {
        "class": draw(1, 1, width, inputs=1),
        "positions": draw(1, width, 4, 4, inputs=4),
        "patch.weight": draw(width, 3, PATCH, PATCH, inputs=3 * PATCH**2),
        "patch.bias": torch.zeros(width),
        "final.weight": torch.ones(width),
        "final.bias": torch.zeros(width),
    }
    for i in (1, 2):
        fixed[f"scale{i}"] = torch.full((depth, width), 0.5)
        fixed[f"norm{i}.weight"] = torch.ones(depth, width)
        fixed[f"norm{i}.bias"] = torch.zeros(depth, width)
    for name, (rows, columns) in _MATRICES.items():
        fixed[f"{name}.weight"] = draw(depth, rows * width, columns * width, inputs=columns * width)
        fixed[f"{name}.bias"] = torch.zeros(depth, rows * width)
    return fixed
