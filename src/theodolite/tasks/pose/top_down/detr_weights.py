"""Convert the authors' weights of DETR to those of our `Detr`. This needs no torch."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

_RESNET = "backbone.conv_encoder.model."


def convert_hub_weights(stored: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Rename the hub's tensors, and fold each batch norm into its convolution."""
    weights = {key.removeprefix("model."): np.asarray(x, np.float32) for key, x in stored.items()}
    state = {}
    for key, value in weights.items():
        if not key.startswith(_RESNET):
            name = key.replace(".layers.", ".").replace("decoder.layernorm", "layernorm")
            state[name] = value
        elif value.ndim == 4:
            name = key.removeprefix(_RESNET).removesuffix(".weight")
            norm = _RESNET + name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
            shift = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
            state[f"resnet.{name}.weight"] = value * gain[:, None, None, None]
            state[f"resnet.{name}.bias"] = shift
    return state
