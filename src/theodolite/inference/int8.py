"""Quantise a network's weights for its shipped int8 graph, which `tools/quantise.py` makes.

Activations are unsigned bytes, with a step for each channel that was calibrated on pictures. The
steps are multiplied into the weights, as in SmoothQuant (Xiao et al., 2023).
"""

import os
from collections.abc import Mapping

import numpy as np

from theodolite.core.errors import TheodoliteError

Arrays = Mapping[str, np.ndarray]

LIMIT = 64
"""The largest quantised weight. Without VNNI, x86 CPUs add pairs of products in 16 bits, and larger
weights could overflow. With this limit, all CPUs compute the same integers."""


def int8_allowed() -> bool:
    """Whether `THEODOLITE_PRECISION` lets a network run in int8."""
    precision = os.environ.get("THEODOLITE_PRECISION", "").lower() or "auto"
    if precision not in ("auto", "float32"):
        raise TheodoliteError(f"THEODOLITE_PRECISION={precision} is unknown; use auto or float32.")
    return precision == "auto"


def norms_of(weights: Arrays) -> np.ndarray:
    """Each array's norm. They identify a network's weights, and unlike a hash survive rounding."""
    return np.array([np.linalg.norm(weights[name].ravel()) for name in sorted(weights)])


def is_calibrated_for(calibration: Arrays, weights: Arrays) -> bool:
    """Whether `calibration` was measured with these very weights."""
    expected, found = calibration["norms"], norms_of(weights)
    return expected.shape == found.shape and np.allclose(found, expected, rtol=2e-4, atol=0)


def quantise_weights(weights: Arrays, calibration: Arrays) -> dict[str, np.ndarray]:
    """Replace each calibrated layer's weight and bias with `LAYER/weight`, `/scale` and `/bias`."""
    arrays = dict(weights)
    for layer in [key.removesuffix("/step") for key in calibration if key.endswith("/step")]:
        weight, bias = arrays.pop(f"{layer}.weight"), arrays.pop(f"{layer}.bias")
        step, mean = calibration[f"{layer}/step"], calibration[f"{layer}/mean"]
        if weight.ndim == 2:
            whole, scale, bias = quantise(weight, bias, step, mean, calibration[f"{layer}/centre"])
            whole = whole.T
        else:
            step, mean = (np.repeat(x, weight[0, 0].size) for x in (step, mean))
            whole, scale, bias = quantise(weight.reshape(len(weight), -1), bias, step, mean, 0)
            whole, bias = whole.reshape(weight.shape), np.rint(bias / scale).astype(np.int32)
            scale = scale / calibration[f"{layer}/output_step"]
        arrays |= {f"{layer}/weight": whole, f"{layer}/scale": scale, f"{layer}/bias": bias}
    return arrays


def quantise(
    weight: np.ndarray,
    bias: np.ndarray,
    step: np.ndarray,
    mean: np.ndarray,
    centre: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Quantise a linear layer whose input x becomes the integers (x - centre) / step.

    Args:
        weight: (outputs, inputs).
        bias: (outputs,).
        step: (inputs,) the value of one count in each channel.
        mean: (inputs,) the mean input. The new bias makes the output exact there.
        centre: (inputs,) the value that becomes 0.

    Returns:
        The int8 weight, the scale of each of its rows, and the bias to add after scaling.
    """
    scaled = weight * step
    largest = np.maximum(scaled.max(axis=1), -scaled.min(axis=1))
    # A channel that is almost dead has its bias alone, which must fit 32 bits after scaling.
    scale = np.maximum(largest / LIMIT, 1e-8 * np.abs(bias) + 1e-20)
    np.rint(np.divide(scaled, scale[:, None], out=scaled), out=scaled)
    bias = bias + weight @ mean - scale * (scaled @ ((mean - centre) / step))
    return scaled.astype(np.int8), scale, bias
