"""The settings of the shared backbone."""

from dataclasses import dataclass
from typing import Annotated

from theodolite.core.config import BaseConfig, NonNegative, Range, Share

STRIDE = 14
"""Pixels per cell of the feature map that a head receives from its backbone."""


@dataclass(frozen=True, kw_only=True)
class BackboneConfig(BaseConfig):
    """How much of DINOv2-small is used, and how much of that is fine-tuned."""

    depth: Annotated[int, Range(1, 12)] = 12
    """How many of its 12 transformer blocks are used."""
    lora_rank: Annotated[int, Range(0, 384)] = 0
    """Rank of the trainable LoRA update to each weight matrix. With 0 the backbone is frozen."""
    frozen_blocks: NonNegative[int] = 0
    """How many of the first blocks get no update. Such a block costs a third as much to train."""
    drop_path: Share[float] = 0.0
    """Stochastic depth rate of the last block. It falls linearly towards the first."""
    random_init: bool = False
    """Use a narrow network with fixed random weights instead, so that nothing is downloaded."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen_blocks >= self.depth:
            raise ValueError(f"backbone.frozen_blocks must be from 0 to {self.depth - 1}.")

    def check_out_layers(self, layers: tuple[int, ...], setting: str) -> None:
        """Raise unless `layers` lists blocks in increasing order, and ends with the last one."""
        if not layers or list(layers) != sorted(set(layers)) or layers[-1] != self.depth:
            raise ValueError(
                f"{setting}={list(layers)} must increase and end with backbone.depth={self.depth}."
            )
