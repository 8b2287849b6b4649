"""Read the checkpoints of the published DSINE code, and ImageNet weights for its encoder."""

from collections.abc import Mapping
from math import isqrt
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError
from theodolite.io.foreign import read_state_dict
from theodolite.io.model_file import Part
from theodolite.tasks.normals.dsine.efficientnet import block_count, scaled_width

ENCODER = "encoder.original_model."


def read_published(path: Path) -> dict[str, Part]:
    """Read a DSINE checkpoint, or geffnet's or timm's EfficientNet to start training from."""
    weights = read_state_dict(path, "a DSINE checkpoint")
    if "conv_stem.weight" in weights:
        weights = {ENCODER + k: v for k, v in weights.items() if not k.startswith("classifier.")}
    return {"network": Part(weights=weights, architecture={"name": "dsine"})}


def variant(weights: Mapping[str, Tensor], source: object) -> dict[str, Any]:
    """Infer the settings of `DsineConfig` from the names and shapes of `weights`."""

    def shape(layer: str) -> torch.Size:
        if f"{layer}.weight" not in weights or weights[f"{layer}.weight"].ndim != 4:
            hint = " An encoder alone is for training, with --init." * (layer == "decoder.conv2")
            raise TheodoliteError(f"{source} is not a DSINE checkpoint: it has no {layer}.{hint}")
        return weights[f"{layer}.weight"].shape

    def has(prefix: str) -> bool:
        return any(key.startswith(prefix) for key in weights)

    top = shape(f"{ENCODER}conv_head")[0]
    blocks = sum(key.endswith("conv_dw.weight") for key in weights)
    settings: dict[str, Any] = {
        "encoder": min(
            range(8), key=lambda b: (abs(scaled_width(1280, b) - top), abs(block_count(b) - blocks))
        ),
        "width": shape("decoder.conv2")[0],
        "decoder_down": 2 if has("decoder.up4.") else 4 if has("decoder.up3.") else 8,
        "decoder_bn": has("decoder.up1._net.1.running_mean"),
    }
    if has("gru."):
        return settings | {
            "architecture": "v02_kappa" if has("kappa_head.") else "v02",
            "feature_width": shape("decoder.feature_head.4")[0],
            "hidden_width": shape("decoder.hidden_head.4")[0],
            "prop_ps": isqrt(shape("prob_head.4")[0]),
        }
    return settings | {
        "architecture": "v00" if shape("decoder.conv2")[1] == top else "v01",
        "kappa": shape("decoder.pred_head.4")[0] == 4,
        "learned_upsampling": has("decoder.mask_head."),
    }
