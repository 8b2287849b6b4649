"""The default network in a runtime and in an exported file. The matcher is not part of it."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from theodolite.inference.graph import Graph, random_images
from theodolite.tasks.stereo.selector.inputs import INPUTS, network_inputs
from theodolite.tasks.stereo.selector.network import Selector

STRIDE = 32
"""The stride of the network's coarsest features."""


def selector_graph(network: Selector) -> Graph:
    """Wrap the network as a function from `INPUTS` to disparity and confidence."""
    return Graph(
        name="stereo",
        network=network,
        forward=_forward,
        examples=lambda: (_example(97, 161), _example(130, 227)),
        inputs=INPUTS,
        outputs={"disparity": "(1, 1, H, W) pixels", "confidence": "(1, 1, H, W) from 0 to 1"},
        notes={
            "preprocessing": "The inputs come from our census matcher, through "
            "theodolite.tasks.stereo.network_inputs, which needs no torch. Any size works.",
            "postprocessing": "Take the median of the disparity over 5 x 5 pixels.",
        },
    )


def _forward(network: Selector, *tensors: Tensor) -> tuple[Tensor, ...]:
    inputs = dict(zip(INPUTS, tensors, strict=True))
    if not torch.compiler.is_exporting():
        return network.predict(inputs)
    # `predict` loops over bands of rows, which cannot be exported. Padding shows the exporter
    # that every stride divides the size; without it, the symbolic arithmetic takes minutes.
    height, width = inputs["colour"].shape[2:]
    rows, columns = (height + STRIDE - 1) // STRIDE, (width + STRIDE - 1) // STRIDE
    for name, values in inputs.items():
        unit = STRIDE // 4 if name == "far_proposals" else STRIDE
        margins = 0, unit * columns - values.shape[3], 0, unit * rows - values.shape[2]
        inputs[name] = F.pad(values, margins, mode="replicate")
    belief = network(inputs)[0].belief[..., :height, :width]
    return belief[:, :1], belief[:, 1:]


def _example(height: int, width: int) -> tuple[Tensor, ...]:
    wide = random_images(1, height, width + 9)[0].numpy()
    left, right = np.ascontiguousarray(wide[:, :-9]), np.ascontiguousarray(wide[:, 9:])
    inputs = network_inputs(left, right, min_disparity=0, max_disparity=16)
    return tuple(torch.from_numpy(inputs[name][0])[None] for name in INPUTS)
